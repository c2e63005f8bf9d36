// The RDMA ports of a process, in the order in which it prefers them, and what it has learnt of its peers'.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "runtime/transport/verbs/device.hpp"

namespace tutti::runtime {

/// Thread-safe.
class Devices {
 public:
  /// `ports` can all be used, and the best comes first.
  Devices(Settings settings, std::shared_ptr<Verbs> verbs, std::vector<PortSurvey> ports,
          std::uint64_t own_process)
      : settings_(std::move(settings)),
        verbs_(std::move(verbs)),
        ports_(std::move(ports)),
        own_process_(own_process),
        opened_(ports_.size()) {}
  ~Devices();
  Devices(const Devices&) = delete;
  Devices& operator=(const Devices&) = delete;

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const std::vector<PortSurvey>& ports() const { return ports_; }
  [[nodiscard]] std::uint64_t own_process() const { return own_process_; }

  /// Opens one of `ports` on first use.
  std::shared_ptr<Device> open(std::size_t port);

  /// What last worked with a peer's process, which saves later links the search.
  struct Path {
    std::size_t pair = 0;  ///< An index into the result of `pair_ports`.
    int mtu_bytes = 0;
  };
  std::optional<Path> known_path(std::uint64_t peer);
  void remember_path(std::uint64_t peer, Path path);

  /// A search that fails takes 11 s or more. Where TCP can stand in, it is not repeated for some minutes.
  void remember_no_path(std::uint64_t peer);
  bool knows_of_no_path(std::uint64_t peer);

  /// Only the first time.
  void warn_of_small_mtu(int path_bytes, int port_bytes);

 private:
  Settings settings_;
  std::shared_ptr<Verbs> verbs_;
  std::vector<PortSurvey> ports_;
  std::uint64_t own_process_;
  std::atomic<bool> warned_{false};
  std::mutex mutex_;
  std::vector<std::shared_ptr<Device>> opened_;
  std::map<std::uint64_t, Path> paths_;
  std::map<std::uint64_t, Clock::time_point> next_search_;  ///< For the peers to which the last one failed.
};

}  // namespace tutti::runtime
