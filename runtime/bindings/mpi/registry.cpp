#include "runtime/bindings/mpi/registry.hpp"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "compiler/base/hash.hpp"
#include "runtime/bindings/mpi/allowance.hpp"
#include "runtime/bindings/mpi/errors.hpp"
#include "runtime/bindings/mpi/world.hpp"

namespace tutti::mpi {
namespace {

constexpr std::uint64_t world_name = 1;
constexpr std::uint64_t self_name = 2;

/// Only collectives on its communicator change a record, and MPI lets one thread at a time make those.
struct Record {
  std::uint64_t name = 0;
  std::uint64_t copies = 0;
  std::uint64_t parts = 0;
  Members members;  ///< Null until they are needed.
  Reason refusal = nullptr;
  bool has_asked_for_allowance = false;
  Allowance allowance;
  std::unique_ptr<Proxy> proxy;
  MPI_Comm listed_as = MPI_COMM_NULL;  ///< Its handle in the directory.
};

/// The mutex is never held during a call of the MPI library, which may wait for another thread or call back.
struct Registry {
  int keyval = MPI_KEYVAL_INVALID;  ///< Valid while the registry is open.
  std::mutex mutex;
  std::unordered_map<std::uint64_t, Record> records;
  std::atomic<std::uint64_t> agreements{0};
};

/// Never destroyed, since the application's own exit handlers may still call MPI.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

thread_local const Freeing* innermost_freeing = nullptr;
thread_local std::optional<MPI_Comm> parent_among_members;

std::uint64_t name_in(void* attribute) { return reinterpret_cast<std::uintptr_t>(attribute); }
void* attribute_for(std::uint64_t name) { return reinterpret_cast<void*>(name); }

Record* find(std::uint64_t name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().records.find(name);
  return found == registry().records.end() ? nullptr : &found->second;
}

bool is_usable(MPI_Comm comm) {
  return registry().keyval != MPI_KEYVAL_INVALID && comm != MPI_COMM_NULL && comm != MPI_Comm{};
}

Record* record_of(MPI_Comm comm) {
  if (!is_usable(comm) || Freeing::includes(comm)) return nullptr;
  void* attribute = nullptr;
  int is_set = 0;
  check(PMPI_Comm_get_attr(comm, registry().keyval, &attribute, &is_set));
  return is_set != 0 ? find(name_in(attribute)) : nullptr;
}

Record& add(std::uint64_t name) {
  const std::lock_guard lock(registry().mutex);
  Record& record = registry().records[name];
  record.name = name;
  return record;
}

Record& add(std::uint64_t name, MPI_Comm comm) {
  check(PMPI_Comm_set_attr(comm, registry().keyval, attribute_for(name)));
  return add(name);
}

void forget(std::uint64_t name) {
  std::unique_lock lock(registry().mutex);
  const auto node = registry().records.extract(name);
  if (!node.empty() && node.mapped().proxy) directory.remove(node.mapped().listed_as);
  lock.unlock();
}

/// The library calls this in every form of MPI_Comm_dup, from any language and through PMPI too.
int on_copy(MPI_Comm comm, int, void*, void* attribute, void* copied_attribute, int* is_copied) try {
  Record* parent = comm == parent_among_members ? nullptr : find(name_in(attribute));
  *is_copied = parent != nullptr;
  if (parent == nullptr) return MPI_SUCCESS;
  Record& copy = add(name_of_child(parent->name, Descent::copy, parent->copies++));
  copy.members = parent->members;
  copy.refusal = parent->refusal;
  *static_cast<void**>(copied_attribute) = attribute_for(copy.name);
  return MPI_SUCCESS;
} catch (const std::bad_alloc&) {
  return MPI_ERR_NO_MEM;
}

/// And this in every way of ending a communicator, before its handle is used again.
int on_delete(MPI_Comm, int, void* attribute, void*) {
  forget(name_in(attribute));
  return MPI_SUCCESS;
}

const std::vector<int>& members_of(Record& record, MPI_Comm comm) {
  if (!record.members) record.members = std::make_shared<const std::vector<int>>(world().members_of(comm));
  return *record.members;
}

/// Nobody else has the new communicator yet, so a collective on it disturbs nothing.
void ask_for_allowance(Record& record, MPI_Comm made) {
  if (world().shares_memory() || std::exchange(record.has_asked_for_allowance, true)) return;
  const bool granted = record.allowance.request(made, world().count_remote(members_of(record, made)));
  record.refusal = granted ? nullptr : reasons::too_many_descriptors;
}

Reason why_unnamed(MPI_Comm comm) {
  if (!is_usable(comm)) return reasons::no_communicator;
  if (Freeing::includes(comm)) return reasons::being_freed;
  int is_inter = 0;
  check(PMPI_Comm_test_inter(comm, &is_inter));
  return is_inter != 0 ? reasons::intercommunicator : reasons::unknown_origin;
}

}  // namespace

std::uint64_t name_of_child(std::uint64_t parent, Descent descent, std::uint64_t number) {
  return compiler::Hash{}.add(parent).add(descent).add(number).value();
}

void open_registry() {
  check(PMPI_Comm_create_keyval(on_copy, on_delete, &registry().keyval, nullptr));
  members_of(add(world_name, MPI_COMM_WORLD), MPI_COMM_WORLD);
  add(self_name, MPI_COMM_SELF).members = std::make_shared<const std::vector<int>>(1, world().rank());
}

void close_registry() {
  Registry& all = registry();
  while (!all.records.empty()) forget(all.records.begin()->first);
  PMPI_Comm_free_keyval(&all.keyval);
}

Lookup look_up(MPI_Comm comm) {
  if (Proxy* proxy = directory.find(comm)) return {proxy};
  if (world().refusal() != nullptr) return {.refusal = world().refusal()};
  Record* record = record_of(comm);
  if (record == nullptr) return {.refusal = why_unnamed(comm)};
  if (record->refusal != nullptr || record->proxy) return {record->proxy.get(), record->refusal};

  Communicator communicator = world().subgroup(members_of(*record, comm), record->name);
  record->proxy = std::make_unique<Proxy>(std::move(communicator), record->name, record->members);
  if (world().count_remote(*record->members) != 0 && World::has_progress_thread())
    record->proxy->first_sends = std::make_unique<FirstSends>();
  record->listed_as = comm;
  const std::lock_guard lock(registry().mutex);
  directory.add(comm, record->proxy.get());
  return {record->proxy.get()};
}

bool has_name(MPI_Comm comm) { return record_of(comm) != nullptr; }

bool is_alive(std::uint64_t name) { return find(name) != nullptr; }

std::optional<Part> next_part_of(MPI_Comm parent) {
  const Record* record = record_of(parent);
  if (record == nullptr || record->refusal == reasons::outside_job) return std::nullopt;
  return Part{record->name, record->parts};
}

void register_copy(MPI_Comm made) {
  if (world().shares_memory()) return;
  Record* record = record_of(made);
  if (record != nullptr && record->refusal != reasons::outside_job) ask_for_allowance(*record, made);
}

void register_part(const Part& part, MPI_Comm made) {
  find(part.parent)->parts = part.number + 1;
  const std::uint64_t name = name_of_child(part.parent, Descent::part, part.number);
  if (made != MPI_COMM_NULL && !is_alive(name)) ask_for_allowance(add(name, made), made);
}

void register_by_agreement(MPI_Comm made) {
  if (!is_usable(made) || record_of(made) != nullptr) return;
  auto members = std::make_shared<const std::vector<int>>(world().members_of(made));
  std::uint64_t name = name_of_child(world().rank(), Descent::agreement, registry().agreements++);
  // Processes of another job may run without Tutti, and so can't be asked.
  if (members->empty()) {
    add(name, made).refusal = reasons::outside_job;
    return;
  }
  check(PMPI_Bcast(&name, 1, MPI_UINT64_T, 0, made));
  Record& record = add(name, made);
  record.members = std::move(members);
  ask_for_allowance(record, made);
}

MakingAmongMembers::MakingAmongMembers(MPI_Comm parent)
    : outer_parent_(std::exchange(parent_among_members, parent)) {}

MakingAmongMembers::~MakingAmongMembers() { parent_among_members = outer_parent_; }

Freeing::Freeing(MPI_Comm comm) : comm_(comm), outer_(innermost_freeing) {
  const Record* record = record_of(comm);
  if (record != nullptr && record->name != world_name && record->name != self_name) forget(record->name);
  innermost_freeing = this;
}

Freeing::~Freeing() { innermost_freeing = outer_; }

bool Freeing::includes(MPI_Comm comm) {
  const Freeing* level = innermost_freeing;
  while (level != nullptr && level->comm_ != comm) level = level->outer_;
  return level != nullptr;
}

}  // namespace tutti::mpi
