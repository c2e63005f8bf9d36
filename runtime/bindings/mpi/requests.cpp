// The hooks on the functions that take requests. Each advances the operations among its requests, and then
// lets the library do the rest.
#include "runtime/bindings/mpi/requests.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <string>
#include <unordered_map>

#include "runtime/bindings/mpi/directory.hpp"
#include "runtime/bindings/mpi/hook.hpp"
#include "runtime/bindings/mpi/open_requests.hpp"
#include "runtime/bindings/mpi/pins.hpp"

namespace tutti::mpi {
namespace {

/// MPI_Waitany and MPI_Waitsome test this often before they begin to yield, which is some tens of
/// microseconds.
constexpr int tests_before_yielding = 100;

/// The mutex is never held during a call of Tutti or of the MPI library.
struct Operations {
  std::mutex mutex;
  std::unordered_map<MPI_Request, std::unique_ptr<Operation>> by_request;
  /// Most requests are the library's own, and this tells so with no lock as long as nothing is unlisted.
  Directory<MPI_Request, Operation, 8> listed;
  std::atomic<std::size_t> unlisted{0};
};

/// Never destroyed: an operation that the application has abandoned must not be waited for.
Operations& operations() {
  static auto* const instance = new Operations;
  return *instance;
}

Operation* find(MPI_Request request) {
  if (Operation* listed = operations().listed.find(request)) return listed;
  if (request == MPI_REQUEST_NULL || operations().unlisted == 0) return nullptr;
  const std::lock_guard lock(operations().mutex);
  const auto found = operations().by_request.find(request);
  return found == operations().by_request.end() ? nullptr : found->second.get();
}

std::unique_ptr<Operation> remove(const Operation& operation) {
  const std::lock_guard lock(operations().mutex);
  if (!operations().listed.remove(operation.request())) --operations().unlisted;
  auto node = operations().by_request.extract(operation.request());
  operation_count.store(operations().by_request.size(), std::memory_order_relaxed);
  return std::move(node.mapped());
}

/// What became of the operations among some requests.
struct Outcome {
  bool any_active = false;
  int code = MPI_SUCCESS;  ///< Of the first that failed.

