// The options that say which call is meant, shared by the subcommands that show or time one.
#pragma once

#include <tutti/port.hpp>

#include "tools/command/bench/trial.hpp"
#include "tools/command/cli/command.hpp"

namespace tutti::cli {

struct CallOptions {
  std::string type = "f32";
  std::string op = "sum";
  std::string root = "0";
  bool in_place = false;
  std::vector<std::string> assignments;

  void declare(ArgumentList& arguments);
  /// For a group of at most `size`.
  [[nodiscard]] bench::TrialSpec parse(dsl::Kind kind, int size) const;
};

/// What the library would know of a group that is placed so.
api::Placement placement_of(const compiler::Case& group);

Type parse_type(const std::string& text);
engine::Transport parse_transport(const std::string& text);

}  // namespace tutti::cli
