// A simulation by events. A rank runs on as far as the times that it needs are known. Only a NIC is shared,
// so only a message's turn at one has to wait until all that is earlier has happened.
#include "compiler/cost/loggp.hpp"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "compiler/cost/traffic.hpp"

#include "compiler/cost/verbs_lengths.hpp"

namespace tutti::compiler {
namespace {

using Entry = Outline::Entry;

// The verbs protocol, with its default settings. docs/rdma.md describes it.
/// Copying overlaps the wire in chunks of this length.
constexpr std::uint64_t chunk_bytes = VerbsLengths{}.chunk_bytes;
/// A link has this much in flight before it needs credit from the receiver.
constexpr std::uint64_t credit_bytes = 1 << 20;
/// A longer message into stable memory, with nothing to reduce, is granted and written in place.
constexpr std::uint64_t longest_eager_bytes = VerbsLengths{}.eager_bytes;

/// A message is ready for its sender's NIC, or its first byte reaches the receiver's.
struct Event {
  double time = 0;
  std::uint32_t half = 0;  ///< The send or the receive, as an index into the outline's entries.
  int rank = 0;            ///< Whose half it is.

  bool operator>(const Event& other) const {
    return time != other.time ? time > other.time : half > other.half;
  }
};

/// When a port is next free, in each direction.
struct Port {
  double may_send = 0;
  double may_receive = 0;
};

/// Each rank's NIC, numbered from 0 across all hosts.
std::vector<int> nic_of_each_rank(const HostNumbers& hosts, int nics_per_host) {
  std::vector<int> first_nics{0};
  for (const int ranks : hosts.sizes)
    first_nics.push_back(first_nics.back() + std::min(ranks, nics_per_host));
  std::vector<std::int64_t> placed(hosts.sizes.size());
  std::vector<int> nics;
  nics.reserve(hosts.of_rank.size());
  for (const int host : hosts.of_rank) {
    const int count = first_nics[host + 1] - first_nics[host];
    nics.push_back(first_nics[host] + static_cast<int>(placed[host]++ * count / hosts.sizes[host]));
  }
  return nics;
}

/// A step posts its sends, does its local work, and takes its messages in the order of their arrival. It ends
/// when it has them all and its own are off its hands.
class Prediction {
 public:
  Prediction(const Outline& outline, const Ruler& ruler, const Model& model, std::span<const int> hosts)
      : outline_(outline),
        entries_(outline.entries()),
        model_(model),
        hosts_(hosts),
        nic_of_(nic_of_each_rank(HostNumbers(hosts), model.nics)),
        bytes_(ruler.bytes(outline)),
        ranks_(outline.size()),
        nics_(outline.size()),
        times_(entries_.size(), unknown) {}

  double run() {
    for (int rank = 0; rank < outline_.size(); ++rank) {
      ranks_[rank].end = outline_.start_of(rank);
      begin_step(rank);
      runnable_.push_back(rank);
    }
    while (!runnable_.empty() || !events_.empty()) {
      if (runnable_.empty()) {
        handle_next_event();
      } else {
        const int rank = runnable_.back();
        runnable_.pop_back();
        advance(rank);
      }
    }
    double last = 0;
    for (const Rank& rank : ranks_) last = std::max({last, rank.now, rank.acknowledged});
    return last;
  }

 private:
  static constexpr double unknown = -1;

  struct Rank {
    std::uint32_t begin = 0;  ///< Its current step's entries.
    std::uint32_t end = 0;
    std::uint32_t awaited = 0;  ///< The first of them whose time may still be unknown.
    bool is_waiting = false;
    double now = 0;
    double acknowledged = 0;  ///< When it hears that its last granted write has landed.
    Port inside;
  };

  /// A message from a rank to itself is local work too.
  static bool is_local(int rank, const Entry& entry) { return !entry.is_message() || entry.peer == rank; }
  [[nodiscard]] bool leaves_host(int rank, const Entry& half) const {
    return hosts_[rank] != hosts_[half.peer];
  }
  [[nodiscard]] double bytes_of(const Entry& entry) const {
    return static_cast<double>(bytes_[entry.extent]);
  }
  [[nodiscard]] double first_chunk(const Entry& half) const {
    return static_cast<double>(std::min(bytes_[half.extent], chunk_bytes));
  }

  [[nodiscard]] bool is_granted(const Entry& half) const {
    return model_.stable_memory && bytes_[half.extent] > longest_eager_bytes && !half.reduces() &&
           !entries_[half.other_half].reduces();
  }

  /// From a message's first byte on the wire to its last, if no other delays it. An eager one can't outrun
  /// the sender's copying, and each further credit's worth needs a trip there and back.
  [[nodiscard]] double passage(const Entry& half) const {
    const double on_wire = bytes_of(half) * model_.between.gap_per_byte;
    if (bytes_[half.extent] <= chunk_bytes || is_granted(half)) return on_wire;
    const std::uint64_t renewals = (bytes_[half.extent] - 1) / credit_bytes;
    return std::max({on_wire, (bytes_of(half) - first_chunk(half)) * model_.local.copy,
                     static_cast<double>(2 * renewals) * model_.between.latency});
  }

  void advance(int rank) {
    Rank& self = ranks_[rank];
    while (self.begin != self.end) {
      while (self.awaited != self.end && times_[self.awaited] != unknown) ++self.awaited;
      self.is_waiting = self.awaited != self.end;
      if (self.is_waiting) return;
      end_step(rank);
      begin_step(rank);
    }
  }

  void settle(int rank, std::uint32_t half, double time) {
    times_[half] = time;
    if (ranks_[rank].awaited == half && std::exchange(ranks_[rank].is_waiting, false))
      runnable_.push_back(rank);
  }

