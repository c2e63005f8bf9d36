// Mutates the library's schedules at random. Whatever the verifier accepts must give right results when it
// runs.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <random>
#include <set>

#include "compiler/catalog/catalog.hpp"
#include "compiler/verify/verify.hpp"
#include "tests/support/calls.hpp"
#include "tests/support/threads.hpp"

namespace tutti::testing {
namespace {

using Random = std::mt19937_64;
using Lines = std::vector<std::string>;

/// Each may stand for the other.
constexpr std::pair<std::string_view, std::string_view> swaps[] = {{" + ", " - "},
                                                                   {" < ", " <= "},
                                                                   {" > ", " >= "},
                                                                   {" == ", " != "},
                                                                   {"1", "2"},
                                                                   {"2", "3"},
                                                                   {"0..", "1.."},
                                                                   {"recv ", "reduce "},
                                                                   {"input", "output"},
                                                                   {"step {", "if true {"},
                                                                   {"rank", "(size - 1 - rank)"},
                                                                   {" * ", " / "},
                                                                   {"output", "reverse(output)"},
                                                                   {"size", "(size - 1)"},
                                                                   {"reverse(", "("},
                                                                   {"4", "3"}};

constexpr std::string_view insertions[] = {
    "copy output to output",
    "copy input to output",
    "step { send output to rank; recv output from rank }",
    "scratch kept like output; copy output to kept; copy kept to output",
    "scratch kept like output; step { send output to rank; recv kept from rank }; copy kept to output",
    "copy output to reverse(output); copy reverse(output) to output",
    "step { signal (rank + 1) % size; wait (rank - 1) % size }",
    "scratch got like output; step { send output to (rank + 1) % size; recv got from (rank - 1) % size }",
    ("step { send output to (rank + 1) % size; recv output from (rank - 1) % size }"
     "step { send output to (rank - 1) % size; recv output from (rank + 1) % size }"),
    "} step {"};

std::size_t below(Random& random, std::size_t end) { return random() % end; }

Lines code_lines(std::string_view text) {
  Lines lines;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    const std::string_view line = text.substr(start, std::min(end, text.find('#', start)) - start);
    if (line.find_first_not_of(' ') != std::string_view::npos) lines.emplace_back(line);
  }
  return lines;
}

void mutate(Lines& lines, Random& random) {
  const std::size_t at = below(random, lines.size());
  std::string& line = lines[at];
  switch (below(random, 8)) {
    case 0: line.clear(); break;
    case 1: line += "\n" + line; break;
    case 2: std::swap(line, lines[(at + 1) % lines.size()]); break;
    case 3:
    case 4: line += fmt::format("\n{}", insertions[below(random, std::size(insertions))]); break;
    default:
      for (int attempt = 0; attempt < 10; ++attempt) {
        auto [from, to] = swaps[below(random, std::size(swaps))];
        if (below(random, 2) == 0) std::swap(from, to);
        const std::size_t found = line.find(from, below(random, line.size() + 1));
        if (found == std::string::npos) continue;
        line.replace(found, from.size(), to);
        break;
      }
  }
}

/// Mutates the schedule's own file or one that it uses.
std::optional<dsl::Definition> make_mutant(const dsl::Definition& original, Random& random,
                                           std::string& text) {
  const dsl::Source& chosen =
      *original.sources[below(random, 2) == 0 ? 0 : below(random, original.sources.size())];
  Lines lines = code_lines(chosen.text);
  for (std::size_t count = 1 + below(random, 2); count != 0; --count) mutate(lines, random);
  text = fmt::format("{}\n", fmt::join(lines, "\n"));
  const dsl::Library library = [&](std::string_view path) -> std::optional<std::string_view> {
    const std::optional<std::string_view> built_in = catalog::library()(path);
    return built_in == chosen.text ? std::string_view{text} : built_in;
  };
  try {
    const std::vector<dsl::Definition> found = dsl::load_text(
        {"mutant.tutti", &chosen == original.sources[0] ? text : original.sources[0]->text}, library);
    if (found.size() == 1) return found[0];
  } catch (const dsl::Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

/// The transfers of all ranks, without their source lines. Empty if expanding fails, is refused, or takes
/// long.
std::string behaviour(const dsl::Definition& definition, const compiler::Case& group) {
  std::string text = ".";
  try {
    compiler::Expander expander(definition, group, {.steps = 100'000});
    for (int rank = 0; rank < group.size; ++rank) {
      const auto expanded = expander.expand(rank);
      if (!std::holds_alternative<compiler::Schedule>(expanded)) return {};
      for (const compiler::Transfer& transfer : std::get<compiler::Schedule>(expanded).transfers) {
        text += fmt::format("\n{} {} {} {}", rank, transfer.step, static_cast<int>(transfer.action),
                            transfer.peer);
        for (const compiler::Blocks* blocks : {&transfer.from, &transfer.to}) {
          for (const compiler::Run& run : *blocks)
            text += fmt::format(" {}:{}+{}", static_cast<int>(run.buffer), run.first, run.count);
        }
      }
    }
  } catch (const dsl::Error&) {
    return {};
  }
  return text;
}

struct Mutant {
  dsl::Definition definition;
  std::string text;
  int root;
};

/// Mutants that the verifier accepts and that do something new. `rejected` counts the others that got that
/// far.
std::vector<Mutant> sound_mutants(int size, std::size_t wanted, int& rejected) {
  Random random(size);
  std::vector<Mutant> mutants;
  std::set<std::string> seen{""};
  while (mutants.size() < wanted) {
    const dsl::Definition& original =
        schedule(catalog::builtin_names()[below(random, catalog::builtin_names().size())]);
    const compiler::Case group{size,
                               dsl::traits(original.kind).rooted ? static_cast<int>(below(random, size)) : 0};
    std::string text;
    const std::optional<dsl::Definition> mutant = make_mutant(original, random, text);
    seen.insert(behaviour(original, group));
    if (!mutant || !seen.insert(behaviour(*mutant, group)).second) continue;
    const compiler::Verdict verdict = compiler::verify(*mutant, group);
    REQUIRE_MESSAGE(!(verdict.failure && verdict.failure->compiler_bug), text);
    if (verdict.sound()) mutants.push_back({*mutant, text, group.root});
    rejected += verdict.sound() ? 0 : 1;
  }
  return mutants;
}

void run_mutant(Communicator& group, const Mutant& mutant, int number) {
  // Each rank takes its turn with each engine and with being in place.
  const int turn = group.rank() + number;
  try {
    for (const std::uint64_t count : {3, 211}) {
      const bool compiled = count == 3 ? turn % group.size() == 0 : turn % (2 * group.size()) == 1;
      TestCall call(group, mutant.definition,
                    {.count = count,
                     .root = mutant.root,
                     .in_place = (turn / 2 + count / 4) % 2 == 0,
                     .engine = compiled ? Engine::jit : Engine::interpreter,
                     .engines_differ = true});
      call.run();
      call.run();
    }
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{}\n{}", error.what(), mutant.text));
  }
}

TEST_CASE("mutants that the verifier accepts give right results") {
  const char* asked = std::getenv("MUTANTS");
  const std::size_t wanted = asked == nullptr ? 40 : std::stoul(asked);
  for (const int size : {2, 3, 4, 6}) {
    int rejected = 0;
    const std::vector<Mutant> mutants = sound_mutants(size, wanted, rejected);
    CHECK(rejected > 10);
    expect_success({size, {{"TUTTI_CHUNK_BYTES", "128"}, {"TUTTI_CREDITS", size % 2 == 0 ? "1" : "4"}}},
                   [&](Communicator& group) {
                     for (std::size_t i = 0; i < mutants.size(); ++i)
                       run_mutant(group, mutants[i], static_cast<int>(i));
                   });
  }
}

}  // namespace
}  // namespace tutti::testing
