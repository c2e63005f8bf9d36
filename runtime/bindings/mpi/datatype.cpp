#include "runtime/bindings/mpi/datatype.hpp"

#include <algorithm>
#include <climits>
#include <cstring>
#include <mutex>
#include <tutti/gpu.hpp>
#include <vector>

#include "runtime/bindings/mpi/errors.hpp"
#include "runtime/bindings/mpi/symbols.h"
#include "runtime/bindings/mpi/world.hpp"

namespace tutti::mpi {
namespace {

/// How a datatype was made.
struct Envelope {
  int combiner = 0;
  /// The numbers of its maker's arguments: integers, addresses, large counts and datatypes.
  std::array<MPI_Count, 4> arguments{};
};

Envelope envelope_of(MPI_Datatype handle) {
  Envelope envelope;
#if TUTTI_MPI_HAS_LARGE_COUNTS
  auto& [integers, addresses, large_counts, types] = envelope.arguments;
  check(PMPI_Type_get_envelope_c(handle, &integers, &addresses, &large_counts, &types, &envelope.combiner));
#else
  int integers = 0;
  int addresses = 0;
  int types = 0;
  check(PMPI_Type_get_envelope(handle, &integers, &addresses, &types, &envelope.combiner));
  envelope.arguments = {integers, addresses, 0, types};
#endif
  return envelope;
}

/// For a datatype that was made of one other. The caller frees the result unless it is predefined.
MPI_Datatype inner_type_of(MPI_Datatype handle, const Envelope& envelope) {
  // Some libraries refuse a null array even for no entries.
  std::vector<int> integers(envelope.arguments[0] + 1);
  std::vector<MPI_Aint> addresses(envelope.arguments[1] + 1);
  MPI_Datatype inner = MPI_DATATYPE_NULL;
#if TUTTI_MPI_HAS_LARGE_COUNTS
  std::vector<MPI_Count> large_counts(envelope.arguments[2] + 1);
  check(PMPI_Type_get_contents_c(handle, envelope.arguments[0], envelope.arguments[1], envelope.arguments[2],
                                 1, integers.data(), addresses.data(), large_counts.data(), &inner));
#else
  check(PMPI_Type_get_contents(handle, envelope.arguments[0], envelope.arguments[1], 1, integers.data(),
                               addresses.data(), &inner));
#endif
  return inner;
}

Datatype describe(MPI_Datatype handle, MPI_Comm comm);

/// Where a derived datatype's bytes start, if they are one run in packed order. Having no gaps is not enough,
/// since a datatype may also permute its fields. The makers listed here only repeat another datatype, and go
/// backwards only with a negative stride, which takes them below offset 0.
std::optional<std::ptrdiff_t> start_of_run(MPI_Datatype handle, const Envelope& envelope, MPI_Count size) {
  const std::array<int, 6> repeaters{MPI_COMBINER_DUP,    MPI_COMBINER_RESIZED, MPI_COMBINER_CONTIGUOUS,
                                     MPI_COMBINER_VECTOR, MPI_COMBINER_HVECTOR, MPI_COMBINER_SUBARRAY};
  if (std::ranges::find(repeaters, envelope.combiner) == repeaters.end()) return std::nullopt;
  MPI_Aint first = 0;
  MPI_Aint length = 0;
  check(PMPI_Type_get_true_extent(handle, &first, &length));
  if (first < 0 || length != size) return std::nullopt;
  MPI_Datatype inner = inner_type_of(handle, envelope);
  const Datatype type = describe(inner, MPI_COMM_NULL);
  if (type.predefined.bytes == 0 && envelope_of(inner).combiner != MPI_COMBINER_NAMED) PMPI_Type_free(&inner);
  return type.dense ? std::optional{first} : std::nullopt;
}

/// `bytes` of MPI_PACKED as one element, however many they are.
MPI_Datatype packed_type(std::size_t bytes) {
  constexpr int block_bytes = 1 << 30;
  const std::size_t rest = bytes % block_bytes;
  const int counts[] = {static_cast<int>(bytes / block_bytes), static_cast<int>(rest)};
  const MPI_Aint offsets[] = {0, static_cast<MPI_Aint>(bytes - rest)};
  MPI_Datatype parts[] = {MPI_DATATYPE_NULL, MPI_PACKED};
  MPI_Datatype whole = MPI_DATATYPE_NULL;
  check(PMPI_Type_contiguous(block_bytes, MPI_PACKED, &parts[0]));
  check(PMPI_Type_create_struct(2, counts, offsets, parts, &whole));
  PMPI_Type_free(&parts[0]);
  check(PMPI_Type_commit(&whole));
  return whole;
}

enum class Direction : std::uint8_t { pack, unpack };

/// For what MPI_Pack can't do: more than 2 GiB in one element, and in MPICH, MPI_BOTTOM.
void convert_by_message(Direction direction, void* elements, int count, const Datatype& type, void* packed) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  MPI_Datatype bytes = packed_type(count * type.bytes);
  MPI_Comm self = world().self();
  const int code = direction == Direction::pack ? PMPI_Sendrecv(elements, count, type.handle, 0, 0, packed, 1,
                                                                bytes, 0, 0, self, MPI_STATUS_IGNORE)
                                                : PMPI_Sendrecv(packed, 1, bytes, 0, 0, elements, count,
                                                                type.handle, 0, 0, self, MPI_STATUS_IGNORE);
  PMPI_Type_free(&bytes);
  if (code != MPI_SUCCESS) throw MpiError(code, "the MPI library can't pack or unpack a datatype");
}

/// The gaps of a pair are the application's: they may hold other data, or lie beyond its buffer.
void convert_structs(Direction direction, const void* elements, std::size_t count, const Datatype& type,
                     const void* packed) {
  const std::size_t index_at = std::max(type.value_bytes, alignof(int));
  const bool packs = direction == Direction::pack;
  if (packs) std::memset(displaced(packed, 0), 0, count * type.bytes);
  for (std::size_t at = 0; at < count * type.bytes; at += type.bytes) {
    const void* from = displaced(packs ? elements : packed, at);
    void* to = displaced(packs ? packed : elements, at);
    std::memcpy(to, from, type.value_bytes);
    std::memcpy(displaced(to, index_at), displaced(from, index_at), sizeof(int));
  }
}

void convert_on_host(Direction direction, const void* elements, std::size_t count, const Datatype& type,
                     const void* packed) {
  if (type.value_bytes != 0) return convert_structs(direction, elements, count, type, packed);
  const std::size_t most = std::max<std::size_t>(1, INT_MAX / type.bytes);
  for (std::size_t done = 0; done < count; done += most) {
    const int now = static_cast<int>(std::min(most, count - done));
    void* user = displaced(elements, done * type.extent);
    void* plain = displaced(packed, done * type.bytes);
    int position = 0;
    if (user == MPI_BOTTOM || type.bytes > INT_MAX) {
      convert_by_message(direction, user, now, type, plain);
    } else if (direction == Direction::pack) {
      check(PMPI_Pack(user, now, type.handle, plain, now * type.bytes, &position, type.comm));
    } else {
      check(PMPI_Unpack(plain, now * type.bytes, &position, user, now, type.handle, type.comm));
    }
  }
}

/// Elements on a GPU are converted in a copy of all the bytes from their first to their last. Absolute
/// addresses may lie in both kinds of memory, and are left to the MPI library.
void convert(Direction direction, const void* elements, std::size_t count, const Datatype& type,
             const void* packed) {
  if (type.bytes == 0 || count == 0) return;
  MPI_Aint first = 0;
  MPI_Aint length = 0;
  check(PMPI_Type_get_true_extent(type.handle, &first, &length));
  if (elements == MPI_BOTTOM || !is_on_gpu(displaced(elements, first)))
    return convert_on_host(direction, elements, count, type, packed);
  const std::ptrdiff_t to_last = static_cast<std::ptrdiff_t>(count - 1) * type.extent;
  first += std::min<std::ptrdiff_t>(to_last, 0);
  std::vector<std::byte> mirror(length + std::abs(to_last));
  copy_memory(mirror.data(), displaced(elements, first), mirror.size());
  convert_on_host(direction, displaced(mirror.data(), -first), count, type, packed);
  if (direction == Direction::unpack) copy_memory(displaced(elements, first), mirror.data(), mirror.size());
}

Datatype describe(MPI_Datatype handle, MPI_Comm comm) {
  PredefinedType predefined = predefined_types[handle];
  if (predefined.bytes != 0 && !predefined.has_gaps)
    return {handle, predefined.bytes, predefined.bytes, true, predefined, comm};
  if (handle == MPI_DATATYPE_NULL || handle == MPI_Datatype{})
    throw MpiError(MPI_ERR_TYPE, "the datatype is null");

  MPI_Count size = 0;
  MPI_Aint lower_bound = 0;
  MPI_Aint extent = 0;
  check(PMPI_Type_size_x(handle, &size));
  check(PMPI_Type_get_extent(handle, &lower_bound, &extent));
  const Envelope envelope = envelope_of(handle);
  if (predefined.bytes == 0) predefined = describe_selected_kind(handle, envelope.combiner);
  const bool is_basic = predefined.bytes != 0 || envelope.combiner == MPI_COMBINER_NAMED;
  const std::optional<std::ptrdiff_t> run_start =
      is_basic ? std::nullopt : start_of_run(handle, envelope, size);
  const bool dense = size == extent && (is_basic || (run_start == 0 && lower_bound == 0));
  return {handle, static_cast<std::size_t>(size), extent, dense, predefined, comm, run_start};
}

}  // namespace

