// Faults planted in lowering, each of which the proof must find.
#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "compiler/verify/prove.hpp"
#include "tests/verify/support.hpp"

using namespace tutti;
using namespace tutti::compiler;

namespace {

using Damage = std::function<void(Plan&)>;

/// All ranks exchange with all, so a step has lower and higher operands, and overwrites what it sends.
const std::string direct = R"(allreduce a { pieces 2  copy input to output
  step { for p in without(0..size, [rank]) { send output to p  reduce output from p } } })";

/// Two messages on each link, whose blocks come back in the other order.
const std::string crossed = R"(allreduce a { pieces 2  require size == 2  copy input to output
  step { for b in 0..2 { send output[[b]] to 1 - rank  reduce output[[b]] from 1 - rank } }
  scratch t[4]  copy output ++ output to t
  step { send t to 1 - rank  recv t[[2, 3, 0, 1]] from 1 - rank }  copy t[0..2] to output })";

const std::string rows = R"(allgather a { copy input to output[rank]
  if rank > 0 { send input to 0  recv output from 0 }
  else { for p in 1..size { recv output[p] from p }  for p in 1..size { send output to p } } })";

/// The message of the compiler bug that is found, or nothing.
std::string bug_found(const std::string& text, int size, const decltype(Stages::lower)& lowering) {
  const dsl::Definition definition = dsl::load_text({"a.tutti", text}, {}).at(0);
  Meter meter(default_budget);
  try {
    prove(definition, expand_group(definition, {size}, meter), meter, {.lower = lowering});
    return "";
  } catch (const Fault& fault) {
    CHECK(fault.failure().compiler_bug);
    return fault.what();
  }
}

void check_found(const std::string& text, int size, const Damage& damage, const std::string& words) {
  const std::string bug =
      bug_found(text, size, [&](const Schedule& schedule, const Target& target, std::string name) {
        Plan plan = lower(schedule, target, std::move(name));
        damage(plan);
        return plan;
      });
  CHECK_MESSAGE((bug.find(words) != std::string::npos && bug.find("once lowered") != std::string::npos),
                "wanted `", words, "`, but found: ", bug);
}

void align_all(Plan& plan) {
  for (Plan::Dependence& dependence : plan.dependences) dependence.aligned = true;
}

Damage each_operation(const std::function<void(Plan::Operation&)>& damage) {
  return [=](Plan& plan) { std::ranges::for_each(plan.operations, damage); };
}

Damage each_part(const std::function<void(Plan::Part&)>& damage) {
  return [=](Plan& plan) { std::ranges::for_each(plan.parts, damage); };
}

}  // namespace

TEST_CASE("the plans that faults are planted in are right") {
  CHECK(bug_found(direct, 4, lower) == "");
  CHECK(bug_found(crossed, 2, lower) == "");
  CHECK(bug_found(rows, 3, lower) == "");
}

TEST_CASE("a plan that is right in order is still refused if any one dependence is missing") {
  int planted = 0;
  for (bool exists = true; exists; ++planted) {
    exists = false;
    const std::string bug =
        bug_found(direct, 4, [&](const Schedule& schedule, const Target& target, std::string name) {
          Plan plan = lower(schedule, target, std::move(name));
          if (schedule.rank != 2 || target.overlap == Overlap::none ||
              planted >= std::ssize(plan.dependences))
            return plan;
          exists = true;
          plan.dependences.erase(plan.dependences.begin() + planted);
          for (Plan::Operation& operation : plan.operations) {
            for (std::uint32_t* edge : {&operation.dependences.begin, &operation.dependences.end})
              *edge -= std::cmp_greater(*edge, planted) ? 1 : 0;
          }
          return plan;
        });
    CHECK((bug.find("use a block in either order") != std::string::npos) == exists);
  }
  CHECK(planted > 5);
}

TEST_CASE("dependences that promise too much, or that could stall a step, are found") {
  check_found(crossed, 2, align_all, "at different offsets");
  check_found(direct, 3, each_operation([](auto& operation) { operation.has_dependents = false; }),
              "reports no progress");
  const auto wait_for_last = [](Plan& plan) {
    for (Plan::Dependence& dependence : plan.dependences) dependence.operation = plan.steps.back().end - 1;
  };
  check_found(direct, 3, wait_for_last, "not before it in its step");
  check_found(crossed, 2, each_operation([](auto& operation) { operation.previous = Plan::none; }),
              "in its turn on its link");
}

