// Gives each distinct pair of numbers a number of its own, so that equal trees are equal numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compiler/verify/meter.hpp"

namespace tutti::compiler {

/// A one-to-one scrambling of bits: the finalizer of SplitMix64.
constexpr std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31U);
}

struct Pair {
  std::uint32_t left = 0;
  std::uint32_t right = 0;

  bool operator==(const Pair&) const = default;
  [[nodiscard]] std::uint64_t hash() const { return scramble(std::uint64_t{left} << 32U | right); }
};

class PairTable {
 public:
  /// Numbers are handed out in order, from `first`, which must not be 0.
  PairTable(std::uint32_t first, Meter& meter) : first_(first), meter_(meter) {}

  std::uint32_t number(Pair pair) {
    if (2 * pairs_.size() >= slots_.size()) grow();
    std::uint32_t& slot = slots_[place_of(pair)];
    if (slot == 0) {
      slot = end();
      pairs_.push_back(pair);
    }
    return slot;
  }

  /// 0 if the pair has no number.
  [[nodiscard]] std::uint32_t find(Pair pair) const { return slots_.empty() ? 0 : slots_[place_of(pair)]; }

  Pair operator[](std::uint32_t number) const { return pairs_[number - first_]; }
  [[nodiscard]] std::uint32_t first() const { return first_; }
  [[nodiscard]] std::uint32_t end() const { return first_ + static_cast<std::uint32_t>(pairs_.size()); }

 private:
  [[nodiscard]] std::size_t place_of(Pair pair) const {
    for (std::size_t at = pair.hash();; ++at) {
      const std::size_t place = at & (slots_.size() - 1);
      if (slots_[place] == 0 || (*this)[slots_[place]] == pair) return place;
    }
  }

  void grow() {
    const std::size_t size = slots_.empty() ? 64 : 2 * slots_.size();
    // Each of the size / 4 new pairs has two slots, itself and a summary, in vectors that move as they grow.
    meter_.spend({static_cast<std::int64_t>(4 * size), static_cast<std::int64_t>(12 * size)});
    slots_.assign(size, 0);
    for (std::uint32_t old = first_; old < end(); ++old) slots_[place_of((*this)[old])] = old;
  }

  std::uint32_t first_;
  Meter& meter_;
  std::vector<Pair> pairs_;
  std::vector<std::uint32_t> slots_;
};

}  // namespace tutti::compiler
