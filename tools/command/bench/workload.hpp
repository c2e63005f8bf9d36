// One rank's buffers for a problem, in place or not.
#pragma once

#include <cstdlib>
#include <list>
#include <memory>
#include <tutti/call.hpp>
#include <tutti/memory.hpp>

#include "compiler/ir/schedule.hpp"
#include "tools/command/bench/reference.hpp"

namespace tutti::bench {

/// How a rank's buffers overlap in an in-place call; not at all where it lacks one of them.
compiler::Overlap in_place_overlap(dsl::Kind kind, int rank, int root);

/// The call, with null for its buffers.
Call call_for(const Problem& problem);

class Workload {
 public:
  /// `stable` buffers stay registered with an RDMA device, as those from Tutti's allocator do.
  Workload(const Problem& problem, int rank, bool in_place, bool stable);

  /// Null where the rank has no such buffer, or it is empty.
  [[nodiscard]] std::byte* input() const { return input_; }
  [[nodiscard]] std::byte* output() const { return output_; }
  [[nodiscard]] compiler::Overlap overlap() const { return overlap_; }
  /// The call on these buffers.
  [[nodiscard]] Call call() const;

  /// Goes on to the next round's data, and makes the result wrong until a call has set it.
  void refill();
  /// Also counts the bytes after the buffers that a call has overwritten.
  [[nodiscard]] std::size_t count_wrong() const;

 private:
  struct Area {
    std::unique_ptr<std::byte, void (*)(void*)> memory{nullptr, std::free};
    std::size_t bytes = 0;
    Registration registration;
  };

  std::byte* allocate(std::size_t bytes, bool stable);

  Problem problem_;
  int rank_;
  compiler::Overlap overlap_;
  std::list<Area> areas_;
  std::byte* input_ = nullptr;
  std::byte* output_ = nullptr;
};

}  // namespace tutti::bench
