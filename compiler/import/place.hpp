// Places in an XML file, and errors that point to them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dsl/diagnostic.hpp"

namespace tutti::msccl {

struct Place {
  const dsl::Source* file = nullptr;
  std::uint32_t line = 0;
  std::uint32_t column = 0;
};

dsl::Remark remark_at(const Place& place, std::string message);

[[noreturn]] void fail(dsl::Code code, const Place& place, std::string message,
                       std::vector<dsl::Remark> notes = {});

/// With "?" for each byte that is not printable ASCII, so that it is safe on a terminal and in a comment.
std::string printable(std::string_view text);

}  // namespace tutti::msccl
