#include "runtime/bindings/mpi/translation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tutti/gpu.hpp>

#include "runtime/bindings/mpi/errors.hpp"
#include "runtime/bindings/mpi/plain.hpp"
#include "runtime/bindings/mpi/world.hpp"

namespace tutti::mpi {
namespace {

/// Collecting all operands costs a rank `size` rows, where a reduction costs it about two. That is borne in a
/// small group, and in a middling one while the rows are short.
constexpr int small_group = 8;
constexpr int middling_group = 64;
constexpr std::size_t most_operand_bytes_in_middling_group = 1 << 20;

}  // namespace

Reason Translation::open(const MpiCall& given, int rank, int size, Manner manner) {
  if (given.root < 0 || given.root >= size)
    throw MpiError(MPI_ERR_ROOT, "the root is no rank of the communicator");
  rank_ = rank;
  size_ = size;
  call_ = {.kind = given.kind, .root = given.root};
  has_input_ = has_output_ = delivers_ = is_empty_ = accepts_short_rows_ = false;
  preset_ = Preset::nothing;
  operands_to_fold_ = 0;
  own_row_bytes_ = 0;
  if (given.traits().reduces) return open_reduction(given, manner);
  if (given.kind != Kind::barrier) open_movement(given);
  return nullptr;
}

void Translation::close() {
  input_.close();
  output_.close();
}

/// The collectives that don't reduce count in bytes, so that each rank may have a datatype of its own.
void Translation::open_movement(const MpiCall& given) {
  const int input_rows = kinds::row_count(given.traits().input, size_);
  const int output_rows = kinds::row_count(given.traits().output, size_);
  const int own_input_row = input_rows > 1 ? rank_ : 0;
  const int own_output_row = output_rows > 1 ? rank_ : 0;
  const bool is_uneven = given.input.uneven || given.output.uneven;
  has_input_ = given.describes_input(rank_);
  delivers_ = has_output_ = given.describes_output(rank_);
  if (has_input_) input_.open_in_bytes(given.input, input_rows, given.comm);
  if (has_output_) output_.open_in_bytes(given.output, output_rows, given.comm);
  if (has_input_ && has_output_) fit_own_row(given, own_input_row, own_output_row);
  if (has_output_ && output_.rows_overlap()) {
    output_.use_copy();
  } else if (given.kind == Kind::alltoall && is_uneven && has_input_) {
    withhold_own_row();
  }

  call_.count = has_input_ ? input_.units_in(own_input_row) : output_.units_in(own_output_row);
  call_.input = has_input_ ? input_.data() : nullptr;
  call_.output = has_output_ ? output_.data() : nullptr;
  input_rows_ = has_input_ ? input_.rows() : Rows{};
  output_rows_ = has_output_ ? output_.rows() : Rows{};
  if (given.input.uneven) call_.input_rows = &input_rows_;
  if (given.output.uneven) call_.output_rows = &output_rows_;

  const bool in_place = given.in_place(rank_);
  if (given.kind == Kind::bcast && rank_ == given.root) {
    preset_ = Preset::all_rows;
    delivers_ = false;
  } else if (in_place && given.kind == Kind::scatter) {
    call_.output = input_.row(rank_);
  } else if (in_place && given.kind == Kind::alltoall) {
    preset_ = Preset::all_rows;
    input_rows_ = output_rows_;
    call_.input = call_.output;
  } else if (in_place) {
    preset_ = Preset::own_row;
    call_.input = output_.row(rank_);
  }
  // Only in an allgather does every rank know the length of every uneven row.
  const bool rows_are_shared = given.kind == Kind::allgather;
  accepts_short_rows_ = is_uneven && !rows_are_shared;
  is_empty_ = is_uneven ? rows_are_shared && output_.units() == 0 : mpi::is_empty(call_);
}

/// A receive count may be above what is sent in Gather(v), Scatterv and Alltoallv and -w. The root of an even
/// Gather takes the length of its own row for that of all.
void Translation::fit_own_row(const MpiCall& given, int own_input_row, int own_output_row) {
  const std::size_t sent = input_.units_in(own_input_row);
  const std::size_t room = output_.units_in(own_output_row);
  if (sent == room) return;
  const bool may_be_shorter = given.kind == Kind::gather || given.input.uneven;
  if (sent > room || !may_be_shorter)
    throw MpiError(MPI_ERR_TRUNCATE,
                   fmt::format("this rank sends itself {} bytes, but receives {}", sent, room));
  output_.shorten(own_output_row, sent);
}

/// A row that needs packing or unpacking on its way from a rank to itself needs no third copy by Tutti.
void Translation::withhold_own_row() {
  const bool is_converted = input_.is_copied() || output_.is_copied();
  if (!is_converted || input_.units_in(rank_) == 0 || is_on_gpu(packed_own_row())) return;
  own_row_bytes_ = input_.withhold(rank_);
  output_.withhold(rank_);
}

void* Translation::packed_own_row() const { return (output_.is_copied() ? input_ : output_).row(rank_); }

Reason Translation::open_reduction(const MpiCall& given, Manner manner) {
  MPI_Op op = given.op;
  if (op == MPI_OP_NULL || op == MPI_Op{} || op == MPI_REPLACE || op == MPI_NO_OP)
    throw MpiError(MPI_ERR_OP, "the operator is null, or only for one-sided calls");
  Datatype type = Datatype::of(given.input.type, given.comm);
  const PredefinedType& known = type.predefined;
  const PredefinedOp built_in = predefined_ops[op];
  if ((built_in.bit & ~known.defined) != 0) return reasons::undefined_reduction;

  if ((built_in.bit & known.native) != 0) {
    if (known.has_gaps) type.pack_as_struct();
    call_.type = known.type_for(built_in);
    call_.op = built_in.op;
    open_operands(given, type, known.lanes);
    return nullptr;
  }
  call_.element_bytes = std::max<std::size_t>(type.bytes, 1);
  open_operands(given, type, type.bytes == 0 ? 0 : 1);
  if (manner == Manner::blocking) {
    call_.user = combiner_.bind(op, type);
    return nullptr;
  }
  // The application may free its communicator before the operands are combined.
  type.comm = world().self();
  combiner_.bind(op, type);
  return is_empty_ ? nullptr : collect_operands();
}

void Translation::open_operands(const MpiCall& given, const Datatype& type, std::size_t units_per_element) {
  const bool scatters = given.kind == Kind::reduce_scatter;
  const bool in_place = given.in_place(rank_);
  UserBuffer input = given.input;
  if (in_place) input.address = given.output.address;
  has_input_ = true;
  input_.open(input, type, scatters ? size_ : 1, units_per_element);
  input_rows_ = input_.rows();
  if (input.uneven) call_.input_rows = &input_rows_;
  call_.input = input_.data();
  call_.count = input_.units_in(scatters ? rank_ : 0);
  is_empty_ = input_.units() == 0;
  delivers_ = has_output_ = given.has_result(rank_);
  if (!has_output_) return;

  UserBuffer output = given.output;
  if (input.uneven) output.count = input.counts[rank_];
  output_.open(output, type, 1, units_per_element);
  // In place, Tutti may overwrite all of its input, whereas the MPI libraries write only the result.
  if (scatters && in_place) output_.use_copy();
  call_.output = output_.data();
}

/// Only a thread of the application may have the MPI library compute an operator, and that thread may be in
/// any other call. So the call merely brings each rank the operands of its result, and no rank waits for
/// another to compute.
Reason Translation::collect_operands() {
  const std::size_t input_bytes = input_.units() * call_.element_bytes;
  const bool is_cheap =
      size_ <= middling_group && input_bytes <= most_operand_bytes_in_middling_group / size_;
  if (size_ > small_group && !is_cheap) return reasons::too_many_operands;

  const Kind kind = call_.kind;
  if (has_output_) {
    operands_to_fold_ = kind == Kind::scan ? rank_ + 1 : kind == Kind::exscan ? rank_ : size_;
  }
  call_.kind = kind == Kind::reduce           ? Kind::gather
               : kind == Kind::reduce_scatter ? Kind::alltoall
                                              : Kind::allgather;
  if (has_output_ || call_.kind != Kind::gather) operands_.resize(size_ * call_.count * call_.element_bytes);
  call_.output = operands_.data();
  if (call_.input_rows != nullptr) {
    operand_counts_.assign(size_, call_.count);
    output_rows_ = {operand_counts_};
    call_.output_rows = &output_rows_;
  }
  return nullptr;
}

/// From the last rank to the first, since the MPI library leaves a result in its right operand.
void Translation::fold_operands() {
  const std::size_t row_bytes = call_.count * call_.element_bytes;
  std::byte* result = operands_.data() + (operands_to_fold_ - 1) * row_bytes;
  for (int rank = operands_to_fold_ - 2; rank >= 0; --rank)
    combiner_.combine(result, operands_.data() + rank * row_bytes, result, call_.count);
  copy_memory(output_.data(), result, row_bytes);
}

void Translation::fill() {
  short_rows_.clear();
  if (has_input_) input_.pack();
  if (own_row_bytes_ != 0) {
    if (input_.is_copied()) input_.pack_row(rank_, own_row_bytes_, packed_own_row());
    if (output_.is_copied()) output_.unpack_row(rank_, own_row_bytes_, packed_own_row());
  }
  if (preset_ == Preset::own_row) output_.pack_row(rank_);
  if (preset_ == Preset::all_rows) output_.pack();
}

void Translation::run(Communicator& communicator) {
  fill();
  accepts_short_rows_ ? communicator.run(call_, short_rows_) : communicator.run(call_);
  deliver();
}

Request Translation::start(Communicator& communicator) {
  fill();
  return accepts_short_rows_ ? communicator.start(call_, short_rows_) : communicator.start(call_);
}

void Translation::deliver() {
  if (operands_to_fold_ != 0) fold_operands();
  if (delivers_) output_.unpack(short_rows_);
}

}  // namespace tutti::mpi
