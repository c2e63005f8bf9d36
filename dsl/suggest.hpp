// "Did you mean" for misspelt words.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tutti::dsl {

/// The end of a message, "; did you mean `rank`?", or nothing if no candidate is close to `word`.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace tutti::dsl
