// The upper half of a verbs link: how long messages travel.
//
// Any message may stream through the receiver's ring, at once. For one that is over TUTTI_VERBS_EAGER_BYTES,
// each end also saves its copy if its memory is stable: the sender lends its source to the device, and the
// receiver grants its target, unasked and as early as it is free. A sender uses a grant that it has, and
// waits for one only if that makes the message wholly free of copies. So that it never waits in vain, a
// receiver in a call that reduces nothing also says when it has nothing to grant.
#include "runtime/transport/verbs/verbs_link.hpp"

#include <tutti/routed.hpp>

#include "runtime/transport/verbs/call_memory.hpp"
#include "runtime/transport/verbs/connector.hpp"
#include "runtime/transport/verbs/ring_demand.hpp"

namespace tutti::runtime {
namespace {

namespace queue = engine::verbs;
using engine::Operation;
using engine::Route;

/// Runs that are shorter than this on average are copied, which costs less than a work request for each.
constexpr std::uint64_t shortest_direct_run = 4 << 10;
/// What a core copies in a nanosecond.
constexpr std::uint64_t copied_bytes_per_nanosecond = 10;

/// A place in the stream of long messages: the call, the message's ordinal in it, and an offset.
using Position = std::tuple<std::uint64_t, std::uint32_t, std::uint64_t>;

/// The rest of the part in which offset `at` of a message lies.
engine::Part run_at(const Operation& operation, std::uint64_t at) {
  const std::span parts{operation.parts, operation.part_count};
  engine::Part run = *std::ranges::partition_point(
      parts, [&](const engine::Part& part) { return part.position + part.bytes <= at; });
  const std::uint64_t skipped = at - run.position;
  run.source += static_cast<std::int64_t>(skipped);
  run.target += static_cast<std::int64_t>(skipped);
  run.bytes -= skipped;
  return run;
}

/// The longest payload of which `records` fit a ring.
std::uint64_t payload_for(std::uint64_t ring_bytes, std::uint64_t records) {
  return ring_bytes / records / queue::record_alignment * queue::record_alignment - engine::header_bytes;
}

class VerbsLink final : public CreditLink {
 public:
  VerbsLink(const LinkContext& context, Devices& devices, std::shared_ptr<CompletionQueues> queues)
      : CreditLink(context),
        settings_(devices.settings()),
        queues_(std::move(queues)),
        connector_(std::make_unique<Connector>(*this, context.contact.id, devices, *queues_)) {
    verbs.choose_piece = [](engine::Port& port, Route& route, queue::Piece& piece) {
      return static_cast<VerbsLink&>(port).choose_piece(route, piece);
    };
  }

  /// The device must let go of the call's memory before its registrations go.
  ~VerbsLink() override { close(); }

  bool connect(Handshake& handshake) override {
    if (!connector_->advance(handshake)) return false;
    connector_.reset();
    return true;
  }

  void count_message(std::uint32_t step, std::uint64_t bytes, bool sending) override {
    (sending ? outgoing_ : incoming_).add(step, bytes, bytes <= settings_.verbs.slot_bytes);
  }

  void make_room(std::size_t links) override {
    grow(std::exchange(incoming_, {}).for_streaming(), std::exchange(outgoing_, {}).for_streaming(), links);
  }

  void begin_call(engine::Call& call, const Program& program, std::uint64_t number) override {
    call_ = &call;
    program_ = &program;
    number_ = number;
    to_grant_.clear();
    next_to_grant_ = 0;
    granted_up_to_ = 0;
    copied_before_call_ = verbs.copied_bytes;
    stages_ = false;
    impatient_with_ = nullptr;
  }

  void add_long_message(const Operation& operation, bool sending) override {
    if (call_->persistent)
      count_message(program_->plan().operations[operation.route->operation].step, operation.bytes, sending);
    if (!sending && is_granted(operation)) to_grant_.push_back(&operation);
  }

  bool grant_ahead() override {
    for (; next_to_grant_ != to_grant_.size(); ++next_to_grant_, granted_up_to_ = 0) {
      if (!grant(*to_grant_[next_to_grant_])) return true;
    }
    return false;
  }

  /// A persistent call gets rings for whole messages only once it has had to copy, since those may be huge.
  void end_call(std::size_t links) override {
    memory_.release();
    reach({number_ + 1, 0, 0});
    const bool copied = verbs.copied_bytes != copied_before_call_;
    const std::uint64_t ring_bytes = std::exchange(incoming_, {}).for_whole_messages();
    const std::uint64_t staging_bytes = std::exchange(outgoing_, {}).for_whole_messages();
    grow(copied ? ring_bytes : 0, stages_ ? staging_bytes : 0, links);
  }

