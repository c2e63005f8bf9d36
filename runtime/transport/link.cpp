#include "runtime/transport/link.hpp"

#include <fmt/format.h>

namespace tutti::runtime {

void Link::expect(const Message& message) {
  const std::optional<std::uint64_t> stamp = next_stamp();
  if (!stamp || (*stamp & ~engine::announcement) == message.stamp()) return;
  std::optional<std::uint64_t> sent_bytes;
  if ((*stamp & engine::call_mask) == (message.stamp() & engine::call_mask)) {
    const std::uint64_t difference = (*stamp & engine::tag_mask) - (message.stamp() & engine::tag_mask);
    sent_bytes = message.bytes() + (static_cast<std::int64_t>(difference) >> engine::tag_shift);
  }
  throw LinkFault(
      peer_, Cause::mismatch,
      fmt::format("rank {} sent a message of another length or another call, where {} bytes were expected",
                  peer_, message.bytes()),
      sent_bytes);
}

void Link::fail(Cause cause, std::string_view what) const {
  throw LinkFault(peer_, cause,
                  fmt::format("the {} link to rank {} failed: {}", name_of(transport_), peer_, what));
}

}  // namespace tutti::runtime
