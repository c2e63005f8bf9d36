#include "tools/command/draw/picture.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/cost/outline.hpp"
#include "compiler/verify/fault.hpp"

namespace tutti::draw {
namespace {

using compiler::Action;
using compiler::Blocks;
using compiler::Buffer;
using compiler::Outline;
using compiler::Run;
using compiler::Schedule;
using compiler::Transfer;

/// Consecutive blocks of a buffer as its author names and numbers them.
struct NamedRun {
  std::string_view name;
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t buffer_blocks = 0;
};

/// As much of the front of `run` as has one name.
NamedRun name_front(const Schedule& schedule, Run run) {
  for (const compiler::Scratch& scratch : schedule.scratches) {
    std::int64_t index = 0;
    for (const Run& own : scratch.blocks) {
      if (own.buffer == run.buffer && run.first >= own.first && run.first < own.end()) {
        return {scratch.name, index + run.first - own.first, std::min(run.end(), own.end()) - run.first,
                compiler::block_count(scratch.blocks)};
      }
      index += own.count;
    }
  }
  const dsl::KindTraits& kind = dsl::traits(schedule.kind);
  const bool is_input = run.buffer == Buffer::input;
  return {is_input ? "input" : "output", run.first, run.count,
          dsl::row_count(is_input ? kind.input : kind.output, schedule.size) * schedule.pieces};
}

/// "output", "output[2]" or "output[4..6, 0] ++ sums[1]".
std::string view_text(const Schedule& schedule, const Blocks& blocks) {
  constexpr std::size_t most_runs = 32;
  std::vector<NamedRun> runs;
  for (Run run : blocks) {
    while (run.count != 0 && runs.size() <= most_runs) {
      runs.push_back(name_front(schedule, run));
      run.first += runs.back().count;
      run.count -= static_cast<std::int32_t>(runs.back().count);
    }
  }
  if (runs.empty()) return {};
  if (runs.size() == 1 && runs[0].count == runs[0].buffer_blocks) return std::string(runs[0].name);
  std::string text;
  for (std::size_t i = 0; i < std::min(runs.size(), most_runs); ++i) {
    const NamedRun& run = runs[i];
    text +=
        i > 0 && run.name == runs[i - 1].name ? ", " : fmt::format("{}{}[", i > 0 ? "] ++ " : "", run.name);
    text +=
        run.count == 1 ? std::to_string(run.first) : fmt::format("{}..{}", run.first, run.first + run.count);
  }
  return text + (runs.size() > most_runs ? ", …]" : "]");
}

std::string tip_of(const Schedule& schedule, const Transfer& transfer) {
  const std::string blocks =
      view_text(schedule, transfer.action == Action::send ? transfer.from : transfer.to);
  return fmt::format("{}:{}, rank {}: {}", transfer.where->source->name, transfer.where->line, schedule.rank,
                     blocks.empty() ? "no blocks" : blocks);
}

class Painter {
 public:
  Painter(const std::vector<Schedule>& schedules, const std::vector<int>& hosts,
          const compiler::Failure* failure)
      : schedules_(schedules), hosts_(hosts), failure_(failure) {
    for (const Schedule& schedule : schedules) outline_.add(schedule);
    outline_.play();
    // Local transfers before each round, the round, and so on; then whatever went wrong.
    columns_.resize(2 * outline_.rounds() + 2);
    for (std::uint32_t round = 1; round <= outline_.rounds(); ++round)
      columns_[2 * round - 1].heading = fmt::format("round {}", round);
  }

  [[nodiscard]] std::uint32_t rounds() const { return outline_.rounds(); }

  std::vector<Column> paint() {
    for (const Schedule& schedule : schedules_) add_rank(schedule);
    if (failure_ != nullptr && failure_->wrong) add_wrong_result(*failure_->wrong);
    std::erase_if(columns_,
                  [](const Column& column) { return column.arrows.empty() && column.labels.empty(); });
    return std::move(columns_);
  }

 private:
  /// Up to the step that never ends, if there is one.
  void add_rank(const Schedule& schedule) {
    std::uint32_t rounds_done = 0;
    bool is_stuck = false;
    for (std::size_t index = 0; index < schedule.transfers.size() && !is_stuck;) {
      Column& before = columns_[2 * rounds_done];
      for (const Outline::Entry& entry : outline_.step_at(outline_.start_of(schedule.rank) + index)) {
        if (!entry.is_message()) {
          before.labels.push_back(local_label(schedule, index));
        } else if (entry.round == 0) {
          add_wait(schedule, index);
          is_stuck = true;
        } else if (!entry.receives()) {
          add_message(schedule, index, entry);
        }
        rounds_done = std::max(rounds_done, entry.round);
        ++index;
      }
    }
  }

  [[nodiscard]] Label local_label(const Schedule& schedule, std::size_t index) const {
    const Transfer& transfer = schedule.transfers[index];
    return {schedule.rank,
            fmt::format("{} {} {}", view_text(schedule, transfer.to),
                        transfer.action == Action::copy ? "=" : "+=", view_text(schedule, transfer.from)),
            is_at_fault(schedule, index) ? Style::fault : Style::local, tip_of(schedule, transfer)};
  }

