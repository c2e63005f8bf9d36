// Which of a host's ports each of its ranks prefers.
#pragma once

#include <span>

#include "runtime/transport/verbs/survey.hpp"

namespace tutti::runtime {

/// Takes usable ports, the fastest first, and puts those nearest to `own_node` first. Ports of under half the
/// best rate come last however near they are, as does a second kind of network. Ranks that have the same
/// nearest ports take them in turn: `earlier_nodes` has the NUMA node of each earlier rank of this host. A
/// node of -1 stands for a rank that may run anywhere.
std::vector<PortSurvey> in_order_of_preference(std::vector<PortSurvey> ports, int own_node,
                                               std::span<const int> earlier_nodes, Verbs& verbs);

}  // namespace tutti::runtime
