#include "runtime/bindings/python/buffer.hpp"

#include <dlpack/dlpack.h>
#include <fmt/core.h>
#include <pybind11/pybind11.h>

#include <string_view>
#include <tutti/error.hpp>
#include <tutti/operators.hpp>

namespace tutti::python {
namespace {

using Form = Elements::Form;

/// DLPack has had this type code since 0.8, which is newer than Debian 12's header.
constexpr std::uint8_t dlpack_boolean = 6;

constexpr Elements number(Type type) { return {Form::number, type, bytes_of(type)}; }
constexpr Elements complex_of(Type type) { return {Form::complex, type, 2 * bytes_of(type)}; }
constexpr Elements opaque(std::size_t bytes) { return {.bytes = bytes}; }

struct Known {
  std::string_view name;
  std::uint8_t dlpack_code;
  Elements elements;
};

constexpr Known known_elements[] = {
    {"float32", kDLFloat, number(Type::f32)},
    {"uint8", kDLUInt, number(Type::u8)},
    {"float64", kDLFloat, number(Type::f64)},
    {"bfloat16", kDLBfloat, number(Type::bf16)},
    {"float16", kDLFloat, number(Type::f16)},
    {"int64", kDLInt, number(Type::i64)},
    {"int32", kDLInt, number(Type::i32)},
    {"int16", kDLInt, number(Type::i16)},
    {"int8", kDLInt, number(Type::i8)},
    {"uint64", kDLUInt, number(Type::u64)},
    {"uint32", kDLUInt, number(Type::u32)},
    {"uint16", kDLUInt, number(Type::u16)},
    {"bool", dlpack_boolean, {Form::boolean, Type::u8, 1}},
    {"complex32", kDLComplex, complex_of(Type::f16)},
    {"complex64", kDLComplex, complex_of(Type::f32)},
    {"complex128", kDLComplex, complex_of(Type::f64)},
};

[[noreturn]] void refuse(const std::string& why) { throw Error(Cause::argument, why); }

[[noreturn]] void refuse_strides() {
  refuse("is not contiguous in C order: its strides leave gaps, or transpose or reverse it");
}

Elements elements_of(std::uint8_t dlpack_code, std::size_t bytes) {
  for (const Known& known : known_elements) {
    if (known.dlpack_code == dlpack_code && known.elements.bytes == bytes) return known.elements;
  }
  return opaque(bytes);
}

/// `code` is a letter of Python's module `struct`.
Elements elements_of_letter(char code, std::size_t bytes) {
  const auto is_among = [code](std::string_view codes) { return codes.find(code) != std::string_view::npos; };
  if (is_among("efd")) return elements_of(kDLFloat, bytes);
  if (is_among("bhilqn")) return elements_of(kDLInt, bytes);
  if (is_among("BHILQN")) return elements_of(kDLUInt, bytes);
  return code == '?' ? elements_of(dlpack_boolean, bytes) : opaque(bytes);
}

/// A record's format has each field's code, and then its name between colons: "T{d:value:i:index:}".
std::string without_field_names(std::string_view format) {
  std::string codes;
  bool in_name = false;
  for (const char letter : format) {
    if (letter == ':') {
      in_name = !in_name;
    } else if (!in_name) {
      codes += letter;
    }
  }
  return codes;
}

Elements elements_of_record(std::string_view codes, std::size_t bytes) {
  // The value's code, the padding that aligns the index, and the index's code.
  constexpr std::pair<std::string_view, Type> pairs[] = {
      {"T{bxxxi}", Type::i8}, {"T{Bxxxi}", Type::u8}, {"T{hxxi}", Type::i16}, {"T{Hxxi}", Type::u16},
      {"T{ii}", Type::i32},   {"T{Ii}", Type::u32},   {"T{li}", Type::i64},   {"T{Li}", Type::u64},
      {"T{exxi}", Type::f16}, {"T{fi}", Type::f32},   {"T{di}", Type::f64}};
  for (const auto& [layout, type] : pairs) {
    if (codes == layout && bytes == element_bytes(type, Op::minloc)) return {Form::located, type, bytes};
  }
  return opaque(bytes);
}

Elements elements_of_format(std::string_view format, std::size_t bytes) {
  // These three prefixes all mean this machine's byte order.
  if (format.starts_with('@') || format.starts_with('=') || format.starts_with('<')) format.remove_prefix(1);
  if (format.size() == 1 && format != "O") return elements_of_letter(format[0], bytes);
  if (format == "Zf" || format == "Zd") return elements_of(kDLComplex, bytes);
  const std::string codes = without_field_names(format);
  if (codes.find('O') != std::string::npos)
    refuse("holds Python objects, which mean nothing to another process");
  return elements_of_record(codes, bytes);
}

Elements elements_named(std::string_view name) {
  for (const Known& known : known_elements) {
    if (known.name == name) return known.elements;
  }
  refuse(fmt::format("has the dtype {}, which Tutti can't reduce", name));
}

}  // namespace

std::string Elements::name() const {
  if (form == Form::located) return fmt::format("({}, int32) records", number(type).name());
  for (const Known& known : known_elements) {
    if (known.elements == *this) return std::string{known.name};
  }
  return fmt::format("{}-byte elements that are not native numbers", bytes);
}

py::handle memory_class() {
  static const py::handle made = [] {
    const py::handle type = reinterpret_cast<PyObject*>(&PyType_Type);
    const py::handle tuple = reinterpret_cast<PyObject*>(&PyTuple_Type);
    return type("Memory", py::make_tuple(tuple), py::dict(py::arg("__slots__") = py::tuple())).release();
  }();
  return made;
}

Buffer::~Buffer() { PyBuffer_Release(&view_); }

void Buffer::borrow(py::handle object, bool writable) {
  if (PyObject_CheckBuffer(object.ptr()) != 0) return borrow_view(object, writable);
  if (py::type::handle_of(object).is(memory_class())) return borrow_memory(object);
  if (py::hasattr(object, "__dlpack__")) return borrow_dlpack(object);
  refuse(fmt::format("is a {}, which has neither the buffer protocol nor DLPack",
                     Py_TYPE(object.ptr())->tp_name));
}

void Buffer::borrow_view(py::handle object, bool writable) {
  // Asking for any strides, and for no writing, leaves it to us to say what is wrong.
  if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_RECORDS_RO) != 0)
    refuse(fmt::format("can't lend its memory ({})", py::error_already_set().what()));
  if (writable && view_.readonly != 0) refuse("is read-only");
  if (PyBuffer_IsContiguous(&view_, 'C') == 0) refuse_strides();
  if (view_.itemsize == 0) refuse("has elements of no bytes");
  elements_ = elements_of_format(view_.format == nullptr ? "B" : view_.format, view_.itemsize);
  data_ = view_.buf;
  count_ = static_cast<std::size_t>(view_.len / view_.itemsize);
  if (view_.shape != nullptr) shape_ = {view_.shape, static_cast<std::size_t>(view_.ndim)};
}

