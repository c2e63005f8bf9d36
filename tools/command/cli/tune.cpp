// `tutti tune`: times the schedules that apply to a group, and writes rules that choose the fastest.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "compiler/catalog/catalog.hpp"
#include "tools/command/cli/commands.hpp"
#include "tools/command/cli/job_options.hpp"
#include "tools/command/cli/model_options.hpp"
#include "tools/command/cli/output_file.hpp"
#include "tools/command/cli/sweep.hpp"
#include "tools/command/cli/values.hpp"
#include "tools/command/tune/contest.hpp"
#include "tools/command/tune/modelled.hpp"

namespace tutti::cli {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> split_list(const std::string& text) {
  const std::vector<std::string_view> items = api::split_outside_brackets(text);
  if (items.empty()) throw UsageError(fmt::format("`{}` is an empty list", text));
  return {items.begin(), items.end()};
}

class TuneCommand final : public Command {
 public:
  [[nodiscard]] Description describe() const override {
    return {"tune", "Time or model the schedules, and write rules that choose the fastest",
            "tutti tune -n 8 -o tuned.toml --kinds allreduce,bcast my.tutti"};
  }

  void declare(ArgumentList& arguments) override {
    arguments.list("[FILE]", files_, "Schedules of your own, to time beside the built-in ones");
    arguments.text("-o,--output", output_,
                   "The rules file, for TUTTI_RULES; its rules for other kinds and groups are kept");
    job_.declare(arguments);
    arguments.text("--kinds", kinds_text_, "The collectives to tune, with commas between; by default all");
    arguments.text("--bytes", bytes_, "The sizes of one rank's row: a range that doubles, or a list");
    arguments.list("--try", tries_, "The values to try for a parameter, as NAME=VALUE,VALUE");
    arguments.text("--rounds", rounds_, "Timed batches of each schedule and size, taken in turn");
    arguments.flag("--verbose", contest_.verbose, "Also print how the losers did");
    arguments.flag("--model", by_model_,
                   "Run nothing, and take the times from the cost model and the options below");
    model_.declare(arguments);
  }

  int run() override {
    if (!by_model_ && to_text(model_.parse()) != to_text(compiler::Model{}))
      throw UsageError("the options that describe a machine's speeds need --model");
    if (!by_model_) job_.parse();
    parse_kinds();
    contest_.sizes = parse_byte_list("--bytes", bytes_);
    std::ranges::sort(contest_.sizes);
    contest_.sizes.erase(std::ranges::unique(contest_.sizes).begin(), contest_.sizes.end());
    contest_.rounds = static_cast<int>(parse_integer("--rounds", rounds_, 1, 10'000));
    take_values_from_words();
    gather_entries();
    parse_values();
    if (by_model_) return run_model();
    if (job_.local_ranks() != 0) old_rules();
    return bench::run_ranks(job_.local_ranks(), [this](int local_rank) { return run_rank(local_rank); });
  }

 private:
  void parse_kinds() {
    if (kinds_text_.empty()) {
      for (std::size_t i = 0; i < dsl::kind_traits.size(); ++i) kinds_.insert(static_cast<dsl::Kind>(i));
      return;
    }
    for (const std::string& name : split_list(kinds_text_)) kinds_.insert(parse_kind("--kinds", name));
  }

  /// FILE:NAME=VALUES is short for FILE and --try NAME=VALUES.
  void take_values_from_words() {
    for (std::string& word : files_) {
      std::string_view schedule = word;
      for (const auto& [name, values] : api::take_parameters(schedule))
        tries_.push_back(fmt::format("{}={}", name, values));
      word = std::string{schedule};
    }
  }

  /// A user's file is named relative to the rules file, so that the two can move together.
  void gather_entries() {
    for (const std::string& name : catalog::builtin_names()) {
      const dsl::Definition definition = catalog::builtin(name);
      if (kinds_.contains(definition.kind)) entries_.push_back({name, definition});
    }
    for (const std::string& word : files_) {
      if (std::ranges::count(catalog::builtin_names(), word) != 0) continue;
      const std::size_t before = entries_.size();
      for (const dsl::Definition& definition : find_schedules(word)) {
        if (!kinds_.contains(definition.kind)) continue;
        const fs::path file = fs::relative(definition.sources[0]->name, fs::absolute(output_).parent_path());
        entries_.push_back(
            {fmt::format("{}:{}", file.string(), catalog::full_name(definition)), definition, true});
      }
      if (entries_.size() == before)
        throw UsageError(fmt::format("{} defines no schedule of the kinds that are being tuned", word));
    }
  }

  void parse_values() {
    const compiler::Parameters lists = parse_parameters(tries_, "--try");
    std::vector<dsl::Definition> definitions;
    definitions.reserve(entries_.size());
    for (const tune::Entry& entry : entries_) definitions.push_back(entry.definition);
    refuse_unknown_parameters(lists, definitions, "--try");
    for (const auto& [name, list] : lists) values_[name] = split_list(list);
  }

  /// Also makes sure, before anything is timed, that the file can be written.
  api::Rules old_rules() const {
    check_output("--output", output_);
    Draft(output_).write({});
    return fs::exists(output_) && !fs::is_empty(output_) ? api::load_rules(output_) : api::Rules{};
  }

  void write(const api::Rules& fresh, const api::Rules& old) const {
    const Draft draft(output_);
    draft.write(
        api::to_toml(tune::merge(fresh, old), "Written by tutti tune, which keeps rules but not comments."));
    draft.commit();
    fmt::print("# wrote {}; set TUTTI_RULES to its path to use it\n", output_);
    std::fflush(stdout);
  }

  [[nodiscard]] int run_model() {
    const tune::Simulation simulation{job_.described_group(), model_.parse(), contest_.sizes,
                                      contest_.verbose};
    const api::Rules old = old_rules();
    fmt::print("# {} ranks, predicted with {}\n# Each winner, and its speed over the built-in choice\n",
               simulation.machine.size, to_text(simulation.model));
    api::Rules fresh;
    for (const dsl::Kind kind : kinds_) {
      const api::Rules rules = tune::choose_by_model(simulation, kind, entries_, values_);
      fresh.insert(fresh.end(), rules.begin(), rules.end());
    }
    write(fresh, old);
    return 0;
  }

  int run_rank(int local_rank) const {
    bench::Team team(job_.context_options(local_rank));
    const api::Rules old = team.leads() ? old_rules() : api::Rules{};
    if (team.leads()) {
      fmt::print(
          "# {} ranks; each winner's speed over the built-in choice, and how many different schedules ran\n",
          team.size());
    }
    api::Rules fresh;
    for (const dsl::Kind kind : kinds_) {
      const api::Rules rules =
          tune::hold(contest_, kind, tune::candidates_for(kind, entries_, values_, team), team);
      fresh.insert(fresh.end(), rules.begin(), rules.end());
    }
    if (team.leads()) write(fresh, old);
    team.meet();
    return 0;
  }

  std::vector<std::string> files_;
  std::string output_ = "tutti-rules.toml";
  JobOptions job_;
  bool by_model_ = false;
  ModelOptions model_;
  std::string kinds_text_;
  std::string bytes_ = "8,128,2K,32K,512K,2M";
  std::vector<std::string> tries_;
  std::string rounds_ = "15";

  std::set<dsl::Kind> kinds_;
  tune::Contest contest_;
  std::vector<tune::Entry> entries_;
  tune::Values values_;
};

}  // namespace

std::unique_ptr<Command> make_tune() { return std::make_unique<TuneCommand>(); }

}  // namespace tutti::cli
