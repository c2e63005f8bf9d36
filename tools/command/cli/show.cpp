// `tutti show`: one rank's part of a schedule, at any stage of the compiler.
#include <fmt/format.h>

#include <tutti/operators.hpp>

#include "compiler/backends/cpp/cpp.hpp"
#include "compiler/backends/llvm/blueprint.hpp"
#include "compiler/backends/tasks/tasks.hpp"
#include "compiler/catalog/catalog.hpp"
#include "compiler/pipeline.hpp"
#include "runtime/call/call_program.hpp"
#include "runtime/call/offloading.hpp"
#include "runtime/jit/jit.hpp"
#include "runtime/transport/short_bytes.hpp"
#include "tools/command/cli/call_options.hpp"
#include "tools/command/cli/commands.hpp"
#include "tools/command/cli/placement_options.hpp"
#include "tools/command/cli/task_counts.hpp"
#include "tools/command/cli/values.hpp"
#include "tools/command/cli/variants.hpp"

namespace tutti::cli {
namespace {

enum class Stage : std::uint8_t { schedule, passes, plan, cpp, llvm, tasks };

constexpr std::uint64_t most_listed_tasks = 1 << 20;

void require_proof(const dsl::Definition& definition, const compiler::Case& group) {
  const compiler::Verdict verdict = compiler::verify_group(definition, group);
  if (verdict.failure) throw dsl::Error(verdict.failure->diagnostic);
  if (verdict.sound()) return;
  // If a `require` refuses the group, this throws its message.
  compiler::expand_one(definition, group, 0);
  throw Error(Cause::schedule,
              fmt::format("{} could not be verified: {}", catalog::full_name(definition), verdict.note));
}

class ShowCommand final : public Command {
 public:
  [[nodiscard]] Description describe() const override {
    return {"show", "Print one rank's part of a schedule at a stage of the compiler",
            "tutti show allreduce/recursive_doubling --ranks 6 --rank 1 --stage plan"};
  }

  void declare(ArgumentList& arguments) override {
    arguments.text("SCHEDULE", word_, "A file, FILE:NAME, or a built-in such as allreduce/knomial:radix=2");
    arguments.text("-n,--ranks", ranks_, "The size of the group (default: 4, or that of the placement)");
    arguments.text("--rank", rank_, "Whose part to print");
    arguments.text("--stage", stage_,
                   "schedule (as written), passes (after each one), plan, cpp, llvm or tasks");
    arguments.text("--bytes", bytes_, "For llvm and tasks: the size of one rank's row");
    arguments.text("--transport", transport_,
                   "For llvm: shm, verbs or tcp; by default shm within a host, else verbs");
    arguments.text("--atomic-bytes", atomic_bytes_, "For tasks: the most that one atomic covers");
    call_.declare(arguments);
    placement_.declare(arguments, "all on one host");
  }

  int run() override {
    const auto stage = static_cast<Stage>(
        parse_choice("--stage", stage_, {"schedule", "passes", "plan", "cpp", "llvm", "tasks"}));
    const auto size =
        static_cast<int>(parse_integer("--ranks", placement_.ranks_or(ranks_, "4"), 1, max_group_size));
    const auto rank = static_cast<int>(parse_integer("--rank", rank_, 0, size - 1));
    const std::uint64_t bytes = parse_bytes("--bytes", bytes_);
    compiler::Case group = placement_.place(size);
    const Variant variant = find_variant(word_, parse_parameters(call_.assignments));
    const dsl::Definition& definition = variant.definition;
    const bench::TrialSpec spec = call_.parse(definition.kind, size);
    group.root = spec.root;
    group.parameters = variant.parameters;
    const compiler::Target target{spec.in_place ? bench::in_place_overlap(definition.kind, rank, spec.root)
                                                : compiler::Overlap::none};

    // A faulty schedule can be shown as written, which helps to mend it. The later stages assume a sound one.
    if (stage != Stage::schedule) require_proof(definition, group);
    if (stage == Stage::schedule || stage == Stage::passes) {
      compiler::Schedule schedule = compiler::expand_one(definition, group, rank);
      fmt::print("{}", compiler::to_text(schedule));
      if (stage == Stage::passes) print_passes(schedule, target);
      return 0;
    }
    if (stage == Stage::plan || stage == Stage::cpp) {
      const auto plan = compiler::make_plan(definition, group, rank, target);
      fmt::print("{}", stage == Stage::plan ? compiler::to_text(*plan) : compiler::to_cpp(*plan));
      return 0;
    }
    const Call call = bench::call_for(spec.problem(bytes, size));
    const auto program = api::make_program(*api::make_algorithm(definition, group.parameters),
                                           placement_of(group), rank, call, target.overlap);
    stage == Stage::llvm ? print_llvm(*program, group, rank) : print_tasks(*program, call);
    return 0;
  }

 private:
  static void print_passes(compiler::Schedule& schedule, const compiler::Target& target) {
    compiler::optimize(schedule, target, [](std::string_view pass, const compiler::Schedule& after) {
      fmt::print("\n# after {}\n{}", pass, compiler::to_text(after));
    });
  }

  void print_tasks(const compiler::Program& program, const Call& call) const {
    const std::uint64_t atomic_elements = parse_atomic_elements(atomic_bytes_, program.element_bytes());
    compiler::TaskOptions options;
    if (dsl::traits(call.kind).reduces) {
      if (const std::string obstacle = api::obstacle_in_operator(call); !obstacle.empty())
        throw Error(Cause::unavailable, "this call has no task list, since " + obstacle);
      if (is_floating(call.type)) options.floating_elements = call.count;
    }
    if (const std::uint64_t tasks = count_tasks(lower_to_tasks(program, options), atomic_elements);
        tasks > most_listed_tasks)
      throw UsageError(
          fmt::format("this list has {} tasks, and at most {} are shown", tasks, most_listed_tasks));
    options.atomic_elements = atomic_elements;
    fmt::print("{}", compiler::to_text(lower_to_tasks(program, options), program.plan()));
  }

  void print_llvm(compiler::Program& program, const compiler::Case& group, int rank) const {
    using runtime::Transport;
    const runtime::Settings settings = runtime::Settings::from_environment();
    std::vector<compiler::LinkBinding> links;
    for (const int peer : program.plan().peers) {
      Transport transport =
          group.hosts.empty() || group.hosts[peer] == group.hosts[rank] ? Transport::shm : Transport::verbs;
      if (!transport_.empty() && peer != rank) transport = parse_transport(transport_);
      links.push_back({nullptr, transport, runtime::short_bytes(transport, settings)});
    }
    program.attach(links);
    fmt::print("; rank {} of {}: {}\n{}{}", rank, group.size, program.signature().text(),
               compiler::steps_left_to_library(program), runtime::jit_listing(program, settings));
  }

  std::string word_;
  std::string ranks_;
  std::string rank_ = "0";
  std::string stage_ = "schedule";
  std::string bytes_ = "8";
  std::string atomic_bytes_{default_atomic_bytes};
  std::string transport_;
  CallOptions call_;
  PlacementOptions placement_;
};

}  // namespace

std::unique_ptr<Command> make_show() { return std::make_unique<ShowCommand>(); }

}  // namespace tutti::cli
