// What a group needs of the engine that hands its calls to a network card. runtime/offload has the engine.
#pragma once

#include "runtime/group/request.hpp"
#include "runtime/group/watchdog.hpp"

namespace tutti::runtime {

/// Serves those calls of one group whose programs have task lists, in their order, under the group's lock.
/// Once it is destroyed, nothing reads or writes the callers' buffers.
class Offloader {
 public:
  virtual ~Offloader() = default;

  /// Posts a call that is starting, if the `earlier` calls that the group has not seen end are all posted.
  /// It may wait a moment for a new peer's control thread, but never for the peer's application. If it
  /// returns false, `advance` posts the call later.
  virtual bool post(const Request& request, std::uint64_t number, std::size_t earlier) = 0;
  /// For the group's oldest call. True once it is done.
  virtual bool advance(const Request& request, std::uint64_t number) = 0;

  /// Changes whenever that call gets on.
  [[nodiscard]] virtual std::uint64_t activity() const = 0;
  /// What it waits for, once it has stalled. Throws if one of its tasks has failed.
  virtual std::vector<Stall::Wait> waits(const Program& program) = 0;
};

}  // namespace tutti::runtime
