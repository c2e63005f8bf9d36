#include "compiler/cost/counts.hpp"

#include <algorithm>

namespace tutti::compiler {
namespace {

std::uint64_t ceil_div(std::uint64_t a, std::uint64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

class Counter {
 public:
  Counter(const Outline& outline, const Ruler& ruler, const VerbsLengths& lengths, bool reduces)
      : outline_(outline), lengths_(lengths), reduces_(reduces), bytes_(ruler.bytes(outline)) {
    for (const Extent& extent : outline.extents()) {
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
  /// A short message is one write, and a long one a write for each chunk. In a call that reduces nothing, the
  /// receiver of a message that is not eager says that it has no place to grant.
  [[nodiscard]] std::uint64_t work_requests(const Outline::Entry& half) const {
    const std::uint64_t bytes = bytes_[half.extent];
    if (bytes <= lengths_.short_bytes) return half.receives() ? 0 : 1;
    if (half.receives()) return !reduces_ && bytes > lengths_.eager_bytes ? 1 : 0;
    return ceil_div(bytes, lengths_.chunk_bytes);
  }

  const Outline& outline_;
  VerbsLengths lengths_;
  bool reduces_;
  /// By extent.
  std::vector<std::uint64_t> bytes_;
  std::vector<std::uint64_t> blocks_;
};

}  // namespace

Counts count_call(const Survey& survey, const Ruler& ruler, const VerbsLengths& lengths) {
  Counts most{.rounds = survey.outline.rounds(),
              .scratch_bytes = ruler.bytes(0, survey.scratch_blocks),
              .peers = survey.peers};
  const bool reduces = std::ranges::any_of(survey.outline.entries(), &Outline::Entry::reduces);
  const Counter counter(survey.outline, ruler, lengths, reduces);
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
