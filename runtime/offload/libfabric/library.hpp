// libfabric, loaded at run time, and owners of its objects. All but these few functions are inline.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <unistd.h>

#include <csignal>
#include <memory>
#include <string>
#include <string_view>
#include <tutti/types.hpp>

namespace tutti::runtime::offload {

using Info = std::unique_ptr<fi_info, decltype(&fi_freeinfo)>;

struct Library {
  /// It is never unloaded.
  explicit Library(const std::string& file);

  /// Throws for the result of a call that failed, which was made to do `what`.
  void check(long result, std::string_view what) const;
  /// Of null, an empty description.
  [[nodiscard]] Info copy(const fi_info* info) const;

  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
};

/// A forked child leaves its parent's objects alone, as it has none of the provider's threads.
struct Closer {
  pid_t owner = getpid();
  void operator()(auto* object) const {
    if (getpid() == owner) fi_close(&object->fid);
  }
};

template <class Object>
using Owned = std::unique_ptr<Object, Closer>;

/// `open` takes where to put the object.
template <class Object>
Owned<Object> make_owned(const Library& library, std::string_view what, const auto& open) {
  Object* object = nullptr;
  library.check(open(&object), what);
  return Owned<Object>(object);
}

/// While it lasts, threads that a provider starts take none of the application's signals.
class BlockedSignals {
 public:
  BlockedSignals();
  ~BlockedSignals();
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;

 private:
  sigset_t before_{};
};

struct Atomic {
  fi_datatype type;
  fi_op op;
};

/// False if libfabric has no name for it.
bool find_atomic(Type type, Op op, Atomic& atomic);

}  // namespace tutti::runtime::offload
