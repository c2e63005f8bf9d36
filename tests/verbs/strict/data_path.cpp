// Posting, moving and completing work. Only RDMA writes exist, since Tutti posts nothing else.
#include <sys/eventfd.h>

#include <cstring>
#include <string_view>

#include "tests/verbs/strict/objects.hpp"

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

const std::byte* source_of(const Send& send) {
  return send.region == nullptr ? send.inlined.data() : pages_at(*send.region, send.source.addr);
}

std::size_t hash_source(const Send& send) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(source_of(send)), send.source.length});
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
  if (!std::exchange(queue.armed, false)) return;
  auto& channel = *static_cast<Channel*>(queue.channel);
  channel.events.push_back(&queue);
  eventfd_write(channel.fd, 1);
}

/// Ends the oldest request.
void retire(QueuePair& pair, ibv_wc_status status) {
  const Send& send = pair.sends.front();
  if (send.region != nullptr) --send.region->readers;
  if (status != IBV_WC_SUCCESS || (send.request.send_flags & IBV_SEND_SIGNALED) != 0) {
    Completion completion = completion_for(pair, send.request.wr_id, status);
    if (status == IBV_WC_SUCCESS) completion.entry.opcode = IBV_WC_RDMA_WRITE;
    completion.sender = &pair;
    completion.frees_up_to = send.number;
    complete(queue_of(pair.send_cq), completion);
  }
  pair.sends.pop_front();
}

void fail(QueuePair& pair, ibv_wc_status status, const char* rule) {
  if (rule != nullptr) world_of(pair.context).violate(rule);
  retire(pair, status);
  flush(pair);
}

void notify(QueuePair& peer, const Send& send) {
  Completion completion = completion_for(peer, peer.receives.front(), IBV_WC_SUCCESS);
  completion.entry.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
  completion.entry.wc_flags = IBV_WC_WITH_IMM;
  completion.entry.imm_data = send.request.imm_data;
  completion.entry.byte_len = send.source.length;
  peer.receives.pop_front();
  complete(queue_of(peer.recv_cq), completion);
}

/// Places some of the oldest request's bytes, or delivers its immediate, or acknowledges it.
void step(QueuePair& pair) {
  World& world = world_of(pair.context);
  Send& send = pair.sends.front();
  if (send.delivered) {
    if (hash_source(send) != send.source_hash) world.violate("a source changed before its completion");
    return retire(pair, IBV_WC_SUCCESS);
  }
  QueuePair* peer = destination_of(pair);
  if (peer == nullptr) return fail(pair, IBV_WC_RETRY_EXC_ERR, nullptr);
  if (send.source.length > std::min(pair.port().spec.max_message_bytes, peer->port().spec.max_message_bytes))
    return fail(pair, IBV_WC_LOC_LEN_ERR, "a message is longer than max_msg_sz");
  const auto& remote = send.request.wr.rdma;
  Region* target =
      find_region(peer->machine().by_rkey, remote.rkey, *peer, remote.remote_addr, send.source.length);
  if (target == nullptr || (target->access & peer->attributes.qp_access_flags & IBV_ACCESS_REMOTE_WRITE) == 0)
    return fail(pair, IBV_WC_REM_ACCESS_ERR, "a write has a wrong remote key, range or right");
  if (send.unplaced != 0) {
    const std::uint32_t start = world.random() % 2 == 0 ? 0 : world.random() % send.unplaced;
    std::memcpy(pages_at(*target, remote.remote_addr) + start, source_of(send) + start,
                send.unplaced - start);
    send.unplaced = start;
    return;
  }
  if (send.request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
    if (peer->receives.empty()) return fail(pair, IBV_WC_RNR_RETRY_EXC_ERR, "the peer had no receive posted");
    notify(*peer, send);
  }
  send.delivered = true;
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
  for (auto steps = static_cast<int>(world_of(pair.context).random() % (most_steps + 1));
       !pair.sends.empty() && (steps > 0 || awaited()); --steps)
    step(pair);
}

/// Fills in the source, or returns the rule that the request breaks.
const char* take_source(QueuePair& pair, Send& send) {
  const ibv_send_wr& request = send.request;
  if (request.num_sge == 0) return nullptr;
  if (request.num_sge != 1 || pair.cap.max_send_sge == 0) return "too many scatter entries";
  send.source = *request.sg_list;
  if (send.source.length == 0) return "a scatter entry is empty";
  if ((request.send_flags & IBV_SEND_INLINE) != 0) {
    if (send.source.length > pair.cap.max_inline_data) return "too much inline data";
    std::memcpy(send.inlined.data(), reinterpret_cast<const void*>(send.source.addr), send.source.length);
    return nullptr;
  }
  send.region =
      find_region(pair.machine().by_lkey, send.source.lkey, pair, send.source.addr, send.source.length);
  if (send.region == nullptr) return "a source has a wrong local key or range";
  ++send.region->readers;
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
  send.unplaced = send.source.length;
  send.number = ++pair.posted;
  pair.sends.push_back(send);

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
  while (request != nullptr && (error = accept(pair, *request)) == 0) request = request->next;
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

ibv_context_ops data_path() {
  return {.poll_cq = poll_cq, .req_notify_cq = req_notify_cq, .post_send = post_send, .post_recv = post_recv};
}

}  // namespace tutti::testing::strict
