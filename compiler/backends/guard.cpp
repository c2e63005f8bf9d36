#include "compiler/backends/guard.hpp"

#include <tutti/aot.hpp>

namespace tutti::compiler {

std::uint32_t protocol_hash() { return TUTTI_PROTOCOL_HASH; }

int code_guard() { return aot::guard_of(protocol_hash()); }

}  // namespace tutti::compiler
