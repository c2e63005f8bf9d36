// Compiles every rank of a group, and keeps what its cost depends on.
#pragma once

#include "compiler/cost/outline.hpp"
#include "compiler/expand/expand.hpp"

namespace tutti::compiler {

/// Optimizing a rank takes time for each of its blocks, so in a larger group only a sample is optimized.
inline constexpr int largest_optimized_group = 1024;

struct Survey {
  Outline outline;                   ///< Of the schedules as optimized for separate buffers, and played.
  std::int64_t scratch_blocks = 0;   ///< The most in any rank's plan.
  std::uint64_t peers = 0;           ///< The most that any rank has, itself apart.
  std::vector<std::string> caveats;  ///< What a large group made it leave unproved, or take from a sample.
};

/// A built-in schedule is proved already, which saves up to a second.
enum class Proving : std::uint8_t { needed, done };

/// Throws `dsl::Error` for a faulty schedule, and with `limit` for a group that would take more than 2 GiB or
/// about half a minute. Throws `std::invalid_argument` as `Expander` does.
std::variant<Survey, Refusal> survey(const dsl::Definition& definition, const Case& group,
                                     Proving proving = Proving::needed);

}  // namespace tutti::compiler
