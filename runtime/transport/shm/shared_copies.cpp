#include "runtime/transport/shm/shared_copies.hpp"

#include <algorithm>
#include <chrono>

namespace tutti::runtime {
namespace {

/// How far the fastest send may be ahead of the slowest. It bounds a copy's memory, and keeps it in the
/// cache.
constexpr std::uint64_t most_bytes_ahead = std::uint64_t{1} << 20;
constexpr std::uint64_t least_chunks_ahead = 8;
/// The progress rule forbids waiting for the slowest for ever: it may be waiting for one of the others. This
/// is well over the time for which a crowded machine keeps a rank from its CPU.
constexpr std::chrono::milliseconds longest_hold_up{100};

}  // namespace

SharedCopies::SharedCopies(SlotPool& pool, std::size_t chunk_bytes)
    : pool_(pool), most_ahead_(std::max(most_bytes_ahead / chunk_bytes, least_chunks_ahead)) {}

SharedCopies::~SharedCopies() {
  for (Copy& copy : copies_) {
    for (std::uint64_t number = copy.oldest; number != copy.end; ++number)
      pool_.expect_no_more(copy.slots[number % most_ahead_]);
  }
}

SharedCopies::Found SharedCopies::slot_for(engine::Sharing sharing, Chunk chunk, SlotPool::Reader reader) {
  if (sharing.copy >= copies_.size()) copies_.resize(sharing.copy + 1U);
  Copy& copy = copies_[sharing.copy];
  const std::size_t index = chunk.number % most_ahead_;
  Found found;
  if (chunk.number < copy.oldest) {
    // This send was left behind, and needs a copy of its own.
    found.place = pool_.take(chunk.bytes, reader, 0).place;
  } else if (chunk.number < copy.end) {
    found = {copy.slots[index].place, true};
    if (pool_.add_reader(copy.slots[index], reader)) {
      ++copy.oldest;
      copy.held_up_since.reset();
    }
  } else {
    if (!make_room(copy)) return {};
    if (index >= copy.slots.size()) copy.slots.resize(index + 1);
    copy.slots[index] = pool_.take(chunk.bytes, reader, sharing.sends - 1U);
    found.place = copy.slots[index].place;
    ++copy.end;
  }
  if (chunk.is_last && ++copy.finished_sends == sharing.sends) copy = {.slots = std::move(copy.slots)};
  return found;
}

bool SharedCopies::make_room(Copy& copy) {
  if (copy.end - copy.oldest < most_ahead_) return true;
  if (!copy.leaves_slowest_behind) {
    const Clock::time_point now = Clock::now();
    if (!copy.held_up_since) copy.held_up_since = now;
    if (now - *copy.held_up_since < longest_hold_up) return false;
    copy.leaves_slowest_behind = true;
  }
  pool_.expect_no_more(copy.slots[copy.oldest++ % most_ahead_]);
  return true;
}

}  // namespace tutti::runtime
