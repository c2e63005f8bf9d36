#include "runtime/control/addresses.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "compiler/base/hash.hpp"
#include "runtime/base/limits.hpp"

namespace tutti::runtime {
namespace {

constexpr std::array<std::uint8_t, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

/// Bridges for containers and guests have the same address on every host, and lead nowhere.
bool is_guest_bridge(std::string_view name) {
  return name.starts_with("docker") || name.starts_with("virbr") || name.starts_with("br-") ||
         name.starts_with("cni");
}

/// Empty where /proc is hidden. A shortage throws, since it must not make one machine look like two.
std::string boot_id() {
  const Descriptor file{open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC)};
  std::string text;
  std::array<char, 64> room{};
  ssize_t count = -1;
  while (file && (count = read(file.get(), room.data(), room.size())) > 0) {
    text.append(room.data(), static_cast<std::size_t>(count));
    if (text.back() == '\n') return text;
  }
  if (count < 0 && is_passing(errno)) throw_system_failure("can't read the machine's boot id", errno);
  return text;
}

}  // namespace

std::vector<Interface> interfaces_that_are_up() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw_system_failure("can't list the network interfaces", errno);
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::optional<IpAddress> address = IpAddress::of(entry->ifa_addr);
    if (address && (entry->ifa_flags & IFF_UP) != 0 && !address->is_link_local())
      found.push_back({entry->ifa_name, *address});
  }
  std::stable_sort(found.begin(), found.end(), [](const Interface& a, const Interface& b) {
    return std::pair{is_guest_bridge(a.name), !a.address.is_v4()} <
           std::pair{is_guest_bridge(b.name), !b.address.is_v4()};
  });
  return found;
}

IpAddress IpAddress::loopback() { return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1}}; }

IpAddress IpAddress::any_v4() { return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0, 0, 0, 0}}; }

std::optional<IpAddress> IpAddress::of(const sockaddr* address) {
  IpAddress result;
  if (address != nullptr && address->sa_family == AF_INET) {
    std::copy(v4_prefix.begin(), v4_prefix.end(), result.bytes.begin());
    std::memcpy(&result.bytes[12], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4);
  } else if (address != nullptr && address->sa_family == AF_INET6) {
    std::memcpy(result.bytes.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, 16);
  } else {
    return std::nullopt;
  }
  return result;
}

bool IpAddress::is_v4() const { return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes.begin()); }

bool IpAddress::is_loopback() const {
  return is_v4() ? bytes[12] == 127 : std::memcmp(bytes.data(), &in6addr_loopback, bytes.size()) == 0;
}

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes[is_v4() ? 12 : 0], text.data(), text.size());
  return text.data();
}

SocketAddress SocketAddress::of(const IpAddress& address, std::uint16_t port) {
  SocketAddress result;
  if (address.is_v4()) {
    auto& v4 = reinterpret_cast<sockaddr_in&>(result.storage);
    v4.sin_family = AF_INET;
    v4.sin_port = htons(port);
    std::memcpy(&v4.sin_addr, &address.bytes[12], 4);
    result.length = sizeof v4;
  } else {
    auto& v6 = reinterpret_cast<sockaddr_in6&>(result.storage);
    v6.sin6_family = AF_INET6;
    v6.sin6_port = htons(port);
    std::memcpy(&v6.sin6_addr, address.bytes.data(), 16);
    result.length = sizeof v6;
  }
  return result;
}

SocketAddress SocketAddress::of_process(std::uint64_t id) {
  SocketAddress result;
  auto& local = reinterpret_cast<sockaddr_un&>(result.storage);
  local.sun_family = AF_UNIX;
  const char* end = fmt::format_to(&local.sun_path[1], "tutti-{:016x}", id);
  result.length = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&local));
  return result;
}

std::uint16_t SocketAddress::port() const {
  return ntohs(storage.ss_family == AF_INET ? reinterpret_cast<const sockaddr_in&>(storage).sin_port
                                            : reinterpret_cast<const sockaddr_in6&>(storage).sin6_port);
}

std::string SocketAddress::text() const {
  const std::optional<IpAddress> address = IpAddress::of(get());
  return address ? fmt::format("{} port {}", address->text(), port()) : "a local socket";
}

std::vector<IpAddress> choose_addresses(const std::string& interface, const std::optional<IpAddress>& route) {
  if (interface.empty() && route && !route->is_loopback()) return {*route};
  std::vector<IpAddress> addresses;
  std::vector<std::string> names;
  for (const Interface& candidate : interfaces_that_are_up()) {
    names.push_back(fmt::format("{} ({})", candidate.name, candidate.address.text()));
    const bool wanted = interface.empty()
                            ? !candidate.address.is_loopback()
                            : interface == candidate.name || interface == candidate.address.text();
    if (wanted) addresses.push_back(candidate.address);
  }
  if (!addresses.empty()) return addresses;
  if (interface.empty())
    throw Error(Cause::unavailable, "the group spans machines, but no network interface is up");
  throw Error(Cause::argument, fmt::format("TUTTI_INTERFACE is '{}', but the interfaces that are up are {}",
                                           interface, fmt::join(names, ", ")));
}

Descriptor make_socket(const SocketAddress& address) {
  return Descriptor::checked(socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                             "can't open a socket");
}

Descriptor listen_on(SocketAddress& address) {
  Descriptor listener = make_socket(address);
  if (const int on = 1; !address.is_local())
    setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(listener.get(), address.get(), address.length) != 0 || listen(listener.get(), SOMAXCONN) != 0 ||
      getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address.storage), &address.length) != 0) {
    const int error = errno;
    const std::string what = fmt::format("can't listen on {}", address.text());
    if (error == EADDRINUSE) throw AddressInUse(system_failure(what, error));
    throw_system_failure(what, error);
  }
  return listener;
}

std::pair<Descriptor, Descriptor> make_socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw_system_failure("can't open a socket pair", errno);
  return {Descriptor{ends[0]}, Descriptor{ends[1]}};
}

Descriptor accept_on(const Descriptor& listener) {
  Descriptor socket{accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
  if (!socket && errno != EAGAIN && errno != EINTR && is_passing(errno))
    throw_system_failure("can't accept a connection", errno);
  keep_room_above(socket.get());
  return socket;
}

std::optional<IpAddress> local_address_of(int socket) {
  SocketAddress address{.length = sizeof address.storage};
  insist_on(
      [&] { return getsockname(socket, reinterpret_cast<sockaddr*>(&address.storage), &address.length); });
  return IpAddress::of(address.get());
}

std::uint64_t machine_id() {
  std::string boot = boot_id();
  if (boot.empty()) {
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    boot = name.data();
  }
  struct stat network{};
  if (stat("/proc/thread-self/ns/net", &network) != 0 && is_passing(errno))
    throw_system_failure("can't look at the network namespace", errno);
  return compiler::Hash{}.add(boot).add(network.st_ino).value();
}

}  // namespace tutti::runtime
