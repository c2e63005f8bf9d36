// One of a call's buffers as Tutti sees it: the application's own memory where that will do, and otherwise a
// packed copy.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "runtime/bindings/mpi/arguments.hpp"
#include "runtime/bindings/mpi/packed_copy.hpp"

namespace tutti::mpi {

/// It is reused from call to call, so that a repeated call allocates nothing. Once it is open, it no longer
/// reads the application's arrays of counts, displacements and datatypes.
class Staging {
 public:
  /// Lays out `rows` rows of one datatype. Tutti will count `units_per_element` units in each element.
  void open(const UserBuffer& buffer, const Datatype& type, int rows, std::size_t units_per_element);
  /// The same in units of a byte, with the datatypes that the buffer names.
  void open_in_bytes(const UserBuffer& buffer, int rows, MPI_Comm comm);
  /// Gives up the copy.
  void close() { copy_.release(); }

  /// Works on a copy from now on.
  void use_copy();
  /// Whether uneven rows share bytes, which Tutti refuses in an output.
  [[nodiscard]] bool rows_overlap() const;
  /// Only that many units of a row will arrive; with even rows, of each.
  void shorten(int index, std::size_t units);

  [[nodiscard]] void* row(int index) const { return displaced(data_, offset_of(index) * unit_bytes_); }
  [[nodiscard]] std::size_t units_in(int index) const { return uneven_ ? counts_[index] : even_units_; }
  [[nodiscard]] std::size_t units() const { return units_; }
  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] bool is_copied() const { return is_copied_; }
  [[nodiscard]] Rows rows() const { return {counts_, offsets_}; }
  /// One for all rows, or one for each.
  [[nodiscard]] std::span<Datatype> types() { return types_; }

  /// Fills the copy, if there is one, from the application's memory.
  void pack_row(int index) const;
  void pack() const;
  /// The other way round. Of a short row, only what has arrived.
  void unpack(std::span<const ShortRow> short_rows = {}) const;

  /// Makes an uneven row empty for Tutti, and for the three functions above. Returns the units that it had.
  std::size_t withhold(int index) { return std::exchange(counts_[index], 0); }
  /// These convert between the start of a row in the application's memory and any packed bytes.
  void pack_row(int index, std::size_t bytes, void* packed) const;
  void unpack_row(int index, std::size_t bytes, const void* packed) const;

 private:
  [[nodiscard]] std::ptrdiff_t offset_of(int index) const {
    return uneven_ ? offsets_[index] : index * static_cast<std::ptrdiff_t>(even_units_);
  }
  [[nodiscard]] const Datatype& type_of(int index) const { return types_[types_.size() == 1 ? 0 : index]; }
  [[nodiscard]] void* user_row(int index) const {
    return displaced(address_, uneven_ ? user_offsets_[index] : index * user_stride_);
  }
  void lay_out(const UserBuffer& buffer, int rows, std::size_t units_per_element);
  void lay_out_uneven(const UserBuffer& buffer, std::size_t units_per_element);
  bool find_packed_rows(const UserBuffer& buffer);

  std::vector<Datatype> types_;
  const void* address_ = nullptr;
  int rows_ = 0;
  bool uneven_ = false;
  bool is_copied_ = false;
  bool rows_ascend_ = true;  ///< Each uneven row starts behind the one before.
  std::size_t unit_bytes_ = 1;
  std::size_t units_ = 0;  ///< In all rows.
  std::size_t even_units_ = 0;
  std::vector<std::size_t> counts_;
  std::vector<std::ptrdiff_t> offsets_;
  /// Where the rows lie in the application's buffer, in bytes.
  std::ptrdiff_t user_stride_ = 0;
  std::vector<std::ptrdiff_t> user_offsets_;
  void* data_ = nullptr;
  PackedCopy copy_;
};

}  // namespace tutti::mpi
