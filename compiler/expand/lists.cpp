#include "compiler/expand/lists.hpp"

#include <utility>

namespace tutti::compiler::evaluation {
namespace {

using Bits = std::uint64_t;

[[noreturn]] void out_of_range(const Value& sequence, Integer index) {
  const Integer length = sequence.list->length();
  const std::string holder = sequence.type == Type::view
                                 ? "the view has " + counted(length, "block")
                                 : fmt::format("{} has {}", describe(sequence), counted(length, "element"));
  const bool uncut = sequence.type == Type::view && length == 1 && index > 0;
  fail(Code::range, "index {} is out of range: {}{}{}", index, holder,
       index < 0 ? "; indices never wrap by themselves, so use `%` or `wrap`" : "",
       uncut ? "; it takes `pieces` to cut a buffer into more" : "");
}

Integer checked_index(const Value& sequence, Integer index) {
  if (index < 0 || index >= sequence.list->length()) out_of_range(sequence, index);
  return index;
}

/// Picks a whole stretch at a time: as many indices as fall in one stride of the list.
void pick_strides(const List& list, const Stride& indices, List& picked) {
  for (Integer done = 0; done < indices.count;) {
    const Integer index = indices.at(done);
    const Stride& source = list.stride_at(index);
    const Integer offset = index - source.position;
    Integer count = indices.count - done;
    if (count > 1 && indices.step > 0)
      count = std::min(count, (source.count - 1 - offset) / indices.step + 1);
    if (count > 1 && indices.step < 0) count = std::min(count, offset / -indices.step + 1);
    const auto step = static_cast<Integer>(static_cast<Bits>(source.step) * static_cast<Bits>(indices.step));
    picked.append(Stride{source.at(offset), step, count});
    done += count;
  }
}

void make_unshared(Value& value) {
  if (!value.list->is_shared()) return;
  ListPointer copy = List::make(value.list->budget());
  copy->append_all(*value.list);
  value.list = std::move(copy);
}

bool equal_strides(const List& a, const List& b) {
  for (Integer i = 0; i < a.length();) {
    const Stride& x = a.stride_at(i);
    const Stride& y = b.stride_at(i);
    if (x.at(i - x.position) != y.at(i - y.position)) return false;
    i = x.step == y.step ? std::min(x.position + x.count, y.position + y.count) : i + 1;
  }
  return true;
}

}  // namespace

Value range(Budget& budget, Integer first, Integer end, Integer step) {
  if (end <= first) return list_value(List::make(budget));
  const Bits count = (static_cast<Bits>(end) - static_cast<Bits>(first) - 1) / static_cast<Bits>(step) + 1;
  if (count > INT64_MAX) fail(Code::limit, "the range from {} to {} is too long to count", first, end);
  return list_value(list_of(budget, {first, step, static_cast<Integer>(count)}));
}

Value subscript(const Value& sequence, const Value& index) {
  const List& list = as_list_or_view(sequence, "what is indexed");
  if (index.type == Type::integer) return element(sequence, checked_index(sequence, index.number));
  if (index.type != Type::list) wrong_type(index, "an index", "an integer or a list of integers");
  const ListPointer indices = as_integers(index, "a list of indices");
  if (const auto outside = first_outside(*indices, list.length())) out_of_range(sequence, *outside);
  return {.type = sequence.type, .list = pick(list, indices->strides())};
}

ListPointer pick(const List& list, std::span<const Stride> indices) {
  ListPointer picked = List::make(list.budget());
  for (const Stride& stride : indices) {
    if (!list.has_items()) {
      pick_strides(list, stride, *picked);
      continue;
    }
    for (Integer i = 0; i < stride.count; ++i) picked->append(list.at(stride.at(i)));
  }
  return picked;
}

void assign_element(Value& target, std::span<const Value> indices, Value value) {
  Value* place = &target;
  Integer depth = depth_of(value) + std::ssize(indices);
  for (const Value& index : indices) {
    if (place->type == Type::view) fail(Code::type, "a view's blocks can't be assigned to; use `copy`");
    as_list(*place, "what has an element assigned");
    const Integer position = checked_index(*place, as_integer(index, "the index in an assignment"));
    make_unshared(*place);
    place = &place->list->element_to_change(position, --depth);
  }
  *place = std::move(value);
}

Value concatenate(Value left, const Value& right) {
  const bool views = passes_for_view(left) && passes_for_view(right);
  if (!views && (left.type != Type::list || right.type != Type::list)) {
    fail(Code::type, "only two lists or two views can be joined, not {} and {}", describe(left),
         describe(right));
  }
  if (views && left.type == Type::list) return right;
  make_unshared(left);
  left.list->append_all(*right.list);
  return left;
}

bool equal(const Value& a, const Value& b) {
  if (a.type != b.type) fail(Code::type, "can't compare {} with {}", describe(a), describe(b));
  if (!a.list) return a.number == b.number;
  const List& x = *a.list;
  const List& y = *b.list;
  if (x.length() != y.length()) return false;
  if (!x.has_items() && !y.has_items()) return equal_strides(x, y);
  for (Integer i = 0; i < x.length(); ++i) {
    x.budget().charge(2);
    if (!equal(x.at(i), y.at(i))) return false;
  }
  return true;
}

std::optional<Integer> find(const List& list, const Value& wanted) {
  for (const Stride& stride : list.strides()) {
    list.budget().charge(2);
    const Integer number = as_integer(wanted, "what is looked for among integers");
    if (const auto offset = stride.find(number)) return stride.position + *offset;
  }
  for (std::size_t i = 0; i < list.items().size(); ++i) {
    list.budget().charge(1);
    if (equal(wanted, list.items()[i])) return i;
  }
  return std::nullopt;
}

std::optional<Integer> first_outside(const List& integers, Integer end) {
  integers.budget().charge(std::ssize(integers.strides()));
  for (const Stride& stride : integers.strides()) {
    if (stride.first < 0 || stride.first >= end) return stride.first;
    if (stride.last() >= end) return stride.at((end - 1 - stride.first) / stride.step + 1);
    if (stride.last() < 0) return stride.at(1 - stride.first / stride.step);
  }
  return std::nullopt;
}

}  // namespace tutti::compiler::evaluation
