// The subcommands of `tutti`. Each lives in the source file of its name.
#pragma once

#include <memory>
#include <vector>

#include "tools/command/cli/command.hpp"

namespace tutti::cli {

std::unique_ptr<Command> make_check();
std::unique_ptr<Command> make_show();
std::unique_ptr<Command> make_bench();
std::unique_ptr<Command> make_tune();
std::unique_ptr<Command> make_run();
std::unique_ptr<Command> make_compile();
std::unique_ptr<Command> make_cost();
std::unique_ptr<Command> make_draw();
std::unique_ptr<Command> make_import();
std::unique_ptr<Command> make_list();
std::unique_ptr<Command> make_info();

/// In the order that `tutti --help` shows them.
inline std::vector<std::unique_ptr<Command>> all_commands() {
  std::vector<std::unique_ptr<Command>> commands;
  commands.push_back(make_check());
  commands.push_back(make_show());
  commands.push_back(make_bench());
  commands.push_back(make_tune());
  commands.push_back(make_run());
  commands.push_back(make_compile());
  commands.push_back(make_draw());
  commands.push_back(make_cost());
  commands.push_back(make_import());
  commands.push_back(make_list());
  commands.push_back(make_info());
  return commands;
}

}  // namespace tutti::cli
