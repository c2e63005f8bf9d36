#include "runtime/call/jit_delay.hpp"

#include <charconv>
#include <chrono>
#include <string>

#include "runtime/base/system.hpp"

namespace tutti::api {
namespace {

using runtime::Clock;

/// Compiled code saves some tens of nanoseconds a call, which shows only in calls that are this close
/// together.
constexpr std::chrono::microseconds tight_loop{3};
constexpr std::uint64_t uses_between_looks = 256;

struct Look {
  const void* program = nullptr;
  std::uint64_t uses = 0;
  Clock::time_point time;
};

}  // namespace

std::uint64_t uses_until_jit(const runtime::Settings& settings, const void* program, std::uint64_t uses) {
  const std::string& text = settings.text_of("TUTTI_JIT_DELAY");
  double delay = 0;
  std::from_chars(text.data(), text.data() + text.size(), delay);
  const Clock::time_point now = Clock::now();
  static const Clock::time_point first_look = now;
  if (now - first_look >= std::chrono::duration<double>(delay)) return 0;

  thread_local Look last;
  const bool is_tight = last.program == program && uses > last.uses &&
                        now - last.time < static_cast<std::int64_t>(uses - last.uses) * tight_loop;
  last = {program, uses, now};
  return is_tight ? 0 : uses_between_looks;
}

}  // namespace tutti::api
