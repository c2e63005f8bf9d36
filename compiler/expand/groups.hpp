// The current group: the whole one, as narrowed and renumbered by each open `among`.
#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/expand/value.hpp"

namespace tutti::compiler::evaluation {

class Groups {
 public:
  Groups(const Case& whole, Budget& budget);

  /// Goes back to the whole group, as another of its ranks. Its `hosts` are kept.
  void restart(int rank);

  [[nodiscard]] Integer rank() const { return groups_.back().rank; }
  [[nodiscard]] Integer size() const { return groups_.back().members->length(); }
  [[nodiscard]] Integer root() const;
  Value hosts();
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
    ListPointer hosts;  ///< Made when first read, as is the next.
    std::unordered_map<int, Integer> host_indices;
  };

  Group& with_hosts();
  [[nodiscard]] std::string extent() const;

  Budget& budget_;
  int root_;
  std::vector<int> host_of_;  ///< By rank in the whole group; empty if there is one host.
  std::vector<Group> groups_;
};

}  // namespace tutti::compiler::evaluation
