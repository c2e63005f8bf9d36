// A value for every block of the three buffers, stored by runs.
#pragma once

#include <map>
#include <memory_resource>

#include "compiler/plan/plan.hpp"

namespace tutti::compiler {

template <class Value>
class IntervalMap {
 public:
  using Place = Plan::Place;

  explicit IntervalMap(std::pmr::memory_resource& memory) : runs_(&memory) {}

  void clear() { runs_.clear(); }

  /// Calls `visit(first, blocks, value)` on the runs that make up the range, cutting those at its edges.
  /// A value that mentions positions must do so relative to its block, as both halves of a cut run keep it.
  template <class Visit>
  void update(Place first, std::int64_t blocks, Visit visit) {
    const auto end = cut({first.buffer, first.block + blocks});
    for (auto run = cut({first.buffer, first.block}); run != end; ++run) {
      visit(Place{first.buffer, run->first.second}, std::next(run)->first.second - run->first.second,
            run->second);
    }
  }

  /// Calls `visit(first, blocks, value)` on every run between two cuts.
  template <class Visit>
  void update_all(Visit visit) {
    for (auto run = runs_.begin(); run != runs_.end(); ++run) {
      const auto next = std::next(run);
      if (next == runs_.end() || next->first.first != run->first.first) continue;
      visit(Place{run->first.first, run->first.second}, next->first.second - run->first.second, run->second);
    }
  }

 private:
  using Key = std::pair<std::uint8_t, std::int64_t>;

  auto cut(Key key) {
    const auto after = runs_.upper_bound(key);
    if (after == runs_.begin() || std::prev(after)->first.first != key.first)
      return runs_.try_emplace(after, key);
    return runs_.try_emplace(after, key, std::prev(after)->second);
  }

  std::pmr::map<Key, Value> runs_;
};

}  // namespace tutti::compiler
