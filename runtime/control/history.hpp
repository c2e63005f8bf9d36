// Which calls a rank has started on a group, so that ranks that disagree can show both sides.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/base/plans.hpp"
#include "runtime/control/wire.hpp"

namespace tutti::runtime {

/// The latest part of a history, as it is sent to a peer.
struct CallLog {
  bool left = false;          ///< The rank has freed the group, or ended.
  bool is_forgotten = false;  ///< It left so long ago that it knows no more than that.
  std::uint64_t first_call = 0;
  std::vector<std::uint64_t> hashes;  ///< Of each call's signature, from `first_call` on.
  std::map<std::uint64_t, std::string> texts;
  /// In an answer to a query: every alltoallv from this call on has left out the rank that asked.
  std::optional<std::uint64_t> skips_asker_from;
  /// In an answer to a query: all that the rank has sent to the asker over TCP has arrived there.
  bool has_delivered = false;
  /// In an answer to a query: what the rank's process is short of, if anything.
  std::string shortage;

  [[nodiscard]] std::uint64_t calls_started() const { return first_call + hashes.size(); }
  [[nodiscard]] std::string text_of_call(std::uint64_t number) const;

  void encode(Packet& packet) const;
  static CallLog decode(Packet& packet);
};

/// The first call that both logs cover and that differs.
std::optional<std::uint64_t> first_disagreement(const CallLog& a, const CallLog& b);

/// One thread at a time records, with no lock, and any other may take a snapshot meanwhile.
class History {
 public:
  /// More than a sender can be ahead by on credit.
  static constexpr std::size_t length = 128;

  struct Snapshot {
    std::uint64_t first_call = 0;
    std::vector<Signature> calls;
    /// By rank, the number after that of the last alltoallv with data for it or from it. Empty before the
    /// first.
    std::vector<std::uint64_t> after_last_exchange;

    [[nodiscard]] CallLog log(std::optional<std::uint32_t> asker = {}) const;
  };

  /// Numbers a call.
  std::uint64_t record(const Signature& signature) {
    const std::uint64_t number = calls_.load(std::memory_order_relaxed);
    Entry& entry = entries_[number % length];
    if (!signature.rows.empty()) [[unlikely]]
      record_rows(number, signature.rows);
    entry.wording.store(signature.wording, std::memory_order_release);
    entry.amount.store(signature.amount, std::memory_order_release);
    calls_.store(number + 1, std::memory_order_release);
    return number;
  }

  /// Comes before `record`, for a call that leaves out the peers with which it exchanges no data.
  void record_exchanges(std::span<const int> peers, int group_size);

  [[nodiscard]] std::uint64_t calls_started() const { return calls_.load(std::memory_order_acquire); }
  [[nodiscard]] Snapshot snapshot() const;

 private:
  using Word = std::atomic<std::uint64_t>;

  struct Entry {
    std::atomic<const compiler::Wording*> wording{nullptr};
    Word amount{0};
  };

  struct RowsEntry {
    Word count{0};
    std::array<Word, Signature::most_rows_shown + 1> rows{};
  };

  void record_rows(std::uint64_t number, std::span<const std::uint64_t> rows);

  Word calls_{0};
  std::array<Entry, length> entries_{};
  /// These two are made when a call first needs them. A snapshot reads them only once it has seen such a
  /// call.
  std::vector<RowsEntry> rows_;
  std::vector<Word> after_last_exchange_;
  std::atomic<bool> has_exchanges_{false};
};

}  // namespace tutti::runtime
