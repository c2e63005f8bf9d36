// The lower half of a verbs link: its set-up, its completions, and the slots and credits of the short
// protocol. Everything that it sends is an RDMA write, and every arrival is learnt from the completion of an
// immediate.
#pragma once

#include "runtime/transport/link.hpp"
#include "runtime/transport/verbs/queue_pair.hpp"

namespace tutti::runtime {

/// Room that a receiver offers for the next bytes of a long message.
struct Grant {
  std::uint64_t stamp;
  std::uint64_t address;
  std::uint64_t bytes;
  std::uint64_t key;
};

class SlotLink : public Link {
 public:
  SlotLink(std::shared_ptr<Device> device, int peer, std::uint32_t first_sequence);

  bool connect(Handshake& handshake) override;
  std::optional<std::uint64_t> next_stamp() override;
  void settle() override;
  void inspect() override;
  void arm(Wakeups& wakeups, bool sending) override;
  /// The peer may have to send a packet again whose acknowledgement was lost.
  [[nodiscard]] bool lingers() const override { return true; }
  void drain(Clock::time_point deadline) override;
  void add_traffic(Traffic& traffic) const override;

 protected:
  /// Grants in flight in each direction. Each has a place and two receives reserved.
  static constexpr std::uint32_t most_grants = 4;

  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] std::uint32_t max_message_bytes() const { return pair_->max_message_bytes(); }

  void poll();
  /// After this the device touches no memory for this link.
  void close() { pair_.reset(); }

  /// These need room in the send queue. The first returns the number that `has_completed` takes.
  std::uint32_t write(std::span<const std::byte> data, std::uint32_t lkey, const Grant& to, bool fills_grant);
  void send_grant(const Grant& grant);
  [[nodiscard]] bool has_completed(std::uint32_t number) const {
    return static_cast<std::int32_t>(verbs.completed - number) >= 0;
  }

  std::optional<Grant> take_grant();
  /// Whether the oldest grant that this end has given is filled; says so once for each.
  bool take_filled();

  Traffic traffic_;

 private:
  enum class Stage : std::uint8_t { fresh, offered, connected, probing, proved };

  void prepare_requests(std::uint64_t remote_address, std::uint32_t remote_key);
  bool prove(Handshake& handshake);
  void post(engine::WorkRequest& request, std::optional<engine::Immediate> kind, std::uint32_t flags);
  std::uint32_t post_empty(std::optional<engine::Immediate> kind, std::uint32_t flags);
  void return_credits();
  void complete(const ibv_wc& completion);
  bool accept(std::uint32_t immediate);
  void note_fault(const char* what, int error = 0);
  [[nodiscard]] std::string fault_text() const;
  [[nodiscard]] std::size_t grants_offset() const { return std::size_t{credits} * slot_bytes; }

  std::shared_ptr<Device> device_;
  PinnedBuffer in_;
  PinnedBuffer out_;
  std::optional<QueuePair> pair_;
  std::array<engine::WorkRequest, engine::send_depth> requests_{};
  std::uint64_t remote_address_ = 0;
  std::uint32_t remote_key_ = 0;
  std::uint32_t first_request_;
  std::uint32_t grants_sent_ = 0;
  std::uint32_t grants_filled_ = 0;
  std::uint32_t fills_taken_ = 0;
  std::uint32_t grants_arrived_ = 0;
  std::uint32_t grants_taken_ = 0;
  Stage stage_ = Stage::fresh;
  std::uint32_t probe_ = 0;
  bool peer_proved_ = false;
  const char* fault_ = nullptr;
  int fault_error_ = 0;
  bool fault_is_remote_ = false;  ///< A request failed on its way, so the peer may know why.
};

}  // namespace tutti::runtime
