#include "runtime/topology/place_table.hpp"

#include <algorithm>

namespace tutti::runtime {

void PlaceTable::discover() const {
  if (bindings_.empty()) return;
  const std::vector<PlaceInHost> found = discover_places(bindings_);
  for (std::size_t rank = 0; rank < places_.size(); ++rank) {
    if (places_[rank].in_host == PlaceInHost{}) places_[rank].in_host = found[rank];
  }
}

compiler::Levels PlaceTable::levels_of(std::span<const int> ranks) const {
  std::call_once(discovered_, [this] { discover(); });
  compiler::Levels levels;
  for (std::size_t i = 0; i < (ranks.empty() ? places_.size() : ranks.size()); ++i) {
    const Place& place = places_[ranks.empty() ? i : static_cast<std::size_t>(ranks[i])];
    levels.switches.push_back(place.leaf_switch);
    levels.sockets.push_back(place.in_host.socket);
    levels.numa_nodes.push_back(place.in_host.numa_node);
    levels.caches.push_back(place.in_host.cache);
  }
  for (auto* level : {&levels.switches, &levels.sockets, &levels.numa_nodes, &levels.caches}) {
    if (std::ranges::count(*level, compiler::unknown_place) == std::ssize(*level)) level->clear();
  }
  return levels;
}

}  // namespace tutti::runtime
