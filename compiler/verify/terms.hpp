// Symbolic data: what a block holds is a tree of operands, whose leaves are the blocks that the ranks
// brought.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/schedule.hpp"
#include "compiler/verify/pair_table.hpp"
#include "compiler/verify/verify.hpp"

namespace tutti::compiler {

/// Equal trees are equal numbers.
using Term = std::uint32_t;
inline constexpr Term nothing = 0;
/// Stands for any tree that no rank of the simulation made.
inline constexpr Term unheard_of = ~Term{0};

/// The buffer that holds the ranks' data at the start.
constexpr Buffer data_buffer(dsl::Kind kind) {
  return kind == dsl::Kind::bcast ? Buffer::output : Buffer::input;
}

constexpr bool only_root_has_data(dsl::Kind kind) {
  return kind == dsl::Kind::bcast || kind == dsl::Kind::scatter;
}

class Terms {
 public:
  /// For the group that `member` is one rank of.
  Terms(const Schedule& member, Meter& meter);

  [[nodiscard]] Term leaf(int rank, std::int64_t block) const {
    return static_cast<Term>(1 + (rank - first_rank_) * width_ + block);
  }

  Term combine(Term left, Term right);

  /// What `combine` gave for these, or else `unheard_of`. Threads may call it at once.
  [[nodiscard]] Term combined(Term left, Term right) const {
    const Term term = nodes_.find({left, right});
    return term == nothing ? unheard_of : term;
  }

  /// Whether the leaves are `block` of the ranks below `ranks`, once each. Compares their number and a 64-bit
  /// hash.
  [[nodiscard]] bool has_each_once(Term term, int ranks, std::int64_t block) const;

  /// Whether the leaves come from consecutive ranks, from left to right.
  [[nodiscard]] bool is_ordered(Term term) const { return summary(term).first_rank != unordered; }

  /// Whether the trees are the same up to swapping the two sides of operations.
  bool are_alike(Term a, Term b);

  /// Every leaf, by rank and block. Takes time in proportion to the tree.
  [[nodiscard]] std::vector<Contribution> contributions(Term term) const;

 private:
  static constexpr std::int32_t unordered = -1;

  struct Summary {
    std::uint64_t hash;  ///< The sum of the leaves' hashes.
    std::uint32_t leaves;
    std::int32_t first_rank;
  };

  [[nodiscard]] Contribution origin(Term leaf) const;
  [[nodiscard]] Summary summary(Term term) const;
  [[nodiscard]] Term sorted_form(Term term) const;

  int first_rank_;
  std::int64_t width_;  ///< Leaves per rank.
  PairTable nodes_;
  std::vector<Summary> summaries_;
  std::vector<std::uint64_t> rank_hash_sums_;
  PairTable sorted_nodes_;  ///< Trees with the lesser side of each operation on the left; made on demand.
  std::vector<Term> sorted_forms_;
};

}  // namespace tutti::compiler
