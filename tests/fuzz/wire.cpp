// Feeds bytes to what reads from a socket: the framing, the greeting, the control thread and a launcher's
// hub. The first byte picks which.
#include <poll.h>

#include "runtime/bootstrap/hub.hpp"
#include "runtime/control/control.hpp"
#include "runtime/transport/link.hpp"
#include "runtime/transport/shm/neighbors.hpp"

namespace {

using namespace tutti;
using namespace tutti::runtime;

/// A connection on which these bytes have come, and then its end.
Connection arrival_of(std::string_view bytes) {
  auto [near, far] = make_socket_pair();
  send(far.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return Connection{std::move(near)};
}

void read_logs(std::string_view bytes) {
  Packet packet{std::string{bytes}};
  const CallLog a = CallLog::decode(packet);
  const CallLog b = CallLog::decode(packet);
  const std::optional<std::uint64_t> call = first_disagreement(a, b);
  if (call) throw Error(Cause::mismatch, a.text_of_call(*call) + b.text_of_call(*call));
}

void serve_hub(std::string_view bytes) {
  Hub hub(2);
  hub.seat(0, arrival_of(bytes.substr(0, bytes.size() / 2)));
  hub.seat(1, arrival_of(bytes.substr(bytes.size() / 2)));
  std::vector<pollfd> awaited;
  hub.serve(awaited);
}

void answer_spoke(std::string_view bytes) {
  static const Settings settings;
  Connection connection = arrival_of(bytes);
  std::array<char, 8> all{};
  Spoke{connection, "the hub", 2, settings}.allgather("mine", all.data(), all.size() / 2);
}

/// Calls a control thread of our own, as a member of its job or as a stranger.
void call_control(std::string_view bytes, bool greeted) {
  const Contact self{.id = random_word() | 1, .secret = {1, 2}};
  Neighbors neighbors(self.id, 0);
  Control control(self, neighbors.own_doorbell(), neighbors);
  control.join(1, 1, 2);
  const SocketAddress address = SocketAddress::of_process(self.id);
  const Descriptor line{socket(AF_UNIX, SOCK_STREAM, 0)};
  if (connect(line.get(), address.get(), address.length) != 0) std::abort();
  std::string stream = greeted ? Greeting{.from = 2, .to = self.id, .secret = self.secret}.encode() : "";
  stream += bytes;
  send(line.get(), stream.data(), stream.size(), MSG_NOSIGNAL);
  shutdown(line.get(), SHUT_WR);
  for (std::array<char, 4096> reply{}; recv(line.get(), reply.data(), reply.size(), 0) > 0;) continue;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  const std::string_view bytes{reinterpret_cast<const char*>(data) + 1, size - 1};
  try {
    switch (data[0] % 5) {
      case 0: read_logs(bytes); break;
      case 1: serve_hub(bytes); break;
      case 2: answer_spoke(bytes); break;
      default: call_control(bytes, data[0] % 5 == 3);
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
