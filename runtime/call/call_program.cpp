#include "runtime/call/call_program.hpp"

#include "compiler/pipeline.hpp"

namespace tutti::api {

std::shared_ptr<compiler::Program> make_program(const Algorithm& algorithm, const Placement& placement,
                                                int rank, const Call& call, compiler::Overlap overlap) {
  const Arguments arguments(call, rank, placement.size);
  const Query query = arguments.query();
  compiler::Layout layout;
  arguments.lay_out(layout);
  compiler::Signature signature = compiler::make_signature(
      algorithm.definition, case_of(algorithm, placement, query.root), arguments.wording());
  arguments.put_lengths(signature);
  return std::make_shared<compiler::Program>(
      plan_of(algorithm, placement, query.root, rank, {overlap, query.needs.uneven}), layout,
      arguments.reduction(), std::move(signature));
}

}  // namespace tutti::api
