// Checks a call's arguments, and works out where its data lies.
#pragma once

#include <bit>
#include <optional>
#include <tutti/call.hpp>

#include "compiler/ir/schedule.hpp"
#include "compiler/plan/program.hpp"
#include "runtime/select/rules.hpp"

namespace tutti::api {

/// Throws for a value that is none of the kinds.
dsl::Kind kind_of(Kind kind);

inline bool is_uneven(const Call& call) { return call.input_rows != nullptr || call.output_rows != nullptr; }

/// The fields of a call that are too short to be worth comparing one by one.
inline std::uint64_t head_of(const Call& call) {
  return static_cast<std::uint64_t>(call.kind) | static_cast<std::uint64_t>(call.type) << 8 |
         static_cast<std::uint64_t>(call.op) << 16 |
         std::uint64_t{static_cast<std::uint32_t>(call.root)} << 32;
}

/// Much cheaper than `compiler::Hash`, and good enough for the many numbers of uneven rows.
inline std::uint64_t stir(std::uint64_t state, std::uint64_t value) {
  return std::rotl((state ^ value) * 0x9e3779b97f4a7c15, 29);
}

inline std::int64_t distance_between_buffers(const Call& call) {
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(call.output) -
                                   reinterpret_cast<std::uintptr_t>(call.input));
}

/// One of the caller's buffers, in bytes from its address. It is empty if this rank has no use for it.
struct Extent {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  /// Each rank's row, if they are uneven and this rank uses them.
  std::vector<compiler::Layout::Row> rows;
  bool rows_ascend = true;  ///< Each row that holds anything begins after the one before it has ended.

  [[nodiscard]] std::uint64_t bytes() const { return static_cast<std::uint64_t>(end - begin); }
};

/// Addresses of the buffers that are known to be valid and to overlap in one certain way.
struct Addresses {
  bool needs_input = false;  ///< It must not be null.
  bool needs_output = false;
  /// For buffers that meet: the one `distance_between_buffers` that was checked.
  std::optional<std::int64_t> only_distance;
  /// Else the distances at which the output ends before the input begins, or begins after the input has
  /// ended.
  std::int64_t below_up_to = 0;
  std::int64_t above_from = 0;

  [[nodiscard]] bool include(const Call& call) const {
    if ((needs_input && call.input == nullptr) || (needs_output && call.output == nullptr)) return false;
    const std::int64_t distance = distance_between_buffers(call);
    return only_distance ? distance == *only_distance : distance <= below_up_to || distance >= above_from;
  }
};

/// A call as one rank sees it. Everything here throws `Error` with `Cause::argument`.
class Arguments {
 public:
  Arguments(int rank, int size) : rank_(rank), size_(size) {}
  Arguments(const Call& call, int rank, int size) : Arguments(rank, size) { read(call); }

  /// Checks all but the buffers' addresses, and keeps the memory of the call before. The call must outlive
  /// the use of the other members.
  void read(const Call& call);

  struct Placing {
    compiler::Overlap overlap = compiler::Overlap::none;
    Addresses alike;
  };
  /// Checks the addresses.
  [[nodiscard]] Placing placing() const;

  /// Checks buffers of these many elements.
  void check_lengths(std::size_t input, std::size_t output) const;

  [[nodiscard]] std::size_t bytes_per_element() const { return element_bytes_; }
  [[nodiscard]] const Extent& input() const { return input_; }
  [[nodiscard]] const Extent& output() const { return output_; }

  [[nodiscard]] Query query() const;
  /// Keeps the memory of `layout`.
  void lay_out(compiler::Layout& layout, bool with_scratch = true) const;
  [[nodiscard]] compiler::Reduction reduction() const;
  /// What the buffers hold, in words that are the same on all ranks and for all lengths: the `data` of
  /// `make_signature`.
  [[nodiscard]] std::string wording() const;
  /// Fills the gap in those words.
  void put_lengths(compiler::Signature& signature) const;

 private:
  [[noreturn, gnu::cold]] void refuse(std::string_view why) const;
  [[noreturn, gnu::cold]] void refuse_length(std::uint64_t elements) const;
  void check_operator();
  [[noreturn]] void refuse_operator() const;
  [[nodiscard]] std::int64_t in_bytes(std::uint64_t elements, std::uint64_t rows = 1) const;
  void measure(Extent& extent, const char* name, dsl::Rows shape, const Rows* rows, bool used) const;
  void measure_uneven(Extent& extent, const char* name, const Rows& rows) const;
  [[nodiscard]] std::optional<compiler::Overlap> in_place(std::int64_t distance) const;
  /// The uneven rows that all ranks know, or null.
  [[nodiscard]] const std::vector<compiler::Layout::Row>* shared_rows() const;

  const Call* call_ = nullptr;
  dsl::Kind kind_{};
  const dsl::KindTraits* traits_ = nullptr;
  int rank_;
  int size_;
  int root_ = 0;
  std::size_t element_bytes_ = 1;
  Extent input_;
  Extent output_;
};

}  // namespace tutti::api
