#include "runtime/transport/shm/shuttles.hpp"

#include <algorithm>
#include <mutex>
#include <tutti/port/shm.hpp>

namespace tutti::runtime {
namespace {

constexpr std::size_t shuttle_alignment = 4096;
constexpr std::size_t most_bytes_of_process = std::size_t{2} << 20;
/// What the shuttles of all the ranks of a machine may take together.
constexpr std::size_t most_bytes_of_machine = std::size_t{64} << 20;

}  // namespace

Shuttle Shuttle::posted_as(std::uint64_t posted, ArenaView& own_arena, ArenaView& peers_arena) {
  ArenaView& arena = (posted & in_receivers_arena) != 0 ? own_arena : peers_arena;
  return {arena.at(posted & ~(mark | in_receivers_arena), bytes), posted ^ in_receivers_arena};
}

void ShuttleMaker::fit_to_machine(std::size_t ranks) {
  const std::size_t bytes = std::min(most_bytes_of_process, most_bytes_of_machine / ranks);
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

std::optional<Shuttle> Shuttles::take(std::size_t message_bytes, ShuttleMaker& maker) {
  if (message_bytes > Shuttle::bytes) return std::nullopt;
  const std::lock_guard lock(lock_);
  if (count_ != 0) return held_[--count_];
  if (made_ == most_made || message_bytes < engine::shm::least_filled_bytes) return std::nullopt;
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
