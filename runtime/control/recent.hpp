// A bounded memory of the groups that something has happened to.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <utility>

namespace tutti::runtime {

/// It forgets the oldest entry when it is full, so it may hold only what makes an error more exact.
template <class Value>
class Recent {
 public:
  struct Entry {
    std::uint64_t group;
    Value value;
  };

  void add(std::uint64_t group, Value value) {
    entries_.push_back({group, std::move(value)});
    if (entries_.size() > most_entries) entries_.pop_front();
  }

  /// Null if the group was never added, or has been forgotten.
  [[nodiscard]] const Value* find(std::uint64_t group) const {
    const auto found = std::ranges::find(entries_, group, &Entry::group);
    return found == entries_.end() ? nullptr : &found->value;
  }

  /// The oldest first.
  [[nodiscard]] const std::deque<Entry>& entries() const { return entries_; }

 private:
  static constexpr std::size_t most_entries = 256;

  std::deque<Entry> entries_;
};

}  // namespace tutti::runtime
