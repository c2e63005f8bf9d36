// The upper half of a verbs link: the rendezvous for long messages. The sender announces a message; the
// receiver grants windows, of the application's memory where it can and else of staging; the sender fills
// them in order. Grants wait for the announcement so that staging never goes to a sender that has not reached
// the step.
#include "runtime/transport/verbs/verbs_link.hpp"

#include <deque>

#include "compiler/cost/windows.hpp"
#include "runtime/transport/verbs/slot_link.hpp"

namespace tutti::runtime {

/// How many chunks of staging the links of one group hold, for each kind of access.
class StagingQuota {
 public:
  static constexpr std::size_t chunks = 8;
  std::array<std::size_t, 2> held{};
};

namespace {

namespace queue = engine::verbs;

/// Registered memory for a stretch of a message: the application's, or a chunk of staging.
struct Window {
  std::span<std::byte> memory;
  std::shared_ptr<ibv_mr> direct;
  PinnedBuffer staging;

  [[nodiscard]] const ibv_mr& region() const { return direct ? *direct : *staging.region; }
};

class VerbsLink final : public SlotLink {
 public:
  VerbsLink(const LinkContext& context, std::shared_ptr<Device> device, std::shared_ptr<StagingQuota> quota)
      : SlotLink(std::move(device), context.peer, context.first_sequence),
        quota_(std::move(quota)),
        chunk_bytes_(context.settings.chunk_bytes) {}

  ~VerbsLink() override {
    close();
    for (Write& write : writes_) give_back(write.window, Access::read_here);
    for (Window& window : granted_) give_back(window, Access::written_by_peer);
  }

  void reserve_for_long_messages() override { device().reserve_staging(StagingQuota::chunks); }

  bool push(Message& message) override {
    poll();
    bool active = false;
    if (!sending_) {
      if (queue::reserve(*this) == nullptr) return false;
      queue::post(*this, message.stamp() | engine::announcement, 0, false);
      written_ = 0;
      active = sending_ = true;
    }
    for (; !writes_.empty() && has_completed(writes_.front().number); writes_.pop_front()) {
      message.sent_up_to(writes_.front().end);
      give_back(writes_.front().window, Access::read_here);
      active = true;
    }
    while (written_ != message.bytes() && write_next(message)) active = true;
    sending_ = message.moved() != message.bytes();
    return active;
  }

  bool pull(Message& message) override {
    poll();
    bool active = false;
    if (!receiving_) {
      if (next_stamp() != (message.stamp() | engine::announcement)) {
        expect(message);
        return false;
      }
      queue::release(*this);
      offered_ = 0;
      active = receiving_ = true;
    }
    while (!granted_.empty() && consume_window(message)) active = true;
    while (offered_ != message.bytes() && grant_next(message)) active = true;
    receiving_ = message.moved() != message.bytes();
    return active;
  }

 private:
  struct Write {
    Window window;
    std::uint32_t number = 0;
    std::uint64_t end = 0;
  };

  /// A window on the front of `run`, if the device can reach that. `left` is what remains to be covered.
  std::optional<Window> open_direct(std::span<std::byte> run, std::uint64_t left, Access access) {
    if (run.empty() || (run.size() < left && run.size() < chunk_bytes_ / 2)) return std::nullopt;
    run = run.first(std::min(run.size(), compiler::longest_stable_window));
    if (std::shared_ptr<ibv_mr> region = device().find_stable(run, access))
      return Window{run, std::move(region), {}};
    if (run.size() < compiler::shortest_brief_window * chunk_bytes_) return std::nullopt;
    run = run.first(std::min(run.size(), compiler::longest_brief_window * chunk_bytes_));
    std::shared_ptr<ibv_mr> region = device().register_briefly(run, access);
    if (!region) return std::nullopt;
    ++traffic_.registrations;
    return Window{run, std::move(region), {}};
  }

  /// None while the group's other links hold all its staging, which they soon give back.
  std::optional<Window> open_staged(std::uint64_t left, Access access) {
    std::size_t& held = quota_->held[static_cast<std::size_t>(access)];
    if (held == StagingQuota::chunks) return std::nullopt;
    Window window{.staging = device().take_staging(access)};
    ++held;
    window.memory = {window.staging.memory.data(), std::min<std::uint64_t>(left, chunk_bytes_)};
    traffic_.staged_bytes += window.memory.size();
    return window;
  }

