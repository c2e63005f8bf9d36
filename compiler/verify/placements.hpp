// The placements in which a schedule is proved when the user names none.
#pragma once

#include <string>
#include <vector>

#include "compiler/expand/placement.hpp"

namespace tutti::compiler {

struct NamedPlacement {
  std::string name;  ///< Such as "round-robin". Placements of one sort share it. Empty if it is not reported.
  std::vector<int> hosts;
  Levels levels;
};

/// The placements of a group that differ from each other. Only those for a schedule that reads more than
/// hosts have other levels.
std::vector<NamedPlacement> standard_placements(int size, bool with_levels);

/// As `--hosts` takes it, cut short if it is long.
std::string placement_text(int size, const std::vector<int>& hosts, const Levels& levels);

/// Such as "switches of 32, hosts of 8, sockets of 4".
std::string name_of(const RegularMachine& machine);

/// "one host, round-robin, hosts of 2..4,8": all the names, with those of blocks taken together.
std::string placements_text(const std::vector<std::string>& names);

}  // namespace tutti::compiler
