#include "compiler/import/memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

namespace tutti::msccl {

using dsl::Code;

Memory::Memory(const Algorithm& algorithm, int gpu, bool in_place)
    : algorithm_(algorithm), gpu_(gpu), in_place_(in_place), scratch_rows_(algorithm.pieces) {
  const bool has_input = is_bcast_root() || dsl::has_input(algorithm.kind, gpu, algorithm.root);
  const Buffer input = is_bcast_root() ? Buffer::output : Buffer::input;
  for (int index = 0; has_input && index < algorithm.chunks_in(Buffer::input); ++index)
    contents_[memory_of({Buffer::input, index})] = {{input, index}, algorithm.gpus[gpu].place};
  // The schedule never writes its input, so a block of it can stand for the copy too.
  for (const FirstCopy& copy : algorithm.gpus[gpu].copies) {
    if (!has_input)
      fail(Code::uninitialized, copy.place, fmt::format("gpu {} has no input to copy{}", gpu, mode_text()));
    contents_[memory_of({Buffer::output, copy.output})] = {{input, copy.input}, copy.place};
  }
}

std::string Memory::mode_text() const {
  std::string text;
  if (algorithm_.for_in_place && algorithm_.for_separate_buffers)
    text = in_place_ ? ", in an in-place call" : ", in a call with separate buffers";
  if (dsl::traits(algorithm_.kind).rooted) text += fmt::format(", with --root {}", algorithm_.root);
  return text;
}

std::vector<Block> Memory::read(const Step& step, Chunk first) const {
  std::vector<Block> blocks;
  for (int i = 0; i < step.count; ++i) {
    const auto contents = contents_.find(memory_of(first + i));
    if (contents == contents_.end()) {
      fail(Code::uninitialized, step.place,
           fmt::format("this step reads {} of gpu {} before it holds anything{}", to_text(first + i), gpu_,
                       mode_text()));
    }
    blocks.push_back(contents->second.block);
  }
  return blocks;
}

std::vector<Block> Memory::write(const Step& step, const std::vector<Block>& like) {
  std::vector<Block> blocks;
  for (int i = 0; i < step.count; ++i) {
    const Chunk memory = memory_of(step.target + i);
    blocks.push_back(home_of(memory, piece_of(like[i])));
    contents_[memory] = {blocks.back(), step.place};
  }
  return blocks;
}

Block Memory::home_of(Chunk memory, int piece) {
  const Chunk output = memory_of({Buffer::output, 0});
  const Block block{Buffer::output, memory.index - output.index};
  const bool is_output = memory.buffer == output.buffer && block.index >= 0 &&
                         block.index < algorithm_.chunks_in(Buffer::output);
  if (is_output && piece_of(block) == piece && !is_bcast_root()) return block;
  const auto [home, is_new] = scratch_homes_.try_emplace({memory, piece});
  if (is_new) home->second = fresh(piece);
  return home->second;
}

Block Memory::fresh(int piece) {
  const std::int64_t index = std::int64_t{scratch_rows_[piece]++} * algorithm_.pieces + piece;
  if (index >= std::numeric_limits<int>::max())
    fail(Code::limit, algorithm_.gpus[gpu_].place, "this gpu needs more scratch than a schedule can have");
  scratch_blocks_ = std::max(scratch_blocks_, static_cast<int>(index) + 1);
  return {Buffer::scratch, static_cast<int>(index)};
}

std::vector<Block> Memory::fresh_like(const std::vector<Block>& like) {
  std::vector<Block> blocks;
  blocks.reserve(like.size());
  for (const Block block : like) blocks.push_back(fresh(piece_of(block)));
  return blocks;
}

std::vector<Transfer> Memory::final_copies(int round) const {
  std::vector<Transfer> copies;
  if (!dsl::has_result(algorithm_.kind, gpu_, algorithm_.root)) return copies;
  for (Block result{Buffer::output, 0}; result.index < algorithm_.chunks_in(Buffer::output); ++result.index) {
    const auto found = contents_.find(memory_of(result));
    if (found == contents_.end()) {
      fail(Code::wrong_result, algorithm_.gpus[gpu_].place,
           fmt::format("no step writes {} of gpu {}{}", to_text(result), gpu_, mode_text()));
    }
    const auto& [block, writer] = found->second;
    if (piece_of(block) != piece_of(result)) {
      fail(Code::wrong_result, writer,
           fmt::format("{} of gpu {} ends up with chunk {} of a rank's row, and needs chunk {}{}",
                       to_text(result), gpu_, piece_of(block), piece_of(result), mode_text()));
    }
    if (block == result || is_bcast_root()) continue;
    // This is part of the input, which an in-place call or a <copy> has left where it was.
    if (copies.empty()) copies.push_back({.time = {round}, .place = writer});
    copies.back().from.push_back(block);
    copies.back().to.push_back(result);
  }
  return copies;
}

}  // namespace tutti::msccl
