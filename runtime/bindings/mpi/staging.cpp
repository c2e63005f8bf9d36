#include "runtime/bindings/mpi/staging.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/bindings/mpi/errors.hpp"

namespace tutti::mpi {
namespace {

/// No memory holds more, and sums of two such lengths don't overflow.
constexpr std::size_t most_bytes = std::size_t{1} << 60;

std::size_t limited_product(std::size_t a, std::size_t b) {
  std::size_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > most_bytes)
    throw MpiError(MPI_ERR_COUNT, "a count is too large");
  return product;
}

std::size_t units_of(std::int64_t elements, std::size_t units_per_element) {
  if (elements < 0) throw MpiError(MPI_ERR_COUNT, "a count is negative");
  return limited_product(elements, units_per_element);
}

/// The displacement of an empty row may be anything, so this wraps where it would overflow.
std::ptrdiff_t scaled(std::int64_t displacement, std::size_t factor) {
  return static_cast<std::ptrdiff_t>(static_cast<std::size_t>(displacement) * factor);
}

}  // namespace

void Staging::open(const UserBuffer& buffer, const Datatype& type, int rows, std::size_t units_per_element) {
  types_.assign(1, type);
  unit_bytes_ = units_per_element <= 1 ? type.bytes : type.bytes / units_per_element;
  lay_out(buffer, rows, units_per_element);
}

/// MPICH takes any datatype for no elements.
void Staging::open_in_bytes(const UserBuffer& buffer, int rows, MPI_Comm comm) {
  if (buffer.uneven &&
      (!buffer.displacements || !buffer.counts || (buffer.has_row_types && !buffer.row_types)))
    throw MpiError(MPI_ERR_ARG, "an array of counts, displacements or datatypes is null");
  types_.resize(buffer.has_row_types ? rows : 1);
  if (buffer.has_row_types) {
    for (int index = 0; index < rows; ++index)
      types_[index] = buffer.counts[index] == 0 ? Datatype{} : Datatype::of(buffer.row_types[index], comm);
  } else {
    types_[0] = !buffer.uneven && buffer.count == 0 ? Datatype{} : Datatype::of(buffer.type, comm);
  }
  unit_bytes_ = 1;
  lay_out(buffer, rows, types_[0].bytes);
}

