// From the arguments of a collective in Python to a checked `Call`.
#pragma once

#include <string_view>
#include <tutti/call.hpp>
#include <vector>

#include "runtime/bindings/python/buffer.hpp"

namespace tutti::python {

/// The uneven rows of one buffer, as sequences of integers. Null counts mean that the rows are even.
struct GivenRows {
  py::handle counts;
  py::handle offsets;
};

/// What the caller passed. An output of None makes a reduction work in place.
struct Given {
  Kind kind;
  py::handle input;
  py::handle output;
  int root = 0;
  std::string_view op;
  GivenRows input_rows;
  GivenRows output_rows;
};

/// A call, and the buffers and rows that it points to. It needs the GIL to be made and to be destroyed.
class Operands {
 public:
  /// Throws `Error` for a wrong dtype, shape, stride or length, and for an output that is read-only.
  Operands(const Given& given, int rank, int size);

  [[nodiscard]] const Call& call() const { return call_; }

 private:
  struct KeptRows {
    std::vector<std::size_t> counts;
    std::vector<std::ptrdiff_t> offsets;
    Rows rows;
  };

  [[noreturn]] void refuse(std::string_view why) const;
  void borrow(Buffer& buffer, py::handle object, bool writable, std::string_view role) const;
  const Rows* read_rows(const GivenRows& given, KeptRows& kept) const;
  void check_alike() const;
  void set_operator(std::string_view name, const Elements& elements);
  void split_complex_numbers();

  int rank_;
  Buffer input_;
  Buffer output_;
  KeptRows input_rows_;
  KeptRows output_rows_;
  Call call_;
};

}  // namespace tutti::python
