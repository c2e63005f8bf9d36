// What one call makes its ranks do.
#pragma once

#include "compiler/cost/survey.hpp"
#include "compiler/cost/verbs_lengths.hpp"

namespace tutti::compiler {

/// Each figure from `messages` on is that of the rank where it is highest. What a rank sends to itself is no
/// message.
struct Counts {
  std::uint64_t rounds = 0;
  std::uint64_t total_messages = 0;  ///< Of all ranks.
  std::uint64_t messages = 0;        ///< Sent.
  std::uint64_t messages_received = 0;
  std::uint64_t blocks_sent = 0;
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t bytes_reduced = 0;
  std::uint64_t scratch_bytes = 0;
  std::uint64_t peers = 0;
  /// On send queues, if every link is verbs and no buffer is held for registration. Credits that travel
  /// alone depend on timing, and are left out.
  std::uint64_t work_requests = 0;
};

Counts count_call(const Survey& survey, const Ruler& ruler, const VerbsLengths& lengths);

}  // namespace tutti::compiler
