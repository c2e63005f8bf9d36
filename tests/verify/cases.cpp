// The verdict on every file in tests/cases.
#include <filesystem>
#include <map>

#include "tests/verify/support.hpp"

using namespace tutti;
using namespace tutti::compiler;

namespace {

constexpr int largest_size = 17;

struct Place {
  std::uint32_t line;
  int size;  ///< 0 for a fault that shows on loading.
};

// A file's name begins with its code.
const std::map<std::string, Place> bad_cases{
    {"assert_grid_does_not_cover", {16, 5}},
    {"deadlock_release_before_collect", {7, 2}},
    {"deadlock_send_then_recv_ring", {6, 2}},
    {"limit_doubling_from_zero", {5, 1}},
    {"mismatch_copy_to_whole_output", {4, 2}},
    {"mismatch_require_reads_rank", {4, 3}},
    {"mismatch_two_way_ring_crosses", {9, 2}},
    {"name_in_code_that_never_runs", {6, 0}},
    {"name_misspelled_variable", {6, 0}},
    {"race_children_share_scratch", {8, 3}},
    {"race_own_block_copied_and_received", {6, 1}},
    {"range_overflow_in_unused_round", {5, 17}},
    {"range_pieces_forgotten", {9, 2}},
    {"range_root_twice_in_among", {4, 1}},
    {"syntax_step_as_variable", {4, 0}},
    {"type_assign_to_let", {7, 2}},
    {"type_nested_step", {4, 2}},
    {"type_reduce_into_input", {4, 2}},
    {"uninitialized_exscan_first_rank", {7, 2}},
    {"uninitialized_sums_never_seeded", {9, 1}},
    {"unmatched_signal_nobody_awaits", {8, 2}},
    {"wrong-result_alltoall_transposed", {4, 2}},
    {"wrong-result_butterfly_skips_missing_peers", {6, 3}},
    {"wrong-result_exscan_includes_own_input", {7, 2}},
    {"wrong-result_hosts_assumed_consecutive", {13, 4}},
    {"wrong-result_rounds_merged_into_one_step", {6, 4}},
};

std::vector<std::string> case_names(const std::string& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(TUTTI_SOURCE_DIR "/tests/cases/" + folder)) {
    names.push_back(entry.path().stem());
  }
  REQUIRE_FALSE(names.empty());
  return names;
}

Failure failure_of_case(const std::string& path) {
  try {
    return failure_in(verify(load_case(path).front(), sizes_up_to(largest_size)));
  } catch (const dsl::Error& error) {
    return {error.diagnostic(), {.size = 0}};
  }
}

}  // namespace

TEST_CASE("each bad case fails with its code, on its line, at its smallest size") {
  for (const std::string& name : case_names("bad")) {
    CAPTURE(name);
    REQUIRE(bad_cases.contains(name));
    const Failure failure = failure_of_case("bad/" + name + ".tutti");
    CHECK(std::string(dsl::code_name(failure.diagnostic.code)) == name.substr(0, name.find('_')));
    CHECK(failure.diagnostic.remark.line == bad_cases.at(name).line);
    CHECK(failure.group.size == bad_cases.at(name).size);
    CHECK_FALSE(failure.compiler_bug);
  }
}

TEST_CASE("each good case is sound, with the properties that its first line states") {
  for (const std::string& name : case_names("good")) {
    CAPTURE(name);
    for (const dsl::Definition& definition : load_case("good/" + name + ".tutti")) {
      const Verdict verdict = verify(definition, sizes_up_to(largest_size));
      CHECK(verdict.sound());
      const std::string expected = dsl::line_text({definition.sources.front(), 1, 1});
      for (const auto& [property, held] :
           {std::pair<std::string, bool>{"ordered=", verdict.properties.ordered},
            {"uniform=", verdict.properties.uniform}}) {
        if (expected.find(property) == std::string::npos) continue;
        CHECK(held == (expected.find(property + "yes") != std::string::npos));
      }
    }
  }
}
