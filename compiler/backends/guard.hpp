// The guard that keeps generated code from running on a library whose links work in another way.
#pragma once

#include <cstdint>

namespace tutti::compiler {

/// A hash of the text of all that generated code is made of, without comments and white space.
std::uint32_t protocol_hash();

/// What `aot::guard_of` makes of that hash with this build's headers.
int code_guard();

}  // namespace tutti::compiler
