#include "runtime/transport/verbs/slot_link.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <cstring>
#include <system_error>

namespace tutti::runtime {
namespace {

using engine::Immediate;
using engine::WorkRequest;
namespace queue = engine::verbs;

static_assert(offsetof(WorkRequest, next) == offsetof(ibv_send_wr, next) &&
              offsetof(WorkRequest, sg_list) == offsetof(ibv_send_wr, sg_list) &&
              offsetof(WorkRequest, num_sge) == offsetof(ibv_send_wr, num_sge) &&
              offsetof(WorkRequest, opcode) == offsetof(ibv_send_wr, opcode) &&
              offsetof(WorkRequest, send_flags) == offsetof(ibv_send_wr, send_flags) &&
              offsetof(WorkRequest, immediate) == offsetof(ibv_send_wr, imm_data) &&
              offsetof(WorkRequest, remote_address) == offsetof(ibv_send_wr, wr.rdma.remote_addr) &&
              offsetof(WorkRequest, rkey) == offsetof(ibv_send_wr, wr.rdma.rkey) &&
              offsetof(WorkRequest, entry) >= sizeof(ibv_send_wr));
static_assert(sizeof(engine::ScatterEntry) == sizeof(ibv_sge) &&
              offsetof(engine::ScatterEntry, lkey) == offsetof(ibv_sge, lkey));
static_assert(engine::send_signaled == IBV_SEND_SIGNALED && engine::send_inline == IBV_SEND_INLINE);

constexpr std::uint32_t most_credits = 16;
/// Each returns at least half of the credits, so no more can be on their way.
constexpr std::uint32_t most_credit_messages = 2;
constexpr std::size_t stamp_offset = engine::header_bytes - sizeof(std::uint64_t);

std::uint64_t address_of(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

}  // namespace

SlotLink::SlotLink(std::shared_ptr<Device> device, int peer, std::uint32_t first_sequence)
    : Link(Transport::verbs, peer), device_(std::move(device)), first_request_(first_sequence) {
  credits = std::min(device_->settings().credits, most_credits);
  slot_bytes = device_->settings().verbs.slot_bytes;
  start_counting_at(first_sequence);
  in_ = device_->pin(grants_offset() + most_grants * sizeof(Grant), Access::written_by_peer);
  out_ = device_->pin(std::size_t{engine::send_depth} * slot_bytes, Access::read_here);
  pair_.emplace(*device_, engine::send_depth, credits + most_credit_messages + 2 * most_grants);
  in_slots = in_.memory.data();
  out_slots = out_.memory.data();
  verbs = {.requests = requests_.data(),
           .queued = first_sequence,
           .completed = first_sequence,
           .arrived = first_sequence,
           .returned = first_sequence,
           .return_at = std::max(1U, credits * 3 / 4),
           .slot_mask = credits - 1,
           .inline_bytes = pair_->inline_bytes(),
           .queue_pair = pair_->pair(),
           .post_send = reinterpret_cast<decltype(verbs.post_send)>(device_->context()->ops.post_send),
           .poll = [](engine::Port& port) { static_cast<SlotLink&>(port).poll(); },
           .return_credits = [](engine::Port& port) { static_cast<SlotLink&>(port).return_credits(); },
           .post_failed = [](engine::Port& port,
                             int error) { static_cast<SlotLink&>(port).note_fault("can't post", error); }};
}

void SlotLink::prepare_requests(std::uint64_t remote_address, std::uint32_t remote_key) {
  remote_address_ = remote_address;
  remote_key_ = remote_key;
  verbs.remote_slots = remote_address + stamp_offset;
  for (std::size_t i = 0; i < requests_.size(); ++i) {
    WorkRequest& request = requests_[i];
    request.sg_list = &request.entry;
    request.num_sge = 1;
    request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request.rkey = remote_key;
    request.entry = {address_of(out_slots + i * slot_bytes + stamp_offset), 0, out_.region->lkey};
  }
}

bool SlotLink::connect(Handshake& handshake) {
  if (stage_ == Stage::fresh) {
    Packet offer;
    offer.put(address_of(in_slots)).put(in_.region->rkey);
    pair_->describe(offer);
    handshake.send(std::move(offer));
    stage_ = Stage::offered;
  }
  if (stage_ == Stage::offered) {
    std::optional<Packet> offer = handshake.receive();
    if (!offer) return false;
    const auto address = offer->get<std::uint64_t>();
    prepare_requests(address, offer->get<std::uint32_t>());
    pair_->connect(*offer);
    handshake.send({});
    stage_ = Stage::connected;
  }
  if (stage_ == Stage::connected) {
    // Nothing may be sent before the peer says that it can receive.
    if (!handshake.receive()) return false;
    probe_ = post_empty(std::nullopt, engine::send_signaled);
    stage_ = Stage::probing;
  }
  return prove(handshake);
}

/// Two ports may be active and yet have no path between them, so each end waits for a first write to arrive.
bool SlotLink::prove(Handshake& handshake) {
  if (!peer_proved_) peer_proved_ = handshake.receive().has_value();
  if (stage_ == Stage::probing) {
    poll();
    if (fault_ != nullptr)
      throw Declined(fmt::format("a first packet did not get through: {}", fault_text()),
                     Declined::Kind::broken);
    if (!has_completed(probe_)) return false;
    handshake.send({});
    stage_ = Stage::proved;
  }
  return peer_proved_;
}

void SlotLink::post(WorkRequest& request, std::optional<Immediate> kind, std::uint32_t flags) {
  request.sg_list = &request.entry;
  request.num_sge = request.entry.length == 0 ? 0 : 1;
  request.opcode = kind ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
  if (kind) request.immediate = queue::immediate(*this, *kind);
  queue::enqueue(*this, request, flags);
  queue::post_chain(*this);
}

std::uint32_t SlotLink::post_empty(std::optional<Immediate> kind, std::uint32_t flags) {
  WorkRequest request{.remote_address = remote_address_, .rkey = remote_key_};
  post(request, kind, flags);
  return verbs.queued;
}

std::uint32_t SlotLink::write(std::span<const std::byte> data, std::uint32_t lkey, const Grant& to,
                              bool fills_grant) {
  WorkRequest request{.remote_address = to.address,
                      .rkey = static_cast<std::uint32_t>(to.key),
                      .entry = {address_of(data.data()), static_cast<std::uint32_t>(data.size()), lkey}};
  post(request, fills_grant ? std::optional{Immediate::filled} : std::nullopt, engine::send_signaled);
  return verbs.queued;
}

void SlotLink::send_grant(const Grant& grant) {
  std::byte* payload = queue::next_payload(*this);
  std::memcpy(payload, &grant, sizeof grant);
  WorkRequest request{
      .remote_address = remote_address_ + grants_offset() + grants_sent_++ % most_grants * sizeof grant,
      .rkey = remote_key_,
      .entry = {address_of(payload), sizeof grant, out_.region->lkey}};
  post(request, Immediate::grant, sizeof grant <= verbs.inline_bytes ? engine::send_inline : 0);
}

std::optional<Grant> SlotLink::take_grant() {
  if (grants_taken_ == grants_arrived_) return std::nullopt;
  Grant grant{};
  std::memcpy(&grant, in_slots + grants_offset() + grants_taken_++ % most_grants * sizeof grant,
              sizeof grant);
  return grant;
}

bool SlotLink::take_filled() {
  if (fills_taken_ == grants_filled_) return false;
  ++fills_taken_;
  return true;
}

/// A sender that has run dry is owed all its credits, which is past the threshold. So nothing else need flush
/// them.
void SlotLink::return_credits() {
  if (received - verbs.returned < verbs.return_at || !queue::queue_has_room(*this)) return;
  ++traffic_.credit_messages;
  post_empty(Immediate::credit, 0);
}

bool SlotLink::accept(std::uint32_t immediate) {
  const std::uint32_t returned = immediate >> 8;
  if (returned > sent - acknowledged) return false;
  acknowledged += returned;
  switch (static_cast<Immediate>(immediate & 0xff)) {
    case Immediate::message: return ++verbs.arrived - received <= credits;
    case Immediate::credit: return true;
    case Immediate::grant: return ++grants_arrived_ - grants_taken_ <= most_grants;
    case Immediate::filled:
      if (grants_filled_ == grants_sent_) return false;
      ++grants_filled_;
      return true;
  }
  return false;
}

void SlotLink::complete(const ibv_wc& completion) {
  if (completion.status != IBV_WC_SUCCESS) {
    // Flushes and refused posts only follow the error that counts.
    if (completion.status != IBV_WC_WR_FLUSH_ERR && !std::exchange(fault_is_remote_, true)) fault_ = nullptr;
    note_fault(ibv_wc_status_str(completion.status));
  } else if (fault_ != nullptr) {
    return;
  } else if (completion.wr_id != QueuePair::receive_id) {
    verbs.completed = static_cast<std::uint32_t>(completion.wr_id);
    ++traffic_.signalled;
  } else if ((completion.wc_flags & IBV_WC_WITH_IMM) == 0 || !accept(ntohl(completion.imm_data))) {
    note_fault("the peer broke the protocol");
  }
}

void SlotLink::poll() {
  if (verbs.chain != nullptr) queue::post_chain(*this);
  std::array<ibv_wc, 16> completions;
  for (int count = completions.size(); count == completions.size();) {
    count = ibv_poll_cq(pair_->completions(), completions.size(), completions.data());
    if (count < 0) note_fault("can't poll its completion queue");
    if (count <= 0) return;
    std::uint32_t receives = 0;
    for (const ibv_wc& completion : std::span{completions}.first(static_cast<std::size_t>(count))) {
      complete(completion);
      receives += completion.wr_id == QueuePair::receive_id ? 1 : 0;
    }
    if (fault_ != nullptr) continue;
    // Receives go back before anything that lets the peer use another.
    if (const int error = pair_->post_receives(receives); error != 0)
      note_fault("can't post receives", error);
    return_credits();
  }
}

void SlotLink::note_fault(const char* what, int error) {
  unsettled = true;
  // A request that followed a lost one would tell the peer that the lost data had arrived.
  verbs.post_send = [](void*, WorkRequest*, WorkRequest**) { return EIO; };
  if (fault_ != nullptr) return;
  fault_ = what;
  fault_error_ = std::abs(error);
}

std::string SlotLink::fault_text() const {
  const std::string event = device_->fatal_event(pair_->pair(), pair_->completions());
  return fmt::format("{}: {}{}{}", device_->port().device, fault_,
                     fault_error_ == 0 ? "" : ": " + std::generic_category().message(fault_error_),
                     event.empty() ? "" : ": " + event);
}

void SlotLink::settle() {
  if (fault_ == nullptr) return;
  poll();
  if (fault_is_remote_) fail(Cause::transport, fault_text());
  throw Error(Cause::transport,
              fmt::format("this end of the verbs link to rank {} failed: {}", peer(), fault_text()));
}

void SlotLink::inspect() {
  poll();
  if (!device_->fatal_event(pair_->pair(), pair_->completions()).empty()) note_fault("a fatal event");
  settle();
}

std::optional<std::uint64_t> SlotLink::next_stamp() {
  const std::byte* payload = queue::peek(*this);
  return payload == nullptr ? std::nullopt : std::optional{engine::stamp_before(payload)};
}

void SlotLink::arm(Wakeups& wakeups, bool /*sending*/) {
  const int descriptor = device_->channel()->fd;
  const auto is_channel = [&](const pollfd& entry) { return entry.fd == descriptor; };
  if (std::none_of(wakeups.descriptors.begin(), wakeups.descriptors.end(), is_channel)) {
    device_->consume_completion_events();
    wakeups.descriptors.push_back({descriptor, POLLIN, 0});
  }
  if (const int error = ibv_req_notify_cq(pair_->completions(), 0); error != 0)
    note_fault("can't arm its completion queue", error);
}

void SlotLink::drain(Clock::time_point deadline) {
  bool marked = false;
  while (fault_ == nullptr && verbs.completed != verbs.queued && Clock::now() < deadline) {
    if (queue::queue_has_room(*this) && !std::exchange(marked, true))
      post_empty(std::nullopt, engine::send_signaled);
    poll();
    std::this_thread::yield();
  }
}

void SlotLink::add_traffic(Traffic& traffic) const {
  Link::add_traffic(traffic);
  traffic.work_requests += verbs.queued - first_request_;
  traffic.post_calls += verbs.post_calls;
  traffic.signalled += traffic_.signalled;
  traffic.credit_messages += traffic_.credit_messages;
  traffic.registrations += traffic_.registrations;
  traffic.staged_bytes += traffic_.staged_bytes;
}

}  // namespace tutti::runtime
