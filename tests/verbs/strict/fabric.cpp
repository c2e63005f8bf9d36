// Making and releasing the strict device's objects, and the faults that tests inject.
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <list>

#include "tests/verbs/strict/objects.hpp"

namespace tutti::testing::strict {
namespace {

const auto real_page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));

/// As on mlx5, queues are pinned too.
constexpr std::size_t completion_bytes = 64;
constexpr std::size_t queue_pair_bytes = 12 << 10;

std::span<std::byte> pages_of(void* data, std::size_t bytes) {
  const std::size_t before = reinterpret_cast<std::uintptr_t>(data) % real_page_bytes;
  return {static_cast<std::byte*>(data) - before,
          (before + bytes + real_page_bytes - 1) / real_page_bytes * real_page_bytes};
}

bool is_mapped(std::span<std::byte> pages) { return msync(pages.data(), pages.size(), MS_ASYNC) == 0; }

std::size_t overlap(const Region& region, std::span<const std::byte> memory) {
  const auto* start = static_cast<const std::byte*>(region.addr);
  const std::byte* from = std::max(start, memory.data());
  return std::max(from, std::min(start + region.length, memory.data() + memory.size())) - from;
}

runtime::Descriptor make_event_file() {
  return runtime::Descriptor::checked(eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE), "can't make an event file");
}

std::nullptr_t refuse(int error) {
  errno = error;
  return nullptr;
}

Port make_port(const PortSpec& spec, std::uint16_t number) {
  Port port{spec, spec.ethernet ? std::uint16_t{0} : number, {}};
  for (const Gid& text : spec.gids) {
    ibv_gid& gid = port.gids.emplace_back();
    if (inet_pton(AF_INET6, text.address.c_str(), gid.raw) != 1) continue;
    gid.raw[14] = static_cast<std::uint8_t>(number >> 8);
    gid.raw[15] = static_cast<std::uint8_t>(number);
  }
  return port;
}

class StrictHost final : public Host {
 public:
  StrictHost(const std::shared_ptr<World>& world, const HostSpec& spec)
      : world_(*world),
        machine_{.world = world, .slow_address_lookups = spec.slow_address_lookups},
        lock_limit_(spec.lock_limit),
        page_bytes_(spec.page_bytes) {
    const auto lock = hold();
    for (const DeviceSpec& given : spec.devices) {
      Device& device = devices_.emplace_back();
      given.name.copy(device.name, sizeof device.name - 1);
      device.numa_node = given.numa_node;
      device.transport_type = given.transport;
      device.inline_bytes = std::min(given.inline_bytes, most_inline_bytes);
      for (const PortSpec& port : given.ports) device.ports.push_back(make_port(port, ++world_.last_port));
      list_.push_back(&device);
    }
    list_.push_back(nullptr);
  }

  ibv_device** get_device_list(int* count) override {
    *count = static_cast<int>(devices_.size());
    return list_.data();
  }
  void free_device_list(ibv_device** /*list*/) override {}

  ibv_context* open_device(ibv_device* device) override {
    const auto lock = hold();
    auto* context = make<Context>("a context");
    context->device = device;
    context->ops = data_path();
    context->machine = &machine_;
    context->file = make_event_file();
    context->async_fd = context->file.get();
    return context;
  }
  int close_device(ibv_context* handle) override {
    const auto lock = hold();
    auto* context = static_cast<Context*>(handle);
    if (context->unacknowledged != 0) world_.violate("an asynchronous event was not acknowledged");
    return release(context);
  }

  int query_device(ibv_context* context, ibv_device_attr* attributes) override {
    *attributes = {.max_sge = most_scatter_entries,
                   .max_cqe = 32767,
                   .phys_port_cnt = static_cast<std::uint8_t>(ports_of(context).size())};
    return 0;
  }
  int query_port(ibv_context* context, std::uint8_t number, ibv_port_attr* attributes) override {
    const Port& port = ports_of(context).at(number - 1);
    const PortSpec& spec = port.spec;
    *attributes = {.state = spec.state,
                   .max_mtu = IBV_MTU_4096,
                   .active_mtu = spec.mtu,
                   .gid_tbl_len = static_cast<int>(spec.gids.size()),
                   .max_msg_sz = spec.max_message_bytes,
                   .pkey_tbl_len = static_cast<std::uint16_t>(spec.pkeys.size()),
                   .lid = port.lid,
                   .active_width = 2,
                   .active_speed = spec.speed};
    attributes->link_layer = spec.ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
    attributes->flags = spec.needs_global_route ? IBV_QPF_GRH_REQUIRED : 0;
    return 0;
  }
  int query_gid_ex(ibv_context* context, std::uint32_t number, std::uint32_t index,
                   ibv_gid_entry* entry) override {
    const Port& port = ports_of(context).at(number - 1);
    if (port.spec.gids.at(index).address.empty()) return ENODATA;
    *entry = {port.gids[index], index, number, port.spec.gids[index].type, 0};
    return 0;
  }
  int query_pkey(ibv_context* context, std::uint8_t number, int index, __be16* pkey) override {
    *pkey = htons(ports_of(context).at(number - 1).spec.pkeys.at(index));
    return 0;
  }

