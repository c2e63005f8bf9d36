// What the shared-memory links of a process have in common: its own doorbell, and those of its host's others.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "runtime/base/doorbell.hpp"

namespace tutti::runtime {

/// Thread-safe.
class Neighbors {
 public:
  explicit Neighbors(const Doorbell& own) : own_(own) {}

  [[nodiscard]] const Doorbell& own_doorbell() const { return own_; }

  /// Maps a peer's doorbell, once for all links to it.
  std::shared_ptr<const Doorbell> doorbell_of(std::uint64_t peer, const Descriptor& file) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const Doorbell>& doorbell = doorbells_[peer];
    if (!doorbell) doorbell = std::make_shared<const Doorbell>(file);
    return doorbell;
  }

 private:
  const Doorbell& own_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::shared_ptr<const Doorbell>> doorbells_;
};

}  // namespace tutti::runtime
