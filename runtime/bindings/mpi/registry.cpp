#include "runtime/bindings/mpi/registry.hpp"

#include <mutex>
#include <unordered_map>
#include <utility>

#include "runtime/bindings/mpi/bootstrap.hpp"
#include "runtime/bindings/mpi/errors.hpp"

namespace tutti::mpi {
namespace {

/// It has a proxy, a refusal or a failure.
struct Record {
  std::unique_ptr<Proxy> proxy;
  Admission admission;
  std::exception_ptr failure;
};

/// The mutex is never held during a call of the MPI library, which may wait for another thread or call back.
struct Registry {
  std::once_flag started;
  int keyval = MPI_KEYVAL_INVALID;
  std::optional<Context> context;
  std::mutex mutex;
  std::unordered_map<MPI_Comm, Record> records;
  Load load;

  void account(const Load& change, int sign) {
    load.communicators += sign * change.communicators;
    load.mappings += sign * change.mappings;
    load.descriptors += sign * change.descriptors;
  }
};

/// Never destroyed, since the application's own exit handlers may still call MPI.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

/// The communicators that this thread is freeing. Their attribute callbacks may call collectives on them.
struct Freeing {
  explicit Freeing(MPI_Comm handle) : comm(handle), outer(std::exchange(innermost, this)) {}
  ~Freeing() { innermost = outer; }
  Freeing(const Freeing&) = delete;
  Freeing& operator=(const Freeing&) = delete;

  static bool includes(MPI_Comm handle) {
    const Freeing* level = innermost;
    while (level != nullptr && level->comm != handle) level = level->outer;
    return level != nullptr;
  }

  MPI_Comm comm;
  const Freeing* outer;
  static inline thread_local const Freeing* innermost = nullptr;
};

bool is_permanent(MPI_Comm comm) { return comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF; }

bool is_running() {
  int initialized = 0;
  int finalized = 0;
  PMPI_Initialized(&initialized);
  PMPI_Finalized(&finalized);
  return initialized != 0 && finalized == 0;
}

void forget(MPI_Comm comm) {
  Registry& all = registry();
  std::unique_lock lock(all.mutex);
  const auto node = all.records.extract(comm);
  if (node.empty()) return;
  directory.remove(comm);
  all.account(node.mapped().admission.load, -1);
  lock.unlock();
}

/// An attribute tells of every way in which a communicator can end, before its handle is used again.
void start(Registry& all) {
  learn_predefined();
  const auto on_delete = [](MPI_Comm comm, int, void*, void*) {
    forget(comm);
    return int{MPI_SUCCESS};
  };
  check(PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &all.keyval, nullptr));
  all.context = make_context();
}

Record make_record(Registry& all, MPI_Comm comm, const Load& held) {
  std::call_once(all.started, start, all);
  if (!is_permanent(comm)) check(PMPI_Comm_set_attr(comm, all.keyval, nullptr));
  Record record{.admission = admit(comm, held)};
  if (record.admission.refusal != nullptr) return record;
  try {
    record.proxy = std::make_unique<Proxy>(make_communicator(comm, *all.context));
  } catch (const std::exception&) {
    return {.failure = std::current_exception()};
  }
  return record;
}

}  // namespace

void Directory::replace(MPI_Comm comm, MPI_Comm before, MPI_Comm after, Proxy* proxy) {
  for (Slot& slot : std::span{slots_}.subspan(hash_of<bits>(comm), window)) {
    if (slot.comm.load(std::memory_order_relaxed) != before) continue;
    slot.proxy = proxy;
    slot.comm.store(after, std::memory_order_release);
    return;
  }
}

void Directory::add(MPI_Comm comm, Proxy* proxy) { replace(comm, MPI_Comm{}, comm, proxy); }

void Directory::remove(MPI_Comm comm) { replace(comm, comm, MPI_Comm{}, nullptr); }

Lookup look_up(MPI_Comm comm) {
  if (Proxy* proxy = directory.find(comm)) return {proxy};
  if (comm == MPI_COMM_NULL || comm == MPI_Comm{} || !is_running())
    return {.refusal = reasons::no_communicator};
  if (Freeing::includes(comm)) return {.refusal = reasons::being_freed};

  Registry& all = registry();
  std::unique_lock lock(all.mutex);
  auto found = all.records.find(comm);
  if (found == all.records.end()) {
    const Load held = all.load;
    lock.unlock();
    Record made = make_record(all, comm, held);
    lock.lock();
    found = all.records.emplace(comm, std::move(made)).first;
    all.account(found->second.admission.load, 1);
    if (found->second.proxy) directory.add(comm, found->second.proxy.get());
  }
  const Record& record = found->second;
  if (record.failure) std::rethrow_exception(record.failure);
  return {record.proxy.get(), record.admission.refusal};
}

/// Whether the application's attribute callbacks run before ours may differ from rank to rank. So the proxy
/// ends ahead of them all.
int free_communicator(MPI_Comm* comm) {
  if (comm == nullptr || is_permanent(*comm)) return PMPI_Comm_free(comm);
  forget(*comm);
  const Freeing freeing(*comm);
  return PMPI_Comm_free(comm);
}

void end_proxies() {
  Registry& all = registry();
  while (!all.records.empty()) forget(all.records.begin()->first);
  all.context.reset();
}

}  // namespace tutti::mpi
