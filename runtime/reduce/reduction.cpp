#include "runtime/reduce/reduction.hpp"

#include <array>

#include "runtime/reduce/instruction_set.hpp"

#ifdef TUTTI_AVX2_KERNELS
#include <cpuid.h>
#endif

namespace tutti::runtime {
namespace {

constexpr std::array<std::string_view, type_count> type_names{"i8",  "u8",  "i16", "u16",  "i32", "u32",
                                                              "i64", "u64", "f16", "bf16", "f32", "f64"};
constexpr std::array<std::string_view, type_count> long_type_names{"int8",  "uint8",    "int16", "uint16",
                                                                   "int32", "uint32",   "int64", "uint64",
                                                                   "fp16",  "bfloat16", "float", "double"};
constexpr std::array<std::string_view, op_count> op_names{"sum",  "prod", "min", "max",  "land",   "lor",
                                                          "lxor", "band", "bor", "bxor", "minloc", "maxloc"};

template <class Enum, std::size_t N>
std::optional<Enum> named(const std::array<std::string_view, N>& names, std::string_view name) {
  for (std::size_t i = 0; i < N; ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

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
  std::vector<InstructionSet> sets{{"baseline", find_baseline_kernel}};
#ifdef TUTTI_AVX2_KERNELS
  if (has_avx2_and_f16c()) sets.push_back({"avx2", find_avx2_kernel});
#endif
  return sets;
}

std::string_view name_of(Type type) { return type_names.at(static_cast<std::size_t>(type)); }
std::string_view name_of(Op op) { return op_names.at(static_cast<std::size_t>(op)); }

std::optional<Type> type_named(std::string_view name) {
  const std::optional<Type> type = named<Type>(type_names, name);
  return type ? type : named<Type>(long_type_names, name);
}

std::optional<Op> op_named(std::string_view name) { return named<Op>(op_names, name); }

Kernel find_kernel(Type type, Op op) {
  return makes_sense(type, op) ? chosen().find_kernel(type, op) : nullptr;
}

std::string_view kernel_instruction_set() { return chosen().name; }

}  // namespace tutti::runtime
