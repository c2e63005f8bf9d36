// The limits of evaluation, and how it reports a fault.
#pragma once

#include <fmt/core.h>

#include <bit>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "compiler/expand/expand.hpp"
#include "dsl/diagnostic.hpp"

namespace tutti::compiler::evaluation {

using Integer = std::int64_t;
using dsl::Code;

inline constexpr Integer max_calls = 10'000;
inline constexpr Integer max_stack_values = 1 << 22;
inline constexpr Integer max_elements = 1 << 24;  ///< Of one list or view, where a run counts as one.
inline constexpr Integer max_list_depth = 1024;   ///< Comparing and freeing lists recurse this deep.
inline constexpr Integer max_view_blocks = INT32_MAX;
inline constexpr Integer max_pieces = 1 << 24;
inline constexpr Integer max_transfers = 1 << 22;

/// A fault that has no location yet. The evaluator gives it that of the running instruction.
class EvaluationError : public std::runtime_error {
 public:
  EvaluationError(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] Code code() const { return code_; }

 private:
  Code code_;
};

template <typename... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Code code, fmt::format_string<Arguments...> format,
                                                 Arguments... arguments) {
  throw EvaluationError(code, fmt::vformat(format, fmt::make_format_args(arguments...)));
}

/// "1 block", "2 blocks".
inline std::string counted(Integer count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// Counts steps and memory. Work is charged before it is done, so that too much is refused at once.
class Budget {
 public:
  explicit Budget(const Limits& limits) : limits_(limits), steps_left_(limits.steps) {}

  void restart_steps() { steps_left_ = limits_.steps; }
  [[nodiscard]] Integer steps_taken() const { return limits_.steps - steps_left_; }

  void charge(Integer steps) {
    if (steps > steps_left_) {
      fail(Code::limit, "evaluating one rank takes more than {} steps; does this never end?", limits_.steps);
    }
    steps_left_ -= steps;
  }

  /// Counts even if it throws, so each `hold` has its `release`.
  void hold(Integer bytes) {
    bytes_ += bytes;
    if (bytes_ > limits_.bytes) {
      fail(Code::limit, "the lists and transfers of one rank take more than {} MiB", limits_.bytes >> 20);
    }
  }
  void release(Integer bytes) { bytes_ -= bytes; }

 private:
  Limits limits_;
  Integer steps_left_;
  Integer bytes_ = 0;
};

/// The memory that one object counts against a budget, for as long as it lives.
class Holding {
 public:
  explicit Holding(Budget& budget) : budget_(budget) {}
  ~Holding() { budget_.release(bytes_); }
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;

  [[nodiscard]] Budget& budget() const { return budget_; }

  void add(std::size_t bytes) {
    bytes_ += static_cast<Integer>(bytes);
    budget_.hold(static_cast<Integer>(bytes));
  }

  /// Grows a vector to take `more` elements, counting the memory before it is taken.
  template <typename Vector>
  void make_room(Vector& vector, std::size_t more = 1) {
    if (vector.size() + more <= vector.capacity()) return;
    const std::size_t capacity = std::bit_ceil(vector.size() + more);
    add((capacity - vector.capacity()) * sizeof(typename Vector::value_type));
    vector.reserve(capacity);
  }

 private:
  Budget& budget_;
  Integer bytes_ = 0;
};

}  // namespace tutti::compiler::evaluation
