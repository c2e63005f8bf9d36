// A hash that is the same on every host and in every build, as ranks compare its values.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace tutti::compiler {

class Hash {
 public:
  template <class T>
    requires(std::is_integral_v<T> || std::is_enum_v<T>)
  constexpr Hash& add(T value) {
    // The finalizer of SplitMix64.
    std::uint64_t x = (state_ ^ static_cast<std::uint64_t>(value)) + 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    state_ = x ^ x >> 31;
    return *this;
  }

  constexpr Hash& add(std::string_view text) {
    for (const char c : text) add(static_cast<unsigned char>(c));
    return add(text.size());
  }

  [[nodiscard]] constexpr std::uint64_t value() const { return state_; }

 private:
  std::uint64_t state_ = 0;
};

}  // namespace tutti::compiler
