#include "runtime/transport/verbs/credit_link.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <system_error>

namespace tutti::runtime {
namespace {

namespace queue = engine::verbs;
using queue::send_depth;
using queue::WorkRequest;

static_assert(offsetof(WorkRequest, next) == offsetof(ibv_send_wr, next) &&
              offsetof(WorkRequest, sg_list) == offsetof(ibv_send_wr, sg_list) &&
              offsetof(WorkRequest, num_sge) == offsetof(ibv_send_wr, num_sge) &&
              offsetof(WorkRequest, opcode) == offsetof(ibv_send_wr, opcode) &&
              offsetof(WorkRequest, send_flags) == offsetof(ibv_send_wr, send_flags) &&
              offsetof(WorkRequest, immediate) == offsetof(ibv_send_wr, imm_data) &&
              offsetof(WorkRequest, remote_address) == offsetof(ibv_send_wr, wr.rdma.remote_addr) &&
              offsetof(WorkRequest, rkey) == offsetof(ibv_send_wr, wr.rdma.rkey) &&
              offsetof(WorkRequest, entries) >= sizeof(ibv_send_wr));
static_assert(sizeof(queue::ScatterEntry) == sizeof(ibv_sge) &&
              offsetof(queue::ScatterEntry, lkey) == offsetof(ibv_sge, lkey));
static_assert(queue::send_signaled == IBV_SEND_SIGNALED && queue::send_inline == IBV_SEND_INLINE);
static_assert(std::size(WorkRequest{}.entries) == scatter_entries);

/// Grants that a receiver may have out. It gets their places back, as credits, once half have been dropped.
constexpr std::uint32_t most_grants = 16;
/// The notes that a peer writes: its grants, and then the offer of a new ring.
constexpr std::size_t ring_offer_at = most_grants * sizeof(Grant);
constexpr std::size_t notes_bytes = ring_offer_at + queue::record_alignment;
static_assert(notes_bytes % queue::record_alignment == 0);

/// Receives for what takes no credit. Credits travel alone only past a threshold, which bounds how many can
/// be on their way: 2 for pieces, 2 for grants, and 12 for bytes, across a change of rings. There are also
/// one offer of a ring and three probes.
constexpr std::uint32_t spare_receives = 20;

/// What stands in for the record of a piece that has landed. No message has this stamp.
alignas(engine::header_bytes) constexpr std::uint64_t no_record[2] = {0, ~std::uint64_t{0}};

template <class Note>
std::span<const std::byte> bytes_of_note(const Note& note) {
  return std::as_bytes(std::span{&note, 1});
}

void put(Packet& packet, RemoteMemory memory) {
  packet.put(memory.address).put(memory.bytes).put(memory.key);
}

RemoteMemory get_memory(Packet& packet) {
  return {packet.get<std::uint64_t>(), packet.get<std::uint64_t>(), packet.get<std::uint32_t>()};
}

}  // namespace

CreditLink::CreditLink(const LinkContext& context)
    : PlanningLink(Transport::verbs, context.peer), first_request_(context.first_sequence) {
  credits = std::min(context.settings.credits, send_depth);
  start_counting_at(context.first_sequence);
  for (WorkRequest& request : requests_) {
    request.sg_list = request.entries;
    request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  }
}

Packet CreditLink::open(const std::shared_ptr<Device>& device, CompletionQueues& queues) {
  device_ = device;
  counts_ = {};
  fault_ = nullptr;
  unsettled = fault_is_remote_ = false;
  static constexpr auto self = [](engine::Port& port) -> CreditLink& {
    return static_cast<CreditLink&>(port);
  };
  verbs = {.requests = requests_.data(),
           .queued = first_request_,
           .completed = first_request_,
           .remote_taken = remote_taken_.data(),
           .arrivals = arrivals_.data(),
           .arrived = received,
           .return_at_pieces = std::max(1U, credits * 3 / 4),
           .post_send = reinterpret_cast<decltype(verbs.post_send)>(device->context()->ops.post_send),
           .poll = [](engine::Port& port) { self(port).poll(); },
           .free_staging = [](engine::Port& port, std::uint64_t record) { self(port).free_staging(record); },
           .return_credits = [](engine::Port& port) { self(port).return_credits(); },
           .post_failed = [](engine::Port& port, int error) { self(port).note_fault("can't post", error); },
           .choose_piece = verbs.choose_piece};
  rings_.emplace(*device, notes_bytes, verbs);
  const std::uint32_t receives = credits + most_grants + spare_receives;
  pair_.emplace(queues.with_room(device, send_depth + receives), static_cast<Listener&>(*this), send_depth,
                receives);
  verbs.id_base = pair_->id_base();
  verbs.inline_bytes = pair_->inline_bytes();
  verbs.queue_pair = pair_->pair();

  Packet offer;
  offer.put(pair_->address().number).put(pair_->address().first_packet);
  put(offer, rings_->notes_for_peer());
  put(offer, rings_->ring_for_peer());
  return offer;
}

int CreditLink::join(Packet offer, const PortSurvey& peer_port, int mtu_bytes) {
  const QueuePair::Address address{offer.get<std::uint32_t>(), offer.get<std::uint32_t>()};
  peer_notes_ = get_memory(offer);
  if (!use_ring(get_memory(offer), Notice::record)) return EPROTO;
  max_message_bytes_ = std::min(peer_port.max_message_bytes, device_->port().max_message_bytes);
  return pair_->connect(peer_port, address, mtu_bytes);
}

/// A last empty packet follows, since a gap makes the peer ask for a lost packet at once.
void CreditLink::send_probes(int mtu_bytes) {
  const std::size_t full = std::min<std::size_t>(mtu_bytes, max_message_bytes_);
  for (const std::size_t bytes : {std::size_t{0}, full, std::size_t{0}})
    post_write(Notice::credit, verbs.remote_address, {verbs.staging_data, bytes}, queue::send_signaled);
}

CreditLink::Probes CreditLink::probes_through() {
  poll();
  const std::uint32_t through = verbs.completed - first_request_;
  return through == 0 ? Probes::none : through < 2 ? Probes::only_empty : Probes::both;
}

void CreditLink::close() {
  pair_.reset();
  rings_.reset();
}

void CreditLink::post_write(Notice notice, std::uint64_t address, std::span<const std::byte> bytes,
                            std::uint32_t flags) {
  const bool to_ring = address == verbs.remote_address;
  WorkRequest& request = queue::next_request(*this);
  request.remote_address = address;
  request.rkey = to_ring ? verbs.remote_key : peer_notes_.key;
  request.entries[0] = {reinterpret_cast<std::uintptr_t>(bytes.data()),
                        static_cast<std::uint32_t>(bytes.size()), verbs.staging_key};
  request.num_sge = bytes.empty() ? 0 : 1;
  request.immediate = queue::immediate(*this, notice);
  const bool fits_inline = !bytes.empty() && bytes.size() <= verbs.inline_bytes;
  queue::enqueue(*this, request, flags | (fits_inline ? queue::send_inline : 0));
  queue::post_chain(*this);
}

bool CreditLink::send_note(Notice notice, std::size_t offset, std::span<const std::byte> note) {
  constexpr std::uint64_t record = queue::record_alignment;
  const auto has_room = [&] {
    return queue::queue_has_room(*this) && queue::has_room(verbs.staging, record);
  };
  if (!has_room()) free_staging(record);
  if (!has_room()) return false;
  std::byte* copy = verbs.staging_data + queue::take(verbs.staging, record);
  std::ranges::copy(note, copy);
  post_write(notice, peer_notes_.address + offset, {copy, note.size()}, 0);
  return true;
}

/// For when nothing else will be sent until earlier requests have completed.
void CreditLink::ask_for_completion() {
  const WorkRequest& last = requests_[verbs.queued % send_depth];
  if (verbs.completed == verbs.queued || (last.send_flags & queue::send_signaled) != 0 ||
      !queue::queue_has_room(*this))
    return;
  post_empty_write();
}

/// It is signalled. It has no immediate, so it needs no receive.
void CreditLink::post_empty_write() {
  WorkRequest& request = queue::next_request(*this);
  request.remote_address = peer_notes_.address;
  request.rkey = peer_notes_.key;
  request.num_sge = 0;
  request.opcode = IBV_WR_RDMA_WRITE;
  queue::enqueue(*this, request, queue::send_signaled);
  queue::post_chain(*this);
  request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
}

void CreditLink::free_staging(std::uint64_t record) {
  poll();
  if (queue::has_room(verbs.staging, record)) return;
  if (verbs.staging.freed == verbs.staging.taken) {
    verbs.staging.next = 0;
  } else if (verbs.signalled_staging != verbs.staging.taken) {
    ask_for_completion();
  }
}

void CreditLink::grow(std::uint64_t ring_bytes, std::uint64_t staging_bytes, std::size_t links) {
  rings_->free_replaced(*this);
  if (rings_->grow_staging(staging_bytes, links)) ++counts_.traffic.registrations;
  wanted_ring_ = std::max(wanted_ring_, ring_bytes);
  if (rings_->awaits_peer()) return;
  if (!rings_->grow_ring(std::exchange(wanted_ring_, 0), links)) return;
  ++counts_.traffic.registrations;
  must_offer_ring_ = true;
  offer_ring();
}

/// The offer gives the peer more room than any credit for the old ring could, so that is no longer urgent.
void CreditLink::offer_ring() {
  if (!std::exchange(must_offer_ring_, false)) return;
  const RemoteMemory ring = rings_->ring_for_peer();
  const std::array<std::uint64_t, 3> offer{ring.address, ring.bytes, ring.key};
  must_offer_ring_ = !send_note(Notice::ring_offer, ring_offer_at, bytes_of_note(offer));
  if (!must_offer_ring_) verbs.return_at_bytes = ring.bytes / 4;
}

bool CreditLink::use_ring(RemoteMemory ring, Notice first) {
  verbs.remote = {.bytes = ring.bytes, .taken = verbs.remote.taken, .freed = verbs.remote.taken};
  verbs.remote_address = ring.address;
  verbs.remote_key = ring.key;
  verbs.next_record = first;
  return ring.bytes >= records_per_ring * queue::record_bytes(device_->settings().verbs.slot_bytes);
}

bool CreditLink::send_grant(const Grant& grant) {
  if (counts_.grants_unanswered == most_grants) poll();
  if (counts_.grants_unanswered == most_grants ||
      !send_note(Notice::grant, counts_.grants_sent % most_grants * sizeof grant, bytes_of_note(grant)))
    return false;
  ++counts_.grants_sent;
  ++counts_.grants_unanswered;
  return true;
}

std::optional<Grant> CreditLink::oldest_grant() const {
  if (counts_.grants_dropped == counts_.grants_arrived) return std::nullopt;
  Grant grant{};
  std::memcpy(&grant, rings_->notes() + counts_.grants_dropped % most_grants * sizeof grant, sizeof grant);
  return grant;
}

void CreditLink::drop_oldest_grant() {
  ++counts_.grants_dropped;
  ++verbs.owed_grants;
}

/// A sender that has run dry is owed more than a threshold, so nothing else need flush credits.
void CreditLink::return_credits() {
  if (!(queue::owes_much(verbs) || verbs.owed_grants >= most_grants / 2) || !queue::queue_has_room(*this))
    return;
  ++counts_.traffic.credit_messages;
  post_write(Notice::credit, peer_notes_.address, {}, 0);
}

bool CreditLink::accept_piece(Notice notice, std::uint32_t bytes) {
  if (verbs.arrived - received == credits) return false;
  if (notice == Notice::first_record && !rings_->switch_ring(verbs.arrived)) return false;
  std::optional<queue::Arrival> arrival;
  if (notice == Notice::landed) {
    arrival = {
        .payload = reinterpret_cast<const std::byte*>(std::end(no_record)), .bytes = bytes, .landed = true};
  } else if (bytes >= queue::stamp_bytes) {
    arrival = rings_->place_record(bytes - queue::stamp_bytes);
  }
  if (arrival) arrivals_[verbs.arrived++ % send_depth] = *arrival;
  return arrival.has_value();
}

bool CreditLink::accept(std::uint32_t immediate, std::uint32_t bytes) {
  const std::uint32_t pieces = immediate >> 8 & 0xff;
  const std::uint32_t grants = immediate >> 16;
  if (pieces > sent - acknowledged || grants > counts_.grants_unanswered) return false;
  counts_.grants_unanswered -= grants;
  acknowledged += pieces;
  if (pieces != 0)
    verbs.remote.freed = std::max(verbs.remote.freed, remote_taken_[(acknowledged - 1) % send_depth]);

  switch (const auto notice = static_cast<Notice>(immediate & 0xff)) {
    case Notice::record:
    case Notice::first_record:
    case Notice::landed: return accept_piece(notice, bytes);
    case Notice::credit: return true;
    case Notice::grant:
      if (++counts_.grants_arrived - counts_.grants_dropped > most_grants) return false;
      drop_used_grants();
      return true;
    case Notice::ring_offer: {
      std::array<std::uint64_t, 3> offer{};
      std::memcpy(&offer, rings_->notes() + ring_offer_at, sizeof offer);
      return use_ring({offer[0], offer[1], static_cast<std::uint32_t>(offer[2])}, Notice::first_record);
    }
  }
  return false;
}

void CreditLink::complete(const ibv_wc& completion) {
  if (completion.status != IBV_WC_SUCCESS) {
    // Flushes and refused posts only follow the error that counts.
    if (completion.status != IBV_WC_WR_FLUSH_ERR && !std::exchange(fault_is_remote_, true)) fault_ = nullptr;
    note_fault(ibv_wc_status_str(completion.status));
  } else if (fault_ != nullptr) {
    return;
  } else if ((completion.wr_id & QueuePair::receive_bit) == 0) {
    verbs.completed = static_cast<std::uint32_t>(completion.wr_id);
    verbs.staging.freed =
        std::max(verbs.staging.freed, requests_[verbs.completed % send_depth].frees_staging);
    ++counts_.traffic.signalled;
  } else {
    ++counts_.receives_used;
    if ((completion.wc_flags & IBV_WC_WITH_IMM) == 0 ||
        !accept(ntohl(completion.imm_data), completion.byte_len))
      note_fault("the peer broke the protocol");
  }
}

void CreditLink::after_completions() {
  if (fault_ != nullptr) return;
  // Receives go back before anything that lets the peer use another.
  if (const int error = pair_->post_receives(std::exchange(counts_.receives_used, 0)); error != 0)
    note_fault("can't post receives", error);
  return_credits();
}

void CreditLink::poll() {
  if (verbs.chain != nullptr) queue::post_chain(*this);
  if (!pair_->completions().poll()) note_fault("can't poll its completion queue");
  if (must_offer_ring_) [[unlikely]]
    offer_ring();
}

void CreditLink::note_fault(const char* what, int error) {
  unsettled = true;
  // A request that followed a lost one would tell the peer that the lost data had arrived.
  verbs.post_send = [](void*, WorkRequest*, WorkRequest**) { return EIO; };
  if (fault_ != nullptr) return;
  fault_ = what;
  fault_error_ = std::abs(error);
}

std::string CreditLink::fault_text() const {
  const std::string event = device_->fatal_event(pair_->pair(), pair_->completions().queue());
  return fmt::format("{}: {}{}{}", device_->port().device, fault_,
                     fault_error_ == 0 ? "" : ": " + std::generic_category().message(fault_error_),
                     event.empty() ? "" : ": " + event);
}

void CreditLink::settle() {
  if (fault_ == nullptr) return;
  poll();
  if (fault_is_remote_) fail(Cause::transport, fault_text());
  throw Error(Cause::transport,
              fmt::format("this end of the verbs link to rank {} failed: {}", peer(), fault_text()));
}

void CreditLink::inspect() {
  poll();
  if (!device_->fatal_event(pair_->pair(), pair_->completions().queue()).empty()) note_fault("a fatal event");
  settle();
}

std::optional<std::uint64_t> CreditLink::next_stamp() {
  const std::byte* payload = queue::peek(*this);
  return payload == nullptr ? std::nullopt : std::optional{engine::stamp_before(payload)};
}

void CreditLink::arm(Wakeups& wakeups, bool /*sending*/) {
  const int descriptor = device_->channel()->fd;
  const auto is_channel = [&](const pollfd& entry) { return entry.fd == descriptor; };
  if (std::none_of(wakeups.descriptors.begin(), wakeups.descriptors.end(), is_channel)) {
    device_->consume_completion_events();
    wakeups.descriptors.push_back({descriptor, POLLIN, 0});
  }
  if (const int error = ibv_req_notify_cq(pair_->completions().queue(), 0); error != 0)
    note_fault("can't arm its completion queue", error);
}

/// The device would send a lost last packet again only after the process has gone. A packet that follows the
/// gap makes the peer ask for it at once.
void CreditLink::drain(Clock::time_point deadline) {
  Clock::time_point next_write = Clock::now();
  while (fault_ == nullptr && verbs.completed != verbs.queued && Clock::now() < deadline) {
    if (Clock::now() >= next_write && queue::queue_has_room(*this)) {
      post_empty_write();
      next_write = Clock::now() + std::chrono::milliseconds{100};
    }
    poll();
    std::this_thread::yield();
  }
}

void CreditLink::add_traffic(Traffic& traffic) const {
  Link::add_traffic(traffic);
  traffic.work_requests += verbs.queued - first_request_;
  traffic.post_calls += verbs.post_calls;
  traffic.staged_bytes += verbs.copied_bytes;
  traffic.signalled += counts_.traffic.signalled;
  traffic.credit_messages += counts_.traffic.credit_messages;
  traffic.registrations += counts_.traffic.registrations;
}

}  // namespace tutti::runtime
