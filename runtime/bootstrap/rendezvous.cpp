// Ranks meet at rank 0, on a port next to MASTER_PORT, since torchrun's own store holds that one.
//
// Rank 0 speaks first, so nothing is ever sent to a stranger's service: it sends a challenge, the caller
// answers with its claim, and rank 0 welcomes it. Claim and welcome each carry an HMAC, keyed with
// TUTTI_SECRET, over both ends' random numbers.
#include <arpa/inet.h>
#include <fmt/format.h>
#include <netdb.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>

#include <algorithm>
#include <list>
#include <memory>

#include "runtime/bootstrap/hub.hpp"
#include "runtime/bootstrap/sources.hpp"

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;

constexpr int ports_tried = 8;
constexpr std::size_t most_callers = 128;
/// A caller dials a silent port afresh after this long; rank 0, once it has failed, stays to tell latecomers.
constexpr auto answer_time = 3s;
constexpr auto longest_pause = 250ms;

struct Job {
  int rank = 0;
  int size = 0;
  std::string host;
  std::vector<IpAddress> addresses;
  int first_port = 0;
  int last_port = 0;
  /// Tells this job from one whose ports overlap, and from its own earlier attempts.
  std::string name;
  std::string secret;

  [[nodiscard]] std::string place() const {
    return first_port == last_port ? fmt::format("{} port {}", host, first_port)
                                   : fmt::format("{} ports {} to {}", host, first_port, last_port);
  }

  [[nodiscard]] std::string sign(std::string_view role, const std::string& transcript) const {
    const Packet text = std::move(Packet{}.put(role).put(name).put(transcript));
    const auto raw = [](const std::string& bytes) {
      return reinterpret_cast<const std::uint8_t*>(bytes.data());
    };
    hmac_sha256_ctx context{};
    hmac_sha256_set_key(&context, secret.size(), raw(secret));
    hmac_sha256_update(&context, text.bytes().size(), raw(text.bytes()));
    std::string digest(SHA256_DIGEST_SIZE, '\0');
    hmac_sha256_digest(&context, digest.size(), reinterpret_cast<std::uint8_t*>(digest.data()));
    return digest;
  }

  [[nodiscard]] bool is_signed(std::string_view role, const std::string& transcript,
                               const std::string& proof) const {
    const std::string expected = sign(role, transcript);
    return proof.size() == expected.size() && memeql_sec(proof.data(), expected.data(), proof.size()) != 0;
  }
};

std::string make_nonce() { return Packet{}.put(random_word()).put(random_word()).bytes(); }

