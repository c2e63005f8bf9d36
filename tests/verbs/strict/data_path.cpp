// Posting, moving and completing work. Only RDMA writes exist, since Tutti posts nothing else.
#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "tests/verbs/strict/objects.hpp"

// The linker sets these to the bounds of the executable's code.
extern "C" const char __executable_start, etext;

namespace tutti::testing::strict {
namespace {

constexpr int poison = 0xdb;

World& world_of(ibv_context* context) { return *static_cast<Context*>(context)->machine->world; }
CompletionQueue& queue_of(ibv_cq* queue) { return *static_cast<CompletionQueue*>(queue); }

/// Null unless the range lies in a region of the queue pair's domain.
Region* find_region(const std::map<std::uint32_t, Region*>& keys, std::uint32_t key, const QueuePair& pair,
                    std::uint64_t address, std::uint64_t bytes) {
  const auto found = keys.find(key);
  if (found == keys.end() || found->second->pd != pair.pd) return nullptr;
  const std::uint64_t offset = address - reinterpret_cast<std::uintptr_t>(found->second->addr);
  return offset <= found->second->length && bytes <= found->second->length - offset ? found->second : nullptr;
}

std::byte* pages_at(Region& region, std::uint64_t address) {
  std::byte* start =
      region.old_pages.empty() ? static_cast<std::byte*>(region.addr) : region.old_pages.data();
  return start + (address - reinterpret_cast<std::uintptr_t>(region.addr));
}

/// Calls `visit(offset, bytes)` on each run of a request's data, as it is now.
template <class Visit>
void for_each_source(const Send& send, Visit visit) {
  std::uint32_t offset = 0;
  for (int i = 0; i < send.request.num_sge; offset += send.sources[i++].length) {
    const std::byte* data = send.regions[i] == nullptr ? send.inlined.data() + offset
                                                       : pages_at(*send.regions[i], send.sources[i].addr);
    visit(offset, std::string_view{reinterpret_cast<const char*>(data), send.sources[i].length});
  }
}

std::size_t hash_source(const Send& send) {
  std::size_t hash = 0;
  for_each_source(send,
                  [&](std::uint32_t, std::string_view run) { hash ^= std::hash<std::string_view>{}(run); });
  return hash;
}

/// Copies the request's bytes between these offsets.
void place(const Send& send, std::byte* target, std::uint32_t from, std::uint32_t to) {
  for_each_source(send, [&](std::uint32_t offset, std::string_view run) {
    const std::uint32_t begin = std::max(from, offset);
    const std::uint32_t end = std::min<std::uint32_t>(to, offset + run.size());
    if (begin < end) std::memcpy(target + begin, run.data() + (begin - offset), end - begin);
  });
}

Completion completion_for(const QueuePair& pair, std::uint64_t id, ibv_wc_status status) {
  Completion completion;
  std::memset(&completion.entry, poison, sizeof completion.entry);
  completion.entry.wr_id = id;
  completion.entry.status = status;
  completion.entry.qp_num = pair.qp_num;
  return completion;
}

void complete(CompletionQueue& queue, const Completion& completion) {
  if (queue.entries.full()) {
    world_of(queue.context).violate("a completion queue overran");
    return;
  }
  queue.entries.push_back(completion);
  static_cast<Context*>(queue.context)->machine->idle_sleeps = 0;
  if (!std::exchange(queue.armed, false)) return;
  auto& channel = *static_cast<Channel*>(queue.channel);
  channel.events.push_back(&queue);
  eventfd_write(channel.fd, 1);
}

/// Ends the oldest request.
void retire(QueuePair& pair, ibv_wc_status status) {
  const Send& send = pair.sends.front();
  for (Region* region : send.regions) {
    if (region != nullptr) --region->readers;
  }
  if (status != IBV_WC_SUCCESS || (send.request.send_flags & IBV_SEND_SIGNALED) != 0) {
    Completion completion = completion_for(pair, send.request.wr_id, status);
    if (status == IBV_WC_SUCCESS) completion.entry.opcode = IBV_WC_RDMA_WRITE;
    completion.sender = &pair;
    completion.frees_up_to = send.number;
    complete(queue_of(pair.send_cq), completion);
  }
  pair.sends.pop_front();
  if (pair.delivered != 0) --pair.delivered;
}

void acknowledge(QueuePair& pair) {
  const Send& send = pair.sends.front();
  if (hash_source(send) != send.source_hash)
    world_of(pair.context).violate("a source changed before its completion");
  retire(pair, IBV_WC_SUCCESS);
}

/// Fails the oldest request that has not been delivered.
bool fail(QueuePair& pair, ibv_wc_status status, const char* rule) {
  if (rule != nullptr) world_of(pair.context).violate(rule);
  while (pair.delivered != 0) acknowledge(pair);
  retire(pair, status);
  flush(pair);
  return true;
}

void notify(QueuePair& peer, const Send& send) {
  Completion completion = completion_for(peer, peer.receives.front(), IBV_WC_SUCCESS);
  completion.entry.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
  completion.entry.wc_flags = IBV_WC_WITH_IMM;
  completion.entry.imm_data = send.request.imm_data;
  completion.entry.byte_len = send.length;
  peer.receives.pop_front();
  complete(queue_of(peer.recv_cq), completion);
}

/// Places some of the bytes of the oldest request that has not been delivered, or delivers its immediate.
/// False if it is stuck.
bool deliver(QueuePair& pair) {
  World& world = world_of(pair.context);
  Send& send = pair.sends[pair.delivered];
  if (send.lost && send.number == pair.posted) return false;
  const PortSpec& port = pair.port().spec;
  QueuePair* peer = destination_of(pair);
  const std::uint32_t packet = std::min(send.length, 128U << pair.attributes.path_mtu);
  if (peer == nullptr || packet > std::min(port.longest_packet, peer->port().spec.longest_packet))
    return port.reports_loss && fail(pair, IBV_WC_RETRY_EXC_ERR, nullptr);
  if (send.length > std::min(port.max_message_bytes, peer->port().spec.max_message_bytes))
    return fail(pair, IBV_WC_LOC_LEN_ERR, "a message is longer than max_msg_sz");
  const auto& remote = send.request.wr.rdma;
  Region* target = find_region(peer->machine().by_rkey, remote.rkey, *peer, remote.remote_addr, send.length);
  if (target == nullptr || (target->access & peer->attributes.qp_access_flags & IBV_ACCESS_REMOTE_WRITE) == 0)
    return fail(pair, IBV_WC_REM_ACCESS_ERR, "a write has a wrong remote key, range or right");
  const bool has_immediate = send.request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  if (send.unplaced != 0) {
    if (!has_immediate && (target->access & IBV_ACCESS_RELAXED_ORDERING) != 0)
      world.violate("a write with relaxed ordering has no completion to order it");
    const std::uint32_t start = world.random() % 2 == 0 ? 0 : world.random() % send.unplaced;
    place(send, pages_at(*target, remote.remote_addr), start, send.unplaced);
    send.unplaced = start;
    return true;
  }
  if (has_immediate) {
    if (peer->receives.empty()) return fail(pair, IBV_WC_RNR_RETRY_EXC_ERR, "the peer had no receive posted");
    notify(*peer, send);
  }
  send.due = world.clock.next();
  pair.bytes_in_flight -= send.length;
  ++pair.delivered;
  return true;
}

/// Delivers or acknowledges a little. Acknowledgements lag at random. False if nothing is due.
bool step(QueuePair& pair) {
  World& world = world_of(pair.context);
  const bool can_acknowledge = pair.delivered != 0 && pair.sends.front().due <= world.clock.now;
  const bool can_deliver =
      pair.delivered != pair.sends.size() && pair.sends[pair.delivered].due <= world.clock.now;
  if (can_deliver && (!can_acknowledge || world.random() % 2 == 0) && deliver(pair)) return true;
  if (can_acknowledge) acknowledge(pair);
  return can_acknowledge;
}

QueuePair* peer_of(const QueuePair& pair) {
  const World& world = world_of(pair.context);
  const auto found = world.pairs.find(pair.attributes.dest_qp_num);
  return found == world.pairs.end() ? nullptr : found->second;
}

/// Takes a random number of steps, and goes on while either end may be asleep waiting for them.
void run(QueuePair& pair, unsigned most_steps) {
  const QueuePair* peer = peer_of(pair);
  const auto awaited = [&] {
    return queue_of(pair.send_cq).armed || (peer != nullptr && queue_of(peer->recv_cq).armed);
  };
  if (pair.sends.empty() || pair.machine().halted || (peer != nullptr && peer->machine().halted)) return;
  auto steps = static_cast<int>(world_of(pair.context).random() % (most_steps + 1));
  while ((steps-- > 0 || awaited()) && step(pair)) continue;
}

/// Fills in the source, or returns the rule that the request breaks.
const char* take_source(QueuePair& pair, Send& send) {
  const ibv_send_wr& request = send.request;
  if (static_cast<std::uint32_t>(request.num_sge) > pair.cap.max_send_sge) return "too many scatter entries";
  for (int i = 0; i < request.num_sge; ++i) {
    const ibv_sge& source = send.sources[i] = request.sg_list[i];
    if (source.length == 0) return "a scatter entry is empty";
    if ((request.send_flags & IBV_SEND_INLINE) != 0) {
      if (send.length + source.length > pair.cap.max_inline_data) return "too much inline data";
      std::memcpy(send.inlined.data() + send.length, reinterpret_cast<const void*>(source.addr),
                  source.length);
    } else {
      send.regions[i] = find_region(pair.machine().by_lkey, source.lkey, pair, source.addr, source.length);
      if (send.regions[i] == nullptr) return "a source has a wrong local key or range";
      ++send.regions[i]->readers;
    }
    send.length += source.length;
  }
  return nullptr;
}

int accept(QueuePair& pair, const ibv_send_wr& request) {
  Machine& machine = pair.machine();
  World& world = *machine.world;
  if (machine.refuse_at == machine.record.work_requests) {
    machine.refuse_at.reset();
    return ENOMEM;
  }
  if (pair.state != IBV_QPS_RTS && pair.state != IBV_QPS_ERR) return world.violate("a send before RTS");
  if (request.opcode != IBV_WR_RDMA_WRITE && request.opcode != IBV_WR_RDMA_WRITE_WITH_IMM)
    return world.violate("an opcode that this device lacks");
  if (pair.posted - pair.freed == pair.cap.max_send_wr) return world.violate("a send queue overflowed");
  Send send{.request = request};
  if (const char* rule = take_source(pair, send)) return world.violate(rule);
  send.source_hash = hash_source(send);
  send.unplaced = send.length;
  send.number = ++pair.posted;
  send.lost = machine.lose_at == machine.record.work_requests;
  send.due = world.clock.next();
  pair.sends.push_back(send);
  pair.bytes_in_flight += send.length;
  machine.idle_sleeps = 0;
  if (world.clock.running)
    machine.record.most_bytes_in_flight = std::max(machine.record.most_bytes_in_flight, pair.bytes_in_flight);

  ++machine.record.work_requests;
  machine.record.inlined += (request.send_flags & IBV_SEND_INLINE) != 0 ? 1 : 0;
  if ((request.send_flags & IBV_SEND_SIGNALED) != 0) {
    ++machine.record.signalled;
    pair.last_signalled = send.number;
  }
  if (send.number - pair.last_signalled == pair.cap.max_send_wr) world.violate("a full queue has no signal");
  return 0;
}

int post_send(ibv_qp* handle, ibv_send_wr* request, ibv_send_wr** refused) {
  auto& pair = *static_cast<QueuePair*>(handle);
  const std::lock_guard lock(world_of(pair.context).mutex);
  ++pair.machine().record.post_calls;
  int error = 0;
  const std::uint64_t before = pair.posted;
  while (request != nullptr && (error = accept(pair, *request)) == 0) request = request->next;
  const auto* caller = static_cast<const char*>(__builtin_return_address(0));
  if (caller < &__executable_start || caller >= &etext)
    pair.machine().record.posted_by_compiled_code += pair.posted - before;
  if (error != 0) *refused = request;
  if (pair.state == IBV_QPS_ERR) flush(pair);
  run(pair, 1);
  return error;
}

int post_recv(ibv_qp* handle, ibv_recv_wr* request, ibv_recv_wr** refused) {
  auto& pair = *static_cast<QueuePair*>(handle);
  World& world = world_of(pair.context);
  const std::lock_guard lock(world.mutex);
  for (; request != nullptr; request = request->next) {
    *refused = request;
    if (pair.state == IBV_QPS_RESET) return world.violate("a receive before INIT");
    if (pair.receives.full()) return world.violate("a receive queue overflowed");
    if (request->num_sge != 0) return world.violate("a receive has memory that no write would use");
    pair.receives.push_back(request->wr_id);
  }
  if (pair.state == IBV_QPS_ERR) flush(pair);
  return 0;
}

int poll_cq(ibv_cq* handle, int room, ibv_wc* entries) {
  CompletionQueue& queue = queue_of(handle);
  const std::lock_guard lock(world_of(queue.context).mutex);
  for (QueuePair* pair : queue.pairs) {
    run(*pair, 4);
    if (QueuePair* peer = peer_of(*pair)) run(*peer, 24);
  }
  int count = 0;
  if (!queue.entries.empty()) static_cast<Context*>(queue.context)->machine->idle_sleeps = 0;
  for (; count < room && !queue.entries.empty(); queue.entries.pop_front()) {
    const Completion& completion = queue.entries.front();
    if (completion.sender != nullptr) completion.sender->freed = completion.frees_up_to;
    entries[count++] = completion.entry;
  }
  return count;
}

int req_notify_cq(ibv_cq* handle, int /*solicited_only*/) {
  World& world = world_of(handle->context);
  const std::lock_guard lock(world.mutex);
  if (handle->channel == nullptr) return world.violate("a completion queue without a channel is armed");
  queue_of(handle).armed = true;
  return 0;
}

}  // namespace

void flush(QueuePair& pair) {
  pair.state = IBV_QPS_ERR;
  while (!pair.sends.empty()) retire(pair, IBV_WC_WR_FLUSH_ERR);
  for (; !pair.receives.empty(); pair.receives.pop_front())
    complete(queue_of(pair.recv_cq), completion_for(pair, pair.receives.front(), IBV_WC_WR_FLUSH_ERR));
}

void run_all_due(QueuePair& pair) {
  while (step(pair)) continue;
}

ibv_context_ops data_path() {
  return {.poll_cq = poll_cq, .req_notify_cq = req_notify_cq, .post_send = post_send, .post_recv = post_recv};
}

}  // namespace tutti::testing::strict
