// Which steps of an algorithm must come before which, if sends never wait, as MSCCL assumes.
#pragma once

#include <array>
#include <vector>

#include "compiler/import/algorithm.hpp"

namespace tutti::msccl {

/// Steps go by their places in `Algorithm::steps`, and `nobody` stands for none.
class Order {
 public:
  /// Fails for a message that lacks its other half or differs from it, and for steps that wait for ever.
  explicit Order(const Algorithm& algorithm);

  /// What a step waits for.
  struct Causes {
    int previous = nobody;    ///< In its thread block.
    int dependency = nobody;  ///< In another thread block of its GPU.
    int sender = nobody;      ///< Of its message.

    [[nodiscard]] std::array<int, 3> all() const { return {previous, dependency, sender}; }
  };
  [[nodiscard]] const Causes& causes_of(int step) const { return causes_[step]; }

  /// All steps, each after its causes.
  [[nodiscard]] const std::vector<int>& sequence() const { return sequence_; }

  /// The fewest messages that a connection must hold for all steps to finish, where a step that receives and
  /// sends needs its message and room for the next at once. 0 if there are no messages.
  [[nodiscard]] int slots_needed() const;

 private:
  /// The k-th send meets the k-th receive.
  struct Connection {
    std::vector<int> sends;
    std::vector<int> receives;
  };

  void find_dependencies();
  void find_connections();
  void pair_messages(const Connection& connection);
  /// The steps that can finish, in order, if each also waits for the one that `also_awaited` gives it.
  [[nodiscard]] std::vector<int> run(const std::vector<int>& also_awaited) const;
  [[noreturn]] void fail_with_cycle() const;

  const Algorithm& algorithm_;
  std::vector<Causes> causes_;
  std::vector<Connection> connections_;
  std::vector<int> sequence_;
};

/// Fails if two steps of a GPU use a chunk, one of them writes it, and neither is sure to come first.
void check_races(const Algorithm& algorithm, const Order& order, bool in_place);

}  // namespace tutti::msccl
