// From a shape to the C++ function that runs it.
#pragma once

#include <string>

#include "compiler/backends/cpp/shape.hpp"

namespace tutti::compiler {

/// A function template called `name`, for a scope that sees `tutti::aot` and `tutti::engine`. Each of its
/// instances is an `engine::Advance`.
std::string to_cpp(const SharedShape& shape, const std::string& name);

/// A source file with the function for this one plan.
std::string to_cpp(const Plan& plan);

/// What a generated source file needs before its functions. It leaves an unnamed namespace open.
std::string cpp_preamble();

}  // namespace tutti::compiler
