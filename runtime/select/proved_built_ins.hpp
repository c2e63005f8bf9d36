// The properties of the built-in schedules. The build proves them, with generator/prove_built_ins.cpp.
#pragma once

#include <span>
#include <string_view>

#include "compiler/verify/verify.hpp"

namespace tutti::api {

struct ProvedBuiltIn {
  std::string_view name;  ///< KIND/NAME.
  compiler::Properties properties;
};

/// It has a row for every built-in schedule.
std::span<const ProvedBuiltIn> proved_built_ins();

}  // namespace tutti::api
