#include "runtime/control/session.hpp"

namespace tutti::runtime {
namespace {

enum class FrameKind : std::uint8_t { packet, packet_for_receipt, receipt };

/// What a process keeps for each peer before it asks for a receipt. A short job never gets that far.
constexpr std::size_t most_kept_bytes = 2 << 10;

Packet copy_of(const Packet& frame) {
  Packet copy{frame.bytes()};
  copy.lent_descriptors = frame.lent_descriptors;
  return copy;
}

}  // namespace

Packet Session::frame(Packet packet, bool needs_receipt) {
  bytes_since_request_ += sizeof(Packet) + packet.bytes().size();
  const bool asks = needs_receipt || bytes_since_request_ >= most_kept_bytes;
  if (asks) bytes_since_request_ = 0;
  Packet framed;
  framed.put(asks ? FrameKind::packet_for_receipt : FrameKind::packet)
      .put(next_number_)
      .append(std::move(packet));
  kept_.push_back(copy_of(framed));
  ++next_number_;
  return framed;
}

std::vector<Packet> Session::kept_frames() const {
  std::vector<Packet> frames;
  frames.reserve(kept_.size());
  for (const Packet& frame : kept_) frames.push_back(copy_of(frame));
  return frames;
}

Session::Header Session::open(Packet& frame) {
  const auto kind = frame.get<FrameKind>();
  const auto number = frame.get<std::uint64_t>();
  if (kind > FrameKind::receipt) throw Error(Cause::transport, "a control message has an unknown frame");
  if (kind != FrameKind::receipt) return {number >= expected_, kind == FrameKind::packet_for_receipt, number};
  while (!kept_.empty() && next_number_ - kept_.size() < number) kept_.pop_front();
  return {};
}

Packet Session::receipt() const { return std::move(Packet{}.put(FrameKind::receipt).put(expected_)); }

}  // namespace tutti::runtime
