// The values of the language.
#pragma once

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/expand/budget.hpp"

namespace tutti::compiler::evaluation {

enum class Type : std::uint8_t { integer, boolean, list, view };

class List;
inline void intrusive_ptr_add_ref(List* list);
inline void intrusive_ptr_release(List* list);
using ListPointer = boost::intrusive_ptr<List>;

/// A view is held as a list of block addresses (see recorder.hpp), so it shares the operations of lists.
struct Value {
  Type type = Type::integer;
  bool is_joined_from_nothing = false;  ///< Marks the list `join([])`, which may pass for an empty view.
  Integer number = 0;                   ///< Of an integer or a boolean.
  ListPointer list;
};

/// `count` integers, `step` apart.
struct Stride {
  Integer first = 0;
  Integer step = 1;
  Integer count = 0;
  Integer position = 0;  ///< Of `first` in its list.

  /// Wraps on the way, as a stride may span more than half of all integers.
  [[nodiscard]] Integer at(Integer i) const {
    using Bits = std::uint64_t;
    return static_cast<Integer>(static_cast<Bits>(first) + static_cast<Bits>(step) * static_cast<Bits>(i));
  }
  [[nodiscard]] Integer last() const { return at(count - 1); }
  [[nodiscard]] Integer low() const { return std::min(first, last()); }
  [[nodiscard]] Integer high() const { return std::max(first, last()); }
  [[nodiscard]] std::optional<Integer> find(Integer value) const;
};

/// Holds strides while it has only integers and none has been assigned to, and single items otherwise.
/// It is shared by values, and changed only while it has one owner.
class List {
 public:
  static ListPointer make(Budget& budget);

  [[nodiscard]] Budget& budget() const { return holding_.budget(); }
  [[nodiscard]] Integer length() const { return length_; }
  [[nodiscard]] bool is_shared() const { return owners_ > 1; }
  [[nodiscard]] bool has_items() const { return !items_.empty(); }
  [[nodiscard]] std::span<const Stride> strides() const { return {strides_.data(), strides_.size()}; }
  [[nodiscard]] std::span<const Value> items() const { return items_; }

  /// The stride that holds element `index`, in a list without items.
  [[nodiscard]] const Stride& stride_at(Integer index) const;
  [[nodiscard]] Integer integer_at(Integer index) const {
    const Stride& stride = strides_.size() == 1 ? strides_.front() : stride_at(index);
    return stride.at(index - stride.position);
  }
  [[nodiscard]] Value at(Integer index) const {
    return has_items() ? items_[static_cast<std::size_t>(index)] : Value{.number = integer_at(index)};
  }

  void append(Value value);
  void append(const Stride& stride);
  void append_all(const List& other);

  /// An element that is about to be given a value with `depth` levels of lists.
  Value& element_to_change(Integer index, Integer depth);
  [[nodiscard]] Integer depth() const { return depth_; }

 private:
  explicit List(Budget& budget) : holding_(budget) {}
  friend void intrusive_ptr_add_ref(List* list) { ++list->owners_; }
  friend void intrusive_ptr_release(List* list) {
    if (--list->owners_ == 0) list->destroy();
  }

  void destroy();
  void append_stride(Integer first, Integer step, Integer count);
  void append_item(Value value);
  void spell_out();
  void deepen(Integer element_depth);

  Holding holding_;
  Integer owners_ = 0;
  Integer length_ = 0;
  Integer depth_ = 1;
  boost::container::small_vector<Stride, 1> strides_;
  std::vector<Value> items_;
};

inline Value integer_value(Integer number) { return {.number = number}; }
inline Value boolean_value(bool truth) { return {.type = Type::boolean, .number = truth ? 1 : 0}; }
inline Value list_value(ListPointer list) { return {.type = Type::list, .list = std::move(list)}; }
inline Value view_value(ListPointer addresses) { return {.type = Type::view, .list = std::move(addresses)}; }
inline Integer depth_of(const Value& value) { return value.list ? value.list->depth() : 0; }
inline bool passes_for_view(const Value& value) {
  return value.type == Type::view || (value.is_joined_from_nothing && value.list->length() == 0);
}

ListPointer list_of(Budget& budget, const Stride& stride);

/// As it would be written, cut short if it is long.
std::string to_text(const Value& value);

/// "the integer 3", "a view of 2 blocks".
std::string describe(const Value& value);

/// `role` says what the value is for, as in "a peer".
[[noreturn]] void wrong_type(const Value& value, std::string_view role, std::string_view wanted);

inline Integer as_integer(const Value& value, std::string_view role) {
  if (value.type != Type::integer) wrong_type(value, role, "an integer");
  return value.number;
}

inline bool as_boolean(const Value& value, std::string_view role) {
  if (value.type != Type::boolean) wrong_type(value, role, "a boolean");
  return value.number != 0;
}

inline const List& as_list(const Value& value, std::string_view role) {
  if (value.type != Type::list) wrong_type(value, role, "a list");
  return *value.list;
}

inline const List& as_view(const Value& value, std::string_view role) {
  if (!passes_for_view(value)) wrong_type(value, role, "a view of a buffer");
  return *value.list;
}

inline const List& as_list_or_view(const Value& value, std::string_view role) {
  if (!value.list) wrong_type(value, role, "a list or a view");
  return *value.list;
}

/// A list of integers, held as strides.
ListPointer as_integers(const Value& value, std::string_view role);

}  // namespace tutti::compiler::evaluation
