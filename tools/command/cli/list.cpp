// `tutti list`: the built-in schedules.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "compiler/catalog/catalog.hpp"
#include "tools/command/cli/commands.hpp"
#include "tools/command/cli/values.hpp"

namespace tutti::cli {
namespace {

void print_text(const std::vector<dsl::Definition>& definitions) {
  for (const dsl::Definition& definition : definitions) {
    std::vector<std::string> parameters;
    parameters.reserve(definition.parameters.size());
    for (const auto& [name, default_text] : definition.parameters) {
      parameters.push_back(fmt::format("{} = {}", name, default_text));
    }
    fmt::print("{}", catalog::full_name(definition));
    if (!parameters.empty()) fmt::print(" ({})", fmt::join(parameters, ", "));
    fmt::print("\n    {}\n", definition.summary);
    if (!definition.restrictions.empty()) {
      fmt::print("    Restrictions: {}.\n", fmt::join(definition.restrictions, "; "));
    }
  }
}

void print_json(const std::vector<dsl::Definition>& definitions) {
  using Json = nlohmann::ordered_json;
  Json schedules = Json::array();
  for (const dsl::Definition& definition : definitions) {
    Json parameters = Json::array();
    for (const auto& [name, default_text] : definition.parameters) {
      parameters.push_back({{"name", name}, {"default", default_text}});
    }
    schedules.push_back({{"name", catalog::full_name(definition)},
                         {"kind", dsl::traits(definition.kind).name},
                         {"summary", definition.summary},
                         {"parameters", parameters},
                         {"restrictions", definition.restrictions}});
  }
  fmt::print("{}\n", schedules.dump(2));
}

class List final : public Command {
 public:
  [[nodiscard]] Description describe() const override {
    return {"list", "Show the built-in schedules, with their parameters and restrictions",
            "tutti list allreduce"};
  }

  void declare(ArgumentList& arguments) override {
    arguments.text("[KIND]", kind_, "Show only this kind of collective");
    arguments.flag("--json", json_, "Print JSON");
  }

  int run() override {
    std::vector<dsl::Definition> definitions;
    for (const std::string& name : catalog::builtin_names()) definitions.push_back(catalog::builtin(name));
    if (!kind_.empty()) {
      std::erase_if(definitions,
                    [kind = parse_kind("KIND", kind_)](const auto& other) { return other.kind != kind; });
    }
    (json_ ? print_json : print_text)(definitions);
    return 0;
  }

 private:
  std::string kind_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_list() { return std::make_unique<List>(); }

}  // namespace tutti::cli
