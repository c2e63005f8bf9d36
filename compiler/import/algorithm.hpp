// An MSCCL algorithm, in MSCCL's own terms: GPUs run thread blocks side by side, and each thread block runs
// its steps in order. Buffers are cut into chunks of one length.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "compiler/import/import.hpp"
#include "compiler/import/place.hpp"

namespace tutti::msccl {

// The limits. They keep the time and the memory of an import small, and its result within the size of a
// schedule.
inline constexpr int max_gpus = 1024;
inline constexpr int max_blocks_per_gpu = 256;
inline constexpr int max_steps = 1 << 18;
inline constexpr int max_chunks = 1 << 21;  ///< In all buffers together, and again in all steps together.

inline constexpr int nobody = -1;

enum class Buffer : std::uint8_t { input, output, scratch };

struct Chunk {
  Buffer buffer = Buffer::input;
  int index = 0;

  auto operator<=>(const Chunk&) const = default;
  [[nodiscard]] Chunk operator+(int more) const { return {buffer, index + more}; }
};

/// Such as "o[3]".
std::string to_text(Chunk chunk);

/// What a type of step does. Its value is the message, the source, or the two combined; `re` combines the
/// source with the target instead. The value is then written to the target, sent, or both.
struct StepType {
  std::string_view name;
  bool receives = false;
  bool reads_source = false;
  bool combines = false;
  bool writes_target = false;
  bool sends = false;
};

struct Step {
  Place place;
  const StepType* type = nullptr;
  int block = 0;  ///< Its place in `Algorithm::blocks`.
  Chunk source;
  Chunk target;
  int count = 0;               ///< Of chunks.
  int awaited_block = nobody;  ///< An `id` on the same GPU.
  int awaited_step = nobody;   ///< A position in that block.
  bool announces = false;  ///< Its end releases those who wait for it, or for an earlier step of its block.
};

struct ThreadBlock {
  Place place;
  int gpu = 0;
  int id = 0;
  int sends_to = nobody;
  int receives_from = nobody;
  int channel = 0;
  /// Its steps in `Algorithm::steps`, which follow one another.
  int first_step = 0;
  int end_step = 0;
};

/// TACCL and TE-CCL write these for a chunk that stays on its GPU. They are made before any step.
struct FirstCopy {
  Place place;
  int input = 0;
  int output = 0;
};

struct Gpu {
  Place place;
  std::array<int, 3> chunks{};  ///< In each buffer.
  std::vector<int> blocks;      ///< By `id`, their places in `Algorithm::blocks`.
  std::vector<FirstCopy> copies;
};

struct Algorithm {
  Place place;
  std::string name;
  dsl::Kind kind = dsl::Kind::allreduce;
  int root = 0;
  int pieces = 1;  ///< The chunks in one rank's row.
  bool for_in_place = false;
  bool for_separate_buffers = false;
  std::vector<Gpu> gpus;
  std::vector<ThreadBlock> blocks;
  std::vector<Step> steps;

  [[nodiscard]] int size() const { return static_cast<int>(gpus.size()); }
  [[nodiscard]] const ThreadBlock& block_of(int step) const { return blocks[steps[step].block]; }
  /// What the collective's input or output holds.
  [[nodiscard]] int chunks_in(Buffer buffer) const;
  /// Where a chunk really lies. In an in-place call, the shorter of input and output is part of the longer.
  [[nodiscard]] Chunk memory_of(Chunk chunk, int gpu, bool in_place) const;
};

/// Fails for an element that is wrong by itself or against its ancestors, such as a step beyond its buffer.
Algorithm describe(const dsl::Source& xml, const Options& options);

/// The first place where the algorithm breaks each limit of MSCCL's own loader.
std::vector<dsl::Remark> beyond_msccl(const Algorithm& algorithm);

}  // namespace tutti::msccl
