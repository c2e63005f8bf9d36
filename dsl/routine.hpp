// Functions, patterns and schedules with their names resolved, as instructions for a stack machine.
//
// They are flat so that evaluation needs no recursion: however deep a schedule's calls go, they take none
// of the host's stack.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/diagnostic.hpp"
#include "dsl/level.hpp"
#include "dsl/source.hpp"

namespace tutti::dsl {

/// Operands are popped from the stack and results pushed. `slot` and `number` are the instruction's fields.
enum class Op : std::uint8_t {
  integer,        ///< Pushes `number`.
  boolean,        ///< Pushes whether `number` is 1.
  load,           ///< Pushes the variable in `slot`.
  store,          ///< Pops into `slot`.
  store_element,  ///< Pops a value and `number` indices into the list in `slot`.
  argument,       ///< If the caller set the parameter in `slot`, pushes that value and jumps to `number`.
  parameter,      ///< As `store`, for a value that a parameter may have.
  list,           ///< Pushes an empty list.
  append,         ///< Pops a value onto the end of the list beneath it.
  index,
  builtin,  ///< Applies the `Builtin` numbered `slot` to `number` arguments.

  rank,
  size,
  root,
  hosts,
  host_index,
  level,  ///< Pushes the group's ranks by the `Level` numbered `slot`.
  input,
  output,

  negate,
  complement,
  logical_not,
  equal,
  not_equal,
  contains,
  concatenate,
  range,
  less,
  less_equal,
  greater,
  greater_equal,
  bit_or,
  bit_xor,
  bit_and,
  shift_left,
  shift_right,
  add,
  subtract,
  multiply,
  divide,
  modulo,
  power,

  jump,         ///< To instruction `number`, as all jumps.
  jump_if,      ///< Pops a condition.
  jump_unless,  ///< Pops a condition.
  logical_or,   ///< Jumps if the top is true, else pops it.
  logical_and,  ///< Jumps if the top is false, else pops it.
  condition,    ///< Checks that the top is a boolean.
  iterate,      ///< Pops a list or view into `slot`; the next two slots are the position and the element.
  next,         ///< Advances the iteration in `slot`, or jumps at its end.
  call,         ///< Enters `callees[slot]`, whose arguments are on the stack.
  leave,        ///< Returns, with a value if `number` is 1.
  fail,         ///< Reports `texts[slot]`.
  refuse,       ///< Ends with `texts[slot]` of a false `require`.

  preamble,  ///< Checks that no buffer has been named, before a `require` or `pieces`.
  pieces,
  scratch,       ///< Pops a count and pushes a view, named `texts[slot]`.
  scratch_like,  ///< The same for a view.
  begin_step,
  end_step,
  begin_together,
  begin_pass,    ///< Of the innermost `together for`.
  end_together,  ///< Leaves `number` of them.
  begin_among,   ///< Pops a list, and jumps if this rank is not in it.
  end_among,     ///< Leaves `number` of them.
  reduction,     ///< Checks that this kind has an operator.
  skip_empty,    ///< If the view on top is empty, pops it and jumps.
  send,
  recv,
  reduce,
  signal,
  wait,
  copy,
  combine,
};

enum class Builtin : std::uint8_t {
  len,
  reverse,
  split,
  join,
  sort,
  sum,
  index,
  without,
  min,
  max,
  abs,
  ceil_div,
  popcount,
  lowbit,
  floor_log,
  ceil_log,
  floor_pow,
  powers,
  strided,
  wrap
};

struct BuiltinTraits {
  std::string_view name;
  std::size_t arguments;
  bool or_more = false;
};

inline constexpr auto builtin_traits = std::to_array<BuiltinTraits>({
    {"len", 1},      {"reverse", 1},   {"split", 2},    {"join", 1},      {"sort", 1},
    {"sum", 1},      {"index", 2},     {"without", 2},  {"min", 1, true}, {"max", 1, true},
    {"abs", 1},      {"ceil_div", 2},  {"popcount", 1}, {"lowbit", 1},    {"floor_log", 2},
    {"ceil_log", 2}, {"floor_pow", 2}, {"powers", 2},   {"strided", 3},   {"wrap", 2},
});

/// The built-ins that give the group's ranks by a level of the machine. They take no arguments.
struct LevelFunction {
  std::string_view name;
  Level level;
};

inline constexpr auto level_functions = std::to_array<LevelFunction>({{"switches", Level::switches},
                                                                      {"sockets", Level::sockets},
                                                                      {"numa_nodes", Level::numa_nodes},
                                                                      {"caches", Level::caches}});

struct Instruction {
  Op op = Op::leave;
  std::int32_t slot = 0;
  std::int64_t number = 0;
  Location where;
};

/// What an instruction says to the author: an error, a refusal, or the name of some scratch.
struct Wording {
  std::string text;
  Code code = Code::type;
  std::vector<std::string> shown;  ///< Names whose values are on the stack, to be quoted after the text.
};

struct Routine {
  std::string name;
  Location where;
  bool returns_value = false;
  std::size_t arguments = 0;  ///< They arrive in the first slots.
  std::size_t slots = 0;
  std::vector<Instruction> code;
  std::vector<Wording> texts;
  std::vector<const Routine*> callees;
};

/// The name of one of the group's values or of a buffer, which no schedule can redefine.
struct FixedName {
  std::string_view name;
  Op op;
};

inline constexpr auto fixed_names = std::to_array<FixedName>({{"rank", Op::rank},
                                                              {"size", Op::size},
                                                              {"root", Op::root},
                                                              {"hosts", Op::hosts},
                                                              {"host_index", Op::host_index},
                                                              {"input", Op::input},
                                                              {"output", Op::output}});

}  // namespace tutti::dsl
