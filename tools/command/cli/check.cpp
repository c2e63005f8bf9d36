// `tutti check`: proves schedules right, or says why they are wrong.
#include <fmt/core.h>

#include <cstdio>
#include <deque>
#include <nlohmann/json.hpp>

#include "compiler/catalog/catalog.hpp"
#include "compiler/verify/fault.hpp"
#include "compiler/verify/verify.hpp"
#include "dsl/module.hpp"
#include "tools/command/cli/commands.hpp"
#include "tools/command/cli/sweep.hpp"
#include "tools/command/cli/values.hpp"

namespace tutti::cli {
namespace {

using Json = nlohmann::ordered_json;
using compiler::Verdict;

/// What came of one schedule, or of a file that yields none.
struct Report {
  std::string word;
  const dsl::Definition* definition = nullptr;
  Verdict verdict;
  bool is_clean_library = false;  ///< A file with only functions and patterns, and no fault in them.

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

/// Those that apply to the kind, with their names.
std::vector<std::pair<const char*, bool>> properties_of(const Report& report) {
  const compiler::Properties applies = compiler::applicable_properties(report.definition->kind);
  const compiler::Properties& held = report.verdict.properties;
  std::vector<std::pair<const char*, bool>> properties;
  if (applies.ordered) properties.emplace_back("ordered", held.ordered);
  if (applies.uniform) properties.emplace_back("uniform", held.uniform);
  if (applies.uneven) properties.emplace_back("uneven", held.uneven);
  return properties;
}

void print_text(const Report& report) {
  const Verdict& verdict = report.verdict;
  const std::string name =
      report.definition != nullptr ? catalog::full_name(*report.definition) : report.word;
  std::fflush(stdout);
  if (verdict.failure) {
    fmt::print(stderr, "{}{}: failed\n", dsl::render(verdict.failure->diagnostic), name);
  } else if (report.is_clean_library) {
    fmt::print("{}: no schedules to prove; its functions and patterns have no syntax or name errors\n", name);
  } else if (!verdict.sound()) {
    fmt::print(stderr, "{}: failed, because nothing was tried: {}\n", name, why_untried(verdict));
  } else {
    fmt::print("{}: ok", name);
    for (const auto& [property, held] : properties_of(report))
      fmt::print(" {}={}", property, held ? "yes" : "no");
    fmt::print(" ({}; {}", verdict.note, compiler::counted(verdict.cases, "case"));
    if (verdict.refusal && !verdict.refused_sizes.empty()) {
      fmt::print("; skipped {}: {}", compiler::as_ranges(verdict.refused_sizes), verdict.refusal->message);
    }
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
  json["ranks"] = failure.ranks;
  if (!failure.waits.empty()) {
    json[failure.diagnostic.code == dsl::Code::deadlock ? "cycle" : "messages"] = to_json(failure.waits);
  }
  if (failure.wrong) json["wrong"] = to_json(*failure.wrong);
  json["compiler_bug"] = failure.compiler_bug;
  return json;
}

Json to_json(const Report& report) {
  const Verdict& verdict = report.verdict;
  Json json{{"argument", report.word}, {"ok", report.is_ok()}};
  if (report.definition != nullptr) {
    json["name"] = catalog::full_name(*report.definition);
    json["cases"] = verdict.cases;
    json["sizes"] = verdict.sizes;
    json["skipped_sizes"] = verdict.refused_sizes;
  }
  if (verdict.sound()) {
    for (const auto& [property, held] : properties_of(report)) json[property] = held;
  }
  if (verdict.refusal) json["refusal"] = to_json(*verdict.refusal);
  if (verdict.failure) json["error"] = to_json(*verdict.failure, report.definition);
  return json;
}

class Check final : public Command {
 public:
  [[nodiscard]] Description describe() const override {
    return {"check", "Prove that schedules finish with the right result",
            "tutti check allreduce/ring --ranks 1..16,32"};
  }

  void declare(Arguments& arguments) override {
    arguments.list("SCHEDULE", words_, "A file, FILE:NAME or a built-in's name");
    options_.declare(arguments);
    arguments.text("--root", root_, "Try only this root (default: every root)");
    arguments.flag("--json", json_, "Print JSON");
  }

  int run() override {
    compiler::Sweep sweep = options_.parse();
    if (!root_.empty())
      sweep.root = static_cast<int>(parse_integer("--root", root_, 0, sweep.sizes.back() - 1));
    std::vector<Report> reports = load();
    if (all_loaded_) refuse_unknown_parameters(sweep.parameters, {definitions_.begin(), definitions_.end()});
    bool all_ok = true;
    Json results = Json::array();
    for (Report& report : reports) {
      if (report.definition != nullptr) report.verdict = prove(*report.definition, sweep);
      all_ok = all_ok && report.is_ok();
      if (json_) {
        results.push_back(to_json(report));
      } else {
        print_text(report);
      }
    }
    const Json all{{"ok", all_ok}, {"schedules", results}};
    if (json_) fmt::print("{}\n", all.dump(2, ' ', false, Json::error_handler_t::replace));
    return all_ok ? 0 : 1;
  }

 private:
  /// Before any proof begins, so that wrong usage shows at once.
  std::vector<Report> load() {
    std::vector<Report> reports;
    for (const std::string& word : words_) {
      try {
        std::vector<dsl::Definition> found = find_schedules(word);
        if (found.empty()) reports.push_back({.word = word, .is_clean_library = defines_something(word)});
        for (dsl::Definition& definition : found)
          reports.push_back({word, &definitions_.emplace_back(std::move(definition))});
      } catch (const dsl::Error& error) {
        reports.push_back({word, nullptr, {.failure = compiler::Failure{error.diagnostic()}}});
        all_loaded_ = false;
      }
    }
    return reports;
  }

  std::vector<std::string> words_;
  SweepOptions options_;
  std::string root_;
  bool json_ = false;
  std::deque<dsl::Definition> definitions_;
  bool all_loaded_ = true;
};

}  // namespace

std::unique_ptr<Command> make_check() { return std::make_unique<Check>(); }

}  // namespace tutti::cli
