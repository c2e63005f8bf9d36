// A libfabric that holds Tutti to the rules of `cxi`, as fi_cxi(7) and that provider's source give them, and
// leaves the work to `sockets`. A broken rule ends the process.
//
// - No receive is deferred, and no work has more than one piece of memory at either end.
// - An atomic covers one element.
// - There is room for only so many triggers.
// - Keys have 32 bits, and memory takes no writes until it has been bound to an endpoint and enabled.
//
// With NARROW_LACKS set to "atomics" or "writes", it refuses to defer those.
#include <dlfcn.h>
#include <rdma/fi_trigger.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>

/// For tests to look up: how often a counter has been read, and how much work has been deferred.
std::atomic<long> narrow_reads;
std::atomic<long> narrow_tasks;

namespace {

constexpr std::size_t most_triggers = 256;

std::mutex mutex;
std::multimap<fid_cntr*, std::uint64_t> triggers;
/// With the number of endpoints that each is bound to.
thread_local std::map<fid*, int> regions_not_enabled;

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "a rule of cxi is broken: %s\n", rule);
  std::abort();
}

template <class Function>
Function* real(Function* /*own*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libfabric.so.1", RTLD_NOW), name));
}

/// A table of operations of `sockets`, and the one that takes its place.
template <class Table>
struct Patch {
  Table original;
  Table patched;
  std::once_flag made;

  void apply(Table*& table, void (*change)(Table&)) {
    std::call_once(made, [&] { change(patched = original = *table); });
    table = &patched;
  }
};

Patch<fi_ops_fabric> fabric_calls;
Patch<fi_ops> domain_basics, counter_basics, region_basics;
Patch<fi_ops_domain> domain_calls;
Patch<fi_ops_mr> registering;
Patch<fi_ops_cntr> counter_calls;

bool is_one_element(const fi_msg_atomic& message) {
  return message.iov_count == 1 && message.rma_iov_count == 1 && message.msg_iov->count == 1;
}

void check_work(const fi_deferred_work& work) {
  require(work.triggering_cntr != nullptr, "work needs a trigger");
  if (work.op_type == FI_OP_CNTR_ADD) {
    require(work.completion_cntr == nullptr, "an addition has no completion counter");
  } else if (work.op_type == FI_OP_WRITE) {
    const fi_op_rma& write = *work.op.rma;
    require(write.msg.iov_count == 1 && write.msg.rma_iov_count == 1 && (write.flags & FI_INJECT) == 0,
            "a write is one piece");
  } else {
    require(work.op_type == FI_OP_ATOMIC || work.op_type == FI_OP_COMPARE_ATOMIC,
            "receives can't be deferred");
    require(is_one_element(work.op_type == FI_OP_ATOMIC ? work.op.atomic->msg : work.op.compare_atomic->msg),
            "an atomic covers one element");
  }
  const std::lock_guard lock(mutex);
  std::erase_if(triggers, [](const auto& trigger) {
    return counter_calls.original.read(trigger.first) >= trigger.second;
  });
  triggers.emplace(work.triggering_cntr, work.threshold);
  require(triggers.size() <= most_triggers, "the triggers have run out");
  require(regions_not_enabled.empty(), "memory must be enabled");
}

int control_domain(fid* domain, int command, void* argument) {
  if (command == FI_QUEUE_WORK) {
    const auto& work = *static_cast<fi_deferred_work*>(argument);
    const char* lacks = std::getenv("NARROW_LACKS");
    if (lacks != nullptr &&
        work.op_type == (std::string_view(lacks) == "writes" ? FI_OP_WRITE : FI_OP_ATOMIC))
      return -FI_ENOSYS;
    check_work(work);
    ++narrow_tasks;
  }
  return domain_basics.original.control(domain, command, argument);
}

void forget_triggers(fid_cntr* counter) {
  const std::lock_guard lock(mutex);
  triggers.erase(counter);
}

int open_counter(fid_domain* domain, fi_cntr_attr* attributes, fid_cntr** made, void* context) {
  if (const int result = domain_calls.original.cntr_open(domain, attributes, made, context)) return result;
  counter_basics.apply((*made)->fid.ops, [](fi_ops& table) {
    table.close = [](fid* counter) {
      forget_triggers(reinterpret_cast<fid_cntr*>(counter));
      return counter_basics.original.close(counter);
    };
  });
  counter_calls.apply((*made)->ops, [](fi_ops_cntr& table) {
    table.read = [](fid_cntr* counter) {
      ++narrow_reads;
      return counter_calls.original.read(counter);
    };
    table.set = [](fid_cntr* counter, std::uint64_t value) {
      forget_triggers(counter);
      return counter_calls.original.set(counter, value);
    };
  });
  return 0;
}

int register_memory(fid* domain, const void* memory, std::size_t bytes, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** made,
                    void* context) {
  require(key >> 32 == 0, "a key has 32 bits");
  if (const int result =
          registering.original.reg(domain, memory, bytes, access, offset, key, flags, made, context))
    return result;
  region_basics.apply((*made)->fid.ops, [](fi_ops& table) {
    table.bind = [](fid* region, fid* other, std::uint64_t events) {
      require(regions_not_enabled.contains(region), "memory is bound before it is enabled");
      if (other->fclass != FI_CLASS_EP) return region_basics.original.bind(region, other, events);
      ++regions_not_enabled[region];
      return 0;
    };
    table.control = [](fid* region, int command, void*) {
      require(command == FI_ENABLE && regions_not_enabled[region] == 1, "memory is bound to an endpoint");
      regions_not_enabled.erase(region);
      return 0;
    };
  });
  regions_not_enabled[&(*made)->fid] = 0;
  return 0;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** made, void* context) {
  if (const int result = fabric_calls.original.domain(fabric, info, made, context)) return result;
  domain_basics.apply((*made)->fid.ops, [](fi_ops& table) { table.control = control_domain; });
  registering.apply((*made)->mr, [](fi_ops_mr& table) { table.reg = register_memory; });
  domain_calls.apply((*made)->ops, [](fi_ops_domain& table) {
    table.cntr_open = open_counter;
    table.query_atomic = [](fid_domain* domain, fi_datatype type, fi_op op, fi_atomic_attr* answer,
                            std::uint64_t flags) {
      const int result = domain_calls.original.query_atomic(domain, type, op, answer, flags);
      answer->count = 1;
      return result;
    };
  });
  return 0;
}

}  // namespace

int fi_getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
               const fi_info* hints, fi_info** info) {
  if (const int result = real(fi_getinfo, "fi_getinfo")(version, node, service, flags, hints, info))
    return result;
  require((hints->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0, "memory belongs to an endpoint");
  (*info)->domain_attr->mr_mode |= FI_MR_ENDPOINT;
  (*info)->domain_attr->mr_key_size = 4;
  (*info)->tx_attr->size = most_triggers;
  std::strcpy((*info)->fabric_attr->prov_name, "narrow");
  return 0;
}

int fi_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  char provider[] = "sockets";
  fi_fabric_attr renamed = *attr;
  renamed.prov_name = provider;
  if (const int result = real(fi_fabric, "fi_fabric")(&renamed, fabric, context)) return result;
  fabric_calls.apply((*fabric)->ops, [](fi_ops_fabric& table) { table.domain = open_domain; });
  return 0;
}