void Staging::lay_out(const UserBuffer& buffer, int rows, std::size_t units_per_element) {
  if (buffer.address == MPI_IN_PLACE) throw MpiError(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed there");
  address_ = data_ = const_cast<void*>(buffer.address);
  rows_ = rows;
  uneven_ = buffer.uneven;
  is_copied_ = false;
  rows_ascend_ = true;
  if (uneven_) {
    lay_out_uneven(buffer, units_per_element);
  } else {
    even_units_ = units_of(buffer.count, units_per_element);
    units_ = limited_product(even_units_, rows);
    user_stride_ = scaled(buffer.count, types_[0].extent);
  }
  // Other datatypes, and displacements, may hold absolute addresses for MPI_BOTTOM.
  const bool starts_at_buffer = (types_[0].dense || types_[0].predefined.has_gaps) && !buffer.displacements;
  if (address_ == nullptr && starts_at_buffer && units_ != 0)
    throw MpiError(MPI_ERR_BUFFER, "a buffer is null");
  const bool lies_packed = buffer.has_row_types ? find_packed_rows(buffer) : types_[0].dense;
  if (address_ == nullptr || !lies_packed) use_copy();
}

/// For rows that have datatypes of their own. False if one of them is not its own packed form.
bool Staging::find_packed_rows(const UserBuffer& buffer) {
  rows_ascend_ = true;
  std::ptrdiff_t end_of_last = PTRDIFF_MIN;
  for (int index = 0; index < rows_; ++index) {
    if (counts_[index] == 0) continue;
    const std::optional<std::ptrdiff_t> start = types_[index].packed_at(buffer.counts[index]);
    if (!start) return false;
    offsets_[index] += *start;
    rows_ascend_ &= offsets_[index] >= end_of_last;
    end_of_last = static_cast<std::ptrdiff_t>(offsets_[index] + counts_[index]);
  }
  return true;
}

/// The offsets are those in the application's buffer, which hold only if its datatypes are dense.
void Staging::lay_out_uneven(const UserBuffer& buffer, std::size_t units_per_element) {
  if (!buffer.counts) throw MpiError(MPI_ERR_ARG, "the array of counts is null");
  counts_.resize(rows_);
  offsets_.resize(rows_);
  user_offsets_.resize(rows_);
  const bool in_bytes = buffer.has_row_types;
  std::size_t units = 0;
  std::int64_t elements_before = 0;
  std::ptrdiff_t end_of_last = PTRDIFF_MIN;
  for (int index = 0; index < rows_; ++index) {
    const std::int64_t elements = buffer.counts[index];
    const std::int64_t displacement = buffer.displacements ? buffer.displacements[index] : elements_before;
    counts_[index] = units_of(elements, in_bytes ? types_[index].bytes : units_per_element);
    offsets_[index] = in_bytes ? displacement : scaled(displacement, units_per_element);
    user_offsets_[index] = in_bytes ? displacement : scaled(displacement, types_[0].extent);
    if (counts_[index] == 0) continue;
    units = limited_product(units + counts_[index], 1);
    elements_before += elements;
    rows_ascend_ &= offsets_[index] >= end_of_last;
    end_of_last = static_cast<std::ptrdiff_t>(offsets_[index] + counts_[index]);
  }
  units_ = units;
}

void Staging::use_copy() {
  if (std::exchange(is_copied_, true)) return;
  data_ = copy_.reserve(limited_product(units_, unit_bytes_));
  if (uneven_) std::exclusive_scan(counts_.begin(), counts_.end(), offsets_.begin(), std::size_t{0});
}

bool Staging::rows_overlap() const {
  if (is_copied_ || rows_ascend_) return false;
  std::vector<std::pair<std::ptrdiff_t, std::size_t>> filled;
  for (int index = 0; index < rows_; ++index) {
    if (counts_[index] != 0) filled.emplace_back(offsets_[index], counts_[index]);
  }
  std::ranges::sort(filled);
  const auto reaches = [](const auto& row, const auto& next) {
    return row.second > static_cast<std::size_t>(next.first) - static_cast<std::size_t>(row.first);
  };
  return std::ranges::adjacent_find(filled, reaches) != filled.end();
}

void Staging::shorten(int index, std::size_t units) {
  // Tutti's even rows have no gaps between them.
  if (!uneven_ && rows_ > 1) use_copy();
  (uneven_ ? counts_[index] : even_units_) = units;
}

void Staging::pack_row(int index, std::size_t bytes, void* packed) const {
  if (bytes != 0) type_of(index).pack(user_row(index), bytes / type_of(index).bytes, packed);
}

void Staging::pack_row(int index) const {
  if (is_copied_) pack_row(index, units_in(index) * unit_bytes_, row(index));
}

void Staging::pack() const {
  for (int index = 0; is_copied_ && index < rows_; ++index) pack_row(index);
}

void Staging::unpack_row(int index, std::size_t bytes, const void* packed) const {
  if (bytes == 0) return;
  const Datatype& type = type_of(index);
  const std::size_t elements = bytes / type.bytes;
  type.unpack(packed, elements, user_row(index));
  if (const std::size_t rest = bytes % type.bytes; rest != 0) {
    type.unpack_start(displaced(packed, bytes - rest), rest,
                      displaced(user_row(index), scaled(elements, type.extent)));
  }
}

void Staging::unpack(std::span<const ShortRow> short_rows) const {
  for (int index = 0; is_copied_ && index < rows_; ++index) {
    const auto fell_short =
        rows_ == 1 ? short_rows.begin() : std::ranges::find(short_rows, index, &ShortRow::from);
    unpack_row(index, fell_short == short_rows.end() ? units_in(index) * unit_bytes_ : fell_short->bytes,
               row(index));
  }
}

}  // namespace tutti::mpi
