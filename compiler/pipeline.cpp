#include "compiler/pipeline.hpp"

#include <fmt/format.h>

#include <tutti/error.hpp>

#include "compiler/lower/lower.hpp"
#include "runtime/base/hash.hpp"
#include "runtime/reduce/reduction.hpp"

namespace tutti::compiler {
namespace {

std::string title_of(const dsl::Definition& definition) {
  return fmt::format("{}/{}", dsl::traits(definition.kind).name, definition.name);
}

}  // namespace

Schedule expand_one(const dsl::Definition& definition, const Case& group, int rank) {
  std::variant<Schedule, Refusal> result = Expander(definition, group).expand(rank);
  if (const auto* refusal = std::get_if<Refusal>(&result)) {
    throw Error(Cause::schedule,
                fmt::format("{}:{}: {} does not apply to {} ranks: {}", refusal->where->source->name,
                            refusal->where->line, title_of(definition), group.size, refusal->message));
  }
  return std::get<Schedule>(std::move(result));
}

std::shared_ptr<const runtime::Plan> make_plan(const dsl::Definition& definition, const Case& group, int rank,
                                               const Target& target) {
  Schedule schedule = expand_one(definition, group, rank);
  optimize(schedule, target);
  return std::make_shared<const runtime::Plan>(lower(schedule, target, title_of(definition)));
}

runtime::Signature make_signature(const dsl::Definition& definition, const Case& group,
                                  std::string_view data) {
  std::string text = title_of(definition);
  for (const auto& [name, value] : group.parameters) text += fmt::format(" {}={}", name, value);
  if (!data.empty()) text += fmt::format(", {}", data);
  if (dsl::traits(definition.kind).rooted) text += fmt::format(", root {}", group.root);
  // Two ranks may have different files of the same name.
  text += fmt::format(", source {:08x}", static_cast<std::uint32_t>(definition.fingerprint));
  return {runtime::Hash{}.add(text).add(definition.fingerprint).value(), text};
}

runtime::Reduction built_in_reduction(Type type, Op op) {
  const Kernel kernel = runtime::find_kernel(type, op);
  if (kernel == nullptr) {
    throw Error(Cause::argument,
                fmt::format("{} is for integers, not for {}", runtime::name_of(op), runtime::name_of(type)));
  }
  return {{kernel, nullptr}, std::pair{type, op}};
}

std::unique_ptr<runtime::Program> make_program(std::shared_ptr<const runtime::Plan> plan,
                                               const dsl::Definition& definition, const Case& group,
                                               std::uint64_t count, Type type, Op op) {
  const dsl::KindTraits& kind = dsl::traits(definition.kind);
  runtime::Layout layout{.count = count};
  runtime::Reduction reduction;
  std::string data;
  if (kind.reduces) {
    reduction = built_in_reduction(type, op);
    layout.element_bytes = runtime::element_bytes(type, op);
    data = fmt::format("count {}, {}, {}", count, runtime::name_of(type), runtime::name_of(op));
  } else if (kind.output != dsl::Rows::none) {
    if (__builtin_mul_overflow(count, runtime::bytes_of(type), &layout.count))
      layout.count = ~std::uint64_t{0};
    data = fmt::format("{} bytes", layout.count);
  }
  return std::make_unique<runtime::Program>(std::move(plan), layout, reduction,
                                            make_signature(definition, group, data));
}

}  // namespace tutti::compiler
