#include "runtime/bindings/mpi/proxy.hpp"

#include <cstring>

#include "runtime/bindings/mpi/errors.hpp"

namespace tutti::mpi {
namespace {

/// The collectives that don't reduce count in bytes, so that each rank may have a datatype of its own.
void open_in_bytes(Staging& staging, const UserBuffer& buffer, int rows, MPI_Comm comm) {
  if (buffer.uneven && !buffer.displacements) throw Fault(MPI_ERR_ARG, "the array of displacements is null");
  // MPICH takes any datatype for no elements.
  const bool empty = !buffer.uneven && buffer.count == 0;
  staging.open(buffer, empty ? Datatype{} : Datatype::of(buffer.type, comm), rows, 1);
}

}  // namespace

Reason Proxy::run(const Arguments& given) {
  if (given.root < 0 || given.root >= communicator_.size())
    throw Fault(MPI_ERR_ROOT, "the root is no rank of the communicator");
  Reason reason = nullptr;
  if (given.kind == Kind::barrier) {
    communicator_.barrier();
  } else if (given.reduces()) {
    reason = reduce(given);
  } else {
    move(given);
  }
  input_.close();
  output_.close();
  return reason;
}

void Proxy::move(const Arguments& given) {
  const int rank = communicator_.rank();
  const Kind kind = given.kind;
  const bool many_in = kind == Kind::scatter || kind == Kind::alltoall;
  const bool many_out = kind != Kind::scatter && kind != Kind::bcast;
  const int rows_in = many_in ? communicator_.size() : 1;
  const int rows_out = many_out ? communicator_.size() : 1;
  const int own_in = many_in ? rank : 0;
  const int own_out = many_out ? rank : 0;
  const bool in_place = given.in_place(rank);
  const bool has_input = given.describes_input(rank);
  const bool has_output = given.describes_output(rank);

  Call call{.kind = kind, .root = given.root};
  Rows input_rows;
  Rows output_rows;
  if (given.input.uneven) call.input_rows = &input_rows;
  if (given.output.uneven) call.output_rows = &output_rows;
  if (has_input) {
    open_in_bytes(input_, given.input, rows_in, given.comm);
    input_.pack(0, rows_in);
    input_rows = input_.rows();
    call.input = input_.data();
    call.count = input_.units_in(own_in);
  }
  if (has_output) {
    open_in_bytes(output_, given.output, rows_out, given.comm);
    if (has_input && output_.units_in(own_out) != call.count)
      throw Fault(MPI_ERR_TRUNCATE, "a rank sends itself another length than it receives");
    output_rows = output_.rows();
    call.output = output_.data();
    call.count = output_.units_in(own_out);
  }

  const bool is_source = kind == Kind::bcast && rank == given.root;
  if (is_source) {
    output_.pack(0, 1);
  } else if (in_place && kind == Kind::scatter) {
    call.output = input_.row(rank);
  } else if (in_place && kind == Kind::alltoall) {
    output_.pack(0, rows_out);
    input_rows = output_rows;
    call.input = call.output;
  } else if (in_place) {
    output_.pack(rank, 1);
    call.input = output_.row(rank);
  }
  communicator_.run(call);
  if (has_output && !is_source) output_.unpack(0, rows_out);
}

Reason Proxy::reduce(const Arguments& given) {
  MPI_Op op = given.op;
  if (op == MPI_OP_NULL || op == MPI_Op{} || op == MPI_REPLACE || op == MPI_NO_OP)
    throw Fault(MPI_ERR_OP, "the operator is null, or only for one-sided calls");
  Datatype type = Datatype::of(given.input.type, given.comm);
  const PredefinedType& known = type.predefined;
  const PredefinedOp built_in = predefined_ops[op];
  if ((built_in.bit & ~known.defined) != 0) return reasons::undefined_reduction;

  Call call{.kind = given.kind, .root = given.root};
  if ((built_in.bit & known.native) != 0) {
    if (known.has_gaps) type.pack_as_struct();
    call.type = known.type;
    call.op = built_in.op;
    run_reduction(given, type, type.bytes / known.lanes, call);
  } else {
    call.user = combiner_.bind(op, type);
    call.element_bytes = std::max<std::size_t>(type.bytes, 1);
    run_reduction(given, type, call.element_bytes, call);
  }
  return nullptr;
}

void Proxy::run_reduction(const Arguments& given, const Datatype& type, std::size_t unit_bytes, Call call) {
  const int rank = communicator_.rank();
  const bool scatters = given.kind == Kind::reduce_scatter;
  const int rows = scatters ? communicator_.size() : 1;
  UserBuffer input = given.input;
  if (given.in_place(rank)) input.address = given.output.address;
  input_.open(input, type, rows, unit_bytes);
  input_.pack(0, rows);
  const Rows input_rows = input_.rows();
  if (input.uneven) call.input_rows = &input_rows;
  call.input = input_.data();
  call.count = input_.units_in(scatters ? rank : 0);
  if (!given.uses_output(rank)) return communicator_.run(call);

  UserBuffer output = given.output;
  if (input.uneven) output.count = input.counts[rank];
  output_.open(output, type, 1, unit_bytes);
  // With uneven rows, Tutti works in place only on this rank's own row, whereas MPI wants the result in
  // front.
  const bool via_own_row = input.uneven && output_.data() == input_.data() && call.count != 0;
  call.output = via_own_row ? input_.row(rank) : output_.data();
  communicator_.run(call);
  if (via_own_row) std::memmove(output_.data(), call.output, call.count * unit_bytes);
  output_.unpack(0, 1);
}

}  // namespace tutti::mpi
