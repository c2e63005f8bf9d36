// MPI's predefined datatypes and operators, in Tutti's terms.
#pragma once

#include <mpi.h>

#include <tutti/types.hpp>

#include "runtime/bindings/mpi/handles.hpp"

namespace tutti::mpi {

/// A bit for each `Op`.
using OpSet = std::uint16_t;

struct PredefinedOp {
  OpSet bit = 0;  ///< 0 for any other operator.
  Op op = Op::sum;
  bool heeds_sign = false;  ///< Its bits differ between signed and unsigned integers.
};

struct PredefinedType {
  std::uint8_t bytes = 0;       ///< Its extent; 0 if the datatype is not predefined.
  bool has_gaps = false;        ///< The padding of a pair, which no call may read or write.
  Type type = Type::u8;         ///< For the operators in `native`.
  Type signed_type = Type::i8;  ///< The same, with a sign if it is an integer.
  std::uint8_t lanes = 1;       ///< Values of `type` in an element: 2 in a complex number.
  OpSet defined = 0;            ///< The operators that MPI defines for it.
  OpSet native = 0;             ///< Those of them that are Tutti's own; the MPI library computes the rest.

  /// Ranks must agree on the type, and may mix MPI_INT with MPI_UNSIGNED where the result is the same.
  [[nodiscard]] Type type_for(const PredefinedOp& op) const { return op.heeds_sign ? type : signed_type; }
};

inline constinit ConstantMap<MPI_Datatype, PredefinedType, 9> predefined_types;
inline constinit ConstantMap<MPI_Op, PredefinedOp, 7> predefined_ops;

/// Fills both maps. MPI must be initialized.
void learn_predefined();

/// What a datatype from MPI_Type_create_f90_real and its kin amounts to; nothing for another `combiner`.
PredefinedType describe_selected_kind(MPI_Datatype handle, int combiner);

}  // namespace tutti::mpi
