// How large a ring must be so that the messages of a program, in one direction of one link, never wait for
// room.
#pragma once

#include <algorithm>
#include <tutti/port/verbs.hpp>

#include "runtime/transport/verbs/rings.hpp"

namespace tutti::runtime {

class RingDemand {
 public:
  /// Takes the messages in the order of their steps.
  void add(std::uint32_t step, std::uint64_t bytes, bool is_short) {
    const std::uint64_t record = engine::verbs::record_bytes(bytes);
    in_step_ = (step == step_ ? in_step_ : 0) + record;
    step_ = step;
    busiest_step_ = std::max(busiest_step_, in_step_);
    if (is_short) longest_short_ = std::max(longest_short_, record);
  }

  /// For messages that stream in pieces. The credit for one step's comes back while the next two are sent.
  [[nodiscard]] std::uint64_t for_streaming() const {
    // A sender that nobody answers, such as the root of a bcast, may run this many short messages ahead.
    constexpr std::uint64_t lead = 16;
    // This keeps over 1 MiB in flight, which fills a link of 400 Gbit/s with a round trip of 20 us.
    constexpr std::uint64_t most = std::uint64_t{2} << 20;
    return std::min(most, std::max((records_per_ring + 1) * busiest_step_, lead * longest_short_));
  }

  /// For a persistent call, in which every message is one piece.
  [[nodiscard]] std::uint64_t for_whole_messages() const { return records_per_ring * busiest_step_; }

 private:
  std::uint32_t step_ = 0;
  std::uint64_t in_step_ = 0;
  std::uint64_t busiest_step_ = 0;
  std::uint64_t longest_short_ = 0;
};

}  // namespace tutti::runtime
