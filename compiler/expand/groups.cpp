#include "compiler/expand/groups.hpp"

#include <numeric>

#include "compiler/expand/lists.hpp"

namespace tutti::compiler::evaluation {
namespace {

/// Up to this many strides, they are compared in pairs.
constexpr std::size_t few_strides = 16;
constexpr Integer steps_to_place_a_rank = 8;

bool surely_apart(const Stride& a, const Stride& b) {
  if (a.high() < b.low() || b.high() < a.low()) return true;
  const Integer spacing = std::gcd(a.count > 1 ? a.step : 0, b.count > 1 ? b.step : 0);
  return spacing != 0 && (a.first - b.first) % spacing != 0;
}

bool surely_distinct(std::span<const Stride> strides) {
  if (strides.size() > few_strides) return false;
  for (std::size_t i = 0; i < strides.size(); ++i) {
    if (strides[i].step == 0) return false;
    for (std::size_t j = 0; j < i; ++j) {
      if (!surely_apart(strides[i], strides[j])) return false;
    }
  }
  return true;
}

std::optional<Integer> first_repeated(const List& ranks, Integer size) {
  if (surely_distinct(ranks.strides())) return std::nullopt;
  ranks.budget().charge(std::min(ranks.length(), size) + size / 256);
  std::vector<bool> seen(static_cast<std::size_t>(size));
  for (const Stride& stride : ranks.strides()) {
    for (Integer i = 0; i < stride.count; ++i) {
      const auto rank = static_cast<std::size_t>(stride.at(i));
      if (seen[rank]) return rank;
      seen[rank] = true;
    }
  }
  return std::nullopt;
}

}  // namespace

Groups::Groups(const Case& whole, Budget& budget)
    : budget_(budget), root_(whole.root), host_of_(whole.hosts), levels_(whole.levels) {
  groups_.push_back({list_of(budget, {0, 1, whole.size})});
}

void Groups::restart(int rank) {
  groups_.resize(1);
  groups_.back().rank = rank;
}

Integer Groups::root() const {
  const ListPointer& members = groups_.back().members;
  const auto position = find(*members, integer_value(root_));
  if (!position) {
    fail(Code::range,
         "`root` can't be read here: the root, rank {}, is not among {}; work out a stand-in before the "
         "`among`",
         root_, to_text(list_value(members)));
  }
  return *position;
}

Value Groups::ranks_by(Level level) {
  Group& group = groups_.back();
  ListPointer& known = group.by_level.at(static_cast<std::size_t>(level));
  if (known) return list_value(known);
  const std::vector<int>& part_of = parts_at(level);
  std::vector<ListPointer> parts;
  std::unordered_map<int, Integer> indices;
  if (part_of.empty()) {
    parts.push_back(list_of(budget_, {0, 1, size()}));
  } else {
    budget_.charge(size() * steps_to_place_a_rank);
    for (Integer rank = 0; rank < size(); ++rank) {
      const int part = part_of[static_cast<std::size_t>(group.members->integer_at(rank))];
      const auto [entry, is_new] = indices.try_emplace(part, parts.size());
      if (is_new) parts.push_back(List::make(budget_));
      parts[static_cast<std::size_t>(entry->second)]->append(integer_value(rank));
    }
  }
  const ListPointer all = List::make(budget_);
  for (ListPointer& ranks : parts) all->append(list_value(std::move(ranks)));
  if (level == Level::hosts) group.host_indices = std::move(indices);
  known = all;
  return list_value(all);
}

Integer Groups::host_index() {
  if (host_of_.empty()) return 0;
  ranks_by(Level::hosts);
  const Group& group = groups_.back();
  return group.host_indices.at(host_of_[static_cast<std::size_t>(group.members->integer_at(group.rank))]);
}

const std::vector<int>& Groups::parts_at(Level level) {
  if (level == Level::hosts) return host_of_;
  std::optional<std::vector<int>>& parts = parts_.at(static_cast<std::size_t>(level));
  if (!parts)
    parts = compiler::parts_at(level, static_cast<int>(groups_.front().members->length()), host_of_, levels_);
  return *parts;
}

std::string Groups::extent() const {
  return fmt::format("{} has {}", groups_.size() > 1 ? "the enclosing `among`" : "the group",
                     size() == 1 ? "only rank 0" : fmt::format("ranks 0 to {}", size() - 1));
}

int Groups::whole_rank(const Value& peer) const {
  const Integer rank = as_integer(peer, "a peer");
  if (rank < 0 || rank >= size()) {
    fail(Code::range, "peer {} is out of range: {}, and peers never wrap by themselves", rank, extent());
  }
  return static_cast<int>(groups_.back().members->integer_at(rank));
}

bool Groups::enter(const Value& list) {
  const ListPointer ranks = as_integers(list, "what follows `among`");
  if (const auto outside = first_outside(*ranks, size())) {
    fail(Code::range, "`among` lists rank {}, but {}", *outside, extent());
  }
  if (const auto repeated = first_repeated(*ranks, size())) {
    fail(Code::range, "`among` lists rank {} twice, in {}", *repeated, to_text(list));
  }
  const auto position = find(*ranks, integer_value(rank()));
  if (!position) return false;
  ListPointer members = groups_.size() == 1 ? ranks : pick(*groups_.back().members, ranks->strides());
  budget_.charge(steps_to_place_a_rank);
  groups_.push_back({std::move(members), *position});
  return true;
}

}  // namespace tutti::compiler::evaluation
