// One rank's memory, and what each of its steps does to it.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "compiler/optimize/blocks.hpp"
#include "compiler/verify/terms.hpp"

namespace tutti::compiler {

/// Throws a `race` fault if some step writes a block twice, other than by reductions.
void check_races(const Schedule& schedule);

/// How many blocks a transfer sends or receives.
inline std::int64_t message_blocks(const Transfer& transfer) {
  if (!is_message(transfer.action)) return 0;
  return block_count(transfer.action == Action::send ? transfer.from : transfer.to);
}

/// Runs a schedule that has no races. Buffers that overlap really are the same memory. Its `traffic` is the
/// blocks of all its messages, sent and received, in written order. Reading an empty block throws a `Fault`.
class RankMemory {
 public:
  RankMemory(const Schedule& schedule, Terms& terms);

  [[nodiscard]] bool finished() const { return first_ == schedule_->transfers.size(); }

  /// The transfers of the current step are those from `first()` up to `end()`; none until it has begun.
  [[nodiscard]] std::size_t first() const { return first_; }
  [[nodiscard]] std::size_t end() const { return end_; }

  /// Fills in what the next step sends.
  void begin_step(std::span<Term> traffic);

  /// Does all the step's writes. What it receives must have been filled in.
  void end_step(std::span<const Term> traffic);

  /// The caller's `output`; empty if this rank has no result.
  [[nodiscard]] std::span<const Term> result() const;

 private:
  struct Operand;

  [[nodiscard]] std::span<const Transfer> step() const;
  [[nodiscard]] Run locate(Run run) const { return shared_ ? shared_->renamed(run) : run; }
  void require_filled(const Transfer& transfer, const Blocks& blocks) const;
  Term* read(const Blocks& blocks, Term* out) const;
  void reduce(std::span<Operand> operands);

  const Schedule* schedule_;
  Terms* terms_;
  std::optional<SharedMemory> shared_;
  BlockTable<Term> memory_;
  std::size_t first_ = 0;
  std::size_t end_ = 0;
  std::size_t traffic_done_ = 0;
};

}  // namespace tutti::compiler