TEST_CASE("in an uneven alltoall, rows of one number in two buffers don't align two messages") {
  // Rank 0 sends t[1] after a row as long as what it gets, and receives it after one as long as what it
  // gives.
  const std::string text = R"(alltoall a { scratch t[2]  scratch u[2]
    step { for p in 0..2 { send input[p] to p  recv output[p] from p } }
    if rank == 0 {
      send input[1] to 1  recv t[1] from 1
      step { send output[1] ++ t[1] to 1  recv u[1] ++ t[1] from 1 }
    } else {
      recv output[0] from 0  send output[0] to 0
      step { send output[0] ++ output[0] to 0  recv t[0] ++ output[0] from 0 }
    } })";
  CHECK(bug_found(text, 2, lower) == "");
  const auto align_if_uneven = [](const Schedule& schedule, const Target& target, std::string name) {
    Plan plan = lower(schedule, target, std::move(name));
    if (target.uneven && schedule.rank == 0) align_all(plan);
    return plan;
  };
  CHECK(bug_found(text, 2, align_if_uneven).find("at different offsets") != std::string::npos);
}

TEST_CASE("wrong operands are found") {
  const auto swap_sides = [](Plan& plan) {
    const auto swap = [](auto& owner) { owner.form = owner.form == Form::before ? Form::after : owner.form; };
    std::ranges::for_each(plan.parts, swap);
    std::ranges::for_each(plan.operations, swap);
    std::ranges::for_each(plan.shape, swap);
  };
  check_found(direct, 2, swap_sides, "ends with another result");
  check_found(direct, 2, each_part([](auto& part) { part.other = part.target; }), "before it holds anything");
  const std::string relay = R"(allreduce a { copy input to output
    if rank == 0 { reduce output from 1  send output to 1 } else { send input to 0  recv output from 0 } })";
  check_found(relay, 2, each_part([](auto& part) { part.source.buffer = engine::input_buffer; }),
              "sends other data");
  check_found(crossed, 2, each_part([](auto& part) { part.other.block = 0; }), "blocks of different lengths");
}

TEST_CASE("a plan that leaves its memory, or that takes uneven rows for even ones, is found") {
  check_found(direct, 4, [](Plan& plan) { plan.scratch_blocks = 0; }, "writes a block that it may not write");
  check_found(direct, 2, each_part([](auto& part) { ++part.source.block; }),
              "reads a block that it may not name");
  const auto as_if_even = [](const Schedule& schedule, const Target& target, std::string name) {
    return lower(schedule, {target.overlap}, std::move(name));
  };
  CHECK(bug_found(rows, 3, as_if_even).find("adjacent in memory once lowered") != std::string::npos);
}

TEST_CASE("threads find the same first fault as one does") {
  const dsl::Definition definition = load_case("good/allreduce_recursive_doubling.tutti").front();
  const auto break_late_ranks = [](const Schedule& schedule, const Target& target, std::string name) {
    Plan plan = lower(schedule, target, std::move(name));
    if (schedule.rank % 200 == 199) plan.steps.pop_back();
    return plan;
  };
  for (const unsigned threads : {1U, 4U}) {
    Meter meter(default_budget);
    CHECK_THROWS_WITH(prove(definition, expand_group(definition, {512}, meter), meter,
                            {.lower = break_late_ranks}, threads),
                      doctest::Contains("rank 199 lacks this step"));
  }
}

TEST_CASE("wrong messages, steps and shapes are found") {
  check_found(direct, 3, [](Plan& plan) { std::ranges::reverse(plan.peers); }, "ends with another result");
  check_found(
      direct, 3, [](Plan& plan) { plan.peers.back() = 7; }, "another message in the place of this one");
  check_found(
      direct, 2, [](Plan& plan) { std::ranges::reverse(plan.operations); }, "not at the start of its step");
  check_found(rows, 3, [](Plan& plan) { plan.steps.pop_back(); }, "lacks this step");
  check_found(
      rows, 3, [](Plan& plan) { plan.shape.front().opens_step = false; }, "does not perform this operation");
  check_found(
      rows, 3, [](Plan& plan) { plan.shape.front().successors.clear(); }, "does not perform this operation");
}