  void add_message(const Schedule& sender, std::size_t index, const Outline::Entry& entry) {
    const Schedule& receiver = schedules_[entry.peer];
    const std::size_t other = entry.other_half - outline_.start_of(entry.peer);
    const Transfer& send = sender.transfers[index];
    const Transfer& receive = receiver.transfers[other];
    const std::string source = view_text(sender, send.from);
    const std::string target = view_text(receiver, receive.to);
    const Style data = receive.action == Action::reduce ? Style::reduce : Style::store;
    const Style head = target.empty() ? Style::signal : data;
    const bool is_marked = is_at_fault(sender, index) || is_at_fault(receiver, other);
    columns_[2 * entry.round - 1].arrows.push_back(
        {{sender.rank, source.empty() ? "signal" : source, is_marked ? Style::fault : head,
          tip_of(sender, send) + "\n" + tip_of(receiver, receive)},
         entry.peer,
         head,
         target == source ? "" : target,
         !hosts_.empty() && hosts_[sender.rank] != hosts_[entry.peer]});
  }

  void add_wait(const Schedule& schedule, std::size_t index) {
    const Transfer& transfer = schedule.transfers[index];
    Column& column = columns_.back();
    column.heading = "waits for ever";
    const char* aim = transfer.action == Action::send ? "send to" : "receive from";
    Label label{schedule.rank, fmt::format("line {}: to {} {}", transfer.where->line, aim, transfer.peer),
                Style::stuck, tip_of(schedule, transfer)};
    if (is_at_fault(schedule, index)) label.style = Style::fault;
    column.arrows.push_back({label, transfer.peer, Style::stuck});
  }

  void add_wrong_result(const compiler::WrongResult& wrong) {
    Column& column = columns_.back();
    column.heading = "result";
    const std::string result =
        wrong.block ? fmt::format("output[{}] is wrong", *wrong.block) : "ends too early";
    column.labels.push_back({wrong.rank, result, Style::fault, failure_->diagnostic.remark.message});
    const char* origin = schedules_[0].kind == dsl::Kind::bcast ? "output" : "input";
    const auto add = [&](const compiler::Contribution& part, std::string_view verdict) {
      column.labels.push_back({part.rank, wrong.block
                                              ? fmt::format("its {}[{}] {}", origin, part.block, verdict)
                                              : "never heard from"});
    };
    for (const auto& part : wrong.missing) add(part, "is missing");
    for (const auto& part : wrong.doubled) add(part, fmt::format("counts {} times", part.times));
    for (const auto& part : wrong.foreign) add(part, "doesn't belong");
  }

  /// It is a message that the verifier names, it writes the wrong block, or it stands where the error does.
  [[nodiscard]] bool is_at_fault(const Schedule& schedule, std::size_t index) const {
    if (failure_ == nullptr) return false;
    const Transfer& transfer = schedule.transfers[index];
    if (!failure_->waits.empty()) {
      return std::ranges::any_of(failure_->waits, [&](const compiler::Wait& wait) {
        return wait.rank == schedule.rank && wait.transfer == index;
      });
    }
    if (const auto& wrong = failure_->wrong) {
      return wrong->rank == schedule.rank && wrong->block &&
             std::ranges::any_of(transfer.to, [&](const Run& run) {
               return run.buffer == Buffer::output && *wrong->block >= run.first && *wrong->block < run.end();
             });
    }
    const auto is_here = [&](const dsl::Remark& remark) {
      return remark.line == transfer.where->line && remark.column == transfer.where->column &&
             remark.file == transfer.where->source->name;
    };
    return !failure_->ranks.empty() && failure_->ranks[0] == schedule.rank &&
           (is_here(failure_->diagnostic.remark) || std::ranges::any_of(failure_->diagnostic.notes, is_here));
  }

  const std::vector<Schedule>& schedules_;
  const std::vector<int>& hosts_;  ///< Empty if all ranks share one.
  const compiler::Failure* failure_;
  Outline outline_;
  std::vector<Column> columns_;
};

std::string lane_name(const dsl::Definition& definition, const compiler::Case& group, int rank) {
  std::string name = fmt::format("rank {}", rank);
  if (dsl::traits(definition.kind).rooted && rank == group.root) name += ", root";
  if (!group.hosts.empty()) name += fmt::format(", host {}", group.hosts[rank]);
  return name;
}

}  // namespace

Picture make_picture(const dsl::Definition& definition, const compiler::Case& group,
                     const std::vector<Schedule>& schedules, const compiler::Failure* failure) {
  Painter painter(schedules, group.hosts, failure);
  Picture picture{.title = fmt::format("{}/{}", dsl::traits(definition.kind).name, definition.name),
                  .subtitle = fmt::format("{}, {}", compiler::counted(group.size, "rank"),
                                          compiler::counted(painter.rounds(), "round")),
                  .columns = painter.paint()};
  if (schedules[0].pieces > 1) picture.subtitle += ", " + compiler::counted(schedules[0].pieces, "piece");
  for (const auto& [name, value] : group.parameters)
    picture.subtitle += fmt::format(", {} = {}", name, value);
  for (int rank = 0; rank < group.size; ++rank) picture.lanes.push_back(lane_name(definition, group, rank));
  if (failure != nullptr) {
    const dsl::Remark& remark = failure->diagnostic.remark;
    picture.fault = fmt::format("{}:{}: error[{}]: {}", remark.file, remark.line,
                                dsl::code_name(failure->diagnostic.code), remark.message);
  }
  return picture;
}

}  // namespace tutti::draw
