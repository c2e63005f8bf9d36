// The operations are performed once, in their order. That proves every other order too, because of what is
// checked on the way: whenever an operation reads a block, it depends on the step's last writer of that
// block, and whenever it writes one, also on all readers since. In any order that keeps the dependences, each
// block then sees the same writes in the same sequence, and each read the same write.
//
// An aligned dependence lets an operation follow an earlier one byte by byte. It orders two uses of a block
// only if the block lies at the same offset in both, for every count. So offsets are sums of symbolic
// lengths: a 64-bit hash of the piece number and, with uneven rows, of the row.
//
// None of this shares code with lowering, which works on runs where this works on single blocks.
#include "compiler/verify/plan_replay.hpp"

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/verify/plan_form.hpp"

namespace tutti::compiler {
namespace {

/// One operation's use of one block. Uses are numbered from 1 through the whole plan, so a block's numbers
/// from earlier steps need no clearing.
struct Use {
  std::uint64_t offset = 0;
  std::uint32_t operation = 0;
  std::uint32_t earlier_read = 0;  ///< Of a read: the one before it, since the block's last write.
};

struct Block {
  Term term = nothing;
  std::uint32_t last_write = 0;
  std::uint32_t last_read = 0;  ///< Since that write.
};

Run whole(const Schedule& schedule, Buffer buffer) {
  const Run run{0, static_cast<std::int32_t>(buffer_blocks(schedule, buffer)), buffer};
  return schedule.overlap == Overlap::none ? run : shared_memory(schedule, schedule.overlap).renamed(run);
}

/// The caller's buffers, and all the scratch that the plan names.
BlockTable<Block> empty_memory(const Plan& plan, const Schedule& schedule) {
  std::vector<Run> runs;
  if (dsl::has_input(schedule.kind, schedule.rank, schedule.root))
    runs.push_back(whole(schedule, Buffer::input));
  if (dsl::has_result(schedule.kind, schedule.rank, schedule.root))
    runs.push_back(whole(schedule, Buffer::output));
  for (const Plan::Part& part : plan.parts) {
    for (const Plan::Place place : {part.target, part.source, part.other}) {
      if (place.buffer == engine::scratch_buffer) runs.push_back(run_at(place, part.blocks));
    }
  }
  return BlockTable<Block>(Schedule{}, {}, runs);
}

class PlanReplay {
 public:
  PlanReplay(const SimulatedRank& source, const Schedule& optimized, const Plan& plan, const Target& target,
             const Terms& terms, const dsl::Location& definition)
      : source_(source),
        optimized_(optimized),
        plan_(plan),
        terms_(terms),
        definition_(definition),
        rules_(optimized, target, plan.scratch_blocks),
        matched_(check_form(plan, optimized, rules_, definition)),
        memory_(empty_memory(plan, optimized)),
        followers_(plan.operations.size()) {}

  void run() {
    fill_data();
    for (const Plan::Range step : plan_.steps) {
      uses_before_step_ += static_cast<std::uint32_t>(uses_.size());
      uses_.clear();
      // Nothing can overtake an operation that is alone in its step.
      is_alone_ = step.size() == 1;
      for (current_ = step.begin; current_ != step.end; ++current_) {
        note_dependences(step);
        perform(plan_.operations[current_]);
      }
    }
    const std::span<const Term> wanted = source_.memory.result();
    if (!wanted.empty() &&
        !std::ranges::equal(memory_[whole(optimized_, Buffer::output)], wanted, {}, &Block::term))
      throw miscompiled(optimized_, definition_, "ends with another result");
  }

 private:
  /// The latest operation that depends on a given one.
  struct Follower {
    std::uint32_t operation = Plan::none;
    bool aligned = false;
  };

  void require(bool holds, std::string_view problem) const {
    if (!holds) throw miscompiled(optimized_, *matched_[current_].where, problem);
  }

  void fill_data() {
    const Run data = whole(optimized_, data_buffer(optimized_.kind));
    if (data.count == 0 || (only_root_has_data(optimized_.kind) && optimized_.rank != optimized_.root))
      return;
    Term leaf = terms_.leaf(optimized_.rank, 0);
    for (Block& block : memory_[data]) block.term = leaf++;
  }

