#include "runtime/offload/libfabric/port.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_trigger.h>
#include <sys/eventfd.h>

#include <atomic>
#include <deque>
#include <thread>
#include <tutti/operators.hpp>
#include <vector>

namespace tutti::runtime::offload {
namespace {

/// All that the provider may point to until a piece of work is done.
struct Deferred {
  fi_deferred_work work;
  union {
    fi_op_cntr add;
    fi_op_rma write;
    fi_op_atomic atomic;
    fi_op_compare_atomic swap;
  };
  iovec bytes;
  fi_rma_iov remote_bytes;
  fi_ioc source, compare, result;
  fi_rma_ioc remote_elements;
  int rank;
};

struct Batch {
  std::vector<Deferred> work;  ///< It never grows past its first capacity.
  std::vector<Owned<fid_mr>> regions;
  std::optional<Port::Failure> failure;
};

bool is_lost_connection(int error) {
  return error == FI_ENOENT || error == FI_ECONNREFUSED || error == FI_ECONNRESET ||
         error == FI_EHOSTUNREACH || error == FI_ETIMEDOUT;
}

/// `sockets` connects on its own thread, and a task that finds no descriptor there is lost in silence. So
/// there must be enough for the endpoint, and for a connection to and from each peer.
void require_descriptors(std::size_t peers) {
  constexpr std::size_t for_endpoint = 16;
  std::vector<Descriptor> spare(for_endpoint + 2 * peers);
  for (Descriptor& descriptor : spare)
    descriptor = Descriptor::checked(eventfd(0, EFD_CLOEXEC), "too few descriptors are left for offload");
}

/// The peers of all ports that have had no work yet. Their connections are still to come.
std::atomic<std::size_t> unconnected_peers{0};

class LibfabricPort final : public Port {
 public:
  LibfabricPort(const Library& library, fid_domain& domain, Info info)
      : library_(library), domain_(domain), info_(std::move(info)) {
    require_descriptors(0);
    const BlockedSignals blocked;
    fi_av_attr table{.type = FI_AV_TABLE};
    peers_ = make_owned<fid_av>(library, "open an address vector",
                                [&](auto made) { return fi_av_open(&domain, &table, made, nullptr); });
    fi_cq_attr queue{.format = FI_CQ_FORMAT_CONTEXT};
    failures_ = make_owned<fid_cq>(library, "open a completion queue",
                                   [&](auto made) { return fi_cq_open(&domain, &queue, made, nullptr); });
    endpoint_ = make_owned<fid_ep>(library, "open an endpoint", [&](auto made) {
      return fi_endpoint(&domain, info_.get(), made, nullptr);
    });
    library.check(fi_ep_bind(endpoint_.get(), &peers_->fid, 0), "bind an address vector");
    library.check(fi_ep_bind(endpoint_.get(), &failures_->fid, FI_SEND | FI_RECV | FI_SELECTIVE_COMPLETION),
                  "bind a completion queue");
    library.check(fi_enable(endpoint_.get()), "enable an endpoint");
  }

  /// `sockets` can't cancel work. But with no region left nothing arrives and no local task succeeds, so the
  /// lists stand still, and the endpoint can then be closed with no task starting meanwhile.
  ~LibfabricPort() override {
    unconnected_peers -= own_unconnected_peers_;
    if (getpid() != endpoint_.get_deleter().owner) return;
    regions_.clear();
    if (batches_.empty()) return;
    for (Batch& batch : batches_) batch.regions.clear();
    for (const Owned<fid_cntr>& counter : counters_) {
      fi_deferred_work waiting{.triggering_cntr = counter.get()};
      fi_control(&domain_.fid, FI_FLUSH_WORK, &waiting);
    }
    for (std::uint64_t before = ~sum_of_counters(), now = ~before; now != before;) {
      std::this_thread::sleep_for(std::chrono::milliseconds{20});
      before = std::exchange(now, sum_of_counters());
    }
  }

  std::string name() override {
    std::string name(FI_NAME_MAX, '\0');
    std::size_t length = name.size();
    library_.check(fi_getname(&endpoint_->fid, name.data(), &length), "name an endpoint");
    name.resize(length);
    return name;
  }

