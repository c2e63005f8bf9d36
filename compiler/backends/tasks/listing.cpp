// A task list as text.
#include <fmt/format.h>

#include "compiler/backends/tasks/tasks.hpp"

namespace tutti::compiler {
namespace {

using Action = TaskList::Action;

std::string bytes_text(TaskList::Place place, std::uint64_t bytes) {
  constexpr std::array names{"input", "output", "scratch", "staging"};
  if (bytes == 0) return "no data";
  return fmt::format("{}[{}..{}]", names[place.buffer], place.offset,
                     place.offset + static_cast<std::int64_t>(bytes));
}

std::string action_text(const TaskList& list, const TaskList::Task& task) {
  const std::string source = bytes_text(task.source, task.bytes);
  const std::string target = bytes_text(task.target, task.bytes);
  switch (task.action) {
    case Action::add: return "add 1";
    case Action::grant: return fmt::format("grant message {} to {}", task.message, list.peers[task.link]);
    case Action::write:
      return fmt::format("write message {} to {}: {}", task.message, list.peers[task.link], source);
    case Action::copy: return fmt::format("write {} = {}", target, source);
    case Action::reduce: return fmt::format("atomic {} += {}", target, source);
    case Action::clear_positive_nans: return fmt::format("atomic {}: clear payloads of +NaN", target);
    case Action::clear_negative_nans: return fmt::format("atomic {}: clear payloads of -NaN", target);
    case Action::negate_nans: return fmt::format("atomic {}: swap -NaN for +NaN", target);
  }
  return {};
}

}  // namespace

std::string counter_name(const TaskList& list, std::uint32_t counter) {
  if (counter == TaskList::progress) return "progress";
  const std::uint32_t link = TaskList::link_of(counter);
  return fmt::format("{}[{}]", counter == TaskList::turn(link) ? "turn" : "arrivals", list.peers[link]);
}

std::string to_text(const TaskList& list, const Plan& plan) {
  const auto line_of = [&](std::uint32_t operation) {
    return operation == Plan::none ? "the result" : place_of(plan, plan.operations[operation]);
  };
  std::string text =
      fmt::format("task list {}: {} tasks, {} counters, {} bytes of scratch, {} of staging\n", plan.name,
                  list.tasks.size(), list.totals.size(), list.scratch_bytes, list.staging_bytes);
  text += "counters, and how far a call advances them\n";
  for (std::uint32_t counter = 0; counter < list.totals.size(); ++counter)
    text += fmt::format("  {:<14} {}\n", counter_name(list, counter), list.totals[counter]);
  text += "inboxes, in bytes\n";
  for (const TaskList::Inbox& inbox : list.inboxes) {
    const std::string what = fmt::format("message {} from {}: {}", inbox.message, list.peers[inbox.link],
                                         bytes_text(inbox.place, inbox.bytes));
    text += fmt::format("  {:<76} -> {:<12} # {}\n", what, counter_name(list, TaskList::arrivals(inbox.link)),
                        line_of(inbox.operation));
  }
  text +=
      "tasks: the counter and threshold that start each, its operation, and the counter that it advances\n";
  for (std::size_t i = 0; i < list.tasks.size(); ++i) {
    const TaskList::Task& task = list.tasks[i];
    text += fmt::format("  #{:<3} {:<18} {:<52} -> {:<12} # {}\n", i,
                        fmt::format("{} >= {}", counter_name(list, task.trigger), task.threshold),
                        action_text(list, task), counter_name(list, task.advances), line_of(task.operation));
  }
  return text + fmt::format("done when progress >= {}\n", list.totals[TaskList::progress]);
}

}  // namespace tutti::compiler
