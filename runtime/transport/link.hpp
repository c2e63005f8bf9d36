// A link: one group's connection to one peer. A transport is a subclass.
#pragma once

#include <optional>
#include <stdexcept>

#include "runtime/base/doorbell.hpp"
#include "runtime/control/lingering.hpp"
#include "runtime/control/wire.hpp"
#include "runtime/transport/message.hpp"

namespace tutti::runtime {

/// A fault seen on one link. The group asks the peer for the story behind it before it reports it.
class LinkFault : public Error {
 public:
  LinkFault(int peer, Cause cause, const std::string& message, std::optional<std::uint64_t> sent_bytes = {})
      : Error(cause, message), peer_(peer), sent_bytes_(sent_bytes) {}
  [[nodiscard]] int peer() const { return peer_; }
  /// The length of an unexpected message. It holds only if the two ranks turn out to be in the same call.
  [[nodiscard]] std::optional<std::uint64_t> sent_bytes() const { return sent_bytes_; }

 private:
  int peer_;
  std::optional<std::uint64_t> sent_bytes_;
};

/// During set-up: this transport does not work between the two ranks, so both go on to the next.
class Declined : public std::runtime_error {
 public:
  /// Passing over a transport that is there but `broken` deserves a warning.
  enum class Kind : std::uint8_t { absent, broken };

  Declined(const std::string& reason, Kind kind) : std::runtime_error(reason), kind_(kind) {}
  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

/// Carries the notes with which the two ends of a link set it up, in order.
class Handshake {
 public:
  virtual ~Handshake() = default;
  virtual void send(Packet note) = 0;
  /// Throws `Declined` if the peer has given up on this transport.
  virtual std::optional<Packet> receive() = 0;
  /// True at exactly one end.
  [[nodiscard]] virtual bool leads() const = 0;
};

class Control;
struct Contact;
struct Settings;

/// All that a link knows of its process and its group. What it refers to outlives the link's use.
struct LinkContext {
  const Settings& settings;
  Control& control;
  const Contact& self;
  const Contact& contact;  ///< The peer's.
  int peer;
  std::uint64_t group;
  std::uint32_t first_sequence;  ///< Where the link's counters start.
};

/// What a link has done so far.
struct Traffic {
  /// Sent through slots or rings: short messages, pieces of long ones, and announcements.
  std::uint64_t messages = 0;
  std::uint64_t work_requests = 0;
  std::uint64_t post_calls = 0;
  std::uint64_t signalled = 0;
  std::uint64_t credit_messages = 0;
  std::uint64_t registrations = 0;  ///< Of rings, as they grew.
  std::uint64_t staged_bytes = 0;   ///< Of long messages, over verbs, copied into staging or out of a ring.
  std::uint64_t shared_memory_bytes = 0;  ///< Copied into slots and shuttles.
  std::uint64_t shuttled_messages = 0;
};

/// Only the thread that advances its group uses a link. No member blocks, except `drain`.
class Link : public engine::Port, public Lingering {
 public:
  Link(Transport transport, int peer) : engine::Port{}, transport_(transport), peer_(peer) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  [[nodiscard]] Transport transport() const { return transport_; }
  [[nodiscard]] int peer() const { return peer_; }

  /// Advances set-up, and says whether the link is ready. May throw `Declined`.
  virtual bool connect(Handshake& handshake) = 0;

  /// Advance one long message in each direction by a chunk or so; true if anything happened. The message is
  /// off the link once all of it has moved.
  virtual bool push(OutgoingMessage& message) = 0;
  virtual bool pull(IncomingMessage& message) = 0;

  /// The stamp of the next message, if one has arrived.
  virtual std::optional<std::uint64_t> next_stamp() = 0;
  /// Does left-over work, and throws a fault that an inline primitive could only note.
  virtual void settle() {}
  /// A costlier look for faults, made now and then while a call is stalled.
  virtual void inspect() {}

  /// Arranges for a sleep to end when a send, or else a receive, can go on.
  virtual void arm(Wakeups& wakeups, bool sending) = 0;
  virtual void disarm() {}

  /// Whether the link must outlive its group until the peer has left too, since the peer may need it to
  /// finish.
  [[nodiscard]] virtual bool lingers() const { return false; }

  virtual void add_traffic(Traffic& traffic) const { traffic.messages += sent - first_sequence_; }

  /// Throws if the next message is here and is not this one, nor its announcement.
  void expect(const Message& message);

 protected:
  [[noreturn]] void fail(Cause cause, std::string_view what) const;
  void start_counting_at(std::uint32_t sequence) {
    first_sequence_ = sent = acknowledged = received = sequence;
  }

 private:
  Transport transport_;
  int peer_;
  std::uint32_t first_sequence_ = 0;
};

}  // namespace tutti::runtime
