// `tutti bench`: times schedules against each other on real ranks, and checks every result.
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "runtime/reduce/reduction.hpp"
#include "tools/command/bench/measure.hpp"
#include "tools/command/bench/mpi_library.hpp"
#include "tools/command/cli/call_options.hpp"
#include "tools/command/cli/commands.hpp"
#include "tools/command/cli/job_options.hpp"
#include "tools/command/cli/lineup.hpp"
#include "tools/command/cli/output_file.hpp"
#include "tools/command/cli/values.hpp"

namespace tutti::cli {
namespace {

using bench::Team;
using Source = Entrant::Source;

void print_now(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw runtime::system_failure("can't write the report", errno);
}

class BenchCommand final : public Command {
 public:
  [[nodiscard]] Description describe() const override {
    return {"bench", "Time schedules against each other on real ranks, and check every result",
            "tutti bench auto bcast/binomial bcast/chain:segments=4,16 -n 4 --bytes 8..1M --plot bcast.svg"};
  }

  void declare(ArgumentList& arguments) override {
    arguments.list(
        "SCHEDULE", words_,
        "Files, FILE:NAME or built-ins, each with :NAME=VALUE,... if you like; auto for the rules' "
        "choice; mpi, under mpirun, for the MPI library's own");
    job_.declare(arguments);
    arguments.text("--bytes", bytes_, "The sizes of one rank's row: a range that doubles, or a list");
    arguments.text("--iterations", iterations_,
                   "Timed calls for each size; by default fewer for longer rows");
    call_.declare(arguments);
    arguments.flag("--stable", stable_, "Keep the buffers registered, as tutti::allocate does");
    arguments.flag("--overlap", method_.overlap,
                   "Also report how much of a call the progress thread does while the rank sleeps");
    arguments.flag("--bare", bare_,
                   "Also report the time as a multiple of a bare cache-line exchange (2 local ranks)");
    arguments.text("--mpi-library", mpi_path_, "For mpi: the library's file; by default that of the mpirun");
    arguments.flag("--json", json_, "Print JSON");
    arguments.flag("--csv", csv_, "Print CSV");
    arguments.text("--plot", plot_, "Also draw the results into this SVG file");
  }

