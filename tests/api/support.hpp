// Runs communicators whose ranks are threads.
#pragma once

#include <doctest/doctest.h>

#include <tutti/tutti.hpp>

namespace tutti::testing {

using Settings = std::map<std::string, std::string>;
using Body = std::function<void(Communicator&)>;

/// Returns what each rank threw. Unless the settings say otherwise, everything runs on the interpreter.
std::vector<std::string> errors_of(int size, const std::function<Settings(int rank)>& settings,
                                   const Body& body);

/// Fails the test if a rank throws.
void on_ranks(int size, const Body& body, const Settings& settings = {});

/// Checks that `work` throws an `Error` with this cause, whose message has `text` in it.
void check_error(Cause cause, std::string_view text, const std::function<void()>& work);

/// Checks that each rank threw, with all of `texts` in its message.
void check_all_say(const std::vector<std::string>& errors, const std::vector<std::string>& texts);

/// A number and ten to the power of its length. Appending these is associative, and not commutative.
struct Digits {
  std::uint64_t value;
  std::uint64_t scale;
};
inline constexpr auto append = [](Digits left, Digits right) {
  return Digits{left.value * right.scale + right.value, left.scale * right.scale};
};

}  // namespace tutti::testing
