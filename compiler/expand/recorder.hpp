// Hands out buffers as views, and writes transfers of views into a schedule.
//
// A view lists addresses. Each buffer has its own span of them, which starts at a multiple of `pieces`,
// so an address modulo `pieces` is the block's piece number.
#pragma once

#include <array>
#include <vector>

#include "compiler/expand/value.hpp"
#include "compiler/ir/schedule.hpp"
#include "dsl/routine.hpp"

namespace tutti::compiler::evaluation {

class Recorder {
 public:
  /// `start` says which kind, rank, size and root the schedule is for.
  Recorder(Schedule start, Budget& budget) : schedule_(std::move(start)), holding_(budget) {}

  /// Faults unless a `require` or `pieces` may still run.
  void check_preamble() const;
  void set_pieces(const Value& count, const dsl::Location& where);

  /// Faults if this kind lacks what the name means.
  void check_exists(dsl::Op fixed_name) const;
  void check_reduction() const;

  const Value& buffer(Buffer which);
  Value scratch(const Value& count, std::string_view name, const dsl::Location& where);
  Value scratch_like(const Value& view, std::string_view name, const dsl::Location& where);

  void begin_step(const dsl::Location& where);
  void end_step();

  /// Each pass of a `together for` numbers its steps from where the loop began.
  void begin_together();
  void begin_pass();
  void end_together(Integer loops);

  /// `view` is null for a signal or a wait.
  void message(Action action, const List* view, int peer, const dsl::Location& where);
  void local(Action action, const Value& from, const Value& to, const dsl::Location& where);

  /// A transfer of no blocks does nothing, but is still a step if it stands outside one.
  void empty_transfer() { take_step(); }

  /// Puts the transfers in order of their steps, and numbers the steps that have any from 0.
  Schedule finish();

 private:
  struct Together {
    std::uint32_t first_step = 0;
    std::uint32_t end_step = 0;  ///< One past the last step of its longest pass so far.
  };

  /// The step of a transfer that is written now.
  std::uint32_t take_step() { return open_step_ != nullptr ? step_ : step_++; }
  void fix_pieces();
  /// The address of a buffer's block 0.
  Integer base(Buffer which);
  Stride fresh_blocks(Integer piece, Integer step, Integer count);
  Value name_scratch(ListPointer addresses, std::string_view name, const dsl::Location& where);
  void to_blocks(const List& view, Blocks& blocks);
  void check_writable(const Blocks& blocks) const;
  void check_pieces_agree(const Transfer& transfer) const;
  Transfer& add(Action action, int peer, const dsl::Location& where);

  Schedule schedule_;
  Holding holding_;
  Integer span_ = 0;              ///< Addresses per buffer; 0 until one is named.
  std::array<Value, 2> buffers_;  ///< `input` and `output`, once named.
  const dsl::Location* open_step_ = nullptr;
  std::uint32_t step_ = 0;           ///< The open one, or else the next. Empty steps count.
  std::vector<Together> togethers_;  ///< Those that are open, the innermost last.
};

}  // namespace tutti::compiler::evaluation
