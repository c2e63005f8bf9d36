#include "runtime/bootstrap/hub.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "runtime/base/limits.hpp"

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;

enum class Word : std::uint8_t { shares, failure };

constexpr std::size_t batch_bytes = Packet::max_bytes / 2;
constexpr std::size_t most_named = 8;
/// How long a rank that has given up waits to hear who was missing.
constexpr auto reply_time = 1s;

Packet shares_packet(std::string_view shares) { return std::move(Packet{}.put(Word::shares).put(shares)); }

Packet failure_packet(const Error& error) {
  return std::move(Packet{}.put(Word::failure).put(error.cause()).put(error.what()));
}

/// The shares in a packet, or the failure that it tells of.
std::optional<Error> unpack(Packet packet, std::string& shares) {
  if (packet.get<Word>() == Word::shares) {
    shares += packet.get_text();
    return std::nullopt;
  }
  const Cause cause = std::min(packet.get<Cause>(), Cause::transport);
  return Error(cause, packet.get_text());
}

/// Reads what has come, up to `total` bytes. Throws the failure that the hub tells of.
void collect(const Spoke& spoke, std::string& shares, std::size_t total) {
  while (shares.size() < total) {
    std::optional<Packet> packet = spoke.connection.receive();
    if (!packet) break;
    if (const std::optional<Error> failure = unpack(std::move(*packet), shares)) throw Error(*failure);
  }
  if (shares.size() > total) throw Error(Cause::transport, spoke.hub_name + " sent too much during set-up");
}

void reconnect_or_throw(const Spoke& spoke, const ConnectionLost& loss, StartDeadline& deadline) {
  std::optional<Connection> again = spoke.reconnect ? spoke.reconnect(loss, deadline) : std::nullopt;
  if (!again)
    throw Error(Cause::peer, fmt::format("{} was lost during set-up: {}", spoke.hub_name, loss.what()));
  spoke.connection = std::move(*again);
}

}  // namespace

void wait_until(std::vector<pollfd>& descriptors, Clock::time_point deadline) {
  const timespec limit = to_timespec(std::clamp<Clock::duration>(deadline - Clock::now(), 0s, 1h));
  if (ppoll(descriptors.data(), descriptors.size(), &limit, nullptr) >= 0 || errno == EINTR) return;
  if (!is_passing(errno)) throw system_failure("can't wait for the other ranks", errno);
  std::this_thread::sleep_for(1ms);
}

pollfd flush_and_watch(Connection& connection) {
  return {connection.socket(), static_cast<short>(connection.flush() ? POLLIN | POLLOUT : POLLIN), 0};
}

std::string name_ranks(const std::vector<int>& ranks) {
  const std::span named = std::span{ranks}.first(std::min(ranks.size(), most_named));
  return fmt::format("rank{} {}{}", ranks.size() == 1 ? "" : "s", fmt::join(named, ", "),
                     ranks.size() > most_named ? fmt::format(" and {} more", ranks.size() - most_named) : "");
}

void Hub::seat(int rank, Connection connection, std::uint64_t exchanges) {
  if (failure_) connection.send(failure_packet(*failure_));
  seats_.at(rank) = {.connection = std::move(connection), .lacks_result = exchanges < exchanges_};
}

bool Hub::is_connected(int rank) {
  listen_to(rank);
  return seats_[rank].connection.has_value();
}

int Hub::count_hang_ups() const {
  return static_cast<int>(
      std::ranges::count_if(seats_, [](const Seat& seat) { return seat.gone || seat.has_hung_up; }));
}

void Hub::dismiss(int rank) {
  seats_.at(rank).connection.reset();
  seats_.at(rank).gone = true;
}

void Hub::fail(const Error& error) {
  if (failure_) return;
  failure_ = error;
  for (Seat& seat : seats_) {
    if (seat.connection) seat.connection->send(failure_packet(error));
  }
}

void Hub::turn_away(Connection connection) const {
  if (failure_) connection.send(failure_packet(*failure_));
  connection.flush();
}

std::vector<int> Hub::absent() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(seats_); ++rank) {
    if (!seats_[rank].share) ranks.push_back(rank);
  }
  return ranks;
}

