// The wording of syntax errors.
#pragma once

#include <string_view>

#include "dsl/diagnostic.hpp"

namespace tutti::dsl {

/// What the parser may miss, where the message does more than name it.
namespace expected {
inline constexpr std::string_view name = "a name";
inline constexpr std::string_view statement = "a statement or `}`";
inline constexpr std::string_view definition =
    "`use`, `fn`, `pattern` or a kind of collective, such as `allreduce`";
}  // namespace expected

/// Says that `wanted` should stand at `position`, what stands there instead, and the likely cause.
Diagnostic syntax_error(const Source& source, const char* position, std::string_view wanted);

}  // namespace tutti::dsl
