// The memory of a Python object, borrowed through the buffer protocol or DLPack.
#pragma once

#include <pybind11/pytypes.h>

#include <span>
#include <string>
#include <tutti/types.hpp>

namespace tutti::python {

namespace py = pybind11;

/// What a buffer holds.
struct Elements {
  enum class Form : std::uint8_t {
    number,
    boolean,
    complex,  ///< Two numbers.
    located,  ///< A `Located` number, for minloc and maxloc.
    opaque,   ///< Anything else. It can be moved, but not reduced.
  };

  Form form = Form::opaque;
  Type type = Type::u8;  ///< Of each number in an element.
  std::size_t bytes = 1;

  bool operator==(const Elements&) const = default;
  /// As NumPy would say it, such as "float32".
  [[nodiscard]] std::string name() const;
};

/// The class `Memory`: a tuple of an address, a count, a dtype's name, and an object that keeps the address
/// valid. The torch backend passes tensors this way, which is quicker than DLPack or a class of pybind11's,
/// and works for the dtypes that older versions of torch don't export.
py::handle memory_class();

/// Holds on to an object's contiguous memory. It needs the GIL to be filled and to be destroyed.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  /// Call it once. It throws `Error` with what is wrong with the object, worded to follow "the input".
  void borrow(py::handle object, bool writable);

  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] const Elements& elements() const { return elements_; }
  /// Empty for a scalar, and for `Memory`.
  [[nodiscard]] std::span<const std::int64_t> shape() const { return shape_; }

 private:
  void borrow_view(py::handle object, bool writable);
  void borrow_memory(py::handle memory);
  void borrow_dlpack(py::handle object);

  void* data_ = nullptr;
  std::size_t count_ = 0;
  Elements elements_;
  std::span<const std::int64_t> shape_;
  Py_buffer view_{};
  py::object owner_;  ///< Keeps the memory alive where `view_` does not.
};

}  // namespace tutti::python
