#include "runtime/transport/verbs/queue_pair.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <system_error>

#include "runtime/transport/link.hpp"

namespace tutti::runtime {
namespace {

constexpr std::uint32_t packet_number_mask = 0xffffff;
constexpr std::uint8_t rnr_timer_code = 12;  // 0.64 ms
constexpr std::size_t subnet_prefix_bytes = 8;
constexpr std::uint32_t inline_step = 16;

}  // namespace

QueuePair::QueuePair(Device& device, std::uint32_t send_depth, std::uint32_t receive_depth)
    : device_(device), first_packet_(static_cast<std::uint32_t>(random_word()) & packet_number_mask) {
  create(send_depth, receive_depth);
  move_to(IBV_QPS_INIT,
          {.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
           .pkey_index = static_cast<std::uint16_t>(device.port().pkey_index),
           .port_num = static_cast<std::uint8_t>(device.port().port)},
          IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  if (const int error = post_receives(receive_depth); error != 0)
    throw device.failure("can't post receives", error, 0);
}

void QueuePair::create(std::uint32_t send_depth, std::uint32_t receive_depth) {
  Verbs& verbs = device_.verbs();
  // Unsignalled requests count too, because an error completes them all.
  const auto entries = static_cast<int>(send_depth + receive_depth);
  completions_ =
      CompletionQueueHandle{verbs.create_cq(device_.context(), entries, device_.channel()), {&verbs}};
  if (!completions_) throw device_.failure("can't create a completion queue", errno, 0);

  // No query gives the inline limit, so ask for less until the device agrees.
  for (std::uint32_t asked = device_.settings().verbs.inline_bytes;;
       asked = (asked - 1) / inline_step * inline_step) {
    ibv_qp_init_attr attributes{.send_cq = completions(),
                                .recv_cq = completions(),
                                .cap = {send_depth, receive_depth, 1, 1, asked},
                                .qp_type = IBV_QPT_RC};
    pair_ = QueuePairHandle{verbs.create_qp(device_.domain(), &attributes), {&verbs}};
    inline_bytes_ = asked == 0 ? 0 : attributes.cap.max_inline_data;
    if (pair_) return;
    if (asked == 0) throw device_.failure("can't create a queue pair", errno, 0);
  }
}

QueuePair::~QueuePair() {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
  device_.verbs().modify_qp(pair(), &attributes, IBV_QP_STATE);
  std::array<ibv_wc, 16> flushed{};
  while (ibv_poll_cq(completions(), flushed.size(), flushed.data()) > 0) continue;
  const std::array<const void*, 2> objects{pair(), completions()};
  pair_.reset();
  completions_.reset();
  for (const void* object : objects) device_.forget(object);
}

void QueuePair::move_to(ibv_qp_state state, ibv_qp_attr attributes, int mask) {
  attributes.qp_state = state;
  const int error = device_.verbs().modify_qp(pair(), &attributes, mask | IBV_QP_STATE);
  if (error == 0) return;
  const char* aim = state == IBV_QPS_RTR ? "find a path to the peer" : "set up a queue pair";
  throw Declined(fmt::format("{} can't {}: {}", device_.port().device, aim,
                             std::generic_category().message(std::abs(error))),
                 Declined::Kind::broken);
}

int QueuePair::post_receives(std::uint32_t count) {
  std::array<ibv_recv_wr, 16> chain;
  while (count != 0) {
    const std::uint32_t length = std::min<std::uint32_t>(count, chain.size());
    for (std::uint32_t i = 0; i < length; ++i)
      chain[i] = {receive_id, i + 1 < length ? &chain[i + 1] : nullptr, nullptr, 0};
    ibv_recv_wr* refused = nullptr;
    if (const int error = ibv_post_recv(pair(), chain.data(), &refused); error != 0) return std::abs(error);
    count -= length;
  }
  return 0;
}

void QueuePair::describe(Packet& offer) const {
  const PortSurvey& port = device_.port();
  offer.put(port.gid_kind).put(port.pkey).put(port.mtu_bytes).put(port.max_message_bytes);
  offer.put(pair_->qp_num).put(first_packet_).put(port.lid).put(port.needs_global_route);
  for (const std::uint8_t byte : port.gid.bytes) offer.put(byte);
}

void QueuePair::connect(Packet& offer) {
  const PortSurvey& port = device_.port();
  const Settings::Verbs& settings = device_.settings().verbs;
  if (const std::string kind = offer.get_text(); kind != port.gid_kind) {
    throw Declined(
        fmt::format(
            "one end has a GID for {} and the other for {}; see TUTTI_VERBS_DEVICE and TUTTI_VERBS_GID_INDEX",
            port.gid_kind, kind),
        Declined::Kind::broken);
  }
  if (const auto pkey = offer.get<std::uint16_t>();
      ((pkey ^ port.pkey) & 0x7fff) != 0 || ((pkey | port.pkey) & 0x8000) == 0) {
    throw Declined(
        fmt::format("the partition keys {:#x} and {:#x} can't talk; see TUTTI_VERBS_PKEY", port.pkey, pkey),
        Declined::Kind::broken);
  }
  const auto mtu_bytes = static_cast<unsigned>(std::clamp(offer.get<int>(), 256, port.mtu_bytes));
  max_message_bytes_ = std::min(offer.get<std::uint32_t>(), port.max_message_bytes);
  if (max_message_bytes_ < settings.slot_bytes) {
    throw Declined(
        fmt::format("a message may have only {} bytes; lower TUTTI_VERBS_SLOT_BYTES", max_message_bytes_),
        Declined::Kind::broken);
  }

  ibv_qp_attr receiving{.path_mtu = static_cast<ibv_mtu>(std::bit_width(mtu_bytes) - 8),
                        .min_rnr_timer = rnr_timer_code};
  receiving.dest_qp_num = offer.get<std::uint32_t>();
  receiving.rq_psn = offer.get<std::uint32_t>() & packet_number_mask;
  ibv_ah_attr& path = receiving.ah_attr;
  path.dlid = offer.get<std::uint16_t>();
  path.sl = static_cast<std::uint8_t>(settings.service_level);
  path.port_num = static_cast<std::uint8_t>(port.port);
  const bool peer_needs_route = offer.get<bool>();
  ibv_gid gid{};
  for (std::uint8_t& byte : gid.raw) byte = offer.get<std::uint8_t>();
  if (port.needs_global_route || peer_needs_route ||
      !std::equal(gid.raw, gid.raw + subnet_prefix_bytes, port.gid.bytes.begin())) {
    path.is_global = 1;
    path.grh = {.dgid = gid,
                .sgid_index = static_cast<std::uint8_t>(port.gid_index),
                .hop_limit = 255,
                .traffic_class = static_cast<std::uint8_t>(settings.traffic_class)};
  }
  move_to(IBV_QPS_RTR, receiving,
          IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
              IBV_QP_MIN_RNR_TIMER);
  move_to(IBV_QPS_RTS,
          {.sq_psn = first_packet_,
           .timeout = static_cast<std::uint8_t>(settings.ack_timeout),
           .retry_cnt = static_cast<std::uint8_t>(settings.retry),
           .rnr_retry = static_cast<std::uint8_t>(settings.rnr_retry)},
          IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

}  // namespace tutti::runtime
