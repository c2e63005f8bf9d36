// A step's transfers happen together; a plan's operations are right when performed one by one. So each step
// becomes its sends, which read the state from before it, then its copies, then its arrivals and combines in
// the order of the ranks that they come from.
#include "compiler/lower/lower.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <memory_resource>
#include <span>
#include <unordered_map>
#include <utility>

#include "compiler/lower/dependences.hpp"
#include "compiler/lower/shape.hpp"
#include "compiler/plan/interval_map.hpp"
#include "dsl/text.hpp"

namespace tutti::compiler {
namespace {

using Place = Plan::Place;

static_assert(static_cast<int>(Buffer::input) == engine::input_buffer &&
              static_cast<int>(Buffer::output) == engine::output_buffer &&
              static_cast<int>(Buffer::scratch) == engine::scratch_buffer);

Place start_of(const Run& run) { return {static_cast<std::uint8_t>(run.buffer), run.first}; }
Place operator+(Place place, std::int64_t blocks) { return {place.buffer, place.block + blocks}; }

/// Calls `visit(from, to, blocks)` on each stretch of a local transfer that is a run on both sides.
template <class Visit>
void for_each_stretch(const Transfer& transfer, Visit visit) {
  auto from = transfer.from.begin();
  std::int64_t taken = 0;
  for (const Run& to : transfer.to) {
    for (std::int64_t given = 0; given < to.count;) {
      const std::int64_t blocks = std::min(from->count - taken, to.count - given);
      visit(start_of(*from) + taken, start_of(to) + given, blocks);
      given += blocks;
      taken += blocks;
      if (taken == from->count) {
        ++from;
        taken = 0;
      }
    }
  }
}

/// A place given by its distance from a block.
struct Relative {
  std::uint8_t buffer = 0;
  std::int64_t shift = 0;

  static Relative between(Place block, Place place) { return {place.buffer, place.block - block.block}; }
  [[nodiscard]] Place at(Place block) const { return {buffer, block.block + shift}; }
};

/// How far the operands of one block have been combined.
struct Fold {
  std::optional<Relative> seed;
  int lower_operands = 0;  ///< Those that stand before the block's own value.
  const dsl::Location* where = nullptr;
  std::optional<Relative> sum;  ///< Holds the operands so far, once there are any.

  [[nodiscard]] Place own(Place block) const { return seed ? seed->at(block) : block; }
};

class Lowering {
 public:
  Lowering(const Schedule& schedule, const Target& target)
      : schedule_(schedule), lengths_(schedule, target.uneven) {
    plan_.pieces = schedule.pieces;
    plan_.operations.reserve(schedule.transfers.size());
    plan_.parts.reserve(schedule.transfers.size());
    plan_.scratch_blocks = schedule.scratch_blocks;
  }

  void add_step(std::span<const Transfer> transfers) {
    const auto first = static_cast<std::uint32_t>(plan_.operations.size());
    folds_.clear();
    last_message_.clear();
    step_memory_.release();
    next_temporary_ = schedule_.scratch_blocks;
    add_sends(transfers);
    for (const Transfer& transfer : transfers) {
      if (transfer.action == Action::copy) add_copy(transfer);
    }
    add_arrivals(transfers);
    if (plan_.operations.size() == first) return;
    plan_.steps.push_back({first, static_cast<std::uint32_t>(plan_.operations.size())});
    add_dependences(plan_, lengths_, step_memory_);
  }

  Plan finish(std::string name) {
    plan_.name = std::move(name);
    add_shape(plan_);
    return std::move(plan_);
  }

 private:
  /// In written order, except that messages for one peer go together, to be posted as one chain.
  void add_sends(std::span<const Transfer> transfers) {
    std::pmr::map<int, std::size_t> turn(&step_memory_);
    std::pmr::vector<std::pair<std::size_t, const Transfer*>> sends(&step_memory_);
    for (const Transfer& transfer : transfers) {
      if (transfer.action != Action::send) continue;
      sends.emplace_back(turn.try_emplace(transfer.peer, turn.size()).first->second, &transfer);
    }
    std::sort(sends.begin(), sends.end());
    for (const auto& [unused, send] : sends) {
      open_message(Opcode::send, *send);
      for (const Run& run : send->from) add_to_message({.blocks = run.count, .source = start_of(run)});
    }
  }

  void add_copy(const Transfer& copy) {
    for_each_stretch(copy, [&](Place from, Place to, std::int64_t blocks) {
      add_local({.blocks = blocks, .target = to, .source = from}, copy.where);
    });
  }

