// Runs a small job again and again, each time with one system call of one rank failing or stalling. It runs
// under tests/cluster/isolated.sh.
//
//   test_faults --test-suite=sample [--rand-seed=N]   some hundred runs, drawn from all
//   test_faults --test-suite=whole [--rand-seed=N]    all; --subcase="hosts rank 1" takes a ninth
#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <random>

#include "tests/faults/injector.hpp"
#include "tests/support/processes.hpp"
#include "tests/support/usage.hpp"

/// There if the program is linked with AddressSanitizer.
extern "C" [[gnu::weak, gnu::visibility("default")]] int __lsan_do_recoverable_leak_check();

namespace tutti::testing {
namespace {

constexpr int ranks = 3;
/// A call that is made more often than this in one phase is being polled.
constexpr int most_turns = 48;

/// The first two start under `tutti run`. The last meets at MASTER_ADDR, with ranks 0 and 1 on one host.
enum class Setting : std::uint8_t { shm, tcp, hosts };
constexpr std::array setting_names{"shm", "tcp", "hosts"};

long threads() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

void make_calls(std::unique_ptr<Communicator>& world) {
  enter(Phase::joining);
  world = join_job();
  enter(Phase::linking);
  TestCall(*world, schedule("alltoall/direct"), {.count = 3}).run();
  Communicator copy = world->duplicate();
  TestCall(copy, schedule("allgather/ring"), {.count = 20'000}).run();
  world->barrier();
}

/// Prints nothing if all went well.
void live_one_life() {
  const long descriptors_before = open_descriptors();
  const long mappings_before = shared_mappings();
  std::unique_ptr<Communicator> world;
  const std::string error = error_of([&] { make_calls(world); });
  enter(Phase::ending);
  world.reset();
  enter(Phase::off);
  if (!error.empty()) fmt::print("failed: {}\n", error);
  await([] { return threads() == 1; });
  if (open_descriptors() != descriptors_before) fmt::print("LEAKED a descriptor\n");
  if (shared_mappings() != mappings_before) fmt::print("LEAKED a mapping\n");
  if (__lsan_do_recoverable_leak_check != nullptr && __lsan_do_recoverable_leak_check() != 0)
    fmt::print("LEAKED memory\n");
}

class Trials {
 public:
  Trials(Setting setting, int victim, const Network& network)
      : setting_(setting), victim_(victim), network_(network) {}

  /// Every fault for every call that the victim makes in a run with none.
  std::vector<Injection> all_injections(std::mt19937& random) {
    expect_silence(run({}));
    std::vector<Injection> all;
    for (const Phase phase : {Phase::joining, Phase::linking, Phase::ending}) {
      for (std::size_t call = 0; call < system_calls().size(); ++call) {
        const int turns = std::min<int>(census_->calls[static_cast<std::size_t>(phase)][call], most_turns);
        for (const Fault fault : system_calls()[call].faults()) {
          for (int turn = 0; turn < turns; ++turn) {
            const int times =
                fault == Fault::reset || fault == Fault::stall ? 1 : 1 + static_cast<int>(random() % 3);
            all.push_back({phase, call, turn, times, fault, static_cast<std::uint32_t>(random())});
          }
        }
      }
    }
    return all;
  }

  void try_each(std::span<const Injection> injections) {
    int struck = 0;
    int failed = 0;
    for (const Injection& injection : injections) {
      const Outputs outputs = run(injection);
      struck += census_->faults != 0 ? 1 : 0;
      failed += outputs != Outputs(ranks) ? 1 : 0;
      bool is_right = true;
      for (int rank = 0; rank < ranks; ++rank) is_right &= is_allowed(injection, rank, outputs[rank]);
      CHECK_MESSAGE(is_right,
                    fmt::format("{}: {}\n{}", name(), injection.text(), fmt::join(outputs, "--\n")));
    }
    MESSAGE(fmt::format("{}: {} runs; the fault struck in {}, and {} ended in an error", name(),
                        injections.size(), struck, failed));
    // Threads take turns differently each time, so a run may not come to the call.
    CHECK(struck > std::ssize(injections) / 8);
  }

  [[nodiscard]] std::string name() const {
    return fmt::format("{} rank {}", setting_names.at(static_cast<std::size_t>(setting_)), victim_);
  }

 private:
  Outputs run(const Injection& injection) {
    new (census_) Census;
    const auto body = [&](int rank) {
      if (setting_ == Setting::hosts) network_.enter(rank / 2);
      static Census unwatched;
      rank == victim_ ? inject(injection, *census_) : inject({}, unwatched);
      // A rank that is still there by then has missed its deadline.
      alarm(60);
      live_one_life();
    };
    const Variables variables{{"TUTTI_TRANSPORT", setting_ == Setting::tcp ? "tcp" : "shm,tcp"},
                              {"TUTTI_ENGINE", "interpreter"},
                              {"TUTTI_TIMEOUT", "20"},
                              {"TUTTI_LOG", "off"}};
    return setting_ == Setting::hosts ? run_each(job_at("10.9.0.1", ranks, variables), body)
                                      : run_local(ranks, variables, body);
  }

  /// Only a lack of memory or threads, or a connection that breaks, may fail a job. Every rank that it fails
  /// must name that cause, and none may get as far as a time-out.
  [[nodiscard]] bool is_allowed(const Injection& injection, int rank, const std::string& output) const {
    if (output.empty()) return true;
    const auto has = [&](std::string_view text) { return output.find(text) != std::string::npos; };
    if (!output.starts_with("failed: ") || has("LEAKED") || has("error: ") || has("signal ") ||
        has("timed out"))
      return false;
    if (injection.fault != Fault::reset)
      return system_calls()[injection.call].sort == SystemCall::Sort::allocates &&
             has(std::strerror(injection.error()));
    // The socket to `tutti run` can't be made again, so a rank that loses it has no way to tell the others
    // why.
    const bool is_cut_off =
        setting_ != Setting::hosts && injection.phase == Phase::joining && rank != victim_;
    return has(std::strerror(ECONNRESET)) || has(std::strerror(EPIPE)) ||
           (is_cut_off && has(fmt::format("rank {} ", victim_)));
  }

  Setting setting_;
  int victim_;
  const Network& network_;
  runtime::Mapping memory_{runtime::make_shared_file(sizeof(Census)), sizeof(Census)};
  Census* census_ = reinterpret_cast<Census*>(memory_.data());
};

void try_faults(std::size_t most_runs) {
  const Network network(2);
  for (const Setting setting : {Setting::shm, Setting::tcp, Setting::hosts}) {
    for (int victim = 0; victim < ranks; ++victim) {
      Trials trials(setting, victim, network);
      SUBCASE(trials.name().c_str()) {
        std::mt19937 random(doctest::getContextOptions()->rand_seed * 16 + static_cast<int>(setting) * ranks +
                            victim);
        std::vector<Injection> injections = trials.all_injections(random);
        std::ranges::shuffle(injections, random);
        trials.try_each(std::span{injections}.first(std::min(most_runs, injections.size())));
      }
    }
  }
}

TEST_CASE("a sample of faults ends in the right result or a clear error" * doctest::test_suite("sample")) {
  try_faults(__lsan_do_recoverable_leak_check != nullptr ? 6 : 30);
}

TEST_CASE("every fault ends in the right result or a clear error" * doctest::test_suite("whole")) {
  try_faults(SIZE_MAX);
}

}  // namespace
}  // namespace tutti::testing
