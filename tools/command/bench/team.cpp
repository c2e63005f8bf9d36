#include "tools/command/bench/team.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "runtime/api/internals.hpp"
#include "tools/command/launch/local_job.hpp"

namespace tutti::bench {
namespace {

using api::Internals;

void bind_to_own_cpu(int rank, int ranks) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < ranks) return;
  for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed) || seen++ != rank) continue;
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
  }
}

/// Even a group of one, which makes no link, must not pretend to run over verbs.
void require_demanded_device(Communicator& world) {
  runtime::Endpoint& endpoint = Internals::endpoint(world);
  if (endpoint.settings().transports != std::vector{runtime::Transport::verbs}) return;
  try {
    endpoint.devices(*Internals::members(world).contacts);
  } catch (const runtime::Declined& reason) {
    const std::string message = fmt::format("verbs is not available: {}", reason.what());
    world.abort(message);
    throw Error(Cause::unavailable, message);
  }
}

Communicator join(const Context& context, const std::optional<Exchange>& exchange) {
  Communicator world = exchange ? Communicator(*exchange, context) : Communicator::from_launcher(context);
  require_demanded_device(world);
  return world;
}

}  // namespace

Team::Team(Context::Options options, const std::optional<Exchange>& exchange)
    : world_(join(Context(std::move(options)), exchange)),
      own_(world_.duplicate()),
      placement_(api::placement_of(Internals::members(world_))) {
  // Whatever the settings choose, these let all ranks go at about the same time.
  own_.use(Schedule::load("barrier/dissemination"));
  own_.use(Schedule::load("allreduce/recursive_doubling"));
  // Unprepared, they would be compiled in the background while calls are being timed.
  std::array<std::uint64_t, 1> count{};
  own_.prepare().barrier();
  own_.prepare().allreduce(count, Op::max);
  own_.prepare().allreduce(count, Op::sum);
}

int Team::ranks_here() const {
  const std::uint64_t here = Internals::endpoint(world_).contact().machine;
  return static_cast<int>(
      std::ranges::count(*Internals::members(world_).contacts, here, &runtime::Contact::machine));
}

void Team::meet() { own_.barrier(); }

/// Times are never negative, so their bits are in their order, and every engine has a maximum of integers.
double Team::largest(double value) {
  auto bits = std::bit_cast<std::uint64_t>(value);
  own_.allreduce(std::span(&bits, 1), Op::max);
  return std::bit_cast<double>(bits);
}

std::uint64_t Team::total(std::uint64_t value) {
  own_.allreduce(std::span(&value, 1), Op::sum);
  return value;
}

int run_ranks(int ranks, const std::function<int(int)>& rank_main) {
  if (ranks == 0) return rank_main(-1);
  return launch::run_local_job(ranks, [&](int rank) {
    bind_to_own_cpu(rank, ranks);
    return rank_main(rank);
  });
}

}  // namespace tutti::bench
