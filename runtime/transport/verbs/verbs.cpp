#include "runtime/transport/verbs/verbs.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace tutti::runtime {
namespace {

class SystemVerbs final : public Verbs {
 public:
  ibv_device** get_device_list(int* count) override { return ibv_get_device_list(count); }
  void free_device_list(ibv_device** list) override { ibv_free_device_list(list); }
  ibv_context* open_device(ibv_device* device) override { return ibv_open_device(device); }
  int close_device(ibv_context* context) override { return ibv_close_device(context); }
  int query_device(ibv_context* context, ibv_device_attr* attributes) override {
    return ibv_query_device(context, attributes);
  }
  int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attributes) override {
    return ibv_query_port(context, port, attributes);
  }
  int query_gid_ex(ibv_context* context, std::uint32_t port, std::uint32_t index,
                   ibv_gid_entry* entry) override {
    return ibv_query_gid_ex(context, port, index, entry, 0);
  }
  int query_pkey(ibv_context* context, std::uint8_t port, int index, __be16* pkey) override {
    return ibv_query_pkey(context, port, index, pkey);
  }
  int get_async_event(ibv_context* context, ibv_async_event* event) override {
    return ibv_get_async_event(context, event);
  }
  void ack_async_event(ibv_async_event* event) override { ibv_ack_async_event(event); }

  ibv_pd* alloc_pd(ibv_context* context) override {
    // Older kernels let a fork move pinned pages from under the device, unless this precedes all
    // registration.
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) ibv_fork_init();
    return ibv_alloc_pd(context);
  }
  int dealloc_pd(ibv_pd* domain) override { return ibv_dealloc_pd(domain); }
  ibv_mr* reg_mr(ibv_pd* domain, void* data, std::size_t bytes, unsigned access) override {
    return ibv_reg_mr(domain, data, bytes, access);
  }
  int dereg_mr(ibv_mr* region) override { return ibv_dereg_mr(region); }

  ibv_comp_channel* create_comp_channel(ibv_context* context) override {
    return ibv_create_comp_channel(context);
  }
  int destroy_comp_channel(ibv_comp_channel* channel) override { return ibv_destroy_comp_channel(channel); }
  ibv_cq* create_cq(ibv_context* context, int entries, ibv_comp_channel* channel) override {
    return ibv_create_cq(context, entries, nullptr, channel, 0);
  }
  int destroy_cq(ibv_cq* queue) override { return ibv_destroy_cq(queue); }
  int get_cq_event(ibv_comp_channel* channel, ibv_cq** queue) override {
    void* context = nullptr;
    return ibv_get_cq_event(channel, queue, &context);
  }
  void ack_cq_events(ibv_cq* queue, unsigned count) override { ibv_ack_cq_events(queue, count); }

  ibv_qp* create_qp(ibv_pd* domain, ibv_qp_init_attr* attributes) override {
    return ibv_create_qp(domain, attributes);
  }
  int modify_qp(ibv_qp* pair, ibv_qp_attr* attributes, int mask) override {
    return ibv_modify_qp(pair, attributes, mask);
  }
  int destroy_qp(ibv_qp* pair) override { return ibv_destroy_qp(pair); }

  std::optional<std::size_t> lock_limit() override {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur == RLIM_INFINITY ? std::nullopt : std::optional<std::size_t>{limit.rlim_cur};
  }
  std::size_t pinned_bytes() override {
    std::ifstream status{"/proc/self/status"};
    std::size_t kibibytes = 0;
    for (std::string word; status >> word;) {
      if (word == "VmPin:") status >> kibibytes;
    }
    return kibibytes << 10;
  }
  std::size_t page_bytes() override { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

  int numa_node(ibv_device* device) override {
    int node = -1;
    return std::ifstream{fmt::format("{}/device/numa_node", device->ibdev_path)} >> node ? node : -1;
  }
  /// The file has a number for each node that is there, and their numbers may have gaps.
  int numa_distance(int from, int to) override {
    const auto folder_of = [](int node) { return fmt::format("/sys/devices/system/node/node{}", node); };
    std::ifstream distances{folder_of(from) + "/distance"};
    int distance = 0;
    std::error_code ignored;
    for (int node = 0; node <= to; ++node) {
      if (std::filesystem::exists(folder_of(node), ignored)) distances >> distance;
    }
    return distance;
  }
};

}  // namespace

std::shared_ptr<Verbs> system_verbs() {
  static const auto verbs = std::make_shared<SystemVerbs>();
  return verbs;
}

}  // namespace tutti::runtime