  int get_async_event(ibv_context* handle, ibv_async_event* event) override {
    const auto lock = hold();
    auto& context = *static_cast<Context*>(handle);
    if (context.events.empty()) return nothing_to_read(context.async_fd);
    *event = context.events.front();
    context.events.pop_front();
    reading_ = &context;
    ++context.unacknowledged;
    return 0;
  }
  void ack_async_event(ibv_async_event* /*event*/) override {
    const auto lock = hold();
    --reading_->unacknowledged;
  }

  ibv_pd* alloc_pd(ibv_context* context) override {
    const auto lock = hold();
    return make_in<Domain>(context, "a protection domain");
  }
  int dealloc_pd(ibv_pd* domain) override {
    const auto lock = hold();
    return release(static_cast<Domain*>(domain));
  }

  ibv_mr* reg_mr(ibv_pd* domain, void* data, std::size_t bytes, unsigned access) override {
    const auto lock = hold();
    if (bytes == 0 || !is_mapped(pages_of(data, bytes)))
      return refuse(world_.violate("no memory to register"));
    const unsigned rights = access & ~IBV_ACCESS_RELAXED_ORDERING;
    if (rights != 0 && rights != (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE))
      return refuse(world_.violate("a region has too many rights, or too few for a remote write"));
    if (!pin(pages_of(data, bytes).size())) return refuse(ENOMEM);
    auto* region = make_in<Region>(domain->context, "a memory region");
    region->pd = adopt<Domain>(domain, +1);
    region->addr = data;
    region->length = bytes;
    region->access = access;
    machine_.by_lkey[region->lkey = ++world_.last_number] = region;
    machine_.by_rkey[region->rkey = ++world_.last_number] = region;
    ++machine_.record.registrations;
    machine_.record.relaxed_registrations += rights != access ? 1 : 0;
    return region;
  }
  int dereg_mr(ibv_mr* handle) override {
    const auto lock = hold();
    auto* region = static_cast<Region*>(handle);
    if (region->readers != 0) return world_.violate("a region was released before its requests completed");
    const std::span pages = pages_of(region->addr, region->length);
    if (!is_mapped(pages)) world_.violate("a region outlived its memory");
    unpin(pages.size());
    machine_.by_lkey.erase(region->lkey);
    machine_.by_rkey.erase(region->rkey);
    adopt<Domain>(region->pd, -1);
    return release(region);
  }

  ibv_comp_channel* create_comp_channel(ibv_context* context) override {
    const auto lock = hold();
    auto* channel = make_in<Channel>(context, "a completion channel");
    channel->file = make_event_file();
    channel->fd = channel->file.get();
    return channel;
  }
  int destroy_comp_channel(ibv_comp_channel* channel) override {
    const auto lock = hold();
    return release(static_cast<Channel*>(channel));
  }

  ibv_cq* create_cq(ibv_context* context, int entries, ibv_comp_channel* channel) override {
    const auto lock = hold();
    if (!pin(entries * completion_bytes)) return refuse(ENOMEM);
    ++machine_.record.completion_queues;
    auto* queue = make_in<CompletionQueue>(context, "a completion queue");
    queue->channel = adopt<Channel>(channel, +1);
    queue->entries.set_capacity(queue->cqe = entries);
    return queue;
  }
  int destroy_cq(ibv_cq* handle) override {
    auto lock = hold();
    auto* queue = static_cast<CompletionQueue*>(handle);
    // libibverbs waits too, and for ever.
    if (!acknowledged_.wait_for(lock, std::chrono::seconds{10}, [&] { return queue->unacknowledged == 0; }))
      world_.violate("a completion event was not acknowledged");
    Channel& channel = *adopt<Channel>(queue->channel, -1);
    while (take_event(channel, std::find(channel.events.begin(), channel.events.end(), queue))) continue;
    drop_events(queue->context, queue);
    unpin(queue->cqe * completion_bytes);
    return release(queue);
  }
  int get_cq_event(ibv_comp_channel* handle, ibv_cq** queue) override {
    const auto lock = hold();
    auto& channel = *static_cast<Channel*>(handle);
    if (channel.events.empty()) note_sleep(machine_);
    if (channel.events.empty()) return nothing_to_read(channel.fd);
    ++channel.events.front()->unacknowledged;
    *queue = channel.events.front();
    take_event(channel, channel.events.begin());
    return 0;
  }
  void ack_cq_events(ibv_cq* queue, unsigned count) override {
    const auto lock = hold();
    static_cast<CompletionQueue*>(queue)->unacknowledged -= static_cast<int>(count);
    acknowledged_.notify_all();
  }