  bool push(OutgoingMessage& message) override {
    if (engine::send_piece(*call_, message.bound()) != engine::Sending::posted) return false;
    message.sent_up_to(message.bound().route->moved);
    return true;
  }

  bool pull(IncomingMessage& message) override {
    const queue::Arrival* piece = queue::next_arrival(*this);
    if (piece == nullptr) return false;
    if (!piece->landed) expect(message);
    if (piece->bytes > message.bytes() - message.moved()) fail(Cause::transport, "the peer sent too much");
    if (piece->landed) {
      message.landed(piece->bytes);
    } else {
      if (piece->bytes != 0 && !message.can_take(piece->bytes)) return false;
      message.take(piece->payload, piece->bytes);
      verbs.copied_bytes += piece->bytes;
    }
    message.bound().route->moved = message.moved();
    queue::release(*this);
    return true;
  }

  void arm(Wakeups& wakeups, bool sending) override {
    // Nothing would wake this rank when its patience ran out.
    if (sending && wait_) wait_->patience_ends = {};
    CreditLink::arm(wakeups, sending);
  }

  /// A receiver that expects a shorter message may never grant anything. An empty piece shows it the stamp.
  void inspect() override {
    if (wait_ && !wait_->announced && queue::reserve(*this, {}) != nullptr) {
      queue::post(*this, wait_->stamp | engine::announcement, {}, false);
      wait_->announced = true;
    }
    CreditLink::inspect();
  }

 private:
  /// A send that is waiting for a grant.
  struct Wait {
    std::uint64_t stamp = 0;
    Clock::time_point patience_ends;
    bool announced = false;
  };

  [[nodiscard]] bool is_granted(const Operation& operation) const {
    return operation.bytes > settings_.verbs.eager_bytes;
  }
  [[nodiscard]] bool call_reduces() const { return call_->reducer.kernel != nullptr; }
  [[nodiscard]] std::uint64_t stamp_of(const Operation& operation) const {
    return operation.tag | call_->number;
  }

  const ibv_mr* source_region(const engine::Part& part) {
    return memory_.region_of(device(), {engine::source_of(*call_, part), part.bytes}, part.source_buffer,
                             Access::read_here);
  }
  [[nodiscard]] std::byte* target_of(const engine::Part& part) const {
    return call_->buffers[part.target_buffer] + part.target;
  }
  const ibv_mr* target_region(const engine::Part& part) {
    if (part.form != Form::store) return nullptr;
    return memory_.region_of(device(), {target_of(part), part.bytes}, part.target_buffer,
                             Access::written_by_peer);
  }

  /// Whether the device can reach all of a message, in runs that are worth a work request each.
  bool is_reachable(const Operation& operation, const ibv_mr* (VerbsLink::*region_of)(const engine::Part&)) {
    const std::span parts{operation.parts, operation.part_count};
    const auto is_filled = [](const engine::Part& part) { return part.bytes != 0; };
    const auto runs = static_cast<std::uint64_t>(std::ranges::count_if(parts, is_filled));
    if (runs > 1 && operation.bytes / runs < shortest_direct_run) return false;
    return std::ranges::all_of(parts, [&](const engine::Part& part) {
      return !is_filled(part) || (this->*region_of)(part) != nullptr;
    });
  }

  /// Says all that there is to say on one receive. False if some of that must wait.
  bool grant(const Operation& receive) {
    const Route& route = *receive.route;
    granted_up_to_ = std::max(granted_up_to_, route.moved);
    if (&receive < call_->next || granted_up_to_ >= receive.bytes) return true;
    const Plan& plan = program_->plan();
    const Plan::Range step = plan.steps[plan.operations[route.operation].step];
    // Memory that its own step still uses is never granted: that step might be waiting for this very message.
    const bool can_land = route.free_from <= step.begin && cut_bytes % program_->element_bytes() == 0 &&
                          is_reachable(receive, &VerbsLink::target_region);
    Grant grant{.call = number_, .ordinal = route.ordinal, .end = receive.bytes, .stamp = stamp_of(receive)};
    if (!can_land) return call_reduces() || send_grant(grant);

    if (call_->next < call_->operations + route.free_from || !engine::may_overwrite(*call_, receive))
      return false;
    for (; granted_up_to_ != receive.bytes; granted_up_to_ = grant.end) {
      const engine::Part run = run_at(receive, granted_up_to_);
      grant.begin = granted_up_to_;
      grant.end = granted_up_to_ + run.bytes;
      grant.address = reinterpret_cast<std::uintptr_t>(target_of(run));
      grant.key = target_region(run)->rkey;
      if (!send_grant(grant)) return false;
    }
    return true;
  }

