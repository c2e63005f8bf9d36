// A link is one non-blocking socket, whose own flow control stands in for credits. Every message is a frame:
// a header that ends in the stamp, the payload, and padding. No length travels, as both ends know it.
#include "runtime/transport/tcp/tcp_link.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <system_error>

#include "runtime/base/limits.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/control/control.hpp"

namespace tutti::runtime {
namespace {

using engine::header_bytes;
using engine::tcp::padded;

/// A run shorter than this is copied through the link's buffers, which saves system calls.
constexpr std::size_t shortest_direct_run = 8 << 10;
/// Between writes a rank reads, so that data waits in the sockets' buffers only briefly and stays in the
/// cache. This just fits two of the 64 KiB packets that the kernel hands to a device.
constexpr std::size_t longest_write = 127 << 10;

/// What comes before the payload of a long message: the header, and then the padding. With the padding in
/// front, a message has wholly left once its last byte has.
std::size_t lead_bytes(const Message& message) {
  return header_bytes + padded(message.bytes()) - message.bytes();
}

class TcpLink final : public Link {
 public:
  explicit TcpLink(const LinkContext& context)
      : Link(Transport::tcp, context.peer),
        control_(context.control),
        group_(context.group),
        contact_(context.contact),
        chunk_bytes_(context.settings.chunk_bytes),
        in_bytes_(8 * chunk_bytes_),
        buffers_(in_bytes_ + header_bytes + chunk_bytes_) {
    in_slots = buffers_.data();
    out_slots = buffers_.data() + in_bytes_;
    tcp.write = [](engine::Port& port, std::size_t bytes) { static_cast<TcpLink&>(port).write(bytes); };
    tcp.flush = [](engine::Port& port) { static_cast<TcpLink&>(port).flush(); };
    tcp.read = [](engine::Port& port, std::size_t wanted) { static_cast<TcpLink&>(port).read(wanted); };
  }

  bool connect(Handshake& handshake) override {
    if (!offered_) {
      Packet offer;
      offer.put(handshake.leads() ? control_.listen_for(contact_) : std::uint16_t{0});
      handshake.send(std::move(offer));
      offered_ = true;
    }
    if (!accepted_) {
      std::optional<Packet> offer = handshake.receive();
      if (!offer) return false;
      if (!handshake.leads()) control_.dial_link(contact_, offer->get<std::uint16_t>(), group_);
      accepted_ = true;
    }
    socket_ = control_.take_link_socket(group_, contact_.id);
    if (socket_) return true;
    const Switchboard::Trouble trouble = control_.trouble_with_link(group_, contact_.id);
    if (trouble.has_given_up) fail(Cause::peer, "the peer can't be reached (" + trouble.reason + ")");
    return false;
  }

  bool push(OutgoingMessage& message) override {
    if (engine::tcp::reserve(*this) == nullptr) return false;
    if (!sending_) begin_frame(message);
    const std::size_t taken = send_runs(unsent_lead_, next_run(message));
    const std::size_t taken_of_lead = std::min(taken, unsent_lead_.size());
    unsent_lead_ = unsent_lead_.subspan(taken_of_lead);
    message.sent_up_to(message.moved() + taken - taken_of_lead);
    if (message.moved() == message.bytes()) {
      sending_ = false;
      ++sent;
    }
    throw_if_failed();
    return taken != 0;
  }

  bool pull(IncomingMessage& message) override {
    if (!receiving_ && !open_frame(message)) return false;
    const std::uint64_t before = message.moved();
    const std::uint32_t held = tcp.end - tcp.begin;
    const std::span<std::byte> landing = message.landing_at(before);
    if (held != 0 && !landing.empty()) {
      const std::size_t length = std::min<std::size_t>(held, landing.size());
      std::memcpy(landing.data(), in_slots + tcp.begin, length);
      tcp.begin += static_cast<std::uint32_t>(length);
      message.landed(length);
    } else if (held == 0 && landing.size() >= shortest_direct_run) {
      message.landed(receive_into(landing));
    } else {
      take_buffered(message);
    }
    receiving_ = message.moved() != message.bytes();
    if (message.moved() != before) realign(receiving_ ? message.moved() % cut_bytes : 0);
    return message.moved() != before || tcp.end - tcp.begin != held;
  }

  std::optional<std::uint64_t> next_stamp() override {
    const std::byte* payload = engine::tcp::peek(*this, 0);
    return payload == nullptr ? std::nullopt : std::optional{engine::stamp_before(payload)};
  }

  void settle() override {
    flush();
    throw_if_failed();
  }

  void arm(Wakeups& wakeups, bool sending) override {
    wakeups.descriptors.push_back({socket_.get(), static_cast<short>(sending ? POLLOUT : POLLIN), 0});
  }

  /// The kernel gives up on the bytes of a closed socket if its receiver is minutes late.
  [[nodiscard]] bool lingers() const override {
    int unsent = 0;
    return ioctl(socket_.get(), SIOCOUTQNSD, &unsent) == 0 && unsent != 0;
  }

 private:
  void note_failure(int error) {
    if (is_passing(error)) return;
    if (error_ == 0) error_ = error;
    unsettled = true;
  }

  void throw_if_failed() const {
    if (error_ != 0) fail(Cause::peer, std::generic_category().message(error_));
  }