  Address add_peer(const std::string& name) override {
    ++peer_count_;
    ++own_unconnected_peers_;
    require_descriptors(++unconnected_peers + peer_count_ - own_unconnected_peers_);
    std::string padded = name;
    padded.resize(FI_NAME_MAX);
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    const int inserted = fi_av_insert(peers_.get(), padded.data(), 1, &address, 0, nullptr);
    library_.check(inserted == 0 ? -FI_EINVAL : inserted, "take a peer's address");
    return Address{address};
  }

  Counter open_counter() override {
    fi_cntr_attr attributes{.events = FI_CNTR_EVENTS_COMP};
    counters_.push_back(make_owned<fid_cntr>(library_, "open another counter", [&](auto made) {
      return fi_cntr_open(&domain_, &attributes, made, nullptr);
    }));
    return static_cast<Counter>(counters_.size() - 1);
  }

  Counter open_counter(std::uint64_t key) override {
    const Counter counter = open_counter();
    regions_.push_back(open_region(&ignored_byte_, 1, key, counter));
    return counter;
  }

  std::uint64_t read(Counter counter) override { return fi_cntr_read(at(counter)); }
  bool has_counted_failure(Counter counter) override { return fi_cntr_readerr(at(counter)) != 0; }
  void reset(Counter counter) override { library_.check(fi_cntr_set(at(counter), 0), "reset a counter"); }

  void begin_batch(std::size_t work) override {
    unconnected_peers -= std::exchange(own_unconnected_peers_, 0);
    batches_.emplace_back().work.reserve(work);
  }
  void end_oldest_batch() override { batches_.pop_front(); }

  void expose(void* memory, std::uint64_t bytes, std::uint64_t key,
              std::optional<Counter> advanced) override {
    batches_.back().regions.push_back(open_region(memory, bytes, key, advanced));
  }

  void defer(const Work& work) override {
    Deferred& deferred = batches_.back().work.emplace_back();
    deferred.rank = work.rank;
    deferred.work = {.threshold = work.threshold,
                     .triggering_cntr = at(work.trigger),
                     .completion_cntr = at(work.advances)};
    if (work.kind == Work::Kind::add) {
      deferred.add = {std::exchange(deferred.work.completion_cntr, nullptr), 1};
      deferred.work.op_type = FI_OP_CNTR_ADD;
      deferred.work.op.cntr = &deferred.add;
    } else if (work.kind == Work::Kind::write) {
      describe_write(work, deferred);
    } else {
      describe_atomic(work, deferred);
    }
    const int result = fi_control(&domain_.fid, FI_QUEUE_WORK, &deferred.work);
    // `sockets` starts work at once if its threshold has been reached, and may then find no connection.
    if (work.kind == Work::Kind::write && is_lost_connection(-result)) {
      batches_.back().failure = {work.rank, false, "there is no connection"};
    } else {
      library_.check(result, "defer a task");
    }
  }

  std::optional<Failure> take_failure() override {
    fi_cq_entry success{};
    fi_cq_err_entry entry{};
    while (fi_cq_read(failures_.get(), &success, 1) == -FI_EAVAIL &&
           fi_cq_readerr(failures_.get(), &entry, 0) > 0) {
      for (const Batch& batch : batches_) {
        for (const Deferred& deferred : batch.work) {
          if (entry.op_context == &deferred.work.context)
            return Failure{deferred.rank, entry.err == FI_EACCES || entry.err == FI_ENOKEY,
                           library_.strerror(entry.err)};
        }
      }
      entry = {};
    }
    return batches_.front().failure;
  }

 private:
  /// The next task may read what this one wrote.
  static constexpr std::uint64_t completion = FI_DELIVERY_COMPLETE;

  [[nodiscard]] fid_cntr* at(Counter counter) const {
    return counters_[static_cast<std::size_t>(counter)].get();
  }

  [[nodiscard]] std::uint64_t sum_of_counters() const {
    std::uint64_t sum = 0;
    for (const Owned<fid_cntr>& counter : counters_) sum += fi_cntr_read(counter.get());
    return sum;
  }

  [[nodiscard]] std::uint64_t fitted(std::uint64_t key) const {
    const std::size_t bytes = info_->domain_attr->mr_key_size;
    return bytes < sizeof key ? key >> 8 * (sizeof key - bytes) : key;
  }

