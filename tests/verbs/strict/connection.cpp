// The states of a queue pair, and whether its address leads anywhere.
#include <algorithm>
#include <cstring>

#include "tests/verbs/strict/objects.hpp"

namespace tutti::testing::strict {
namespace {

constexpr int init_mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
constexpr int rtr_mask = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr int rts_mask =
    IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr std::uint32_t packet_numbers = 1 << 24;

/// Each of these three returns the rule that is broken, if any.
const char* enter_init(QueuePair& pair, const ibv_qp_attr& given) {
  const std::vector<Port>& ports = static_cast<Device*>(pair.context->device)->ports;
  if (given.port_num == 0 || given.port_num > ports.size()) return "no such port";
  const std::vector<std::uint16_t>& pkeys = ports[given.port_num - 1].spec.pkeys;
  if (given.pkey_index >= pkeys.size() || (pkeys[given.pkey_index] & 0x7fff) == 0) return "no such pkey";
  if ((given.qp_access_flags & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)) != 0)
    return "a queue pair grants rights that nothing uses";
  pair.attributes = given;
  return nullptr;
}

const char* enter_rtr(QueuePair& pair, const ibv_qp_attr& given) {
  const PortSpec& port = pair.port().spec;
  const ibv_ah_attr& path = given.ah_attr;
  if (path.port_num != pair.attributes.port_num) return "the address is for another port";
  if (given.path_mtu < IBV_MTU_256 || given.path_mtu > port.mtu) return "the path MTU is not the port's";
  if (given.rq_psn >= packet_numbers) return "a packet number has more than 24 bits";
  if (path.is_global == 0 && (port.ethernet || port.needs_global_route)) return "no global route";
  if (path.is_global != 0) {
    if (path.grh.sgid_index >= port.gids.size() || port.gids[path.grh.sgid_index].address.empty())
      return "no such GID";
    if (path.grh.hop_limit < 2) return "the hop limit passes no router";
  }
  pair.attributes.ah_attr = path;
  pair.attributes.path_mtu = given.path_mtu;
  pair.attributes.dest_qp_num = given.dest_qp_num;
  pair.attributes.rq_psn = given.rq_psn;
  return nullptr;
}

const char* enter_rts(QueuePair& pair, const ibv_qp_attr& given) {
  if (given.sq_psn >= packet_numbers) return "a packet number has more than 24 bits";
  if (given.timeout == 0) return "a lost packet would never be sent again";
  pair.attributes.sq_psn = given.sq_psn;
  pair.attributes.timeout = given.timeout;
  pair.attributes.retry_cnt = given.retry_cnt;
  pair.attributes.rnr_retry = given.rnr_retry;
  pair.machine().record.device = pair.context->device->name;
  pair.machine().record.path = pair.attributes;
  return nullptr;
}

const char* enter(QueuePair& pair, const ibv_qp_attr& given, int mask) {
  const auto is = [&](ibv_qp_state from, ibv_qp_state to, int wanted) {
    return pair.state == from && given.qp_state == to && mask == (wanted | IBV_QP_STATE);
  };
  if (is(IBV_QPS_RESET, IBV_QPS_INIT, init_mask)) return enter_init(pair, given);
  if (is(IBV_QPS_INIT, IBV_QPS_RTR, rtr_mask)) return enter_rtr(pair, given);
  if (is(IBV_QPS_RTR, IBV_QPS_RTS, rts_mask)) return enter_rts(pair, given);
  if (!is(pair.state, IBV_QPS_ERR, 0)) return "a wrong change of state, or a wrong mask for it";
  flush(pair);
  return nullptr;
}

bool is_addressed(const QueuePair& from, const Port& to) {
  const ibv_ah_attr& path = from.attributes.ah_attr;
  if (!to.spec.ethernet && path.dlid != to.lid) return false;
  if (path.is_global == 0) {
    return !to.spec.needs_global_route &&
           from.port().gids[0].global.subnet_prefix == to.gids[0].global.subnet_prefix;
  }
  for (std::size_t i = 0; i < to.gids.size(); ++i) {
    if (std::memcmp(&to.gids[i], &path.grh.dgid, sizeof(ibv_gid)) == 0 &&
        to.spec.gids[i].type == from.port().spec.gids[path.grh.sgid_index].type)
      return true;
  }
  return false;
}

const char* why_dropped(const QueuePair& from, const QueuePair& to) {
  if (to.state != IBV_QPS_RTR && to.state != IBV_QPS_RTS) return "a send before the peer was ready";
  if (!is_addressed(from, to.port()) || !is_addressed(to, from.port()) ||
      to.attributes.dest_qp_num != from.qp_num)
    return "an address is not the peer's";
  const std::uint16_t mine = from.port().spec.pkeys[from.attributes.pkey_index];
  const std::uint16_t theirs = to.port().spec.pkeys[to.attributes.pkey_index];
  if (((mine ^ theirs) & 0x7fff) != 0 || ((mine | theirs) & 0x8000) == 0) return "the pkeys can't talk";
  if (from.attributes.path_mtu != to.attributes.path_mtu) return "the path MTUs differ";
  if (from.attributes.sq_psn != to.attributes.rq_psn) return "the packet numbers differ";
  return nullptr;
}

}  // namespace

int modify(QueuePair& pair, const ibv_qp_attr& attributes, int mask) {
  if (attributes.qp_state == IBV_QPS_RTR && pair.machine().slow_address_lookups-- > 0) return ETIMEDOUT;
  if (const char* rule = enter(pair, attributes, mask)) return pair.machine().world->violate(rule);
  pair.state = attributes.qp_state;
  return 0;
}

QueuePair* destination_of(const QueuePair& pair) {
  World& world = *pair.machine().world;
  const auto found = world.pairs.find(pair.attributes.dest_qp_num);
  if (found == world.pairs.end()) return nullptr;
  QueuePair& peer = *found->second;
  if (peer.state == IBV_QPS_ERR || pair.machine().unplugged || peer.machine().unplugged ||
      pair.port().spec.network != peer.port().spec.network)
    return nullptr;
  const char* rule = why_dropped(pair, peer);
  if (rule != nullptr) world.violate(rule);
  return rule == nullptr ? &peer : nullptr;
}

}  // namespace tutti::testing::strict