  void begin_frame(const OutgoingMessage& message) {
    engine::put_stamp_before(lead_.data() + header_bytes, message.stamp());
    unsent_lead_ = std::span{lead_}.first(lead_bytes(message));
    sending_ = true;
  }

  /// The next bytes of the payload: where they lie or, if they lie in short runs, gathered in the link's
  /// buffer.
  std::span<const std::byte> next_run(const OutgoingMessage& message) {
    const std::uint64_t left = message.bytes() - message.moved();
    std::span<const std::byte> run = message.source_at(message.moved());
    if (run.size() < shortest_direct_run && run.size() < left) {
      run = {out_slots, std::min<std::uint64_t>(chunk_bytes_, left)};
      message.gather(message.moved(), out_slots, run.size());
    }
    return run.first(std::min(run.size(), longest_write));
  }

  /// Returns how many bytes of the two the socket took.
  std::size_t send_runs(std::span<const std::byte> first, std::span<const std::byte> second) {
    std::array<iovec, 2> runs{{{const_cast<std::byte*>(first.data()), first.size()},
                               {const_cast<std::byte*>(second.data()), second.size()}}};
    msghdr header{};
    header.msg_iov = runs.data();
    header.msg_iovlen = runs.size();
    const ssize_t taken = sendmsg(socket_.get(), &header, MSG_NOSIGNAL);
    if (taken < 0) note_failure(errno);
    return static_cast<std::size_t>(std::max<ssize_t>(taken, 0));
  }

  void write(std::size_t bytes) {
    ++sent;
    frame_bytes_ = bytes;
    tcp.unsent = static_cast<std::uint32_t>(bytes);
    flush();
  }

  void flush() {
    if (tcp.unsent == 0) return;
    const ssize_t taken =
        ::send(socket_.get(), out_slots + frame_bytes_ - tcp.unsent, tcp.unsent, MSG_NOSIGNAL);
    if (taken < 0) note_failure(errno);
    if (taken > 0) tcp.unsent -= static_cast<std::uint32_t>(taken);
    unsettled = tcp.unsent != 0 || error_ != 0;
  }

  /// Called only when bytes are needed, so the end of the stream is a fault.
  std::size_t receive_into(std::span<std::byte> room) {
    const ssize_t count = recv(socket_.get(), room.data(), room.size(), 0);
    if (count <= 0) note_failure(count == 0 ? ECONNRESET : errno);
    return static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }

  /// Reads what has come, with room for `wanted` bytes in a row. It reads little more than that, because what
  /// follows may be a long message, which is best read straight to its place.
  void read(std::size_t wanted) {
    constexpr std::size_t read_ahead = 4 << 10;
    if (tcp.begin == tcp.end || tcp.begin + wanted > in_bytes_) move_held_to(tcp.begin % cut_bytes);
    const std::size_t limit = std::min(in_bytes_, tcp.begin + wanted + read_ahead);
    tcp.end += static_cast<std::uint32_t>(receive_into({in_slots + tcp.end, limit - tcp.end}));
  }

  void move_held_to(std::size_t offset) {
    const std::uint32_t held = tcp.end - tcp.begin;
    std::memmove(in_slots + offset, in_slots + tcp.begin, held);
    tcp.begin = static_cast<std::uint32_t>(offset);
    tcp.end = tcp.begin + held;
  }

  /// Kernels need aligned elements, so an offset in the buffer must match the offset in the message.
  void realign(std::size_t remainder) {
    if (tcp.begin % cut_bytes != remainder) move_held_to(remainder);
  }

  bool open_frame(const Message& message) {
    const std::byte* start = engine::tcp::peek(*this, 0);
    if (start == nullptr) return false;
    expect(message);
    const std::size_t lead = lead_bytes(message);
    if (tcp.end - tcp.begin < lead) read(lead);
    if (tcp.end - tcp.begin < lead) return false;
    tcp.begin += static_cast<std::uint32_t>(lead);
    realign(0);
    return receiving_ = true;
  }

  void take_buffered(IncomingMessage& message) {
    const std::uint64_t at = message.moved();
    const std::uint64_t left = message.bytes() - at;
    const std::size_t wanted = std::min<std::uint64_t>(left, in_bytes_ / 2);
    if (tcp.end - tcp.begin < wanted) read(wanted);
    std::uint64_t end = at + std::min<std::uint64_t>(tcp.end - tcp.begin, left);
    if (end != message.bytes()) end -= end % cut_bytes;
    if (end <= at || !message.can_take(end - at)) return;
    message.take(in_slots + tcp.begin, end - at);
    tcp.begin += static_cast<std::uint32_t>(end - at);
  }

  Control& control_;
  std::uint64_t group_;
  const Contact& contact_;
  std::size_t chunk_bytes_;
  std::size_t in_bytes_;
  Mapping buffers_;
  Descriptor socket_;
  int error_ = 0;
  std::size_t frame_bytes_ = 0;
  std::array<std::byte, 2 * header_bytes> lead_{};
  std::span<const std::byte> unsent_lead_;
  bool offered_ = false;
  bool accepted_ = false;
  bool sending_ = false;
  bool receiving_ = false;
};

}  // namespace

std::unique_ptr<Link> make_tcp_link(const LinkContext& context) { return std::make_unique<TcpLink>(context); }

}  // namespace tutti::runtime
