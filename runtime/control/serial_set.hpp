// A set that never forgets, and stays small because most of its numbers are neighbors.
#pragma once

#include <cstdint>
#include <deque>

namespace tutti::runtime {

/// It takes 16 bytes for each run of consecutive numbers.
class SerialSet {
 public:
  void add(std::uint64_t number);
  [[nodiscard]] bool contains(std::uint64_t number) const;
  [[nodiscard]] std::size_t run_count() const { return runs_.size(); }

 private:
  struct Run {
    std::uint64_t first;
    std::uint64_t last;
  };

  void sort_and_join();

  /// The first `sorted_` are in order and apart. Those after them are as they came.
  std::deque<Run> runs_;
  std::size_t sorted_ = 0;
};

}  // namespace tutti::runtime
