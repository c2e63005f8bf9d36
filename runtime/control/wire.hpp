// The encoding of control messages: little-endian integers and counted strings.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tutti/error.hpp>
#include <type_traits>
#include <vector>

#include "runtime/base/system.hpp"

namespace tutti::runtime {

/// Written at its end and read from its start. Reading never goes past the end: it throws.
class Packet {
 public:
  static constexpr std::size_t max_bytes = 64 << 10;
  static constexpr std::size_t max_descriptors = 2;

  Packet() = default;
  explicit Packet(std::string bytes) : bytes_(std::move(bytes)) {}

  template <class T>
    requires(std::is_integral_v<T> || std::is_enum_v<T>)
  Packet& put(T value) {
    for (std::size_t i = 0; i < sizeof(T); ++i)
      bytes_ += static_cast<char>(static_cast<std::uint64_t>(value) >> 8 * i);
    return *this;
  }

  Packet& put(std::string_view text) {
    put(static_cast<std::uint32_t>(text.size()));
    bytes_ += text;
    return *this;
  }

  /// Adds what is unread of `other`, and the descriptors that it is to carry.
  Packet& append(Packet other) {
    bytes_.append(other.bytes_, other.read_);
    lent_descriptors.insert(lent_descriptors.end(), other.lent_descriptors.begin(),
                            other.lent_descriptors.end());
    return *this;
  }

  template <class T>
  T get() {
    std::uint64_t value = 0;
    const std::string_view field = take(sizeof(T));
    for (std::size_t i = 0; i < sizeof(T); ++i)
      value |= std::uint64_t{static_cast<unsigned char>(field[i])} << 8 * i;
    return static_cast<T>(value);
  }

  std::string get_text() { return std::string{take(get<std::uint32_t>())}; }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

  /// These travel along, within a machine and to the same user. Their owner keeps them open meanwhile.
  std::vector<int> lent_descriptors;
  /// What came along with a packet that was received.
  std::vector<Descriptor> descriptors;

 private:
  std::string_view take(std::size_t count) {
    if (count > bytes_.size() - read_) throw Error(Cause::transport, "a control message is too short");
    read_ += count;
    return std::string_view{bytes_}.substr(read_ - count, count);
  }

  std::string bytes_;
  std::size_t read_ = 0;
};

}  // namespace tutti::runtime
