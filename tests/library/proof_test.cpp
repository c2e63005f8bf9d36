// Proves every built-in schedule, with the properties that selection counts on.
#include <doctest/doctest.h>

#include <map>
#include <numeric>

#include "compiler/catalog/catalog.hpp"
#include "compiler/verify/verify.hpp"
#include "runtime/select/knowledge.hpp"

namespace tutti::catalog {
namespace {

using compiler::Parameters;
using compiler::Verdict;

constexpr int largest_size = 33;
/// A schedule that reads the machine has a case for each placement too, so it gets fewer sizes.
constexpr int largest_size_by_placement = 12;
constexpr int largest_size_by_placement_and_parameter = 8;

const std::map<std::string, std::vector<std::string>> other_values{
    {"radix", {"2", "3", "4", "7", "9223372036854775807"}},
    {"host_radix", {"3", "9223372036854775807"}},
    {"segments", {"1", "3", "8"}},
    {"rounds_per_host", {"4", "9223372036854775807"}},
    {"lanes", {"1", "2", "3"}}};

bool allows(const std::string& name, int size) {
  if (name == "bcast/bine") return (size & (size - 1)) == 0;
  if (name == "allreduce/swing" || name == "allgather/neighbor_exchange") return size == 1 || size % 2 == 0;
  return true;
}

void prove(const std::string& name, const compiler::Sweep& sweep) {
  const Verdict verdict = compiler::verify(builtin(name), sweep);
  const std::string fault = verdict.failure ? dsl::render(verdict.failure->diagnostic) : "";
  INFO(name, ": ", fault);
  CHECK(verdict.sound());
  std::vector<int> allowed = sweep.sizes;
  std::erase_if(allowed, [&](int size) { return !allows(name, size); });
  CHECK(verdict.sizes == allowed);
  // Some values of a parameter give a schedule more properties than selection counts on.
  const auto agrees = [&](bool proved, bool promised) {
    return sweep.parameters.empty() ? proved == promised : proved || !promised;
  };
  const compiler::Properties promised = api::built_in_properties(builtin(name));
  CHECK(agrees(verdict.properties.ordered, promised.ordered));
  CHECK(agrees(verdict.properties.uniform, promised.uniform));
  CHECK(agrees(verdict.properties.uneven, promised.uneven));
}

std::vector<int> sizes_up_to(int largest) {
  std::vector<int> sizes(largest);
  std::iota(sizes.begin(), sizes.end(), 1);
  return sizes;
}

TEST_CASE("every schedule is right at each small size, from every root") {
  for (const std::string& name : builtin_names())
    prove(name, {.sizes = sizes_up_to(builtin(name).reads_hosts ? largest_size_by_placement : largest_size)});
}

TEST_CASE("a schedule that reads the machine is right in larger groups too") {
  for (const std::string& name : builtin_names()) {
    if (builtin(name).reads_hosts) prove(name, {.sizes = {17, 24, largest_size}, .root = 10});
  }
}

TEST_CASE("the schedules are right with other values of their parameters") {
  for (const std::string& name : builtin_names()) {
    for (const dsl::ParameterInfo& parameter : builtin(name).parameters) {
      for (const std::string& value : other_values.at(parameter.name)) {
        if (value == parameter.default_text) continue;
        INFO(parameter.name, "=", value);
        const int largest =
            builtin(name).reads_hosts ? largest_size_by_placement_and_parameter : largest_size;
        prove(name, {.sizes = sizes_up_to(largest), .parameters = {{parameter.name, value}}});
      }
    }
  }
}

TEST_CASE("a senseless parameter is refused") {
  for (const std::string& name : builtin_names()) {
    for (const dsl::ParameterInfo& parameter : builtin(name).parameters) {
      for (const char* value : {parameter.name.ends_with("radix") ? "1" : "0", "-1"}) {
        INFO(name, " ", parameter.name);
        const Parameters parameters{{parameter.name, value}};
        const Verdict verdict =
            compiler::verify(builtin(name), compiler::Case{.size = 4, .parameters = parameters});
        CHECK(verdict.refusal.has_value());
        CHECK(!verdict.failure.has_value());
      }
    }
  }
}

}  // namespace
}  // namespace tutti::catalog
