// How every message on a control connection begins.
#pragma once

#include <cstdint>
#include <tutti/error.hpp>
#include <utility>

#include "runtime/control/wire.hpp"

namespace tutti::runtime {

enum class Topic : std::uint8_t { note, query, log, failure, death, goodbye, introduction, responder, idle };

/// The subject is a group; for a death, a process; for an introduction, whether it wants an answer; and for
/// `idle`, whether its sender is in no group.
inline Packet packet_about(Topic topic, std::uint64_t subject) {
  Packet packet;
  packet.put(topic).put(subject);
  return packet;
}

inline Packet news_of_failure(std::uint64_t group, const Error& failure) {
  return std::move(packet_about(Topic::failure, group).put(failure.cause()).put(failure.what()));
}

}  // namespace tutti::runtime
