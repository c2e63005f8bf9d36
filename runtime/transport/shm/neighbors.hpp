// What the shared-memory links of a process have in common: its own arena, and those of its host's others.
//
// Two processes hand each other their arenas once, over their control connection. From then on they set links
// up through the arenas alone, with no system call.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "runtime/base/doorbell.hpp"
#include "runtime/control/contact.hpp"
#include "runtime/control/introductions.hpp"
#include "runtime/transport/shm/heap.hpp"
#include "runtime/transport/shm/rings.hpp"
#include "runtime/transport/shm/shuttles.hpp"
#include "runtime/transport/shm/slot_pool.hpp"

namespace tutti::runtime {

class Control;

/// Another process on this host, as this one has mapped it.
struct Neighbor {
  Neighbor(const Descriptor& arena_file, const Descriptor& heap_file, pid_t id);

  ArenaView arena;
  ArenaView heap;
  Doorbell doorbell;
  pid_t process;  ///< 0 if this process can't see it.
  /// A stack of the ring pairs that one of the two has offered and the other has not seen yet: the latest
  /// one's offset, or 0. The word lies in the arena of the process with the lower id.
  std::uint64_t* offers = nullptr;
  std::uint64_t own_mark = 0;  ///< The low bit of `offers` while the offers are this process's.
  std::uint64_t unsorted = 0;  ///< A stack that was taken from `offers`, and is not in `offered` yet.
  std::unordered_map<std::uint64_t, RingPair*> offered;  ///< Seen and not in use yet, by group.
  Shuttles shuttles;
};

/// Thread-safe.
class Neighbors final : public Introductions {
 public:
  Neighbors(std::uint64_t own_id, std::size_t chunk_bytes);

  [[nodiscard]] const Doorbell& own_doorbell() const { return doorbell_; }
  ArenaView& own_arena() { return arena_.view(); }
  [[nodiscard]] const SharedHeap& own_heap() const { return *heap_; }
  SlotPool& slots() { return slots_; }
  ShuttleMaker& shuttle_maker() { return shuttle_maker_; }
  /// Shares the memory for slots and shuttles among the ranks that a group has on this machine.
  void fit_to_machine(std::size_t ranks, bool is_crowded);

  /// Null until the two have been introduced, which takes only the peer's control thread. Throws if that has
  /// failed.
  Neighbor* find(const Contact& peer, Control& control);

  /// Has the two introduced now, and waits a moment for that. A failure is left for a link to meet again.
  void meet_early(const Contact& peer, Control& control);

  /// The rings that the neighbor has offered for this group, or else new ones, which are offered to it. So no
  /// end waits for the other. With no neighbor, they are for a link from the rank to itself.
  RingEnd open_rings(Neighbor* neighbor, std::uint64_t group, std::uint32_t line_count,
                     std::uint32_t first_sequence);
  void give_back(Arena::Place rings);

  Packet introduction_for(std::uint64_t peer) override;
  void on_introduction(std::uint64_t peer, Packet packet, Credentials sender) override;

 private:
  struct Entry {
    std::unique_ptr<Neighbor> neighbor;
    std::optional<Arena::Place> offers;  ///< For `Neighbor::offers`, if this process has the lower id.
    std::exception_ptr failure;          ///< Of the latest introduction, until a link has reported it.
    bool is_of_another_user = false;
    bool asked = false;
  };

  Arena::Place offers_with(Entry& entry);

  std::uint64_t own_id_;
  Arena arena_;
  Doorbell doorbell_;
  std::shared_ptr<SharedHeap> heap_ = SharedHeap::of_process();
  SlotPool slots_;
  ShuttleMaker shuttle_maker_{arena_};
  std::mutex mutex_;
  RingStore rings_{arena_};
  std::unordered_map<std::uint64_t, Entry> entries_;
};

}  // namespace tutti::runtime
