// A non-blocking or persistent collective, behind a request of the MPI library.
//
// The application holds a real request, so that the library itself mixes it with others and fills in indices
// and statuses. That of a non-blocking call is a generalized request, and that of a persistent call is a
// persistent receive from this process. The interposer completes either once Tutti's call is done, unless it
// can simply put the null request in the place of the first.
#pragma once

#include <optional>

#include "runtime/bindings/mpi/allowance.hpp"
#include "runtime/bindings/mpi/proxy.hpp"

namespace tutti::mpi {

/// Like its request, it is for one thread at a time, which need not be the one that uses its communicator.
class Operation {
 public:
  /// `function` names it in errors and in the statistics.
  Operation(const char* function, MPI_Comm comm, const Proxy& proxy)
      : function_(function), comm_(comm), comm_name_(proxy.name) {}
  ~Operation();
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;

  /// Each makes the request, or says why the MPI library is to take the call. The first also starts the call,
  /// and never waits for another rank.
  Reason begin_non_blocking(const MpiCall& given, Proxy& proxy);
  Reason prepare_persistent(const MpiCall& given, Proxy& proxy);

  [[nodiscard]] MPI_Request request() const { return request_; }
  [[nodiscard]] bool is_persistent() const { return own_communicator_.has_value(); }
  /// It has been started, and its request has yet to be completed.
  [[nodiscard]] bool is_active() const { return is_active_; }

  // These give a failure to the communicator's error handler, and return its code. A call that has failed is
  // no longer active.

  /// For a persistent call, whose request the library has just started.
  int restart();
  /// Delivers the result if Tutti's call is done or, with `blocks`, once it is.
  int advance(bool blocks);

  /// After a call has ceased to be active. The handle of a non-blocking call may be reused from then on.
  void complete_request();

 private:
  Reason translate(const MpiCall& given, const Communicator& communicator);
  void start_on(Communicator& communicator);
  int fail();

  const char* function_;
  MPI_Comm comm_;
  std::uint64_t comm_name_;
  MPI_Request request_ = MPI_REQUEST_NULL;
  bool is_active_ = false;
  bool is_empty_ = false;
  Call plain_call_;
  std::unique_ptr<Translation> translation_;  ///< Null if the call is plain.
  std::vector<MPI_Datatype> pinned_types_;
  MPI_Op pinned_op_ = MPI_OP_NULL;

  /// Ranks may start their persistent calls in different orders, so each call has a communicator of its own.
  std::optional<Communicator> own_communicator_;
  Allowance allowance_;
  Pacer pacer_;
  int tag_ = 0;

  /// Last, because it waits for a call that uses the rest.
  Request started_;
};

}  // namespace tutti::mpi
