// An open RDMA port, and what a process's verbs links share: protection domain, events, registration.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <span>

#include "runtime/base/system.hpp"
#include "runtime/transport/verbs/survey.hpp"
#include "runtime/transport/verbs/verbs.hpp"

namespace tutti::runtime {

enum class Access : std::uint8_t { read_here, written_by_peer };

/// Takes its bytes off a count when it goes.
struct Uncounter {
  std::size_t bytes = 0;
  void operator()(std::atomic<std::size_t>* count) const { *count -= bytes; }
};

/// Memory for a link's rings: registered, and counted against the process's budget.
struct PinnedBuffer {
  PinnedBuffer() = default;
  PinnedBuffer(PinnedBuffer&&) noexcept = default;
  /// The old registration must go before its memory does.
  PinnedBuffer& operator=(PinnedBuffer&& other) noexcept {
    region = std::move(other.region);
    memory = std::move(other.memory);
    counted = std::move(other.counted);
    return *this;
  }

  std::unique_ptr<std::atomic<std::size_t>, Uncounter> counted;
  Mapping memory;
  RegionHandle region;
};

/// Thread-safe.
class Device : public std::enable_shared_from_this<Device> {
 public:
  Device(Settings settings, std::shared_ptr<Verbs> verbs, PortSurvey port);

  [[nodiscard]] Verbs& verbs() const { return *verbs_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const PortSurvey& port() const { return port_; }
  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] ibv_pd* domain() const { return domain_.get(); }
  [[nodiscard]] ibv_comp_channel* channel() const { return channel_.get(); }

  /// Rounds up to whole pages. Throws, naming the limit on locked memory if that is the cause.
  PinnedBuffer pin(std::size_t bytes, Access access);
  /// What the rings of the process may still grow by.
  [[nodiscard]] std::size_t budget_left() const;

  /// A region that covers this memory because its owner holds it stable; or null. It is registered only
  /// within a share of the limit on locked memory, which is smaller for Tutti's own `scratch`.
  std::shared_ptr<ibv_mr> find_stable(std::span<const std::byte> memory, Access access, bool scratch);

  /// The error for a failed call that needed to pin `bytes` more.
  [[nodiscard]] Error failure(std::string_view what, int error, std::size_t bytes) const;

  /// Acknowledges the channel's events, so that a sleep on it waits for a new one.
  void consume_completion_events();
  /// Reads the pending asynchronous events, and returns a fatal one for these objects or the whole device.
  std::string fatal_event(const ibv_qp* pair, const ibv_cq* queue);
  void forget(const void* object);

 private:
  RegionHandle register_memory(const std::byte* data, std::size_t bytes, Access access);

  Settings settings_;
  std::shared_ptr<Verbs> verbs_;
  PortSurvey port_;
  ContextHandle context_;
  DomainHandle domain_;
  ChannelHandle channel_;
  std::size_t budget_;
  std::atomic<bool> warned_{false};
  std::mutex mutex_;
  std::map<const void*, std::string> fatal_events_;  ///< By object; null stands for the device.
};

}  // namespace tutti::runtime
