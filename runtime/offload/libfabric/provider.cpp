// Finds a provider that has deferred work, and asks it for its limits.
#include "runtime/offload/provider.hpp"

#include <fmt/format.h>
#include <rdma/fi_atomic.h>

#include <cstdlib>
#include <cstring>

#include "runtime/offload/libfabric/port.hpp"

namespace tutti::runtime::offload {
namespace {

/// libfabric has no query for the triggers that a provider has room for. `sockets` keeps them on the heap,
/// but walks through all of a counter's whenever that changes, so its time grows with the square of their
/// number. Any other provider is trusted with as many as its transmit queue holds.
constexpr std::uint64_t most_tasks_on_sockets = 32768;

Info find_info(const Library& library, const std::string& provider) {
  const Info hints = library.copy(nullptr);
  hints->caps = FI_RMA | FI_ATOMIC | FI_RMA_EVENT | FI_TRIGGER;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_SAFE;
  // Not FI_MR_PROV_KEY or FI_MR_VIRT_ADDR: a rank must know where to write without being told.
  hints->domain_attr->mr_mode = FI_MR_ALLOCATED | FI_MR_ENDPOINT | FI_MR_RMA_EVENT;
  if (!provider.empty()) hints->fabric_attr->prov_name = strdup(provider.c_str());
  fi_info* found = nullptr;
  const int result = library.getinfo(FI_VERSION(1, 11), nullptr, nullptr, 0, hints.get(), &found);
  if (result == -FI_ENODATA) {
    throw Error(Cause::unavailable,
                fmt::format("libfabric has no provider{} with deferred writes and atomics",
                            provider.empty() ? "" : " named " + provider));
  }
  library.check(result, "list its providers");
  return {found, library.freeinfo};
}

class LibfabricProvider final : public Provider {
 public:
  explicit LibfabricProvider(const Settings& settings) : library_(settings.text_of("TUTTI_OFFLOAD_LIBRARY")) {
    const BlockedSignals blocked;
    info_ = find_info(library_, settings.text_of("TUTTI_OFFLOAD_PROVIDER"));
    fabric_ = make_owned<fid_fabric>(library_, "open a fabric", [&](auto made) {
      return library_.fabric(info_->fabric_attr, made, nullptr);
    });
    domain_ = make_owned<fid_domain>(library_, "open a domain", [&](auto made) {
      return fi_domain(fabric_.get(), info_.get(), made, nullptr);
    });
  }

  [[nodiscard]] Abilities abilities() const override {
    Abilities abilities{.provider = info_->fabric_attr->prov_name,
                        .counters = info_->domain_attr->cntr_cnt,
                        .width = info_->tx_attr->size,
                        .longest_write = info_->ep_attr->max_msg_size};
    abilities.tasks = abilities.provider == "sockets" ? most_tasks_on_sockets : abilities.width;
    for (int type = 0; type < compiler::type_count; ++type) {
      Atomic atomic{};
      for (int op = 0; op < compiler::op_count; ++op) {
        if (find_atomic(static_cast<Type>(type), static_cast<Op>(op), atomic))
          abilities.atomic[type][op] = query(atomic, 0);
      }
      if (find_atomic(static_cast<Type>(type), Op::sum, atomic))
        abilities.swap[type] = query({atomic.type, FI_CSWAP}, FI_COMPARE_ATOMIC);
    }
    return abilities;
  }

  std::unique_ptr<Port> open_port(const IpAddress& host) override {
    Info info = library_.copy(info_.get());
    if (info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
        info->addr_format == FI_SOCKADDR_IN6) {
      const SocketAddress address = SocketAddress::of(host, 0);
      std::free(std::exchange(info->src_addr, std::malloc(address.length)));
      if (info->src_addr == nullptr) throw std::bad_alloc();
      std::memcpy(info->src_addr, address.get(), info->src_addrlen = address.length);
      info->addr_format = address.storage.ss_family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
    }
    return make_port(library_, *domain_, std::move(info));
  }

 private:
  [[nodiscard]] std::uint64_t query(Atomic atomic, std::uint64_t flags) const {
    fi_atomic_attr attributes{};
    return fi_query_atomic(domain_.get(), atomic.type, atomic.op, &attributes, flags) == 0 ? attributes.count
                                                                                           : 0;
  }

  Library library_;
  Info info_{nullptr, nullptr};
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
};

}  // namespace

std::unique_ptr<Provider> open_provider(const Settings& settings) {
  return std::make_unique<LibfabricProvider>(settings);
}

}  // namespace tutti::runtime::offload
