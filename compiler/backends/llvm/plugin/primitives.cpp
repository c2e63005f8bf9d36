// The engine's primitives and the built-in reductions under C names. clang builds this into the bitcode that
// the JIT inlines, so compiled code runs the very source that the interpreter does.
#define TUTTI_JIT_BITCODE
#include <tutti/operators.hpp>
#include <tutti/routed.hpp>

using tutti::Op;
using tutti::Type;
using tutti::engine::Call;
using tutti::engine::Form;
using tutti::engine::Operation;
using tutti::engine::Progress;
using tutti::engine::Reducer;

namespace {

template <Type type, Op op>
TUTTI_INLINE void combine(void* out, const void* left, const void* right, std::size_t count) {
  if constexpr (makes_sense(type, op)) tutti::reduce_run<type, op>(out, left, right, count);
}

}  // namespace

#define TUTTI_COMBINE(type, op)                                                                       \
  void tutti_combine_##type##_##op(void* out, const void* left, const void* right, std::size_t count, \
                                   const Reducer*) {                                                  \
    combine<Type::type, Op::op>(out, left, right, count);                                             \
  }

static_assert(tutti::last_op == Op::avg, "an operator that combines in a new way belongs in the list below");

// clang-format off
#define TUTTI_COMBINES(type) \
  TUTTI_COMBINE(type, sum) TUTTI_COMBINE(type, prod) TUTTI_COMBINE(type, min) TUTTI_COMBINE(type, max) \
  TUTTI_COMBINE(type, land) TUTTI_COMBINE(type, lor) TUTTI_COMBINE(type, lxor) \
  TUTTI_COMBINE(type, band) TUTTI_COMBINE(type, bor) TUTTI_COMBINE(type, bxor) \
  TUTTI_COMBINE(type, minloc) TUTTI_COMBINE(type, maxloc)

extern "C" {
TUTTI_COMBINES(i8) TUTTI_COMBINES(i16) TUTTI_COMBINES(i32) TUTTI_COMBINES(i64)
TUTTI_COMBINES(u8) TUTTI_COMBINES(u16) TUTTI_COMBINES(u32) TUTTI_COMBINES(u64)
TUTTI_COMBINES(f16) TUTTI_COMBINES(bf16) TUTTI_COMBINES(f32) TUTTI_COMBINES(f64)
}
// clang-format on

extern "C" {

void tutti_combine_by_pointer(void* out, const void* left, const void* right, std::size_t count,
                              const Reducer* reducer) {
  reducer->kernel(out, left, right, count, reducer->context);
}

bool tutti_stays_compiled(const Call& call, const Operation& operation) {
  return stays_compiled(call, operation);
}

// Each of the rest returns `done` if it has performed its operation.

Progress tutti_send(Call& call, const Operation& operation, int form) {
  return send(call, operation, static_cast<Form>(form)) ? Progress::done : Progress::waiting;
}

Progress tutti_receive(Call& call, const Operation& operation, int form) {
  return receive(call, operation, static_cast<Form>(form)) ? Progress::done : Progress::waiting;
}

Progress tutti_local(Call& call, const Operation& operation, int form) {
  local(call, operation, static_cast<Form>(form));
  return Progress::done;
}

Progress tutti_routed_send(Call& call, const Operation& operation, int form) {
  return operation.routed ? send_routed(call, operation) : tutti_send(call, operation, form);
}

Progress tutti_routed_receive(Call& call, const Operation& operation, int form) {
  return operation.routed ? receive_routed(call, operation, static_cast<Form>(form))
                          : tutti_receive(call, operation, form);
}

Progress tutti_routed_local(Call& call, const Operation& operation, int form) {
  return operation.routed ? local_routed(call, operation, static_cast<Form>(form))
                          : tutti_local(call, operation, form);
}
}
