#include "compiler/cost/loggp.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tutti::compiler {
namespace {

using Entry = Outline::Entry;

/// A step posts its sends, does its local work, and takes its messages in the order of their arrival. It ends
/// when it has them all and its own have left.
class Prediction {
 public:
  Prediction(const Outline& outline, const Ruler& ruler, const Model& model, std::span<const int> hosts)
      : outline_(outline),
        model_(model),
        hosts_(hosts),
        bytes_(ruler.bytes(outline)),
        ranks_(outline.size()),
        first_byte_(outline.entries().size()) {}

  double run() {
    for (int rank = 0; rank < outline_.size(); ++rank) begin_step(rank, outline_.start_of(rank));
    const std::vector<int>& turns = outline_.turns();
    for (std::size_t turn = 0; turn != turns.size(); ++turn) {
      prefetch(ranks_[turns[std::min(turn + lookahead, turns.size() - 1)]]);
      end_step(turns[turn]);
    }
    double last = 0;
    for (const Rank& rank : ranks_) last = std::max(last, rank.now);
    return last;
  }

 private:
  struct Rank {
    std::uint32_t begin = 0;  ///< Its current step's entries.
    std::uint32_t end = 0;
    double now = 0;
    double all_sent = 0;
    std::array<double, 2> may_send{};  ///< Inside its host, and between hosts.
    std::array<double, 2> may_receive{};
  };

  /// Consecutive turns lie far apart in memory, which in a large group costs more than all the arithmetic.
  static constexpr std::size_t lookahead = 12;
  void prefetch(const Rank& rank) const {
    __builtin_prefetch(&outline_.entries()[rank.begin]);
    __builtin_prefetch(outline_.entries().data() + std::min<std::size_t>(rank.end + 1, first_byte_.size()));
    __builtin_prefetch(&first_byte_[rank.end - 1]);
  }

  [[nodiscard]] bool leaves_host(int rank, const Entry& half) const {
    return hosts_[rank] != hosts_[half.peer];
  }
  [[nodiscard]] double bytes_of(const Entry& entry) const {
    return static_cast<double>(bytes_[entry.extent]);
  }

  void begin_step(int rank, std::uint32_t first) {
    if (first == outline_.start_of(rank + 1)) return;
    Rank& self = ranks_[rank];
    const std::span<const Entry> step = outline_.step_at(first);
    self.begin = first;
    self.end = first + step.size();
    double local_work = 0;
    for (const Entry& entry : step) {
      if (entry.action == Action::send) send(self, entry, leaves_host(rank, entry));
      if (!entry.is_message()) local_work += bytes_of(entry) * model_.local.per_byte(entry);
    }
    self.now += local_work;
  }

  void send(Rank& self, const Entry& half, bool is_remote) {
    const LogGP& link = is_remote ? model_.between : model_.inside;
    const double start = std::max(self.now, self.may_send[is_remote]);
    const double passage = bytes_of(half) * link.gap_per_byte;
    self.now = start + link.overhead;
    self.may_send[is_remote] = start + link.gap + passage;
    self.all_sent = std::max(self.all_sent, self.now + passage);
    first_byte_[half.other_half] = self.now + link.latency;
  }

  void end_step(int rank) {
    Rank& self = ranks_[rank];
    arrivals_.clear();
    for (std::uint32_t i = self.begin; i != self.end; ++i) {
      if (outline_.entries()[i].receives()) arrivals_.emplace_back(first_byte_[i], i);
    }
    if (arrivals_.size() > 1) std::sort(arrivals_.begin(), arrivals_.end());
    for (const auto& [first_byte, index] : arrivals_) {
      const Entry& half = outline_.entries()[index];
      receive(self, half, first_byte, leaves_host(rank, half));
    }
    self.now = std::max(self.now, self.all_sent);
    begin_step(rank, self.end);
  }

  void receive(Rank& self, const Entry& half, double first_byte, bool is_remote) const {
    const LogGP& link = is_remote ? model_.between : model_.inside;
    const double last_byte =
        std::max(first_byte, self.may_receive[is_remote]) + bytes_of(half) * link.gap_per_byte;
    self.may_receive[is_remote] = last_byte + link.gap;
    self.now = std::max(self.now, last_byte) + link.overhead + bytes_of(half) * model_.local.per_byte(half);
  }

  const Outline& outline_;
  const Model& model_;
  std::span<const int> hosts_;
  std::vector<std::uint64_t> bytes_;  ///< By extent.
  std::vector<Rank> ranks_;
  std::vector<double> first_byte_;  ///< By entry: when a receive's message starts to arrive.
  std::vector<std::pair<double, std::uint32_t>> arrivals_;
};

/// Each step is its messages and then one `calc`, which the next step's messages require.
void write_goal_rank(std::FILE* file, const Outline& outline, int rank, std::span<const std::uint64_t> bytes,
                     const LocalWork& local) {
  fmt::print(file, "\nrank {} {{\nstep0: calc 0\n", rank);
  int steps = 0;
  for (std::uint32_t next = outline.start_of(rank); next != outline.start_of(rank + 1); ++steps) {
    double work = 0;
    std::string requirements = fmt::format("step{} requires step{}\n", steps + 1, steps);
    for (const Entry& entry : outline.step_at(next)) {
      const std::uint32_t index = next++;
      const auto length = static_cast<double>(bytes[entry.extent]);
      work += length * local.per_byte(entry);
      if (entry.peer == rank && entry.receives()) work += length * local.copy;
      if (!entry.is_message() || entry.peer == rank) continue;
      // The tag is the send's place in its rank. LogGOPSim charges G for all bytes but one, so one must
      // exist.
      const std::uint32_t tag =
          entry.receives() ? entry.other_half - outline.start_of(entry.peer) : index - outline.start_of(rank);
      const std::uint32_t label = index - outline.start_of(rank);
      fmt::print(file, "m{0}: {1} {2}b {3} {4} tag {5}\nm{0} requires step{6}\n", label,
                 entry.receives() ? "recv" : "send", std::max<std::uint64_t>(bytes[entry.extent], 1),
                 entry.receives() ? "from" : "to", entry.peer, tag, steps);
      requirements += fmt::format("step{} requires m{}\n", steps + 1, label);
    }
    fmt::print(file, "step{}: calc {:.0f}\n{}", steps + 1, work, requirements);
  }
  fmt::print(file, "}}\n");
}

}  // namespace

double predict(const Outline& outline, const Ruler& ruler, const Model& model, std::span<const int> hosts) {
  return Prediction(outline, ruler, model, hosts).run();
}

void write_goal(std::FILE* file, const Outline& outline, const Ruler& ruler, const LocalWork& local) {
  const std::vector<std::uint64_t> bytes = ruler.bytes(outline);
  fmt::print(file, "num_ranks {}\n", outline.size());
  for (int rank = 0; rank < outline.size(); ++rank) write_goal_rank(file, outline, rank, bytes, local);
}

}  // namespace tutti::compiler
