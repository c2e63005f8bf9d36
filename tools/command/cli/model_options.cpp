#include "tools/command/cli/model_options.hpp"

#include <fmt/format.h>

#include <charconv>
#include <string_view>
#include <vector>

#include "runtime/base/text.hpp"
#include "tools/command/cli/values.hpp"

namespace tutti::cli {
namespace {

double parse_nanoseconds(std::string_view option, std::string_view text) {
  constexpr double most = 1e12;
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && value >= 0 && value <= most) return value;
  throw UsageError(fmt::format("{}: `{}` is not a number of nanoseconds from 0 to {}", option, text, most));
}

/// Sets those of the values that a text such as "L=1000,G=0.08" names.
void parse_model(std::string_view option, std::string_view text, const std::vector<std::string>& names,
                 const std::vector<double*>& values) {
  for (const std::string_view item : split_at_commas(text)) {
    const std::size_t equals = item.find('=');
    if (equals == std::string_view::npos)
      throw UsageError(fmt::format("{}: `{}` is not NAME=VALUE, such as {}=1.5", option, item, names[0]));
    const std::size_t name = parse_choice(option, runtime::trimmed(item.substr(0, equals)), names);
    *values[name] = parse_nanoseconds(option, runtime::trimmed(item.substr(equals + 1)));
  }
}

void parse_link(std::string_view option, std::string_view text, compiler::LogGP& link) {
  parse_model(option, text, {"L", "o", "g", "G"},
              {&link.latency, &link.overhead, &link.gap, &link.gap_per_byte});
}

}  // namespace

std::string to_text(const compiler::LogGP& link) {
  return fmt::format("L={},o={},g={},G={}", link.latency, link.overhead, link.gap, link.gap_per_byte);
}

std::string to_text(const compiler::LocalWork& local) {
  return fmt::format("copy={},reduce={}", local.copy, local.reduce);
}

std::string to_text(const compiler::Model& model) {
  return fmt::format("--inside {} --between {} --local {} --nics {}{}", to_text(model.inside),
                     to_text(model.between), to_text(model.local), model.nics,
                     model.stable_memory ? " --stable-memory" : "");
}

void ModelOptions::declare(ArgumentList& arguments) {
  arguments.text("--inside", inside_, "LogGP inside a host, in nanoseconds");
  arguments.text("--between", between_, "LogGP between hosts, in nanoseconds");
  arguments.text("--local", local_, "Nanoseconds to copy and to reduce a byte");
  arguments.text("--nics", nics_, "The NICs of each host, which its ranks share");
  arguments.flag("--stable-memory", stable_memory_,
                 "The buffers stay registered, so long messages need no copies");
}

compiler::Model ModelOptions::parse() const {
  compiler::Model model{.nics = static_cast<int>(parse_integer("--nics", nics_, 1, max_group_size)),
                        .stable_memory = stable_memory_};
  parse_link("--inside", inside_, model.inside);
  parse_link("--between", between_, model.between);
  parse_model("--local", local_, {"copy", "reduce"}, {&model.local.copy, &model.local.reduce});
  return model;
}

}  // namespace tutti::cli
