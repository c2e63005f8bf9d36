#include "compiler/verify/rank_sets.hpp"

#include <algorithm>
#include <bit>

namespace tutti::compiler {

RankSets::RankSets(int size, Meter& meter) : size_(size), meter_(meter), nodes_(1, meter) {
  while ((leaf_ranks << height_) < size) ++height_;
}

RankSets::Set RankSets::only(int rank) {
  Set set = Set{1} << (rank % leaf_ranks);
  for (int height = 0; height < height_; ++height) {
    const bool upper = (rank & (leaf_ranks << height)) != 0;
    set = join(upper ? Pair{nobody, set} : Pair{set, nobody});
  }
  return set;
}

std::vector<int> RankSets::missing(Set set, int first, int end) const {
  std::vector<int> ranks;
  for (int rank = first; rank < end;) {
    Set part = set;
    int height = height_;
    for (; height > 0 && part != everybody; --height) {
      part = (rank & (leaf_ranks << (height - 1))) != 0 ? halves(part).right : halves(part).left;
    }
    if (part == everybody) {
      rank = (rank | ((leaf_ranks << height) - 1)) + 1;
      continue;
    }
    if ((part >> (rank % leaf_ranks) & 1U) == 0) ranks.push_back(rank);
    ++rank;
  }
  return ranks;
}

RankSets::Set RankSets::merge(Set a, Set b, int height) {
  if (height == 0 || a == b || a == nobody || b == nobody || a == everybody || b == everybody) return a | b;
  if (recent_.empty()) recent_.resize(std::bit_ceil(4 * static_cast<std::size_t>(size_)));
  const Pair operands{std::min(a, b), std::max(a, b)};
  Merged& recent = recent_[(operands.hash() + height) & (recent_.size() - 1)];
  if (recent.operands == operands && recent.height == height) return recent.result;

  meter_.spend({.work = 8});
  const Set lower = merge(halves(a).left, halves(b).left, height - 1);
  const Set upper = merge(halves(a).right, halves(b).right, height - 1);
  recent = {operands, height, join({lower, upper})};
  return recent.result;
}

RankSets::Set RankSets::join(Pair halves) {
  const bool is_plain = halves.left == halves.right && (halves.left == nobody || halves.left == everybody);
  return is_plain ? halves.left : nodes_.number(halves);
}

Pair RankSets::halves(Set set) const {
  return set == nobody || set == everybody ? Pair{set, set} : nodes_[set];
}

}  // namespace tutti::compiler
