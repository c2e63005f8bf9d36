// What becomes of a collective in each of its three forms. Each function takes the MPI function's name, and
// returns its error code, or nothing if the next library is to take the call.
#pragma once

#include <optional>

#include "runtime/bindings/mpi/errors.hpp"
#include "runtime/bindings/mpi/plain.hpp"
#include "runtime/bindings/mpi/proxy.hpp"
#include "runtime/bindings/mpi/statistics.hpp"

namespace tutti::mpi {

std::optional<int> run_collective(const char* function, const MpiCall& given);
std::optional<int> start_collective(const char* function, const MpiCall& given, Handles<Requests> request);
std::optional<int> prepare_collective(const char* function, const MpiCall& given, Handles<Requests> request);

/// `run_collective` for a known communicator and plain arguments, which takes no lock. Nothing means only
/// that the call is not of that sort.
[[gnu::always_inline]] inline std::optional<int> run_if_plain(const char* function, const MpiCall& given) {
  Proxy* proxy = directory.find(given.comm);
  if (proxy == nullptr) [[unlikely]]
    return std::nullopt;
  Communicator& communicator = proxy->communicator;
  Call call;
  const bool is_alltoallv = given.kind == Kind::alltoall && given.input.uneven;
  const bool is_plain =
      is_alltoallv ? proxy->plain_rows.describe(given, communicator.rank(), communicator.size(), call)
                   : describe_plain(given, communicator.rank(), communicator.size(), call) && !is_empty(call);
  if (!is_plain) [[unlikely]]
    return std::nullopt;
  try {
    if (is_alltoallv) {
      communicator.run(call, proxy->plain_rows.short_rows);
    } else if (!given.traits().rooted || !proxy->first_sends ||
               !proxy->first_sends->run(communicator, call)) {
      communicator.run(call);
    }
    proxy->pacer.on_call();
    if (is_counting) [[unlikely]]
      count_handled(function, communicator.last_call());
    return MPI_SUCCESS;
  } catch (const std::exception&) {
    return raise_current_exception(function, given.comm);
  }
}

}  // namespace tutti::mpi
