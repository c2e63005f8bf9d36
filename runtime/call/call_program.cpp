#include "runtime/call/call_program.hpp"

#include "compiler/pipeline.hpp"

namespace tutti::api {

std::shared_ptr<compiler::Program> make_program(const Algorithm& algorithm, const Placement& placement,
                                                int rank, const Arguments& arguments,
                                                compiler::Overlap overlap, std::string_view data) {
  const Query query = arguments.query();
  return std::make_shared<compiler::Program>(
      plan_of(algorithm, placement, query.root, rank, {overlap, query.needs.uneven}), arguments.layout(),
      arguments.reduction(),
      compiler::make_signature(algorithm.definition, case_of(algorithm, placement, query.root), data));
}

std::shared_ptr<compiler::Program> make_program(const Algorithm& algorithm, const Placement& placement,
                                                int rank, const Call& call, compiler::Overlap overlap) {
  const Arguments arguments(call, rank, placement.size);
  return make_program(algorithm, placement, rank, arguments, overlap, arguments.text());
}

}  // namespace tutti::api
