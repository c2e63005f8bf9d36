#include "tools/command/cli/call_options.hpp"

#include <fmt/format.h>

#include "runtime/reduce/reduction.hpp"
#include "tools/command/cli/values.hpp"

namespace tutti::cli {
namespace {

/// `known` is set if the text is a name or an alias; otherwise the error lists the names.
template <class Enum>
Enum parse_named(std::string_view option, const std::string& text, std::optional<Enum> known, int count) {
  if (known) return *known;
  std::vector<std::string> names;
  names.reserve(count);
  for (int i = 0; i < count; ++i) names.emplace_back(runtime::name_of(static_cast<Enum>(i)));
  return static_cast<Enum>(parse_choice(option, text, names));
}

}  // namespace

void CallOptions::declare(ArgumentList& arguments) {
  arguments.text("--type", type, "The elements: i8 to i64, u8 to u64, f16, bf16, f32 or f64");
  arguments.text("--op", op, "sum, avg, prod, min, max, land, lor, lxor, band, bor, bxor, minloc or maxloc");
  arguments.text("--root", root, "The root, in kinds that have one");
  arguments.flag("--in-place", in_place, "Input and output share their memory");
  arguments.list("--set", assignments, "A parameter of the schedule, as NAME=VALUE");
}

bench::TrialSpec CallOptions::parse(dsl::Kind kind, int size) const {
  const dsl::KindTraits& traits = dsl::traits(kind);
  bench::TrialSpec spec{.kind = kind,
                        .type = parse_type(type),
                        .op = parse_named("--op", op, compiler::op_named(op), compiler::op_count),
                        .root = static_cast<int>(parse_integer("--root", root, 0, size - 1)),
                        .in_place = in_place};
  if (traits.reduces && runtime::find_kernel(spec.type, spec.op) == nullptr) {
    throw UsageError(
        fmt::format("--op {} is for integers, not for --type {}", op, runtime::name_of(spec.type)));
  }
  if (!traits.rooted) spec.root = 0;
  return spec;
}

api::Placement placement_of(const compiler::Case& group) {
  return {
      .size = group.size, .hosts = group.hosts, .find_levels = [levels = group.levels] { return levels; }};
}

Type parse_type(const std::string& text) {
  return parse_named("--type", text, compiler::type_named(text), compiler::type_count);
}

engine::Transport parse_transport(const std::string& text) {
  const std::vector<std::string_view> names = compiler::transport_names();
  return static_cast<engine::Transport>(parse_choice("--transport", text, {names.begin(), names.end()}));
}

}  // namespace tutti::cli
