// The functions behind the MPI symbols, which the preloaded library asks for by name.
#include <algorithm>
#include <utility>

#include "runtime/bindings/mpi/collectives.hpp"
#include "runtime/bindings/mpi/fortran.hpp"
#include "runtime/bindings/mpi/hook.hpp"
#include "runtime/bindings/mpi/requests.hpp"

namespace tutti::mpi {
namespace {

/// A string as a template's argument.
template <std::size_t length>
struct Text {
  constexpr Text(const char (&literal)[length]) { std::copy_n(literal, length, text); }
  char text[length];
};

/// The definition of a symbol that follows ours.
template <Text symbol>
std::atomic<void*> next_of{nullptr};

template <Text symbol, class... Parameters>
int pass_on(Parameters... parameters) {
  return reinterpret_cast<int (*)(Parameters...)>(next_of<symbol>.load(std::memory_order_relaxed))(
      parameters...);
}

template <class>
using Reference = void*;

/// The forms of one collective. `Signature` is that of its blocking form in C. `function` names a form in
/// errors and statistics, and `symbol` is one of its spellings. In mpi_f08 the error argument may be absent.
template <auto& describe, class Signature>
struct Collective;

template <auto& describe, class... Parameters>
struct Collective<describe, int(Parameters...)> {
  template <Text function, Text symbol>
  static int blocking(Parameters... parameters) {
    const std::optional<int> code = run_collective(function.text, describe(parameters...));
    return code ? *code : pass_on<symbol>(parameters...);
  }

  /// The same with the common case inlined, where the kind is a constant.
  template <Text function>
  [[gnu::flatten]] static int quick(Parameters... parameters) {
    const std::optional<int> code = run_if_plain(function.text, describe(parameters...));
    return code ? *code : slow<function>(parameters...);
  }

  template <Text function>
  [[gnu::noinline]] static int slow(Parameters... parameters) {
    return blocking<function, function>(parameters...);
  }

  template <Text function, Text symbol>
  static int non_blocking(Parameters... parameters, MPI_Request* request) {
    const std::optional<int> code = start_collective(function.text, describe(parameters...), request);
    return code ? *code : pass_on<symbol>(parameters..., request);
  }

  template <Text function, Text symbol>
  static int persistent(Parameters... parameters, MPI_Info info, MPI_Request* request) {
    const std::optional<int> code = prepare_collective(function.text, describe(parameters...), request);
    return code ? *code : pass_on<symbol>(parameters..., info, request);
  }

  [[gnu::noinline]] static MpiCall describe_fortran(Reference<Parameters>... arguments) {
    return describe(from_fortran<Parameters>(arguments)...);
  }

  template <Text function, Text symbol>
  static void blocking_fortran(Reference<Parameters>... arguments, int* error) {
    const std::optional<int> code = run_collective(function.text, describe_fortran(arguments...));
    if (!code) pass_on<symbol>(arguments..., error);
    if (code && error != nullptr) *error = *code;
  }

  template <Text function, Text symbol>
  static void non_blocking_fortran(Reference<Parameters>... arguments, void* request, int* error) {
    const auto code =
        start_collective(function.text, describe_fortran(arguments...), {request, Language::fortran});
    if (!code) pass_on<symbol>(arguments..., request, error);
    if (code && error != nullptr) *error = *code;
  }

  template <Text function, Text symbol>
  static void persistent_fortran(Reference<Parameters>... arguments, void* info, void* request, int* error) {
    const auto code =
        prepare_collective(function.text, describe_fortran(arguments...), {request, Language::fortran});
    if (!code) pass_on<symbol>(arguments..., info, request, error);
    if (code && error != nullptr) *error = *code;
  }
};

using HookFunction = int(const HookedCall&);
/// Whether a hook has anything to do.
using Condition = bool();

bool always() { return true; }
bool has_operations() { return operation_count.load(std::memory_order_relaxed) != 0; }

/// The function for a symbol that has a hook and takes `Words`.
template <Text symbol, Language language, HookFunction hook, Condition is_needed, class Words>
struct Hooked;

template <Text symbol, Language language, HookFunction hook, Condition is_needed, std::size_t... index>
struct Hooked<symbol, language, hook, is_needed, std::index_sequence<index...>> {
  static int call(Reference<decltype(index)>... words) {
    return is_needed() ? through_hook(words...) : pass_on<symbol>(words...);
  }

