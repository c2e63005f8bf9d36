// A signature: everything about a call that its ranks must agree on. It is kept as a wording and a number, so
// that a call with a new count formats nothing. Its text is put together only when somebody is shown it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace tutti::compiler {

/// The text of calls that differ only in their length, such as "allreduce/ring, count " and ", f32, sum".
struct Wording {
  /// What stands between the two halves.
  enum class Gap : std::uint8_t { nothing, amount, rows };

  std::string before;
  Gap gap = Gap::nothing;
  std::string after;
  std::uint64_t salt = 0;  ///< What else the ranks must agree on.
  std::uint64_t hash = 0;  ///< Of all the above; `intern` sets it.
};

/// A copy that lasts as long as the process. Equal wordings share one. Thread-safe.
const Wording& intern(Wording wording);

struct Signature {
  static constexpr std::size_t most_rows_shown = 16;

  const Wording* wording = nullptr;
  std::uint64_t amount = 0;  ///< A count; for uneven rows, a hash of their lengths.
  /// The lengths of the first uneven rows in bytes and then, if there are more than are shown, those of all
  /// together.
  std::vector<std::uint64_t> rows;

  [[nodiscard]] std::uint64_t hash() const;
  [[nodiscard]] std::string text() const;
};

}  // namespace tutti::compiler
