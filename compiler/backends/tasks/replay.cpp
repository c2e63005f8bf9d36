// Two calls are posted on every rank, and their tasks run once, in one order. That proves every other order
// too, and any timing of the posts:
//
// - Counters only grow, so a task that can start stays so. If one order finishes, all do.
// - Each task has a clock: the value that each counter of the job must have reached before it can start.
//   Whatever advances a counter past a threshold must have that threshold in its clock. So in any order a
//   threshold is reached by the very same tasks, and the clocks hold for all orders.
// - Of two tasks that use the same memory, one of them to write it, the later must have the end of the
// earlier
//   in its clock. So in any order each element sees the same writes, and each read the same value.
// - A write must have in its clock that the peer has posted this call and ended the last. The end of a call
//   must have in its clock every task of it, and every message for it.
//
// Both calls advance each counter by its total, so a third call finds what the second found.
//
// None of this shares code with the lowering to tasks, or knows what its counters are meant for.
#include "compiler/backends/tasks/replay.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

namespace tutti::compiler {
namespace {

using Action = TaskList::Action;
using Task = TaskList::Task;
using Clock = std::vector<std::uint32_t>;

constexpr std::uint32_t calls = 2;

/// The moment at which a counter of the job reaches a value.
struct Moment {
  std::uint32_t counter = 0;
  std::uint32_t value = 0;

  [[nodiscard]] bool is_before(const Clock& clock) const { return clock[counter] >= value; }
};

struct Value {
  Term term = nothing;
  std::uint32_t lane = 0;  ///< The element's place in its block.
  std::uint32_t nan_passes = 0;
};

struct Element {
  Value value;
  Moment written;
  boost::container::small_vector<Moment, 2> read;  ///< Since then.
};

/// A task of one call or, with the index after the last task's, the end of that call.
struct Event {
  std::uint32_t threshold = 0;
  std::uint32_t call = 0;
  std::uint32_t index = 0;
  auto operator<=>(const Event&) const = default;
};

struct Counter {
  int rank = 0;
  std::uint32_t value = 0;
  std::uint32_t last_threshold = 0;  ///< The highest that it has reached.
  Clock clock;                       ///< Of all that has advanced it.
  std::uint64_t last_merged = 0;
  std::vector<Event> events;  ///< Ascending.
  std::size_t started = 0;
};

struct Rank {
  std::uint32_t first_counter = 0;
  std::uint32_t posted = 0;  ///< An entry in clocks that counts the calls which the rank has posted.
  std::uint32_t ended = 0;
  std::array<std::vector<Element>, 4> memory;
  std::map<int, std::uint32_t> links;
  std::map<std::pair<std::uint32_t, std::uint32_t>, const TaskList::Inbox*> inboxes;
  std::array<std::vector<Moment>, calls> ends_after;
};

class TaskReplay {
 public:
  TaskReplay(std::span<const ListedRank> listed, std::uint64_t count, Terms& terms,
             const dsl::Location& definition, Meter& meter)
      : listed_(listed), count_(count), terms_(terms), definition_(definition), ranks_(listed.size()) {
    for (int rank = 0; rank < std::ssize(listed); ++rank) add_rank(rank, meter);
    for (Counter& counter : counters_) counter.clock.resize(counters_.size());
  }

  void run() {
    clock_.resize(counters_.size());
    for (rank_ = 0; rank_ < std::ssize(ranks_); ++rank_) fill({});
    for (std::uint32_t counter = 0; counter < counters_.size(); ++counter) note_threshold(counter);
    for (; !due_.empty(); due_.pop_front()) {
      clock_ = std::move(due_.front().clock);
      rank_ = due_.front().rank;
      ++clock_number_;
      for (const Event& event : due_.front().events) perform(event);
    }
    for (const Counter& counter : counters_) {
      if (counter.started == counter.events.size()) continue;
      rank_ = counter.rank;
      event_ = counter.events[counter.started];
      fail(dsl::Code::deadlock, "waits for a threshold that its counter never reaches");
    }
    for (rank_ = 0; rank_ < std::ssize(ranks_); ++rank_) check_totals();
  }

 private:
  /// Events whose threshold has been reached.
  struct Due {
    int rank;
    Clock clock;
    std::span<const Event> events;
  };

