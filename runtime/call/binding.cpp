#include "runtime/call/binding.hpp"

#include <bit>
#include <set>
#include <string>

#include "compiler/base/hash.hpp"

namespace tutti::api {
namespace {

std::string_view transports_of(const compiler::Program& program) {
  std::set<engine::Transport> used;
  for (const engine::Operation& operation : program.operations()) {
    if (operation.port != nullptr) used.insert(operation.transport);
  }
  std::string names;
  for (const engine::Transport transport : used)
    names.append(names.empty() ? "" : ",").append(compiler::name_of(transport));
  return intern(names.empty() ? "none" : names);
}

}  // namespace

void CallKey::KeptRows::assign(const Rows* rows, const Extent& extent) {
  given = rows != nullptr;
  if (rows == nullptr || extent.rows.empty()) return counts.clear();
  counts.assign(rows->counts.begin(), rows->counts.end());
  offsets.assign(rows->offsets.begin(), rows->offsets.end());
}

bool CallKey::KeptRows::matches(const Rows* rows) const {
  if (given != (rows != nullptr)) return false;
  return counts.empty() ||
         (std::ranges::equal(counts, rows->counts) && std::ranges::equal(offsets, rows->offsets));
}

void CallKey::assign(const Call& call, const Arguments& arguments) {
  head_ = head_of(call);
  count_ = call.count;
  element_bytes_ = call.element_bytes;
  plain_ = call.user.kernel == nullptr && !is_uneven(call);
  if (plain_) return;
  user_ = call.user;
  input_rows_.assign(call.input_rows, arguments.input());
  output_rows_.assign(call.output_rows, arguments.output());
}

std::uint64_t CallKey::hash(const Call& call, const Arguments& arguments, const CallShape& shape) {
  std::uint64_t state = stir(shape.hash(), call.count);
  if (const UserOperator& user = call.user; user.kernel != nullptr) {
    state = stir(state, reinterpret_cast<std::uintptr_t>(user.kernel));
    state = stir(state, reinterpret_cast<std::uintptr_t>(user.context));
  }
  for (const Extent* extent : {&arguments.input(), &arguments.output()}) {
    for (const compiler::Layout::Row& row : extent->rows)
      state = stir(state, row.count ^ std::rotl(static_cast<std::uint64_t>(row.offset), 32));
  }
  return compiler::Hash{}.add(state).value();
}

Report Binding::report() const {
  if (transports.empty()) transports = program->attached() ? transports_of(*program) : "";
  const Choice& choice = recipe->choice;
  return {.schedule = choice.algorithm->name,
          .parameters = choice.algorithm->parameter_text,
          .reason = reason.empty() ? choice.reason : reason,
          .proof = choice.proof->note,
          .transports = transports,
          .engine = program->tasks() != nullptr ? Engine::offload : static_cast<Engine>(program->engine())};
}

}  // namespace tutti::api
