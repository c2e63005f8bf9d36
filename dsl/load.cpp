#include "dsl/load.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "dsl/module.hpp"
#include "dsl/resolve.hpp"
#include "dsl/text.hpp"

namespace tutti::dsl {
namespace {

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

/// The first sentence of the comment that `text` starts with.
std::string first_sentence(std::string_view text) {
  std::string sentence;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    std::string_view line = trimmed(text.substr(0, end));
    text.remove_prefix(end);
    if (!line.starts_with('#')) break;
    line = trimmed(line.substr(std::min(line.find_first_not_of('#'), line.size())));
    if (line.empty() && !sentence.empty()) break;
    if (!sentence.empty()) sentence += ' ';
    const std::size_t stop = line.find(". ");
    sentence += stop == std::string_view::npos ? line : line.substr(0, stop + 1);
    if (sentence.ends_with('.')) break;
  }
  return sentence;
}

/// The comment lines directly above a definition that starts its line.
std::string_view comment_above(const Node& node) {
  const std::string_view text = node.where.source->text;
  const std::string_view before = text.substr(0, static_cast<std::size_t>(node.text.data() - text.data()));
  std::size_t line_end = before.find_last_not_of(" \t");
  std::string_view comment;
  while (line_end != std::string_view::npos && line_end > 0 && before[line_end] == '\n') {
    const std::size_t start = before.rfind('\n', line_end - 1) + 1;
    if (!trimmed(before.substr(start, line_end - start)).starts_with('#')) break;
    comment = before.substr(start);
    line_end = start - 1;
  }
  return comment;
}

/// FNV-1a, with a zero after the text so that its end counts.
std::uint64_t hash(std::uint64_t state, std::string_view text) {
  constexpr std::uint64_t prime = 0x100000001B3;
  for (const char c : text) state = (state ^ static_cast<unsigned char>(c)) * prime;
  return state * prime;
}

std::uint64_t text_hash(const Module& module) {
  std::uint64_t state = 0xCBF29CE484222325;
  for (const Source& source : module.sources) state = hash(state, trimmed(source.text));
  return state;
}

/// The routines that have one of these instructions, and those that call them, directly or not.
std::set<const Routine*> routines_reaching(const std::set<Op>& wanted, const Module& module) {
  std::map<const Routine*, std::vector<const Routine*>> callers;
  std::vector<const Routine*> found;
  for (const Routine& routine : module.routines) {
    for (const Routine* callee : routine.callees) callers[callee].push_back(&routine);
    const auto reads = [&](const Instruction& at) { return wanted.contains(at.op); };
    if (std::any_of(routine.code.begin(), routine.code.end(), reads)) found.push_back(&routine);
  }
  std::set<const Routine*> readers;
  while (!found.empty()) {
    const Routine* reader = found.back();
    found.pop_back();
    if (readers.insert(reader).second)
      found.insert(found.end(), callers[reader].begin(), callers[reader].end());
  }
  return readers;
}

/// A definition in the tree, and the routine that it becomes.
struct Declared {
  const Node* node;
  Routine* routine;
  std::size_t file;
};

/// Makes an empty routine for each definition, so that calls can come before what they call.
std::vector<Declared> declare_all(const std::vector<Node>& files, std::vector<Callables>& callables,
                                  Module& module) {
  std::vector<Declared> declared;
  for (std::size_t file = 0; file < files.size(); ++file) {
    for (const std::size_t used : module.provenance[file].uses) callables[file].use(callables[used]);
    std::map<std::string_view, Location> schedules;
    for (const Node& node : files[file].children) {
      if (node.tag == Tag::use) continue;
      const Node& name = node.tag == Tag::schedule ? ScheduleSyntax(node).name : FunctionSyntax(node).name;
      Routine& routine = module.routines.emplace_back(
          Routine{std::string(name.text), node.where, node.tag == Tag::function});
      if (node.tag != Tag::schedule) {
        routine.arguments = FunctionSyntax(node).parameters.size();
        callables[file].define(name, routine);
      } else if (const auto [first, is_new] = schedules.emplace(name.text, node.where); !is_new) {
        defined_twice(name, first->second);
      }
      declared.push_back({&node, &routine, file});
    }
  }
  return declared;
}

Definition describe(const Node& node, const Routine& body) {
  const ScheduleSyntax schedule(node);
  Definition definition{schedule.kind, body.name, first_sentence(comment_above(node))};
  for (const Node& parameter : schedule.parameters) {
    const auto [name, default_value] = parameter.parts<2>();
    definition.parameters.push_back({std::string(name.text), one_line(default_value)});
  }
  for (const Node& statement : schedule.statements) {
    if (statement.tag == Tag::require) definition.restrictions.push_back(claim_text(statement));
  }
  definition.where = &body.where;
  definition.body = &body;
  return definition;
}

std::vector<Definition> define(const std::shared_ptr<Module>& module, const std::vector<Node>& files) {
  std::vector<Callables> callables(files.size());
  std::vector<Definition> definitions;
  for (const auto& [node, routine, file] : declare_all(files, callables, *module)) {
    Resolver resolver(*routine, callables[file]);
    if (node->tag != Tag::schedule) {
      resolver.function_or_pattern(*node);
      continue;
    }
    resolver.schedule(*node);
    if (file == 0) definitions.push_back(describe(*node, *routine));
  }

  const std::set<const Routine*> host_readers =
      routines_reaching({Op::hosts, Op::host_index, Op::level}, *module);
  const std::set<const Routine*> level_readers = routines_reaching({Op::level}, *module);
  const std::uint64_t all_text = text_hash(*module);
  for (Definition& definition : definitions) {
    definition.reads_hosts = host_readers.contains(definition.body);
    definition.reads_levels = level_readers.contains(definition.body);
    definition.fingerprint = hash(all_text, definition.name);
    for (const Source& source : module->sources) definition.sources.push_back(&source);
    definition.module = module;
  }
  return definitions;
}

std::vector<Definition> load(Source first, Origin origin, const Library& library) {
  const auto module = std::make_shared<Module>();
  return define(module, parse_with_uses(std::move(first), origin, library, *module));
}

}  // namespace

std::vector<Definition> load_again(const std::shared_ptr<Module>& module) {
  std::vector<Node> files;
  files.reserve(module->sources.size());
  for (const Source& source : module->sources) files.push_back(parse_file(source));
  return define(module, files);
}

std::vector<Definition> load_file(const std::string& path, const Library& library) {
  return load({path, read_text(path)}, Origin::disk, library);
}

std::vector<Definition> load_text(Source source, const Library& library) {
  return load(std::move(source), Origin::library, library);
}

std::shared_ptr<const Routine> load_constant(Source source) {
  const auto module = std::make_shared<Module>();
  Source& text = module->sources.emplace_back(std::move(source));
  normalize(text);
  Routine& routine = module->routines.emplace_back(Routine{text.name, {&text, 1, 1}, true});
  const Callables none;
  Resolver(routine, none).constant(parse_expression(text));
  return {module, &routine};
}

}  // namespace tutti::dsl
