#include "tools/command/bench/bare_exchange.hpp"

#include <thread>
#include <tutti/port.hpp>

#include "tools/command/bench/trial.hpp"

namespace tutti::bench {
namespace {

using engine::Line;
using engine::line_count;

constexpr std::size_t memory_bytes = 2 * sizeof(Line) * line_count;
/// Far beyond any exchange: the peer has lost its CPU, or has died.
constexpr std::uint64_t spins_between_looks = 1 << 20;
constexpr double longest_wait_seconds = 10;

void await(const Line& line, std::uint64_t sequence) {
  std::optional<runtime::Clock::time_point> since;
  for (std::uint64_t spins = 1; __atomic_load_n(&line.stamp, __ATOMIC_ACQUIRE) != sequence; ++spins) {
    if (spins % spins_between_looks != 0) continue;
    if (!since) since = runtime::Clock::now();
    if (seconds_since(*since) > longest_wait_seconds)
      throw Error(Cause::timeout, "the other rank has stopped exchanging lines");
    std::this_thread::yield();
  }
}

}  // namespace

BareExchange::BareExchange() : memory_(runtime::make_shared_file(memory_bytes), memory_bytes) {}

double BareExchange::time_batch(Team& team, std::size_t exchanges) {
  Line* lines = reinterpret_cast<Line*>(memory_.data());
  Line* out = lines + (team.leads() ? 0 : line_count);
  const Line* in = lines + (team.leads() ? line_count : 0);
  team.meet();
  team.meet();
  const runtime::Clock::time_point start = runtime::Clock::now();
  for (const std::uint64_t last = sequence_ + exchanges; sequence_ != last;) {
    const std::uint64_t sequence = ++sequence_;
    __atomic_store_n(&out[sequence % line_count].stamp, sequence, __ATOMIC_RELEASE);
    await(in[sequence % line_count], sequence);
  }
  return team.largest(seconds_since(start)) / static_cast<double>(exchanges);
}

}  // namespace tutti::bench
