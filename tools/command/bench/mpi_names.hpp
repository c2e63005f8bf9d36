// How the two binary interfaces of MPI spell the predefined handles. Open MPI's are the addresses of exported
// objects. MPICH's are numbers, which it shares with Intel MPI, MVAPICH and Cray MPICH, and has promised to
// keep.
#pragma once

#include <optional>
#include <tutti/types.hpp>

namespace tutti::bench {

struct MpiName {
  const char* open_mpi_symbol;
  int mpich_number;
};

inline constexpr MpiName mpi_world{"ompi_mpi_comm_world", 0x44000000};
inline constexpr MpiName mpi_byte{"ompi_mpi_byte", 0x4c00010d};

/// Nothing if MPI has no such type.
inline std::optional<MpiName> mpi_name_of(Type type) {
  switch (type) {
    case Type::i8: return {{"ompi_mpi_int8_t", 0x4c000137}};
    case Type::i16: return {{"ompi_mpi_int16_t", 0x4c000238}};
    case Type::i32: return {{"ompi_mpi_int32_t", 0x4c000439}};
    case Type::i64: return {{"ompi_mpi_int64_t", 0x4c00083a}};
    case Type::u8: return {{"ompi_mpi_uint8_t", 0x4c00013b}};
    case Type::u16: return {{"ompi_mpi_uint16_t", 0x4c00023c}};
    case Type::u32: return {{"ompi_mpi_uint32_t", 0x4c00043d}};
    case Type::u64: return {{"ompi_mpi_uint64_t", 0x4c00083e}};
    case Type::f32: return {{"ompi_mpi_float", 0x4c00040a}};
    case Type::f64: return {{"ompi_mpi_double", 0x4c00080b}};
    default: return std::nullopt;
  }
}

/// Nothing if MPI has no such operator on plain numbers.
inline std::optional<MpiName> mpi_name_of(Op op) {
  switch (op) {
    case Op::max: return {{"ompi_mpi_op_max", 0x58000001}};
    case Op::min: return {{"ompi_mpi_op_min", 0x58000002}};
    case Op::sum: return {{"ompi_mpi_op_sum", 0x58000003}};
    case Op::prod: return {{"ompi_mpi_op_prod", 0x58000004}};
    case Op::land: return {{"ompi_mpi_op_land", 0x58000005}};
    case Op::band: return {{"ompi_mpi_op_band", 0x58000006}};
    case Op::lor: return {{"ompi_mpi_op_lor", 0x58000007}};
    case Op::bor: return {{"ompi_mpi_op_bor", 0x58000008}};
    case Op::lxor: return {{"ompi_mpi_op_lxor", 0x58000009}};
    case Op::bxor: return {{"ompi_mpi_op_bxor", 0x5800000a}};
    default: return std::nullopt;
  }
}

}  // namespace tutti::bench
