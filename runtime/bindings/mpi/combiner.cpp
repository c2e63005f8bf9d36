#include "runtime/bindings/mpi/combiner.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/bindings/mpi/errors.hpp"

namespace tutti::mpi {
namespace {

/// Operands are unpacked in batches of about this much, which stay in the cache.
constexpr std::size_t batch_bytes = 32 << 10;
constexpr std::size_t strictest_alignment = alignof(std::max_align_t);

bool is_aligned(const void* address, std::size_t element_bytes) {
  const std::size_t alignment = std::min(element_bytes & -element_bytes, strictest_alignment);
  return reinterpret_cast<std::uintptr_t>(address) % alignment == 0;
}

}  // namespace

UserOperator Combiner::bind(MPI_Op op, const Datatype& type) {
  op_ = op;
  type_ = type;
  first_byte_ = 0;
  end_byte_ = type.extent;
  if (!type.dense) {
    MPI_Aint start = 0;
    MPI_Aint length = 0;
    check(PMPI_Type_get_true_extent(type.handle, &first_byte_, &length));
    end_byte_ = first_byte_ + length;
    check(PMPI_Type_get_extent(type.handle, &start, &length));
    first_byte_ = std::min({first_byte_, start, start + length});
    end_byte_ = std::max({end_byte_, start, start + length});
  }
  int commutative = 1;
  if (predefined_ops[op].bit == 0) check(PMPI_Op_commutative(op, &commutative));
  const Kernel kernel = [](void* out, const void* left, const void* right, std::size_t count, void* self) {
    static_cast<Combiner*>(self)->combine(out, left, right, count);
  };
  return {.kernel = kernel, .context = this, .commutative = commutative != 0};
}

void* Combiner::unpack_into(std::vector<std::byte>& room, const void* packed, std::size_t count) const {
  const std::ptrdiff_t last = static_cast<std::ptrdiff_t>(count - 1) * type_.extent;
  const std::ptrdiff_t first = (first_byte_ + std::min<std::ptrdiff_t>(last, 0)) & -strictest_alignment;
  const std::ptrdiff_t end = end_byte_ + std::max<std::ptrdiff_t>(last, 0);
  room.resize(std::max<std::size_t>(room.size(), end - first));
  void* elements = displaced(room.data(), -first);
  type_.unpack(packed, count, elements);
  return elements;
}

/// MPI_Reduce_local leaves its result in its right operand.
void Combiner::combine(void* out, const void* left, const void* right, std::size_t count) {
  if (count == 0) return;
  const std::size_t bytes = type_.bytes;
  const bool direct = type_.dense && out != left && is_aligned(left, bytes) && is_aligned(out, bytes);
  const std::size_t most = std::max<std::size_t>(1, batch_bytes / (end_byte_ - first_byte_));
  for (std::size_t done = 0; done < count; done += most) {
    const std::size_t now = std::min(most, count - done);
    const void* first = displaced(left, done * bytes);
    const void* second = displaced(right, done * bytes);
    void* result = displaced(out, done * bytes);
    if (direct && result != second) std::memcpy(result, second, now * bytes);
    void* inout = direct ? result : unpack_into(right_, second, now);
    check(PMPI_Reduce_local(direct ? first : unpack_into(left_, first, now), inout, now, type_.handle, op_));
    if (!direct) type_.pack(inout, now, result);
  }
}

}  // namespace tutti::mpi
