// The kinds of collective, as the language names them. Their table is part of the public API.
#pragma once

#include <optional>
#include <string_view>

#include "dsl/include/tutti/kind.hpp"

namespace tutti::dsl {

using kinds::has_input;
using kinds::has_result;
using kinds::kind_traits;
using kinds::KindTraits;
using kinds::row_count;
using kinds::Rows;
using kinds::traits;
using tutti::Kind;

constexpr std::optional<Kind> kind_named(std::string_view name) {
  for (std::size_t i = 0; i < kind_traits.size(); ++i) {
    if (kind_traits[i].name == name) return static_cast<Kind>(i);
  }
  return std::nullopt;
}

}  // namespace tutti::dsl
