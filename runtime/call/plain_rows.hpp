// Checks the rows of an alltoallv in one pass, if they are of the usual sort. Programs make such a call with
// new rows each time, and `Arguments`, which takes every sort and explains every fault, would cost more than
// its messages do.
#pragma once

#include <bit>
#include <optional>

#include "runtime/call/arguments.hpp"

namespace tutti::api {

/// A hash of the rows, if the call is valid, no offset is negative, the output's rows ascend, and the two
/// buffers lie apart. Its kind and its elements must be known to be valid, and both its `Rows` be given.
inline std::optional<std::uint64_t> hash_of_plain_rows(const Call& call, std::size_t element_bytes, int rank,
                                                       std::size_t size) {
  // Sums and products of numbers of so many bits are far from the limit on a buffer's length.
  constexpr int element_bits = 16;
  constexpr int count_bits = 40;
  const Rows input = *call.input_rows;
  const Rows output = *call.output_rows;
  if (input.counts.size() != size || input.offsets.size() != size || output.counts.size() != size ||
      output.offsets.size() != size || input.counts[rank] != output.counts[rank])
    return std::nullopt;

  std::uint64_t all_bits = element_bytes << (count_bits - element_bits) | element_bytes;
  std::uint64_t input_end = 0;
  std::uint64_t output_end = 0;
  std::uint64_t hash = 0;
  for (std::size_t row = 0; row < size; ++row) {
    const auto input_offset = static_cast<std::uint64_t>(input.offsets[row]);
    const auto output_offset = static_cast<std::uint64_t>(output.offsets[row]);
    all_bits |= input.counts[row] | input_offset | output.counts[row] | output_offset;
    input_end = std::max(input_end, input_offset + input.counts[row]);
    if (output.counts[row] != 0) {
      if (output_offset < output_end) return std::nullopt;
      output_end = output_offset + output.counts[row];
    }
    hash = stir(hash, input.counts[row] ^ std::rotl(output.counts[row], 16) ^ std::rotl(input_offset, 32) ^
                          std::rotl(output_offset, 48));
  }
  const Addresses apart{.needs_input = true,
                        .needs_output = true,
                        .below_up_to = -static_cast<std::int64_t>(output_end * element_bytes),
                        .above_from = static_cast<std::int64_t>(input_end * element_bytes)};
  return all_bits >> count_bits == 0 && apart.include(call) ? std::optional{hash} : std::nullopt;
}

}  // namespace tutti::api
