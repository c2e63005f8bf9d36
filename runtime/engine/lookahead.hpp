// The work of a call that lies outside its current step, on links that plan: grants for later steps, and the
// acknowledgements of earlier ones.
#pragma once

#include <vector>

#include "runtime/transport/planning_link.hpp"

namespace tutti::runtime {

class Lookahead {
 public:
  /// Has the links of an attached program size their rings for it.
  void reserve(const Program& program);

  /// For a program that has routes.
  void begin(engine::Call& call, const Program& program, std::uint64_t number);
  /// Sends the grants that have become possible.
  void grant();
  /// Once all operations are done: ends the call, if the device has done with its sources.
  bool finish(engine::Call& call);

  /// The oldest send of a past step whose source the device may still read; null if there is none.
  [[nodiscard]] static const engine::Operation* unacknowledged_send(engine::Call& call);

 private:
  void find_links(const Program& program);

  std::vector<PlanningLink*> by_peer_;  ///< In the order of the plan's peers; null for other links.
  std::vector<PlanningLink*> links_;
  std::vector<PlanningLink*> granting_;  ///< Those that have more to grant.
};

}  // namespace tutti::runtime
