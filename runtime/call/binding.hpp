// A binding: the program that a communicator keeps for calls that are alike in all but their buffers.
#pragma once

#include <algorithm>

#include "runtime/call/arguments.hpp"
#include "runtime/select/select.hpp"

namespace tutti::api {

/// The fields of a call that are too short to be worth comparing one by one.
inline std::uint64_t head_of(const Call& call) {
  return static_cast<std::uint64_t>(call.kind) | static_cast<std::uint64_t>(call.type) << 8 |
         static_cast<std::uint64_t>(call.op) << 16 |
         std::uint64_t{static_cast<std::uint32_t>(call.root)} << 32;
}

/// All of a call but its buffers.
class CallKey {
 public:
  CallKey(const Call& call, const Arguments& arguments);

  [[nodiscard]] bool matches(const Call& call, std::uint64_t head) const {
    if (head != head_ || call.count != count_ || call.element_bytes != element_bytes_) return false;
    if (plain_) [[likely]]
      return call.user.kernel == nullptr && !is_uneven(call);
    return call.user == user_ && input_rows_.matches(call.input_rows) &&
           output_rows_.matches(call.output_rows);
  }

  static std::uint64_t hash(const Call& call, const Arguments& arguments, compiler::Overlap overlap);

 private:
  struct KeptRows {
    KeptRows(const Rows* rows, const Extent& extent);
    [[nodiscard]] bool matches(const Rows* rows) const;

    bool given;
    std::vector<std::size_t> counts;  ///< Empty if this rank ignores the rows.
    std::vector<std::ptrdiff_t> offsets;
  };

  std::uint64_t head_;
  std::size_t count_;
  std::size_t element_bytes_;
  bool plain_;  ///< It has neither a user's operator nor uneven rows.
  UserOperator user_;
  KeptRows input_rows_;
  KeptRows output_rows_;
};

struct Binding : std::enable_shared_from_this<Binding> {
  Binding(CallKey call, compiler::Overlap how, Choice chosen, std::shared_ptr<compiler::Program> bound)
      : program(std::move(bound)), key(std::move(call)), overlap(how), choice(std::move(chosen)) {}

  std::shared_ptr<compiler::Program> program;
  Addresses addresses;
  /// `Engines::review` is due when this has been counted down, once for each use. It has then had `uses`.
  std::uint64_t until_review = 2;
  CallKey key;
  std::uint64_t uses = 1;
  compiler::Overlap overlap;
  Choice choice;
  bool logged = false;

  [[nodiscard]] Report report() const;

 private:
  mutable std::string_view transports_;
};

}  // namespace tutti::api
