#include "tests/expand/support.hpp"

#include <sstream>

namespace tutti::test {

std::string steps(const std::string& text, const Case& group, int rank, const compiler::Limits& limits) {
  const dsl::Definition definition = load(text);
  const auto result = compiler::Expander(definition, group, limits).expand(rank);
  if (const auto* refusal = std::get_if<compiler::Refusal>(&result)) return "refused: " + refusal->message;

  std::istringstream listing(to_text(std::get<compiler::Schedule>(result)));
  std::string brief;
  std::string separator;
  for (std::string line; std::getline(listing, line);) {
    if (line.starts_with("step") && !brief.empty()) separator = "; ";
    if (!line.starts_with("  ")) continue;
    brief += separator + line.substr(2, line.find("  ", 2) - 2);
    separator = ", ";
  }
  return brief;
}

void holds(const std::string& statements, const Case& group, int rank) {
  CHECK(steps("gather a {\n" + statements + "\nsignal 0 }", group, rank) == "signal 0");
}

void file_fails(const std::string& text, Code code, const std::string& words, const Case& group, int rank) {
  expect_error(text, code, words, [&](const std::string& clean) { steps(clean, group, rank); });
}

void fails(const std::string& statements, Code code, const std::string& words, const Case& group, int rank) {
  file_fails("allreduce a {\n" + statements + "\n}", code, words, group, rank);
}

}  // namespace tutti::test
