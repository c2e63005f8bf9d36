// A binding: a program, and the calls that it serves, which are alike in all but their buffers.
#pragma once

#include <algorithm>

#include "runtime/call/recipes.hpp"

namespace tutti::api {

/// All of a call but its buffers.
class CallKey {
 public:
  /// Keeps its memory.
  void assign(const Call& call, const Arguments& arguments);

  [[nodiscard]] bool matches(const Call& call, std::uint64_t head) const {
    if (head != head_ || call.count != count_ || call.element_bytes != element_bytes_) return false;
    if (plain_) [[likely]]
      return call.user.kernel == nullptr && !is_uneven(call);
    return call.user == user_ && input_rows_.matches(call.input_rows) &&
           output_rows_.matches(call.output_rows);
  }

  static std::uint64_t hash(const Call& call, const Arguments& arguments, const CallShape& shape);

 private:
  struct KeptRows {
    void assign(const Rows* rows, const Extent& extent);
    [[nodiscard]] bool matches(const Rows* rows) const;

    bool given = false;
    std::vector<std::size_t> counts;  ///< Empty if this rank ignores the rows.
    std::vector<std::ptrdiff_t> offsets;
  };

  std::uint64_t head_ = 0;
  std::size_t count_ = 0;
  std::size_t element_bytes_ = 0;
  bool plain_ = true;  ///< It has neither a user's operator nor uneven rows.
  UserOperator user_;
  KeptRows input_rows_;
  KeptRows output_rows_;
};

struct Binding {
  std::shared_ptr<compiler::Program> program;
  Addresses addresses;
  std::uint64_t uses = 0;
  /// The use at which `Engines::review` is asked next whether the program has earned compiled code.
  std::uint64_t review_at = 2;
  CallKey key;             ///< A spare binding for uneven rows has none, since it would seldom be of use.
  std::uint64_t hash = 0;  ///< `CallKey::hash` of the latest call.
  std::uint64_t counted_since = 0;  ///< The number of the group's call at which `uses` began to count.
  compiler::Overlap overlap = compiler::Overlap::none;
  std::shared_ptr<const CallRecipe> recipe;
  bool logged = false;
  std::string_view reason;              ///< In place of the choice's, if offload was preferred and refused.
  mutable std::string_view transports;  ///< Empty until a report has needed them.

  [[nodiscard]] Report report() const;
};

}  // namespace tutti::api