  ibv_qp* create_qp(ibv_pd* domain, ibv_qp_init_attr* given) override {
    const auto lock = hold();
    if (given->qp_type != IBV_QPT_RC || given->srq != nullptr || given->send_cq != given->recv_cq ||
        given->cap.max_send_sge > most_scatter_entries)
      return refuse(world_.violate("a kind of queue pair that this device lacks"));
    if (given->cap.max_inline_data > static_cast<Device*>(domain->context->device)->inline_bytes)
      return refuse(EINVAL);
    if (!pin(queue_pair_bytes)) return refuse(ENOMEM);
    auto* pair = make_in<QueuePair>(domain->context, "a queue pair");
    CompletionQueue& queue = *adopt<CompletionQueue>(given->send_cq, +1);
    pair->pd = adopt<Domain>(domain, +1);
    pair->send_cq = pair->recv_cq = &queue;
    pair->cap = given->cap;
    pair->sends.set_capacity(pair->cap.max_send_wr);
    pair->receives.set_capacity(pair->cap.max_recv_wr);
    queue.pairs.push_back(pair);
    queue.promised += pair->cap.max_send_wr + pair->cap.max_recv_wr;
    if (queue.promised > queue.entries.capacity()) world_.violate("a flush could overrun a completion queue");
    return world_.pairs[pair->qp_num = ++world_.last_number] = pair;
  }
  int modify_qp(ibv_qp* pair, ibv_qp_attr* attributes, int mask) override {
    const auto lock = hold();
    return modify(*static_cast<QueuePair*>(pair), *attributes, mask);
  }
  int destroy_qp(ibv_qp* handle) override {
    const auto lock = hold();
    auto* pair = static_cast<QueuePair*>(handle);
    CompletionQueue& queue = *adopt<CompletionQueue>(pair->send_cq, -1);
    const auto is_own = [&](const Completion& completion) { return completion.entry.qp_num == pair->qp_num; };
    if (pair->state == IBV_QPS_RTS || std::ranges::any_of(queue.entries, is_own))
      world_.violate("a queue pair was not drained");
    flush(*pair);
    queue.entries.erase(std::remove_if(queue.entries.begin(), queue.entries.end(), is_own),
                        queue.entries.end());
    std::erase(queue.pairs, pair);
    adopt<Domain>(pair->pd, -1);
    drop_events(pair->context, pair);
    world_.pairs.erase(pair->qp_num);
    unpin(queue_pair_bytes);
    return release(pair);
  }

  std::optional<std::size_t> lock_limit() override { return lock_limit_; }
  std::size_t pinned_bytes() override {
    const auto lock = hold();
    return machine_.pinned;
  }

  std::size_t page_bytes() override { return page_bytes_; }
  int numa_node(ibv_device* device) override { return static_cast<Device*>(device)->numa_node; }
  int numa_distance(int from, int to) override { return from == to ? 10 : from / 2 == to / 2 ? 12 : 32; }

  std::uint64_t count_trips(int hosts, const std::function<void()>& work) override {
    return strict::count_trips(machine_, hosts, work);
  }
  Record record() override {
    const auto lock = hold();
    return machine_.record;
  }
  std::size_t exposed_bytes(std::span<const std::byte> memory) override {
    const auto lock = hold();
    std::size_t bytes = 0;
    for (const auto& [key, region] : machine_.by_rkey)
      bytes += (region->access & IBV_ACCESS_REMOTE_WRITE) == 0 ? 0 : overlap(*region, memory);
    return bytes;
  }

