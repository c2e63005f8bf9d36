// Checks a fault's code, place and wording. In a text under test, `@` marks the place.
#pragma once

#include <doctest/doctest.h>

#include <string>
#include <string_view>

#include "dsl/diagnostic.hpp"

namespace tutti::test {

inline std::string repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

/// Takes the mark out of `text` and gives "line:column", or nothing if there is none.
inline std::string take_mark(std::string& text) {
  const std::size_t mark = text.find('@');
  if (mark == std::string::npos) return {};
  text.erase(mark, 1);
  int line = 1;
  int column = 1;
  for (const char byte : text.substr(0, mark)) {
    if (byte == '\n') {
      ++line;
      column = 1;
    } else if ((static_cast<unsigned char>(byte) & 0xC0U) != 0x80U) {
      ++column;
    }
  }
  return std::to_string(line) + ":" + std::to_string(column);
}

template <typename Use>
void expect_error(std::string text, dsl::Code code, const std::string& words, Use use) {
  const std::string place = take_mark(text);
  const std::string start = text.substr(0, 200);
  INFO(start);
  try {
    use(text);
    FAIL_CHECK("no error");
  } catch (const dsl::Error& error) {
    const dsl::Remark& remark = error.diagnostic().remark;
    INFO(remark.message);
    CHECK(std::string(dsl::code_name(error.diagnostic().code)) == std::string(dsl::code_name(code)));
    CHECK(remark.message.find(words) != std::string::npos);
    if (!place.empty()) CHECK(std::to_string(remark.line) + ":" + std::to_string(remark.column) == place);
  }
}

}  // namespace tutti::test
