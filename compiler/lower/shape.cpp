#include "compiler/lower/shape.hpp"

#include <algorithm>
#include <map>
#include <tuple>

namespace tutti::compiler {
namespace {

/// Compile time grows with every operation that is written out.
constexpr std::size_t most_unrolled = 12;

}  // namespace

void add_shape(Plan& plan) {
  const bool unrolled = plan.operations.size() <= most_unrolled;
  std::map<std::tuple<std::size_t, Opcode, Form, bool>, std::uint32_t> labels;
  for (std::size_t i = 0; i < plan.operations.size(); ++i) {
    Plan::Operation& operation = plan.operations[i];
    const bool opens_step = plan.steps[operation.step].begin == i;
    const auto [entry, is_new] =
        labels.try_emplace({unrolled ? i : operation.line, operation.opcode, operation.form, opens_step},
                           static_cast<std::uint32_t>(plan.shape.size()));
    if (is_new) plan.shape.push_back({operation.opcode, operation.form, opens_step, operation.line, {}});
    operation.label = entry->second;
  }
  const auto end = static_cast<std::uint32_t>(plan.shape.size());
  plan.shape.emplace_back();
  for (std::size_t i = 0; i < plan.operations.size(); ++i) {
    std::vector<std::uint32_t>& successors = plan.shape[plan.operations[i].label].successors;
    const std::uint32_t next = i + 1 < plan.operations.size() ? plan.operations[i + 1].label : end;
    const auto place = std::lower_bound(successors.begin(), successors.end(), next);
    if (place == successors.end() || *place != next) successors.insert(place, next);
  }
}

}  // namespace tutti::compiler