  void unmap(std::span<const std::byte> memory) override {
    const auto lock = hold();
    for (const auto& [key, region] : machine_.by_rkey) {
      const auto* start = static_cast<const std::byte*>(region->addr);
      if (overlap(*region, memory) != 0) region->old_pages.assign(start, start + region->length);
    }
  }
  void raise(ibv_event_type type) override {
    const auto lock = hold();
    machine_.halted = true;
    for (const auto& [number, pair] : world_.pairs) {
      if (&pair->machine() != &machine_) continue;
      ibv_async_event event{.event_type = type};
      if (type == IBV_EVENT_CQ_ERR)
        event.element.cq = pair->send_cq;
      else if (type != IBV_EVENT_DEVICE_FATAL)
        event.element.qp = pair;
      static_cast<Context*>(pair->context)->events.push_back(event);
    }
  }
  void refuse_request_after(std::uint64_t accepted) override {
    const auto lock = hold();
    machine_.refuse_at = machine_.record.work_requests + accepted;
  }
  void lose_request_after(std::uint64_t accepted) override {
    const auto lock = hold();
    machine_.lose_at = machine_.record.work_requests + accepted;
  }
  void unplug() override {
    const auto lock = hold();
    machine_.unplugged = true;
  }

 private:
  std::unique_lock<std::mutex> hold() { return std::unique_lock{world_.mutex}; }

  static const std::vector<Port>& ports_of(ibv_context* context) {
    return static_cast<Device*>(context->device)->ports;
  }

  template <class Object>
  Object* make(const char* kind) {
    auto* object = new Object();
    world_.live[object] = kind;
    return object;
  }
  template <class Object>
  Object* make_in(ibv_context* context, const char* kind) {
    auto* object = make<Object>(kind);
    object->context = adopt<Context>(context, +1);
    return object;
  }
  template <class Object, class Handle>
  static Object* adopt(Handle* parent, int children) {
    auto* object = static_cast<Object*>(parent);
    object->children += children;
    return object;
  }
  template <class Object>
  int release(Object* object) {
    if constexpr (std::is_base_of_v<Parent, Object>) {
      if (object->children != 0)
        return world_.violate(world_.live[object] + std::string{" was released in use"});
    }
    if constexpr (!std::is_same_v<Object, Context>) adopt<Context>(object->context, -1);
    world_.live.erase(object);
    delete object;
    return 0;
  }

  [[nodiscard]] std::size_t in_pages(std::size_t bytes) const {
    return (bytes + page_bytes_ - 1) / page_bytes_ * page_bytes_;
  }
  void unpin(std::size_t bytes) { machine_.pinned -= in_pages(bytes); }
  bool pin(std::size_t bytes) {
    if (lock_limit_ && machine_.pinned + in_pages(bytes) > *lock_limit_) return false;
    machine_.pinned += in_pages(bytes);
    machine_.record.most_pinned_bytes = std::max(machine_.record.most_pinned_bytes, machine_.pinned);
    return true;
  }

  int nothing_to_read(int descriptor) {
    if ((fcntl(descriptor, F_GETFL) & O_NONBLOCK) == 0) world_.violate("a wait for an event could block");
    errno = EAGAIN;
    return -1;
  }

  static bool take_event(Channel& channel, const boost::circular_buffer<CompletionQueue*>::iterator& event) {
    if (event == channel.events.end()) return false;
    channel.events.erase(event);
    eventfd_t one = 0;
    return eventfd_read(channel.fd, &one) == 0;
  }

  static void drop_events(ibv_context* context, const void* object) {
    std::erase_if(static_cast<Context*>(context)->events,
                  [&](const ibv_async_event& event) { return event.element.qp == object; });
  }

  World& world_;
  Machine machine_;
  std::optional<std::size_t> lock_limit_;
  std::size_t page_bytes_;
  std::list<Device> devices_;
  std::vector<ibv_device*> list_;
  Context* reading_ = nullptr;
  std::condition_variable acknowledged_;
};

}  // namespace

int World::violate(const std::string& rule) {
  violations.insert(rule);
  return EINVAL;
}

Fabric::Fabric(std::uint32_t seed) : world_(std::make_shared<World>()) { world_->random.seed(seed); }

std::shared_ptr<Host> Fabric::add_host(const HostSpec& spec) {
  return std::make_shared<StrictHost>(world_, spec);
}

std::vector<std::string> Fabric::violations() const {
  const std::lock_guard lock(world_->mutex);
  std::set<std::string> all = world_->violations;
  for (const auto& [object, kind] : world_->live) all.insert(kind + std::string{" was never released"});
  return {all.begin(), all.end()};
}

}  // namespace tutti::testing::strict