  int run() override {
    job_.parse();
    const int ranks = job_.local_ranks();
    if (bare_ && ranks != 2) throw UsageError("--bare needs -n 2");
    if (json_ && csv_) throw UsageError("give either --json or --csv");
    if (!iterations_.empty()) method_.calls = parse_integer("--iterations", iterations_, 1, 1'000'000'000);
    sizes_ = parse_byte_list("--bytes", bytes_);
    parse_entrants();
    spec_ = call_.parse(entrants_[0].kind, ranks == 0 ? max_group_size : ranks);
    spec_.stable = stable_;
    if (dsl::traits(spec_.kind).output == dsl::Rows::none) sizes_ = {0};
    if (wants_mpi()) check_mpi();
    // Local ranks inherit the proofs, so a fault is reported once.
    if (ranks != 0) check_job(placement_of(job_.local_group()), ranks, true);
    if (bare_) method_.bare_exchange.emplace();
    return bench::run_ranks(ranks, [this](int local_rank) { return run_rank(local_rank); });
  }

 private:
  void parse_entrants() {
    entrants_ = parse_lineup(words_, parse_parameters(call_.assignments));
    for (const Entrant& entrant : entrants_) {
      if (entrant.kind != entrants_[0].kind) {
        throw UsageError(fmt::format("{} and {} are of different kinds, so their times can't be compared",
                                     entrants_[0].name, entrant.name));
      }
      if (entrant.algorithm && !plot_.empty()) refuse_source("--plot", plot_, entrant.algorithm->definition);
    }
  }

  [[nodiscard]] bool wants_mpi() const {
    return std::ranges::count(entrants_, Source::mpi, &Entrant::source) != 0;
  }

  void check_mpi() const {
    if (job_.local_ranks() != 0 || (!bench::under_mpirun() && mpi_path_.empty()))
      throw UsageError("`mpi` needs the ranks of an MPI job: leave out -n, and start this with mpirun");
    if (method_.overlap)
      throw UsageError("--overlap measures Tutti's progress thread, so it can't take `mpi`");
    const std::string why = bench::why_mpi_lacks(spec_.problem(std::ranges::max(sizes_), 1), spec_.in_place);
    if (!why.empty()) throw UsageError(why);
  }

  /// Finds what can be found before anything is timed. Only a rank that `leads` speaks and writes.
  void check_job(const api::Placement& placement, int ranks_here, bool leads) {
    if (spec_.root >= placement.size)
      throw UsageError(fmt::format("--root is {}, but the job has {} ranks", spec_.root, placement.size));
    bench::require_memory(spec_.problem(std::ranges::max(sizes_), placement.size), ranks_here);
    if (leads && !plot_.empty()) {
      check_output("--plot", plot_);
      Draft(plot_).write({});
    }
    for (Entrant& entrant : entrants_) {
      if (!entrant.algorithm) continue;
      const auto proof = api::proof_of(*entrant.algorithm, placement, spec_.root);
      if (proof->refusal)
        throw Error(Cause::schedule,
                    fmt::format("{} is not for this group: {}", entrant.name, *proof->refusal));
      if (spec_.kind == Kind::allreduce && is_floating(spec_.type) && !proof->properties.uniform)
        admit_to_floats(entrant, leads);
    }
  }

  /// The benchmark's numbers are such that no order of combining them rounds, so its check still holds.
  static void admit_to_floats(Entrant& entrant, bool speaks) {
    api::Algorithm admitted = *entrant.algorithm;
    admitted.ranks_may_round_apart = true;
    entrant.algorithm = std::make_shared<const api::Algorithm>(std::move(admitted));
    if (speaks) {
      fmt::print(stderr, "tutti: note: {} is not uniform, so a program can use it only on integers\n",
                 entrant.name);
    }
  }

  int run_rank(int local_rank) {
    Context::Options options = job_.context_options(local_rank);
    if (method_.overlap) options.settings["TUTTI_PROGRESS_THREAD"] = "1";
    if (!wants_mpi()) return run_team(Team(options), nullptr);
    const std::unique_ptr<bench::MpiLibrary> mpi = bench::open_mpi_library(mpi_path_);
    options.on_idle = [&] { mpi->make_progress(); };
    const int status = run_team(Team(options, mpi->exchange()), mpi.get());
    mpi->finalize();
    return status;
  }

  int run_team(Team team, bench::MpiLibrary* mpi) {
    if (job_.local_ranks() == 0) check_job(team.placement(), team.ranks_here(), team.leads());
    bench::Results results{spec_, team.placement()};
    bench::Contestants contestants;
    for (const Entrant& entrant : entrants_) {
      results.names.push_back(entrant.name);
      contestants.push_back(mpi != nullptr && entrant.source == Source::mpi
                                ? mpi->make_contestant(spec_.in_place)
                                : bench::make_contestant(team, entrant.algorithm));
    }
    std::uint64_t wrong = 0;
    for (const std::uint64_t bytes : sizes_) {
      for (bench::Result& row : bench::measure(team, contestants, spec_, bytes, method_)) {
        wrong += row.wrong;
        results.rows.push_back(std::move(row));
        if (team.leads() && !json_ && !csv_) print_now(bench::table_lines(results));
      }
    }
    if (team.leads()) write_rest(results);
    if (team.leads() && wrong != 0) fmt::print(stderr, "tutti: error: {} elements were wrong\n", wrong);
    // No rank may end the job before the report is out.
    team.meet();
    return wrong == 0 ? 0 : 1;
  }

  void write_rest(const bench::Results& results) const {
    if (json_) print_now(bench::to_json(results));
    if (csv_) print_now(bench::to_csv(results));
    if (plot_.empty()) return;
    const Draft draft(plot_);
    draft.write(bench::to_svg(results));
    draft.commit();
  }

  std::vector<std::string> words_;
  std::string bytes_ = "8..16M";
  std::string iterations_;
  JobOptions job_;
  CallOptions call_;
  bool stable_ = false;
  bool bare_ = false;
  std::string mpi_path_;
  bool json_ = false;
  bool csv_ = false;
  std::string plot_;

  std::vector<Entrant> entrants_;
  std::vector<std::uint64_t> sizes_;
  bench::TrialSpec spec_;
  bench::Method method_;
};

}  // namespace

std::unique_ptr<Command> make_bench() { return std::make_unique<BenchCommand>(); }

}  // namespace tutti::cli
