// MSCCL algorithms that tests put together, and a plain simulation of them that shares nothing with the
// importer.
#pragma once

#include <random>
#include <string>
#include <vector>

namespace tutti::testing {

struct SketchStep {
  std::string type;
  char source_buffer = 'i';
  int source = -1;
  char target_buffer = 'o';
  int target = -1;
  int count = 1;
  int awaited_block = -1;
  int awaited_step = -1;
  bool announces = false;
};

struct SketchBlock {
  int sends_to = -1;
  int receives_from = -1;
  int channel = 0;
  std::vector<SketchStep> steps;
};

/// An allreduce or an alltoall, so that input and output have `chunks` each.
struct Sketch {
  std::string collective;
  int chunks = 1;
  int scratch_chunks = 0;
  bool in_place = false;
  std::vector<std::vector<SketchBlock>> gpus;

  [[nodiscard]] std::string xml() const;
  /// Whether it finishes with the right results when its thread blocks take random turns, and sends never
  /// wait.
  [[nodiscard]] bool runs_right(std::mt19937& random) const;
};

/// MSCCL's stock ring: every rank begins with a send, and the other steps are fused.
Sketch ring_allreduce(int size, int channels, bool in_place);

/// Each rank gathers one chunk of all ranks in scratch, adds them up and sends the sum to all. In place.
Sketch all_pairs_allreduce(int size);

/// In place, so each arrival overwrites what is being sent. Chunks pass through scratch under other numbers.
Sketch staged_alltoall(int size);

}  // namespace tutti::testing
