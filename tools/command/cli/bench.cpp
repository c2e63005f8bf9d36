// `tutti bench`: times a schedule on real ranks, and checks every result.
#include <fmt/format.h>

#include <algorithm>

#include "tools/command/bench/bare_exchange.hpp"
#include "tools/command/bench/report.hpp"
#include "tools/command/cli/call_options.hpp"
#include "tools/command/cli/commands.hpp"
#include "tools/command/cli/job_options.hpp"
#include "tools/command/cli/values.hpp"

namespace tutti::cli {
namespace {

using bench::Team;
using bench::Trial;

std::size_t default_iterations(const bench::Problem& problem) {
  const std::size_t bytes = bench::input_bytes(problem) + bench::output_bytes(problem);
  return std::clamp<std::size_t>((std::size_t{256} << 20) / problem.size / (bytes + 1), 5,
                                 4000 / std::min(problem.size, 40));
}

std::string transports_of(Team& team, const compiler::Program& program) {
  const compiler::Plan& plan = program.plan();
  const std::map<int, runtime::Transport> links = team.group().transports();
  std::vector<std::string_view> names;
  for (const auto transport : {runtime::Transport::shm, runtime::Transport::verbs, runtime::Transport::tcp}) {
    const auto uses_it = [&](int peer) { return links.contains(peer) && links.at(peer) == transport; };
    if (team.total(std::any_of(plan.peers.begin(), plan.peers.end(), uses_it) ? 1 : 0) != 0)
      names.push_back(runtime::name_of(transport));
  }
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, "+"));
}

class BenchCommand final : public Command {
 public:
  [[nodiscard]] Description describe() const override {
    return {"bench", "Time a schedule on real ranks, and check every result",
            "tutti bench allreduce/ring -n 4 --bytes 8..1M --type i32 --op max"};
  }

  void declare(Arguments& arguments) override {
    arguments.text("SCHEDULE", word_, "A file, FILE:NAME, or a built-in such as allreduce/ring");
    job_.declare(arguments);
    arguments.text("--bytes", bytes_, "The sizes of one rank's row: a range that doubles, or a list");
    arguments.text("--iterations", iterations_,
                   "Timed calls for each size; by default fewer for longer rows");
    call_.declare(arguments);
    arguments.flag("--overlap", overlap_,
                   "Also report how much of a call the progress thread does while the rank sleeps");
    arguments.flag("--bare", bare_,
                   "Also report the time as a multiple of a bare cache-line exchange (2 local ranks)");
    arguments.flag("--json", json_, "Print JSON");
  }

  int run() override {
    job_.parse(call_.hosts);
    const int ranks = job_.local_ranks();
    if (bare_ && ranks != 2) throw UsageError("--bare needs -n 2");
    sizes_ = parse_byte_list("--bytes", bytes_);
    if (!iterations_.empty()) calls_ = parse_integer("--iterations", iterations_, 1, 1'000'000'000);
    const dsl::Definition definition = find_schedule(word_);
    if (dsl::traits(definition.kind).output == dsl::Rows::none) sizes_ = {0};
    spec_ = call_.parse(definition, ranks == 0 ? max_group_size : ranks);

    spec_.engine = job_.choose_engine();
    // Local ranks inherit the proof, so a faulty schedule is reported once.
    if (ranks != 0) check_job({ranks, spec_.root, job_.hosts(), spec_.parameters}, ranks);
    if (bare_) exchange_.emplace();
    return bench::run_ranks(ranks, [this](int local_rank) { return run_rank(local_rank); });
  }

 private:
  void check_job(const compiler::Case& group, int ranks_here) {
    if (group.root >= group.size)
      throw UsageError(fmt::format("--root is {}, but the job has {} ranks", group.root, group.size));
    bench::require_memory(spec_.problem(*std::max_element(sizes_.begin(), sizes_.end()), group.size),
                          ranks_here);
    proof_ = bench::prove(*spec_.definition, group);
  }

  int run_rank(int local_rank) {
    runtime::Settings settings = job_.settings_of(local_rank);
    settings.progress_thread |= overlap_;
    Team team(settings);
    if (local_rank < 0) check_job(team.case_of(spec_.root, spec_.parameters), team.ranks_here());
    bench::Report report(spec_, proof_, json_);
    std::uint64_t wrong = 0;
    for (const std::uint64_t bytes : sizes_) {
      const bench::Row row = measure(team, bytes);
      wrong += row.wrong;
      if (team.leads()) report.add(row);
    }
    if (team.leads()) report.finish();
    if (team.leads() && wrong != 0) fmt::print(stderr, "tutti: error: {} elements were wrong\n", wrong);
    // No rank may end the job before the report is out.
    team.meet();
    return wrong == 0 ? 0 : 1;
  }

  bench::Row measure(Team& team, std::uint64_t bytes) {
    Trial trial(team, spec_, bytes);
    bench::Row row{.problem = trial.problem(),
                   .transport = transports_of(team, trial.program()),
                   .engine = trial.program().engine(),
                   .calls = calls_.value_or(default_iterations(trial.problem())),
                   .compile_seconds = trial.compile_seconds(),
                   .code_source = trial.code_source()};
    row.traffic_calls = std::min(row.calls, trial.longest_batch());
    trial.time_batch(row.traffic_calls);
    std::vector<double> times;
    std::vector<double> ratios;
    for (std::size_t done = 0; done < row.calls; done += row.traffic_calls) {
      const std::size_t calls = std::min(row.calls - done, row.traffic_calls);
      times.push_back(trial.time_batch(calls));
      if (calls == row.traffic_calls) row.traffic = trial.batch_traffic();
      if (exchange_) ratios.push_back(times.back() / exchange_->time_batch(team, calls));
    }
    row.seconds = bench::median(times);
    if (exchange_) row.over_bare = bench::median(ratios);
    if (overlap_) row.overlap = measure_overlap(trial, std::min<std::size_t>(row.calls, 50));
    row.wrong = team.total(trial.wrong_elements());
    return row;
  }

  /// The share of a blocking call's time that a rank is spared if it sleeps that long between start and wait.
  static double measure_overlap(Trial& trial, std::size_t pairs) {
    std::vector<double> shares;
    while (shares.size() < pairs) {
      const double blocking = trial.time_batch(1);
      shares.push_back(std::max(0.0, 1 - trial.time_around_sleep(blocking) / blocking));
    }
    return bench::median(shares);
  }

  std::string word_;
  std::string bytes_ = "8..16M";
  std::string iterations_;
  JobOptions job_;
  CallOptions call_;
  bool overlap_ = false;
  bool bare_ = false;
  bool json_ = false;

  std::vector<std::uint64_t> sizes_;
  std::optional<std::size_t> calls_;
  bench::TrialSpec spec_;
  std::string proof_;
  std::optional<bench::BareExchange> exchange_;
};

}  // namespace

std::unique_ptr<Command> make_bench() { return std::make_unique<BenchCommand>(); }

}  // namespace tutti::cli
