// `tutti draw`: a schedule as a picture of ranks against rounds.
#include <fmt/core.h>

#include "compiler/verify/fault.hpp"
#include "compiler/verify/prove.hpp"
#include "tools/command/cli/commands.hpp"
#include "tools/command/cli/output_file.hpp"
#include "tools/command/cli/placement_options.hpp"
#include "tools/command/cli/values.hpp"
#include "tools/command/cli/variants.hpp"
#include "tools/command/draw/svg.hpp"

namespace tutti::cli {
namespace {

/// The verifier has the best words for a fault, so it is asked whenever ranks can't be evaluated alike.
[[noreturn]] void explain_why_undrawable(const dsl::Definition& definition, const compiler::Case& group) {
  const compiler::Verdict verdict = compiler::verify(definition, group);
  if (verdict.failure) throw dsl::Error(verdict.failure->diagnostic);
  const dsl::Remark& refusal = verdict.refusal.value();
  throw std::runtime_error(fmt::format("{}:{}: the schedule is not for {}: {}", refusal.file, refusal.line,
                                       compiler::counted(group.size, "rank"), refusal.message));
}

std::vector<compiler::Schedule> expand_all(const dsl::Definition& definition, const compiler::Case& group) {
  compiler::Expander expander(definition, group);
  std::vector<compiler::Schedule> schedules;
  std::int64_t transfers = 0;
  std::int64_t steps = 0;
  for (int rank = 0; rank < group.size; ++rank) {
    compiler::Expansion expansion;
    try {
      expansion = expander.expand(rank);
    } catch (const dsl::Error&) {
      explain_why_undrawable(definition, group);
    }
    if (std::holds_alternative<compiler::Refusal>(expansion)) explain_why_undrawable(definition, group);
    transfers +=
        std::ssize(schedules.emplace_back(std::get<compiler::Schedule>(std::move(expansion))).transfers);
    steps += expander.steps_taken();
    if (transfers <= draw::max_transfers && steps <= compiler::Limits{}.steps) continue;
    throw dsl::Error(
        dsl::Code::limit, *definition.where,
        fmt::format("at {}, this is too much to draw: a picture takes {} transfers, and {} steps "
                    "of evaluation; draw a smaller group",
                    compiler::counted(group.size, "rank"), draw::max_transfers, compiler::Limits{}.steps));
  }
  return schedules;
}

class Draw final : public Command {
 public:
  [[nodiscard]] Description describe() const override {
    return {"draw", "Draw a schedule's messages, or its fault, as SVG",
            "tutti draw allreduce/ring --ranks 4 -o ring.svg"};
  }

  void declare(ArgumentList& arguments) override {
    arguments.text("SCHEDULE", word_, "A file, FILE:NAME or a built-in's name");
    arguments.text(
        "-n,--ranks", ranks_,
        fmt::format("The group's size, up to {} (default: 8, or that of the placement)", draw::max_ranks));
    arguments.text("-o,--output", output_, "The file to write; - is standard output");
    arguments.list("--set", settings_, "NAME=VALUE: set a parameter");
    arguments.text("--root", root_, "The root");
    placement_.declare(arguments, "all on one");
  }

  int run() override {
    const Variant variant = find_variant(word_, parse_parameters(settings_));
    const dsl::Definition& definition = variant.definition;
    refuse_source("-o", output_, definition);
    for (const char* ending : {".png", ".pdf", ".jpg", ".jpeg"}) {
      if (output_.ends_with(ending)) throw UsageError("-o: pictures are SVG; end the name in .svg");
    }
    try {
      write_picture(definition, parse_case(variant));
    } catch (const std::invalid_argument& error) {
      throw UsageError(error.what());
    }
    return 0;
  }

 private:
  [[nodiscard]] compiler::Case parse_case(const Variant& variant) const {
    const auto size =
        static_cast<int>(parse_integer("--ranks", placement_.ranks_or(ranks_, "8"), 1, draw::max_ranks));
    const auto root = static_cast<int>(parse_integer("--root", root_, 0, size - 1));
    compiler::Case group = placement_.place(size);
    group.root = dsl::traits(variant.definition.kind).rooted ? root : 0;
    group.parameters = variant.parameters;
    return group;
  }

  /// Throws a fault once it has been drawn.
  void write_picture(const dsl::Definition& definition, const compiler::Case& group) const {
    const std::vector<compiler::Schedule> schedules = expand_all(definition, group);
    const std::optional<compiler::Failure> failure = compiler::verify(definition, group).failure;
    const std::string svg =
        to_svg(draw::make_picture(definition, group, schedules, failure ? &*failure : nullptr));
    write_output(output_, [&](std::FILE* file) { fmt::print(file, "{}", svg); });
    if (failure) throw dsl::Error(failure->diagnostic);
  }

  std::string word_;
  std::string ranks_;
  std::string output_ = "-";
  std::vector<std::string> settings_;
  std::string root_ = "0";
  PlacementOptions placement_;
};

}  // namespace

std::unique_ptr<Command> make_draw() { return std::make_unique<Draw>(); }

}  // namespace tutti::cli