  [[nodiscard]] const TaskList& list(int rank) const { return listed_[rank].list; }
  [[nodiscard]] const Schedule& schedule(int rank) const { return *listed_[rank].source->schedule; }
  [[nodiscard]] std::uint64_t elements_of(int rank, Buffer buffer) const {
    return buffer_blocks(schedule(rank), buffer) / schedule(rank).pieces * count_;
  }

  void add_rank(int number, Meter& meter) {
    const TaskList& own = list(number);
    Rank& rank = ranks_[number];
    rank.first_counter = static_cast<std::uint32_t>(counters_.size());
    rank.posted = static_cast<std::uint32_t>(rank.first_counter + own.totals.size());
    counters_.resize(rank.posted + 1, {.rank = number});
    for (std::uint32_t call = 0; call < calls; ++call) {
      const auto add_event = [&](std::uint32_t counter, std::uint64_t threshold, std::size_t index) {
        counters_[rank.first_counter + counter].events.push_back(
            {static_cast<std::uint32_t>(call * own.totals[counter] + threshold), call,
             static_cast<std::uint32_t>(index)});
      };
      for (std::size_t i = 0; i < own.tasks.size(); ++i)
        add_event(own.tasks[i].trigger, own.tasks[i].threshold, i);
      add_event(TaskList::progress, own.totals[TaskList::progress], own.tasks.size());
    }
    for (auto counter = rank.first_counter; counter != rank.posted; ++counter)
      std::ranges::sort(counters_[counter].events);
    for (std::uint32_t link = 0; link < own.peers.size(); ++link) rank.links[own.peers[link]] = link;
    for (const TaskList::Inbox& inbox : own.inboxes) rank.inboxes[{inbox.link, inbox.message}] = &inbox;

    const Schedule& source = schedule(number);
    const std::array lengths{
        dsl::has_input(source.kind, number, source.root) ? elements_of(number, Buffer::input) : 0,
        dsl::has_result(source.kind, number, source.root) ? elements_of(number, Buffer::output) : 0,
        own.scratch_bytes, own.staging_bytes};
    for (std::size_t buffer = 0; buffer < lengths.size(); ++buffer) {
      meter.spend(Cost{1, sizeof(Element)}.times(static_cast<std::int64_t>(lengths[buffer])));
      rank.memory[buffer].resize(lengths[buffer]);
    }
  }

  [[noreturn]] void fail(dsl::Code code, std::string_view problem) const {
    std::string what = "the end of the list";
    if (event_.index < list(rank_).tasks.size()) {
      const Plan& plan = *listed_[rank_].plan;
      const std::uint32_t operation = list(rank_).tasks[event_.index].operation;
      what = fmt::format("task #{}", event_.index);
      if (operation != Plan::none) what += fmt::format(" ({})", place_of(plan, plan.operations[operation]));
    }
    throw Fault(code, definition_,
                fmt::format("in call {} of rank {}, {} {}", event_.call, rank_, what, problem), {rank_});
  }

  void require(bool holds, dsl::Code code, std::string_view problem) const {
    if (!holds) fail(code, problem);
  }

  /// Buffers that overlap really are the same memory.
  std::span<Element> elements_at(int rank, TaskList::Place place, std::uint64_t length) {
    if (length == 0) return {};
    if (listed_[rank].overlap != Overlap::none && place.buffer < engine::scratch_buffer) {
      const Run first = shared_memory(schedule(rank), listed_[rank].overlap)
                            .renamed({0, 1, static_cast<Buffer>(place.buffer)});
      place = {static_cast<std::uint8_t>(first.buffer),
               place.offset + first.first / schedule(rank).pieces * static_cast<std::int64_t>(count_)};
    }
    std::vector<Element>& buffer = ranks_[rank].memory[place.buffer];
    require(place.offset >= 0 && place.offset + length <= buffer.size(), dsl::Code::range,
            "reaches outside its buffer");
    return std::span(buffer).subspan(place.offset, length);
  }

  std::span<Element> targets_at(int rank, TaskList::Place place, std::uint64_t length) {
    require(length == 0 || place.buffer != engine::input_buffer || listed_[rank].overlap != Overlap::none,
            dsl::Code::range, "writes to the caller's input");
    return elements_at(rank, place, length);
  }

