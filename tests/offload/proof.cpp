// Task lists, and their proof.
#include "compiler/backends/tasks/proof.hpp"

#include <algorithm>
#include <random>

#include "compiler/backends/tasks/demand.hpp"
#include "compiler/catalog/catalog.hpp"
#include "tests/support/calls.hpp"
#include "tests/support/failures.hpp"

namespace tutti::testing {
namespace {

using compiler::Case;
using compiler::TaskList;
using Action = TaskList::Action;
using Task = TaskList::Task;

/// Empty if the lists are right.
std::string fault_in(const dsl::Definition& definition, const Case& group, const compiler::TaskTrial& trial) {
  const compiler::TaskVerdict verdict = prove_tasks(definition, group, trial);
  if (verdict.too_large) return "too large";
  return verdict.failure ? verdict.failure->diagnostic.remark.message : "";
}

std::string fault_with(const std::string& name, const std::function<void(TaskList&)>& plant) {
  const auto on_rank_1 = [&](int rank, TaskList& list) { rank == 1 ? plant(list) : void(); };
  return fault_in(schedule(name), {4}, {.alter = on_rank_1});
}

Task& first(TaskList& list, Action action) { return *std::ranges::find(list.tasks, action, &Task::action); }

Case case_of(const dsl::Definition& definition, int size, int root) {
  Case group{size, dsl::traits(definition.kind).rooted ? root : 0};
  for (int rank = 0; rank < size; ++rank) group.hosts.push_back(rank / 2);
  return group;
}

bool applies_to(const dsl::Definition& definition, const Case& group) {
  return std::holds_alternative<compiler::Schedule>(compiler::Expander(definition, group).expand(0));
}

std::vector<std::string> all_schedules() {
  std::vector<std::string> names = catalog::builtin_names();
  for (const char* folder : {"good", "progress"})
    std::ranges::copy(case_names(folder), std::back_inserter(names));
  return names;
}

}  // namespace

TEST_SUITE_BEGIN("proof");

TEST_CASE("the task lists of every schedule are right, for short, empty and long pieces") {
  for (const std::string& name : all_schedules()) {
    for (const int size : {1, 2, 3, 4, 5, 6, 7, 8, 12, 13}) {
      const Case group = case_of(schedule(name), size, size / 3);
      CAPTURE(name);
      CAPTURE(size);
      CHECK(fault_in(schedule(name), group, {}) == "");
      if (size > 5) continue;
      for (const std::uint64_t count : {0, 1, 23})
        CHECK(fault_in(schedule(name), group, {.count = count, .atomic_elements = 1 + count % 2}) == "");
    }
  }
}

TEST_CASE("the proof names planted faults") {
  const std::string doubling = "allreduce/recursive_doubling";
  const auto write_without_grant = [](TaskList& list) {
    first(list, Action::write).trigger = TaskList::progress;
    first(list, Action::write).threshold = 0;
  };
  expect_words(fault_with(doubling, [](TaskList& list) { --first(list, Action::write).threshold; }),
               {"turn[0] of rank 1", "too early"});
  expect_words(fault_with(doubling, write_without_grant),
               {"at 4 ranks", "rank 1", "task #",
                "(allreduce/recursive_doubling:", "a peer that is not ready", "compiler bug"});
  expect_words(fault_with(doubling, [](TaskList& list) { ++list.tasks.back().threshold += 9; }),
               {"never reaches"});
  expect_words(fault_with(doubling, [](TaskList& list) { first(list, Action::reduce).threshold = 0; }),
               {"holds nothing"});
  expect_words(
      fault_with(doubling, [](TaskList& list) { first(list, Action::reduce).action = Action::copy; }),
      {"another result"});
  expect_words(
      fault_with(doubling, [](TaskList& list) { first(list, Action::negate_nans).action = Action::add; }),
      {"NaNs"});
  expect_words(fault_with(doubling, [](TaskList& list) { ++list.inboxes.front().bytes; }),
               {"does not expect"});
  expect_words(fault_with(doubling, [](TaskList& list) { --list.totals[TaskList::progress]; }),
               {"while a task or a message is on its way"});
  expect_words(fault_with("bcast/binomial", [](TaskList& list) { list.inboxes.front().place.offset = 1; }),
               {"outside its buffer"});
}

TEST_CASE("the proof finds faults that only the next call shows") {
  // Each call would count from the first one's beginning, and so take the last call's grants for its own.
  const auto forget_grants = [](TaskList& list) { --list.totals[first(list, Action::write).trigger]; };
  expect_words(fault_with("allgather/ring", forget_grants), {"call 1 of rank 1"});
}

TEST_CASE("a barrier that does not wait for a rank is refused") {
  const auto wait_for_nobody = [](int, TaskList& list) { list = {.totals = {0}}; };
  expect_words(fault_in(schedule("barrier/dissemination"), {3}, {.alter = wait_for_nobody}),
               {"must hear from"});
}

TEST_CASE("no task may start earlier than it does") {
  std::mt19937 random(1);
  int planted = 0;
  for (const char* name :
       {"allreduce/ring", "alltoall/bruck", "bcast/chain", "scan/doubling", "barrier/knomial"}) {
    for (int trial = 0; trial < 40; ++trial) {
      const std::size_t choice = random();
      bool is_planted = false;
      const std::string fault = fault_with(name, [&](TaskList& list) {
        Task& task = list.tasks[choice % list.tasks.size()];
        if (task.threshold == 0) return;
        --task.threshold;
        is_planted = true;
      });
      CAPTURE(name);
      CAPTURE(trial);
      CHECK(fault.empty() != is_planted);
      planted += is_planted ? 1 : 0;
    }
  }
  CHECK(planted > 100);
}

TEST_CASE("no rank has more tasks or counters than all ranks reckon with") {
  for (const std::string& name : catalog::builtin_names()) {
    const dsl::Definition& definition = schedule(name);
    const bool reduces = dsl::traits(definition.kind).reduces;
    const Case group = case_of(definition, 6, 1);
    if (!applies_to(definition, group)) continue;
    const compiler::TaskDemand demand = demand_of(definition, group, false, 1000000);
    for (int rank = 0; rank < group.size; ++rank) {
      const auto plan = make_plan(definition, group, rank, {});
      for (const std::uint64_t count : {0, 1, 7, 100}) {
        const std::uint64_t floating = reduces ? count : 0;
        const TaskList list =
            lower_to_tasks(plan, {4, count}, {.atomic_elements = 3, .floating_elements = floating});
        CAPTURE(name);
        CHECK(list.tasks.size() ==
              count_tasks(lower_to_tasks(plan, {4, count}, {.floating_elements = floating}), 3));
        CHECK(list.tasks.size() <= demand.most_tasks(count, 3, reduces));
        CHECK(list.totals.size() <= demand.counters);
      }
    }
  }
}

TEST_CASE("a group that is too large is left unproved at once") {
  CHECK(fault_in(schedule("allreduce/ring"), {100000}, {}) == "too large");
}

TEST_SUITE_END();

}  // namespace tutti::testing