Datatype Datatype::of(MPI_Datatype handle, MPI_Comm comm) {
  const Datatype type = describe(handle, comm);
  if (type.predefined.bytes != 0) return type;
  // Packing nothing makes the MPI library check the datatype. A receiver that learned of the fault only on
  // unpacking would have taken part in a call that its senders refused.
  char nothing = 0;
  int position = 0;
  check(PMPI_Pack(&nothing, 0, handle, &nothing, 1, &position, comm));
  return type;
}

void Datatype::pack(const void* elements, std::size_t count, void* packed) const {
  const std::optional<std::ptrdiff_t> start = packed_at(count);
  if (!start) return convert(Direction::pack, elements, count, *this, packed);
  copy_memory(packed, displaced(elements, *start), count * bytes);
}

void Datatype::unpack(const void* packed, std::size_t count, void* elements) const {
  const std::optional<std::ptrdiff_t> start = packed_at(count);
  if (!start) return convert(Direction::unpack, elements, count, *this, packed);
  copy_memory(displaced(elements, *start), packed, count * bytes);
}

void Datatype::unpack_start(const void* packed, std::size_t length, void* element) const {
  std::vector<std::byte> whole(bytes);
  pack(element, 1, whole.data());
  std::memcpy(whole.data(), packed, length);
  unpack(whole.data(), 1, element);
}

}  // namespace tutti::mpi