  void begin_step(int rank) {
    Rank& self = ranks_[rank];
    self.begin = self.awaited = self.end;
    if (self.begin == outline_.start_of(rank + 1)) return;
    self.end = self.begin + outline_.step_at(self.begin).size();
    double local_work = 0;
    for (std::uint32_t i = self.begin; i != self.end; ++i) {
      const Entry& entry = entries_[i];
      if (is_local(rank, entry)) {
        const bool stores_own = entry.action == Action::recv;
        local_work += bytes_of(entry) * (stores_own ? model_.local.copy : model_.local.per_byte(entry));
        times_[i] = 0;
      } else if (!entry.receives()) {
        leaves_host(rank, entry) ? post(rank, i) : send_inside(self, i);
      }
    }
    self.now += local_work;
  }

  void send_inside(Rank& self, std::uint32_t send) {
    const Entry& half = entries_[send];
    const LogGP& link = model_.inside;
    self.now += link.overhead;
    const double start = std::max(self.now, self.inside.may_send);
    times_[send] = start + bytes_of(half) * link.gap_per_byte;
    self.inside.may_send = times_[send] + link.gap;
    settle(half.peer, half.other_half, start + link.latency);
  }

  void post(int rank, std::uint32_t send) {
    Rank& self = ranks_[rank];
    const Entry& half = entries_[send];
    const LogGP& link = model_.between;
    self.now += link.overhead;
    if (is_granted(half)) {
      // The receiver posted its grants as the call began.
      events_.push({std::max(self.now, link.latency + 3 * link.overhead), send, rank});
      return;
    }
    events_.push({self.now + first_chunk(half) * model_.local.copy, send, rank});
    self.now += bytes_of(half) * model_.local.copy;
    if (bytes_[half.extent] <= credit_bytes) times_[send] = self.now;
  }

  void handle_next_event() {
    const Event event = events_.top();
    events_.pop();
    const Entry& half = entries_[event.half];
    const LogGP& link = model_.between;
    Port& nic = nics_[nic_of_[event.rank]];
    double& free_from = half.receives() ? nic.may_receive : nic.may_send;
    const double start = std::max(event.time, free_from);
    const double wire_free = start + bytes_of(half) * link.gap_per_byte;
    const double last_byte = std::max(wire_free, event.time + passage(half));
    free_from = wire_free + link.gap;
    if (half.receives()) {
      settle(event.rank, event.half, last_byte);
      double& acknowledged = ranks_[half.peer].acknowledged;
      if (is_granted(half)) acknowledged = std::max(acknowledged, last_byte + link.latency + link.overhead);
      return;
    }
    events_.push({start + link.latency, half.other_half, half.peer});
    if (times_[event.half] != unknown) return;
    // The end of an eager message is off the sender's hands once it is in the link's ring.
    const double buffered = is_granted(half) ? 0 : credit_bytes * link.gap_per_byte;
    settle(event.rank, event.half, last_byte - buffered);
  }

  void end_step(int rank) {
    Rank& self = ranks_[rank];
    double all_sent = 0;
    arrivals_.clear();
    for (std::uint32_t i = self.begin; i != self.end; ++i) {
      if (entries_[i].receives() && !is_local(rank, entries_[i])) {
        arrivals_.emplace_back(times_[i], i);
      } else {
        all_sent = std::max(all_sent, times_[i]);
      }
    }
    std::ranges::sort(arrivals_);
    for (const auto& [time, index] : arrivals_) {
      const Entry& half = entries_[index];
      leaves_host(rank, half) ? take_from_nic(self, half, time) : take_inside(self, half, time);
    }
    self.now = std::max(self.now, all_sent);
  }

  void take_inside(Rank& self, const Entry& half, double first_byte) const {
    const LogGP& link = model_.inside;
    const double last_byte =
        std::max(first_byte, self.inside.may_receive) + bytes_of(half) * link.gap_per_byte;
    self.inside.may_receive = last_byte + link.gap;
    self.now = std::max(self.now, last_byte) + link.overhead + bytes_of(half) * model_.local.per_byte(half);
  }

  /// The rank copies or reduces each chunk out of the ring as it comes.
  void take_from_nic(Rank& self, const Entry& half, double last_byte) const {
    const double copying = is_granted(half) ? 0 : model_.local.copy;
    const double per_byte = half.reduces() ? model_.local.reduce : copying;
    const double later_bytes = bytes_of(half) - first_chunk(half);
    const double could_start = last_byte - later_bytes * std::min(per_byte, model_.between.gap_per_byte);
    const double done = std::max(self.now, could_start) + bytes_of(half) * per_byte;
    self.now = done + model_.between.overhead;
  }

  const Outline& outline_;
  const std::vector<Entry>& entries_;
  const Model& model_;
  std::span<const int> hosts_;
  std::vector<int> nic_of_;           ///< By rank.
  std::vector<std::uint64_t> bytes_;  ///< By extent.
  std::vector<Rank> ranks_;
  std::vector<Port> nics_;
  /// By entry. For a send, when it is off the rank's hands. For a receive from another host, when its last
  /// byte has come; from this host, when its first does.
  std::vector<double> times_;
  std::vector<int> runnable_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::vector<std::pair<double, std::uint32_t>> arrivals_;
};

}  // namespace

double predict(const Outline& outline, const Ruler& ruler, const Model& model, std::span<const int> hosts) {
  return Prediction(outline, ruler, model, hosts).run();
}

std::uint64_t count_trips(const Outline& outline, const Ruler& ruler, bool stable_memory,
                          std::span<const int> hosts) {
  const Model only_latency{
      .inside = {}, .between = {.latency = 1}, .local = {}, .stable_memory = stable_memory};
  return static_cast<std::uint64_t>(predict(outline, ruler, only_latency, hosts));
}

}  // namespace tutti::compiler
