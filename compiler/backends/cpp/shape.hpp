// The shapes that ahead-of-time code is written for.
//
// Plans differ in how often they go round a loop, and in which operand comes first in each round. Code for
// each plan's own shape would grow with the sizes listed, so plans that perform the same statements share
// one.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "compiler/plan/plan.hpp"

namespace tutti::compiler {

/// Equal for nodes, of any plans of a schedule, that one piece of code performs.
std::uint64_t node_key(const Plan& plan, const Plan::Node& node);

/// Code for it can run any plan whose nodes it has, in any order.
struct SharedShape {
  struct Node {
    std::uint64_t key = 0;
    Opcode opcode = Opcode::end;
    Form form = Form::empty;
    bool opens_step = false;
    Plan::SourceLine line;
    std::set<std::uint64_t> successors;  ///< The keys of the nodes that were seen to follow it.
  };

  /// `example` says whose plan it was made for first, such as "rank 3 of 8".
  SharedShape(const Plan& plan, std::string first_example);

  void merge(const SharedShape& other);
  [[nodiscard]] std::size_t label_of(std::uint64_t key) const;

  std::string example;
  std::vector<Node> nodes;  ///< By label. The last is the end.
};

/// Collects the shapes of one schedule's plans.
class ShapeSet {
 public:
  void add(const Plan& plan, const std::string& example);

  /// Smallest first. If they have over `max_nodes` in all, they become one, which bounds the compiler's work
  /// by the length of the schedule's text.
  [[nodiscard]] std::vector<SharedShape> shapes() const;

  static constexpr std::size_t max_nodes = 48;

 private:
  std::map<std::set<std::uint64_t>, SharedShape> by_statements_;
};

}  // namespace tutti::compiler
