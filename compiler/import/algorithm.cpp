#include "compiler/import/algorithm.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace tutti::msccl {

std::string to_text(Chunk chunk) {
  return fmt::format("{}[{}]", "ios"[static_cast<int>(chunk.buffer)], chunk.index);
}

int Algorithm::chunks_in(Buffer buffer) const {
  const dsl::KindTraits& traits = dsl::traits(kind);
  return (buffer == Buffer::input ? traits.input : traits.output) == dsl::Rows::per_rank ? pieces * size()
                                                                                         : pieces;
}

Chunk Algorithm::memory_of(Chunk chunk, int gpu, bool in_place) const {
  const Buffer longer = chunks_in(Buffer::input) > chunks_in(Buffer::output) ? Buffer::input : Buffer::output;
  if (!in_place || chunk.buffer == Buffer::scratch || chunk.buffer == longer) return chunk;
  const bool is_one_row = chunks_in(chunk.buffer) < chunks_in(longer);
  return {longer, chunk.index + (is_one_row ? gpu * pieces : 0)};
}

std::vector<dsl::Remark> beyond_msccl(const Algorithm& algorithm) {
  std::map<std::string_view, dsl::Remark> first_breaches;
  const auto limit = [&](const Place& place, int value, int most, std::string_view what) {
    if (value <= most || first_breaches.contains(what)) return;
    first_breaches[what] = remark_at(place, fmt::format("MSCCL loads no more than {} {}", most, what));
  };
  std::map<std::pair<int, int>, int> blocks_in_channel;
  for (const ThreadBlock& block : algorithm.blocks) {
    limit(block.place, block.id + 1, 216, "thread blocks on a GPU");
    limit(block.place, ++blocks_in_channel[{block.gpu, block.channel}], 32, "thread blocks on a channel");
    limit(block.place, block.end_step - block.first_step, 256, "steps in a thread block");
  }
  for (const Step& step : algorithm.steps) {
    limit(step.place, step.count, 71, "chunks in a step");
    limit(step.place, std::max(step.source.index, step.target.index), 32767, "as an offset");
  }
  std::vector<dsl::Remark> remarks;
  remarks.reserve(first_breaches.size());
  for (auto& [what, remark] : first_breaches) remarks.push_back(std::move(remark));
  return remarks;
}

}  // namespace tutti::msccl
