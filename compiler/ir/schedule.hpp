// The schedule IR: what one rank does, as steps of transfers over runs of blocks.
#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/kind.hpp"
#include "dsl/source.hpp"

namespace tutti::compiler {

/// All scratch is one buffer. As in any buffer, its block i is as long as piece i % pieces.
enum class Buffer : std::uint8_t { input, output, scratch };

/// Consecutive blocks of one buffer; never empty.
struct Run {
  std::int64_t first = 0;
  std::int32_t count = 0;
  Buffer buffer = Buffer::input;

  [[nodiscard]] std::int64_t end() const { return first + count; }
  bool operator==(const Run&) const = default;
};

using Blocks = boost::container::small_vector<Run, 1>;

enum class Action : std::uint8_t {
  send,     ///< `from` goes to `peer`. A signal has no blocks.
  recv,     ///< The next message from `peer` is stored in `to`. A wait has no blocks.
  reduce,   ///< The next message from `peer` is combined into `to`.
  copy,     ///< `from` is stored in `to`.
  combine,  ///< `from` is combined into `to`.
  seed,     ///< Made by passes: this step's reductions into `to` take its own value from `from`.
};

struct Transfer {
  Action action = Action::send;
  std::int32_t peer = -1;  ///< A rank of the whole group; -1 for a local transfer.
  std::uint32_t step = 0;  ///< Transfers with the same number happen together.
  const dsl::Location* where = nullptr;
  Blocks from;
  Blocks to;
};

/// How the caller's two buffers share memory on this rank.
enum class Overlap : std::uint8_t {
  none,
  at_start,    ///< Both start at the same address.
  at_own_row,  ///< The buffer of one row is row `rank` of the buffer with a row per rank.
};

/// One run of a `scratch` statement.
struct Scratch {
  std::string_view name;
  const dsl::Location* where = nullptr;
  Blocks blocks;  ///< In the order that the author indexes them.
};

/// Its locations point into the definition that it was expanded from, which must outlive it.
struct Schedule {
  dsl::Kind kind = dsl::Kind::barrier;
  int rank = 0;
  int size = 1;
  int root = 0;
  std::int64_t pieces = 1;
  std::int64_t scratch_blocks = 0;  ///< One past the highest scratch block.
  Overlap overlap = Overlap::none;
  std::vector<Transfer> transfers;              ///< In written order. Step numbers never fall, and may skip.
  const dsl::Location* pieces_where = nullptr;  ///< Null if no `pieces` ran.
  std::vector<Scratch> scratches;  ///< In order of their blocks. A pass that renumbers scratch clears it.
};

std::int64_t block_count(const Blocks& blocks);

/// Adds a run, joining it to the last one if they are adjacent.
void append(Blocks& blocks, Run run);

/// A block as the author would write it: "output[3]", "sums[2]".
std::string block_name(const Schedule& schedule, Buffer buffer, std::int64_t block);

/// A listing of the steps, with the source line of each transfer.
std::string to_text(const Schedule& schedule);

}  // namespace tutti::compiler
