// Where other machines can reach this one.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/system.hpp"

namespace tutti::runtime {

/// IPv6, or IPv4 mapped into it.
struct IpAddress {
  std::array<std::uint8_t, 16> bytes{};

  static IpAddress loopback();
  static IpAddress any_v4();
  /// Empty for another address family.
  static std::optional<IpAddress> of(const sockaddr* address);

  [[nodiscard]] bool is_v4() const;
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] bool is_link_local() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }
  [[nodiscard]] std::string text() const;
  bool operator==(const IpAddress&) const = default;
};

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t length = 0;

  static SocketAddress of(const IpAddress& address, std::uint16_t port);
  /// A local socket with no file, so that nothing is left behind.
  static SocketAddress of_process(std::uint64_t id);

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  [[nodiscard]] bool is_local() const { return storage.ss_family == AF_UNIX; }
  [[nodiscard]] std::uint16_t port() const;
  [[nodiscard]] std::string text() const;
};

/// The listeners of one process for other machines. Unused entries have port 0.
struct Listeners {
  struct Entry {
    IpAddress address;
    std::uint16_t port = 0;
  };
  std::array<Entry, 3> entries{};
};

struct Interface {
  std::string name;
  IpAddress address;
};

/// Best first, and without link-local addresses.
std::vector<Interface> interfaces_that_are_up();

/// The addresses to listen on, best first: that of `interface` if it is given; else `route`, the address from
/// which this host reached the rendezvous; else those of the interfaces that are up. Host names play no part.
std::vector<IpAddress> choose_addresses(const std::string& interface, const std::optional<IpAddress>& route);

/// A non-blocking stream socket for the address's family.
Descriptor make_socket(const SocketAddress& address);

/// Two non-blocking local sockets that are connected to each other.
std::pair<Descriptor, Descriptor> make_socket_pair();

class AddressInUse : public Error {
 public:
  explicit AddressInUse(const Error& error) : Error(error) {}
};

/// Listens, and fills in the port if it was 0.
Descriptor listen_on(SocketAddress& address);

/// A non-blocking socket, or none if no caller is waiting. Throws a `Shortage` if resources have run out.
Descriptor accept_on(const Descriptor& listener);

/// This end's address of a connection.
std::optional<IpAddress> local_address_of(int socket);

/// The same for processes that can reach each other's local sockets: one kernel, one network namespace.
std::uint64_t machine_id();

}  // namespace tutti::runtime