std::vector<IpAddress> resolve(const std::string& host) {
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const std::string name = bracketed ? host.substr(1, host.size() - 2) : host;
  if (const int error = getaddrinfo(name.c_str(), nullptr, &hints, &first); error != 0) {
    throw Error(Cause::unavailable,
                fmt::format("MASTER_ADDR is '{}', which does not resolve: {}", host, gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<IpAddress> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const std::optional<IpAddress> address = IpAddress::of(entry->ai_addr);
    if (address && std::find(addresses.begin(), addresses.end(), *address) == addresses.end())
      addresses.push_back(*address);
  }
  return addresses;
}

/// Debian maps a host's own name to 127.0.1.1, though other hosts know it by an outside address.
bool is_own_name_on_loopback(const Job& job) {
  in_addr literal{};
  return variable("LOCAL_WORLD_SIZE") != variable("WORLD_SIZE") && !job.host.starts_with("localhost") &&
         job.host.find(':') == std::string::npos && inet_aton(job.host.c_str(), &literal) == 0 &&
         std::all_of(job.addresses.begin(), job.addresses.end(), std::mem_fn(&IpAddress::is_loopback));
}

Job read_job(const Settings& settings, int rank, int size) {
  Job job{.rank = rank, .size = size, .host = variable("MASTER_ADDR")};
  if (job.host.empty()) throw Error(Cause::argument, "WORLD_SIZE is set, but MASTER_ADDR is not");
  const int master_port = integer_variable("MASTER_PORT", 1, 65535);
  job.first_port = master_port + ports_tried <= 65535 ? master_port + 1 : master_port - ports_tried;
  job.last_port = job.first_port + ports_tried - 1;
  if (settings.rendezvous_port) job.first_port = job.last_port = *settings.rendezvous_port;
  job.addresses = resolve(job.host);
  job.name = fmt::format("Tutti rendezvous 1, port {}, run {}, attempt {}", master_port,
                         variable("TORCHELASTIC_RUN_ID"), variable("TORCHELASTIC_RESTART_COUNT"));
  job.secret = settings.secret;
  return job;
}

/// Rank 0's side: admits callers to the hub until all ranks are there.
class Reception {
 public:
  Reception(const Job& job, Hub& hub) : job_(job), hub_(hub) {
    // An address that is not this host's own, as behind NAT, is still the way here.
    const std::vector<IpAddress> anywhere{IpAddress::any_v4()};
    if (!is_own_name_on_loopback(job) && listen(job.addresses)) return;
    const bool outside = is_own_name_on_loopback(job) || !job.addresses.at(0).is_loopback();
    if (outside && !taken_ && listen(anywhere)) return;
    throw Error(Cause::unavailable,
                fmt::format("rank 0 found no free port at {} ({}); choose one with TUTTI_RENDEZVOUS_PORT",
                            job.place(), last_refusal_));
  }

  void admit_all(const Patience& patience) {
    Clock::time_point deadline = patience.deadline();
    for (bool failed = false;;) {
      std::vector<pollfd> awaited;
      serve_callers(awaited);
      hub_.serve(awaited);
      const std::vector<int> missing = missing_ranks();
      if (missing.empty()) break;
      if (Clock::now() >= deadline) {
        hub_.fail(patience.timed_out(
            fmt::format("{} did not come to {}{}", name_ranks(missing), job_.place(),
                        refused_ ? "; a caller with another TUTTI_SECRET was turned away" : "")));
        hub_.serve(awaited);
        break;
      }
      if (hub_.failure() && !std::exchange(failed, true))
        deadline = std::min(deadline, Clock::now() + answer_time);
      wait_until(awaited, deadline);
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
        try {
          SocketAddress bound = SocketAddress::of(address, static_cast<std::uint16_t>(port));
          listeners_.push_back(listen_on(bound));
        } catch (const Error& error) {
          if (error.cause() == Cause::resource) throw;
          taken_ |= dynamic_cast<const AddressInUse*>(&error) != nullptr;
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

  void serve_callers(std::vector<pollfd>& awaited) {
    callers_.remove_if([&](Caller& caller) { return hear(caller); });
    for (const Descriptor& listener : listeners_) {
      awaited.push_back({listener.get(), POLLIN, 0});
      Descriptor socket = accept_on(listener);
      if (!socket) continue;
      Caller& caller = callers_.emplace_back(Caller{Connection{std::move(socket)}, make_nonce()});
      caller.connection.send(std::move(Packet{}.put(job_.name).put(caller.nonce)));
      if (callers_.size() > most_callers) callers_.pop_front();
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

  const Job& job_;
  Hub& hub_;
  std::vector<Descriptor> listeners_;
  std::list<Caller> callers_;
  std::string last_refusal_;
  std::optional<IpAddress> route_;
  bool taken_ = false;
  bool refused_ = false;
};

/// Another rank's attempt at one address and port, made again and again until rank 0 is there.
class Knock {
 public:
  Knock(const Job& job, const SocketAddress& address) : job_(&job), address_(address) {}

  /// The connection, once rank 0 has welcomed it.
  std::optional<Connection> advance(std::vector<pollfd>& awaited) {
    if (Clock::now() >= next_dial_) dial();
    if (!connection_) return std::nullopt;
    bool welcomed = false;
    try {
      while (std::optional<Packet> packet = connection_->receive()) {
        if (!transcript_.empty()) {
          answered_ = true;
          welcomed = job_->is_signed("welcome", transcript_, packet->get_text());
          break;
        }
        claim(*packet);
      }
    } catch (const Error& error) {
      hang_up(error.what());
      return std::nullopt;
    }
    if (welcomed) return std::move(connection_);
    if (answered_) {
      throw Error(
          Cause::mismatch,
          fmt::format("ranks 0 and {} have different values of TUTTI_SECRET, or another job listens on {}",
                      job_->rank, address_.text()));
    }
    awaited.push_back(flush_and_watch(*connection_));
    return std::nullopt;
  }

  [[nodiscard]] Clock::time_point next_dial() const { return next_dial_; }
  [[nodiscard]] const std::string& outcome() const { return outcome_; }

 private:
  void dial() {
    transcript_.clear();
    connection_.emplace(make_socket(address_));
    next_dial_ = Clock::now() + answer_time;
    if (connect(connection_->socket(), address_.get(), address_.length) != 0 && errno != EINPROGRESS)
      hang_up(std::generic_category().message(errno));
  }

  void hang_up(std::string reason) {
    connection_.reset();
    outcome_ = std::move(reason);
    pause_ = std::min<Clock::duration>(2 * pause_, longest_pause);
    next_dial_ = Clock::now() + pause_;
  }

  void claim(Packet& challenge) {
    if (challenge.get_text() != job_->name) throw Error(Cause::transport, "another job listens there");
    const std::string claim = Packet{}.put(job_->rank).put(job_->size).put(make_nonce()).bytes();
    transcript_ = challenge.get_text() + claim;
    connection_->send(std::move(Packet{}.put(claim).put(job_->sign("claim", transcript_))));
    next_dial_ = Clock::time_point::max();
  }

  const Job* job_;
  SocketAddress address_;
  std::optional<Connection> connection_;
  std::string transcript_;
  bool answered_ = false;
  Clock::time_point next_dial_;
  Clock::duration pause_ = 2ms;
  std::string outcome_ = "no answer";
};

Connection call_rank_zero(const Job& job, const Patience& patience) {
  std::vector<Knock> knocks;
  for (int port = job.first_port; port <= job.last_port; ++port) {
    for (const IpAddress& address : job.addresses)
      knocks.emplace_back(job, SocketAddress::of(address, static_cast<std::uint16_t>(port)));
  }
  for (const Clock::time_point deadline = patience.deadline(); Clock::now() < deadline;) {
    std::vector<pollfd> awaited;
    Clock::time_point next = deadline;
    for (Knock& knock : knocks) {
      if (std::optional<Connection> connection = knock.advance(awaited)) return std::move(*connection);
      next = std::min(next, knock.next_dial());
    }
    wait_until(awaited, next);
  }
  throw patience.timed_out(
      fmt::format("rank {} did not find rank 0 at {}: {}", job.rank, job.place(), knocks.at(0).outcome()));
}

/// What a rank keeps between exchanges.
struct Meeting {
  Patience patience;
  std::optional<Hub> hub;
  std::optional<Connection> connection;
};

}  // namespace

Launch join_rendezvous(const Settings& settings) {
  const int size = integer_variable("WORLD_SIZE", 1, max_group_size);
  const int rank = size == 1 && variable("RANK").empty() ? 0 : integer_variable("RANK", 0, size - 1);
  if (size == 1) return alone();
  const Job job = read_job(settings, rank, size);
  const auto meeting = std::make_shared<Meeting>(Meeting{Patience{settings}});
  std::optional<IpAddress> route;
  if (rank == 0) {
    auto [near, far] = make_socket_pair();
    meeting->connection.emplace(std::move(near));
    meeting->hub.emplace(size).seat(0, Connection{std::move(far)});
    Reception reception{job, *meeting->hub};
    reception.admit_all(meeting->patience);
    route = reception.route();
  } else {
    meeting->connection = call_rank_zero(job, meeting->patience);
    route = local_address_of(meeting->connection->socket());
  }
  const auto allgather = [meeting, size](const void* mine, void* all, std::size_t bytes) {
    Spoke{*meeting->connection, "rank 0", size, meeting->patience, meeting->hub ? &*meeting->hub : nullptr}
        .allgather(mine, all, bytes);
  };
  return {{rank, size, allgather}, route};
}

}  // namespace tutti::runtime
