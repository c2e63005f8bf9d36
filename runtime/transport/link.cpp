#include "runtime/transport/link.hpp"

#include <fmt/format.h>

namespace tutti::runtime {

void Link::expect(const Message& message) {
  const std::optional<std::uint64_t> stamp = next_stamp();
  if (!stamp || (*stamp & ~engine::announcement) == message.stamp()) return;
  throw LinkFault(
      peer_, Cause::mismatch,
      fmt::format("rank {} sent a message of another length or another call, where {} bytes were expected",
                  peer_, message.bytes()));
}

void Link::fail(Cause cause, std::string_view what) const {
  throw LinkFault(peer_, cause,
                  fmt::format("the {} link to rank {} failed: {}", name_of(transport_), peer_, what));
}

}  // namespace tutti::runtime
