#include "runtime/bindings/mpi/collectives.hpp"

#include "runtime/bindings/mpi/registry.hpp"
#include "runtime/bindings/mpi/requests.hpp"
#include "runtime/bindings/mpi/world.hpp"

namespace tutti::mpi {
namespace {

/// `take` gets the communicator's proxy, and may still give a reason to pass the call on.
template <class Take>
std::optional<int> offer_to_proxy(const char* function, MPI_Comm comm, Take take) try {
  auto [proxy, refusal] = look_up(comm);
  if (proxy != nullptr) refusal = take(*proxy);
  if (refusal == nullptr) return MPI_SUCCESS;
  if (is_counting) count_passed(function, refusal);
  return std::nullopt;
} catch (const std::exception&) {
  return raise_current_exception(function, comm);
}

std::optional<int> make_operation(const char* function, const MpiCall& given, Handles<Requests> request,
                                  Reason (Operation::*begin)(const MpiCall&, Proxy&)) {
  return offer_to_proxy(function, given.comm, [&](Proxy& proxy) -> Reason {
    if (const Reason refusal = world().refusal_of_requests()) return refusal;
    if (!request) throw MpiError(MPI_ERR_ARG, "the pointer to the request is null");
    request.set(0, MPI_REQUEST_NULL);
    auto operation = std::make_unique<Operation>(function, given.comm, proxy);
    if (const Reason refusal = (*operation.*begin)(given, proxy)) return refusal;
    request.set(0, operation->request());
    add_operation(std::move(operation));
    return nullptr;
  });
}

}  // namespace

std::optional<int> run_collective(const char* function, const MpiCall& given) {
  if (const std::optional<int> code = run_if_plain(function, given)) return code;
  std::optional<int> plain_code;
  const std::optional<int> code = offer_to_proxy(function, given.comm, [&](Proxy& proxy) -> Reason {
    // The proxy may be new.
    if ((plain_code = run_if_plain(function, given))) return nullptr;
    Communicator& communicator = proxy.communicator;
    if (!proxy.blocking_call) proxy.blocking_call = std::make_unique<Translation>();
    Translation& call = *proxy.blocking_call;
    if (const Reason refusal =
            call.open(given, communicator.rank(), communicator.size(), Translation::Manner::blocking))
      return refusal;
    if (!call.is_empty()) call.run(communicator);
    call.close();
    proxy.pacer.on_call();
    if (is_counting) count_handled(function, call.is_empty() ? Report{} : communicator.last_call());
    return nullptr;
  });
  return plain_code ? plain_code : code;
}

std::optional<int> start_collective(const char* function, const MpiCall& given, Handles<Requests> request) {
  return make_operation(function, given, request, &Operation::begin_non_blocking);
}

std::optional<int> prepare_collective(const char* function, const MpiCall& given, Handles<Requests> request) {
  return make_operation(function, given, request, &Operation::prepare_persistent);
}

}  // namespace tutti::mpi
