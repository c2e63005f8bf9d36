// A bounded cache that forgets what has not been used for a while.
#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

namespace tutti::api {

/// What is added or found joins the young generation. When that is full, the old one is dropped and the young
/// one takes its place. A value lives on for as long as somebody else holds it.
template <class Value>
class Generations {
 public:
  /// The most that one generation may weigh, in the unit of `add`.
  explicit Generations(std::size_t capacity) : capacity_(capacity) {}

  std::shared_ptr<Value> find(std::uint64_t key) {
    if (const auto found = young_.find(key); found != young_.end()) return found->second.value;
    const auto node = old_.extract(key);
    if (!node) return nullptr;
    add(key, node.mapped().value, node.mapped().weight);
    return node.mapped().value;
  }

  void add(std::uint64_t key, std::shared_ptr<Value> value, std::size_t weight) {
    if (weight_ + weight > capacity_ || young_.contains(key)) age();
    young_.emplace(key, Entry{std::move(value), weight});
    weight_ += weight;
  }

  void clear() {
    age();
    age();
  }

  /// Changes whenever a value may have been dropped.
  [[nodiscard]] std::uint64_t generation() const { return generation_; }

 private:
  struct Entry {
    std::shared_ptr<Value> value;
    std::size_t weight;
  };

  void age() {
    old_.swap(young_);
    young_.clear();
    weight_ = 0;
    ++generation_;
  }

  std::unordered_map<std::uint64_t, Entry> young_;
  std::unordered_map<std::uint64_t, Entry> old_;
  std::size_t capacity_;
  std::size_t weight_ = 0;
  std::uint64_t generation_ = 0;
};

}  // namespace tutti::api
