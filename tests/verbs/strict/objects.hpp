// The state of the strict device. One mutex guards a whole fabric.
#pragma once

#include <array>
#include <boost/circular_buffer.hpp>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <set>

#include "runtime/base/system.hpp"
#include "tests/verbs/strict/fabric.hpp"

namespace tutti::testing::strict {

struct QueuePair;

struct World {
  std::mutex mutex;
  std::minstd_rand random;
  std::set<std::string> violations;
  std::map<const void*, const char*> live;  ///< With the name of each object's kind.
  std::map<std::uint32_t, QueuePair*> pairs;
  std::uint32_t last_number = 0x100;  ///< Of keys and queue pairs, so that none passes for another.
  std::uint16_t last_port = 0;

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
  bool unplugged = false;
  bool halted = false;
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

struct Send {
  ibv_send_wr request{};
  ibv_sge source{};
  std::array<std::byte, most_inline_bytes> inlined{};
  Region* region = nullptr;
  std::size_t source_hash = 0;
  std::uint64_t number = 0;
  std::uint32_t unplaced = 0;  ///< Bytes are placed from the back.
  bool delivered = false;
};

struct QueuePair : ibv_qp {
  ibv_qp_cap cap{};
  ibv_qp_attr attributes{};
  boost::circular_buffer<Send> sends;  ///< Not yet acknowledged.
  boost::circular_buffer<std::uint64_t> receives;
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

}  // namespace tutti::testing::strict
