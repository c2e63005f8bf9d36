// The `tutti` command: picks the subcommand, parses its arguments and turns errors into exit statuses.
#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "dsl/diagnostic.hpp"
#include "dsl/suggest.hpp"
#include "tools/command/cli/commands.hpp"

namespace tutti::cli {
namespace {

using Words = std::vector<std::string>;

constexpr int failure_status = 1;
constexpr int usage_status = 2;

/// Parses the arguments of one subcommand into the values that it declares.
class Parser final : public ArgumentList {
 public:
  explicit Parser(const Command::Description& description)
      : app_(description.summary, "tutti " + description.name) {
    app_.footer("Example:\n  " + description.example);
    app_.allow_extras();
  }

  void flag(const std::string& names, bool& value, const std::string& help) override {
    app_.add_flag(names, value, help);
  }

  void text(const std::string& names, std::string& value, const std::string& help) override {
    CLI::Option* option = app_.add_option(without_brackets(names), value, help);
    option->type_name(option->get_positional() ? "" : "VALUE")->required(is_required(names));
    if (!value.empty()) option->description(fmt::format("{} (default: {})", help, value));
  }

  void list(const std::string& names, Words& values, const std::string& help) override {
    CLI::Option* option = app_.add_option(without_brackets(names), values, help);
    if (!option->get_positional()) {
      option->type_name("VALUE")->allow_extra_args(false);
      return;
    }
    option->type_name("")->required(is_required(names));
    rest_option_ = option;
    rest_ = &values;
  }

  /// False if the words asked for help, which is then printed.
  bool parse(Words words) {
    const Words verbatim = take_verbatim(words);
    std::ranges::reverse(words);
    try {
      app_.parse(words);
    } catch (const CLI::CallForHelp&) {
      fmt::print("{}", app_.help());
      return false;
    } catch (const CLI::ParseError& error) {
      refuse_leftovers();  // A misspelt flag is the likelier cause.
      throw UsageError(fmt::format("{}; see `{} --help`", error.what(), app_.get_name()));
    }
    refuse_leftovers();
    if (!verbatim.empty()) rest_->insert(rest_->end(), verbatim.begin(), verbatim.end());
    return true;
  }

 private:
  static bool is_required(const std::string& names) { return names[0] != '-' && names[0] != '['; }

  static std::string without_brackets(const std::string& names) {
    return names[0] == '[' ? names.substr(1, names.size() - 2) : names;
  }

  /// CLI11 would split a word like "[a,b]", so it never sees the words after `--` that go to a list.
  Words take_verbatim(Words& words) {
    const auto mark = std::ranges::find(words, "--");
    if (rest_ == nullptr || mark == words.end()) return {};
    Words verbatim(mark + 1, words.end());
    words.erase(mark, words.end());
    if (!verbatim.empty()) rest_option_->required(false);
    return verbatim;
  }

  void refuse_leftovers() const {
    Words leftovers = app_.remaining();
    std::erase(leftovers, "--");
    if (leftovers.empty()) return;
    const auto flag = std::ranges::find_if(leftovers, [](const auto& word) { return word.starts_with('-'); });
    if (flag == leftovers.end()) throw UsageError(fmt::format("unexpected argument `{}`", leftovers.front()));
    const std::string name = flag->substr(0, flag->find('='));
    std::string advice = name.size() > 2 ? dsl::did_you_mean(name, long_flags()) : "";
    if (advice.empty()) advice = fmt::format("; see `{} --help`", app_.get_name());
    throw UsageError(fmt::format("unknown option `{}`{}", name, advice));
  }

  [[nodiscard]] Words long_flags() const {
    Words flags;
    for (const CLI::Option* option : app_.get_options()) {
      for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
    }
    return flags;
  }

  CLI::App app_;
  CLI::Option* rest_option_ = nullptr;
  Words* rest_ = nullptr;
};

void print_overview(std::FILE* stream) {
  fmt::print(stream,
             "Tutti, a compiler for collective communication.\n"
             "Usage: tutti SUBCOMMAND [ARGUMENTS], tutti SUBCOMMAND --help, or tutti --version\n\n"
             "Subcommands:\n");
  for (const auto& command : all_commands()) {
    const Command::Description description = command->describe();
    fmt::print(stream, "  {:<9}{}\n", description.name, description.summary);
  }
  fmt::print(stream,
             "\nExample:\n  tutti check allreduce/ring --ranks 1..16\n\n"
             "Exit status: 0 fine; 1 the schedule or the run failed; 2 wrong usage.\n");
}

std::unique_ptr<Command> command_named(const std::string& name) {
  Words known{"--help", "--version"};
  for (auto& command : all_commands()) {
    known.push_back(command->describe().name);
    if (known.back() == name) return std::move(command);
  }
  const std::string advice = dsl::did_you_mean(name, known);
  throw UsageError(fmt::format("unknown {} `{}`{}", name.starts_with('-') ? "option" : "subcommand", name,
                               advice.empty() ? "; see `tutti --help`" : advice));
}

int dispatch(Words words) {
  if (words.empty()) {
    print_overview(stderr);
    return usage_status;
  }
  if (words[0] == "--version") {
    fmt::print("tutti {}\n", TUTTI_VERSION);
    return 0;
  }
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    if (words.size() == 1) {
      print_overview(stdout);
      return 0;
    }
    words = {words[1], "--help"};
  }
  const std::unique_ptr<Command> command = command_named(words[0]);
  Parser parser(command->describe());
  command->declare(parser);
  return parser.parse({words.begin() + 1, words.end()}) ? command->run() : 0;
}

/// Prints after whatever went to standard output, and can't fail.
int report(const char* prefix, std::string_view message, int status) {
  std::fflush(stdout);
  std::fputs(prefix, stderr);
  std::fwrite(message.data(), 1, message.size(), stderr);
  if (!message.ends_with('\n')) std::fputc('\n', stderr);
  return status;
}

}  // namespace
}  // namespace tutti::cli

int main(int argc, char** argv) {
  using namespace tutti::cli;
  constexpr const char* prefix = "tutti: error: ";
  try {
    const int status = dispatch({argv + 1, argv + argc});
    if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "standard output");
    return status;
  } catch (const UsageError& error) {
    return report(prefix, error.what(), usage_status);
  } catch (const tutti::dsl::Error& error) {
    return report("", error.what(), failure_status);
  } catch (const std::bad_alloc&) {
    return report(prefix, "out of memory", failure_status);
  } catch (const std::exception& error) {
    return report(prefix, error.what(), failure_status);
  }
}
