// Sets of ranks that have been heard from.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/verify/pair_table.hpp"

namespace tutti::compiler {

/// A set is a binary tree over the ranks, whose leaves are masks of 32 ranks. Equal subtrees are shared, so
/// the ranges and strides that schedules produce take logarithmic space and time, where bit sets would take
/// linear.
class RankSets {
 public:
  using Set = std::uint32_t;
  static constexpr Set nobody = 0;

  RankSets(int size, Meter& meter);

  Set only(int rank);
  Set merge(Set a, Set b) { return merge(a, b, height_); }

  /// The ranks from `first` up to `end` that are not in the set, ascending.
  [[nodiscard]] std::vector<int> missing(Set set, int first, int end) const;

 private:
  /// Like `nobody`, it means the same at every height.
  static constexpr Set everybody = ~Set{0};
  static constexpr int leaf_ranks = 32;

  struct Merged {
    Pair operands;
    int height = 0;
    Set result = nobody;
  };

  Set merge(Set a, Set b, int height);
  Set join(Pair halves);
  [[nodiscard]] Pair halves(Set set) const;

  int size_;
  int height_ = 0;
  Meter& meter_;
  PairTable nodes_;
  std::vector<Merged> recent_;
};

}  // namespace tutti::compiler
