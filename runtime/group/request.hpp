// One call on a group.
#pragma once

#include <atomic>
#include <tutti/call.hpp>
#include <vector>

#include "runtime/base/plans.hpp"

namespace tutti::runtime {

/// It must stay where it is, like its program and buffers, from `start` until it has finished.
struct Request {
  enum class State : std::uint8_t { done, pending, failed };

  Program* program = nullptr;
  const void* input = nullptr;
  void* output = nullptr;
  /// It will be made again on these buffers, which is worth larger rings over verbs.
  bool persistent = false;
  bool only_connect = false;
  /// If set, an uneven row may arrive shorter than expected, and is then noted here.
  std::vector<ShortRow>* short_rows = nullptr;
  std::atomic<State> state{State::done};

  [[nodiscard]] bool pending() const { return state.load(std::memory_order_acquire) == State::pending; }
};

}  // namespace tutti::runtime
