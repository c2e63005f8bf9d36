// The description of a collective call, free of C++ types. The typed calls, the C API and the MPI interposer
// all fill in one of these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <tutti/error.hpp>
#include <tutti/kind.hpp>
#include <tutti/types.hpp>

namespace tutti {

/// An operator of the application's own. It must be associative.
struct UserOperator {
  /// Its buffers need not be aligned. It may run on the progress thread, and must not call Tutti.
  Kernel kernel = nullptr;
  void* context = nullptr;
  bool commutative = false;  ///< If not, operands are combined in rank order.
  bool exact = false;  ///< It never rounds, so the ranks of an allreduce may group operands differently.
  bool operator==(const UserOperator&) const = default;
};

/// The rows of a buffer in which each rank's row has its own length. They are read only while a call starts.
struct Rows {
  /// In elements, one for each rank.
  std::span<const std::size_t> counts = {};
  /// In elements, from the buffer's address. If it is empty, the rows lie back to back.
  std::span<const std::ptrdiff_t> offsets = {};
};

/// An uneven row that arrived shorter than its count.
struct ShortRow {
  int from = 0;  ///< The rank that sent it.
  std::size_t bytes = 0;
};

/// Whatever a kind or a rank has no use for is ignored, and a buffer of no bytes may be null.
///
/// A call is in place if both buffers have the same rows and the same address, or if the buffer of one row is
/// this rank's row of the other. The output of a reduce_scatter with even rows may also be at the start of
/// its input. An in-place call may overwrite all of its input. Any other overlap is an error.
struct Call {
  Kind kind = Kind::barrier;
  Type type = Type::u8;
  Op op = Op::sum;
  int root = 0;
  const void* input = nullptr;
  void* output = nullptr;
  /// Elements in each row; with uneven rows, in the buffer of one row. In kinds that don't reduce, ranks need
  /// agree only on the bytes.
  std::size_t count = 0;
  std::size_t element_bytes = 0;  ///< 0 for those of `type`, or of `Located` of it for minloc and maxloc.
  UserOperator user = {};         ///< If it has a kernel, it takes the place of `op`.
  /// Set on every rank, these make a gatherv or allgatherv (`output_rows`), a scatterv or a reduce_scatter
  /// with counts (`input_rows`), or an alltoallv (both). Where the buffer is the root's, others pass empty
  /// `Rows`.
  const Rows* input_rows = nullptr;
  const Rows* output_rows = nullptr;
};

enum class Engine : std::uint8_t { interpreter, jit, aot, offload };

/// What runs a call on this rank, and why. The texts end in a zero and last as long as the process, and equal
/// texts have the same address.
struct Report {
  std::string_view schedule;    ///< Such as "allreduce/ring".
  std::string_view parameters;  ///< Such as "radix=4".
  std::string_view reason;      ///< The rule's file and line, or who named the schedule.
  std::string_view proof;       ///< How far the schedule was verified.
  /// Those of the links that it uses, such as "shm,tcp". It is empty until the call has connected.
  std::string_view transports;
  Engine engine = Engine::interpreter;
};

TUTTI_API std::string_view name_of(Kind kind);
TUTTI_API std::string_view name_of(Engine engine);

}  // namespace tutti