  [[nodiscard]] int rank_of(const Transfer& transfer) const {
    return transfer.action == Action::combine ? schedule_.rank : transfer.peer;
  }

  void add_arrivals(std::span<const Transfer> transfers) {
    std::pmr::vector<const Transfer*> arrivals(&step_memory_);
    bool reduces = false;
    for (const Transfer& transfer : transfers) {
      if (transfer.action == Action::send || transfer.action == Action::copy) continue;
      note_operands(transfer);
      if (transfer.action != Action::seed) arrivals.push_back(&transfer);
      reduces |= transfer.action != Action::recv;
    }
    if (reduces) {
      std::sort(arrivals.begin(), arrivals.end(), [&](const Transfer* a, const Transfer* b) {
        return std::pair(rank_of(*a), a) < std::pair(rank_of(*b), b);
      });
    }
    const auto is_lower = [&](const Transfer* arrival) {
      return reduces && rank_of(*arrival) < schedule_.rank;
    };
    const auto own_place = std::find_if_not(arrivals.begin(), arrivals.end(), is_lower);
    std::for_each(arrivals.begin(), own_place, [&](const Transfer* arrival) { add_arrival(*arrival); });
    add_own_values();
    std::for_each(own_place, arrivals.end(), [&](const Transfer* arrival) { add_arrival(*arrival); });
  }

  void note_operands(const Transfer& transfer) {
    if (transfer.action == Action::seed) {
      for_each_stretch(transfer, [&](Place from, Place to, std::int64_t blocks) {
        folds_.update(to, blocks,
                      [&](Place, std::int64_t, Fold& fold) { fold.seed = Relative::between(to, from); });
      });
    } else if (transfer.action == Action::reduce && transfer.peer < schedule_.rank) {
      for (const Run& run : transfer.to) {
        folds_.update(start_of(run), run.count, [&](Place, std::int64_t, Fold& fold) {
          ++fold.lower_operands;
          fold.where = transfer.where;
        });
      }
    }
  }

  void add_arrival(const Transfer& transfer) {
    if (transfer.action == Action::combine) {
      for_each_stretch(transfer, [&](Place from, Place to, std::int64_t length) {
        folds_.update(to, length, [&](Place block, std::int64_t blocks, Fold& fold) {
          Plan::Part part = next_operand(block, blocks, fold, false);
          part.source = from + (block.block - to.block);
          add_local(part, transfer.where);
        });
      });
      return;
    }
    open_message(Opcode::receive, transfer);
    for (const Run& run : transfer.to) {
      if (transfer.action == Action::recv) {
        add_to_message({.blocks = run.count, .target = start_of(run)});
        continue;
      }
      folds_.update(start_of(run), run.count, [&](Place block, std::int64_t blocks, Fold& fold) {
        add_to_message(next_operand(block, blocks, fold, transfer.peer < schedule_.rank));
      });
    }
  }

  /// What to do with the next operand of some blocks.
  Plan::Part next_operand(Place block, std::int64_t blocks, Fold& fold, bool lower) {
    if (fold.sum) {
      const Place sum = fold.sum->at(block);
      return {.form = Form::after, .blocks = blocks, .target = sum, .other = sum};
    }
    if (fold.lower_operands > 1) {
      // The block's own value must wait its turn, so unless it lives elsewhere the sum does.
      const Place sum = fold.seed ? block : temporary_like(block, blocks);
      fold.sum = Relative::between(block, sum);
      return {.blocks = blocks, .target = sum};
    }
    fold.sum = Relative::between(block, block);
    return {.form = lower ? Form::before : Form::after,
            .blocks = blocks,
            .target = block,
            .other = fold.own(block)};
  }

  /// Combines each block's own value into the sum of several lower operands.
  void add_own_values() {
    folds_.update_all([&](Place block, std::int64_t blocks, Fold& fold) {
      if (fold.lower_operands < 2 || !fold.sum) return;
      add_local({Form::after, blocks, block, fold.own(block), fold.sum->at(block)}, fold.where);
      fold.sum = Relative::between(block, block);
    });
  }

  Place temporary_like(Place block, std::int64_t blocks) {
    const std::int64_t period = lengths_.period();
    const std::int64_t first =
        next_temporary_ + (lengths_.of(block) - next_temporary_ % period + period) % period;
    next_temporary_ = first + blocks;
    plan_.scratch_blocks = std::max(plan_.scratch_blocks, next_temporary_);
    return {engine::scratch_buffer, first};
  }

