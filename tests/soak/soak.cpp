// Usage: test_soak shm|tcp|verbs CALLS [SEED]
// Mixed calls on 8 processes with random delays: every schedule, counts that keep changing, and communicators
// that are made and freed. Checks every element, and that nothing grows.
#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <random>

#include "compiler/catalog/catalog.hpp"
#include "runtime/base/text.hpp"
#include "runtime/reduce/reduction.hpp"
#include "tests/support/calls.hpp"
#include "tests/support/usage.hpp"
#include "tools/command/launch/local_job.hpp"

namespace tutti::testing {
namespace {

constexpr int ranks = 8;
constexpr int variants_of_each_schedule = 3;
/// Bounded tables, such as that of recent signatures, fill and empty by less than this.
constexpr long slack_bytes = 512 << 10;

struct Usage {
  long heap_bytes = 0;
  long mapped_bytes = 0;
  long descriptors = open_descriptors();

  Usage() {
    std::ifstream{"/proc/self/statm"} >> mapped_bytes;
    // A large block may have a mapping of its own one time, and lie in the arena the next.
    const struct mallinfo2 heap = mallinfo2();
    heap_bytes = static_cast<long>(heap.uordblks + heap.hblkhd);
    mapped_bytes = mapped_bytes * getpagesize() - static_cast<long>(heap.arena + heap.hblkhd);
  }

  [[nodiscard]] std::string text() const {
    return fmt::format("heap {} KiB, other mappings {} KiB, {} descriptors", heap_bytes >> 10,
                       mapped_bytes >> 10, descriptors);
  }
};

/// Calls that the rules choose for, each with a new count, on communicators that come and go.
class Churn {
 public:
  /// It first makes every sort of call, so that the tables which only fill are full.
  Churn(Communicator& world, std::uint64_t seed)
      : world_(world), common_(seed), own_(seed + 1 + world.rank()) {
    for (int shape = 0; shape < shapes; ++shape) {
      Communicator group = make(shape);
      for (const Kind kind : kinds) {
        for (int bits = 0; bits <= most_count_bits; ++bits) {
          for (const bool in_place : {false, true}) call(group, kind, std::uint64_t{1} << bits, in_place);
        }
      }
    }
    for (int made = 0; made < 300; ++made) {
      Communicator group = make(made % shapes);
      for (int calls = 0; calls < 8; ++calls)
        call(group, kinds[common_() % kinds.size()], common_() % 8, false);
    }
  }

  void call() {
    std::optional<Communicator>& group = groups_[common_() % groups_.size()];
    if (!group || common_() % 16 == 0) replace(group);
    const Kind kind = kinds[common_() % kinds.size()];
    const auto bits = common_() % (common_() % 8 == 0 ? most_count_bits + 1 : 8);
    const std::uint64_t count = 1 + common_() % (std::uint64_t{1} << bits);
    call(*group, kind, count, common_() % 2 == 0);
  }

  void free_all() {
    groups_ = {};
    spent_.reset();
  }
  [[nodiscard]] int communicators_made() const { return made_; }

 private:
  static constexpr int shapes = 5;
  static constexpr int most_count_bits = 13;
  static constexpr std::array kinds{Kind::allreduce, Kind::bcast,          Kind::allgather,
                                    Kind::alltoall,  Kind::reduce_scatter, Kind::reduce};

  Communicator make(int shape) {
    ++made_;
    const int rank = world_.rank();
    switch (shape) {
      case 0: return world_.duplicate();
      case 1: return world_.duplicate().duplicate();
      case 2: return *world_.split(rank % 2);
      case 3: return *world_.split(rank < 3 ? 0 : 1, -rank);
      default: return world_.subgroup(std::array{rank & ~1, rank | 1}, std::to_string(made_));
    }
  }

  /// Freeing is local, so each rank picks its own moment.
  void replace(std::optional<Communicator>& group) {
    if (own_() % 2 == 0) spent_ = std::move(group);
    group = make(static_cast<int>(common_() % shapes));
  }

  void call(Communicator& group, Kind kind, std::uint64_t count, bool in_place) {
    bench::Workload workload({kind, Type::i32, Op::sum, count, group.size(), 0}, group.rank(), in_place,
                             false);
    workload.refill();
    own_() % 2 == 0 ? group.run(workload.call()) : group.start(workload.call()).wait();
    if (const std::size_t wrong = workload.count_wrong())
      throw std::runtime_error(fmt::format("{} wrong elements in {} of {} on {} ranks", wrong, name_of(kind),
                                           count, group.size()));
  }

  Communicator& world_;
  std::mt19937_64 common_;  ///< Draws the same on all ranks.
  std::mt19937_64 own_;
  std::array<std::optional<Communicator>, 4> groups_;
  std::optional<Communicator> spent_;
  int made_ = 0;
};

class Soak {
 public:
  Soak(Communicator& group, Churn& churn, std::uint64_t seed)
      : group_(group), churn_(churn), common_(seed), own_(seed + 1 + group.rank()) {
    for (const std::string& name : catalog::builtin_names()) {
      const dsl::Definition& definition = schedule(name);
      if (!applies(definition, group)) continue;
      for (int variant = 0; variant < variants_of_each_schedule; ++variant) {
        renew(calls_.emplace_back(Entry{&definition, draw_spec(definition)}));
        calls_.back().call->run();
      }
    }
  }

