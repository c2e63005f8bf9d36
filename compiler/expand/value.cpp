#include "compiler/expand/value.hpp"

#include <utility>

namespace tutti::compiler::evaluation {
namespace {

/// In steps. Taking memory costs as much time as several instructions.
constexpr Integer new_list_cost = 8;
constexpr std::size_t shown_characters = 60;

[[noreturn]] void too_many_elements() {
  fail(Code::limit, "a list may hold at most {} elements, where an evenly spaced run counts as one",
       max_elements);
}

void write(const Value& value, std::string& text) {
  if (value.type == Type::integer) {
    text += std::to_string(value.number);
  } else if (value.type == Type::boolean) {
    text += value.number != 0 ? "true" : "false";
  } else if (value.type == Type::view) {
    text += "a view of " + counted(value.list->length(), "block");
  } else {
    text += '[';
    for (Integer i = 0; i < value.list->length(); ++i) {
      if (i > 0) text += ", ";
      if (text.size() > shown_characters) {
        text += "...";
        break;
      }
      write(value.list->at(i), text);
    }
    text += ']';
  }
}

}  // namespace

std::optional<Integer> Stride::find(Integer value) const {
  if (value < low() || value > high()) return std::nullopt;
  if (value == first) return 0;
  using Bits = std::uint64_t;
  const Bits distance = static_cast<Bits>(std::max(value, first)) - static_cast<Bits>(std::min(value, first));
  const Bits spacing = step < 0 ? -static_cast<Bits>(step) : static_cast<Bits>(step);
  if (distance % spacing != 0) return std::nullopt;
  return distance / spacing;
}

ListPointer List::make(Budget& budget) {
  budget.charge(new_list_cost);
  ListPointer list(new List(budget));
  list->holding_.add(sizeof(List));
  return list;
}

void List::destroy() { delete this; }

const Stride& List::stride_at(Integer index) const {
  const std::span<const Stride> all = strides();
  budget().charge(static_cast<Integer>(std::bit_width(all.size())));
  return *(std::upper_bound(all.begin(), all.end(), index,
                            [](Integer i, const Stride& stride) { return i < stride.position; }) -
           1);
}

void List::append(Value value) {
  if (value.type == Type::integer && !has_items()) {
    append_stride(value.number, 1, 1);
    return;
  }
  spell_out();
  append_item(std::move(value));
}

void List::append(const Stride& stride) {
  // The step between just two integers may have wrapped, so it is worked out afresh.
  if (has_items() || stride.count <= 2) {
    if (stride.count > max_elements) too_many_elements();
    for (Integer i = 0; i < stride.count; ++i) append(integer_value(stride.at(i)));
  } else {
    append_stride(stride.first, stride.step, stride.count);
  }
}

void List::append_all(const List& other) {
  for (const Stride& stride : other.strides()) append(stride);
  for (const Value& item : other.items()) append(item);
}

void List::append_stride(Integer first, Integer step, Integer count) {
  budget().charge(1);
  const Integer position = length_;
  if (__builtin_add_overflow(position, count, &length_)) too_many_elements();
  if (!strides_.empty()) {
    Stride& last = strides_.back();
    Integer gap = 0;
    if (!__builtin_sub_overflow(first, last.last(), &gap) && (last.count == 1 || gap == last.step) &&
        (count == 1 || gap == step)) {
      last.step = gap;
      last.count += count;
      return;
    }
  }
  if (std::ssize(strides_) == max_elements) too_many_elements();
  holding_.make_room(strides_);
  strides_.push_back({first, step, count, position});
}

void List::append_item(Value value) {
  budget().charge(2);
  if (length_ == max_elements) too_many_elements();
  deepen(depth_of(value));
  holding_.make_room(items_);
  items_.push_back(std::move(value));
  ++length_;
}

void List::spell_out() {
  if (strides_.empty()) return;
  if (length_ > max_elements) too_many_elements();
  budget().charge(2 * length_);
  holding_.make_room(items_, static_cast<std::size_t>(length_));
  for (const Stride& stride : strides_) {
    for (Integer i = 0; i < stride.count; ++i) items_.push_back(integer_value(stride.at(i)));
  }
  strides_.clear();
}

void List::deepen(Integer element_depth) {
  if (element_depth >= max_list_depth) fail(Code::limit, "lists nest more than {} deep", max_list_depth);
  depth_ = std::max(depth_, element_depth + 1);
}

Value& List::element_to_change(Integer index, Integer depth) {
  spell_out();
  deepen(depth);
  return items_[static_cast<std::size_t>(index)];
}

ListPointer list_of(Budget& budget, const Stride& stride) {
  ListPointer list = List::make(budget);
  list->append(stride);
  return list;
}

std::string to_text(const Value& value) {
  std::string text;
  write(value, text);
  return text;
}

std::string describe(const Value& value) {
  switch (value.type) {
    case Type::integer: return "the integer " + to_text(value);
    case Type::boolean: return "the boolean " + to_text(value);
    case Type::list: return "the list " + to_text(value);
    default: return to_text(value);
  }
}

void wrong_type(const Value& value, std::string_view role, std::string_view wanted) {
  fail(Code::type, "{} must be {}, but it is {}", role, wanted, describe(value));
}

ListPointer as_integers(const Value& value, std::string_view role) {
  if (value.type != Type::list) wrong_type(value, role, "a list of integers");
  if (!value.list->has_items()) return value.list;
  ListPointer integers = List::make(value.list->budget());
  for (const Value& item : value.list->items()) {
    if (item.type != Type::integer) wrong_type(value, role, "a list of integers");
    integers->append(item);
  }
  return integers;
}

}  // namespace tutti::compiler::evaluation
