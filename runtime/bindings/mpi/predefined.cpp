#include "runtime/bindings/mpi/predefined.hpp"

#include <initializer_list>
#include <optional>
#include <type_traits>

#include "runtime/bindings/mpi/errors.hpp"

namespace tutti::mpi {
namespace {

template <class... Ops>
constexpr OpSet set_of(Ops... ops) {
  return ((1U << static_cast<int>(ops)) | ...);
}

constexpr OpSet arithmetic = set_of(Op::sum, Op::prod);
constexpr OpSet extremes = set_of(Op::min, Op::max);
constexpr OpSet logical = set_of(Op::land, Op::lor, Op::lxor);
constexpr OpSet bitwise = set_of(Op::band, Op::bor, Op::bxor);
constexpr OpSet located = set_of(Op::minloc, Op::maxloc);
constexpr OpSet integral = arithmetic | extremes | logical | bitwise;

enum class Number : std::uint8_t { none, signed_integer, unsigned_integer, real };

/// A group of datatypes in the standard's table of reductions.
struct Family {
  Number number = Number::none;
  OpSet defined = 0;
  OpSet native = 0;
  std::uint8_t lanes = 1;
};

constexpr Family signed_integers{Number::signed_integer, integral, integral};
constexpr Family unsigned_integers{Number::unsigned_integer, integral, integral};
constexpr Family reals{Number::real, arithmetic | extremes, arithmetic | extremes};
constexpr Family complexes{Number::real, arithmetic, set_of(Op::sum), 2};

std::optional<Type> type_of(Number number, int bytes) {
  const bool is_signed = number == Number::signed_integer;
  if (number == Number::none || (number == Number::real && bytes < 4)) return std::nullopt;
  switch (bytes) {
    case 1: return is_signed ? Type::i8 : Type::u8;
    case 2: return is_signed ? Type::i16 : Type::u16;
    case 4: return number == Number::real ? Type::f32 : is_signed ? Type::i32 : Type::u32;
    case 8: return number == Number::real ? Type::f64 : is_signed ? Type::i64 : Type::u64;
    default: return std::nullopt;
  }
}

PredefinedType describe(MPI_Datatype handle, const Family& family) {
  int size = 0;
  MPI_Aint lower_bound = 0;
  MPI_Aint extent = 0;
  check(PMPI_Type_size(handle, &size));
  check(PMPI_Type_get_extent(handle, &lower_bound, &extent));
  const int value_bytes = family.native == located ? size - int{sizeof(std::int32_t)} : size / family.lanes;
  const std::optional<Type> type = type_of(family.number, value_bytes);
  const Number with_sign = family.number == Number::unsigned_integer ? Number::signed_integer : family.number;
  return {.bytes = static_cast<std::uint8_t>(extent),
          .has_gaps = size != extent,
          .type = type.value_or(Type::u8),
          .signed_type = type_of(with_sign, value_bytes).value_or(Type::i8),
          .lanes = family.lanes,
          .defined = family.defined,
          .native = type ? family.native : OpSet{}};
}

using Types = std::map<MPI_Datatype, PredefinedType>;

/// MPICH gives the datatypes that it was built without as null.
void learn(Types& types, const Family& family, std::initializer_list<MPI_Datatype> handles) {
  for (MPI_Datatype handle : handles) {
    if (handle != MPI_DATATYPE_NULL) types[handle] = describe(handle, family);
  }
}

void learn_c_types(Types& types) {
  learn(types, signed_integers,
        {MPI_SIGNED_CHAR, MPI_SHORT, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_INT8_T, MPI_INT16_T, MPI_INT32_T,
         MPI_INT64_T, MPI_AINT, MPI_OFFSET, MPI_COUNT});
  learn(types, unsigned_integers,
        {MPI_UNSIGNED_CHAR, MPI_UNSIGNED_SHORT, MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG,
         MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T});
  // The standard defines no reduction of these, but both libraries do.
  learn(types, std::is_signed_v<char> ? signed_integers : unsigned_integers, {MPI_CHAR});
  learn(types, reals, {MPI_FLOAT, MPI_DOUBLE, MPI_LONG_DOUBLE});
  learn(types, complexes,
        {MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX,
         MPI_CXX_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX});
  learn(types, {Number::unsigned_integer, logical, logical}, {MPI_C_BOOL, MPI_CXX_BOOL});
  learn(types, {Number::unsigned_integer, bitwise, bitwise}, {MPI_BYTE});
  learn(types, {Number::signed_integer, located, located}, {MPI_SHORT_INT, MPI_2INT, MPI_LONG_INT});
  learn(types, {Number::real, located, located}, {MPI_FLOAT_INT, MPI_DOUBLE_INT, MPI_LONG_DOUBLE_INT});
  learn(types, {}, {MPI_WCHAR, MPI_PACKED});
}

void learn_fortran_types(Types& types) {
  learn(types, signed_integers, {MPI_INTEGER});
  learn(types, reals, {MPI_REAL, MPI_DOUBLE_PRECISION});
  learn(types, complexes, {MPI_COMPLEX, MPI_DOUBLE_COMPLEX});
  // Only the MPI library knows which bits its Fortran compiler takes for true.
  learn(types, {.defined = logical}, {MPI_LOGICAL});
  learn(types, {.defined = located}, {MPI_2INTEGER, MPI_2REAL, MPI_2DOUBLE_PRECISION});
  learn(types, {}, {MPI_CHARACTER});
#if defined(MPI_INTEGER1) && defined(MPI_INTEGER2) && defined(MPI_INTEGER4) && defined(MPI_INTEGER8)
  learn(types, signed_integers, {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8});
#endif
#if defined(MPI_REAL4) && defined(MPI_REAL8) && defined(MPI_COMPLEX8) && defined(MPI_COMPLEX16)
  learn(types, reals, {MPI_REAL4, MPI_REAL8});
  learn(types, complexes, {MPI_COMPLEX8, MPI_COMPLEX16});
#endif
#if defined(MPI_REAL16) && defined(MPI_COMPLEX32)
  learn(types, reals, {MPI_REAL16});
  learn(types, complexes, {MPI_COMPLEX32});
#endif
}

}  // namespace

void learn_predefined() {
  Types types;
  learn_c_types(types);
  learn_fortran_types(types);
  predefined_types.fill(types);

  const std::pair<MPI_Op, Op> ops[] = {
      {MPI_SUM, Op::sum},   {MPI_PROD, Op::prod}, {MPI_MIN, Op::min},       {MPI_MAX, Op::max},
      {MPI_LAND, Op::land}, {MPI_LOR, Op::lor},   {MPI_LXOR, Op::lxor},     {MPI_BAND, Op::band},
      {MPI_BOR, Op::bor},   {MPI_BXOR, Op::bxor}, {MPI_MINLOC, Op::minloc}, {MPI_MAXLOC, Op::maxloc}};
  std::map<MPI_Op, PredefinedOp> known;
  for (const auto& [handle, op] : ops)
    known[handle] = {set_of(op), op, (set_of(op) & (extremes | located)) != 0};
  predefined_ops.fill(known);
}

PredefinedType describe_selected_kind(MPI_Datatype handle, int combiner) {
  if (combiner == MPI_COMBINER_F90_INTEGER) return describe(handle, signed_integers);
  if (combiner == MPI_COMBINER_F90_REAL) return describe(handle, reals);
  if (combiner == MPI_COMBINER_F90_COMPLEX) return describe(handle, complexes);
  return {};
}

}  // namespace tutti::mpi
