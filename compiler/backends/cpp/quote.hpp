// Any bytes as inert, plain ASCII in generated C++.
#pragma once

#include <string>
#include <string_view>

namespace tutti::compiler {

/// Text for the rest of a `//` comment. It neither ends the line nor joins the next one to it.
std::string as_comment(std::string_view text);

/// String literals, with their quotes, that hold exactly these bytes: one for each line, with `between`
/// between them.
std::string as_literal(std::string_view text, std::string_view between = " ");

}  // namespace tutti::compiler
