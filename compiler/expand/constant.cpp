#include "compiler/expand/constant.hpp"

#include "compiler/expand/evaluator.hpp"

namespace tutti::compiler {

std::string simplify_constant(const std::string& expression, int size) {
  const auto constant = dsl::load_constant({"constant", expression});
  evaluation::Budget budget{Limits{}};
  evaluation::Groups groups({.size = size}, budget);
  evaluation::Recorder recorder({.size = size}, budget);
  evaluation::Evaluator evaluator(budget, groups, recorder, {});
  evaluator.run(*constant);
  const evaluation::Value& value = evaluator.result();
  return value.list ? expression : to_text(value);
}

}  // namespace tutti::compiler
