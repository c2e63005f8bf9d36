#include "runtime/reduce/reduction.hpp"

#include <fmt/core.h>

#include <tutti/error.hpp>

#include "runtime/reduce/instruction_set.hpp"

#ifdef TUTTI_AVX2_KERNELS
#include <cpuid.h>
#endif

namespace tutti::runtime {
namespace {

#ifdef TUTTI_AVX2_KERNELS
bool has_avx2_and_f16c() {
  unsigned features = 0;
  unsigned ignored = 0;
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __get_cpuid(1, &ignored, &ignored, &features, &ignored) != 0 &&
         (features & bit_F16C) != 0;
}
#endif

const InstructionSet& chosen() {
  static const InstructionSet fastest = usable_instruction_sets().back();
  return fastest;
}

}  // namespace

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> sets{{"baseline", find_baseline_kernel, find_baseline_divider}};
#ifdef TUTTI_AVX2_KERNELS
  if (has_avx2_and_f16c()) sets.push_back({"avx2", find_avx2_kernel, find_avx2_divider});
#endif
  return sets;
}

Kernel find_kernel(Type type, Op op) {
  return makes_sense(type, op) ? chosen().find_kernel(type, op) : nullptr;
}

Reduction built_in_reduction(Type type, Op op) {
  const Kernel kernel = find_kernel(type, op);
  if (kernel == nullptr) {
    throw Error(Cause::argument, fmt::format("{} is for integers, not for {}", name_of(op), name_of(type)));
  }
  return {{kernel, nullptr},
          std::pair{type, combining_op(op)},
          op == Op::avg ? chosen().find_divider(type) : nullptr};
}

std::string_view kernel_instruction_set() { return chosen().name; }

}  // namespace tutti::runtime
