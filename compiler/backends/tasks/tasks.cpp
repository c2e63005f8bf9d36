// A list is a chain of waves. The tasks of a wave start together, and the next wave starts when `progress`
// has counted them all. The messages of a step are one wave, so none of them waits for another but on its own
// link, as the progress rule demands. Between two of those lie as few waves of local tasks as their hazards
// allow.
#include "compiler/backends/tasks/tasks.hpp"

#include <algorithm>
#include <memory_resource>
#include <utility>

#include "compiler/plan/interval_map.hpp"

namespace tutti::compiler {
namespace {

using Action = TaskList::Action;
using Place = TaskList::Place;
using Task = TaskList::Task;

Place operator+(Place place, std::uint64_t bytes) {
  return {place.buffer, place.offset + static_cast<std::int64_t>(bytes)};
}

Place source_of(const engine::Part& part) { return {part.source_buffer, part.source}; }
Place target_of(const engine::Part& part) { return {part.target_buffer, part.target}; }
Place other_of(const engine::Part& part) { return {part.other_buffer, part.other}; }

/// Puts each local task in the first wave after those of the earlier tasks that it conflicts with.
class Waves {
 public:
  void add(const Task& task) {
    const bool has_source = task.action == Action::copy || task.action == Action::reduce;
    std::size_t wave = 0;
    if (has_source) visit(task.source, task.bytes, [&](Use& use) { wave = std::max(wave, use.written); });
    visit(task.target, task.bytes, [&](Use& use) { wave = std::max({wave, use.written, use.read}); });
    if (has_source)
      visit(task.source, task.bytes, [&](Use& use) { use.read = std::max(use.read, wave + 1); });
    visit(task.target, task.bytes, [&](Use& use) { use.written = wave + 1; });
    if (wave == waves_.size()) waves_.emplace_back();
    waves_[wave].push_back(task);
  }

  std::vector<std::vector<Task>> take() {
    uses_.clear();
    return std::exchange(waves_, {});
  }

 private:
  /// After how many waves some bytes have been read, and written, for the last time.
  struct Use {
    std::size_t read = 0;
    std::size_t written = 0;
  };

  void visit(Place place, std::uint64_t bytes, const auto& visitor) {
    uses_.update({place.buffer, place.offset}, static_cast<std::int64_t>(bytes),
                 [&](Plan::Place, std::int64_t, Use& use) { visitor(use); });
  }

  IntervalMap<Use> uses_{*std::pmr::new_delete_resource()};
  std::vector<std::vector<Task>> waves_;
};

class TaskLowering {
 public:
  TaskLowering(const Program& program, const TaskOptions& options)
      : program_(program), plan_(program.plan()), options_(options), links_(plan_.peers.size()) {
    list_.peers = program.peers();
    list_.element_bytes = program.element_bytes();
    list_.totals.resize(1 + 2 * list_.peers.size());
    std::uint32_t next = 0;
    for (std::size_t link = 0; link < plan_.peers.size() && next < list_.peers.size(); ++link) {
      if (plan_.peers[link] == list_.peers[next]) links_[link].index = next++;
    }
  }

  TaskList run() {
    for (const Plan::Range step : plan_.steps) add_step(step);
    end_waves();
    if (plan_.operands > 1) {
      const std::uint64_t bytes = options_.floating_elements * list_.element_bytes;
      for (const Action action :
           {Action::clear_positive_nans, Action::clear_negative_nans, Action::negate_nans})
        add_local({.action = action, .target = {engine::output_buffer}, .bytes = bytes});
      end_waves();
    }
    return std::move(list_);
  }

 private:
  struct Link {
    std::uint32_t index = 0;     ///< In the list, which leaves out the peers that the call skips.
    std::size_t last_write = 0;  ///< An index into the tasks.
  };

  [[nodiscard]] bool is_message(std::uint32_t operation) const {
    return plan_.operations[operation].link != Plan::none && !program_.operations()[operation].skipped;
  }

  [[nodiscard]] std::span<const engine::Part> parts_of(std::uint32_t operation) const {
    const engine::Operation& bound = program_.operations()[operation];
    return {bound.parts, bound.part_count};
  }

  void add_step(Plan::Range step) {
    staged_ = 0;
    std::vector<Place> places(step.size());
    bool has_messages = false;
    for (auto i = step.begin; i != step.end; ++i) {
      if (!is_message(i)) continue;
      has_messages = true;
      places[i - step.begin] = plan_.operations[i].opcode == Opcode::send ? pack(i) : choose_inbox(i);
    }
    if (has_messages) end_waves();
    const std::uint64_t start = list_.totals[TaskList::progress];
    for (auto i = step.begin; i != step.end; ++i) {
      const Opcode opcode = plan_.operations[i].opcode;
      const Place place = places[i - step.begin];
      if (is_message(i)) opcode == Opcode::send ? add_send(i, place, start) : add_receive(i, place, start);
      if (opcode == Opcode::send) continue;
      for (const engine::Part& part : parts_of(i))
        apply(i, part, opcode == Opcode::local ? source_of(part) : place + part.position);
    }
  }

  Place stage(std::uint32_t operation) {
    const Place place = Place{staging_buffer} + staged_;
    staged_ += program_.operations()[operation].bytes;
    list_.staging_bytes = std::max(list_.staging_bytes, staged_);
    return place;
  }

  /// A message is one write, since its receiver can't know how many parts it has here.
  Place pack(std::uint32_t send) {
    if (parts_of(send).size() == 1) return source_of(parts_of(send).front());
    const Place message = stage(send);
    for (const engine::Part& part : parts_of(send))
      add_copy(send, source_of(part), message + part.position, part.bytes);
    return message;
  }