  Owned<fid_mr> open_region(void* memory, std::uint64_t bytes, std::uint64_t key,
                            std::optional<Counter> advanced) {
    const int mode = info_->domain_attr->mr_mode;
    const std::uint64_t access = advanced ? FI_REMOTE_WRITE : FI_REMOTE_WRITE | FI_REMOTE_READ;
    const std::uint64_t flags = advanced && (mode & FI_MR_RMA_EVENT) != 0 ? FI_RMA_EVENT : 0;
    Owned<fid_mr> region = make_owned<fid_mr>(library_, "register memory", [&](auto made) {
      return fi_mr_reg(&domain_, memory, bytes, access, 0, fitted(key), flags, made, nullptr);
    });
    if (advanced)
      library_.check(fi_mr_bind(region.get(), &at(*advanced)->fid, FI_REMOTE_WRITE),
                     "count writes to memory");
    if ((mode & FI_MR_ENDPOINT) != 0)
      library_.check(fi_mr_bind(region.get(), &endpoint_->fid, 0), "bind memory to an endpoint");
    if ((mode & FI_MR_ENDPOINT) != 0 || flags != 0)
      library_.check(fi_mr_enable(region.get()), "enable memory");
    return region;
  }

  void describe_write(const Work& work, Deferred& deferred) const {
    deferred.bytes = {const_cast<void*>(work.source), work.bytes};
    deferred.remote_bytes = {work.offset, work.bytes, fitted(work.key)};
    deferred.write = {endpoint_.get(),
                      {.msg_iov = &deferred.bytes,
                       .iov_count = 1,
                       .addr = static_cast<fi_addr_t>(work.to),
                       .rma_iov = &deferred.remote_bytes,
                       .rma_iov_count = 1,
                       .context = &deferred.work.context},
                      completion};
    deferred.work.op_type = FI_OP_WRITE;
    deferred.work.op.rma = &deferred.write;
  }

  void describe_atomic(const Work& work, Deferred& deferred) const {
    Atomic atomic{};
    find_atomic(work.type, work.op, atomic);
    const std::size_t count = work.bytes / bytes_of(work.type);
    deferred.source = {const_cast<void*>(work.source), count};
    deferred.remote_elements = {work.offset, count, fitted(work.key)};
    const fi_msg_atomic message{.msg_iov = &deferred.source,
                                .iov_count = 1,
                                .addr = static_cast<fi_addr_t>(work.to),
                                .rma_iov = &deferred.remote_elements,
                                .rma_iov_count = 1,
                                .datatype = atomic.type,
                                .op = work.kind == Work::Kind::swap ? FI_CSWAP : atomic.op,
                                .context = &deferred.work.context};
    if (work.kind == Work::Kind::atomic) {
      deferred.atomic = {endpoint_.get(), message, completion};
      deferred.work.op_type = FI_OP_ATOMIC;
      deferred.work.op.atomic = &deferred.atomic;
      return;
    }
    deferred.compare = {const_cast<void*>(work.compare), count};
    deferred.result = {work.result, count};
    deferred.swap = {endpoint_.get(),
                     message,
                     {&deferred.result, nullptr, 1},
                     {&deferred.compare, nullptr, 1},
                     completion};
    deferred.work.op_type = FI_OP_COMPARE_ATOMIC;
    deferred.work.op.compare_atomic = &deferred.swap;
  }

  const Library& library_;
  fid_domain& domain_;
  Info info_;
  std::size_t peer_count_ = 0;
  std::size_t own_unconnected_peers_ = 0;
  std::byte ignored_byte_{};
  // The endpoint is closed before anything that its work refers to.
  std::deque<Batch> batches_;
  std::vector<Owned<fid_cntr>> counters_;
  Owned<fid_av> peers_;
  Owned<fid_cq> failures_;
  Owned<fid_ep> endpoint_;
  std::vector<Owned<fid_mr>> regions_;
};

}  // namespace

std::unique_ptr<Port> make_port(const Library& library, fid_domain& domain, Info info) {
  return std::make_unique<LibfabricPort>(library, domain, std::move(info));
}

}  // namespace tutti::runtime::offload