  void note_dependences(Plan::Range step) {
    const Plan::Operation& operation = plan_.operations[current_];
    for (std::uint32_t i = operation.dependences.begin; i != operation.dependences.end; ++i) {
      const Plan::Dependence& dependence = plan_.dependences[i];
      // Either could stall the step for ever.
      require(dependence.operation >= step.begin && dependence.operation < current_ &&
                  operation.opcode != Opcode::send,
              "makes a send wait, or an operation wait for one that is not before it in its step");
      require(plan_.operations[dependence.operation].has_dependents,
              "waits for an operation that reports no progress");
      followers_[dependence.operation] = {current_, dependence.aligned};
    }
  }

  void perform(const Plan::Operation& operation) {
    const Term* message = source_.traffic.data() + matched_[current_].traffic_at;
    offset_ = 0;
    for (std::uint32_t i = operation.parts.begin; i != operation.parts.end; ++i) {
      perform_part(operation, plan_.parts[i], message);
      if (operation.opcode != Opcode::local) message += plan_.parts[i].blocks;
    }
  }

  void perform_part(const Plan::Operation& operation, const Plan::Part& part, const Term* message) {
    const auto blocks_at = [&](Plan::Place place, bool is_used) {
      return is_used ? memory_[run_at(place, part.blocks)] : std::span<Block>();
    };
    const std::span<Block> sources = blocks_at(part.source, operation.opcode != Opcode::receive);
    const std::span<Block> others = blocks_at(part.other, part.form != Form::store);
    const std::span<Block> targets = blocks_at(part.target, operation.opcode != Opcode::send);
    const Run measured = measured_run(operation, part);
    const std::uint64_t row_hash = scramble(static_cast<std::uint64_t>(rules_.row_length(measured)));
    std::int64_t piece = measured.first % plan_.pieces;
    for (std::size_t i = 0; i < static_cast<std::size_t>(part.blocks); ++i) {
      Term term = sources.empty() ? message[i] : read(sources[i]);
      if (!others.empty()) {
        const Term other = read(others[i]);
        term = part.form == Form::before ? terms_.combined(term, other) : terms_.combined(other, term);
      }
      if (targets.empty()) {
        require(term == message[i], "sends other data");
      } else {
        write(targets[i], term);
      }
      offset_ += scramble(row_hash + static_cast<std::uint64_t>(piece) + 1);
      if (++piece == plan_.pieces) piece = 0;
    }
  }

  Term read(Block& block) {
    require(block.term != nothing, "reads a block before it holds anything");
    if (is_alone_) return block.term;
    if (const Use* writer = in_this_step(block.last_write)) require_after(*writer);
    block.last_read = add_use(block.last_read);
    return block.term;
  }

  void write(Block& block, Term term) {
    block.term = term;
    if (is_alone_) return;
    if (const Use* writer = in_this_step(block.last_write)) require_after(*writer);
    for (const Use* reader = in_this_step(block.last_read); reader != nullptr;
         reader = in_this_step(reader->earlier_read))
      require_after(*reader);
    block = {term, add_use(0), 0};
  }

  void require_after(const Use& earlier) const {
    if (earlier.operation == current_) return;
    const Follower& follower = followers_[earlier.operation];
    require(follower.operation == current_,
            "lets two operations use a block in either order, one of them to write it");
    require(!follower.aligned || earlier.offset == offset_,
            "lets an operation follow another byte by byte, though they use a block at different offsets");
  }

  [[nodiscard]] const Use* in_this_step(std::uint32_t use) const {
    return use > uses_before_step_ ? &uses_[use - uses_before_step_ - 1] : nullptr;
  }

  std::uint32_t add_use(std::uint32_t earlier_read) {
    uses_.push_back({offset_, current_, earlier_read});
    return uses_before_step_ + static_cast<std::uint32_t>(uses_.size());
  }

  const SimulatedRank& source_;
  const Schedule& optimized_;
  const Plan& plan_;
  const Terms& terms_;
  const dsl::Location& definition_;
  BufferRules rules_;
  std::vector<MatchedOperation> matched_;
  BlockTable<Block> memory_;
  std::vector<Follower> followers_;  ///< By operation.

  std::vector<Use> uses_;  ///< Of the present step.
  std::uint32_t uses_before_step_ = 0;
  bool is_alone_ = false;
  std::uint32_t current_ = 0;  ///< The operation being performed.
  std::uint64_t offset_ = 0;   ///< Of its present block.
};

}  // namespace

void check_plan(const SimulatedRank& source, const Schedule& optimized, const Plan& plan,
                const Target& target, const Terms& terms, const dsl::Location& definition) {
  PlanReplay(source, optimized, plan, target, terms, definition).run();
}

}  // namespace tutti::compiler
