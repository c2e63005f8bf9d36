// MPI_Alloc_mem and MPI_Free_mem, on Tutti's allocator.
#include <mutex>
#include <tutti/memory.hpp>
#include <unordered_set>

#include "runtime/bindings/mpi/hook.hpp"

namespace tutti::mpi {
namespace {

/// MPI_Free_mem also gets memory that the library has allocated.
struct Allocations {
  std::mutex mutex;
  std::unordered_set<void*> addresses;
};

/// Never destroyed, since the application's own exit handlers may still call MPI.
Allocations& allocations() {
  static auto* const instance = new Allocations;
  return *instance;
}

/// The memory must come back through us. Only in Open MPI do we know that of Fortran's.
bool sees_freeing(Language language) {
  static const bool is_shadowed = loader.load()->is_shadowed("MPI_Free_mem") != 0 ||
                                  loader.load()->is_shadowed("mpi_free_mem_") != 0 ||
                                  loader.load()->is_shadowed("mpi_free_mem_f08_") != 0;
  return !is_shadowed && (language == Language::c || TUTTI_MPI_FORTRAN_BYPASSES_C);
}

/// Hints may ask for an alignment or a kind of memory that only the library can give.
bool has_hints(MPI_Info info) {
  int keys = 0;
  return info != MPI_INFO_NULL && (PMPI_Info_get_nkeys(info, &keys) != MPI_SUCCESS || keys != 0);
}

}  // namespace

int hooks::allocate_memory(const HookedCall& call) {
  const auto bytes = call.integer<MPI_Aint>(0);
  auto* result = static_cast<void**>(call.pointer(2));
  if (bytes <= 0 || result == nullptr || !sees_freeing(call.language()) || has_hints(call.handle<Hints>(1)))
    return call.forward();
  void* memory = nullptr;
  try {
    memory = allocate(bytes);
    const std::lock_guard lock(allocations().mutex);
    allocations().addresses.insert(memory);
  } catch (const std::exception&) {
    // The library may have memory yet, and if not, it reports that as the application expects.
    deallocate(memory);
    return call.forward();
  }
  *result = memory;
  return MPI_SUCCESS;
}

int hooks::free_memory(const HookedCall& call) {
  std::unique_lock lock(allocations().mutex);
  const bool is_ours = allocations().addresses.erase(call.pointer(0)) != 0;
  lock.unlock();
  if (!is_ours) return call.forward();
  deallocate(call.pointer(0));
  return MPI_SUCCESS;
}

}  // namespace tutti::mpi
