#include "runtime/bindings/mpi/staging.hpp"

#include "runtime/bindings/mpi/errors.hpp"

namespace tutti::mpi {
namespace {

constexpr std::size_t largest_kept_copy = 256 << 10;
/// No memory holds more, and sums of two such lengths don't overflow.
constexpr std::size_t most_bytes = std::size_t{1} << 60;

std::size_t limited_product(std::size_t a, std::size_t b) {
  std::size_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > most_bytes)
    throw Fault(MPI_ERR_COUNT, "a count is too large");
  return product;
}

}  // namespace

std::size_t Staging::units_of(std::int64_t elements) const {
  if (elements < 0) throw Fault(MPI_ERR_COUNT, "a count is negative");
  return limited_product(elements, type_.bytes) / unit_bytes_;
}

/// Returns the units in all rows.
std::size_t Staging::lay_out_uneven(int rows) {
  if (!buffer_.counts) throw Fault(MPI_ERR_ARG, "the array of counts is null");
  counts_.resize(rows);
  offsets_.resize(rows);
  const std::size_t element_units = type_.bytes / unit_bytes_;
  std::size_t total = 0;
  for (int index = 0; index < rows; ++index) {
    counts_[index] = units_of(buffer_.counts[index]);
    offsets_[index] =
        type_.dense && buffer_.displacements ? buffer_.displacements[index] * element_units : total;
    total = limited_product(total + counts_[index], 1);
  }
  return total;
}

void Staging::open(const UserBuffer& buffer, const Datatype& type, int rows, std::size_t unit_bytes) {
  if (buffer.address == MPI_IN_PLACE) throw Fault(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed there");
  buffer_ = buffer;
  type_ = type;
  unit_bytes_ = unit_bytes;
  even_units_ = units_of(buffer.count);
  const std::size_t units = buffer.uneven ? lay_out_uneven(rows) : limited_product(even_units_, rows);
  const std::size_t bytes = limited_product(units, unit_bytes);
  // Other datatypes may hold absolute addresses, for MPI_BOTTOM.
  const bool starts_at_buffer = type.dense || type.predefined.has_gaps;
  if (starts_at_buffer && buffer.address == nullptr && bytes != 0 && !buffer.displacements)
    throw Fault(MPI_ERR_BUFFER, "a buffer is null");
  if (!type.dense && bytes > copy_bytes_) {
    copy_ = std::make_unique_for_overwrite<std::byte[]>(bytes);
    copy_bytes_ = bytes;
  }
  data_ = type.dense ? const_cast<void*>(buffer.address) : copy_.get();
}

void Staging::close() {
  if (copy_bytes_ <= largest_kept_copy) return;
  copy_.reset();
  copy_bytes_ = 0;
}

/// Rows without displacements lie back to back, as they do in the copy.
void* Staging::user_row(int index) const {
  const std::ptrdiff_t elements =
      buffer_.displacements ? buffer_.displacements[index] : offset_of(index) * unit_bytes_ / type_.bytes;
  return displaced(buffer_.address, elements * type_.extent);
}

void Staging::pack(int first, int count) const {
  if (type_.dense || type_.bytes == 0) return;
  for (int index = first; index < first + count; ++index)
    type_.pack(user_row(index), units_in(index) * unit_bytes_ / type_.bytes, row(index));
}

void Staging::unpack(int first, int count) const {
  if (type_.dense || type_.bytes == 0) return;
  for (int index = first; index < first + count; ++index)
    type_.unpack(row(index), units_in(index) * unit_bytes_ / type_.bytes, user_row(index));
}

}  // namespace tutti::mpi
