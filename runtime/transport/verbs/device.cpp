#include "runtime/transport/verbs/device.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "runtime/base/stable_memory.hpp"
#include "runtime/transport/verbs/device_list.hpp"

namespace tutti::runtime {
namespace {

/// Of the limit on locked memory, rings may grow to a quarter, stable memory may take half, and scratch an
/// eighth. The rest is for the device's queues and for links that come later, which can't do without.
constexpr std::size_t ring_share = 4;
constexpr std::size_t stable_share = 2;
constexpr std::size_t scratch_share = 8;
/// With a rank on every CPU, all their rings take at most this share of the host's memory.
constexpr std::size_t memory_share = 16;

std::size_t ring_budget(const Settings& settings, Verbs& verbs) {
  if (settings.verbs.ring_budget) return *settings.verbs.ring_budget;
  const auto memory_per_cpu = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) /
                                                       sysconf(_SC_NPROCESSORS_ONLN));
  return std::min(verbs.lock_limit().value_or(SIZE_MAX) / ring_share, memory_per_cpu / memory_share);
}

void stop_blocking(int descriptor) { fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK); }

/// Shares ownership of the device, which must outlive its regions.
struct HeldRegion {
  std::shared_ptr<Device> device;
  std::unique_ptr<std::atomic<std::size_t>, Uncounter> counted;
  RegionHandle region;
};

}  // namespace

Device::Device(Settings settings, std::shared_ptr<Verbs> verbs, PortSurvey port)
    : settings_(std::move(settings)),
      verbs_(std::move(verbs)),
      port_(std::move(port)),
      budget_(ring_budget(settings_, *verbs_)) {
  const DeviceList list(*verbs_);
  errno = ENODEV;
  for (ibv_device* device : list.devices()) {
    if (port_.device == device->name) context_ = ContextHandle{verbs_->open_device(device), {verbs_.get()}};
  }
  if (!context_) throw failure("can't open the device", errno, 0);
  domain_ = DomainHandle{verbs_->alloc_pd(context()), {verbs_.get()}};
  if (!domain_) throw failure("can't allocate a protection domain", errno, 0);
  channel_ = ChannelHandle{verbs_->create_comp_channel(context()), {verbs_.get()}};
  if (!channel_) throw failure("can't create a completion channel", errno, 0);
  stop_blocking(context_->async_fd);
  stop_blocking(channel_->fd);
}

Error Device::failure(std::string_view what, int error, std::size_t bytes) const {
  Error plain = system_failure(fmt::format("{} on {}", what, port_.device), error);
  const std::optional<std::size_t> limit = verbs_->lock_limit();
  if ((error != ENOMEM && error != EPERM) || !limit) return plain;
  return {Cause::resource,
          fmt::format("{}. The limit on locked memory is {} KiB, and this process needs at least {} KiB. "
                      "Raise it with `ulimit -l unlimited` (memlock in /etc/security/limits.conf, "
                      "LimitMEMLOCK under systemd), or set TUTTI_TRANSPORT=shm,tcp",
                      plain.what(), *limit >> 10, (verbs_->pinned_bytes() + bytes + 1023) >> 10)};
}

/// Relaxed ordering is safe because every write has an immediate, and nothing is read or written again before
/// that has completed. Devices that lack it ignore the flag.
RegionHandle Device::register_memory(const std::byte* data, std::size_t bytes, Access access) {
  unsigned flags = access == Access::read_here ? 0 : IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  if (settings_.verbs.relaxed_ordering) flags |= IBV_ACCESS_RELAXED_ORDERING;
  return {verbs_->reg_mr(domain(), const_cast<std::byte*>(data), bytes, flags), {verbs_.get()}};
}

PinnedBuffer Device::pin(std::size_t bytes, Access access) {
  const std::size_t page = verbs_->page_bytes();
  bytes = (bytes + page - 1) / page * page;
  PinnedBuffer buffer;
  buffer.memory = Mapping{bytes};
  // An untouched page that is pinned only for reading could be the shared page of zeros.
  if (access == Access::read_here) std::fill_n(buffer.memory.data(), bytes, std::byte{0});
  buffer.region = register_memory(buffer.memory.data(), bytes, access);
  if (!buffer.region) throw failure("can't register memory", errno, bytes);
  verbs_->ring_bytes += bytes;
  buffer.counted = {&verbs_->ring_bytes, Uncounter{bytes}};
  return buffer;
}

std::size_t Device::budget_left() const { return budget_ - std::min(budget_, verbs_->ring_bytes.load()); }

std::shared_ptr<ibv_mr> Device::find_stable(std::span<const std::byte> memory, Access access, bool scratch) {
  const auto make = [this, access, scratch](std::byte* data, std::size_t bytes) -> std::shared_ptr<void> {
    std::atomic<std::size_t>& count = scratch ? verbs_->scratch_bytes : verbs_->stable_bytes;
    const std::size_t limit = verbs_->lock_limit().value_or(SIZE_MAX);
    const bool fits = count + bytes <= limit / (scratch ? scratch_share : stable_share);
    if (RegionHandle region = fits ? register_memory(data, bytes, access) : RegionHandle{}) {
      count += bytes;
      const auto held = std::make_shared<HeldRegion>(
          HeldRegion{shared_from_this(), {&count, Uncounter{bytes}}, std::move(region)});
      return {held, held->region.get()};
    }
    if (scratch || warned_.exchange(true)) return nullptr;
    constexpr std::string_view what = "a buffer is copied, since it can't stay registered";
    settings_.log(
        LogLevel::warn,
        fits ? failure(what, errno, bytes).what()
             : fmt::format("{}: stable memory may take half of the limit on locked memory, which is {} KiB. "
                           "Raise it with `ulimit -l unlimited`",
                           what, limit >> 10));
    return nullptr;
  };
  return std::static_pointer_cast<ibv_mr>(
      StableMemory::find(this, memory.data(), memory.size(), access == Access::written_by_peer, make));
}

void Device::consume_completion_events() {
  for (ibv_cq* queue = nullptr; verbs_->get_cq_event(channel(), &queue) == 0;)
    verbs_->ack_cq_events(queue, 1);
}

std::string Device::fatal_event(const ibv_qp* pair, const ibv_cq* queue) {
  const std::lock_guard lock(mutex_);
  for (ibv_async_event event{}; verbs_->get_async_event(context(), &event) == 0;
       verbs_->ack_async_event(&event)) {
    const char* text = ibv_event_type_str(event.event_type);
    switch (event.event_type) {
      case IBV_EVENT_QP_FATAL:
      case IBV_EVENT_QP_REQ_ERR:
      case IBV_EVENT_QP_ACCESS_ERR: fatal_events_.try_emplace(event.element.qp, text); break;
      case IBV_EVENT_CQ_ERR: fatal_events_.try_emplace(event.element.cq, text); break;
      case IBV_EVENT_DEVICE_FATAL: fatal_events_.try_emplace(nullptr, text); break;
      case IBV_EVENT_PORT_ERR:
        if (event.element.port_num == port_.port)
          settings_.log(LogLevel::warn, fmt::format("{} port {} is down", port_.device, port_.port));
        break;
      default: break;
    }
  }
  for (const void* object : std::initializer_list<const void*>{nullptr, pair, queue}) {
    if (const auto event = fatal_events_.find(object); event != fatal_events_.end()) return event->second;
  }
  return {};
}

void Device::forget(const void* object) {
  const std::lock_guard lock(mutex_);
  if (object != nullptr) fatal_events_.erase(object);
}

}  // namespace tutti::runtime
