// `tutti check`: proves schedules right, or says why they are wrong.
#include <fmt/core.h>

#include <cstdio>
#include <deque>
#include <nlohmann/json.hpp>

#include "compiler/backends/tasks/proof.hpp"
#include "compiler/catalog/catalog.hpp"
#include "compiler/verify/fault.hpp"
#include "compiler/verify/placements.hpp"
#include "compiler/verify/verify.hpp"
#include "dsl/module.hpp"
#include "tools/command/cli/commands.hpp"
#include "tools/command/cli/sweep.hpp"
#include "tools/command/cli/values.hpp"
#include "tools/command/cli/variants.hpp"

namespace tutti::cli {
namespace {

using Json = nlohmann::ordered_json;
using compiler::Verdict;

/// What came of one schedule, or of a file that yields none.
struct Outcome {
  std::string word;
  const dsl::Definition* definition = nullptr;
  Verdict verdict;
  const Variant* variant = nullptr;  ///< It holds the definition.
  bool is_clean_library = false;     ///< A file with only functions and patterns, and no fault in them.
  std::vector<int> task_sizes;       ///< Those at which task lists were proved too.

  [[nodiscard]] bool is_ok() const { return is_clean_library || verdict.sound(); }
};

/// Whether a file that loads holds more than comments.
bool defines_something(const std::string& path) {
  bool in_comment = false;
  for (const char c : dsl::read_text(path)) {
    in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
    if (!in_comment && c >= 'a' && c <= 'z') return true;
  }
  return false;
}

void prove_task_lists(Outcome& outcome, const std::vector<compiler::Case>& cases) {
  compiler::TaskSweep sweep = compiler::prove_tasks(*outcome.definition, cases);
  outcome.verdict.failure = std::move(sweep.failure);
  for (const int size : outcome.verdict.sizes) {
    if (!sweep.too_large_from || size < *sweep.too_large_from) outcome.task_sizes.push_back(size);
  }
}

/// Those that apply to the kind, with their names.
std::vector<std::pair<const char*, bool>> properties_of(const Outcome& outcome) {
  const compiler::Properties applies = compiler::applicable_properties(outcome.definition->kind);
  const compiler::Properties& held = outcome.verdict.properties;
  std::vector<std::pair<const char*, bool>> properties;
  if (applies.ordered) properties.emplace_back("ordered", held.ordered);
  if (applies.uniform) properties.emplace_back("uniform", held.uniform);
  if (applies.uneven) properties.emplace_back("uneven", held.uneven);
  return properties;
}

void print_text(const Outcome& outcome) {
  const Verdict& verdict = outcome.verdict;
  const std::string name = outcome.definition != nullptr ? outcome.variant->name : outcome.word;
  std::fflush(stdout);
  if (verdict.failure) {
    fmt::print(stderr, "{}{}: failed\n", dsl::render(verdict.failure->diagnostic), name);
  } else if (outcome.is_clean_library) {
    fmt::print("{}: no schedules to prove; its functions and patterns have no syntax or name errors\n", name);
  } else if (!verdict.sound()) {
    fmt::print(stderr, "{}: failed, because nothing was tried: {}\n", name, why_untried(verdict));
  } else {
    fmt::print("{}: ok", name);
    for (const auto& [property, held] : properties_of(outcome))
      fmt::print(" {}={}", property, held ? "yes" : "no");
    fmt::print(" ({}; {}", verdict.note, compiler::counted(verdict.cases, "case"));
    if (outcome.task_sizes != verdict.sizes) {
      fmt::print("; task lists too large to prove from {} ranks on",
                 verdict.sizes[outcome.task_sizes.size()]);
    }
    if (verdict.refusal && !verdict.refused_sizes.empty()) {
      fmt::print("; skipped {}: {}", compiler::as_ranges(verdict.refused_sizes), verdict.refusal->message);
    }
    if (!verdict.placements.empty())
      fmt::print("; placements: {}", compiler::placements_text(verdict.placements));
    if (!verdict.refused_placements.empty())
      fmt::print("; refused: {}", compiler::placements_text(verdict.refused_placements));
    fmt::print(")\n");
  }
}

Json to_json(const dsl::Remark& remark) {
  return {{"file", remark.file},
          {"line", remark.line},
          {"column", remark.column},
          {"source_line", remark.source_line},
          {"message", remark.message}};
}

Json to_json(const compiler::Contribution& contribution) {
  return {{"rank", contribution.rank}, {"block", contribution.block}, {"times", contribution.times}};
}

Json to_json(const compiler::Wait& wait) {
  const char* receipt = wait.action == compiler::Action::reduce ? "reduce" : "recv";
  Json json{{"rank", wait.rank},
            {"step", wait.step + 1},
            {"action", wait.action == compiler::Action::send ? "send" : receipt},
            {"peer", wait.peer}};
  json.update(to_json(wait.remark));
  return json;
}

template <typename Item>
Json to_json(const std::vector<Item>& items) {
  Json json = Json::array();
  for (const Item& item : items) json.push_back(to_json(item));
  return json;
}

Json to_json(const compiler::WrongResult& wrong) {
  return {{"rank", wrong.rank},
          {"block", wrong.block ? Json(*wrong.block) : Json()},
          {"missing", to_json(wrong.missing)},
          {"doubled", to_json(wrong.doubled)},
          {"foreign", to_json(wrong.foreign)}};
}

Json to_json(const compiler::Failure& failure, const dsl::Definition* definition) {
  Json json{{"code", dsl::code_name(failure.diagnostic.code)}};
  json.update(to_json(failure.diagnostic.remark));
  json["notes"] = to_json(failure.diagnostic.notes);
  if (definition == nullptr) return json;
  json["size"] = failure.group.size;
  if (dsl::traits(definition->kind).rooted) json["root"] = failure.group.root;
  if (!failure.group.hosts.empty()) json["hosts"] = failure.group.hosts;
  const auto add_level = [&](const char* name, const std::vector<int>& places) {
    if (!places.empty()) json[name] = places;
  };
  add_level("switches", failure.group.levels.switches);
  add_level("sockets", failure.group.levels.sockets);
  add_level("numa_nodes", failure.group.levels.numa_nodes);
  add_level("caches", failure.group.levels.caches);
  json["ranks"] = failure.ranks;
  if (!failure.waits.empty()) {
    json[failure.diagnostic.code == dsl::Code::deadlock ? "cycle" : "messages"] = to_json(failure.waits);
  }
  if (failure.wrong) json["wrong"] = to_json(*failure.wrong);
  json["compiler_bug"] = failure.compiler_bug;
  return json;
}

Json to_json(const Outcome& outcome) {
  const Verdict& verdict = outcome.verdict;
  Json json{{"argument", outcome.word}, {"ok", outcome.is_ok()}};
  if (outcome.definition != nullptr) {
    json["name"] = outcome.variant->name;
    json["cases"] = verdict.cases;
    json["sizes"] = verdict.sizes;
    json["skipped_sizes"] = verdict.refused_sizes;
    if (outcome.definition->reads_hosts) {
      json["placements"] = verdict.placements;
      json["refused_placements"] = verdict.refused_placements;
    }
  }
  if (verdict.sound()) {
    for (const auto& [property, held] : properties_of(outcome)) json[property] = held;
  }
  if (verdict.sound()) json["task_list_sizes"] = outcome.task_sizes;
  if (verdict.refusal) json["refusal"] = to_json(*verdict.refusal);
  if (verdict.failure) json["error"] = to_json(*verdict.failure, outcome.definition);
  return json;
}

class Check final : public Command {
 public:
  [[nodiscard]] Description describe() const override {
    return {"check", "Prove that schedules finish with the right result",
            "tutti check allreduce/ring --ranks 1..16,32"};
  }

