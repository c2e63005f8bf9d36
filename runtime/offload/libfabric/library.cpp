#include "runtime/offload/libfabric/library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <mutex>
#include <tutti/operators.hpp>

#include "runtime/base/system.hpp"

namespace tutti::runtime::offload {
namespace {

/// Debian's libfabric brings libinfinipath along, which takes these signals over as it loads, and then ends
/// the process on any of them.
void* load_keeping_handlers(const std::string& file) {
  constexpr std::array signals{SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT};
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::array<struct sigaction, signals.size()> handlers{};
  for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], nullptr, &handlers[i]);
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &handlers[i], nullptr);
  return handle;
}

}  // namespace

Library::Library(const std::string& file) {
  void* handle = load_keeping_handlers(file);
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = handle == nullptr ? nullptr : reinterpret_cast<Function>(dlsym(handle, name));
    if (function == nullptr)
      throw Error(Cause::unavailable, fmt::format("libfabric can't be loaded: {}", dlerror()));
  };
  find(getinfo, "fi_getinfo");
  find(dupinfo, "fi_dupinfo");
  find(freeinfo, "fi_freeinfo");
  find(fabric, "fi_fabric");
  find(strerror, "fi_strerror");
}

void Library::check(long result, std::string_view what) const {
  if (result >= 0) return;
  const auto error = static_cast<int>(-result);
  const std::string failed = fmt::format("libfabric can't {}", what);
  if (error == FI_EMFILE || error == FI_ENOMEM) throw system_failure(failed, error);
  const Cause cause = error == FI_ENOSPC || error == FI_EAGAIN ? Cause::resource : Cause::transport;
  throw Error(cause, fmt::format("{}: {}", failed, strerror(error)));
}

Info Library::copy(const fi_info* info) const {
  Info made(dupinfo(info), freeinfo);
  if (!made) throw std::bad_alloc();
  return made;
}

BlockedSignals::BlockedSignals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before_);
}

BlockedSignals::~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

bool find_atomic(Type type, Op op, Atomic& atomic) {
  // In the order of `Type` and of `Op`.
  constexpr std::array integers{FI_INT8,  FI_UINT8,  FI_INT16, FI_UINT16,
                                FI_INT32, FI_UINT32, FI_INT64, FI_UINT64};
  constexpr std::array ops{FI_SUM, FI_PROD, FI_MIN,  FI_MAX, FI_LAND,
                           FI_LOR, FI_LXOR, FI_BAND, FI_BOR, FI_BXOR};
  if (op > Op::bxor || type == Type::f16 || type == Type::bf16) return false;
  atomic.op = ops[static_cast<std::size_t>(op)];
  if (is_floating(type)) {
    atomic.type = type == Type::f32 ? FI_FLOAT : FI_DOUBLE;
  } else {
    // Only unsigned arithmetic is sure to wrap, and only a comparison needs the sign.
    const bool as_unsigned = is_signed_integer(type) && op != Op::min && op != Op::max;
    atomic.type = integers[static_cast<std::size_t>(type) + (as_unsigned ? 1 : 0)];
  }
  return true;
}

}  // namespace tutti::runtime::offload