  /// The block that an element of `input` or `output` lies in, and its place there.
  [[nodiscard]] std::pair<std::int64_t, std::uint32_t> block_of(std::uint64_t element) const {
    const auto pieces = static_cast<std::uint64_t>(schedule(0).pieces);
    const std::uint64_t shorter = count_ / pieces;
    const std::uint64_t in_longer = count_ % pieces * (shorter + 1);
    const std::uint64_t i = element % count_;
    const std::uint64_t piece =
        i < in_longer ? i / (shorter + 1) : count_ % pieces + (i - in_longer) / shorter;
    return {element / count_ * pieces + piece, i < in_longer ? i % (shorter + 1) : (i - in_longer) % shorter};
  }

  /// Between two calls the application may do anything with its buffers, and the runtime with the others.
  void fill(Moment now) {
    const Schedule& source = schedule(rank_);
    for (std::vector<Element>& buffer : ranks_[rank_].memory)
      std::ranges::fill(buffer, Element{.written = now});
    if (only_root_has_data(source.kind) && rank_ != source.root) return;
    const Buffer buffer = data_buffer(source.kind);
    std::uint64_t index = 0;
    for (Element& element :
         elements_at(rank_, {static_cast<std::uint8_t>(buffer)}, elements_of(rank_, buffer))) {
      const auto [block, lane] = block_of(index++);
      element.value = {terms_.leaf(rank_, block), lane};
    }
  }

  void note_threshold(std::uint32_t number) {
    Counter& counter = counters_[number];
    const std::size_t first = counter.started;
    while (counter.started < counter.events.size() &&
           counter.events[counter.started].threshold == counter.value)
      ++counter.started;
    if (counter.started == first) return;
    counter.clock[number] = counter.last_threshold = counter.value;
    due_.push_back(
        {counter.rank, counter.clock, std::span(counter.events).subspan(first, counter.started - first)});
  }

  /// The present task advances a counter of `rank`, whose call can't end before that.
  Moment advance(int rank, std::uint32_t own_counter) {
    const std::uint32_t number = ranks_[rank].first_counter + own_counter;
    Counter& counter = counters_[number];
    if (clock_[number] < counter.last_threshold) {
      fail(dsl::Code::race,
           fmt::format("may advance {} of rank {} before that has reached {}, and so start a task too early",
                       counter_name(list(rank), own_counter), rank, counter.last_threshold));
    }
    require(ranks_[rank].ended <= event_.call, dsl::Code::race, "may run after its call has ended");
    if (std::exchange(counter.last_merged, clock_number_) != clock_number_) {
      for (std::size_t i = 0; i < clock_.size(); ++i)
        counter.clock[i] = std::max(counter.clock[i], clock_[i]);
    }
    const Moment moment{number, ++counter.value};
    ranks_[rank].ends_after[event_.call].push_back(moment);
    note_threshold(number);
    return moment;
  }

  Value read(Element& element, Moment until) {
    require(element.written.is_before(clock_), dsl::Code::race, "may read memory before it has been written");
    require(element.value.term != nothing, dsl::Code::uninitialized, "reads memory that holds nothing");
    element.read.push_back(until);
    return element.value;
  }

  void write(Element& element, Value value, Moment until) {
    const auto is_over = [&](Moment moment) { return moment.is_before(clock_); };
    require(is_over(element.written) && std::ranges::all_of(element.read, is_over), dsl::Code::race,
            "may write memory that another task still uses");
    element = {value, until};
  }

  void perform(const Event& event) {
    event_ = event;
    if (std::uint32_t& posted = clock_[ranks_[rank_].posted]; posted <= event.call) {
      posted = event.call + 1;
      ++clock_number_;
    }
    if (event.index == list(rank_).tasks.size()) return end_call();
    const Task& task = list(rank_).tasks[event.index];
    const Moment done = advance(rank_, task.advances);
    if (task.is_local()) return perform_local(task, done);
    if (task.action == Action::add) return;
    const int peer = list(rank_).peers[task.link];
    const auto link = ranks_[peer].links.find(rank_);
    require(link != ranks_[peer].links.end(), dsl::Code::unmatched,
            "is for a rank that has no link to this one");
    if (task.action == Action::write) return perform_write(task, peer, link->second, done);
    advance(peer, TaskList::turn(link->second));
  }

