// One of a call's buffers as Tutti sees it: the application's own memory if its datatype is dense, and
// otherwise a packed copy.
#pragma once

#include <memory>
#include <vector>

#include "runtime/bindings/mpi/arguments.hpp"

namespace tutti::mpi {

/// It is reused from call to call, so that a repeated call allocates nothing.
class Staging {
 public:
  /// Lays out `rows` rows. Tutti will count them in units of `unit_bytes`, which divides an element.
  void open(const UserBuffer& buffer, const Datatype& type, int rows, std::size_t unit_bytes);
  /// Gives a large copy back to the system.
  void close();

  [[nodiscard]] void* row(int index) const { return displaced(data_, offset_of(index) * unit_bytes_); }
  [[nodiscard]] std::size_t units_in(int index) const {
    return buffer_.uneven ? counts_[index] : even_units_;
  }
  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] Rows rows() const { return {counts_, offsets_}; }

  /// Fill the copy from the application's memory, and the other way round, for `count` rows from `first` on.
  void pack(int first, int count) const;
  void unpack(int first, int count) const;

 private:
  [[nodiscard]] std::ptrdiff_t offset_of(int index) const {
    return buffer_.uneven ? offsets_[index] : index * static_cast<std::ptrdiff_t>(even_units_);
  }
  [[nodiscard]] std::size_t units_of(std::int64_t elements) const;
  [[nodiscard]] void* user_row(int index) const;
  std::size_t lay_out_uneven(int rows);

  UserBuffer buffer_;
  Datatype type_;
  std::size_t unit_bytes_ = 1;
  std::size_t even_units_ = 0;
  std::vector<std::size_t> counts_;
  std::vector<std::ptrdiff_t> offsets_;
  void* data_ = nullptr;
  std::unique_ptr<std::byte[]> copy_;
  std::size_t copy_bytes_ = 0;
};

}  // namespace tutti::mpi