void Buffer::borrow_memory(py::handle memory) {
  const auto fields = py::reinterpret_borrow<py::tuple>(memory);
  data_ = reinterpret_cast<void*>(fields[0].cast<std::uintptr_t>());
  count_ = fields[1].cast<std::size_t>();
  elements_ = elements_named(fields[2].cast<std::string_view>());
  owner_ = fields;
}

/// This form of DLPack has no read-only tensors: an object that is one must refuse to export itself.
void Buffer::borrow_dlpack(py::handle object) {
  try {
    // A capsule that nobody has renamed frees its tensor when it goes.
    owner_ = object.attr("__dlpack__")();
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_Exception)) throw;
    refuse(fmt::format("can't lend its memory ({})", py::str(error.value()).cast<std::string>()));
  }
  const auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(owner_.ptr(), "dltensor"));
  if (managed == nullptr) throw py::error_already_set();
  const DLTensor& tensor = managed->dl_tensor;
  if (tensor.device.device_type != kDLCPU && tensor.device.device_type != kDLCUDAHost)
    refuse(fmt::format("is not in host memory, but on DLPack's device type {}", +tensor.device.device_type));
  if (tensor.dtype.bits == 0 || tensor.dtype.bits % 8 != 0 || tensor.dtype.lanes != 1)
    refuse("has elements that are vectors, or that are not whole bytes");
  elements_ = elements_of(tensor.dtype.code, tensor.dtype.bits / 8);
  data_ = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  shape_ = {tensor.shape, static_cast<std::size_t>(tensor.ndim)};

  bool contiguous = true;
  std::int64_t count = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    if (tensor.strides != nullptr && shape_[axis] != 1 && tensor.strides[axis] != count) contiguous = false;
    count *= shape_[axis];
  }
  if (!contiguous && count != 0) refuse_strides();
  count_ = static_cast<std::size_t>(count);
}

}  // namespace tutti::python
