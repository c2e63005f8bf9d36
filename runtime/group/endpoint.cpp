#include "runtime/group/endpoint.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "compiler/base/hash.hpp"
#include "runtime/base/limits.hpp"
#include "runtime/engine/trace.hpp"
#include "runtime/transport/verbs/verbs_link.hpp"

namespace tutti::runtime {
namespace {

/// The NUMA node that the process runs on, if it is bound to some CPUs.
int own_numa_node() {
  cpu_set_t allowed;
  unsigned node = 0;
  const bool bound =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) < get_nprocs();
  return bound && getcpu(nullptr, &node) == 0 ? static_cast<int>(node) : -1;
}

Contact make_contact(const Settings& settings) {
  Contact contact{.id = random_word() | 1, .secret = {random_word(), random_word()}, .machine = machine_id()};
  contact.host = compiler::Hash{}.add(contact.machine).add(settings.host).value();
  contact.numa_node = own_numa_node();
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  fmt::format_to_n(contact.description.data(), contact.description.size(), "pid {} on {}", getpid(),
                   name.data());
  return contact;
}

}  // namespace

Endpoint::Endpoint(Settings settings, Options options)
    : settings_(std::move(settings)),
      options_(std::move(options)),
      trace_file_(open_trace_file(settings_)),
      contact_(make_contact(settings_)),
      control_(contact_, doorbell(), neighbors_),
      poller_(doorbell(), options_.on_idle, settings_) {}

Devices& Endpoint::devices(std::span<const Contact> job) {
  const std::lock_guard lock(mutex_);
  if (!devices_ && !why_no_device_) {
    // What is found now holds for good, and libibverbs takes a moment without descriptors for no device.
    require_spare_descriptors(4, "to look for RDMA devices");
    try {
      devices_ = find_devices(settings_, options_.verbs, contact_, job);
    } catch (const Declined& reason) {
      why_no_device_ = reason;
    }
  }
  if (why_no_device_) throw Declined(*why_no_device_);
  return *devices_;
}

void Endpoint::warn_once(const std::string& topic, std::string_view message) {
  const std::lock_guard lock(mutex_);
  if (warned_.insert(topic).second) settings_.log(LogLevel::warn, message);
}

}  // namespace tutti::runtime
