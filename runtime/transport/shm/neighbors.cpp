#include "runtime/transport/shm/neighbors.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <utility>

#include "runtime/base/limits.hpp"
#include "runtime/control/control.hpp"
#include "runtime/transport/link.hpp"

namespace tutti::runtime {
namespace {

/// A word that other processes write gets a pair of cache lines to itself.
constexpr std::size_t lone_word_bytes = 128;

/// The start of the arena, where the first rings and slots will lie, gets its pages at once. That is cheaper
/// than a fault for each, and the kernel then maps them for a neighbor many at a time.
constexpr std::size_t prepared_bytes = 256 << 10;

/// An introduction takes a fraction of this, unless the peer is not running.
constexpr std::chrono::milliseconds longest_early_meeting{2};

/// In `Neighbor::offers`, it tells in whose arena the offset counts.
constexpr std::uint64_t owner_bit = 1;

/// It opens the arena, so no ring pair or slot has the offset 0.
Doorbell doorbell_at(std::byte* arena) { return Doorbell{reinterpret_cast<std::uint32_t*>(arena)}; }

/// Goes down the neighbor's unsorted offers. Returns the one for `group`, if any, and keeps the others. If
/// that fails, the other groups lose none of theirs.
RingPair* sort_offers(Neighbor& neighbor, std::uint64_t group) {
  RingPair* wanted = nullptr;
  while (neighbor.unsorted != 0) {
    RingPair& pair =
        pair_at(neighbor.arena.at(neighbor.unsorted & ~owner_bit, pair_bytes_for(engine::line_count)));
    prefetch(pair);
    if (pair.group == group) {
      wanted = &pair;
    } else {
      neighbor.offered.emplace(pair.group, &pair);
    }
    neighbor.unsorted = pair.earlier_offer;
  }
  return wanted;
}

}  // namespace

Neighbor::Neighbor(const Descriptor& arena_file, const Descriptor& heap_file, pid_t id)
    : arena(arena_file, ArenaView::Access::write),
      heap(heap_file, ArenaView::Access::read),
      doorbell(doorbell_at(arena.at(0, lone_word_bytes))),
      process(id) {}

Neighbors::Neighbors(std::uint64_t own_id, std::size_t chunk_bytes)
    : own_id_(own_id),
      doorbell_(doorbell_at(arena_.extend(lone_word_bytes, lone_word_bytes).data)),
      slots_(arena_, chunk_bytes) {
  // Only a hint.
  madvise(arena_.view().at(0, prepared_bytes), prepared_bytes, MADV_POPULATE_WRITE);
}

void Neighbors::fit_to_machine(std::size_t ranks, bool is_crowded) {
  slots_.fit_to_machine(ranks, is_crowded);
  shuttle_maker_.fit_to_machine(ranks);
}

Arena::Place Neighbors::offers_with(Entry& entry) {
  if (!entry.offers) entry.offers = arena_.extend(lone_word_bytes, lone_word_bytes);
  return *entry.offers;
}

Packet Neighbors::introduction_for(std::uint64_t peer) {
  const std::lock_guard lock(mutex_);
  Packet packet;
  packet.put(own_id_ < peer ? offers_with(entries_[peer]).offset : 0);
  packet.lent_descriptors = {arena_.file().get(), heap_->file().get()};
  return packet;
}

void Neighbors::on_introduction(std::uint64_t peer, Packet packet, Credentials sender) {
  const auto offers_offset = packet.get<std::uint64_t>();
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[peer];
  entry.is_of_another_user = !sender.is_same_user;
  if (entry.neighbor || entry.is_of_another_user) return;
  try {
    // The kernel drops the descriptors for which this process has no room.
    if (packet.descriptors.size() != 2) throw_system_failure("can't take a peer's shared memory", EMFILE);
    auto neighbor = std::make_unique<Neighbor>(packet.descriptors[0], packet.descriptors[1], sender.process);
    const bool is_lower = own_id_ < peer;
    neighbor->offers = reinterpret_cast<std::uint64_t*>(
        is_lower ? offers_with(entry).data : neighbor->arena.at(offers_offset, lone_word_bytes));
    neighbor->own_mark = is_lower ? 0 : owner_bit;
    entry.neighbor = std::move(neighbor);
  } catch (const Error&) {
    // If no link is waiting for it, the first that does will ask again.
    if (entry.asked) entry.failure = std::current_exception();
  }
}

Neighbor* Neighbors::find(const Contact& peer, Control& control) {
  std::unique_lock lock(mutex_);
  Entry& entry = entries_[peer.id];
  if (entry.neighbor) return entry.neighbor.get();
  if (entry.is_of_another_user) throw Declined("it runs as another user", Declined::Kind::broken);
  if (const std::exception_ptr failure = std::exchange(entry.failure, nullptr)) {
    entry.asked = false;
    std::rethrow_exception(failure);
  }
  if (!std::exchange(entry.asked, true)) {
    lock.unlock();
    control.introduce(peer);
  }
  return nullptr;
}

void Neighbors::meet_early(const Contact& peer, Control& control) try {
  const Clock::time_point deadline = Clock::now() + longest_early_meeting;
  for (std::uint32_t rings = doorbell_.rings(); find(peer, control) == nullptr; rings = doorbell_.rings()) {
    const Clock::duration left = deadline - Clock::now();
    if (left <= Clock::duration{}) return;
    doorbell_.sleep(rings, left);
  }
} catch (const Declined&) {
  return;
} catch (const Error&) {
  return;
}

RingEnd Neighbors::open_rings(Neighbor* neighbor, std::uint64_t group, std::uint32_t line_count,
                              std::uint32_t first_sequence) {
  const std::lock_guard lock(mutex_);
  std::optional<Arena::Place> own;
  const auto own_pair = [&]() -> RingPair& {
    if (!own) own = rings_.take(line_count, first_sequence);
    return pair_at(own->data);
  };
  if (neighbor == nullptr) return {&own_pair(), own};
  if (RingPair* const theirs = sort_offers(*neighbor, group)) return {theirs};
  if (const auto seen = neighbor->offered.extract(group)) return {seen.mapped()};

  // A process adds an offer only once it has seen all of the other's, so the two never both offer for one
  // group.
  for (std::uint64_t latest = __atomic_load_n(neighbor->offers, __ATOMIC_RELAXED);;) {
    const auto replace_latest = [&](std::uint64_t value) {
      return __atomic_compare_exchange_n(neighbor->offers, &latest, value, false, __ATOMIC_ACQ_REL,
                                         __ATOMIC_RELAXED);
    };
    if (latest == 0 || (latest & owner_bit) == neighbor->own_mark) {
      RingPair& pair = own_pair();
      pair.group = group;
      pair.earlier_offer = latest;
      if (replace_latest(own->offset | neighbor->own_mark)) return {&pair, own};
    } else if (replace_latest(0)) {
      neighbor->unsorted = std::exchange(latest, 0);
      RingPair* const theirs = sort_offers(*neighbor, group);
      if (theirs == nullptr) continue;
      if (own) rings_.give_back_unused(*own);
      return {theirs};
    }
  }
}

void Neighbors::give_back(Arena::Place rings) {
  const std::lock_guard lock(mutex_);
  rings_.give_back(rings);
}

}  // namespace tutti::runtime
