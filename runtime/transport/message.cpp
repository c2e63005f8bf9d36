#include "runtime/transport/message.hpp"

#include <algorithm>
#include <cstring>

namespace tutti::runtime {

std::span<const std::byte> OutgoingMessage::source_at(std::uint64_t at) const {
  const engine::Part& part = operation_.part_at(at);
  return std::span{engine::source_of(call(), part), part.bytes}.subspan(at - part.position);
}

void OutgoingMessage::gather(std::uint64_t at, std::byte* to, std::size_t bytes) const {
  for (std::size_t copied = 0; copied < bytes;) {
    const auto run = source_at(at + copied);
    const std::size_t length = std::min(run.size(), bytes - copied);
    std::memcpy(to + copied, run.data(), length);
    copied += length;
  }
}

std::span<std::byte> IncomingMessage::landing_at(std::uint64_t at) const {
  const engine::Part& part = operation_.part_at(at);
  if (part.form != Form::store || !operation_.dependences_are_met() || operation_.links_may_split_elements())
    return {};
  return std::span{call().buffers[part.target_buffer] + part.target, part.bytes}.subspan(at - part.position);
}

}  // namespace tutti::runtime
