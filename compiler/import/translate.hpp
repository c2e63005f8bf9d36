// From MSCCL's steps to Tutti's transfers.
//
// Both halves of a message get the same round, and each round becomes a step, so the schedule needs no
// buffering. A message's round is the first at which both ends have come to it. Its sender does not wait for
// that, just as in MSCCL; if it overwrites the data meanwhile, a copy in scratch is sent instead.
#pragma once

#include <compare>
#include <vector>

#include "compiler/import/order.hpp"

namespace tutti::msccl {

/// A block of the schedule's input, output or scratch. Unlike a chunk, it can hold only one piece of a row.
using Block = Chunk;

/// Local work takes no round of its own, but comes before a round's messages.
struct Time {
  int round = 0;
  bool is_message = false;
  int turn = 0;  ///< Orders local work, and gives messages the same order at both ends.

  auto operator<=>(const Time&) const = default;
};

struct Transfer {
  enum class Action : std::uint8_t { send, receive, reduce_message, copy, reduce };

  Action action = Action::copy;
  Time time;
  int peer = nobody;
  std::vector<Block> from;
  std::vector<Block> to;
  Place place;  ///< Of the XML that it stands for.
};

struct RankPart {
  std::vector<Transfer> transfers;  ///< In order of time.
  int scratch_blocks = 0;
};

/// The algorithm must be free of races. Fails where a step reads a chunk that holds nothing, or combines or
/// leaves different pieces of a row. Whether each result has the right ranks in it is for the verifier to
/// say.
std::vector<RankPart> translate(const Algorithm& algorithm, const Order& order, bool in_place);

}  // namespace tutti::msccl
