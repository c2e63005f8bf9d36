#include "compiler/verify/terms.hpp"

#include <algorithm>
#include <map>

#include "compiler/optimize/blocks.hpp"

namespace tutti::compiler {
namespace {

constexpr std::uint32_t max_leaves = 1U << 30U;

// A leaf's hash is the product of these two, so the hash of a right result takes one multiplication.
std::uint64_t rank_hash(int rank) { return scramble(2 * static_cast<std::uint64_t>(rank) + 1); }
std::uint64_t block_hash(std::int64_t block) {
  return scramble(2 * static_cast<std::uint64_t>(block) + 2) | 1U;
}

}  // namespace

Terms::Terms(const Schedule& member, Meter& meter)
    : first_rank_(only_root_has_data(member.kind) ? member.root : 0),
      width_(buffer_blocks(member, data_buffer(member.kind))),
      nodes_(leaf(only_root_has_data(member.kind) ? member.root + 1 : member.size, 0), meter),
      rank_hash_sums_{0},
      sorted_nodes_(nodes_.first(), meter) {
  if (!dsl::traits(member.kind).reduces) return;
  for (int rank = 0; rank < member.size; ++rank)
    rank_hash_sums_.push_back(rank_hash_sums_.back() + rank_hash(rank));
}

Term Terms::combine(Term left, Term right) {
  const Term fresh = nodes_.end();
  const Term term = nodes_.number({left, right});
  if (term == fresh) {
    const Summary a = summary(left);
    const Summary b = summary(right);
    const bool ordered = a.first_rank != unordered && b.first_rank == a.first_rank + std::int64_t{a.leaves};
    summaries_.push_back(
        {a.hash + b.hash, std::min(a.leaves + b.leaves, max_leaves), ordered ? a.first_rank : unordered});
  }
  return term;
}

bool Terms::has_each_once(Term term, int ranks, std::int64_t block) const {
  if (term == nothing) return false;
  const Summary found = summary(term);
  return found.leaves == static_cast<std::uint32_t>(ranks) &&
         found.hash == rank_hash_sums_[ranks] * block_hash(block);
}

bool Terms::are_alike(Term a, Term b) {
  if (a == b) return true;
  // An operation has a higher number than its operands, so one pass upwards finds them ready.
  for (auto term = static_cast<Term>(nodes_.first() + sorted_forms_.size()); term <= std::max(a, b); ++term) {
    const Term left = sorted_form(nodes_[term].left);
    const Term right = sorted_form(nodes_[term].right);
    sorted_forms_.push_back(sorted_nodes_.number({std::min(left, right), std::max(left, right)}));
  }
  return sorted_form(a) == sorted_form(b);
}

std::vector<Contribution> Terms::contributions(Term term) const {
  if (term == nothing) return {};
  std::map<Term, std::int64_t> counts{{term, 1}};
  while (counts.rbegin()->first >= nodes_.first()) {
    const auto [node, times] = *counts.rbegin();
    counts.erase(node);
    for (const Term side : {nodes_[node].left, nodes_[node].right}) {
      counts[side] += std::min(times, Contribution::max_times - counts[side]);
    }
  }
  std::vector<Contribution> result;
  for (const auto& [found, times] : counts) {
    result.push_back(origin(found));
    result.back().times = times;
  }
  return result;
}

Contribution Terms::origin(Term leaf) const {
  return {first_rank_ + static_cast<int>((leaf - 1) / width_), (leaf - 1) % width_, 1};
}

Terms::Summary Terms::summary(Term term) const {
  if (term >= nodes_.first()) return summaries_[term - nodes_.first()];
  const Contribution from = origin(term);
  return {rank_hash(from.rank) * block_hash(from.block), 1, from.rank};
}

Term Terms::sorted_form(Term term) const {
  return term < nodes_.first() ? term : sorted_forms_[term - nodes_.first()];
}

}  // namespace tutti::compiler
