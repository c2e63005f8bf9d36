// The operators on lists and views. Each costs one step for each stride or item that it handles.
#pragma once

#include <optional>
#include <span>

#include "compiler/expand/value.hpp"

namespace tutti::compiler::evaluation {

/// `first`, `first + step`, ... below `end`, for `step > 0`.
Value range(Budget& budget, Integer first, Integer end, Integer step);

/// An element of a list, or a view of one block. The index must be in range.
inline Value element(const Value& sequence, Integer index) {
  const List& list = *sequence.list;
  if (sequence.type == Type::list) return list.at(index);
  return view_value(list_of(list.budget(), {list.integer_at(index), 1, 1}));
}

/// `sequence[index]`, for an integer or a list of them.
Value subscript(const Value& sequence, const Value& index);

/// The elements at some indices, which must be in range.
ListPointer pick(const List& list, std::span<const Stride> indices);

/// `target[i][j]... = value`.
void assign_element(Value& target, std::span<const Value> indices, Value value);

/// Extends `left` in place if nothing else holds it.
Value concatenate(Value left, const Value& right);

bool equal(const Value& a, const Value& b);

/// The first place of a value in a list.
std::optional<Integer> find(const List& list, const Value& wanted);

/// The first of some integers that is not from 0 to `end` - 1.
std::optional<Integer> first_outside(const List& integers, Integer end);

}  // namespace tutti::compiler::evaluation
