// An operator that the MPI library computes, as a Tutti operator on packed elements. Going through
// MPI_Reduce_local serves user operators from every language, and needs no record of how they were made.
#pragma once

#include <tutti/call.hpp>
#include <vector>

#include "runtime/bindings/mpi/datatype.hpp"

namespace tutti::mpi {

class Combiner {
 public:
  /// The result refers to this object, and stays the same from call to call so that Tutti's plans are reused.
  UserOperator bind(MPI_Op op, const Datatype& type);

  /// After `bind`. `out` may be either operand.
  void combine(void* out, const void* left, const void* right, std::size_t count);

 private:
  void* unpack_into(std::vector<std::byte>& room, const void* packed, std::size_t count) const;

  MPI_Op op_ = MPI_OP_NULL;
  Datatype type_;
  /// The bytes that an operator may touch of the element at address 0: its data and its padding.
  std::ptrdiff_t first_byte_ = 0;
  std::ptrdiff_t end_byte_ = 0;
  std::vector<std::byte> left_;
  std::vector<std::byte> right_;
};

}  // namespace tutti::mpi
