// What names mean: variables in their scopes, and the functions and patterns that a file can call.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/kind.hpp"
#include "dsl/routine.hpp"
#include "dsl/syntax.hpp"

namespace tutti::dsl {

/// The instruction that reads a fixed name, if this is one.
std::optional<Op> fixed_name(std::string_view name);

/// Throws `Error` if a definition or an assignment would take a fixed name.
void reject_fixed(const Node& name);

/// Why a fixed name means nothing in this kind; empty if it has a meaning.
std::string why_lacking(Kind kind, Op name);

[[noreturn]] void defined_twice(const Node& name, const Location& first);

/// The functions and patterns of one file, and the files that it uses.
class Callables {
 public:
  void define(const Node& name, const Routine& routine);
  void use(const Callables& other);

  /// The file's own definition, else a used one, else null. Throws `Error` if two used files have one.
  [[nodiscard]] const Routine* find(const Node& name) const;

  /// All that can be called, built-ins too.
  [[nodiscard]] std::vector<std::string> names() const;

 private:
  std::map<std::string_view, const Routine*> own_;
  std::vector<const Callables*> used_;
};

/// The variables of one routine. A scope's slots are used again after its end.
class Scopes {
 public:
  struct Variable {
    std::int32_t slot = 0;
    bool assignable = false;
    Location where;
  };

  /// The present state, to `restore` at the end of a scope.
  [[nodiscard]] std::size_t mark() const { return slots_.size(); }
  void restore(std::size_t mark);

  std::int32_t declare(const Node& name, bool assignable);
  std::int32_t unnamed_slot();

  [[nodiscard]] const Variable* find(std::string_view name) const;
  [[nodiscard]] std::size_t most_slots() const { return most_slots_; }

  /// All that can be read, fixed names too.
  [[nodiscard]] std::vector<std::string> names() const;

 private:
  std::vector<std::string_view> slots_;                         ///< Each one's name.
  std::map<std::string_view, std::vector<Variable>> meanings_;  ///< Innermost last.
  std::size_t most_slots_ = 0;
};

}  // namespace tutti::dsl
