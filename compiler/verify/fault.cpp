#include "compiler/verify/fault.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tutti::compiler {

Fault::Fault(dsl::Code code, const dsl::Location& where, std::string message, std::vector<int> ranks) {
  failure_->diagnostic = {code, dsl::remark_at(where, std::move(message))};
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  failure_->ranks = std::move(ranks);
}

Fault& Fault::note(const dsl::Location& where, std::string message) {
  failure_->diagnostic.notes.push_back(dsl::remark_at(where, std::move(message)));
  return *this;
}

std::string listed(const std::vector<std::string>& items) {
  constexpr std::size_t max_shown = 8;
  const std::size_t shown = std::min(items.size(), max_shown);
  std::string text;
  for (std::size_t i = 0; i < shown; ++i) {
    if (i > 0) text += i + 1 == items.size() ? " and " : ", ";
    text += items[i];
  }
  return shown == items.size() ? text : fmt::format("{} and {} more", text, items.size() - shown);
}

std::string as_ranges(const std::vector<int>& numbers) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ",", numbers[first]);
    if (last > first) text += fmt::format("{}{}", last == first + 1 ? "," : "..", numbers[last]);
  }
  return text;
}

}  // namespace tutti::compiler
