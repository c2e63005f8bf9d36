// Finds the launcher that started this process, and with it the other ranks of the job.
#pragma once

#include <optional>
#include <string>

#include "runtime/base/settings.hpp"
#include "runtime/group/formation.hpp"

namespace tutti::runtime {

struct Launch {
  Bootstrap bootstrap;
  /// The address from which this host reached the rendezvous; for `Endpoint::Options`.
  std::optional<IpAddress> route;
  /// "tutti run", "environment", "PMIx", or "none" for a group of one.
  std::string launcher;
};

/// Collective; call it again for each further group. Throws if the launcher is one that Tutti can't use.
Launch find_launcher(const Settings& settings);

/// What `find_launcher` would go by. Reads only the environment, as does `under_launcher`.
struct Launcher {
  std::string name;
  /// Why it can't be used, and what to do about that; empty if it can.
  std::string obstacle;
};
Launcher identify_launcher();

bool built_with_pmix();

/// Also true under a launcher that `find_launcher` refuses.
bool under_launcher();

}  // namespace tutti::runtime
