#include "runtime/transport/verbs/queue_pair.hpp"

#include <algorithm>
#include <bit>

namespace tutti::runtime {
namespace {

constexpr std::uint32_t packet_number_mask = 0xffffff;
constexpr std::uint8_t rnr_timer_code = 12;  // 0.64 ms
constexpr std::size_t subnet_prefix_bytes = 8;
constexpr std::uint32_t inline_step = 16;

}  // namespace

QueuePair::QueuePair(std::shared_ptr<Completions> completions, Completions::Listener& listener,
                     std::uint32_t send_depth, std::uint32_t receive_depth)
    : completions_(std::move(completions)),
      first_packet_(static_cast<std::uint32_t>(random_word()) & packet_number_mask) {
  create(send_depth, receive_depth);
  id_base_ = completions_->add(listener);
  int error = move_to(IBV_QPS_INIT,
                      {.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                       .pkey_index = static_cast<std::uint16_t>(device().port().pkey_index),
                       .port_num = static_cast<std::uint8_t>(device().port().port)},
                      IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  if (error == 0) error = post_receives(receive_depth);
  if (error == 0) return;
  close();
  throw device().failure("can't set up a queue pair", error, 0);
}

void QueuePair::create(std::uint32_t send_depth, std::uint32_t receive_depth) {
  Verbs& verbs = device().verbs();
  // No query gives the inline limit, so ask for less until the device agrees.
  for (std::uint32_t asked = device().settings().verbs.inline_bytes;;
       asked = (asked - 1) / inline_step * inline_step) {
    ibv_qp_init_attr attributes{.send_cq = completions_->queue(),
                                .recv_cq = completions_->queue(),
                                .cap = {send_depth, receive_depth, scatter_entries, 1, asked},
                                .qp_type = IBV_QPT_RC};
    pair_ = QueuePairHandle{verbs.create_qp(device().domain(), &attributes), {&verbs}};
    inline_bytes_ = asked == 0 ? 0 : attributes.cap.max_inline_data;
    if (pair_) return;
    if (asked == 0) throw device().failure("can't create a queue pair", errno, verbs.page_bytes());
  }
}

QueuePair::~QueuePair() { close(); }

void QueuePair::close() {
  completions_->remove(id_base_);
  move_to(IBV_QPS_ERR, {}, 0);
  completions_->poll();
  const void* object = pair();
  pair_.reset();
  device().forget(object);
}

int QueuePair::move_to(ibv_qp_state state, ibv_qp_attr attributes, int mask) {
  attributes.qp_state = state;
  return std::abs(device().verbs().modify_qp(pair(), &attributes, mask | IBV_QP_STATE));
}

int QueuePair::post_receives(std::uint32_t count) {
  std::array<ibv_recv_wr, 16> chain;
  while (count != 0) {
    const std::uint32_t length = std::min<std::uint32_t>(count, chain.size());
    for (std::uint32_t i = 0; i < length; ++i)
      chain[i] = {id_base_ | receive_bit, i + 1 < length ? &chain[i + 1] : nullptr, nullptr, 0};
    ibv_recv_wr* refused = nullptr;
    if (const int error = ibv_post_recv(pair(), chain.data(), &refused); error != 0) return std::abs(error);
    count -= length;
  }
  return 0;
}

int QueuePair::connect(const PortSurvey& peer_port, Address peer, int mtu_bytes) {
  const PortSurvey& port = device().port();
  const Settings::Verbs& settings = device().settings().verbs;
  // IBV_MTU_256 is 1, and each doubling adds one.
  ibv_qp_attr receiving{
      .path_mtu = static_cast<ibv_mtu>(std::bit_width(static_cast<unsigned>(mtu_bytes)) - 8),
      .rq_psn = peer.first_packet & packet_number_mask,
      .dest_qp_num = peer.number,
      .min_rnr_timer = rnr_timer_code};
  ibv_ah_attr& path = receiving.ah_attr;
  path.dlid = peer_port.lid;
  path.sl = static_cast<std::uint8_t>(settings.service_level);
  path.port_num = static_cast<std::uint8_t>(port.port);
  const auto& gid = peer_port.gid.bytes;
  if (port.needs_global_route || peer_port.needs_global_route ||
      !std::equal(gid.begin(), gid.begin() + subnet_prefix_bytes, port.gid.bytes.begin())) {
    path.is_global = 1;
    path.grh = {.sgid_index = static_cast<std::uint8_t>(port.gid_index),
                .hop_limit = 255,
                .traffic_class = static_cast<std::uint8_t>(settings.traffic_class)};
    std::ranges::copy(gid, path.grh.dgid.raw);
  }
  const int error = move_to(IBV_QPS_RTR, receiving,
                            IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  if (error != 0) return error;
  return move_to(
      IBV_QPS_RTS,
      {.sq_psn = first_packet_,
       .timeout = static_cast<std::uint8_t>(settings.ack_timeout),
       .retry_cnt = static_cast<std::uint8_t>(settings.retry),
       .rnr_retry = static_cast<std::uint8_t>(settings.rnr_retry)},
      IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

}  // namespace tutti::runtime
