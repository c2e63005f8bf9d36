// PMIx, as under Open MPI's mpirun and `srun --mpi=pmix`. The library is opened on first use: other jobs need
// none, and an MPI library in the same process shares the one copy, which counts its users.
#include "runtime/bootstrap/sources.hpp"

#ifdef TUTTI_PMIX_LIBRARY

#include <dlfcn.h>
#include <fmt/format.h>
#include <pmix.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstring>

#include "runtime/bootstrap/hub.hpp"

namespace tutti::runtime {
namespace {

/// A failure is not remembered, since it may be for want of a descriptor.
void* library() {
  static std::atomic<void*> handle{nullptr};
  // Global, since PMIx's own plug-ins look its symbols up there.
  for (const char* name : {"libpmix.so.2", TUTTI_PMIX_LIBRARY}) {
    if (handle == nullptr) handle = dlopen(name, RTLD_NOW | RTLD_GLOBAL);
  }
  return handle;
}

void* symbol(const char* name) {
  void* found = dlsym(library(), name);
  if (found == nullptr) throw Error(Cause::unavailable, fmt::format("libpmix has no {}", name));
  return found;
}

#define TUTTI_PMIX(function) reinterpret_cast<decltype(&(function))>(symbol(#function))

void check(pmix_status_t status, std::string_view what) {
  if (status == PMIX_SUCCESS) return;
  throw Error(Cause::transport,
              fmt::format("PMIx can't {}: {}", what, TUTTI_PMIX(PMIx_Error_string)(status)));
}

/// A number or bytes that PMIx has handed over.
struct FreeValue {
  void operator()(pmix_value_t* value) const {
    if (value->type == PMIX_BYTE_OBJECT) std::free(value->data.bo.bytes);
    std::free(value);
  }
};

/// Outlives a wait that times out, since PMIx may still answer.
struct Fence {
  pmix_info_t collect{};
  std::mutex mutex;
  std::condition_variable changed;
  std::optional<pmix_status_t> status;

  static void finish(pmix_status_t status, void* data) {
    const std::unique_ptr<std::shared_ptr<Fence>> owner(static_cast<std::shared_ptr<Fence>*>(data));
    Fence& fence = **owner;
    const std::lock_guard lock(fence.mutex);
    fence.status = status;
    fence.changed.notify_all();
  }
};

/// Lasts until the process exits: mpirun takes a process that ends without finalizing for a failure, and
/// takes none back that has finalized.
class PmixSession {
 public:
  static PmixSession& instance() {
    static PmixSession session;
    return session;
  }

  PmixSession(const PmixSession&) = delete;
  PmixSession& operator=(const PmixSession&) = delete;
  ~PmixSession() {
    if (getpid() == owner_) finalize_(nullptr, 0);
  }

  [[nodiscard]] int rank() const { return static_cast<int>(self_.rank); }
  [[nodiscard]] int size() const { return size_; }

  void allgather(const void* mine, void* all, std::size_t bytes, const Settings& settings) {
    const std::lock_guard lock(mutex_);
    const std::string key = fmt::format("tutti.{}", exchanges_++);
    pmix_value_t share{.type = PMIX_BYTE_OBJECT};
    share.data.bo = {static_cast<char*>(const_cast<void*>(mine)), bytes};
    check(TUTTI_PMIX(PMIx_Put)(PMIX_GLOBAL, key.c_str(), &share), "take this rank's address");
    check(TUTTI_PMIX(PMIx_Commit)(), "publish this rank's address");
    fence(StartDeadline{settings});
    for (int from = 0; from < size_; ++from) {
      const auto value = get(static_cast<pmix_rank_t>(from), key.c_str(), PMIX_BYTE_OBJECT);
      if (value->data.bo.size != bytes)
        throw Error(Cause::mismatch, fmt::format("rank {} runs another version of Tutti", from));
      std::memcpy(static_cast<char*>(all) + static_cast<std::size_t>(from) * bytes, value->data.bo.bytes,
                  bytes);
    }
  }

 private:
  PmixSession() {
    check(TUTTI_PMIX(PMIx_Init)(&self_, nullptr, 0), "reach the launcher");
    size_ = static_cast<int>(get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32);
  }

  [[nodiscard]] pmix_proc_t process(pmix_rank_t rank) const {
    pmix_proc_t result = self_;
    result.rank = rank;
    return result;
  }

  std::unique_ptr<pmix_value_t, FreeValue> get(pmix_rank_t rank, const char* key,
                                               pmix_data_type_t type) const {
    const pmix_proc_t from = process(rank);
    pmix_value_t* raw = nullptr;
    const pmix_status_t status = TUTTI_PMIX(PMIx_Get)(&from, key, nullptr, 0, &raw);
    std::unique_ptr<pmix_value_t, FreeValue> value(raw);
    check(status == PMIX_SUCCESS && (!value || value->type != type) ? PMIX_ERR_TYPE_MISMATCH : status,
          rank == PMIX_RANK_WILDCARD ? "tell the job's size" : fmt::format("get rank {}'s address", rank));
    return value;
  }

  void fence(StartDeadline deadline) const {
    const auto fence = std::make_shared<Fence>();
    std::strcpy(fence->collect.key, PMIX_COLLECT_DATA);
    fence->collect.value = {.type = PMIX_BOOL, .data = {.flag = true}};
    const pmix_proc_t everyone = process(PMIX_RANK_WILDCARD);
    const auto start = TUTTI_PMIX(PMIx_Fence_nb);
    auto* const for_callback = new std::shared_ptr<Fence>(fence);
    const pmix_status_t status = start(&everyone, 1, &fence->collect, 1, Fence::finish, for_callback);
    if (status != PMIX_SUCCESS)
      Fence::finish(status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status, for_callback);
    std::unique_lock lock(fence->mutex);
    constexpr const char* state = "not all ranks have joined the group through PMIx";
    while (!fence->status) {
      if (deadline.has_run_out()) throw deadline.timed_out(state);
      fence->changed.wait_until(lock, deadline.next_look([] { return state; }));
    }
    check(*fence->status, "gather the ranks' addresses");
  }

  decltype(&PMIx_Finalize) finalize_ = TUTTI_PMIX(PMIx_Finalize);
  pid_t owner_ = getpid();
  pmix_proc_t self_{};
  int size_ = 0;
  std::mutex mutex_;
  std::uint64_t exchanges_ = 0;
};

}  // namespace

bool built_with_pmix() { return true; }

std::string pmix_obstacle() {
  return library() != nullptr ? "" : "a PMIx launcher started this process, but libpmix.so.2 can't be loaded";
}

Launch join_pmix(const Settings& settings) {
  PmixSession& session = PmixSession::instance();
  return {
      {session.rank(), session.size(), [&session, settings](const void* mine, void* all, std::size_t bytes) {
         session.allgather(mine, all, bytes, settings);
       }}};
}

}  // namespace tutti::runtime

#else

namespace tutti::runtime {

bool built_with_pmix() { return false; }

std::string pmix_obstacle() {
  return "a PMIx launcher started this process, but Tutti was built without PMIx; install libpmix-dev and "
         "build it again, or set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT";
}

Launch join_pmix(const Settings& /*settings*/) { throw Error(Cause::unavailable, pmix_obstacle()); }

}  // namespace tutti::runtime

#endif
