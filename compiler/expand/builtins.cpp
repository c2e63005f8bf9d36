#include "compiler/expand/builtins.hpp"

#include <algorithm>
#include <bit>

#include "compiler/expand/arithmetic.hpp"
#include "compiler/expand/lists.hpp"

namespace tutti::compiler::evaluation {
namespace {

using dsl::Builtin;
using Bits = std::uint64_t;

/// Up to this many strides, searching a list beats sorting it first.
constexpr std::size_t few_strides = 8;

Value part(const Value& sequence, const Stride& indices) {
  return {.type = sequence.type, .list = pick(*sequence.list, {&indices, 1})};
}

Value reverse(const Value& sequence) {
  const Integer length = as_list_or_view(sequence, "the argument of `reverse`").length();
  return part(sequence, {length - 1, -1, length});
}

Value split(const Value& sequence, Integer count) {
  const List& whole = as_list_or_view(sequence, "what is split");
  if (count < 1) fail(Code::range, "`split` needs at least 1 part, not {}", count);
  if (count > max_elements) fail(Code::limit, "`split` makes at most {} parts, not {}", max_elements, count);
  ListPointer parts = List::make(whole.budget());
  for (Integer i = 0, start = 0; i < count; ++i) {
    const Integer length = whole.length() / count + (i < whole.length() % count ? 1 : 0);
    parts->append(part(sequence, {start, 1, length}));
    start += length;
  }
  return list_value(parts);
}

Value join(const Value& argument) {
  const List& parts = as_list(argument, "the argument of `join`");
  Value whole{.type = Type::list, .is_joined_from_nothing = true, .list = List::make(parts.budget())};
  for (Integer i = 0; i < parts.length(); ++i) {
    parts.budget().charge(4);
    const Value next = parts.at(i);
    as_list_or_view(next, "each part to `join`");
    whole = concatenate(std::move(whole), next);
    whole.is_joined_from_nothing &= next.is_joined_from_nothing;
  }
  return whole;
}

std::vector<Integer> sorted_elements(const List& integers) {
  const Integer length = integers.length();
  if (length > max_elements)
    fail(Code::limit, "at most {} elements can be sorted, not {}", max_elements, length);
  integers.budget().charge(length * static_cast<Integer>(std::bit_width(static_cast<Bits>(length))) / 2);
  std::vector<Integer> elements;
  elements.reserve(static_cast<std::size_t>(length));
  for (const Stride& stride : integers.strides()) {
    for (Integer i = 0; i < stride.count; ++i) elements.push_back(stride.at(i));
  }
  std::sort(elements.begin(), elements.end());
  return elements;
}

Value sort(const Value& argument) {
  const ListPointer integers = as_integers(argument, "the argument of `sort`");
  if (integers->strides().size() == 1) {
    return integers->strides()[0].step >= 0 ? argument : reverse(list_value(integers));
  }
  ListPointer sorted = List::make(integers->budget());
  for (const Integer number : sorted_elements(*integers)) sorted->append(integer_value(number));
  return list_value(sorted);
}

Integer sum(const Value& argument) {
  const ListPointer integers = as_integers(argument, "the argument of `sum`");
  integers->budget().charge(std::ssize(integers->strides()));
  // Twice the sum of 2^63 integers still fits.
  __int128_t twice = 0;
  for (const Stride& stride : integers->strides())
    twice += (__int128_t{stride.first} + stride.last()) * stride.count;
  if (twice / 2 < INT64_MIN || twice / 2 > INT64_MAX) {
    fail(Code::range, "overflow: the sum of {} does not fit in a 64-bit integer", to_text(argument));
  }
  return static_cast<Integer>(twice / 2);
}

Integer index(const Value& list, const Value& wanted) {
  const auto position = find(as_list(list, "the first argument of `index`"), wanted);
  if (!position) fail(Code::range, "`index` can't find {} in {}", to_text(wanted), to_text(list));
  return *position;
}

/// Appends what is left of a stride, cutting it at each unwanted integer if that is less work.
void append_without(const Stride& stride, const std::vector<Integer>& unwanted, List& kept) {
  const auto begin = std::lower_bound(unwanted.begin(), unwanted.end(), stride.low());
  const auto end = std::upper_bound(begin, unwanted.end(), stride.high());
  const Integer cuts = end - begin;
  const auto search_cost = static_cast<Integer>(std::bit_width(unwanted.size())) / 4 + 1;
  kept.budget().charge((std::min(cuts, stride.count) + 1) * search_cost);
  if (cuts >= stride.count) {
    for (Integer i = 0; i < stride.count; ++i) {
      if (!std::binary_search(begin, end, stride.at(i))) kept.append(integer_value(stride.at(i)));
    }
    return;
  }
  if (stride.step == 0 && cuts > 0) return;
  Integer start = 0;
  for (Integer i = 0; i < cuts; ++i) {
    const auto cut = stride.find(stride.step > 0 ? begin[i] : begin[cuts - 1 - i]);
    if (!cut || *cut < start) continue;
    kept.append(Stride{stride.at(start), stride.step, *cut - start});
    start = *cut + 1;
  }
  kept.append(Stride{stride.at(start), stride.step, stride.count - start});
}

bool holds_only_integers(const List& list) {
  list.budget().charge(std::ssize(list.items()));
  return std::all_of(list.items().begin(), list.items().end(),
                     [](const Value& item) { return item.type == Type::integer; });
}

Value without(const Value& first, const Value& second) {
  const List& all = as_list(first, "the first argument of `without`");
  const List& unwanted = as_list(second, "the second argument of `without`");
  ListPointer kept = List::make(all.budget());
  const bool quick_to_search = !unwanted.has_items() && unwanted.strides().size() <= few_strides;
  if (holds_only_integers(all) && holds_only_integers(unwanted) &&
      (!quick_to_search || unwanted.length() < all.length())) {
    const std::vector<Integer> sorted = sorted_elements(*as_integers(second, {}));
    const ListPointer integers = as_integers(first, {});
    for (const Stride& stride : integers->strides()) append_without(stride, sorted, *kept);
    return list_value(kept);
  }
  for (Integer i = 0; i < all.length(); ++i) {
    if (!find(unwanted, all.at(i))) kept->append(all.at(i));
  }
  return list_value(kept);
}

Integer extreme(std::span<const Value> arguments, bool greatest) {
  Integer best = greatest ? INT64_MIN : INT64_MAX;
  const auto consider = [&](Integer number) {
    best = greatest ? std::max(best, number) : std::min(best, number);
  };
  if (arguments.size() > 1) {
    for (const Value& argument : arguments) consider(as_integer(argument, "each of several arguments"));
    return best;
  }
  const ListPointer integers = as_integers(arguments[0], "a single argument of `min` or `max`");
  if (integers->length() == 0) fail(Code::range, "an empty list has no `{}`", greatest ? "max" : "min");
  integers->budget().charge(std::ssize(integers->strides()));
  for (const Stride& stride : integers->strides()) consider(greatest ? stride.high() : stride.low());
  return best;
}

/// Appends a stretch at a time: as many elements as lie between two multiples of the modulus.
void append_wrapped(const Stride& stride, Integer modulus, List& wrapped) {
  Integer step = modulo(stride.step, modulus);
  if (modulus > 0 && step > modulus / 2) step -= modulus;
  for (Integer done = 0; done < stride.count;) {
    wrapped.budget().charge(4);
    const Integer first = modulo(stride.at(done), modulus);
    Integer count = modulus > 0 ? stride.count - done : 1;
    if (count > 1 && step != 0) count = std::min(count, (step > 0 ? modulus - 1 - first : -first) / step + 1);
    wrapped.append(Stride{first, step, count});
    done += count;
  }
}

Value wrap(const Value& list, Integer modulus) {
  const ListPointer integers = as_integers(list, "the first argument of `wrap`");
  if (modulus == 0) fail(Code::range, "division by zero: `wrap` modulo 0");
  ListPointer wrapped = List::make(integers->budget());
  for (const Stride& stride : integers->strides()) append_wrapped(stride, modulus, *wrapped);
  return list_value(wrapped);
}

/// 1, base, base², ... up to `bound`: how many there are, and the last.
struct Powers {
  Integer count = 0;
  Integer last = 0;
};

Powers powers_up_to(Integer bound, Integer base, Budget& budget) {
  if (base < 2) fail(Code::range, "a base must be at least 2, not {}", base);
  Powers powers;
  for (Integer next = 1; next <= bound;) {
    powers = {powers.count + 1, next};
    if (__builtin_mul_overflow(next, base, &next)) break;
  }
  budget.charge(powers.count / 2);
  return powers;
}

Integer logarithm(Builtin builtin, Integer number, Integer base, Budget& budget) {
  if (number < 1) {
    fail(Code::range, "`{}` needs a number of at least 1, not {}",
         dsl::builtin_traits.at(static_cast<std::size_t>(builtin)).name, number);
  }
  if (builtin == Builtin::ceil_log) return powers_up_to(number - 1, base, budget).count;
  const Powers powers = powers_up_to(number, base, budget);
  return builtin == Builtin::floor_pow ? powers.last : powers.count - 1;
}

Value powers(Integer base, Integer end, Budget& budget) {
  const Integer count = powers_up_to(std::max<Integer>(end, 1) - 1, base, budget).count;
  ListPointer list = List::make(budget);
  for (Integer i = 0, next = 1; i < count; ++i) {
    if (i > 0) next *= base;
    list->append(integer_value(next));
  }
  return list_value(list);
}

Value strided(Integer first, Integer end, Integer step, Budget& budget) {
  if (step < 1)
    fail(Code::range, "`strided` needs a step of at least 1, not {}; `reverse` counts down", step);
  return range(budget, first, end, step);
}

Integer ceil_div(Integer a, Integer b) { return divide(a, b) + (modulo(a, b) != 0 ? 1 : 0); }
Integer absolute(Integer a) { return a < 0 ? subtract(0, a) : a; }
Integer lowest_bit(Integer a) { return static_cast<Integer>(static_cast<Bits>(a) & -static_cast<Bits>(a)); }

}  // namespace

Value apply_builtin(Builtin builtin, std::span<const Value> arguments, Budget& budget) {
  const auto number = [&](std::size_t i) {
    if (arguments[i].type == Type::integer) return arguments[i].number;
    const std::string_view name = dsl::builtin_traits.at(static_cast<std::size_t>(builtin)).name;
    wrong_type(arguments[i], fmt::format("argument {} of `{}`", i + 1, name), "an integer");
  };
  const Value& first = arguments[0];
  switch (builtin) {
    case Builtin::len: return integer_value(as_list_or_view(first, "the argument of `len`").length());
    case Builtin::reverse: return reverse(first);
    case Builtin::split: return split(first, number(1));
    case Builtin::join: return join(first);
    case Builtin::sort: return sort(first);
    case Builtin::sum: return integer_value(sum(first));
    case Builtin::index: return integer_value(index(first, arguments[1]));
    case Builtin::without: return without(first, arguments[1]);
    case Builtin::min:
    case Builtin::max: return integer_value(extreme(arguments, builtin == Builtin::max));
    case Builtin::abs: return integer_value(absolute(number(0)));
    case Builtin::ceil_div: return integer_value(ceil_div(number(0), number(1)));
    case Builtin::popcount: return integer_value(std::popcount(static_cast<Bits>(number(0))));
    case Builtin::lowbit: return integer_value(lowest_bit(number(0)));
    case Builtin::floor_log:
    case Builtin::ceil_log:
    case Builtin::floor_pow: return integer_value(logarithm(builtin, number(0), number(1), budget));
    case Builtin::powers: return powers(number(0), number(1), budget);
    case Builtin::strided: return strided(number(0), number(1), number(2), budget);
    case Builtin::wrap: return wrap(first, number(1));
  }
  return {};
}

}  // namespace tutti::compiler::evaluation
