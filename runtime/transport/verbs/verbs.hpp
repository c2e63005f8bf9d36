// The seam: every call that Tutti makes into libibverbs, so that tests can put a stricter device behind it.
// Posting, polling and arming go through the pointers in `ibv_context::ops`, as libibverbs' own inline
// functions do.
#pragma once

#include <infiniband/verbs.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <optional>

namespace tutti::runtime {

/// What one process sees. A member with the name of an `ibv_` function has its results and use of `errno`.
class Verbs {
 public:
  virtual ~Verbs() = default;

  virtual ibv_device** get_device_list(int* count) = 0;
  virtual void free_device_list(ibv_device** list) = 0;
  virtual ibv_context* open_device(ibv_device* device) = 0;
  virtual int close_device(ibv_context* context) = 0;
  virtual int query_device(ibv_context* context, ibv_device_attr* attributes) = 0;
  virtual int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attributes) = 0;
  virtual int query_gid_ex(ibv_context* context, std::uint32_t port, std::uint32_t index,
                           ibv_gid_entry* entry) = 0;
  virtual int query_pkey(ibv_context* context, std::uint8_t port, int index, __be16* pkey) = 0;
  virtual int get_async_event(ibv_context* context, ibv_async_event* event) = 0;
  virtual void ack_async_event(ibv_async_event* event) = 0;

  virtual ibv_pd* alloc_pd(ibv_context* context) = 0;
  virtual int dealloc_pd(ibv_pd* domain) = 0;
  virtual ibv_mr* reg_mr(ibv_pd* domain, void* data, std::size_t bytes, unsigned access) = 0;
  virtual int dereg_mr(ibv_mr* region) = 0;

  virtual ibv_comp_channel* create_comp_channel(ibv_context* context) = 0;
  virtual int destroy_comp_channel(ibv_comp_channel* channel) = 0;
  virtual ibv_cq* create_cq(ibv_context* context, int entries, ibv_comp_channel* channel) = 0;
  virtual int destroy_cq(ibv_cq* queue) = 0;
  virtual int get_cq_event(ibv_comp_channel* channel, ibv_cq** queue) = 0;
  virtual void ack_cq_events(ibv_cq* queue, unsigned count) = 0;

  virtual ibv_qp* create_qp(ibv_pd* domain, ibv_qp_init_attr* attributes) = 0;
  virtual int modify_qp(ibv_qp* pair, ibv_qp_attr* attributes, int mask) = 0;
  virtual int destroy_qp(ibv_qp* pair) = 0;

  /// The bytes that the process may pin, if there is a limit, and those that it has pinned.
  virtual std::optional<std::size_t> lock_limit() = 0;
  virtual std::size_t pinned_bytes() = 0;
  /// Memory is pinned in whole pages.
  virtual std::size_t page_bytes() = 0;

  /// The NUMA node that a device is attached to, or -1, and the kernel's measure of how far apart two nodes
  /// are.
  virtual int numa_node(ibv_device* device) = 0;
  virtual int numa_distance(int from, int to) = 0;

  /// What is pinned for the links' rings, for the application's stable memory and for scratch. The limit is
  /// the process's, so all its devices share these counts.
  std::atomic<std::size_t> ring_bytes{0};
  std::atomic<std::size_t> stable_bytes{0};
  std::atomic<std::size_t> scratch_bytes{0};
};

/// libibverbs itself.
std::shared_ptr<Verbs> system_verbs();

/// Releases a verbs object with the member that belongs to it.
template <class T, int (Verbs::*Release)(T*)>
struct Releaser {
  Verbs* verbs = nullptr;
  /// A forked child has the same open device, and would release its parent's object.
  pid_t owner = getpid();

  void operator()(T* object) const {
    if (getpid() == owner) (verbs->*Release)(object);
  }
};

using ContextHandle = std::unique_ptr<ibv_context, Releaser<ibv_context, &Verbs::close_device>>;
using DomainHandle = std::unique_ptr<ibv_pd, Releaser<ibv_pd, &Verbs::dealloc_pd>>;
using RegionHandle = std::unique_ptr<ibv_mr, Releaser<ibv_mr, &Verbs::dereg_mr>>;
using ChannelHandle =
    std::unique_ptr<ibv_comp_channel, Releaser<ibv_comp_channel, &Verbs::destroy_comp_channel>>;
using CompletionQueueHandle = std::unique_ptr<ibv_cq, Releaser<ibv_cq, &Verbs::destroy_cq>>;
using QueuePairHandle = std::unique_ptr<ibv_qp, Releaser<ibv_qp, &Verbs::destroy_qp>>;

}  // namespace tutti::runtime