  Plan::Operation& open(Opcode opcode, const dsl::Location* where) {
    const auto [line, is_new] = lines_.try_emplace(where, static_cast<std::uint32_t>(plan_.lines.size()));
    if (is_new) plan_.lines.push_back({where->source->name, where->line, line_reader_.text_at(*where)});
    const auto parts = static_cast<std::uint32_t>(plan_.parts.size());
    return plan_.operations.emplace_back(
        Plan::Operation{.opcode = opcode,
                        .step = static_cast<std::uint32_t>(plan_.steps.size()),
                        .line = line->second,
                        .parts = {parts, parts}});
  }

  void open_message(Opcode opcode, const Transfer& transfer) {
    const auto [link, is_new] =
        links_.try_emplace(transfer.peer, static_cast<std::uint32_t>(plan_.peers.size()));
    if (is_new) plan_.peers.push_back(transfer.peer);
    std::uint32_t& last = last_message_.try_emplace({transfer.peer, opcode}, Plan::none).first->second;
    const std::uint32_t previous = std::exchange(last, static_cast<std::uint32_t>(plan_.operations.size()));
    Plan::Operation& operation = open(opcode, transfer.where);
    operation.link = link->second;
    operation.previous = previous;
  }

  /// Takes the longest contiguous stretch off the front of `part`.
  Plan::Part take_contiguous(Plan::Part& part, Opcode opcode) const {
    Plan::Part front = part;
    front.blocks = lengths_.contiguous(opcode == Opcode::send ? part.source : part.target, part.blocks);
    part = rest_of(part, front.blocks, opcode);
    return front;
  }

  static Plan::Part rest_of(Plan::Part part, std::int64_t skipped, Opcode opcode) {
    part.blocks -= skipped;
    if (opcode != Opcode::send) part.target = part.target + skipped;
    if (opcode != Opcode::receive) part.source = part.source + skipped;
    if (part.form != Form::store) part.other = part.other + skipped;
    return part;
  }

  /// Lengthens the last operation's last part, if `part` carries straight on from it.
  bool extend(const Plan::Part& part) {
    const Plan::Operation& operation = plan_.operations.back();
    if (operation.parts.size() == 0) return false;
    Plan::Part& last = plan_.parts.back();
    const Plan::Part next = rest_of(last, last.blocks, operation.opcode);
    const std::int64_t blocks = last.blocks + part.blocks;
    if (next.form != part.form || next.target != part.target || next.source != part.source ||
        next.other != part.other ||
        lengths_.contiguous(operation.opcode == Opcode::send ? last.source : last.target, blocks) != blocks) {
      return false;
    }
    last.blocks = blocks;
    return true;
  }

  void push_part(const Plan::Part& part) {
    Plan::Operation& operation = plan_.operations.back();
    plan_.parts.push_back(part);
    ++operation.parts.end;
    operation.form = operation.parts.size() == 1 ? part.form : Form::several;
  }

  void add_to_message(Plan::Part part) {
    while (part.blocks != 0) {
      const Plan::Part front = take_contiguous(part, plan_.operations.back().opcode);
      if (!extend(front)) push_part(front);
    }
  }

  void add_local(Plan::Part part, const dsl::Location* where) {
    while (part.blocks != 0) {
      open(Opcode::local, where);
      push_part(take_contiguous(part, Opcode::local));
    }
  }

  const Schedule& schedule_;
  LengthClasses lengths_;
  Plan plan_;
  std::unordered_map<int, std::uint32_t> links_;
  std::unordered_map<const dsl::Location*, std::uint32_t> lines_;
  dsl::LineReader line_reader_;

  // What follows lasts for one step. A usual step fits the first block of its memory, and so allocates
  // nothing.
  std::array<std::byte, 4096> first_block_;
  std::pmr::monotonic_buffer_resource step_memory_{first_block_.data(), first_block_.size()};
  IntervalMap<Fold> folds_{step_memory_};
  std::pmr::map<std::pair<int, Opcode>, std::uint32_t> last_message_{&step_memory_};
  std::int64_t next_temporary_ = 0;
};

}  // namespace

Plan lower(const Schedule& schedule, const Target& target, std::string name) {
  Lowering lowering(schedule, target);
  const std::vector<Transfer>& transfers = schedule.transfers;
  for (auto first = transfers.begin(); first != transfers.end();) {
    const auto last =
        std::find_if(first, transfers.end(), [&](const Transfer& t) { return t.step != first->step; });
    lowering.add_step({first, last});
    first = last;
  }
  return lowering.finish(std::move(name));
}

}  // namespace tutti::compiler
