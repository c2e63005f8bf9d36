// The inside of a `Request` or `Persistent`: one call, and all that must live until it is done.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "runtime/api/gpu_staging.hpp"
#include "runtime/base/exiting.hpp"
#include "runtime/base/stable_memory.hpp"
#include "runtime/call/caller.hpp"

namespace tutti::api {

/// The runtime may hold a pointer to `request`, so this never moves.
struct RequestState {
  RequestState(std::shared_ptr<Caller> owner, std::shared_ptr<Binding> bound, const Call& call)
      : caller(std::move(owner)),
        binding(std::move(bound)),
        request{binding->program.get(), call.input, call.output} {}
  RequestState(const RequestState&) = delete;
  RequestState& operator=(const RequestState&) = delete;

  ~RequestState() {
    try {
      if (!request.pending() && !gpu_staging) return;
      caller->group().wait(request);
      if (gpu_staging) gpu_staging->upload();
    } catch (const std::exception&) {
      // The group keeps its failure, and throws it at the next call.
      return;
    }
  }

  void start() {
    is_concluded.store(false, std::memory_order_relaxed);
    if (gpu_staging) gpu_staging->download();
    caller->group().start(request);
  }

  /// Once the call is done.
  void conclude() {
    if (gpu_staging) gpu_staging->upload();
    caller->log_first_use(*binding);
    is_concluded.store(true, std::memory_order_release);
  }

  void keep_registered(const void* buffer, const Extent& extent, bool writable) {
    if (extent.bytes() == 0) return;
    (memory[0] ? memory[1] : memory[0])
        .emplace(static_cast<const std::byte*>(buffer) + extent.begin, extent.bytes(), writable);
  }

  /// If such a one is destroyed during the exit, it is a static, and may have been interrupted in a call.
  bool predates_exit = !runtime::is_exiting();
  std::shared_ptr<Caller> caller;
  std::shared_ptr<Binding> binding;
  runtime::Request request;
  /// A loop that computes may go on testing a call long after it is done, and each test must then cost
  /// little.
  std::atomic<bool> is_concluded{false};
  std::unique_ptr<GpuStaging> gpu_staging;  ///< Null unless a buffer is on a GPU.
  std::array<std::optional<runtime::StableMemory>, 2> memory;
};

}  // namespace tutti::api
