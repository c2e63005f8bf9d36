// The Tutti call for the common case, which needs no `Translation`.
#pragma once

#include "runtime/bindings/mpi/arguments.hpp"

namespace tutti::mpi {

/// The bytes of a row of a predefined datatype without gaps; negative for anything else.
[[gnu::always_inline]] inline std::int64_t plain_bytes(const UserBuffer& buffer) {
  const PredefinedType* type = predefined_types.find(buffer.type);
  std::int64_t bytes = 0;
  const bool plain = type != nullptr && type->bytes != 0 && !type->has_gaps && buffer.address != MPI_IN_PLACE;
  return plain && !__builtin_mul_overflow(buffer.count, type->bytes, &bytes) ? bytes : -1;
}

[[gnu::always_inline]] inline bool describe_plain_reduction(const MpiCall& given, int rank, Call& call) {
  const PredefinedType* type = predefined_types.find(given.input.type);
  const PredefinedOp* op = predefined_ops.find(given.op);
  if (type == nullptr || op == nullptr || (type->native & op->bit) == 0) return false;
  if (type->has_gaps || given.input.count < 0) return false;
  if (given.in_place(rank) && given.kind != Kind::reduce_scatter) call.input = call.output;
  if (!given.has_result(rank)) call.output = nullptr;
  call.type = type->type_for(*op);
  call.op = op->op;
  call.count = static_cast<std::size_t>(given.input.count) * type->lanes;
  return call.input != MPI_IN_PLACE && call.output != MPI_IN_PLACE;
}

[[gnu::always_inline]] inline bool describe_plain_movement(const MpiCall& given, int rank, Call& call) {
  const bool in_place = given.in_place(rank);
  const bool has_input = given.describes_input(rank);
  const bool has_output = given.describes_output(rank);
  const std::int64_t bytes = has_input ? plain_bytes(given.input) : plain_bytes(given.output);
  call.count = static_cast<std::size_t>(bytes);
  const std::size_t own_row = given.kind == Kind::alltoall ? 0 : rank * call.count;
  if (in_place && given.kind == Kind::scatter) call.output = displaced(call.input, own_row);
  if (in_place && given.kind != Kind::scatter) call.input = displaced(call.output, own_row);
  return bytes >= 0 && (!has_input || !has_output || plain_bytes(given.output) == bytes);
}

/// Completes a default `call`, if the arguments are valid, the rows even, and the datatypes and the operator
/// Tutti's own. The general path would make the same call.
[[gnu::always_inline]] inline bool describe_plain(const MpiCall& given, int rank, int size, Call& call) {
  if (given.kind == Kind::barrier) return true;
  if (given.input.uneven || given.output.uneven ||
      (given.root != 0 && unsigned(given.root) >= unsigned(size)))
    return false;
  call.kind = given.kind;
  call.root = given.root;
  call.input = given.input.address;
  call.output = const_cast<void*>(given.output.address);
  return given.traits().reduces ? describe_plain_reduction(given, rank, call)
                                : describe_plain_movement(given, rank, call);
}

/// Whether a call with even rows moves nothing. Programs leave such a call out on some ranks, so none makes
/// it.
inline bool is_empty(const Call& call) { return call.count == 0 && call.kind != Kind::barrier; }

}  // namespace tutti::mpi
