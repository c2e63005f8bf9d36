#include "compiler/verify/rank_memory.hpp"

#include <fmt/core.h>

#include <numeric>
#include <tuple>
#include <utility>

#include "compiler/verify/fault.hpp"

namespace tutti::compiler {
namespace {

using boost::container::small_vector;

Run whole(const Schedule& schedule, Buffer buffer) {
  return {0, static_cast<std::int32_t>(buffer_blocks(schedule, buffer)), buffer};
}

BlockTable<Term> empty_memory(const Schedule& schedule) {
  Blocks callers;
  if (dsl::has_input(schedule.kind, schedule.rank, schedule.root))
    callers.push_back(whole(schedule, Buffer::input));
  if (dsl::has_result(schedule.kind, schedule.rank, schedule.root))
    callers.push_back(whole(schedule, Buffer::output));
  return BlockTable<Term>(schedule, nothing, {callers.data(), callers.size()});
}

std::string write_text(const Transfer& transfer) {
  if (transfer.action == Action::recv) return fmt::format("a receive from rank {}", transfer.peer);
  if (transfer.action == Action::reduce) return fmt::format("a reduction from rank {}", transfer.peer);
  return transfer.action == Action::copy ? "a copy" : "a local reduction";
}

Fault race(const Schedule& schedule, Run block, const Transfer& earlier, const Transfer& later) {
  const bool is_one_transfer = &earlier == &later;
  const std::string writers = is_one_transfer ? write_text(later) + " whose view names it twice"
                                              : write_text(earlier) + " and " + write_text(later);
  Fault fault(dsl::Code::race, *later.where,
              fmt::format("rank {} writes {} twice in one step, by {}; only reductions may share a block",
                          schedule.rank, block_name(schedule, block), writers),
              {schedule.rank});
  if (earlier.where != later.where) fault.note(*earlier.where, "the other write is here");
  return fault;
}

}  // namespace

void check_races(const Schedule& schedule) {
  BlockTable<const Transfer*> writers(schedule, nullptr);
  for (const Transfer& transfer : schedule.transfers) {
    if (transfer.action == Action::seed) continue;
    for (const Run run : transfer.to) {
      const std::span<const Transfer*> earlier = writers[run];
      for (std::int32_t i = 0; i < run.count; ++i) {
        const Transfer* other = std::exchange(earlier[i], &transfer);
        if (other == nullptr || other->step != transfer.step) continue;
        if (is_reduction(other->action) && is_reduction(transfer.action)) continue;
        throw race(schedule, slice(run, i, 1), *other, transfer);
      }
    }
  }
}

struct RankMemory::Operand {
  Term* block;
  int rank;  ///< That it comes from.
  std::uint32_t written_order;
  Term term;

  bool operator<(const Operand& other) const {
    return std::tie(block, rank, written_order) < std::tie(other.block, other.rank, other.written_order);
  }
};

RankMemory::RankMemory(const Schedule& schedule, Terms& terms)
    : schedule_(&schedule), terms_(&terms), memory_(empty_memory(schedule)) {
  if (schedule.overlap != Overlap::none) shared_ = shared_memory(schedule, schedule.overlap);
  const Run data = whole(schedule, data_buffer(schedule.kind));
  if (data.count == 0 || (only_root_has_data(schedule.kind) && schedule.rank != schedule.root)) return;
  const std::span<Term> blocks = memory_[locate(data)];
  std::iota(blocks.begin(), blocks.end(), terms.leaf(schedule.rank, 0));
}

void RankMemory::begin_step(std::span<Term> traffic) {
  end_ = step_end(*schedule_, first_);
  Term* message = traffic.data() + traffic_done_;
  for (const Transfer& transfer : step()) {
    require_filled(transfer, transfer.from);
    message =
        transfer.action == Action::send ? read(transfer.from, message) : message + message_blocks(transfer);
  }
}

void RankMemory::end_step(std::span<const Term> traffic) {
  small_vector<Term, 16> sources;
  for (const Transfer& transfer : step()) {
    if (is_message(transfer.action)) continue;
    const std::size_t done = sources.size();
    sources.resize(done + block_count(transfer.from));
    read(transfer.from, sources.data() + done);
  }

  small_vector<Operand, 8> operands;
  const Term* message = traffic.data() + traffic_done_;
  const Term* source = sources.data();
  for (const Transfer& transfer : step()) {
    if (transfer.action == Action::send) message += block_count(transfer.from);
    const Term*& next = is_message(transfer.action) ? message : source;
    const int origin = transfer.action == Action::reduce ? transfer.peer : schedule_->rank;
    for (const Run run : transfer.to) {
      for (Term& block : memory_[locate(run)]) {
        if (is_reduction(transfer.action)) {
          operands.push_back({&block, origin, static_cast<std::uint32_t>(operands.size()), *next++});
        } else {
          block = *next++;
        }
      }
    }
  }
  if (!operands.empty()) reduce({operands.data(), operands.size()});
  traffic_done_ = static_cast<std::size_t>(message - traffic.data());
  first_ = end_;
}

std::span<const Term> RankMemory::result() const {
  if (!dsl::has_result(schedule_->kind, schedule_->rank, schedule_->root)) return {};
  return memory_[locate(whole(*schedule_, Buffer::output))];
}

std::span<const Transfer> RankMemory::step() const {
  return std::span(schedule_->transfers).subspan(first_, end_ - first_);
}

void RankMemory::require_filled(const Transfer& transfer, const Blocks& blocks) const {
  for (const Run run : blocks) {
    const std::span<const Term> terms = memory_[locate(run)];
    const auto empty = std::find(terms.begin(), terms.end(), nothing);
    if (empty == terms.end()) continue;
    const char* verb = transfer.action == Action::send ? "sends" : "reads";
    const char* reason = run.buffer == Buffer::input ? ": only the root's input is filled" : "";
    throw Fault(dsl::Code::uninitialized, *transfer.where,
                fmt::format("rank {} {} {} before it holds anything{}", schedule_->rank,
                            &blocks == &transfer.to ? "reduces into" : verb,
                            block_name(*schedule_, slice(run, empty - terms.begin(), 1)), reason),
                {schedule_->rank});
  }
}

Term* RankMemory::read(const Blocks& blocks, Term* out) const {
  for (const Run run : blocks) out = std::copy_n(memory_[locate(run)].begin(), run.count, out);
  return out;
}

void RankMemory::reduce(std::span<Operand> operands) {
  for (const Transfer& transfer : step()) {
    if (is_reduction(transfer.action)) require_filled(transfer, transfer.to);
  }
  if (!std::is_sorted(operands.begin(), operands.end())) std::sort(operands.begin(), operands.end());
  for (auto next = operands.begin(); next != operands.end();) {
    Term* const block = next->block;
    Term total = nothing;
    const auto add = [&](Term term) { total = total == nothing ? term : terms_->combine(total, term); };
    for (; next != operands.end() && next->block == block && next->rank < schedule_->rank; ++next)
      add(next->term);
    add(*block);
    for (; next != operands.end() && next->block == block; ++next) add(next->term);
    *block = total;
  }
}

}  // namespace tutti::compiler
