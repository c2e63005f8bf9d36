// The functions behind the MPI symbols. Each exists with and without counting, and the choice is made once,
// when the preloaded library asks for a symbol.
#include "runtime/bindings/mpi/errors.hpp"
#include "runtime/bindings/mpi/fortran.hpp"
#include "runtime/bindings/mpi/registry.hpp"
#include "runtime/bindings/mpi/statistics.hpp"

namespace tutti::mpi {
namespace {

/// The outcome of the general path: an error code, or nothing if the MPI library is to take the call.
std::optional<int> run_general(const char* name, const Arguments& given, bool counting) {
  try {
    auto [proxy, refusal] = look_up(given.comm);
    if (proxy != nullptr) refusal = proxy->run(given);
    if (counting && refusal != nullptr) count_passed(name, refusal);
    if (refusal != nullptr) return std::nullopt;
    if (counting) count_handled(name, proxy->communicator().last_call());
    return MPI_SUCCESS;
  } catch (const std::exception&) {
    return raise_current_exception(name, given.comm);
  }
}

template <const char* name, auto& describe, auto library, bool counting>
struct Collective;

template <const char* name, auto& describe, class... Parameters, int (*library)(Parameters...), bool counting>
struct Collective<name, describe, library, counting> {
  /// On a known communicator and with plain arguments, this takes no lock and calls nothing but Tutti.
  [[gnu::flatten]] static int call(Parameters... parameters) {
    const Arguments given = describe(parameters...);
    Proxy* proxy = directory.find(given.comm);
    if (proxy == nullptr) [[unlikely]]
      return general(parameters...);
    Communicator& communicator = proxy->communicator();
    Call plain;
    if (!describe_plain(given, communicator.rank(), communicator.size(), plain)) [[unlikely]]
      return general(parameters...);
    try {
      communicator.run(plain);
      if constexpr (counting) count_handled(name, communicator.last_call());
      return MPI_SUCCESS;
    } catch (const std::exception&) {
      return raise_current_exception(name, given.comm);
    }
  }

  [[gnu::noinline]] static int general(Parameters... parameters) {
    const std::optional<int> code = run_general(name, describe(parameters...), counting);
    return code ? *code : library(parameters...);
  }
};

template <const char* name, auto library, const Reason& reason>
struct Passed;

template <const char* name, class... Parameters, int (*library)(Parameters...), const Reason& reason>
struct Passed<name, library, reason> {
  static int call(Parameters... parameters) {
    count_passed(name, reason);
    return library(parameters...);
  }
};

int free_fortran_communicator(void* argument) {
  auto* handle = static_cast<MPI_Fint*>(argument);
  MPI_Comm comm = PMPI_Comm_f2c(*handle);
  const int code = free_communicator(&comm);
  if (code == MPI_SUCCESS) *handle = PMPI_Comm_c2f(comm);
  return code;
}

/// Proxies outlast PMPI_Finalize, because the attribute callbacks that it runs may call collectives.
template <bool counting>
int finalize() {
  int rank = -1;
  int initialized = 0;
  if (counting) PMPI_Initialized(&initialized);
  if (initialized != 0) PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int code = PMPI_Finalize();
  end_proxies();
  if (rank == 0) print_statistics();
  return code;
}

/// Picks, among the functions that it is offered, the one for a symbol.
struct Search {
  std::string_view symbol;
  void* found = nullptr;

  template <class Function>
  void offer(std::string_view name, Function* function) {
    if (name == symbol) found = reinterpret_cast<void*>(function);
  }

  /// `stem` is the name in lower case.
  template <auto function>
  void offer_fortran(std::string_view stem) {
    if (!symbol.starts_with(stem)) return;
    const std::string_view suffix = symbol.substr(stem.size());
    if (suffix == "_" || suffix == "_f08_") offer(symbol, Fortran<function>::call);
  }
};

#define DEFINE_NAMES(Name, name, ...)            \
  constexpr char name##_symbol[] = "MPI_" #Name; \
  constexpr char i##name##_symbol[] = "MPI_I" #name;
TUTTI_MPI_COLLECTIVES(DEFINE_NAMES)
DEFINE_NAMES(Barrier, barrier)
DEFINE_NAMES(Alltoallw, alltoallw)

#define ENTRY(name, library) Collective<name##_symbol, arguments_of::name, library, counting>::call
#define OFFER_C(Name, name, ...) search.offer(name##_symbol, ENTRY(name, PMPI_##Name));
#define OFFER_LARGE(Name, name, ...) search.offer("MPI_" #Name "_c", ENTRY(name, PMPI_##Name##_c));
#define OFFER_FORTRAN(Name, name, ...) search.offer_fortran<ENTRY(name, PMPI_##Name)>("mpi_" #name);
#define OFFER_NON_BLOCKING(Name, name, ...) \
  search.offer(i##name##_symbol, Passed<i##name##_symbol, PMPI_I##name, reasons::non_blocking>::call);

template <bool counting>
void offer_handled(Search& search) {
  TUTTI_MPI_COLLECTIVES(OFFER_C)
  OFFER_C(Barrier, barrier)
  OFFER_FORTRAN(Barrier, barrier)
#if TUTTI_MPI_HAS_LARGE_COUNTS
  TUTTI_MPI_COLLECTIVES(OFFER_LARGE)
#endif
#if TUTTI_MPI_FORTRAN_BYPASSES_C
  TUTTI_MPI_COLLECTIVES(OFFER_FORTRAN)
#endif
  search.offer("MPI_Comm_free", free_communicator);
  search.offer_fortran<free_fortran_communicator>("mpi_comm_free");
  search.offer("MPI_Finalize", finalize<counting>);
  search.offer_fortran<finalize<counting>>("mpi_finalize");
}

/// These are intercepted only to be counted.
void offer_passed(Search& search) {
  TUTTI_MPI_COLLECTIVES(OFFER_NON_BLOCKING)
  OFFER_NON_BLOCKING(Barrier, barrier)
  OFFER_NON_BLOCKING(Alltoallw, alltoallw)
  search.offer(alltoallw_symbol, Passed<alltoallw_symbol, PMPI_Alltoallw, reasons::datatype_per_rank>::call);
}

void* entry_for(std::string_view symbol) {
  static const bool counting = statistics_wanted();
  Search search{symbol};
  if (counting) {
    offer_handled<true>(search);
    offer_passed(search);
  } else {
    offer_handled<false>(search);
  }
  return search.found;
}

}  // namespace
}  // namespace tutti::mpi

extern "C" TUTTI_API TuttiMpiEntry tutti_mpi_entry;

void* tutti_mpi_entry(const char* symbol) { return tutti::mpi::entry_for(symbol); }
