#include "compiler/backends/cpp/unit.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/backends/cpp/cpp.hpp"
#include "compiler/backends/cpp/quote.hpp"
#include "compiler/lower/lower.hpp"
#include "compiler/verify/fault.hpp"
#include "compiler/verify/prove.hpp"
#include "compiler/verify/replay.hpp"
#include "dsl/module.hpp"

namespace tutti::compiler {
namespace {

constexpr std::string_view notice = "// Written by `tutti compile`. Change the schedules, not this file.\n";

dsl::Definition without_folders(const dsl::Definition& definition) {
  const auto module = std::make_shared<dsl::Module>(
      dsl::Module{.sources = definition.module->sources, .provenance = definition.module->provenance});
  for (std::size_t i = 0; i < module->sources.size(); ++i) {
    std::string& name = module->sources[i].name;
    if (module->provenance[i].origin == dsl::Origin::disk) name.erase(0, name.rfind('/') + 1);
  }
  const std::vector<dsl::Definition> all = dsl::load_again(module);
  return *std::find_if(all.begin(), all.end(),
                       [&](const auto& other) { return other.name == definition.name; });
}

void add_plans(ShapeSet& shapes, const Schedule& schedule, bool uneven) {
  std::string example = fmt::format("rank {} of {}", schedule.rank, schedule.size);
  if (dsl::traits(schedule.kind).rooted) example += fmt::format(" with root {}", schedule.root);
  example += ", and of every plan that performs the same statements";
  for (const Target& target : targets_of(schedule, uneven)) {
    Schedule optimized = schedule;
    optimize(optimized, target);
    shapes.add(lower(optimized, target, {}), example);
  }
}

/// "allreduce/ring with k=2, for 2..8 ranks".
std::string summary_of(const Compilation& compilation) {
  const dsl::Definition& definition = compilation.definition;
  std::string text = fmt::format("{}/{}", dsl::traits(definition.kind).name, definition.name);
  for (const auto& [name, value] : compilation.parameters) text += fmt::format(" {}={}", name, value);
  return as_comment(fmt::format("{}, for {} ranks.", text, as_ranges(compilation.verdict.sizes)));
}

/// An array's definition, or an empty span, since C++ has no empty arrays.
std::string table(std::string_view type, const std::string& name, const std::vector<std::string>& rows) {
  if (rows.empty()) return fmt::format("constexpr std::span<const {}> {};\n", type, name);
  constexpr std::size_t width = 100;
  std::string code = fmt::format("constexpr {} {}[] = {{", type, name);
  std::size_t column = width;
  for (const std::string& row : rows) {
    if (column + row.size() >= width) {
      code += "\n   ";
      column = 0;
    }
    code += fmt::format(" {},", row);
    column += row.size() + 2;
  }
  return code + "\n};\n";
}

template <class Items>
std::vector<std::string> numerals(const Items& items) {
  std::vector<std::string> rows;
  rows.reserve(items.size());
  for (const auto item : items) rows.push_back(std::to_string(item));
  return rows;
}

std::string shapes_code(const std::vector<SharedShape>& shapes) {
  std::string functions;
  std::string tables;
  std::vector<std::string> rows;
  for (const SharedShape& shape : shapes) {
    const std::string name = fmt::format("shape_{}", rows.size());
    functions += to_cpp(shape, name) + '\n';
    std::vector<std::string> keys;
    keys.reserve(shape.nodes.size());
    for (const SharedShape::Node& node : shape.nodes) keys.push_back(fmt::format("{:#018x}", node.key));
    tables += table("std::uint64_t", name + "_nodes", keys);
    rows.push_back(
        fmt::format("{{{0}_nodes, {{{0}<Regime::any>, {0}<Regime::line>, {0}<Regime::word>}}}}", name));
  }
  return functions + tables + table("Shape", "shapes", rows);
}

std::string files_code(const dsl::Module& module) {
  std::string code = "// The schedule's text, from which each rank works out its bindings.\n";
  std::vector<std::string> rows;
  for (std::size_t i = 0; i < module.sources.size(); ++i) {
    code +=
        fmt::format("constexpr char text_{}[] =\n    {};\n", i, as_literal(module.sources[i].text, "\n    "));
    code += table("std::size_t", fmt::format("uses_{}", i), numerals(module.provenance[i].uses));
    rows.push_back(fmt::format("{{{0}, {{text_{1}, sizeof text_{1} - 1}}, uses_{1}}}",
                               as_literal(module.sources[i].name), i));
  }
  return code + table("File", "files", rows);
}

std::string schedule_code(const Compilation& compilation, const std::string& handle) {
  std::vector<std::string> parameters;
  for (const auto& [name, value] : compilation.parameters)
    parameters.push_back(fmt::format("{{{}, {}}}", as_literal(name), as_literal(value)));
  return fmt::format("\n// {0}\nnamespace {1}_code {{\n\n{2}\n{3}{4}{5}\n}}  // namespace {1}_code\n",
                     summary_of(compilation), handle, shapes_code(compilation.shapes),
                     files_code(*compilation.definition.module), table("Parameter", "parameters", parameters),
                     table("int", "sizes", numerals(compilation.verdict.sizes)));
}

std::string handle_code(const Compilation& compilation, const std::string& handle) {
  const Properties& proved = compilation.verdict.properties;
  return fmt::format(R"(
extern "C" const tutti_compiled tutti_compiled_{0} = {{
    .abi_version = guard,
    .name = {1},
    .files = {0}_code::files,
    .parameters = {0}_code::parameters,
    .sizes = {0}_code::sizes,
    .ordered = {2},
    .uniform = {3},
    .uneven = {4},
    .shapes = {0}_code::shapes,
}};
)",
                     handle, as_literal(compilation.definition.name), proved.ordered, proved.uniform,
                     proved.uneven);
}

}  // namespace

