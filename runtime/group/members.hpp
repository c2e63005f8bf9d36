// Who is in a group.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/control/contact.hpp"

namespace tutti::runtime {

class PlaceTable;

/// How a group was made from others. It gives each of a process's groups a `serial` of its own, on which the
/// members agree. A process remembers the serials of the groups that it has left, so those that a loop makes
/// should be consecutive: of all the salts on the way to a group, the largest is added, and the rest hashed.
struct Lineage {
  std::uint64_t hash_of_rest = 0;
  std::uint64_t largest_salt = 0;

  [[nodiscard]] Lineage child(std::uint64_t salt) const;
  [[nodiscard]] std::uint64_t serial() const { return hash_of_rest + largest_salt; }
};

/// Groups that are made from one another share one table of contacts, and one of places.
struct Members {
  std::uint64_t group = 0;  ///< Names the group in control messages.
  Lineage lineage;
  int rank = 0;
  std::shared_ptr<const std::vector<Contact>> contacts;
  std::vector<int> places;  ///< Each rank's place in `contacts`; empty if that is the rank.
  bool crowded = false;     ///< Some machine runs more ranks than it gives them CPUs.
  bool crowded_here = false;
  std::shared_ptr<const PlaceTable> place_table;  ///< In the order of `contacts`.

  [[nodiscard]] int size() const {
    return static_cast<int>(places.empty() ? contacts->size() : places.size());
  }
  [[nodiscard]] const Contact& contact(int of) const { return (*contacts)[places.empty() ? of : places[of]]; }

  /// Each rank's host, numbered in order of appearance. Empty if all share one.
  [[nodiscard]] std::vector<int> hosts() const;

  /// Such as "rank 3 (pid 4711 on node3)".
  [[nodiscard]] std::string name_of(int of) const;

  /// The group of these ranks, in this order, which must include this rank. Its ranks must pass the same
  /// `salt`, and no other group of these ranks that is made from this one may have it. A salt below 2^32
  /// counts the groups that this process has made from this one, whatever their ranks.
  [[nodiscard]] Members subset(std::span<const int> ranks, std::uint64_t salt) const;
};

}  // namespace tutti::runtime