  /// A message goes straight to its target if nothing else in the step needs what is there.
  Place choose_inbox(std::uint32_t receive) {
    if (parts_of(receive).size() != 1 || plan_.operations[receive].dependences.size() != 0)
      return stage(receive);
    const engine::Part& part = parts_of(receive).front();
    return part.form == Form::store || other_of(part) != target_of(part) ? target_of(part) : stage(receive);
  }

  void add_send(std::uint32_t send, Place source, std::uint64_t start) {
    const Plan::Operation& operation = plan_.operations[send];
    Link& link = links_[operation.link];
    const std::uint32_t turn = TaskList::turn(link.index);
    if (operation.previous == Plan::none) {
      add({.threshold = start, .advances = turn, .operation = send});
    } else {
      // The message before it takes the turn for this one, and leaves it to this one to count as progress.
      list_.tasks[link.last_write].advances = turn;
      ++list_.totals[turn];
      --list_.totals[TaskList::progress];
    }
    const std::uint64_t granted = ++list_.totals[turn];
    link.last_write = list_.tasks.size();
    add({.action = Action::write,
         .trigger = turn,
         .threshold = granted,
         .link = link.index,
         .message = static_cast<std::uint32_t>(granted / 2 - 1),
         .source = source,
         .bytes = program_.operations()[send].bytes,
         .operation = send});
  }

  /// A link has one grant at a time, so its messages are counted in their order on any network.
  void add_receive(std::uint32_t receive, Place inbox, std::uint64_t start) {
    const Plan::Operation& operation = plan_.operations[receive];
    const std::uint32_t link = links_[operation.link].index;
    const std::uint32_t arrivals = TaskList::arrivals(link);
    const auto message = static_cast<std::uint32_t>(list_.totals[arrivals]++);
    const bool is_first = operation.previous == Plan::none;
    add({.action = Action::grant,
         .trigger = is_first ? TaskList::progress : arrivals,
         .threshold = is_first ? start : message,
         .link = link,
         .message = message,
         .operation = receive});
    add({.trigger = arrivals, .threshold = message + std::uint64_t{1}, .operation = receive});
    list_.inboxes.push_back({link, message, inbox, program_.operations()[receive].bytes, receive});
    note_use(inbox, list_.inboxes.back().bytes);
  }

  /// An atomic needs one of its operands in the target.
  void apply(std::uint32_t operation, const engine::Part& part, Place source) {
    const Place target = target_of(part);
    if (part.form == Form::store) return add_copy(operation, source, target, part.bytes);
    Place other = other_of(part);
    if (source == target) std::swap(source, other);
    add_copy(operation, other, target, part.bytes);
    add_local({.action = Action::reduce,
               .source = source,
               .target = target,
               .bytes = part.bytes,
               .operation = operation});
  }

  void add_copy(std::uint32_t operation, Place source, Place target, std::uint64_t bytes) {
    if (source == target) return;
    add_local(
        {.action = Action::copy, .source = source, .target = target, .bytes = bytes, .operation = operation});
  }

  void add_local(const Task& task) {
    if (task.bytes == 0) return;
    note_use(task.target, task.bytes);
    waves_.add(task);
  }

  void note_use(Place target, std::uint64_t bytes) {
    if (target.buffer == engine::scratch_buffer)
      list_.scratch_bytes = std::max(list_.scratch_bytes, static_cast<std::uint64_t>(target.offset) + bytes);
  }

  void end_waves() {
    for (const std::vector<Task>& wave : waves_.take()) {
      const std::uint64_t start = list_.totals[TaskList::progress];
      for (const Task& whole : wave) {
        const std::uint64_t elements = whole.bytes / list_.element_bytes;
        const std::uint64_t most = whole.is_atomic()
                                       ? std::min(elements, options_.atomic_elements) * list_.element_bytes
                                       : whole.bytes;
        for (std::uint64_t done = 0; done < whole.bytes; done += most) {
          const std::uint64_t earlier = list_.totals[TaskList::progress] - start;
          Task piece = whole;
          piece.threshold = start + earlier / options_.width * options_.width;
          piece.source = whole.source + done;
          piece.target = whole.target + done;
          piece.bytes = std::min(most, whole.bytes - done);
          add(piece);
        }
      }
    }
  }

  void add(const Task& task) {
    list_.tasks.push_back(task);
    ++list_.totals[task.advances];
  }

  const Program& program_;
  const Plan& plan_;
  TaskOptions options_;
  std::vector<Link> links_;  ///< By the plan's link.
  TaskList list_;
  Waves waves_;
  std::uint64_t staged_ = 0;  ///< In this step.
};

}  // namespace

TaskList lower_to_tasks(const Program& program, const TaskOptions& options) {
  return TaskLowering(program, options).run();
}

TaskList lower_to_tasks(std::shared_ptr<const Plan> plan, const Layout& layout, const TaskOptions& options) {
  static const Wording no_wording;
  return lower_to_tasks(Program(std::move(plan), layout, {}, {&no_wording}), options);
}

std::uint64_t count_tasks(const TaskList& list, std::uint64_t atomic_elements) {
  std::uint64_t count = 0;
  for (const Task& task : list.tasks) {
    const std::uint64_t pieces =
        task.is_atomic() ? (task.bytes / list.element_bytes - 1) / atomic_elements + 1 : 1;
    if (__builtin_add_overflow(count, pieces, &count)) return TaskOptions::unlimited;
  }
  return count;
}

}  // namespace tutti::compiler
