// The lower half of a verbs link: its completions, its credits, and the notes that its two ends write to each
// other. Everything that it sends is an RDMA write with an immediate, from whose completion the peer learns
// of it.
#pragma once

#include "runtime/transport/planning_link.hpp"
#include "runtime/transport/verbs/queue_pair.hpp"
#include "runtime/transport/verbs/rings.hpp"

namespace tutti::runtime {

/// A receiver's word on a stretch of a long message.
struct Grant {
  /// Which stretch. These three rise from one grant to the next.
  std::uint64_t call;
  std::uint32_t ordinal;  ///< Of the message, among the call's on this link.
  std::uint32_t key;
  std::uint64_t end;

  std::uint64_t begin;
  std::uint64_t stamp;
  std::uint64_t address;  ///< Where `begin` goes; 0 if the stretch is to come through the ring.
};

class CreditLink : public PlanningLink, private Completions::Listener {
 public:
  explicit CreditLink(const LinkContext& context);

  std::optional<std::uint64_t> next_stamp() override;
  void settle() override;
  void inspect() override;
  void arm(Wakeups& wakeups, bool sending) override;
  /// The peer may have to send a packet again whose acknowledgement was lost.
  [[nodiscard]] bool lingers() const override { return true; }
  void drain(Clock::time_point deadline) override;
  void add_traffic(Traffic& traffic) const override;

  // For set-up, which may open and close a link several times before it finds a pair of ports that works.

  /// Returns what the peer's `join` needs.
  Packet open(const std::shared_ptr<Device>& device, CompletionQueues& queues);
  /// Returns an error number, as `QueuePair::connect` does.
  int join(Packet offer, const PortSurvey& peer_port, int mtu_bytes);
  /// Sends an empty packet and one of `mtu_bytes`. The peer must have joined.
  void send_probes(int mtu_bytes);
  enum class Probes : std::uint8_t { none, only_empty, both };
  /// Which of them have been acknowledged.
  Probes probes_through();
  [[nodiscard]] bool has_fault() const { return fault_ != nullptr; }
  [[nodiscard]] std::string fault_text() const;
  /// After this the device touches no memory for this link.
  void close();

 protected:
  [[nodiscard]] Device& device() const { return pair_->completions().device(); }
  /// The longest work request that both ports take.
  [[nodiscard]] std::uint32_t max_message_bytes() const { return max_message_bytes_; }

  void poll();
  /// Makes the ring and the staging about this large, if the budget allows.
  void grow(std::uint64_t ring_bytes, std::uint64_t staging_bytes, std::size_t links);

  /// False while the peer has no place for another, or this end no room to send it.
  bool send_grant(const Grant& grant);
  /// The oldest grant that has arrived and has not been dropped.
  [[nodiscard]] std::optional<Grant> oldest_grant() const;
  void drop_oldest_grant();
  virtual void drop_used_grants() = 0;
  /// Sends what this end owes, if that is much.
  void return_credits();

 private:
  using Notice = engine::verbs::Notice;

  void complete(const ibv_wc& completion) override;
  void after_completions() override;
  bool accept(std::uint32_t immediate, std::uint32_t bytes);
  bool accept_piece(Notice notice, std::uint32_t bytes);
  bool use_ring(RemoteMemory ring, Notice first);
  bool send_note(Notice notice, std::size_t offset, std::span<const std::byte> note);
  void post_write(Notice notice, std::uint64_t address, std::span<const std::byte> bytes,
                  std::uint32_t flags);
  void ask_for_completion();
  void post_empty_write();
  void free_staging(std::uint64_t record);
  void offer_ring();
  void note_fault(const char* what, int error = 0);

  std::uint32_t first_request_;
  std::uint32_t max_message_bytes_ = 0;
  std::array<engine::verbs::WorkRequest, engine::verbs::send_depth> requests_{};
  std::array<engine::verbs::Arrival, engine::verbs::send_depth> arrivals_{};
  std::array<std::uint64_t, engine::verbs::send_depth> remote_taken_{};
  RemoteMemory peer_notes_;

  /// What is counted anew each time that the link is opened.
  struct Counts {
    std::uint32_t receives_used = 0;  ///< And not yet posted again.
    std::uint32_t grants_unanswered = 0;
    std::uint32_t grants_sent = 0;
    std::uint32_t grants_arrived = 0;
    std::uint32_t grants_dropped = 0;
    Traffic traffic;
  } counts_;
  bool must_offer_ring_ = false;
  std::uint64_t wanted_ring_ = 0;  ///< Left over while the peer had yet to start on the last one.

  const char* fault_ = nullptr;
  int fault_error_ = 0;
  bool fault_is_remote_ = false;  ///< A request failed on its way, so the peer may know why.

  std::shared_ptr<Device> device_;
  std::optional<Rings> rings_;
  std::optional<QueuePair> pair_;
};

}  // namespace tutti::runtime
