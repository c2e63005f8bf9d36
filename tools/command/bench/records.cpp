// The results as JSON and CSV, for programs to read. Both are made from one record of each row.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "runtime/reduce/reduction.hpp"
#include "tools/command/bench/results.hpp"

namespace tutti::bench {
namespace {

using Json = nlohmann::ordered_json;

std::string dumped(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// What all rows share.
Json call_record(const Results& results) {
  const TrialSpec& spec = results.spec;
  const dsl::KindTraits& kind = dsl::traits(spec.kind);
  Json json{{"kind", kind.name},
            {"ranks", results.placement.size},
            {"hosts", results.host_count()},
            {"host_of_rank", results.hosts()},
            {"crowded", results.placement.crowded},
            {"type", runtime::name_of(spec.type)},
            {"in_place", spec.in_place},
            {"memory", spec.stable ? "stable" : "ordinary"}};
  if (kind.reduces) json["op"] = runtime::name_of(spec.op);
  if (kind.rooted) json["root"] = spec.root;
  return json;
}

Json row_record(const Results& results, const Result& row) {
  Json json{{"name", results.names[row.contestant]},
            {"bytes", row_bytes(row.problem)},
            {"count", row.problem.count},
            {"iterations", row.calls},
            {"batches", row.batches},
            {"time_us", row.seconds.median * 1e6},
            {"min_us", row.seconds.least * 1e6},
            {"q1_us", row.seconds.lower_quartile * 1e6},
            {"q3_us", row.seconds.upper_quartile * 1e6},
            {"max_us", row.seconds.most * 1e6},
            {"speedup", row.speedup.median},
            {"speedup_q1", row.speedup.lower_quartile},
            {"speedup_q3", row.speedup.upper_quartile},
            {"algbw_gbs", row.algorithm_bandwidth()},
            {"busbw_gbs", row.bus_bandwidth()},
            {"wrong", row.wrong},
            {"schedule", row.ran.schedule},
            {"parameters", row.ran.parameters},
            {"transport", row.ran.transport},
            {"engine", row.ran.engine}};
  if (row.overlap) json["overlap"] = *row.overlap;
  if (row.over_bare) json["over_bare_exchange"] = *row.over_bare;
  return json;
}

Json traffic_record(const Result& row) {
  const auto per_call = [&](std::uint64_t sum) {
    return static_cast<double>(sum) / static_cast<double>(row.traffic_calls);
  };
  const runtime::Traffic& traffic = row.traffic;
  return {{"messages", per_call(traffic.messages)},
          {"work_requests", per_call(traffic.work_requests)},
          {"post_calls", per_call(traffic.post_calls)},
          {"signalled", per_call(traffic.signalled)},
          {"credit_messages", per_call(traffic.credit_messages)},
          {"registrations", per_call(traffic.registrations)},
          {"staged_bytes", per_call(traffic.staged_bytes)}};
}

/// As RFC 4180 has it.
std::string csv_field(const Json& value) {
  if (value.is_number_float()) return fmt::format("{:.6g}", value.get<double>());
  if (!value.is_string()) return dumped(value, -1);
  std::string text = value.get<std::string>();
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace

std::string to_json(const Results& results) {
  Json json = Json::object();
  if (results.names.size() == 1 && results.names[0].starts_with(results.rows[0].ran.schedule)) {
    const WhatRan& ran = results.rows[0].ran;
    json = {{"schedule", ran.schedule}, {"parameters", ran.parameters}, {"proof", ran.proof}};
  }
  json.update(call_record(results));
  json["transport"] = results.all_of(&WhatRan::transport);
  json["engine"] = results.all_of(&WhatRan::engine);
  json["names"] = results.names;
  for (const Result& row : results.rows) {
    Json& record = json["results"].emplace_back(row_record(results, row));
    record["reason"] = row.ran.reason;
    record["proof"] = row.ran.proof;
    if (const auto& compilation = row.ran.compilation) {
      constexpr std::array sources{"compiled", "disk cache", "memory"};
      record["jit"] = {{"time_ms", compilation->seconds * 1e3},
                       {"source", sources.at(static_cast<std::size_t>(compilation->source))}};
    }
    record["rank_0_per_call"] = traffic_record(row);
  }
  return dumped(json, 2) + '\n';
}

std::string to_csv(const Results& results) {
  std::string text;
  for (const Result& row : results.rows) {
    Json record = row_record(results, row);
    record.update(call_record(results));
    record["parameters"] = parameter_text(row.ran);
    record["host_of_rank"] = fmt::format("{}", fmt::join(results.hosts(), " "));
    std::vector<std::string> headings;
    std::vector<std::string> fields;
    for (const auto& field : record.items()) {
      headings.push_back(field.key());
      fields.push_back(csv_field(field.value()));
    }
    if (text.empty()) text = fmt::format("{}\n", fmt::join(headings, ","));
    text += fmt::format("{}\n", fmt::join(fields, ","));
  }
  return text;
}

}  // namespace tutti::bench
