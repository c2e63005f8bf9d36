// Algorithms that are right become proved schedules, and no change to one is accepted unless it runs right.
#include <doctest/doctest.h>

#include <map>

#include "compiler/import/import.hpp"
#include "tests/import/sketch.hpp"

namespace tutti::testing {
namespace {

msccl::Imported imported(const Sketch& sketch) { return msccl::import_xml({"sketch.xml", sketch.xml()}); }

std::size_t count_in(const std::string& text, std::string_view part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST_CASE("a ring that begins with a send on every rank gets a step for each round, whatever its channels") {
  for (const int size : {2, 3, 4, 9}) {
    for (const bool in_place : {false, true}) {
      const msccl::Imported ring = imported(ring_allreduce(size, 3, in_place));
      CHECK(ring.name == "allreduce/sketch");
      CHECK(count_in(ring.text, "step {") == size * 2 * (size - 1));
      CHECK(count_in(ring.text, "send ") == 3 * size * 2 * (size - 1));
      CHECK(ring.slots_needed == 2);
      CHECK(ring.warnings.empty());
    }
  }
}

TEST_CASE("thread blocks that run side by side share their steps") {
  const msccl::Imported all_pairs = imported(all_pairs_allreduce(5));
  CHECK(count_in(all_pairs.text, "step {") == 5 * 2);
  CHECK(all_pairs.slots_needed == 1);
}

TEST_CASE("chunks may pass through scratch under other numbers") {
  CHECK(imported(staged_alltoall(4)).name == "alltoall/sketch");
}

TEST_CASE("data that is overwritten before its receiver has come for it is sent from a copy") {
  // Both gpus send two chunks one by one. Gpu 0 then overwrites its second at once, through another channel.
  const Sketch sketch{
      "alltoall",
      4,
      2,
      true,
      {{{1, -1, 0, {{"s", 'i', 2}, {.type = "s", .source = 3, .announces = true}}},
        {-1, 1, 1, {{"r", 'i', -1, 'o', 2, 2, 0, 1}}}},
       {{-1, 0, 0, {{"r", 'i', -1, 's', 0}, {"r", 'i', -1, 's', 1}, {"cpy", 's', 0, 'o', 0, 2, 1, 0}}},
        {0, -1, 1, {{.type = "s", .source = 0, .count = 2, .announces = true}}}}}};
  std::mt19937 random(1);
  REQUIRE(sketch.runs_right(random));
  Sketch rewritten = sketch;
  // The input of a schedule is never written, so gpu 0 must first have written what it sends.
  rewritten.scratch_chunks = 4;
  auto& steps = rewritten.gpus[0][0].steps;
  steps.insert(steps.begin(), {{"cpy", 'i', 2, 's', 2, 2}, {"cpy", 's', 2, 'o', 2, 2}});
  rewritten.gpus[0][1].steps[0].awaited_step = 3;
  CHECK(count_in(imported(sketch).text, "send spare") == 0);
  CHECK(count_in(imported(rewritten).text, "copy output[3] to spare") == 1);
  CHECK(count_in(imported(rewritten).text, "send spare") == 1);
}

TEST_CASE("what MSCCL could not load is imported with a warning") {
  const msccl::Imported ring = imported(ring_allreduce(2, 217, true));
  REQUIRE(ring.warnings.size() == 1);
  CHECK(ring.warnings[0].message == "MSCCL loads no more than 216 thread blocks on a GPU");
}

void mutate(Sketch& sketch, std::mt19937& random) {
  const auto pick = [&](auto& choices) -> auto& { return choices[random() % std::size(choices)]; };
  std::vector<SketchStep>& steps = pick(pick(sketch.gpus)).steps;
  SketchStep& step = pick(steps);
  const int nudge = random() % 2 == 0 ? 1 : -1;
  const std::vector<std::string> types{"s", "r", "rcs", "rrc", "rrs", "rrcs", "cpy", "re", "nop"};
  const std::string buffers = "ios";
  switch (random() % 11) {
    case 0: step.type = pick(types); break;
    case 1: step.source_buffer = pick(buffers); break;
    case 2: step.target_buffer = pick(buffers); break;
    case 3: step.source += nudge; break;
    case 4: step.target += nudge; break;
    case 5: ++step.count; break;
    case 6: step.awaited_block = -1; break;
    case 7: step.announces = !step.announces; break;
    case 8: std::swap(step, pick(steps)); break;
    case 9: steps.push_back({"cpy", pick(buffers), step.target, pick(buffers), step.source}); break;
    default: sketch.in_place = !sketch.in_place;
  }
}

TEST_CASE(
    "a changed algorithm is accepted only if it runs right in any order, and is called wrong only if it is") {
  std::mt19937 random(1);
  const Sketch originals[] = {ring_allreduce(3, 2, false), ring_allreduce(4, 1, true), all_pairs_allreduce(3),
                              staged_alltoall(3)};
  std::map<std::string_view, int> verdicts;
  for (int trial = 0; trial < 1200; ++trial) {
    Sketch sketch = originals[trial % std::size(originals)];
    for (auto changes = 1 + random() % 2; changes != 0; --changes) mutate(sketch, random);
    CAPTURE(sketch.xml());
    try {
      imported(sketch);
      ++verdicts["accepted"];
      for (int order = 0; order < 5; ++order) REQUIRE(sketch.runs_right(random));
    } catch (const dsl::Error& error) {
      const dsl::Diagnostic& fault = error.diagnostic();
      ++verdicts[dsl::code_name(fault.code)];
      CAPTURE(std::string{error.what()});
      REQUIRE(fault.remark.file == "sketch.xml");
      REQUIRE(fault.remark.source_line.starts_with('<'));
      // A race may come out right, and so may a read of nothing whose value is never used.
      if (fault.code == dsl::Code::wrong_result || fault.code == dsl::Code::deadlock ||
          fault.code == dsl::Code::unmatched)
        REQUIRE_FALSE(sketch.runs_right(random));
    }
  }
  for (const char* verdict :
       {"accepted", "range", "mismatch", "unmatched", "deadlock", "race", "uninitialized", "wrong-result"})
    CHECK_MESSAGE(verdicts[verdict] >= 10, std::string{verdict});
}

}  // namespace
}  // namespace tutti::testing
