#include "runtime/transport/shm/shuttles.hpp"

#include <algorithm>
#include <mutex>
#include <tutti/port/shm.hpp>

#include "runtime/base/limits.hpp"

namespace tutti::runtime {
namespace {

constexpr std::size_t shuttle_alignment = 4096;
constexpr std::size_t most_bytes_of_process = std::size_t{2} << 20;
/// What the shuttles of all the ranks of a machine may take together.
constexpr std::size_t most_bytes_of_machine = std::size_t{64} << 20;
/// Under a `ulimit -f`, nearly all of the arena is left to the rings and slots, which calls can't do without.
constexpr std::size_t file_bytes_per_shuttle_byte = 64;

}  // namespace

Shuttle Shuttle::posted_as(std::uint64_t posted, ArenaView& own_arena, ArenaView& peers_arena) {
  ArenaView& arena = (posted & in_receivers_arena) != 0 ? own_arena : peers_arena;
  return {arena.at(posted & ~(mark | in_receivers_arena), bytes), posted ^ in_receivers_arena};
}

void ShuttleMaker::fit_to_machine(std::size_t ranks) {
  const std::size_t bytes = std::min<std::uint64_t>(
      {most_bytes_of_process, most_bytes_of_machine / ranks, longest_file() / file_bytes_per_shuttle_byte});
  const std::lock_guard lock(lock_);
  most_ = std::min(most_.value_or(SIZE_MAX), bytes / Shuttle::bytes);
}

std::optional<Shuttle> ShuttleMaker::make() {
  const std::lock_guard lock(lock_);
  if (made_ >= most_.value_or(0)) return std::nullopt;
  const Arena::Place place = arena_.extend(Shuttle::bytes, shuttle_alignment);
  ++made_;
  return Shuttle{place.data, place.offset | Shuttle::mark};
}

std::optional<Shuttle> Shuttles::take(std::size_t payload_bytes, ShuttleMaker& maker) {
  if (payload_bytes > Shuttle::bytes) return std::nullopt;
  const std::lock_guard lock(lock_);
  if (count_ != 0) return held_[--count_];
  if (made_ == most_made || payload_bytes < engine::shm::least_filled_bytes) return std::nullopt;
  const std::optional<Shuttle> shuttle = maker.make();
  // Once the process has made all that it may, there is no point in asking again.
  made_ = shuttle ? made_ + 1 : most_made;
  return shuttle;
}

void Shuttles::keep(Shuttle shuttle) {
  const std::lock_guard lock(lock_);
  held_.at(count_++) = shuttle;
}

}  // namespace tutti::runtime
