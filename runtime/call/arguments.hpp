// Checks a call's arguments, and works out where its data lies.
#pragma once

#include <tutti/call.hpp>

#include "compiler/ir/schedule.hpp"
#include "compiler/plan/program.hpp"
#include "runtime/select/rules.hpp"

namespace tutti::api {

/// Throws for a value that is none of the kinds.
dsl::Kind kind_of(Kind kind);

inline bool is_uneven(const Call& call) { return call.input_rows != nullptr || call.output_rows != nullptr; }

inline std::uintptr_t distance_between_buffers(const Call& call) {
  return reinterpret_cast<std::uintptr_t>(call.output) - reinterpret_cast<std::uintptr_t>(call.input);
}

/// One of the caller's buffers, in bytes from its address. It is empty if this rank has no use for it.
struct Extent {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  /// Each rank's row, if they are uneven and this rank uses them.
  std::vector<compiler::Layout::Row> rows;

  [[nodiscard]] std::uint64_t bytes() const { return static_cast<std::uint64_t>(end - begin); }
};

/// Addresses of the buffers that are known to be valid and to overlap in one certain way.
struct Addresses {
  std::uintptr_t least_input = 0;
  std::uintptr_t least_output = 0;
  /// `distance_between_buffers` may exceed the first by at most the second, modulo 2^64.
  std::uintptr_t least_distance = 0;
  std::uintptr_t leeway = ~std::uintptr_t{0};

  [[nodiscard]] bool include(const Call& call) const {
    return distance_between_buffers(call) - least_distance <= leeway &&
           reinterpret_cast<std::uintptr_t>(call.input) >= least_input &&
           reinterpret_cast<std::uintptr_t>(call.output) >= least_output;
  }
};

/// A call as one rank sees it. Everything here throws `Error` with `Cause::argument`.
class Arguments {
 public:
  /// Checks all but the buffers' addresses. The call must outlive this.
  Arguments(const Call& call, int rank, int size);

  struct Placing {
    compiler::Overlap overlap = compiler::Overlap::none;
    Addresses alike;
  };
  /// Checks the addresses.
  [[nodiscard]] Placing placing() const;

  /// Checks buffers of these many elements.
  void check_lengths(std::size_t input, std::size_t output) const;

  [[nodiscard]] const Extent& input() const { return input_; }
  [[nodiscard]] const Extent& output() const { return output_; }

  [[nodiscard]] Query query() const;
  [[nodiscard]] compiler::Layout layout() const;
  [[nodiscard]] compiler::Reduction reduction() const;
  /// What the buffers hold, in words that are the same on all ranks.
  [[nodiscard]] std::string text() const;

 private:
  [[noreturn]] void refuse(std::string_view why) const;
  void check_operator();
  [[nodiscard]] std::int64_t in_bytes(std::uint64_t elements, std::uint64_t rows = 1) const;
  [[nodiscard]] Extent extent_of(const char* name, dsl::Rows shape, const Rows* rows, bool used) const;
  [[nodiscard]] Extent uneven_extent(const char* name, const Rows& rows) const;
  [[nodiscard]] std::optional<compiler::Overlap> in_place(std::int64_t distance) const;
  /// The uneven rows that all ranks know, or null.
  [[nodiscard]] const std::vector<compiler::Layout::Row>* shared_rows() const;

  const Call& call_;
  dsl::Kind kind_;
  const dsl::KindTraits& traits_;
  int rank_;
  int size_;
  int root_;
  std::size_t element_bytes_ = 1;
  Extent input_;
  Extent output_;
};

}  // namespace tutti::api
