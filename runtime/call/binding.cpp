#include "runtime/call/binding.hpp"

#include "compiler/base/hash.hpp"

namespace tutti::api {
namespace {

std::string_view transports_of(const compiler::Program& program) {
  static_assert(engine::Transport::shm < engine::Transport::verbs &&
                engine::Transport::verbs < engine::Transport::tcp);
  constexpr std::string_view sets[] = {"none", "shm",     "verbs",     "shm,verbs",
                                       "tcp",  "shm,tcp", "verbs,tcp", "shm,verbs,tcp"};
  unsigned set = 0;
  for (const engine::Operation& operation : program.operations()) {
    if (operation.port != nullptr) set |= 1U << static_cast<unsigned>(operation.transport);
  }
  return sets[set];
}

}  // namespace

CallKey::KeptRows::KeptRows(const Rows* rows, const Extent& extent) : given(rows != nullptr) {
  if (extent.rows.empty()) return;
  counts.assign(rows->counts.begin(), rows->counts.end());
  offsets.assign(rows->offsets.begin(), rows->offsets.end());
}

bool CallKey::KeptRows::matches(const Rows* rows) const {
  if (given != (rows != nullptr)) return false;
  return counts.empty() ||
         (std::ranges::equal(counts, rows->counts) && std::ranges::equal(offsets, rows->offsets));
}

CallKey::CallKey(const Call& call, const Arguments& arguments)
    : head_(head_of(call)),
      count_(call.count),
      element_bytes_(call.element_bytes),
      plain_(call.user.kernel == nullptr && !is_uneven(call)),
      user_(call.user),
      input_rows_(call.input_rows, arguments.input()),
      output_rows_(call.output_rows, arguments.output()) {}

std::uint64_t CallKey::hash(const Call& call, const Arguments& arguments, compiler::Overlap overlap) {
  compiler::Hash hash;
  hash.add(head_of(call)).add(call.count).add(call.element_bytes).add(overlap).add(is_uneven(call));
  if (const UserOperator& user = call.user; user.kernel != nullptr) {
    hash.add(reinterpret_cast<std::uintptr_t>(user.kernel))
        .add(reinterpret_cast<std::uintptr_t>(user.context));
    hash.add(user.commutative).add(user.exact);
  }
  for (const auto& [extent, rows] :
       {std::pair{&arguments.input(), call.input_rows}, std::pair{&arguments.output(), call.output_rows}}) {
    if (extent->rows.empty()) continue;
    for (const std::size_t count : rows->counts) hash.add(count);
    for (const std::ptrdiff_t offset : rows->offsets) hash.add(offset);
  }
  return hash.value();
}

Report Binding::report() const {
  if (transports_.empty()) transports_ = program->attached() ? transports_of(*program) : "";
  return {.schedule = choice.algorithm->name,
          .parameters = choice.algorithm->parameter_text,
          .reason = choice.reason,
          .proof = choice.proof->note,
          .transports = transports_,
          .engine = static_cast<Engine>(program->engine())};
}

}  // namespace tutti::api