  /// Ours comes first, since its error handler has been called.
  [[nodiscard]] int with(int library_code) const { return code != MPI_SUCCESS ? code : library_code; }
};

/// How a function treats the operations among its requests.
struct Treatment {
  bool blocks = false;
  /// The function frees each request that is done, and tells the application of it just what it tells of a
  /// null request. So the null request is put in its place, and the generalized request serves another call.
  bool nulls_what_is_done = false;
};
constexpr Treatment waiting{.blocks = true, .nulls_what_is_done = true};
constexpr Treatment testing{.nulls_what_is_done = true};
constexpr Treatment looking{};
constexpr Treatment finishing{.blocks = true};

Outcome advance(Handles<Requests> requests, int count, Treatment treatment) {
  Outcome outcome;
  for (int index = 0; requests && index < count; ++index) {
    Operation* operation = find(requests[index]);
    if (operation == nullptr || !operation->is_active()) continue;
    outcome.code = outcome.with(operation->advance(treatment.blocks));
    if (operation->is_active()) {
      outcome.any_active = true;
    } else if (operation->is_persistent()) {
      operation->complete_request();
    } else if (treatment.nulls_what_is_done) {
      requests.set(index, MPI_REQUEST_NULL);
      give_back_open_request(remove(*operation)->request());
    } else {
      remove(*operation)->complete_request();
    }
  }
  return outcome;
}

/// For a function whose arguments begin with one request, or with a count and an array.
Outcome advance_one(const HookedCall& call, Treatment treatment) {
  return advance(call.handles<Requests>(0), 1, treatment);
}
Outcome advance_array(const HookedCall& call, Treatment treatment) {
  return advance(call.handles<Requests>(1), call.integer<int>(0), treatment);
}

/// The next library's function that tests for what `call` waits for, in the same language.
HookedCall testing_form(const HookedCall& call, int count, const HookedCall::Words& words) {
  // An exit handler may wait after this thread's destructors have run, so this has none. There are two such
  // functions, in three spellings each.
  thread_local std::array<std::pair<std::string_view, void*>, 6> known{};
  auto& [known_symbol, next] = *std::ranges::find_if(
      known, [&](const auto& entry) { return entry.first.empty() || entry.first == call.symbol(); });
  known_symbol = call.symbol();
  if (next == nullptr) {
    std::string symbol{call.symbol()};
    const std::size_t verb = std::size("MPI_") - 1;
    next = loader.load()->next(
        symbol.replace(verb, 4, call.language() == Language::c ? "Test" : "test").c_str());
  }
  return {call.symbol(), next, call.language(), count, words};
}

/// The library's own wait would never see an operation finish. So while one is active, this repeats `test`
/// until that sets `*found`.
int wait_by_testing(const HookedCall& call, const HookedCall& test, const int* found) {
  for (int tests = 0;; ++tests) {
    const Outcome outcome = advance_array(call, looking);
    if (!outcome.any_active || outcome.code != MPI_SUCCESS || found == nullptr)
      return outcome.with(call.forward());
    if (const int code = test.forward(); code != MPI_SUCCESS || *found != 0) return code;
    if (tests >= tests_before_yielding) sched_yield();
  }
}

/// An operation is active already if Fortran's function has called C's.
int start(const HookedCall& call, Handles<Requests> requests, int count) {
  if (const int code = call.forward(); code != MPI_SUCCESS) return code;
  Outcome outcome;
  for (int index = 0; index < count; ++index) {
    Operation* operation = find(requests[index]);
    if (operation == nullptr || operation->is_active()) continue;
    outcome.code = outcome.with(operation->restart());
    if (!operation->is_active()) operation->complete_request();
  }
  return outcome.code;
}

template <class Kind, class Pins>
int free_unless_pinned(const HookedCall& call, typename Kind::Handle null) {
  const Handles<Kind> handle = call.handles<Kind>(0);
  if (!handle || !Pins::all().free_later(handle[0])) return call.forward();
  handle.set(0, null);
  return MPI_SUCCESS;
}

}  // namespace

void add_operation(std::unique_ptr<Operation> operation) {
  const std::lock_guard lock(operations().mutex);
  MPI_Request request = operation->request();
  const auto& added = operations().by_request[request] = std::move(operation);
  if (!operations().listed.add(request, added.get())) ++operations().unlisted;
  operation_count.store(operations().by_request.size(), std::memory_order_relaxed);
}

int hooks::wait_for_one(const HookedCall& call) {
  const Outcome outcome = advance_one(call, waiting);
  return outcome.with(call.forward());
}

int hooks::wait_for_all(const HookedCall& call) {
  const Outcome outcome = advance_array(call, waiting);
  return outcome.with(call.forward());
}

int hooks::test_one(const HookedCall& call) {
  const Outcome outcome = advance_one(call, testing);
  return outcome.with(call.forward());
}

int hooks::test_array(const HookedCall& call) {
  const Outcome outcome = advance_array(call, looking);
  return outcome.with(call.forward());
}

int hooks::get_status(const HookedCall& call) {
  MPI_Request request = call.handle<Requests>(0);
  const Outcome outcome = advance(&request, 1, looking);
  return outcome.with(call.forward());
}

/// MPI_Testany takes a flag between the index and the status.
int hooks::wait_for_any(const HookedCall& call) {
  int flag = 0;
  const HookedCall::Words words{call.pointer(0), call.pointer(1), call.pointer(2), &flag, call.pointer(3)};
  return wait_by_testing(call, testing_form(call, 5, words), &flag);
}

/// The third argument counts the requests that were complete.
int hooks::wait_for_some(const HookedCall& call) {
  const HookedCall::Words words{call.pointer(0), call.pointer(1), call.pointer(2), call.pointer(3),
                                call.pointer(4)};
  return wait_by_testing(call, testing_form(call, 5, words), static_cast<const int*>(call.pointer(2)));
}

int hooks::start_one(const HookedCall& call) { return start(call, call.handles<Requests>(0), 1); }

int hooks::start_all(const HookedCall& call) {
  return start(call, call.handles<Requests>(1), call.integer<int>(0));
}

/// MPI forbids freeing the request of a collective that is active. Finishing it keeps the other ranks going.
int hooks::free_request(const HookedCall& call) {
  const Outcome outcome = advance_one(call, finishing);
  const Handles<Requests> request = call.handles<Requests>(0);
  if (const Operation* persistent = request ? find(request[0]) : nullptr) remove(*persistent);
  return outcome.with(call.forward());
}

int hooks::free_datatype(const HookedCall& call) {
  return free_unless_pinned<Datatypes, DatatypePins>(call, MPI_DATATYPE_NULL);
}

int hooks::free_operator(const HookedCall& call) {
  return free_unless_pinned<Operators, OperatorPins>(call, MPI_OP_NULL);
}

}  // namespace tutti::mpi
