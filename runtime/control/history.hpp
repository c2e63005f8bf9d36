// Which calls a rank has started on a group, so that ranks that disagree can show both sides.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <optional>

#include "runtime/base/plans.hpp"
#include "runtime/control/wire.hpp"

namespace tutti::runtime {

/// A copy of the latest part of a history, as it is sent to a peer.
struct Account {
  bool left = false;  ///< The rank has freed the group, or ended.
  std::uint64_t first_call = 0;
  std::vector<std::uint64_t> hashes;  ///< Of each call's signature, from `first_call` on.
  std::map<std::uint64_t, std::string> texts;

  [[nodiscard]] std::uint64_t calls_started() const { return first_call + hashes.size(); }
  [[nodiscard]] std::string text_of_call(std::uint64_t number) const;

  void encode(Packet& packet) const;
  static Account decode(Packet& packet);
};

/// The first call that both accounts cover and that differs.
std::optional<std::uint64_t> first_disagreement(const Account& a, const Account& b);

class History {
 public:
  /// More than a sender can be ahead by on credit.
  static constexpr std::size_t length = 128;

  /// Numbers a call. Takes no lock, as every call does it; only one thread at a time may.
  std::uint64_t record(std::uint64_t hash) {
    const std::uint64_t number = calls_.load(std::memory_order_relaxed);
    hashes_[number % length].store(hash, std::memory_order_release);
    calls_.store(number + 1, std::memory_order_release);
    return number;
  }

  [[nodiscard]] std::uint64_t calls_started() const { return calls_.load(std::memory_order_acquire); }

  /// These two need the lock under which the history is shared.
  void learn(std::shared_ptr<const Signature> signature);
  [[nodiscard]] Account account() const;

 private:
  std::atomic<std::uint64_t> calls_{0};
  std::array<std::atomic<std::uint64_t>, length> hashes_{};
  std::multimap<std::uint64_t, std::shared_ptr<const Signature>> signatures_;
  std::size_t purge_at_ = 2 * length;
};

}  // namespace tutti::runtime
