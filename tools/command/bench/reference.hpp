// Inputs for any collective, and the results that they must give, by plain scalar arithmetic. It shares no
// arithmetic with the runtime.
//
// Values depend on the rank, the position and the round. They are chosen so that every order of combination
// gives the same bits, at any group size, and results are compared bit for bit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tutti/types.hpp>

#include "dsl/kind.hpp"

namespace tutti::bench {

/// One call of a collective, as all its ranks see it.
struct Problem {
  dsl::Kind kind = dsl::Kind::allreduce;
  Type type = Type::f32;
  Op op = Op::sum;        ///< Must make sense for the type. Ignored by kinds that don't reduce.
  std::size_t count = 0;  ///< Elements in one row; a buffer has one row, or one for each rank.
  int size = 1;
  int root = 0;
  std::uint64_t round = 0;  ///< Changes all the data, so that a stale result shows.
};

std::size_t row_bytes(const Problem& problem);

/// The sizes of the buffers, on the ranks that have them.
std::size_t input_bytes(const Problem& problem);
std::size_t output_bytes(const Problem& problem);

/// Does nothing on a rank that has no input.
void fill_input(const Problem& problem, int rank, void* input);

/// Gives a bcast's root its data, and makes every element of any other result wrong. Does nothing on a rank
/// that has no result. For an in-place call, fill the output first.
void fill_output(const Problem& problem, int rank, void* output);

/// How many elements of the rank's result are wrong; 0 if it has no result.
std::size_t count_wrong(const Problem& problem, int rank, const void* output);

}  // namespace tutti::bench
