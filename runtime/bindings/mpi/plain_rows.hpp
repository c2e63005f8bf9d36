// The Tutti call for a common MPI_Alltoallv, whose rows tend to be new in each call. It needs no
// `Translation`.
#pragma once

#include <vector>

#include "runtime/bindings/mpi/plain.hpp"

namespace tutti::mpi {

/// It is reused from call to call, so that it allocates nothing.
class PlainRows {
 public:
  /// Completes a default `call`, if the arguments are valid, the datatypes Tutti's own, and the rows of the
  /// output ascend. The general path would make the same call. It refers to this object.
  [[gnu::always_inline]] bool describe(const MpiCall& given, int rank, int size, Call& call) {
    if (!input_.read(given.input, size) || !output_.read(given.output, size)) return false;
    call = {.kind = Kind::alltoall,
            .input = given.input.address,
            .output = const_cast<void*>(given.output.address),
            .count = input_.counts[rank],
            .input_rows = &input_.rows,
            .output_rows = &output_.rows};
    short_rows.clear();
    return output_.ascends && output_.counts[rank] == call.count;
  }

  /// Nothing is left to do for them, since the rows lie in the application's own memory.
  std::vector<ShortRow> short_rows;

 private:
  struct Side {
    /// Products of these with the 32 bytes of the widest datatype are far from overflowing.
    static constexpr std::uint64_t most_elements = std::uint64_t{1} << 40;

    [[gnu::always_inline]] bool read(const UserBuffer& buffer, int size) {
      const PredefinedType* type = predefined_types.find(buffer.type);
      if (type == nullptr || type->bytes == 0 || type->has_gaps) return false;
      if (buffer.address == MPI_IN_PLACE || buffer.address == nullptr || !buffer.counts ||
          !buffer.displacements)
        return false;
      if (std::ssize(counts) != size) [[unlikely]]
        resize(size);
      // Copies, which the compiler knows that the stores below leave alone.
      const Numbers given_counts = buffer.counts;
      const Numbers displacements = buffer.displacements;
      const std::uint64_t unit = type->bytes;
      std::uint64_t all_bits = 0;
      std::uint64_t end_of_last = 0;
      bool overlaps = false;
      for (int index = 0; index < size; ++index) {
        const auto count = static_cast<std::uint64_t>(given_counts[index]);
        const auto offset = count == 0 ? end_of_last : static_cast<std::uint64_t>(displacements[index]);
        all_bits |= count | offset;
        counts[index] = count * unit;
        offsets[index] = static_cast<std::ptrdiff_t>(offset * unit);
        overlaps |= offset < end_of_last;
        end_of_last = offset + count;
      }
      ascends = !overlaps;
      return all_bits < most_elements;
    }

    [[gnu::noinline]] void resize(int size) {
      counts.resize(size);
      offsets.resize(size);
      rows = {counts, offsets};
    }

    std::vector<std::size_t> counts;
    std::vector<std::ptrdiff_t> offsets;
    Rows rows;
    bool ascends = true;
  };

  Side input_;
  Side output_;
};

}  // namespace tutti::mpi