void Hub::listen_to(int rank) {
  Seat& seat = seats_[rank];
  try {
    while (seat.connection) {
      std::optional<Packet> packet = seat.connection->receive();
      if (!packet) return;
      std::string share;
      const std::optional<Error> complaint = unpack(std::move(*packet), share);
      if (failure_) {
        if (!complaint) seat.connection->send(failure_packet(*failure_));
      } else if (complaint) {
        const std::vector<int> late = absent();
        fail({complaint->cause(), fmt::format("{}{} did not join the group", complaint->what(),
                                              late.empty() ? "a rank" : name_ranks(late))});
      } else if (std::exchange(seat.lacks_result, false)) {
        seat.result_to_send = result_.size();
      } else if (seat.share) {
        fail({Cause::mismatch, fmt::format("two processes act as rank {} at once", rank)});
      } else {
        seat.share = std::move(share);
      }
    }
  } catch (const ConnectionLost& loss) {
    if (loss_ == Loss::rank_is_gone) return dismiss(rank);
    seat.connection.reset();
    seat.has_hung_up = loss.error() == 0;
  } catch (const Error&) {
    dismiss(rank);
  }
}

void Hub::finish_exchange() {
  const std::vector<int> late = absent();
  if (failure_ || late.size() == seats_.size()) return;
  for (const int rank : late) {
    if (seats_[rank].gone) return fail({Cause::peer, fmt::format("rank {} ended during set-up", rank)});
  }
  if (!late.empty()) return;
  std::string all;
  const std::size_t bytes = seats_[0].share->size();
  for (int rank = 0; rank < std::ssize(seats_); ++rank) {
    const std::string share = *std::exchange(seats_[rank].share, std::nullopt);
    if (share.size() != bytes) {
      return fail({Cause::mismatch,
                   fmt::format("ranks 0 and {} exchange {} and {} bytes during set-up; do they run the same "
                               "version of Tutti?",
                               rank, bytes, share.size())});
    }
    all += share;
  }
  result_ = std::move(all);
  ++exchanges_;
  for (Seat& seat : seats_) seat.result_to_send = result_.size();
}

/// A batch at a time, since a copy of the whole for each rank would grow with the square of their number.
void Hub::send_result(Seat& seat) const {
  while (seat.result_to_send != 0 && !seat.connection->flush()) {
    const std::string_view batch =
        std::string_view{result_}.substr(result_.size() - seat.result_to_send, batch_bytes);
    seat.connection->send(shares_packet(batch));
    seat.result_to_send -= batch.size();
  }
}

bool Hub::serve(std::vector<pollfd>& awaited) {
  for (int rank = 0; rank < std::ssize(seats_); ++rank) listen_to(rank);
  finish_exchange();
  bool unsent = false;
  for (Seat& seat : seats_) {
    if (!seat.connection) continue;
    send_result(seat);
    awaited.push_back(flush_and_watch(*seat.connection));
    if (seat.result_to_send != 0) awaited.back().events |= POLLOUT;
    unsent |= (awaited.back().events & POLLOUT) != 0;
  }
  return unsent;
}

void Spoke::allgather(const void* mine, void* all, std::size_t bytes) const {
  if (bytes > batch_bytes) throw Error(Cause::argument, "a launcher's exchange takes at most 32 KiB a rank");
  if (bytes == 0) return;
  const std::string_view share{static_cast<const char*>(mine), bytes};
  connection.send(shares_packet(share));
  const std::size_t total = bytes * static_cast<std::size_t>(size);
  std::string shares;
  bool given_up = false;
  for (StartDeadline deadline{settings};;) {
    std::vector<pollfd> awaited{flush_and_watch(connection)};
    const bool unsent = serve_hub && serve_hub(awaited);
    try {
      collect(*this, shares, total);
    } catch (const ConnectionLost& loss) {
      reconnect_or_throw(*this, loss, deadline);
      connection.send(shares_packet(share));
      shares.clear();
      continue;
    }
    if (shares.size() == total && !unsent) break;
    if (!deadline.has_run_out()) {
      wait_until(awaited, deadline.next_look([] { return "not all ranks have joined the group"; }));
    } else if (std::exchange(given_up, true)) {
      throw deadline.timed_out(hub_name + " does not answer");
    } else {
      connection.send(failure_packet(deadline.timed_out("")));
      deadline.end_in(reply_time);
    }
  }
  std::memcpy(all, shares.data(), total);
}

}  // namespace tutti::runtime
