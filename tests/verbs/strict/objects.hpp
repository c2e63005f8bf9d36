// The state of the strict device. One mutex guards a whole fabric.
#pragma once

#include <array>
#include <boost/circular_buffer.hpp>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <set>

#include "runtime/base/system.hpp"
#include "tests/verbs/strict/fabric.hpp"

namespace tutti::testing::strict {

struct QueuePair;
struct Machine;

/// Counts trips, while `Host::count_trips` runs.
struct TripClock {
  bool running = false;
  std::uint64_t now = 0;
  std::uint64_t started_at = 0;
  std::uint64_t last_count = 0;
  std::uint64_t finished_counts = 0;
  std::vector<Machine*> working;
  std::condition_variable changed;

  /// When something that leaves now arrives.
  [[nodiscard]] std::uint64_t next() const { return running ? now + 1 : now; }
};

struct World {
  std::mutex mutex;
  std::minstd_rand random;
  std::set<std::string> violations;
  std::map<const void*, const char*> live;  ///< With the name of each object's kind.
  std::map<std::uint32_t, QueuePair*> pairs;
  std::uint32_t last_number = 0x100;  ///< Of keys and queue pairs, so that none passes for another.
  std::uint16_t last_port = 0;
  TripClock clock;

  /// Records a broken rule, and returns the error number for it.
  int violate(const std::string& rule);
};

struct Port {
  PortSpec spec;
  std::uint16_t lid = 0;
  std::vector<ibv_gid> gids;
};

struct Device : ibv_device {
  std::uint32_t inline_bytes = 0;
  int numa_node = -1;
  std::vector<Port> ports;
};

struct Region;

/// What the objects of one host share.
struct Machine {
  std::shared_ptr<World> world;
  Record record;
  std::size_t pinned = 0;
  std::map<std::uint32_t, Region*> by_lkey;
  std::map<std::uint32_t, Region*> by_rkey;
  std::optional<std::uint64_t> refuse_at;
  std::optional<std::uint64_t> lose_at;
  bool unplugged = false;
  bool halted = false;
  int slow_address_lookups = 0;
  int idle_sleeps = 0;  ///< Since it last posted, or had a completion.
};

/// An object that others are made from, and must outlive.
struct Parent {
  int children = 0;
};

struct Context : ibv_context, Parent {
  Machine* machine = nullptr;
  runtime::Descriptor file;
  std::deque<ibv_async_event> events;
  int unacknowledged = 0;
};

struct Domain : ibv_pd, Parent {};

struct Region : ibv_mr {
  unsigned access = 0;
  int readers = 0;                   ///< Unfinished work requests.
  std::vector<std::byte> old_pages;  ///< Once the address maps others.
};

struct CompletionQueue;

struct Channel : ibv_comp_channel, Parent {
  runtime::Descriptor file;  ///< Readable while there are events.
  boost::circular_buffer<CompletionQueue*> events{4096};
};

struct Completion {
  ibv_wc entry{};
  QueuePair* sender = nullptr;
  std::uint64_t frees_up_to = 0;
};

struct CompletionQueue : ibv_cq, Parent {
  boost::circular_buffer<Completion> entries;
  std::vector<QueuePair*> pairs;
  std::size_t promised = 0;  ///< The depths of those.
  bool armed = false;
  int unacknowledged = 0;
};

inline constexpr std::uint32_t most_inline_bytes = 128;
inline constexpr int most_scatter_entries = 2;

struct Send {
  ibv_send_wr request{};
  std::array<ibv_sge, most_scatter_entries> sources{};
  std::array<Region*, most_scatter_entries> regions{};  ///< Null for inline data.
  std::array<std::byte, most_inline_bytes> inlined{};
  std::uint32_t length = 0;
  std::uint64_t due = 0;  ///< By the trip clock: its arrival or, once it is delivered, its acknowledgement.
  std::size_t source_hash = 0;
  std::uint64_t number = 0;
  bool lost = false;
  std::uint32_t unplaced = 0;  ///< Bytes are placed from the back.
};

struct QueuePair : ibv_qp {
  ibv_qp_cap cap{};
  ibv_qp_attr attributes{};
  boost::circular_buffer<Send> sends;  ///< Not yet acknowledged.
  boost::circular_buffer<std::uint64_t> receives;
  std::size_t delivered = 0;  ///< So many of `sends`, from the front.
  std::uint64_t bytes_in_flight = 0;
  std::uint64_t posted = 0;
  std::uint64_t freed = 0;
  std::uint64_t last_signalled = 0;

  [[nodiscard]] Machine& machine() const { return *static_cast<Context*>(context)->machine; }
  [[nodiscard]] const Port& port() const {
    return static_cast<Device*>(context->device)->ports[attributes.port_num - 1];
  }
};

/// The data path, for `ibv_context::ops`.
ibv_context_ops data_path();

/// These need the mutex.
int modify(QueuePair& pair, const ibv_qp_attr& attributes, int mask);
/// Where a queue pair's packets arrive; null if nowhere.
QueuePair* destination_of(const QueuePair& pair);
/// Moves it to ERR and completes all its work.
void flush(QueuePair& pair);
/// Does all of its work that is due.
void run_all_due(QueuePair& pair);

/// `Host::count_trips`, which takes the mutex itself.
std::uint64_t count_trips(Machine& machine, int hosts, const std::function<void()>& work);
/// The host is about to sleep. Needs the mutex.
void note_sleep(Machine& machine);

}  // namespace tutti::testing::strict
