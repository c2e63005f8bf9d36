#include "tools/command/bench/make_program.hpp"

#include <fmt/format.h>

#include "runtime/reduce/reduction.hpp"

namespace tutti::compiler {

std::unique_ptr<Program> make_program(std::shared_ptr<const Plan> plan, const dsl::Definition& definition,
                                      const Case& group, std::uint64_t count, Type type, Op op) {
  const dsl::KindTraits& kind = dsl::traits(definition.kind);
  Layout layout{.count = count};
  Reduction reduction;
  std::string data;
  if (kind.reduces) {
    reduction = runtime::built_in_reduction(type, op);
    layout.element_bytes = runtime::element_bytes(type, op);
    data = fmt::format("count {}, {}, {}", count, name_of(type), name_of(op));
  } else if (kind.output != dsl::Rows::none) {
    if (__builtin_mul_overflow(count, runtime::bytes_of(type), &layout.count))
      layout.count = ~std::uint64_t{0};
    data = fmt::format("{} bytes", layout.count);
  }
  return std::make_unique<Program>(std::move(plan), layout, reduction,
                                   make_signature(definition, group, data));
}

}  // namespace tutti::compiler