  [[gnu::noinline]] static int through_hook(Reference<decltype(index)>... words) {
    constexpr int count = sizeof...(index) - (language == Language::fortran ? 1 : 0);
    const HookedCall::Words all{words...};
    const int code =
        hook({symbol.text, next_of<symbol>.load(std::memory_order_relaxed), language, count, all});
    if (language == Language::fortran && all[count] != nullptr) *static_cast<int*>(all[count]) = code;
    return code;
  }
};

struct Entry {
  std::string_view symbol;
  void* function;
  std::atomic<void*>* next;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ENTRY(symbol, ...) {symbol, reinterpret_cast<void*>(&__VA_ARGS__), &next_of<symbol>},

#define IN_C(form, C, Name, name) ENTRY(Name, C::form<Name, Name>)
#define IN_LARGE_C(form, C, Name, name) ENTRY(Name "_c", C::form<Name, Name "_c">)
#define IN_FORTRAN(form, C, Name, name)              \
  ENTRY(name "_", C::form##_fortran<Name, name "_">) \
  ENTRY(name "_f08_", C::form##_fortran<Name, name "_f08_">)

#define PERSISTENT_FORM(PREFIX, prefix, IN, C, Name, name) \
  IN(persistent, C, #PREFIX "_" #Name "_init", #prefix "_" #name "_init")
#define REQUEST_FORMS(IN, C, Name, name)            \
  IN(non_blocking, C, "MPI_I" #name, "mpi_i" #name) \
  TUTTI_MPI_IF_PERSISTENT(PERSISTENT_FORM, IN, C, Name, name)
#define ALL_FORMS(IN, C, Name, name) \
  IN(blocking, C, "MPI_" #Name, "mpi_" #name) REQUEST_FORMS(IN, C, Name, name)

#define DECLARE(Name, name, ...) using Name = Collective<arguments_of::name, decltype(PMPI_##Name)>;
#define DECLARE_LARGE(Name, name, ...) \
  using Large##Name = Collective<arguments_of::name, decltype(PMPI_##Name##_c)>;
#define COLLECTIVE_IN_C(Name, name, ...) \
  ENTRY("MPI_" #Name, Name::quick<"MPI_" #Name>) REQUEST_FORMS(IN_C, Name, Name, name)
#define COLLECTIVE_IN_LARGE_C(Name, name, ...) ALL_FORMS(IN_LARGE_C, Large##Name, Name, name)
#define COLLECTIVE_IN_FORTRAN(Name, name, ...) ALL_FORMS(IN_FORTRAN, Name, Name, name)

#define HOOKED(symbol, language, count, hook, condition) \
  ENTRY(symbol,                                          \
        Hooked<symbol, Language::language, hooks::hook, condition, std::make_index_sequence<count>>::call)
#define HOOK_IF(condition, Name, name, count, hook)             \
  HOOKED("MPI_" #Name, c, count, hook, condition)               \
  HOOKED("mpi_" #name "_", fortran, count + 1, hook, condition) \
  HOOKED("mpi_" #name "_f08_", fortran, count + 1, hook, condition)
#define HOOK(...) HOOK_IF(always, __VA_ARGS__)
#define REQUEST_HOOK(...) HOOK_IF(has_operations, __VA_ARGS__)
#define INITIALIZER(symbol, count) HOOKED(#symbol, c, count, initialize, always)
#define PROFILING_HOOK(symbol, count, hook) HOOKED(#symbol, c, count, hook, always)
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
TUTTI_MPI_COLLECTIVES(DECLARE)
DECLARE(Barrier, barrier)
#if TUTTI_MPI_HAS_LARGE_COUNTS
TUTTI_MPI_COLLECTIVES(DECLARE_LARGE)
#endif

const Entry entries[] = {
    TUTTI_MPI_INITIALIZERS(INITIALIZER)
    TUTTI_MPI_PROFILING_HOOKS(PROFILING_HOOK)
    TUTTI_MPI_COMMUNICATOR_HOOKS(HOOK)
    TUTTI_MPI_REQUEST_HOOKS(REQUEST_HOOK)
    TUTTI_MPI_MEMORY_HOOKS(HOOK)
    TUTTI_MPI_COLLECTIVES(COLLECTIVE_IN_C)
    COLLECTIVE_IN_C(Barrier, barrier)
    COLLECTIVE_IN_FORTRAN(Barrier, barrier)
#if TUTTI_MPI_HAS_LARGE_COUNTS
    TUTTI_MPI_COLLECTIVES(COLLECTIVE_IN_LARGE_C)
#endif
#if TUTTI_MPI_FORTRAN_BYPASSES_C
    TUTTI_MPI_COLLECTIVES(COLLECTIVE_IN_FORTRAN)
#endif
};
// clang-format on

}  // namespace
}  // namespace tutti::mpi

extern "C" TUTTI_API TuttiMpiEntry tutti_mpi_entry;

void* tutti_mpi_entry(const char* symbol, const TuttiMpiLoader* loader) {
  using namespace tutti::mpi;
  tutti::mpi::loader.store(loader, std::memory_order_relaxed);
  const Entry* entry = std::ranges::find(entries, symbol, &Entry::symbol);
  if (entry == std::end(entries)) return nullptr;
  entry->next->store(loader->next(symbol), std::memory_order_relaxed);
  return entry->function;
}
