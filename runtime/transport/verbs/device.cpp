#include "runtime/transport/verbs/device.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "runtime/base/stable_memory.hpp"
#include "runtime/transport/verbs/device_list.hpp"

namespace tutti::runtime {
namespace {

constexpr std::size_t most_brief_bytes = std::size_t{256} << 20;

void stop_blocking(int descriptor) { fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK); }

/// Shares ownership of the device, which must outlive its regions.
struct HeldRegion {
  std::shared_ptr<Device> device;
  RegionHandle region;
};

}  // namespace

Device::Device(Settings settings, std::shared_ptr<Verbs> verbs, PortSurvey port)
    : settings_(std::move(settings)),
      verbs_(std::move(verbs)),
      port_(std::move(port)),
      brief_budget_(std::min(verbs_->lock_limit().value_or(SIZE_MAX) / 2, most_brief_bytes)) {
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

RegionHandle Device::register_memory(const std::byte* data, std::size_t bytes, Access access) {
  const unsigned flags = access == Access::read_here ? 0 : IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  return {verbs_->reg_mr(domain(), const_cast<std::byte*>(data), bytes, flags), {verbs_.get()}};
}

PinnedBuffer Device::pin(std::size_t bytes, Access access) {
  PinnedBuffer buffer{Mapping{bytes}, {}};
  // An untouched page that is pinned only for reading could be the shared page of zeros.
  std::fill_n(buffer.memory.data(), bytes, std::byte{0});
  buffer.region = register_memory(buffer.memory.data(), bytes, access);
  if (!buffer.region) throw failure("can't register memory", errno, bytes);
  return buffer;
}

std::shared_ptr<ibv_mr> Device::find_stable(std::span<const std::byte> memory, Access access) {
  const auto make = [this, access](std::byte* data, std::size_t bytes) -> std::shared_ptr<void> {
    RegionHandle region = register_memory(data, bytes, access);
    if (region) {
      const auto held = std::make_shared<HeldRegion>(HeldRegion{shared_from_this(), std::move(region)});
      return {held, held->region.get()};
    }
    const Error error = failure("a buffer goes piece by piece, since it can't stay registered", errno, bytes);
    if (!warned_.exchange(true)) settings_.log(LogLevel::warn, error.what());
    return nullptr;
  };
  return std::static_pointer_cast<ibv_mr>(
      StableMemory::find(this, memory.data(), memory.size(), access == Access::written_by_peer, make));
}

std::shared_ptr<ibv_mr> Device::register_briefly(std::span<const std::byte> memory, Access access) {
  const std::size_t bytes = memory.size();
  RegionHandle region;
  if (verbs_->brief_bytes.fetch_add(bytes) + bytes <= brief_budget_)
    region = register_memory(memory.data(), bytes, access);
  if (!region) {
    verbs_->brief_bytes -= bytes;
    return nullptr;
  }
  return {region.release(), [this, bytes](ibv_mr* done) {
            verbs_->dereg_mr(done);
            verbs_->brief_bytes -= bytes;
          }};
}

void Device::reserve_staging(std::size_t chunks) {
  const std::lock_guard lock(mutex_);
  try {
    for (; reserved_chunks_ < chunks; ++reserved_chunks_) {
      for (const Access access : {Access::read_here, Access::written_by_peer}) {
        free_staging_[static_cast<std::size_t>(access)].push_back(pin(settings_.chunk_bytes, access));
      }
    }
  } catch (const Error& error) {
    if (error.cause() != Cause::resource) throw;
    throw failure("can't register staging for long messages", ENOMEM,
                  2 * (chunks - reserved_chunks_) * settings_.chunk_bytes);
  }
}

PinnedBuffer Device::take_staging(Access access) {
  const std::lock_guard lock(mutex_);
  std::vector<PinnedBuffer>& pool = free_staging_[static_cast<std::size_t>(access)];
  // Only when several groups stream at once. None may wait for another, which may be held up for good.
  if (pool.empty()) return pin(settings_.chunk_bytes, access);
  PinnedBuffer chunk = std::move(pool.back());
  pool.pop_back();
  return chunk;
}

void Device::give_staging(PinnedBuffer chunk, Access access) {
  const std::lock_guard lock(mutex_);
  free_staging_[static_cast<std::size_t>(access)].push_back(std::move(chunk));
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
