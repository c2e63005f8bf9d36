// Rank 0's side of the rendezvous.
#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <list>

#include "runtime/bootstrap/rendezvous.hpp"
#include "runtime/bootstrap/sources.hpp"

namespace tutti::runtime {
namespace {

constexpr std::size_t most_callers = 128;
constexpr int most_accepted_at_once = 32;
/// Once the job has failed, rank 0 stays this long to tell latecomers why.
constexpr std::chrono::seconds closing_time{3};

/// Debian maps a host's own name to 127.0.1.1, though other hosts know it by an outside address.
bool is_own_name_on_loopback(const Rendezvous& job) {
  in_addr literal{};
  return variable("LOCAL_WORLD_SIZE") != variable("WORLD_SIZE") && !job.host.starts_with("localhost") &&
         job.host.find(':') == std::string::npos && inet_aton(job.host.c_str(), &literal) == 0 &&
         std::all_of(job.addresses.begin(), job.addresses.end(), std::mem_fn(&IpAddress::is_loopback));
}

class Reception {
 public:
  Reception(const Rendezvous& job, Hub& hub) : job_(job), hub_(hub) {
    // An address that is not this host's own, as behind NAT, is still the way here.
    const std::vector<IpAddress> anywhere{IpAddress::any_v4()};
    if (!is_own_name_on_loopback(job) && listen(job.addresses)) return;
    const bool outside = is_own_name_on_loopback(job) || !job.addresses.at(0).is_loopback();
    if (outside && !taken_ && listen(anywhere)) return;
    throw Error(Cause::unavailable,
                fmt::format("rank 0 found no free port at {} ({}); choose one with TUTTI_RENDEZVOUS_PORT",
                            job.place(), last_refusal_));
  }

  void admit_all(StartDeadline deadline) {
    for (bool closing = false;;) {
      std::vector<pollfd> awaited;
      const Clock::time_point next_dial = look_for_twin(awaited);
      serve_callers(awaited);
      hub_.serve(awaited);
      if (missing_ranks().empty()) break;
      if (deadline.has_run_out()) {
        hub_.fail(deadline.timed_out(state()));
        break;
      }
      if (hub_.failure() && !std::exchange(closing, true)) deadline.end_in(closing_time);
      wait_until(awaited, std::min(next_dial, deadline.next_look([this] { return state(); })));
    }
    if (hub_.failure()) throw Error(*hub_.failure());
  }

  [[nodiscard]] const std::optional<IpAddress>& route() const { return route_; }

 private:
  struct Caller {
    Connection connection;
    std::string nonce;
  };

  /// Takes the first port that is free on all of the addresses that this host has.
  bool listen(const std::vector<IpAddress>& addresses) {
    for (int port = job_.first_port; port <= job_.last_port; ++port) {
      taken_ = false;
      for (const IpAddress& address : addresses) {
        SocketAddress bound = SocketAddress::of(address, static_cast<std::uint16_t>(port));
        try {
          listeners_.push_back(listen_on(bound));
        } catch (const Error& error) {
          if (error.cause() == Cause::resource) throw;
          if (dynamic_cast<const AddressInUse*>(&error) != nullptr) {
            taken_ = true;
            taken_ports_.emplace_back(job_, bound);
          }
          last_refusal_ = error.what();
        }
      }
      if (!taken_) return !listeners_.empty();
      listeners_.clear();
    }
    return false;
  }

  [[nodiscard]] std::vector<int> missing_ranks() const {
    std::vector<int> ranks;
    for (int rank = 0; rank < job_.size; ++rank) {
      if (!hub_.is_seated(rank)) ranks.push_back(rank);
    }
    return ranks;
  }

  [[nodiscard]] std::string state() const {
    return fmt::format("{} did not come to {}{}", name_ranks(missing_ranks()), job_.place(),
                       refused_ ? "; a caller with another TUTTI_SECRET was turned away" : "");
  }

  /// A port that is taken may belong to another process that takes itself for rank 0.
  Clock::time_point look_for_twin(std::vector<pollfd>& awaited) {
    Clock::time_point next_dial = Clock::time_point::max();
    for (Knock& knock : taken_ports_) {
      if (knock.advance(awaited)) throw Error(Cause::mismatch, "two processes have RANK=0");
      next_dial = std::min(next_dial, knock.next_dial());
    }
    return next_dial;
  }

  void serve_callers(std::vector<pollfd>& awaited) {
    callers_.remove_if([&](Caller& caller) { return hear(caller); });
    for (const Descriptor& listener : listeners_) {
      awaited.push_back({listener.get(), POLLIN, 0});
      for (int accepted = 0; accepted < most_accepted_at_once; ++accepted) {
        Descriptor socket = accept_on(listener);
        if (!socket) break;
        Caller& caller = callers_.emplace_back(Caller{Connection{std::move(socket)}, make_nonce()});
        caller.connection.send(std::move(Packet{}.put(job_.name).put(caller.nonce)));
        if (callers_.size() > most_callers) callers_.pop_front();
      }
    }
    for (Caller& caller : callers_) awaited.push_back(flush_and_watch(caller.connection));
  }

  /// Says whether the caller has been dealt with.
  bool hear(Caller& caller) {
    try {
      std::optional<Packet> packet = caller.connection.receive();
      if (!packet) return false;
      Packet claim{packet->get_text()};
      const std::string transcript = caller.nonce + claim.bytes();
      const bool member = job_.is_signed("claim", transcript, packet->get_text());
      refused_ |= !member;
      caller.connection.send(std::move(Packet{}.put(member ? job_.sign("welcome", transcript) : "")));
      caller.connection.flush();
      if (!member) return true;
      const auto rank = claim.get<std::int32_t>();
      admit(std::move(caller.connection), rank, claim.get<std::int32_t>());
    } catch (const Error&) {
      return true;
    }
    return true;
  }

  void admit(Connection connection, int rank, int size) {
    if (size != job_.size) {
      hub_.fail(
          {Cause::mismatch, fmt::format("ranks disagree on WORLD_SIZE: rank 0 has {}, and rank {} has {}",
                                        job_.size, rank, size)});
    }
    if (!route_ || route_->is_loopback()) route_ = local_address_of(connection.socket());
    const bool exists = rank >= 0 && rank < job_.size;
    if (exists && !hub_.is_seated(rank)) return hub_.seat(rank, std::move(connection));
    if (exists) hub_.fail({Cause::mismatch, fmt::format("two processes have RANK={}", rank)});
    hub_.turn_away(std::move(connection));
  }

  const Rendezvous& job_;
  Hub& hub_;
  std::vector<Descriptor> listeners_;
  std::list<Caller> callers_;
  std::vector<Knock> taken_ports_;
  std::string last_refusal_;
  std::optional<IpAddress> route_;
  bool taken_ = false;
  bool refused_ = false;
};

}  // namespace

std::optional<IpAddress> receive_ranks(const Rendezvous& job, Hub& hub, const Settings& settings) {
  Reception reception{job, hub};
  try {
    reception.admit_all(StartDeadline{settings});
  } catch (const Error& error) {
    hub.fail({error.cause(), fmt::format("rank 0 failed during set-up: {}", error.what())});
    std::vector<pollfd> ignored;
    hub.serve(ignored);
    throw;
  }
  return reception.route();
}

}  // namespace tutti::runtime