  /// All that lies before `position` has been sent, so grants for it are of no more use.
  void reach(const Position& position) {
    position_ = position;
    drop_used_grants();
    return_credits();
  }

  void drop_used_grants() override {
    for (std::optional<Grant> grant = oldest_grant(); grant; grant = oldest_grant()) {
      if (Position{grant->call, grant->ordinal, grant->end} > position_) return;
      drop_oldest_grant();
    }
  }

  /// A persistent call waits only for as long as the receiver would take to copy the message from its ring.
  /// So it copies nothing on a network that is faster than that, and spends no trip on a slower one.
  bool keeps_waiting(const Operation& send) {
    if (!wait_) {
      const std::chrono::nanoseconds copying{send.bytes / copied_bytes_per_nanosecond};
      wait_ = {stamp_of(send), Clock::now() + copying};
    }
    return !call_->persistent || Clock::now() < wait_->patience_ends;
  }

  /// Aims the piece at the place that the peer has granted, if any. False while it is better to wait for
  /// that.
  bool use_grant(const Operation& send, queue::Piece& piece) {
    const Route& route = *send.route;
    const std::optional<Grant> grant = oldest_grant();
    if (!grant) return !route.lends || call_reduces() || impatient_with_ == &send || !keeps_waiting(send);
    // A grant for another message means that the ranks disagree. The receiver will see that from the stamp.
    if (grant->call != number_ || grant->ordinal != route.ordinal || grant->stamp != stamp_of(send) ||
        grant->address == 0 || grant->begin > route.moved)
      return true;
    piece.target = grant->address + (route.moved - grant->begin);
    piece.target_key = grant->key;
    piece.bytes = std::min(piece.bytes, grant->end - route.moved);
    return true;
  }

  [[nodiscard]] std::uint64_t longest_piece(const queue::Piece& piece) const {
    const bool to_ring = piece.target == 0;
    std::uint64_t longest = max_message_bytes() - (to_ring ? queue::stamp_bytes : 0);
    if (to_ring) longest = std::min(longest, payload_for(verbs.remote.bytes, records_per_ring));
    if (piece.source == nullptr) {
      // Staging always has room for one short message.
      const std::uint64_t staged = payload_for(verbs.staging.bytes, records_per_ring);
      longest = std::min(longest, std::max<std::uint64_t>(staged, settings_.verbs.slot_bytes));
    }
    // In chunks, copying and reducing overlap with the wire.
    const bool is_copied = to_ring || piece.source == nullptr;
    if (is_copied && !call_->persistent) longest = std::min<std::uint64_t>(longest, settings_.chunk_bytes);
    return longest / cut_bytes * cut_bytes;
  }

  bool choose_piece(Route& route, queue::Piece& piece) {
    const Operation& send = call_->operations[route.operation];
    piece.bytes = send.bytes - route.moved;
    if (is_granted(send)) {
      reach({number_, route.ordinal, route.moved});
      poll();
      if (route.moved == 0)
        route.lends = !route.overwritten_soon && is_reachable(send, &VerbsLink::source_region);
      if (!use_grant(send, piece)) return false;
      if (wait_ && !oldest_grant()) impatient_with_ = &send;
      wait_.reset();
    }
    if (route.lends) {
      const engine::Part run = run_at(send, route.moved);
      piece.source = engine::source_of(*call_, run);
      piece.source_key = source_region(run)->lkey;
      piece.bytes = std::min(piece.bytes, run.bytes);
    }
    stages_ |= !route.lends;
    piece.bytes = std::min(piece.bytes, longest_piece(piece));
    return true;
  }

  const Settings& settings_;
  std::shared_ptr<CompletionQueues> queues_;
  std::unique_ptr<Connector> connector_;
  RingDemand incoming_;
  RingDemand outgoing_;

  engine::Call* call_ = nullptr;
  const Program* program_ = nullptr;
  std::uint64_t number_ = 0;
  CallMemory memory_;
  std::uint64_t copied_before_call_ = 0;
  bool stages_ = false;  ///< The call has copied a long message to staging.

  std::vector<const Operation*> to_grant_;
  std::size_t next_to_grant_ = 0;
  std::uint64_t granted_up_to_ = 0;  ///< Of that receive.

  Position position_;
  std::optional<Wait> wait_;
  const Operation* impatient_with_ = nullptr;  ///< The send of this call that has stopped waiting for grants.
};

}  // namespace

std::unique_ptr<Link> make_verbs_link(const LinkContext& context, Devices& devices,
                                      std::shared_ptr<CompletionQueues>& queues) {
  if (!queues) queues = std::make_shared<CompletionQueues>();
  return std::make_unique<VerbsLink>(context, devices, queues);
}

}  // namespace tutti::runtime
