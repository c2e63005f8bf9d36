#include "runtime/transport/verbs/port_choice.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "runtime/transport/verbs/verbs.hpp"

namespace tutti::runtime {
namespace {

/// The ports as the ranks of one NUMA node see them.
struct Ranking {
  std::vector<std::size_t> order;
  std::size_t best = 0;  ///< So many at the front are equally good.

  [[nodiscard]] bool has_same_best(const Ranking& other) const {
    return best == other.best && std::equal(order.begin(), order.begin() + best, other.order.begin());
  }
};

Ranking rank_ports(const std::vector<PortSurvey>& ports, int node, Verbs& verbs) {
  const PortSurvey& fastest = ports.front();
  std::vector<std::tuple<bool, int, double>> drawbacks;
  for (const PortSurvey& port : ports) {
    const bool is_lesser = port.gigabits < fastest.gigabits / 2 || port.ethernet != fastest.ethernet;
    const int distance = node < 0 || port.numa_node < 0 ? 0 : verbs.numa_distance(node, port.numa_node);
    drawbacks.emplace_back(is_lesser, distance, -port.gigabits);
  }
  Ranking ranking{std::vector<std::size_t>(ports.size())};
  std::iota(ranking.order.begin(), ranking.order.end(), 0);
  std::ranges::sort(ranking.order, {}, [&](std::size_t port) { return std::pair{drawbacks[port], port}; });
  ranking.best = std::ranges::count(drawbacks, drawbacks[ranking.order.front()]);
  return ranking;
}

}  // namespace

std::vector<PortSurvey> in_order_of_preference(std::vector<PortSurvey> ports, int own_node,
                                               std::span<const int> earlier_nodes, Verbs& verbs) {
  if (ports.size() < 2) return ports;
  Ranking own = rank_ports(ports, own_node, verbs);
  std::map<int, std::size_t> ranks_by_node;
  for (const int node : earlier_nodes) ++ranks_by_node[node];
  std::size_t turn = 0;
  for (const auto& [node, ranks] : ranks_by_node) {
    if (own.has_same_best(rank_ports(ports, node, verbs))) turn += ranks;
  }
  std::rotate(own.order.begin(), own.order.begin() + turn % own.best, own.order.begin() + own.best);

  std::vector<PortSurvey> ordered;
  ordered.reserve(ports.size());
  for (const std::size_t port : own.order) ordered.push_back(std::move(ports[port]));
  return ordered;
}

}  // namespace tutti::runtime
