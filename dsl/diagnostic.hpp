// Faults in a schedule, as its author sees them.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/source.hpp"

namespace tutti::dsl {

enum class Code : std::uint8_t {
  syntax,
  name,
  type,
  range,
  assertion,
  limit,
  mismatch,
  race,
  uninitialized,
  unmatched,
  deadlock,
  wrong_result
};

/// The word inside `error[...]`.
std::string_view code_name(Code code);

/// A message about one place. It owns its text, so it outlives the file that it is about.
struct Remark {
  std::string file;
  std::uint32_t line = 0;
  std::uint32_t column = 0;
  std::string source_line;
  std::string message;
};

Remark remark_at(const Location& where, std::string message);

struct Diagnostic {
  Code code = Code::syntax;
  Remark remark;
  std::vector<Remark> notes;
};

/// `FILE:LINE:COLUMN: error[CODE]: message`, the source line and a caret; then each note likewise.
std::string render(const Diagnostic& diagnostic);

/// Thrown by loading and by expansion. `what()` is the rendered diagnostic.
class Error : public std::exception {
 public:
  explicit Error(Diagnostic diagnostic);
  Error(Code code, const Location& where, std::string message);

  [[nodiscard]] const Diagnostic& diagnostic() const { return diagnostic_; }
  [[nodiscard]] const char* what() const noexcept override { return rendered_.c_str(); }

 private:
  Diagnostic diagnostic_;
  std::string rendered_;
};

}  // namespace tutti::dsl
