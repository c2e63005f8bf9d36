#include "runtime/bootstrap/rendezvous.hpp"

#include <fmt/format.h>
#include <netdb.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>

#include <algorithm>
#include <memory>

#include "runtime/bootstrap/sources.hpp"

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;

constexpr int ports_tried = 8;
/// A port that stays silent this long is dialed afresh.
constexpr auto answer_time = 10s;
constexpr auto longest_pause = 250ms;

const std::uint8_t* raw(const std::string& bytes) {
  return reinterpret_cast<const std::uint8_t*>(bytes.data());
}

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

Rendezvous read_job(const Settings& settings, int rank, int size) {
  Rendezvous job{.rank = rank, .size = size, .host = variable("MASTER_ADDR")};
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

Connection call_rank_zero(const Rendezvous& job, StartDeadline deadline) {
  std::vector<Knock> knocks;
  for (int port = job.first_port; port <= job.last_port; ++port) {
    for (const IpAddress& address : job.addresses)
      knocks.emplace_back(job, SocketAddress::of(address, static_cast<std::uint16_t>(port)));
  }
  const auto state = [&] {
    return fmt::format("rank {} did not find rank 0 at {}: {}", job.rank, job.place(),
                       knocks.at(0).outcome());
  };
  while (!deadline.has_run_out()) {
    std::vector<pollfd> awaited;
    Clock::time_point next = deadline.next_look(state);
    for (Knock& knock : knocks) {
      if (std::optional<Connection> connection = knock.advance(awaited)) return std::move(*connection);
      next = std::min(next, knock.next_dial());
    }
    wait_until(awaited, next);
  }
  throw deadline.timed_out(state());
}

/// What a rank keeps between exchanges.
struct Meeting {
  std::optional<Hub> hub;
  std::optional<Connection> connection;
};

}  // namespace

std::string Rendezvous::place() const {
  return first_port == last_port ? fmt::format("{} port {}", host, first_port)
                                 : fmt::format("{} ports {} to {}", host, first_port, last_port);
}

std::string Rendezvous::sign(std::string_view role, const std::string& transcript) const {
  const std::string text = Packet{}.put(role).put(name).put(transcript).bytes();
  hmac_sha256_ctx context{};
  hmac_sha256_set_key(&context, secret.size(), raw(secret));
  hmac_sha256_update(&context, text.size(), raw(text));
  std::string digest(SHA256_DIGEST_SIZE, '\0');
  hmac_sha256_digest(&context, digest.size(), reinterpret_cast<std::uint8_t*>(digest.data()));
  return digest;
}

bool Rendezvous::is_signed(std::string_view role, const std::string& transcript,
                           const std::string& proof) const {
  const std::string expected = sign(role, transcript);
  return proof.size() == expected.size() && memeql_sec(proof.data(), expected.data(), proof.size()) != 0;
}

std::string make_nonce() { return Packet{}.put(random_word()).put(random_word()).bytes(); }

std::optional<Connection> Knock::advance(std::vector<pollfd>& awaited) {
  if (Clock::now() >= next_dial_) dial();
  if (const std::optional<std::string> proof = read_welcome()) {
    if (job_->is_signed("welcome", transcript_, *proof)) return std::move(connection_);
    throw Error(
        Cause::mismatch,
        fmt::format("ranks 0 and {} have different values of TUTTI_SECRET, or another job listens on {}",
                    job_->rank, address_.text()));
  }
  if (connection_) awaited.push_back(flush_and_watch(*connection_));
  return std::nullopt;
}

std::optional<std::string> Knock::read_welcome() {
  try {
    while (std::optional<Packet> packet = connection_ ? connection_->receive() : std::nullopt) {
      if (!transcript_.empty()) return packet->get_text();
      claim(*packet);
    }
  } catch (const Error& error) {
    hang_up(error.what());
  }
  return std::nullopt;
}

void Knock::dial() {
  transcript_.clear();
  connection_.emplace(make_socket(address_));
  next_dial_ = Clock::now() + answer_time;
  if (connect(connection_->socket(), address_.get(), address_.length) != 0 && errno != EINPROGRESS)
    hang_up(std::generic_category().message(errno));
}

void Knock::hang_up(std::string reason) {
  connection_.reset();
  outcome_ = std::move(reason);
  pause_ = std::min<Clock::duration>(2 * pause_, longest_pause);
  next_dial_ = Clock::now() + pause_;
}

void Knock::claim(Packet& challenge) {
  if (challenge.get_text() != job_->name) throw Error(Cause::transport, "another job listens there");
  const std::string claim = Packet{}.put(job_->rank).put(job_->size).put(make_nonce()).bytes();
  transcript_ = challenge.get_text() + claim;
  connection_->send(std::move(Packet{}.put(claim).put(job_->sign("claim", transcript_))));
  next_dial_ = Clock::time_point::max();
}

Launch join_rendezvous(const Settings& settings) {
  const int size = integer_variable("WORLD_SIZE", 1, max_group_size);
  const int rank = size == 1 && variable("RANK").empty() ? 0 : integer_variable("RANK", 0, size - 1);
  if (size == 1) return alone();
  const Rendezvous job = read_job(settings, rank, size);
  const auto meeting = std::make_shared<Meeting>();
  std::optional<IpAddress> route;
  if (rank == 0) {
    auto [near, far] = make_socket_pair();
    meeting->connection.emplace(std::move(near));
    meeting->hub.emplace(size).seat(0, Connection{std::move(far)});
    route = receive_ranks(job, *meeting->hub, settings);
  } else {
    meeting->connection = call_rank_zero(job, StartDeadline{settings});
    route = local_address_of(meeting->connection->socket());
  }
  const auto allgather = [meeting, size, settings](const void* mine, void* all, std::size_t bytes) {
    Spoke{*meeting->connection, "rank 0", size, settings, meeting->hub ? &*meeting->hub : nullptr}.allgather(
        mine, all, bytes);
  };
  return {{rank, size, allgather}, route};
}

}  // namespace tutti::runtime
