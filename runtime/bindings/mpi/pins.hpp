// The application may free a datatype or an operator that a started call still needs. The interposer then
// puts the freeing off until the last such call is done.
#pragma once

#include <map>
#include <mutex>

#include "runtime/bindings/mpi/language.hpp"

namespace tutti::mpi {

/// The pinned handles of one kind. Thread-safe.
template <class Kind, int (*free_handle)(typename Kind::Handle*)>
class Pins {
 public:
  using Handle = typename Kind::Handle;

  /// Never destroyed, since the application's own exit handlers may still call MPI.
  static Pins& all() {
    static auto* const instance = new Pins;
    return *instance;
  }

  void pin(Handle handle) {
    const std::lock_guard lock(mutex_);
    ++entries_[handle].pins;
  }

  void unpin(Handle handle) {
    std::unique_lock lock(mutex_);
    const auto entry = entries_.find(handle);
    if (--entry->second.pins != 0) return;
    const int frees = entry->second.frees;
    entries_.erase(entry);
    lock.unlock();
    for (int done = 0; done < frees; ++done) {
      Handle copy = handle;
      free_handle(&copy);
    }
  }

  /// False if the handle is not pinned, and so is the caller's to free.
  bool free_later(Handle handle) {
    const std::lock_guard lock(mutex_);
    const auto entry = entries_.find(handle);
    if (entry != entries_.end()) ++entry->second.frees;
    return entry != entries_.end();
  }

 private:
  struct Entry {
    int pins = 0;
    int frees = 0;  ///< MPI_Type_get_contents may give out a handle again, to be freed once more.
  };

  std::mutex mutex_;
  std::map<Handle, Entry> entries_;
};

using DatatypePins = Pins<Datatypes, PMPI_Type_free>;
using OperatorPins = Pins<Operators, PMPI_Op_free>;

}  // namespace tutti::mpi
