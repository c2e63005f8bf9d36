// Times the way from a parsed schedule to code that can run, for every built-in schedule at its default
// parameters, and prints the slowest cases. Run it twice with one new TUTTI_CACHE_DIR: the first run
// compiles, and the second loads from the cache.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "compiler/catalog/catalog.hpp"
#include "compiler/pipeline.hpp"
#include "runtime/call/call_program.hpp"
#include "runtime/jit/jit.hpp"
#include "runtime/transport/short_bytes.hpp"

namespace {

using namespace tutti;
using runtime::CodeSource;
using runtime::Transport;

struct Sample {
  double milliseconds;
  std::string what;
};

template <class Work>
double milliseconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

CodeSource compile(const api::Algorithm& algorithm, int size, int rank, Transport transport,
                   const runtime::Settings& settings) {
  const Call call{.kind = static_cast<Kind>(algorithm.definition.kind), .type = Type::f64, .count = 1};
  const auto program = api::make_program(algorithm, {size}, rank, call);
  const compiler::LinkBinding link{nullptr, transport, runtime::short_bytes(transport, settings)};
  program->attach(std::vector(program->plan().peers.size(), link));
  return runtime::jit_compile(*program, settings).source;
}

void print(std::string_view title, std::vector<Sample>& samples) {
  if (samples.empty()) return;
  std::ranges::sort(samples, std::greater{}, &Sample::milliseconds);
  fmt::print("{}: {} programs, median {:.1f} ms; the slowest:\n", title, samples.size(),
             samples[samples.size() / 2].milliseconds);
  samples.resize(std::min<std::size_t>(samples.size(), 8));
  for (const Sample& sample : samples) fmt::print("{:8.1f} ms  {}\n", sample.milliseconds, sample.what);
}

}  // namespace

int main() try {
  const runtime::Settings settings = runtime::Settings::from_environment();
  fmt::print("loading LLVM: {:.1f} ms\n", milliseconds_of([&] { runtime::require_jit(settings); }));
  std::map<CodeSource, std::vector<Sample>> samples;
  for (const std::string& name : catalog::builtin_names()) {
    const dsl::Definition& definition = catalog::builtin(name);
    const api::SharedAlgorithm algorithm = api::make_algorithm(definition);
    for (const int size : {1024, 1000, 64, 7, 4}) {
      if (std::holds_alternative<compiler::Refusal>(compiler::Expander(definition, {size}).expand(0)))
        continue;
      for (const int rank : {0, size / 2 + 1}) {
        for (const Transport transport : {Transport::shm, Transport::verbs}) {
          CodeSource source{};
          const double time =
              milliseconds_of([&] { source = compile(*algorithm, size, rank, transport, settings); });
          samples[source].push_back(
              {time, fmt::format("{}, rank {} of {}, {}", name, rank, size, runtime::name_of(transport))});
        }
      }
    }
  }
  print("compiled", samples[CodeSource::compiled]);
  print("from the cache", samples[CodeSource::disk_cache]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
