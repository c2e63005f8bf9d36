// `tutti cost`: counts what schedules do, and predicts how long they take.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compiler/cost/goal.hpp"
#include "compiler/verify/fault.hpp"
#include "compiler/verify/meter.hpp"
#include "runtime/base/text.hpp"
#include "runtime/reduce/reduction.hpp"
#include "runtime/select/select.hpp"
#include "runtime/transport/short_bytes.hpp"
#include "tools/command/cli/call_options.hpp"
#include "tools/command/cli/commands.hpp"
#include "tools/command/cli/cost_report.hpp"
#include "tools/command/cli/lineup.hpp"
#include "tools/command/cli/model_options.hpp"
#include "tools/command/cli/output_file.hpp"
#include "tools/command/cli/placement_options.hpp"
#include "tools/command/cli/task_counts.hpp"
#include "tools/command/cli/values.hpp"

namespace tutti::cli {
namespace {

constexpr std::size_t most_panels = 12;

class Cost final : public Command {
 public:
  [[nodiscard]] Description describe() const override {
    return {"cost", "Count the rounds and bytes of schedules, and predict their times",
            "tutti cost allreduce/recursive_doubling allreduce/rabenseifner --ranks 64,4096 --bytes 8..1M"};
  }

  void declare(ArgumentList& arguments) override {
    arguments.list(
        "SCHEDULE", words_,
        "Files, FILE:NAME or built-ins, each with :NAME=VALUE,... if you like; auto for the rules' choice");
    arguments.text("-n,--ranks", ranks_,
                   "Group sizes, such as 2..8,65536 (default: 16, or that of the placement)");
    arguments.text("--bytes", bytes_, "One rank's count in bytes, such as 8..1M (default: 8,1K,32K,1M)");
    arguments.text("--type", type_, "The elements of a reduction, which its pieces never cut");
    arguments.text("--atomic-bytes", atomic_bytes_, "For counting tasks: the most that one atomic covers");
    arguments.list("--set", settings_, "NAME=VALUE: set a parameter in each schedule that has it");
    arguments.text("--root", root_, "The root");
    placement_.declare(arguments, "a host for each rank");
    model_.declare(arguments);
    arguments.text("--goal", goal_, "Write the one call asked for to this file, for LogGOPSim");
    arguments.flag("--json", json_, "Print JSON");
    arguments.text("--plot", plot_,
                   "Also draw the predicted times into this SVG file, a panel for each group size");
  }

  int run() override {
    CostReport report{.model = model_.parse()};
    const std::vector<int> sizes = parse_sizes();
    entrants_ = parse_lineup(words_, parse_parameters(settings_));
    for (const Entrant& entrant : entrants_) {
      check_entrant(entrant);
      report.names.push_back(entrant.name);
      report.kinds.push_back(entrant.kind);
    }
    report.bytes = parse_byte_counts();
    if (!plot_.empty()) check_output("--plot", plot_);
    if (!plot_.empty() && sizes.size() > most_panels)
      throw UsageError(fmt::format("--plot draws at most {} group sizes", most_panels));
    const auto root = static_cast<int>(parse_integer("--root", root_, 0, sizes.front() - 1));
    if (!goal_.empty() && entrants_.size() * sizes.size() * report.bytes.size() != 1)
      throw UsageError("--goal takes one call: give one schedule, one size in --ranks and one in --bytes");
    if (goal_ == "-" && json_) throw UsageError("--goal - and --json can't both have standard output");

    for (const int size : sizes) {
      compiler::Case group = place(size);
      group.root = root;
      add_group(report, group);
    }
    if (json_) {
      print_json(report);
    } else if (goal_ != "-") {
      print_tables(report);
    }
    if (!plot_.empty()) {
      const Draft draft(plot_);
      draft.write(to_svg(report));
      draft.commit();
    }
    return report.is_ok() ? 0 : 1;
  }

 private:
  [[nodiscard]] std::vector<int> parse_sizes() const {
    std::vector<int> sizes = parse_ranks(placement_.ranks_or(ranks_, "16"), std::numeric_limits<int>::max());
    for (const int size : sizes) placement_.check_size(size);
    return sizes;
  }

  /// Ascending, each once.
  [[nodiscard]] std::vector<std::uint64_t> parse_byte_counts() const {
    const bool has_data = std::ranges::any_of(entrants_, [](const Entrant& entrant) {
      return dsl::traits(entrant.kind).output != dsl::Rows::none;
    });
    const char* usual = has_data ? "8,1K,32K,1M" : "0";
    const std::vector<std::uint64_t> listed = parse_byte_list("--bytes", bytes_.empty() ? usual : bytes_);
    const std::set<std::uint64_t> sorted(listed.begin(), listed.end());
    return {sorted.begin(), sorted.end()};
  }

  void check_entrant(const Entrant& entrant) const {
    if (entrant.source == Entrant::Source::mpi)
      throw UsageError("what an MPI library does is not known, so only `tutti bench` takes `mpi`");
    for (const auto& [option, path] : {std::pair{"--goal", goal_}, std::pair{"--plot", plot_}})
      refuse_source(option, path, entrant.algorithm ? entrant.algorithm->definition : dsl::Definition{});
  }

