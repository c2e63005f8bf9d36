#include "compiler/cost/traffic.hpp"

#include <algorithm>
#include <unordered_map>

namespace tutti::compiler {

HostNumbers::HostNumbers(std::span<const int> hosts) {
  std::unordered_map<int, int> numbers;
  of_rank.reserve(hosts.size());
  for (const int host : hosts) {
    const auto [entry, is_new] = numbers.try_emplace(host, sizes.size());
    if (is_new) sizes.push_back(0);
    ++sizes[entry->second];
    of_rank.push_back(entry->second);
  }
}

NetworkTraffic count_traffic(const Outline& outline, const Ruler& ruler, std::span<const int> hosts) {
  struct Flow {
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;
  };
  const HostNumbers numbers(hosts);
  const std::vector<std::uint64_t> lengths = ruler.bytes(outline);
  std::vector<Flow> sent(numbers.sizes.size());
  std::vector<Flow> received(numbers.sizes.size());
  NetworkTraffic traffic;
  for (int rank = 0; rank < outline.size(); ++rank) {
    for (const Outline::Entry& entry : outline.entries_of(rank)) {
      if (!entry.is_message() || hosts[entry.peer] == hosts[rank]) continue;
      Flow& flow = (entry.receives() ? received : sent)[numbers.of_rank[rank]];
      add_bytes(flow.bytes, lengths[entry.extent]);
      traffic.host_messages = std::max(traffic.host_messages, ++flow.messages);
      traffic.host_bytes = std::max(traffic.host_bytes, flow.bytes);
    }
  }
  for (const Flow& flow : sent) {
    traffic.messages += flow.messages;
    add_bytes(traffic.bytes, flow.bytes);
  }
  return traffic;
}

}  // namespace tutti::compiler
