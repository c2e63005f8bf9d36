#include "compiler/cost/survey.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/lower/lower.hpp"
#include "compiler/verify/fault.hpp"
#include "compiler/verify/pair_table.hpp"
#include "compiler/verify/prove.hpp"

namespace tutti::compiler {
namespace {

constexpr std::int64_t max_work = 30 * default_budget;
/// An entry in a vector that doubles, and its share of what playing and predicting need.
constexpr std::int64_t bytes_per_transfer = 2 * sizeof(Outline::Entry) + 16;
constexpr std::int64_t bytes_per_extent = 3 * sizeof(Extent) + 64;
constexpr std::int64_t bytes_per_run = 2 * sizeof(Extent::value_type);

/// Ranks fail to fit together at a size that was too large for the first, brief proof.
struct Misfit {};

/// Only a step with several operands needs scratch beyond what the optimizer left.
bool may_need_temporaries(const Schedule& schedule) {
  const Transfer* previous = nullptr;
  for (const Transfer& transfer : schedule.transfers) {
    if (transfer.action != Action::reduce || transfer.peer >= schedule.rank) continue;
    if (previous != nullptr && previous->step == transfer.step) return true;
    previous = &transfer;
  }
  return false;
}

std::uint64_t peer_count(const Schedule& schedule) {
  std::vector<int> peers;
  for (const Transfer& transfer : schedule.transfers) {
    if (transfer.peer >= 0 && transfer.peer != schedule.rank) peers.push_back(transfer.peer);
  }
  std::sort(peers.begin(), peers.end());
  return std::unique(peers.begin(), peers.end()) - peers.begin();
}

class Surveyor {
 public:
  Surveyor(const dsl::Definition& definition, const Case& group)
      : expander_(definition, group), size_(group.size) {}

  std::variant<Survey, Refusal> run() {
    const Expansion first = expand_rank(expander_, 0);
    if (const auto* refusal = std::get_if<Refusal>(&first)) return *refusal;
    foresee();
    for (int rank = 0; rank < size_; ++rank) add(expand(rank));
    if (!survey_.outline.play()) throw Misfit{};
    return std::move(survey_);
  }

 private:
  /// Refuses at once a group that would not fit even if all ranks were as cheap as the cheapest of a few.
  void foresee() {
    constexpr std::uint64_t samples = 8;
    Cost whole;
    for (std::uint64_t i = 0; i < samples; ++i) {
      const Cost cost = cost_of(expand(static_cast<int>(scramble(i) % size_)));
      whole = cost.times(size_);
      if (meter_.has_room(whole)) return;
      meter_.spend({.work = cost.work});
    }
    meter_.foresee(whole);
  }

  Schedule expand(int rank) {
    Expansion expansion = expand_rank(expander_, rank);
    if (std::holds_alternative<Refusal>(expansion)) throw Misfit{};
    return std::get<Schedule>(std::move(expansion));
  }

  [[nodiscard]] Cost cost_of(const Schedule& schedule) const {
    std::int64_t runs = 0;
    for (const Transfer& transfer : schedule.transfers) runs += transfer.from.size() + transfer.to.size();
    const std::int64_t transfers = std::ssize(schedule.transfers);
    return {300 + expander_.steps_taken() / 2 + 50 * transfers + 30 * runs,
            128 + bytes_per_transfer * transfers};
  }

  void add(Schedule schedule) {
    meter_.spend(cost_of(schedule));
    Outline& outline = survey_.outline;
    if (outline.size() > 0 && schedule.pieces != outline.pieces()) throw Misfit{};
    optimize(schedule, {});
    const std::int64_t scratch =
        may_need_temporaries(schedule) ? lower(schedule, {}, {}).scratch_blocks : schedule.scratch_blocks;
    survey_.scratch_blocks = std::max(survey_.scratch_blocks, scratch);
    survey_.peers = std::max(survey_.peers, peer_count(schedule));
    const std::size_t known = outline.extents().size();
    outline.add(schedule);
    for (const Extent& extent : std::span(outline.extents()).subspan(known))
      meter_.spend({.bytes = bytes_per_extent + bytes_per_run * std::ssize(extent)});
  }

  Expander expander_;
  int size_;
  Meter meter_{max_work};
  Survey survey_;
};

void throw_if_faulty(const Verdict& verdict) {
  if (verdict.failure) throw dsl::Error(verdict.failure->diagnostic);
}

}  // namespace

std::variant<Survey, Refusal> survey(const dsl::Definition& definition, const Case& group) {
  const Verdict verdict = verify_group(definition, group);
  throw_if_faulty(verdict);
  try {
    std::variant<Survey, Refusal> result = Surveyor(definition, group).run();
    if (auto* made = std::get_if<Survey>(&result); made != nullptr && !verdict.complete)
      made->caveat = verdict.note;
    return result;
  } catch (const OverLimit&) {
    throw dsl::Error(dsl::Code::limit, *definition.where,
                     fmt::format("at {}, following every transfer would take more than 2 GiB or about half a "
                                 "minute; cost a smaller group",
                                 counted(group.size, "rank")));
  } catch (const Fault& fault) {
    dsl::Diagnostic diagnostic = fault.failure().diagnostic;
    diagnostic.remark.message.insert(0, fmt::format("at {}, ", counted(group.size, "rank")));
    throw dsl::Error(std::move(diagnostic));
  } catch (const Misfit&) {
    throw_if_faulty(verify(definition, group));
    throw std::logic_error("the verifier accepts a group that does not finish");
  }
}

}  // namespace tutti::compiler
