// What all the groups of a process share: its settings, its control thread, its RDMA devices.
#pragma once

#include "runtime/base/settings.hpp"
#include "runtime/control/control.hpp"
#include "runtime/engine/scratch.hpp"
#include "runtime/group/poller.hpp"
#include "runtime/transport/link.hpp"
#include "runtime/transport/shm/neighbors.hpp"

namespace tutti::runtime {

class Verbs;
class Devices;
class TraceFile;

/// Thread-safe. Tests that run ranks as threads give each rank its own.
class Endpoint {
 public:
  struct Options {
    /// The address from which this host reached the rendezvous, which other hosts can therefore reach.
    std::optional<IpAddress> route;
    /// Called now and then by a waiting application thread, to keep another library's traffic moving.
    std::function<void()> on_idle;
    /// Stands in for libibverbs.
    std::shared_ptr<Verbs> verbs;
    /// Where the counters of a link start.
    std::uint32_t first_sequence = 0;
  };

  Endpoint(Settings settings, Options options);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const Contact& contact() const { return contact_; }
  [[nodiscard]] const Doorbell& doorbell() const { return neighbors_.own_doorbell(); }
  /// Null unless TUTTI_TRACE is set.
  [[nodiscard]] const std::shared_ptr<TraceFile>& trace_file() const { return trace_file_; }
  Control& control() { return control_; }
  Poller& poller() { return poller_; }
  ScratchPool& scratch_pool() { return scratch_pool_; }
  Neighbors& neighbors() { return neighbors_; }

  /// Looks for ports on first use, and shares them with this host's other processes of `job`. Throws
  /// `Declined` if there is none that can be used.
  Devices& devices(std::span<const Contact> job);

  /// Logs a warning, unless one with this topic has been logged.
  void warn_once(const std::string& topic, std::string_view message);

 private:
  Settings settings_;
  Options options_;
  std::shared_ptr<TraceFile> trace_file_;
  Contact contact_;
  Neighbors neighbors_{contact_.id, settings_.chunk_bytes};
  std::mutex mutex_;
  std::shared_ptr<Devices> devices_;
  std::optional<Declined> why_no_device_;
  std::set<std::string> warned_;
  ScratchPool scratch_pool_;
  Control control_;
  Poller poller_;
};

}  // namespace tutti::runtime
