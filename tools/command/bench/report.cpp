#include "tools/command/bench/report.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "compiler/catalog/catalog.hpp"
#include "runtime/reduce/reduction.hpp"

namespace tutti::bench {
namespace {

using Json = nlohmann::ordered_json;

/// In GB/s, of the longer buffer.
double algorithm_bandwidth(const Row& row) {
  return static_cast<double>(std::max(input_bytes(row.problem), output_bytes(row.problem))) / row.seconds /
         1e9;
}

/// What the busiest link must carry for that, with the factors of nccl-tests.
double bus_bandwidth(const Row& row) {
  const dsl::KindTraits& kind = dsl::traits(row.problem.kind);
  const double others = (row.problem.size - 1.0) / row.problem.size;
  const bool by_rank = kind.input == dsl::Rows::per_rank || kind.output == dsl::Rows::per_rank;
  if (row.problem.kind == dsl::Kind::allreduce) return 2 * others * algorithm_bandwidth(row);
  return (by_rank ? others : 1) * algorithm_bandwidth(row);
}

Json to_json(const Row& row) {
  Json json{{"bytes", row_bytes(row.problem)},
            {"count", row.problem.count},
            {"iterations", row.calls},
            {"time_us", row.seconds * 1e6},
            {"algbw_gbs", algorithm_bandwidth(row)},
            {"busbw_gbs", bus_bandwidth(row)},
            {"wrong", row.wrong}};
  if (row.overlap) json["overlap"] = *row.overlap;
  if (row.over_bare) json["over_bare_exchange"] = *row.over_bare;
  if (row.engine == compiler::Engine::jit) {
    constexpr std::array sources{"compiled", "disk cache", "memory"};
    json["jit"] = {{"time_ms", row.compile_seconds * 1e3},
                   {"source", sources[static_cast<std::size_t>(row.code_source)]}};
  }
  const auto per_call = [&](std::uint64_t sum) {
    return static_cast<double>(sum) / static_cast<double>(row.traffic_calls);
  };
  const runtime::Traffic& traffic = row.traffic;
  json["rank_0_per_call"] = {{"messages", per_call(traffic.messages)},
                             {"work_requests", per_call(traffic.work_requests)},
                             {"post_calls", per_call(traffic.post_calls)},
                             {"signalled", per_call(traffic.signalled)},
                             {"credit_messages", per_call(traffic.credit_messages)},
                             {"registrations", per_call(traffic.registrations)},
                             {"staged_bytes", per_call(traffic.staged_bytes)}};
  return json;
}

}  // namespace

void Report::print_heading(const Row& first) const {
  const dsl::KindTraits& kind = dsl::traits(spec_.definition->kind);
  std::string call = catalog::full_name(*spec_.definition);
  for (const auto& [name, value] : spec_.parameters) call += fmt::format(" {}={}", name, value);
  if (kind.output != dsl::Rows::none) call += fmt::format(", {}", runtime::name_of(spec_.type));
  if (kind.reduces) call += fmt::format(" {}", runtime::name_of(spec_.op));
  if (kind.rooted) call += fmt::format(", root {}", spec_.root);
  fmt::print("# {}{}; {}\n", call, spec_.in_place ? ", in place" : "", proof_);
  fmt::print("# ranks {}, transport {}, engine {}\n", first.problem.size, first.transport,
             runtime::name_of(first.engine));
  fmt::print("# {:>10} {:>11} {:>12} {:>12} {:>12} {:>7}{}{}\n", "bytes", "count", "time (us)",
             "algbw (GB/s)", "busbw (GB/s)", "wrong", first.overlap ? "  overlap" : "",
             first.over_bare ? "  time/bare" : "");
}

void Report::add(const Row& row) {
  rows_.push_back(row);
  if (json_) return;
  if (rows_.size() == 1) print_heading(row);
  fmt::print("{:>12} {:>11} {:>12.3f} {:>12.3f} {:>12.3f} {:>7}", row_bytes(row.problem), row.problem.count,
             row.seconds * 1e6, algorithm_bandwidth(row), bus_bandwidth(row), row.wrong);
  if (row.overlap) fmt::print(" {:>7.1f}%", *row.overlap * 100);
  if (row.over_bare) fmt::print(" {:>10.2f}", *row.over_bare);
  fmt::print("\n");
  std::fflush(stdout);
}

void Report::print_json() const {
  const dsl::KindTraits& kind = dsl::traits(spec_.definition->kind);
  const Row& first = rows_.front();
  Json json{{"schedule", catalog::full_name(*spec_.definition)},
            {"parameters", spec_.parameters},
            {"proof", proof_},
            {"ranks", first.problem.size},
            {"transport", first.transport},
            {"engine", runtime::name_of(first.engine)},
            {"type", runtime::name_of(spec_.type)},
            {"in_place", spec_.in_place}};
  if (kind.reduces) json["op"] = runtime::name_of(spec_.op);
  if (kind.rooted) json["root"] = spec_.root;
  for (const Row& row : rows_) json["results"].push_back(to_json(row));
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

void Report::finish() const {
  if (json_) print_json();
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw runtime::system_failure("can't write the report", errno);
}

}  // namespace tutti::bench
