// The start and the end of MPI, and of its communicators.
#include <cstdio>
#include <string>

#include "runtime/bindings/mpi/errors.hpp"
#include "runtime/bindings/mpi/hook.hpp"
#include "runtime/bindings/mpi/open_requests.hpp"
#include "runtime/bindings/mpi/packed_copy.hpp"
#include "runtime/bindings/mpi/registry.hpp"
#include "runtime/bindings/mpi/statistics.hpp"
#include "runtime/bindings/mpi/world.hpp"

namespace tutti::mpi {
namespace {

/// A profiler ahead of us would give our requests to PMPI_Wait, where nobody completes them.
bool sees_requests() {
#define SYMBOLS_OF(Name, name, ...) "MPI_" #Name, "mpi_" #name "_", "mpi_" #name "_f08_",
  for (const char* symbol : {TUTTI_MPI_REQUEST_HOOKS(SYMBOLS_OF)}) {
    if (loader.load()->is_shadowed(symbol) != 0) return false;
  }
  return true;
}

/// MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, the oldest last. So this follows the
/// application's callbacks, which may make collectives, and it runs whoever intercepts MPI_Finalize.
int on_finalize(MPI_Comm, int keyval, void*, void*) {
  finish_first_sends();
  close_registry();
  world().end();
  free_open_requests();
  free_spare_copies();
  PMPI_Comm_free_keyval(&keyval);
  if (is_counting && world().rank() == 0) print_statistics();
  return MPI_SUCCESS;
}

void set_up() {
  is_counting = statistics_wanted();
  learn_predefined();
  world().start(sees_requests());
  int keyval = MPI_KEYVAL_INVALID;
  check(PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &keyval, nullptr));
  check(PMPI_Comm_set_attr(MPI_COMM_SELF, keyval, nullptr));
  open_registry();
}

/// Every function that makes a communicator takes the parent first, and the new one last.
MPI_Comm parent_of(const HookedCall& call) { return call.handle<Communicators>(0); }
MPI_Comm made_by(const HookedCall& call) { return call.handles<Communicators>(call.count() - 1)[0]; }

int fail(const HookedCall& call, MPI_Comm comm) {
  return raise_current_exception(std::string{call.symbol()}.c_str(), comm);
}

}  // namespace

int hooks::initialize(const HookedCall& call) try {
  // One of these functions may call another.
  static bool is_set_up = false;
  check(call.forward());
  if (!std::exchange(is_set_up, true)) set_up();
  return MPI_SUCCESS;
} catch (const std::exception&) {
  return fail(call, MPI_COMM_WORLD);
}

int hooks::make_copy(const HookedCall& call) try {
  check(call.forward());
  register_copy(made_by(call));
  return MPI_SUCCESS;
} catch (const std::exception&) {
  return fail(call, parent_of(call));
}

int hooks::make_part(const HookedCall& call) try {
  const std::optional<Part> part = next_part_of(parent_of(call));
  const int code = call.forward();
  if (part) register_part(*part, code == MPI_SUCCESS ? made_by(call) : MPI_COMM_NULL);
  return code;
} catch (const std::exception&) {
  return fail(call, parent_of(call));
}

int hooks::make_among_members(const HookedCall& call) try {
  {
    const MakingAmongMembers making(parent_of(call));
    check(call.forward());
  }
  if (has_name(parent_of(call))) register_by_agreement(made_by(call));
  return MPI_SUCCESS;
} catch (const std::exception&) {
  return fail(call, parent_of(call));
}

int hooks::merge(const HookedCall& call) try {
  check(call.forward());
  register_by_agreement(made_by(call));
  return MPI_SUCCESS;
} catch (const std::exception&) {
  return fail(call, parent_of(call));
}

int hooks::end_communicator(const HookedCall& call) try {
  const Handles<Communicators> comm = call.handles<Communicators>(0);
  if (!comm) return call.forward();
  const Freeing freeing(comm[0]);
  return call.forward();
} catch (const std::exception&) {
  return fail(call, MPI_COMM_WORLD);
}

}  // namespace tutti::mpi
