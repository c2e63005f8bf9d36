// What `tutti bench` prints.
#pragma once

#include <optional>

#include "tools/command/bench/trial.hpp"

namespace tutti::bench {

/// The figures for one size.
struct Row {
  Problem problem;
  std::string transport;  ///< Those that carried its messages, on any rank.
  compiler::Engine engine = compiler::Engine::interpreter;
  std::size_t calls = 0;
  double seconds = 0;
  std::uint64_t wrong = 0;
  std::optional<double> overlap;    ///< From 0 to 1.
  std::optional<double> over_bare;  ///< The time, as a multiple of a bare exchange's.
  double compile_seconds = 0;       ///< On rank 0, like what follows.
  runtime::CodeSource code_source = runtime::CodeSource::compiled;
  runtime::Traffic traffic;
  std::size_t traffic_calls = 0;
};

class Report {
 public:
  Report(TrialSpec spec, std::string proof, bool json)
      : spec_(std::move(spec)), proof_(std::move(proof)), json_(json) {}

  /// A table grows row by row; JSON comes at the end.
  void add(const Row& row);
  void finish() const;

 private:
  void print_heading(const Row& first) const;
  void print_json() const;

  TrialSpec spec_;
  std::string proof_;
  bool json_;
  std::vector<Row> rows_;
};

}  // namespace tutti::bench