  /// A group that is sure to be over the limit needs no hosts.
  [[nodiscard]] compiler::Case place(int size) const {
    if (size > compiler::Meter::max_ranks) return {size};
    if (placement_.given()) return placement_.place(size);
    return {.size = size, .hosts = compiler::RegularMachine{.per_host = 1}.hosts(size)};
  }

  void add_group(CostReport& report, const compiler::Case& group) const {
    CostReport::Group result{group.size, static_cast<int>(compiler::HostNumbers(group.hosts).sizes.size())};
    for (const Entrant& entrant : entrants_) {
      try {
        result.cells.push_back(entrant.algorithm ? cost(report, *entrant.algorithm, group, report.bytes)
                                                 : cost_of_rules(report, entrant.kind, group));
      } catch (const dsl::Error& error) {
        result.cells.push_back({.error = error.what()});
        const auto failed = [&](const CostReport::Group& earlier) {
          return !earlier.cells[result.cells.size() - 1].error.empty();
        };
        // The smallest group that fails says it best.
        if (std::ranges::none_of(report.groups, failed)) std::fputs(error.what(), stderr);
      } catch (const std::invalid_argument& error) {
        throw UsageError(error.what());
      }
    }
    report.groups.push_back(std::move(result));
  }

  /// Each run of sizes for which the rules choose alike is one survey, and a note names its schedule.
  [[nodiscard]] CostReport::Cell cost_of_rules(const CostReport& report, dsl::Kind kind,
                                               const compiler::Case& group) const {
    const api::Selector selector(runtime::Settings::from_environment());
    api::Placement placement = placement_of(group);
    if (compiler::HostNumbers(group.hosts).sizes.size() == 1) placement.hosts.clear();
    const auto choose = [&](std::uint64_t bytes) {
      const api::Query query{
          .kind = kind,
          .root = dsl::traits(kind).rooted ? group.root : 0,
          .bytes = bytes,
          .needs = {.uniform = kind == dsl::Kind::allreduce && is_floating(parse_type(type_))}};
      return selector.select(query, placement).algorithm;
    };
    CostReport::Cell whole;
    for (auto first = report.bytes.begin(); first != report.bytes.end();) {
      const api::SharedAlgorithm chosen = choose(*first);
      const auto end = std::find_if(first, report.bytes.end(), [&](std::uint64_t bytes) {
        return choose(bytes)->identity != chosen->identity;
      });
      const CostReport::Cell part = cost(report, *chosen, group, {first, end});
      whole.calls.insert(whole.calls.end(), part.calls.begin(), part.calls.end());
      whole.notes.push_back(fmt::format("on {}, from {} bytes it is {}{}{}",
                                        compiler::counted(group.size, "rank"), *first, chosen->name,
                                        chosen->parameter_text.empty() ? "" : " ", chosen->parameter_text));
      whole.notes.insert(whole.notes.end(), part.notes.begin(), part.notes.end());
      first = end;
    }
    return whole;
  }

  [[nodiscard]] CostReport::Cell cost(const CostReport& report, const api::Algorithm& algorithm,
                                      const compiler::Case& group,
                                      const std::vector<std::uint64_t>& sizes) const {
    const dsl::Definition& definition = algorithm.definition;
    const dsl::KindTraits& kind = dsl::traits(definition.kind);
    const std::uint64_t element = runtime::bytes_of(parse_type(type_));
    compiler::Case own = group;
    if (!kind.rooted) own.root = 0;
    own.parameters = algorithm.parameters;
    const auto outcome = compiler::survey(definition, own);
    if (const auto* refusal = std::get_if<compiler::Refusal>(&outcome))
      return {
          .notes = {fmt::format("not for {}: {}", compiler::counted(group.size, "rank"), refusal->message)}};
    const auto& survey = std::get<compiler::Survey>(outcome);
    CostReport::Cell cell{.notes = survey.caveats};
    const std::uint64_t unit = kind.reduces ? element : 1;
    const TaskCounter tasks(definition, own, survey.outline);
    const std::uint64_t atomic_elements = parse_atomic_elements(atomic_bytes_, unit);
    for (const std::uint64_t bytes : sizes) {
      const compiler::Ruler ruler{survey.outline.pieces(), (bytes + unit - 1) / unit, unit};
      cell.calls.push_back(
          {count_call(survey, ruler, runtime::verbs_lengths(runtime::Settings::from_environment())),
           count_traffic(survey.outline, ruler, group.hosts),
           count_trips(survey.outline, ruler, report.model.stable_memory, group.hosts),
           predict(survey.outline, ruler, report.model, group.hosts),
           tasks.count(ruler, atomic_elements, kind.reduces && is_floating(parse_type(type_)))});
      if (goal_.empty()) continue;
      write_output(goal_,
                   [&](std::FILE* file) { write_goal(file, survey.outline, ruler, report.model.local); });
    }
    return cell;
  }

  std::vector<std::string> words_;
  std::string ranks_;
  std::string bytes_;
  std::string type_ = "f32";
  std::string atomic_bytes_{default_atomic_bytes};
  std::vector<std::string> settings_;
  std::string root_ = "0";
  PlacementOptions placement_;
  ModelOptions model_;
  std::string goal_;
  bool json_ = false;
  std::string plot_;
  std::vector<Entrant> entrants_;
};

}  // namespace

std::unique_ptr<Command> make_cost() { return std::make_unique<Cost>(); }

}  // namespace tutti::cli
