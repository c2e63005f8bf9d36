// A reliable-connected queue pair with a completion queue of its own, from creation to teardown.
#pragma once

#include "runtime/control/wire.hpp"
#include "runtime/transport/verbs/device.hpp"

namespace tutti::runtime {

class QueuePair {
 public:
  /// Leaves it in INIT with all its receives posted.
  QueuePair(Device& device, std::uint32_t send_depth, std::uint32_t receive_depth);
  ~QueuePair();
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;

  /// Marks the completion of a receive, since a failed completion has no opcode.
  static constexpr std::uint64_t receive_id = std::uint64_t{1} << 63;

  void describe(Packet& offer) const;
  /// Takes it to RTS. Throws `Declined` if the two ports can't talk.
  void connect(Packet& offer);

  /// Receives take only immediates, so they have no memory. Returns an error number.
  int post_receives(std::uint32_t count);

  [[nodiscard]] ibv_qp* pair() const { return pair_.get(); }
  [[nodiscard]] ibv_cq* completions() const { return completions_.get(); }
  [[nodiscard]] std::uint32_t inline_bytes() const { return inline_bytes_; }
  [[nodiscard]] std::uint32_t max_message_bytes() const { return max_message_bytes_; }

 private:
  void create(std::uint32_t send_depth, std::uint32_t receive_depth);
  void move_to(ibv_qp_state state, ibv_qp_attr attributes, int mask);

  Device& device_;
  CompletionQueueHandle completions_;
  QueuePairHandle pair_;
  std::uint32_t first_packet_;
  std::uint32_t inline_bytes_ = 0;
  std::uint32_t max_message_bytes_ = 0;
};

}  // namespace tutti::runtime