  void declare(ArgumentList& arguments) override {
    arguments.list("SCHEDULE", words_, "A file, FILE:NAME or a built-in's name");
    options_.declare(arguments);
    arguments.text("--root", root_, "Try only this root (default: every root)");
    arguments.flag("--json", json_, "Print JSON");
  }

  int run() override {
    compiler::Sweep sweep = options_.parse();
    if (!root_.empty())
      sweep.root = static_cast<int>(parse_integer("--root", root_, 0, sweep.sizes.back() - 1));
    std::vector<Outcome> outcomes = load(sweep.parameters);
    if (all_loaded_) refuse_unused(sweep.parameters, {variants_.begin(), variants_.end()});
    bool all_ok = true;
    Json results = Json::array();
    for (Outcome& outcome : outcomes) {
      if (outcome.variant != nullptr) {
        sweep.parameters = outcome.variant->parameters;
        std::vector<compiler::Case> cases;
        outcome.verdict = prove(*outcome.definition, sweep, &cases);
        if (outcome.verdict.sound()) prove_task_lists(outcome, cases);
      }
      all_ok = all_ok && outcome.is_ok();
      if (json_) {
        results.push_back(to_json(outcome));
      } else {
        print_text(outcome);
      }
    }
    const Json all{{"ok", all_ok}, {"schedules", results}};
    if (json_) fmt::print("{}\n", all.dump(2, ' ', false, Json::error_handler_t::replace));
    return all_ok ? 0 : 1;
  }

 private:
  /// Before any proof begins, so that wrong usage shows at once.
  std::vector<Outcome> load(const compiler::Parameters& common) {
    std::vector<Outcome> outcomes;
    for (const std::string& word : words_) {
      try {
        std::vector<Variant> found = find_variants(word, common);
        if (found.empty()) outcomes.push_back({.word = word, .is_clean_library = defines_something(word)});
        for (Variant& variant : found) {
          const Variant& kept = variants_.emplace_back(std::move(variant));
          outcomes.push_back({.word = word, .definition = &kept.definition, .variant = &kept});
        }
      } catch (const dsl::Error& error) {
        outcomes.push_back({word, nullptr, {.failure = compiler::Failure{error.diagnostic()}}});
        all_loaded_ = false;
      }
    }
    return outcomes;
  }

  std::vector<std::string> words_;
  SweepOptions options_;
  std::string root_;
  bool json_ = false;
  std::deque<Variant> variants_;
  bool all_loaded_ = true;
};

}  // namespace

std::unique_ptr<Command> make_check() { return std::make_unique<Check>(); }

}  // namespace tutti::cli