  void perform_write(const Task& task, int peer, std::uint32_t link, Moment done) {
    const Rank& other = ranks_[peer];
    const auto inbox = other.inboxes.find({link, task.message});
    require(inbox != other.inboxes.end() && inbox->second->bytes == task.bytes, dsl::Code::mismatch,
            "sends a message that its peer does not expect");
    require(clock_[other.posted] > event_.call &&
                clock_[other.first_counter] >= event_.call * list(peer).totals[TaskList::progress],
            dsl::Code::race, "may write to a peer that is not ready");
    const Moment arrived = advance(peer, TaskList::arrivals(link));
    const std::span<Element> sources = elements_at(rank_, task.source, task.bytes);
    const std::span<Element> targets = targets_at(peer, inbox->second->place, task.bytes);
    for (std::size_t i = 0; i < task.bytes; ++i) write(targets[i], read(sources[i], done), arrived);
  }

  void perform_local(const Task& task, Moment done) {
    const std::span<Element> targets = targets_at(rank_, task.target, task.bytes);
    const std::span<Element> sources =
        task.action <= Action::reduce ? elements_at(rank_, task.source, task.bytes) : std::span<Element>();
    for (std::size_t i = 0; i < task.bytes; ++i) {
      Value value = targets[i].value;
      require(task.action == Action::copy || value.term != nothing, dsl::Code::uninitialized,
              "combines into memory that holds nothing");
      if (task.action == Action::copy) {
        value = read(sources[i], done);
      } else if (task.action == Action::reduce) {
        const Value operand = read(sources[i], done);
        require(operand.lane == value.lane, dsl::Code::wrong_result,
                "combines elements from different places");
        value = {terms_.combine(value.term, operand.term), value.lane};
      } else if (static_cast<int>(task.action) - static_cast<int>(Action::clear_positive_nans) ==
                 static_cast<int>(value.nan_passes)) {
        ++value.nan_passes;
      }
      write(targets[i], value, done);
    }
  }

  void end_call() {
    Rank& rank = ranks_[rank_];
    for (const Moment moment : rank.ends_after[event_.call])
      require(moment.is_before(clock_), dsl::Code::race,
              "may be reached while a task or a message is on its way");
    ++rank.ended;
    dsl::traits(schedule(rank_).kind).output == dsl::Rows::none ? check_news() : check_result();
    fill({rank.first_counter, event_.threshold});
  }

  /// The operators that atomics compute commute to the bit, so the two sides of an operation may be swapped.
  void check_result() {
    const std::span<const Term> wanted = listed_[rank_].source->memory.result();
    if (wanted.empty()) return;
    const std::uint32_t nan_passes = listed_[rank_].plan->operands > 1 ? 3 : 0;
    std::uint64_t index = 0;
    for (const Element& element :
         elements_at(rank_, {engine::output_buffer}, elements_of(rank_, Buffer::output))) {
      const auto [block, lane] = block_of(index++);
      const Value value = element.value;
      require(value.term != nothing && value.lane == lane && terms_.are_alike(value.term, wanted[block]),
              dsl::Code::wrong_result, "is reached with another result than the source's");
      require(value.nan_passes == nan_passes, dsl::Code::wrong_result,
              "is reached with NaNs of any sign and payload");
    }
  }

  void check_news() const {
    const Schedule& source = schedule(rank_);
    if (source.kind == dsl::Kind::fanin && rank_ != source.root) return;
    for (int other = 0; other < source.size; ++other) {
      require(clock_[ranks_[other].posted] > event_.call ||
                  (source.kind == dsl::Kind::fanout && other != source.root),
              dsl::Code::wrong_result,
              "may be reached before a rank that it must hear from has made the call");
    }
  }

  void check_totals() {
    event_ = {.call = calls - 1, .index = static_cast<std::uint32_t>(list(rank_).tasks.size())};
    for (std::uint32_t counter = 0; counter < list(rank_).totals.size(); ++counter) {
      require(counters_[ranks_[rank_].first_counter + counter].value == calls * list(rank_).totals[counter],
              dsl::Code::mismatch, "leaves a counter where the next call does not expect it");
    }
  }

  std::span<const ListedRank> listed_;
  std::uint64_t count_;
  Terms& terms_;
  const dsl::Location& definition_;
  std::vector<Rank> ranks_;
  std::vector<Counter> counters_;
  std::deque<Due> due_;

  // The event that is being performed.
  int rank_ = 0;
  Event event_;
  Clock clock_;
  std::uint64_t clock_number_ = 0;  ///< Changes with the clock, so that a wave's is merged only once.
};

}  // namespace

void replay_tasks(std::span<const ListedRank> ranks, std::uint64_t count, Terms& terms,
                  const dsl::Location& definition, Meter& meter) {
  TaskReplay(ranks, count, terms, definition, meter).run();
}

}  // namespace tutti::compiler
