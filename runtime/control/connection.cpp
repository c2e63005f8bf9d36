#include "runtime/control/connection.hpp"

#include <netinet/tcp.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

#include "runtime/base/limits.hpp"

namespace tutti::runtime {
namespace {

/// "Tutti", and the version of everything that ranks send each other.
constexpr std::uint64_t protocol = 0x0003'00'6974747554;

constexpr std::size_t length_bytes = sizeof(std::uint32_t);

struct alignas(cmsghdr) Ancillary {
  std::array<char, CMSG_SPACE(Packet::max_descriptors * sizeof(int))> bytes{};
};

bool set_option(const Descriptor& socket, int level, int option, int value) {
  return insist_on([&] { return setsockopt(socket.get(), level, option, &value, sizeof value); });
}

/// Firewalls and address translators forget a connection that has been silent for some minutes. Probes that
/// go unanswered end it only after half an hour, since how long to wait is for TUTTI_TIMEOUT to say.
void keep_alive(const Descriptor& socket) {
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 15);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 120);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

}  // namespace

std::string Greeting::encode() const {
  return Packet{}.put(protocol).put(from).put(to).put(secret[0]).put(secret[1]).put(group).bytes();
}

Greeting Greeting::decode(std::string raw) {
  Packet packet{std::move(raw)};
  const auto word = [&] { return packet.get<std::uint64_t>(); };
  if (word() != protocol) throw Error(Cause::transport, "it does not speak this version of Tutti's protocol");
  return {word(), word(), {word(), word()}, word()};
}

Connection::Connection(Descriptor socket)
    : socket_(std::move(socket)), is_tcp_(set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1)) {
  if (is_tcp_) keep_alive(socket_);
}

void Connection::break_off(int error) {
  if (error_ == 0) error_ = error;
  outbox_.clear();
  written_ = 0;
  shutdown(socket_.get(), SHUT_RDWR);
}

void Connection::throw_if_broken() const {
  if (error_ != 0) throw ConnectionLost(error_, std::generic_category().message(error_));
}

void Connection::send(Packet packet) {
  Packet& frame = outbox_.emplace_back();
  frame.put(static_cast<std::uint32_t>(packet.bytes().size())).append(std::move(packet));
}

bool Connection::flush() {
  is_held_up_ = false;
  while (!outbox_.empty()) {
    Packet& frame = outbox_.front();
    iovec run{const_cast<char*>(frame.bytes().data()) + written_, frame.bytes().size() - written_};
    msghdr header{.msg_iov = &run, .msg_iovlen = 1};
    Ancillary ancillary;
    const std::size_t count = std::min(frame.lent_descriptors.size(), Packet::max_descriptors);
    if (count != 0 && peer_credentials().is_same_user) {
      header.msg_control = ancillary.bytes.data();
      header.msg_controllen = CMSG_SPACE(count * sizeof(int));
      cmsghdr& rights = *CMSG_FIRSTHDR(&header);
      rights.cmsg_len = CMSG_LEN(count * sizeof(int));
      rights.cmsg_level = SOL_SOCKET;
      rights.cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(&rights), frame.lent_descriptors.data(), count * sizeof(int));
    }
    const ssize_t taken = sendmsg(socket_.get(), &header, MSG_NOSIGNAL);
    if (taken < 0) {
      const int error = errno;
      // The limit on descriptors also bounds those that all of a user's processes have in flight.
      if (error == ETOOMANYREFS) raise_descriptor_limit();
      is_held_up_ = error == ETOOMANYREFS || error == ENOBUFS || error == ENOMEM;
      if (is_held_up_ || is_passing(error)) return true;
      break_off(error);
      break;
    }
    frame.lent_descriptors.clear();
    written_ += static_cast<std::size_t>(taken);
    if (written_ < frame.bytes().size()) continue;
    outbox_.pop_front();
    written_ = 0;
  }
  return false;
}

bool Connection::fill(std::size_t bytes) {
  while (inbox_.size() < bytes) {
    const std::size_t held = inbox_.size();
    inbox_.resize(bytes);
    iovec run{inbox_.data() + held, bytes - held};
    Ancillary ancillary;
    msghdr header{.msg_iov = &run,
                  .msg_iovlen = 1,
                  .msg_control = ancillary.bytes.data(),
                  .msg_controllen = ancillary.bytes.size()};
    const ssize_t count = recvmsg(socket_.get(), &header, MSG_CMSG_CLOEXEC);
    const int error = errno;
    inbox_.resize(held + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    if (count < 0 && is_passing(error)) return false;
    if (count < 0 && error_ == 0) error_ = error;
    if (count <= 0) throw_if_broken();
    if (count == 0) throw ConnectionLost(0, "the connection was closed");
    const cmsghdr* rights = CMSG_FIRSTHDR(&header);
    if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) continue;
    for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights) + at, sizeof number);
      received_descriptors_.emplace_back(number);
    }
    if (received_descriptors_.size() > Packet::max_descriptors)
      throw Error(Cause::transport, "too many descriptors came");
  }
  return true;
}

std::optional<Greeting> Connection::receive_greeting() {
  if (!fill(Greeting::bytes)) return std::nullopt;
  received_descriptors_.clear();
  return Greeting::decode(std::exchange(inbox_, {}));
}

std::optional<Packet> Connection::receive() {
  if (!fill(length_bytes)) return std::nullopt;
  const std::size_t length = Packet{inbox_.substr(0, length_bytes)}.get<std::uint32_t>();
  if (length > Packet::max_bytes) throw Error(Cause::transport, "a control message is too long");
  if (!fill(length_bytes + length)) return std::nullopt;
  Packet packet{std::exchange(inbox_, {}).substr(length_bytes)};
  packet.descriptors = std::exchange(received_descriptors_, {});
  return packet;
}

Credentials Connection::peer_credentials() const {
  ucred credentials{};
  socklen_t length = sizeof credentials;
  if (is_tcp_ ||
      !insist_on([&] { return getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &length); }))
    return {};
  return {credentials.pid, credentials.uid == geteuid()};
}

std::optional<IpAddress> Connection::peer_address() const {
  SocketAddress address{.length = sizeof address.storage};
  if (is_tcp_)
    insist_on([&] {
      return getpeername(socket_.get(), reinterpret_cast<sockaddr*>(&address.storage), &address.length);
    });
  return IpAddress::of(address.get());
}

bool Connection::is_connected() const { return !is_tcp_ || peer_address(); }

}  // namespace tutti::runtime
