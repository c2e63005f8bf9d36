#include "dsl/source.hpp"

#include "dsl/text.hpp"

namespace tutti::dsl {

std::string line_text(const Location& where) { return LineReader{}.text_at(where); }

}  // namespace tutti::dsl
