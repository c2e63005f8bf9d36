// When two blocks are sure to be equally long.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "compiler/optimize/blocks.hpp"

namespace tutti::compiler {

/// The first two blocks at the same place in the lists whose piece numbers differ.
inline std::optional<std::pair<Run, Run>> piece_mismatch(const Blocks& left, const Blocks& right,
                                                         std::int64_t pieces) {
  std::optional<std::pair<Run, Run>> found;
  for_each_pair(left, right, [&](Run a, Run b) {
    if (!found && a.first != b.first && (a.first - b.first) % pieces != 0) found = {a, b};
  });
  return found;
}

/// Tells one rank's blocks apart by length, in a call where each row has its own, as in allgatherv.
class RowLengths {
 public:
  /// In place, an alltoall takes from each peer as much as it gives to it.
  explicit RowLengths(const Schedule& schedule, bool in_place = false)
      : schedule_(schedule), in_place_(in_place) {}

  /// Whether the blocks, whose pieces match, are as long as `theirs` on `other`, and both ranks know how
  /// long.
  [[nodiscard]] bool match(const Blocks& ours, const RowLengths& other, const Blocks& theirs) const {
    bool same = true;
    for_each_pair(ours, theirs, [&](Run a, Run b) {
      for (std::int64_t i = 0; same && i < a.count;
           i += schedule_.pieces - (a.first + i) % schedule_.pieces) {
        const std::int64_t length = length_of(slice(a, i, 1));
        same = length != unknown && length == other.length_of(slice(b, i, 1));
      }
    });
    return same;
  }

  [[nodiscard]] bool local_transfers_match() const {
    return std::all_of(schedule_.transfers.begin(), schedule_.transfers.end(),
                       [&](const Transfer& transfer) { return match(transfer.from, *this, transfer.to); });
  }

  /// A name for the length of the row that the block is in.
  [[nodiscard]] std::int64_t length_of(Run block) const {
    const std::int64_t rank = schedule_.rank;
    const std::int64_t row = row_number(schedule_, block);
    if (schedule_.kind == dsl::Kind::alltoall) {
      const bool row_sends = in_place_ ? row < rank : block.buffer == Buffer::output;
      return row_sends ? row * schedule_.size + rank : rank * schedule_.size + row;
    }
    const bool knows_all = !dsl::traits(schedule_.kind).rooted || rank == schedule_.root;
    return knows_all || row == rank ? row : unknown;
  }

 private:
  static constexpr std::int64_t unknown = -1;

  const Schedule& schedule_;
  bool in_place_;
};

}  // namespace tutti::compiler
