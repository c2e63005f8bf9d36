// Checks all of a plan that can be seen without running it.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/plan/plan.hpp"
#include "compiler/verify/buffer_rules.hpp"

namespace tutti::compiler {

inline Run run_at(Plan::Place place, std::int64_t blocks) {
  return {place.block, static_cast<std::int32_t>(blocks), static_cast<Buffer>(place.buffer)};
}

/// The blocks that give a part its length in bytes, when a plan is bound to a call.
inline Run measured_run(const Plan::Operation& operation, const Plan::Part& part) {
  return run_at(operation.opcode == Opcode::send ? part.source : part.target, part.blocks);
}

struct MatchedOperation {
  /// Of its transfer; for a local operation, of the first in its step.
  const dsl::Location* where = nullptr;
  std::uint32_t traffic_at = 0;  ///< Where a message's blocks begin in the rank's traffic.
};

/// Checks that the plan has the steps and messages of `optimized`, in their order on each link; that it stays
/// inside its buffers and joins only blocks of one length; and that its shape leads through its operations.
/// Gives an entry for each operation. Throws a `Fault`.
std::vector<MatchedOperation> check_form(const Plan& plan, const Schedule& optimized,
                                         const BufferRules& rules, const dsl::Location& definition);

}  // namespace tutti::compiler
