// The current group: the whole one, as narrowed and renumbered by each open `among`.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "compiler/expand/value.hpp"

namespace tutti::compiler::evaluation {

class Groups {
 public:
  Groups(const Case& whole, Budget& budget);

  /// Goes back to the whole group, as another of its ranks. What it has worked out of the machine is kept.
  void restart(int rank);

  [[nodiscard]] Integer rank() const { return groups_.back().rank; }
  [[nodiscard]] Integer size() const { return groups_.back().members->length(); }
  [[nodiscard]] Integer root() const;
  /// A list for each host, socket or other part of the machine, in order of their first ranks.
  Value ranks_by(Level level);
  Integer host_index();

  /// Checks a peer, and gives its rank in the whole group.
  [[nodiscard]] int whole_rank(const Value& peer) const;

  /// Checks the list, and enters it if it has this rank.
  bool enter(const Value& list);
  void leave(Integer levels) { groups_.resize(groups_.size() - static_cast<std::size_t>(levels)); }

 private:
  struct Group {
    ListPointer members;  ///< Their ranks in the whole group.
    Integer rank = 0;
    std::array<ListPointer, dsl::level_count> by_level;  ///< Each is made when first read.
    std::unordered_map<int, Integer> host_indices;       ///< Made with the level of hosts.
  };

  /// As `compiler::parts_at`, by rank in the whole group.
  const std::vector<int>& parts_at(Level level);
  [[nodiscard]] std::string extent() const;

  Budget& budget_;
  int root_;
  std::vector<int> host_of_;  ///< By rank in the whole group; empty if there is one host.
  Levels levels_;
  std::array<std::optional<std::vector<int>>, dsl::level_count> parts_;
  std::vector<Group> groups_;
};

}  // namespace tutti::compiler::evaluation
