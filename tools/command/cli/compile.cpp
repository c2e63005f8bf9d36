// `tutti compile`: proves schedules right, then writes them as C++.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <list>
#include <set>

#include "compiler/backends/cpp/unit.hpp"
#include "compiler/catalog/catalog.hpp"
#include "compiler/verify/fault.hpp"
#include "compiler/verify/placements.hpp"
#include "dsl/module.hpp"
#include "tools/command/cli/commands.hpp"
#include "tools/command/cli/output_file.hpp"
#include "tools/command/cli/sweep.hpp"
#include "tools/command/cli/values.hpp"
#include "tools/command/cli/variants.hpp"

namespace tutti::cli {
namespace {

namespace fs = std::filesystem;

std::string for_make(const std::string& path) {
  std::string text;
  for (const char c : path) {
    if (c == '\n') throw UsageError("--depfile: a depfile can't name a path with a line break in it");
    if (c == ' ' || c == '\t' || c == '#') text += '\\';
    if (c == '$') text += '$';
    text += c;
  }
  return text;
}

std::string depfile_text(const std::string& target, const std::vector<dsl::Definition>& definitions) {
  std::set<std::string> paths;
  for (const dsl::Definition& definition : definitions) {
    const dsl::Module& module = *definition.module;
    for (std::size_t i = 0; i < module.sources.size(); ++i) {
      if (module.provenance[i].origin == dsl::Origin::disk)
        paths.insert(fs::absolute(module.sources[i].name));
    }
  }
  std::string text = for_make(target) + ':';
  for (const std::string& path : paths) text += " \\\n  " + for_make(path);
  return text + '\n';
}

compiler::Compilation compile(const dsl::Definition& definition, const compiler::Sweep& sweep) {
  std::vector<compiler::Case> cases;
  compiler::Verdict verdict = prove(definition, sweep, &cases);
  if (verdict.failure) throw dsl::Error(verdict.failure->diagnostic);
  const std::string name = catalog::full_name(definition);
  if (!verdict.sound())
    throw std::runtime_error(fmt::format("can't compile {}: {}", name, why_untried(verdict)));
  if (verdict.refusal && !verdict.refused_sizes.empty())
    fmt::print("{}: skipped {}: {}\n", name, compiler::as_ranges(verdict.refused_sizes),
               verdict.refusal->message);
  if (verdict.refusal && !verdict.refused_placements.empty())
    fmt::print("{}: compiled for the placements {}, but not for {}: {}\n", name,
               compiler::placements_text(verdict.placements),
               compiler::placements_text(verdict.refused_placements), verdict.refusal->message);
  return compiler::compile_ahead(definition, cases, std::move(verdict));
}

class Compile final : public Command {
 public:
  [[nodiscard]] Description describe() const override {
    return {"compile", "Prove schedules right, and write them as C++ to build into an application",
            "tutti compile allreduce/recursive_doubling --ranks 2..64 -o out.cpp"};
  }

  void declare(ArgumentList& arguments) override {
    arguments.list("SCHEDULE", words_, "A file, FILE:NAME or a built-in's name");
    options_.declare(arguments);
    arguments.text("-o,--output", source_,
                   "The source file to write, such as out.cpp; out.hpp goes beside it");
    arguments.text("--prefix", prefix_, "Start each handle's name with this");
    arguments.text("--depfile", depfile_, "Also write a Make rule, such as out.d, that lists the files read");
  }

  int run() override {
    compiler::Sweep sweep = options_.parse();
    check_usage();
    const std::vector<Variant> variants = load(sweep.parameters);
    refuse_unused(sweep.parameters, variants);
    std::vector<dsl::Definition> definitions;
    std::vector<compiler::Compilation> compilations;
    definitions.reserve(variants.size());
    compilations.reserve(variants.size());
    for (const Variant& variant : variants) {
      sweep.parameters = variant.parameters;
      compilations.push_back(compile(definitions.emplace_back(variant.definition), sweep));
    }

    std::list<Draft> drafts;
    if (!depfile_.empty()) drafts.emplace_back(depfile_).write(depfile_text(source_, definitions));
    drafts.emplace_back(header()).write(compiler::header_text(compilations, prefix_));
    drafts.emplace_back(source_).write(compiler::source_text(compilations, prefix_));
    for (const Draft& draft : drafts) draft.commit();
    return 0;
  }

 private:
  [[nodiscard]] fs::path header() const { return fs::path(source_).replace_extension(".hpp"); }

  void check_usage() const {
    const auto is_source = [](const fs::path& path) {
      return path.extension() == ".cpp" || path.extension() == ".cc" || path.extension() == ".cxx";
    };
    if (!is_source(source_)) throw UsageError("-o: name the file to write, ending in .cpp, .cc or .cxx");
    check_output("-o", source_);
    check_output("-o", header());
    const fs::path ending = fs::path(depfile_).extension();
    if (is_source(depfile_) || ending == ".hpp" || ending == ".tutti")
      throw UsageError(fmt::format("--depfile: {} is named like a source file; end it in .d", depfile_));
    check_output("--depfile", depfile_);
    const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    if (!std::all_of(prefix_.begin(), prefix_.end(), in_name) || prefix_.find_first_of("0123456789") == 0)
      throw UsageError(fmt::format("--prefix: `{}` can't start a C++ name", prefix_));
  }

  /// Each schedule once, however often it is named.
  [[nodiscard]] std::vector<Variant> load(const compiler::Parameters& common) const {
    std::vector<Variant> variants;
    for (const std::string& word : words_) {
      for (Variant& found : find_variants(word, common)) {
        const std::string handle = compiler::handle_name(found.definition, prefix_);
        const auto namesake = std::find_if(variants.begin(), variants.end(), [&](const Variant& other) {
          return compiler::handle_name(other.definition, prefix_) == handle;
        });
        if (namesake == variants.end()) {
          variants.push_back(std::move(found));
        } else if (namesake->definition.fingerprint != found.definition.fingerprint) {
          const dsl::Location& first = *namesake->definition.where;
          const dsl::Location& second = *found.definition.where;
          throw UsageError(fmt::format(
              "{}:{} and {}:{} would both be called {}; rename one, or compile it apart with --prefix",
              first.source->name, first.line, second.source->name, second.line, handle));
        } else if (namesake->parameters != found.parameters) {
          throw UsageError(fmt::format("{} and {} would both be called {}; compile one apart with --prefix",
                                       namesake->name, found.name, handle));
        }
      }
    }
    if (variants.empty()) throw std::runtime_error("nothing to compile: no file named defines a schedule");
    return variants;
  }

  std::vector<std::string> words_;
  SweepOptions options_;
  std::string source_;
  std::string prefix_;
  std::string depfile_;
};

}  // namespace

std::unique_ptr<Command> make_compile() { return std::make_unique<Compile>(); }

}  // namespace tutti::cli