  void give_back(Window& window, Access access) {
    if (!window.staging.region) return;
    device().give_staging(std::move(window.staging), access);
    --quota_->held[static_cast<std::size_t>(access)];
  }

  bool write_next(const Message& message) {
    if (grant_.bytes == 0) {
      const std::optional<Grant> grant = take_grant();
      if (!grant) return false;
      if (grant->stamp != message.stamp() || grant->bytes == 0 || grant->bytes > message.bytes() - written_) {
        fail(Cause::mismatch, "the peer granted room for another message");
      }
      grant_ = *grant;
    }
    if (!queue::queue_has_room(*this)) return false;
    const std::uint64_t left = std::min<std::uint64_t>(grant_.bytes, max_message_bytes());
    const std::span<const std::byte> source = message.source_at(written_);
    const std::span run{const_cast<std::byte*>(source.data()), std::min<std::size_t>(source.size(), left)};
    std::optional<Window> window = open_direct(run, left, Access::read_here);
    if (!window) {
      window = open_staged(left, Access::read_here);
      if (!window) return false;
      message.gather(written_, window->memory.data(), window->memory.size());
    }
    const std::size_t length = window->memory.size();
    const std::uint32_t number = write(window->memory, window->region().lkey, grant_, length == grant_.bytes);
    grant_.address += length;
    grant_.bytes -= length;
    written_ += length;
    writes_.push_back({std::move(*window), number, written_});
    return true;
  }

  bool grant_next(const Message& message) {
    if (granted_.size() == most_grants || !queue::queue_has_room(*this)) return false;
    const std::uint64_t left = message.bytes() - offered_;
    std::optional<Window> window = open_direct(message.landing_at(offered_), left, Access::written_by_peer);
    if (!window) window = open_staged(left, Access::written_by_peer);
    if (!window) return false;
    const Window& granted = granted_.emplace_back(std::move(*window));
    send_grant({message.stamp(), reinterpret_cast<std::uintptr_t>(granted.memory.data()),
                granted.memory.size(), granted.region().rkey});
    offered_ += granted.memory.size();
    return true;
  }

  bool consume_window(Message& message) {
    Window& window = granted_.front();
    if ((!window.direct && !message.can_take(window.memory.size())) || !take_filled()) return false;
    if (window.direct) {
      message.landed(window.memory.size());
    } else {
      message.take(window.memory.data(), window.memory.size());
    }
    give_back(window, Access::written_by_peer);
    granted_.pop_front();
    return true;
  }

  std::shared_ptr<StagingQuota> quota_;
  std::size_t chunk_bytes_;

  bool sending_ = false;
  std::uint64_t written_ = 0;
  Grant grant_{};  ///< What is left of the one being filled.
  std::deque<Write> writes_;

  bool receiving_ = false;
  std::uint64_t offered_ = 0;
  std::deque<Window> granted_;
};

}  // namespace

std::shared_ptr<Device> open_device(const Settings& settings, const std::shared_ptr<Verbs>& verbs) {
  const std::vector<PortSurvey> ports = survey_ports(settings.verbs, verbs);
  if (!ports.empty() && ports[0].problem.empty())
    return std::make_shared<Device>(settings, verbs ? verbs : system_verbs(), ports[0]);
  const Settings::Verbs& asked = settings.verbs;
  const std::string reason = why_no_port(asked, ports);
  if (!asked.device.empty() || (!ports.empty() && (asked.port || asked.gid_index || asked.pkey)))
    throw Error(Cause::unavailable, reason);
  throw Declined(reason, ports.empty() ? Declined::Kind::absent : Declined::Kind::broken);
}

std::unique_ptr<Link> make_verbs_link(const LinkContext& context, std::shared_ptr<Device> device,
                                      std::shared_ptr<StagingQuota>& staging) {
  if (!staging) staging = std::make_shared<StagingQuota>();
  return std::make_unique<VerbsLink>(context, std::move(device), staging);
}

}  // namespace tutti::runtime
