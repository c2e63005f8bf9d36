#include "compiler/verify/replay.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/verify/buffer_rules.hpp"
#include "compiler/verify/plan_replay.hpp"

namespace tutti::compiler {
namespace {

const Blocks& payload(const Transfer& message) {
  return message.action == Action::send ? message.from : message.to;
}

class Replay {
 public:
  Replay(const SimulatedRank& source, const Schedule& optimized, const Target& target,
         const dsl::Location& definition)
      : source_(source),
        optimized_(optimized),
        target_(target),
        definition_(definition),
        rules_(optimized, target, optimized.scratch_blocks) {}

  /// Those of `optimize`, on which lowering relies.
  void check_promises() const {
    require(optimized_.overlap == target_.overlap && optimized_.pieces == source_.schedule->pieces,
            definition_, "has another layout than was asked for");
    for (const Transfer& transfer : optimized_.transfers) check_transfer(transfer);
    check_messages();
    check_races(optimized_);
    check_hazards();
  }

  void check_data(Terms& terms) const {
    std::vector<Term> traffic = source_.traffic;
    RankMemory memory(optimized_, terms);
    while (!memory.finished()) {
      memory.begin_step(traffic);
      memory.end_step(traffic);
    }
    require(traffic == source_.traffic, definition_, "sends other data");
    const std::span<const Term> result = memory.result();
    require(std::equal(result.begin(), result.end(), source_.memory.result().begin()), definition_,
            "ends with another result");
  }

 private:
  void require(bool holds, const dsl::Location& where, std::string_view problem) const {
    if (!holds) throw miscompiled(optimized_, where, problem);
  }

  void check_transfer(const Transfer& transfer) const {
    for (const Run run : transfer.from)
      require(rules_.exists(run), *transfer.where, "reads a block that it may not name");
    for (const Run run : transfer.to) {
      require(rules_.is_writable(run), *transfer.where, "writes a block that it may not write");
    }
    require(is_message(transfer.action) || rules_.are_equally_long(transfer.from, transfer.to),
            *transfer.where, "moves data between blocks of different lengths");
  }

  void check_messages() const {
    const auto next_message = [](auto from, const Schedule& schedule) {
      return std::find_if(from, schedule.transfers.end(),
                          [](const Transfer& t) { return is_message(t.action); });
    };
    const Schedule& written = *source_.schedule;
    auto before = next_message(written.transfers.begin(), written);
    auto after = next_message(optimized_.transfers.begin(), optimized_);
    while (before != written.transfers.end() && after != optimized_.transfers.end()) {
      require(before->action == after->action && before->peer == after->peer &&
                  rules_.are_equally_long(payload(*before), payload(*after)),
              *before->where, "has another message in the place of this one");
      const Transfer& old_message = *std::exchange(before, next_message(before + 1, written));
      const Transfer& new_message = *std::exchange(after, next_message(after + 1, optimized_));
      const bool step_went_on = before != written.transfers.end() && before->step == old_message.step;
      const bool step_goes_on = after != optimized_.transfers.end() && after->step == new_message.step;
      require(step_went_on == step_goes_on, *old_message.where, "groups its messages into other steps");
    }
    require(before == written.transfers.end() && after == optimized_.transfers.end(), definition_,
            "has another number of messages");
  }

  void check_hazards() const {
    enum class Use : std::uint8_t { none, stored, reduced, seeded };
    BlockTable<Use> uses(optimized_, Use::none);
    for_each_step(optimized_, [&](std::span<const Transfer> step) {
      if (std::all_of(step.begin(), step.end(), [](const Transfer& t) { return is_message(t.action); }))
        return;
      for (const Transfer& transfer : step) {
        if (transfer.action != Action::seed)
          uses.fill(transfer.to, is_reduction(transfer.action) ? Use::reduced : Use::stored);
      }
      for (const Transfer& transfer : step) {
        if (is_message(transfer.action)) continue;
        for (const Run run : transfer.from) {
          require(uses.all_equal(run, Use::none), *transfer.where,
                  "overwrites the source of a local transfer in its step");
        }
        if (transfer.action != Action::seed) continue;
        for (const Run run : transfer.to) {
          require(uses.all_equal(run, Use::reduced), *transfer.where,
                  "seeds a block twice, or with no reduction into it");
          uses.fill(run, Use::seeded);
        }
      }
      for (const Transfer& transfer : step) uses.fill(transfer.to, Use::none);
    });
  }

  const SimulatedRank& source_;
  const Schedule& optimized_;
  const Target& target_;
  const dsl::Location& definition_;
  BufferRules rules_;
};

/// It is flattened, or the linker may take the copying of transfers from a file that is built unoptimized.
[[gnu::flatten]] Schedule optimized_copy(const Schedule& schedule, const Target& target,
                                         const Stages& stages) {
  Schedule copy = schedule;
  stages.optimize(copy, target, {});
  return copy;
}

/// Runs a check of one stage of the compiler, and marks a fault that it finds as that stage's bug.
void blame(std::string_view stage, const Target& target, const auto& check) {
  try {
    check();
  } catch (const Fault& fault) {
    constexpr std::array<std::string_view, 3> overlaps{
        "separate buffers", "buffers that start at one address", "one buffer that is a row of the other"};
    std::string& message = fault.failure().diagnostic.remark.message;
    message = fmt::format("{} once {} for {}{}; the schedule is sound, so this is a compiler bug", message,
                          stage, overlaps[static_cast<std::size_t>(target.overlap)],
                          target.uneven ? " and uneven rows" : "");
    fault.failure().compiler_bug = true;
    throw;
  }
}

}  // namespace

std::vector<Target> targets_of(const Schedule& schedule, bool allows_uneven) {
  std::vector<Target> targets;
  for (const bool uneven : {false, true}) {
    if (uneven && !allows_uneven) break;
    targets.push_back({Overlap::none, uneven});
    for (const Overlap overlap : allowed_overlaps(schedule.kind, schedule.rank, schedule.root, uneven)) {
      targets.push_back({overlap, uneven});
    }
  }
  return targets;
}

void check_compiled(const SimulatedRank& source, const Target& target, Terms& terms,
                    const dsl::Location& definition, const Stages& stages) {
  const Schedule optimized = optimized_copy(*source.schedule, target, stages);
  const Replay replay(source, optimized, target, definition);
  blame("optimized", target, [&] { replay.check_promises(); });
  const Plan plan = stages.lower(optimized, target, {});
  try {
    blame("lowered", target, [&] { check_plan(source, optimized, plan, target, terms, definition); });
  } catch (const Fault&) {
    // A right plan needs no right schedule, so that is replayed only to tell which stage is at fault.
    blame("optimized", target, [&] { replay.check_data(terms); });
    throw;
  }
}

bool compiles_right(const SimulatedRank& source, const Target& target, const Terms& terms,
                    const dsl::Location& definition, const Stages& stages) try {
  const Schedule optimized = optimized_copy(*source.schedule, target, stages);
  Replay(source, optimized, target, definition).check_promises();
  check_plan(source, optimized, stages.lower(optimized, target, {}), target, terms, definition);
  return true;
} catch (const Fault&) {
  return false;
}

}  // namespace tutti::compiler