  void run(std::int64_t calls) {
    while (calls > 0) {
      if (common_() % 2 == 0) {
        dawdle();
        churn_.call();
        --calls;
        continue;
      }
      const std::size_t first = common_() % calls_.size();
      const auto batch = std::min<std::int64_t>(calls, common_() % 4 == 0 ? 1 + common_() % 6 : 1);
      if (common_() % 100 == 0) renew(calls_[first]);
      run_batch(first, static_cast<std::size_t>(batch));
      calls -= batch;
    }
  }

 private:
  struct Entry {
    const dsl::Definition* definition;
    CallSpec spec;
    std::unique_ptr<TestCall> call;
  };

  void renew(Entry& entry) { entry.call = std::make_unique<TestCall>(group_, *entry.definition, entry.spec); }

  /// Most are short, so that a million fit in minutes; a few go through every protocol for long messages.
  CallSpec draw_spec(const dsl::Definition& definition) {
    constexpr Type types[] = {Type::u8, Type::i32, Type::i64, Type::f32, Type::f64};
    constexpr Op operators[] = {Op::sum, Op::min, Op::max};
    const Type type = types[common_() % std::size(types)];
    const bool is_long = calls_.size() % 16 == 0;
    return {
        .count = is_long ? (20000 + common_() % 100000) / bytes_of(type) : common_() % (2U << common_() % 9),
        .type = type,
        .op = operators[common_() % std::size(operators)],
        .root = dsl::traits(definition.kind).rooted ? static_cast<int>(common_() % ranks) : 0,
        .in_place = common_() % 3 == 0,
        .persistent = common_() % 2 == 0};
  }

  /// Each rank decides for itself which calls block.
  void run_batch(std::size_t first, std::size_t count) {
    std::vector<TestCall*> started;
    for (std::size_t i = first; i < first + count; ++i) {
      TestCall& call = *calls_[i % calls_.size()].call;
      dawdle();
      if (own_() % 2 == 0) {
        call.run();
      } else {
        call.start();
        started.push_back(&call);
      }
    }
    std::shuffle(started.begin(), started.end(), own_);
    for (TestCall* call : started) {
      dawdle();
      call->request().test();
      call->finish();
    }
  }

  void dawdle() {
    if (own_() % 128 == 0) usleep(own_() % (own_() % 64 == 0 ? 20000 : 300));
  }

  Communicator& group_;
  Churn& churn_;
  std::mt19937_64 common_;  ///< Draws the same on all ranks.
  std::mt19937_64 own_;
  std::vector<Entry> calls_;
};

int run_rank(int rank, const char* transport, std::int64_t calls, std::uint64_t seed) {
  const Context context({.settings = {{"TUTTI_TRANSPORT", transport},
                                      {"TUTTI_TIMEOUT", "120"},
                                      {"TUTTI_PROGRESS_THREAD", rank % 4 == 3 ? "1" : "0"}}});
  Communicator group = Communicator::from_launcher(context);
  // A duplicate takes over the schedules that `use` has named so far, and this one gets none.
  Communicator for_churn = group.duplicate();
  Internals::set_engine_policy(group, api::Engines::Policy::interpreter_only);
  Churn churn(for_churn, ~seed);
  Soak soak(group, churn, seed);
  TestCall barrier(group, schedule("barrier/dissemination"), {});
  const auto usage_after = [&](std::int64_t more_calls) {
    soak.run(more_calls);
    churn.free_all();
    barrier.run();
    const Usage usage;
    barrier.run();
    return usage;
  };
  const Usage early = usage_after(calls / 10);
  const Usage late = usage_after(calls - calls / 10);
  const bool flat = late.descriptors == early.descriptors &&
                    late.heap_bytes <= early.heap_bytes + slack_bytes &&
                    late.mapped_bytes <= early.mapped_bytes + slack_bytes;
  fmt::print(
      "rank {}: {} calls over {} and {} communicators, no wrong element; after a tenth: {}; at the end: "
      "{}{}\n",
      rank, calls, transport, churn.communicators_made(), early.text(), late.text(),
      flat ? "" : "; THIS HAS GROWN");
  return flat ? 0 : 1;
}

}  // namespace
}  // namespace tutti::testing

int main(int argc, char** argv) {
  using namespace tutti;
  const auto calls = runtime::parse_integer(argc > 2 ? argv[2] : "");
  const auto seed = runtime::parse_integer(argc > 3 ? argv[3] : "1");
  if (!calls || !seed) {
    fmt::print(stderr, "Usage: test_soak shm|tcp|verbs CALLS [SEED]\n");
    return 2;
  }
  // With an arena for each thread, mappings would grow whenever a thread first allocates.
  mallopt(M_ARENA_MAX, 1);
  return launch::run_local_job(testing::ranks,
                               [&](int rank) { return testing::run_rank(rank, argv[1], *calls, *seed); });
}
