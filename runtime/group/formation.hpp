// Making a group out of processes that can gather a few bytes from each other by other means.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "runtime/group/group.hpp"

namespace tutti::runtime {

/// A launcher's exchange.
struct Bootstrap {
  int rank = 0;
  int size = 1;
  /// Puts rank r's `bytes` at `all + r * bytes` on every rank. Called one to four times, alike on all ranks.
  std::function<void(const void* mine, void* all, std::size_t bytes)> allgather;
};

inline constexpr int max_group_size = 1 << 24;

struct Setup {
  std::shared_ptr<Endpoint> endpoint;
  /// Lines that must be the same on all ranks, beside the shared settings.
  std::string agreement;
};

/// Collective. If `set_up` or anything else fails on one rank, all throw with that reason.
std::unique_ptr<Group> form_group(const Bootstrap& bootstrap, const std::function<Setup()>& set_up);

}  // namespace tutti::runtime
