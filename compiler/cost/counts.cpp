#include "compiler/cost/counts.hpp"

#include <algorithm>

namespace tutti::compiler {
namespace {

std::uint64_t ceil_div(std::uint64_t a, std::uint64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

/// The windows that cover a long message at an end which may use its own memory: long runs are registered
/// stretch by stretch, and the rest goes through chunks of staging.
std::uint64_t window_count(const Extent& extent, const Ruler& ruler, std::uint64_t chunk) {
  const std::uint64_t shortest = shortest_brief_window * chunk;
  const std::uint64_t longest = longest_brief_window * chunk;
  std::uint64_t windows = 0;
  std::uint64_t room = 0;  // Left in the last chunk, which takes the front of the next run.
  for (const auto& [first_piece, blocks] : extent) {
    std::uint64_t left = ruler.bytes(first_piece, blocks);
    const std::uint64_t taken = std::min(left, room);
    room -= taken;
    left -= taken;
    windows += left / longest;
    left %= longest;
    if (left >= shortest) {
      ++windows;
    } else if (left != 0) {
      windows += ceil_div(left, chunk);
      room = (chunk - left % chunk) % chunk;
    }
  }
  return windows;
}

class Counter {
 public:
  Counter(const Outline& outline, const Ruler& ruler, const VerbsLengths& lengths)
      : outline_(outline),
        short_bytes_(lengths.short_bytes),
        chunk_bytes_(lengths.chunk_bytes),
        bytes_(ruler.bytes(outline)) {
    for (const Extent& extent : outline.extents()) {
      const bool is_long = bytes_[windows_.size()] > short_bytes_;
      windows_.push_back(is_long ? window_count(extent, ruler, chunk_bytes_) : 0);
      std::uint64_t& blocks = blocks_.emplace_back();
      for (const auto& run : extent) blocks += run.second;
    }
  }

  [[nodiscard]] Counts count_rank(int rank) const {
    Counts counts;
    for (const Outline::Entry& entry : outline_.entries_of(rank)) {
      const std::uint64_t bytes = bytes_[entry.extent];
      if (entry.reduces()) add_bytes(counts.bytes_reduced, bytes);
      if (!entry.is_message() || entry.peer == rank) continue;
      ++(entry.receives() ? counts.messages_received : counts.messages);
      add_bytes(entry.receives() ? counts.bytes_received : counts.bytes_sent, bytes);
      if (!entry.receives()) counts.blocks_sent += blocks_[entry.extent];
      counts.work_requests += work_requests(entry);
    }
    return counts;
  }

 private:
  /// A short message is one write. A long one is an announcement, a grant for each of the receiver's
  /// windows, and the writes that fill them.
  [[nodiscard]] std::uint64_t work_requests(const Outline::Entry& half) const {
    if (half.receives()) return grants(half);
    if (windows_[half.extent] == 0) return 1;
    return 1 + std::max(windows_[half.extent], grants(outline_.entries()[half.other_half]));
  }

  [[nodiscard]] std::uint64_t grants(const Outline::Entry& receive) const {
    const std::uint64_t windows = windows_[receive.extent];
    return windows != 0 && receive.reduces() ? ceil_div(bytes_[receive.extent], chunk_bytes_) : windows;
  }

  const Outline& outline_;
  std::uint64_t short_bytes_;
  std::uint64_t chunk_bytes_;
  /// By extent. A short message has no windows.
  std::vector<std::uint64_t> bytes_;
  std::vector<std::uint64_t> windows_;
  std::vector<std::uint64_t> blocks_;
};

}  // namespace

Counts count_call(const Survey& survey, const Ruler& ruler, const VerbsLengths& lengths) {
  Counts most{.rounds = survey.outline.rounds(),
              .scratch_bytes = ruler.bytes(0, survey.scratch_blocks),
              .peers = survey.peers};
  const Counter counter(survey.outline, ruler, lengths);
  for (int rank = 0; rank < survey.outline.size(); ++rank) {
    const Counts own = counter.count_rank(rank);
    most.total_messages += own.messages;
    for (const auto figure :
         {&Counts::messages, &Counts::messages_received, &Counts::blocks_sent, &Counts::bytes_sent,
          &Counts::bytes_received, &Counts::bytes_reduced, &Counts::work_requests}) {
      most.*figure = std::max(most.*figure, own.*figure);
    }
  }
  return most;
}

}  // namespace tutti::compiler
