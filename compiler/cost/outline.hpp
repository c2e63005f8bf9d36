// All the ranks of a group in little memory: who sends how much to whom, and in which round.
#pragma once

#include <span>
#include <unordered_map>

#include "compiler/ir/schedule.hpp"

namespace tutti::compiler {

/// The lengths of some blocks without their places: for each run, its first piece and its block count.
using Extent = boost::container::small_vector<std::pair<std::int64_t, std::int64_t>, 1>;

class Outline {
 public:
  static constexpr std::uint32_t none = ~std::uint32_t{0};

  /// A transfer, or one half of a message.
  struct Entry {
    std::int32_t peer = -1;
    std::uint32_t other_half = none;  ///< An index into `entries`.
    std::uint32_t extent = 0;         ///< An index into `extents`.
    std::uint32_t round = 0;  ///< In which a message meets its other half, from 1; 0 if it never does.
    Action action = Action::send;
    bool ends_step = false;

    [[nodiscard]] bool is_message() const { return peer >= 0; }
    [[nodiscard]] bool receives() const { return is_message() && action != Action::send; }
    [[nodiscard]] bool reduces() const { return action == Action::reduce || action == Action::combine; }
  };

  /// Adds the next rank, with an entry for each of its transfers.
  void add(const Schedule& schedule);

  /// Once all ranks are there, runs them with no buffering: in a round, every message meets whose two halves
  /// are both due. False if some rank never finishes.
  bool play();

  [[nodiscard]] int size() const { return static_cast<int>(starts_.size()) - 1; }
  [[nodiscard]] std::int64_t pieces() const { return pieces_; }
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] const std::vector<Extent>& extents() const { return extents_; }
  [[nodiscard]] std::uint32_t start_of(int rank) const { return starts_[rank]; }
  [[nodiscard]] std::span<const Entry> entries_of(int rank) const {
    return std::span(entries_).subspan(starts_[rank], starts_[rank + 1] - starts_[rank]);
  }
  /// The entries from `first` to the end of its step.
  [[nodiscard]] std::span<const Entry> step_at(std::uint32_t first) const;

  [[nodiscard]] std::uint32_t rounds() const { return rounds_; }

 private:
  struct ExtentHash {
    std::size_t operator()(const Extent& runs) const;
  };

  std::uint32_t extent_of(const Blocks& blocks);
  void pair_messages();

  std::int64_t pieces_ = 1;
  std::vector<Entry> entries_;
  std::vector<std::uint32_t> starts_{0};
  std::vector<Extent> extents_;
  std::unordered_map<Extent, std::uint32_t, ExtentHash> known_extents_;
  std::uint32_t rounds_ = 0;
};

/// The bytes in runs of blocks, in a call with `count` elements in each row.
struct Ruler {
  std::int64_t pieces = 1;
  std::uint64_t count = 0;
  std::uint64_t element_bytes = 1;

  /// Throws `std::overflow_error`, as `add_bytes` does.
  [[nodiscard]] std::uint64_t bytes(std::int64_t first_piece, std::int64_t blocks) const;
  /// For each of an outline's extents.
  [[nodiscard]] std::vector<std::uint64_t> bytes(const Outline& outline) const;
};

/// Throws `std::overflow_error` if the sum does not fit.
void add_bytes(std::uint64_t& sum, std::uint64_t bytes);

}  // namespace tutti::compiler
