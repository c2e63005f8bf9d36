// A reliable-connected queue pair, from creation to teardown.
#pragma once

#include "runtime/control/wire.hpp"
#include "runtime/transport/verbs/completions.hpp"

namespace tutti::runtime {

class QueuePair {
 public:
  /// Leaves it in INIT with all its receives posted. Its completions go to `listener`.
  QueuePair(std::shared_ptr<Completions> completions, Completions::Listener& listener,
            std::uint32_t send_depth, std::uint32_t receive_depth);
  ~QueuePair();
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;

  /// Marks the id of a receive, since a failed completion has no opcode.
  static constexpr std::uint64_t receive_bit = std::uint64_t{1} << 32;

  /// What one end must know of the other's queue pair.
  struct Address {
    std::uint32_t number = 0;
    std::uint32_t first_packet = 0;
  };
  [[nodiscard]] Address address() const { return {pair_->qp_num, first_packet_}; }

  /// Takes it to RTS. Returns an error number; after ETIMEDOUT, it may be tried again.
  int connect(const PortSurvey& peer_port, Address peer, int mtu_bytes);

  /// Receives take only immediates, so they have no memory. Returns an error number.
  int post_receives(std::uint32_t count);

  [[nodiscard]] ibv_qp* pair() const { return pair_.get(); }
  [[nodiscard]] Completions& completions() const { return *completions_; }
  [[nodiscard]] std::uint64_t id_base() const { return id_base_; }
  [[nodiscard]] std::uint32_t inline_bytes() const { return inline_bytes_; }

 private:
  [[nodiscard]] Device& device() const { return completions_->device(); }
  void create(std::uint32_t send_depth, std::uint32_t receive_depth);
  void close();
  int move_to(ibv_qp_state state, ibv_qp_attr attributes, int mask);

  std::shared_ptr<Completions> completions_;
  QueuePairHandle pair_;
  std::uint64_t id_base_ = 0;
  std::uint32_t first_packet_;
  std::uint32_t inline_bytes_ = 0;
};

}  // namespace tutti::runtime