Compilation compile_ahead(const dsl::Definition& definition, const std::vector<Case>& cases,
                          Verdict verdict) {
  Compilation compilation{without_folders(definition), cases.front().parameters, std::move(verdict)};
  ShapeSet shapes;
  for (const Case& group : cases) {
    Expander expander(compilation.definition, group);
    for (int rank = 0; rank < group.size; ++rank) {
      const Expansion expansion = expander.expand(rank);
      if (std::holds_alternative<Refusal>(expansion)) break;
      add_plans(shapes, std::get<Schedule>(expansion), compilation.verdict.properties.uneven);
    }
  }
  compilation.shapes = shapes.shapes();
  return compilation;
}

std::string handle_name(const dsl::Definition& definition, const std::string& prefix) {
  return fmt::format("{}{}_{}", prefix, dsl::traits(definition.kind).name, definition.name);
}

std::string source_text(const std::vector<Compilation>& compilations, const std::string& prefix) {
  std::string code = fmt::format("{}//\n{}", notice, cpp_preamble());
  std::string handles;
  for (const Compilation& compilation : compilations) {
    const std::string handle = handle_name(compilation.definition, prefix);
    code += schedule_code(compilation, handle);
    handles += handle_code(compilation, handle);
  }
  return fmt::format("{}\n}}  // namespace\n{}", code, handles);
}

std::string header_text(const std::vector<Compilation>& compilations, const std::string& prefix) {
  std::string for_c;
  std::string for_cpp;
  for (const Compilation& compilation : compilations) {
    const std::string handle = handle_name(compilation.definition, prefix);
    for_c += fmt::format("extern const struct tutti_compiled tutti_compiled_{};\n", handle);
    for_cpp +=
        fmt::format("/// {0}\ninline Schedule {1}() {{ return Schedule::compiled(tutti_compiled_{1}); }}\n\n",
                    summary_of(compilation), handle);
  }
  return fmt::format(R"({0}#pragma once

#ifdef __cplusplus
#include <tutti/tutti.hpp>

extern "C" {{
#endif

// In C, pass the address of one of these to tutti_schedule_compiled.
{1}
#ifdef __cplusplus
}}

namespace tutti::compiled {{

{2}}}  // namespace tutti::compiled
#endif
)",
                     notice, for_c, for_cpp);
}

}  // namespace tutti::compiler
