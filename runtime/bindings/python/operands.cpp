#include "runtime/bindings/python/operands.hpp"

#include <fmt/format.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <array>
#include <tutti/collectives.hpp>
#include <tutti/operators.hpp>

namespace tutti::python {
namespace {

using Form = Elements::Form;

/// In the order of `Op`.
constexpr auto op_names = std::to_array<std::string_view>(
    {"sum", "prod", "min", "max", "land", "lor", "lxor", "band", "bor", "bxor", "minloc", "maxloc", "avg"});
static_assert(op_names.size() == static_cast<std::size_t>(last_op) + 1);

bool applies_to(Op op, const Elements& elements) {
  switch (elements.form) {
    case Form::number: return !is_located(op) && makes_sense(elements.type, op);
    case Form::boolean: return !is_located(op) && op != Op::avg;
    case Form::complex: return op == Op::sum || op == Op::avg;
    case Form::located: return is_located(op);
    case Form::opaque: break;
  }
  return false;
}

std::vector<std::ptrdiff_t> integers_in(py::handle sequence) {
  std::vector<std::ptrdiff_t> integers;
  if (sequence.is_none()) return integers;
  for (const py::handle item : sequence) {
    integers.push_back(PyNumber_AsSsize_t(item.ptr(), PyExc_OverflowError));
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  }
  return integers;
}

}  // namespace

Operands::Operands(const Given& given, int rank, int size)
    : rank_(rank), call_{.kind = given.kind, .root = given.root} {
  const kinds::KindTraits& kind = kinds::traits(given.kind);
  if (kind.output == kinds::Rows::none) return;
  if (given.root < 0 || given.root >= size)
    refuse(fmt::format("root {} is not among the ranks 0 to {}", given.root, size - 1));

  const bool in_place = kind.reduces && kind.input == kind.output && given.output.is_none();
  const bool has_input = kinds::has_input(given.kind, rank, given.root);
  const bool has_output = !in_place && kinds::has_result(given.kind, rank, given.root);
  if (has_input) borrow(input_, given.input, in_place, in_place ? "array, which takes the result," : "input");
  if (has_output) borrow(output_, given.output, true, kind.input == kinds::Rows::none ? "array" : "output");
  if (has_input && has_output) check_alike();
  const Buffer& output = in_place ? input_ : output_;
  const Elements& elements = has_input ? input_.elements() : output.elements();

  call_.input = input_.data();
  call_.output = output.data();
  call_.element_bytes = elements.bytes;
  call_.input_rows = read_rows(given.input_rows, input_rows_);
  call_.output_rows = read_rows(given.output_rows, output_rows_);
  if (kind.input == kinds::Rows::one) {
    call_.count = input_.count();
  } else if (kind.output == kinds::Rows::one) {
    call_.count = output.count();
  } else if (call_.input_rows == nullptr) {
    call_.count = input_.count() / static_cast<std::size_t>(size);
  }
  if (kind.reduces) set_operator(given.op, elements);

  const std::size_t numbers = kind.reduces && elements.form == Form::complex ? 2 : 1;
  if (numbers == 2) split_complex_numbers();
  if (!detail::lengths_fit(call_, numbers * input_.count(), numbers * output.count(), rank, size))
    detail::check_lengths(call_, numbers * input_.count(), numbers * output.count(), rank, size);
}

void Operands::refuse(std::string_view why) const {
  throw Error(Cause::argument, fmt::format("{} on rank {}: {}", name_of(call_.kind), rank_, why));
}

void Operands::borrow(Buffer& buffer, py::handle object, bool writable, std::string_view role) const try {
  buffer.borrow(object, writable);
} catch (const Error& error) {
  refuse(fmt::format("the {} {}", role, error.what()));
}

const Rows* Operands::read_rows(const GivenRows& given, KeptRows& kept) const {
  if (!given.counts) return nullptr;
  for (const std::ptrdiff_t count : integers_in(given.counts)) {
    if (count < 0) refuse(fmt::format("a count is {}", count));
    kept.counts.push_back(static_cast<std::size_t>(count));
  }
  kept.offsets = integers_in(given.offsets);
  kept.rows = {kept.counts, kept.offsets};
  return &kept.rows;
}

void Operands::check_alike() const {
  if (input_.elements() != output_.elements()) {
    refuse(fmt::format("the input holds {}, but the output holds {}", input_.elements().name(),
                       output_.elements().name()));
  }
  // A flat array may stand for any shape. Two that are not flat would pair the wrong elements.
  const kinds::KindTraits& kind = kinds::traits(call_.kind);
  const bool elementwise = kind.reduces && kind.input == kind.output;
  if (elementwise && input_.shape().size() > 1 && output_.shape().size() > 1 &&
      !std::ranges::equal(input_.shape(), output_.shape())) {
    refuse(fmt::format("the input has the shape ({}), but the output has ({})",
                       fmt::join(input_.shape(), ", "), fmt::join(output_.shape(), ", ")));
  }
}

void Operands::set_operator(std::string_view name, const Elements& elements) {
  const auto* found = std::ranges::find(op_names, name);
  if (found == op_names.end())
    refuse(fmt::format("there is no operator '{}'; there are {}", name, fmt::join(op_names, ", ")));
  call_.op = static_cast<Op>(found - op_names.begin());
  call_.type = elements.type;
  if (!applies_to(call_.op, elements)) {
    refuse(fmt::format("{} does not apply to {}{}", name, elements.name(),
                       is_located(call_.op) ? "; it takes aligned records of a number and an int32" : ""));
  }
  // As in NumPy and torch, the sum of booleans is a boolean.
  if (elements.form == Form::boolean && call_.op == Op::sum) call_.op = Op::lor;
}

/// A sum of complex numbers is a sum of twice as many real ones.
void Operands::split_complex_numbers() {
  call_.element_bytes /= 2;
  call_.count *= 2;
  for (std::size_t& count : input_rows_.counts) count *= 2;
  for (std::ptrdiff_t& offset : input_rows_.offsets) offset *= 2;
}

}  // namespace tutti::python
