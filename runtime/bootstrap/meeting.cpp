// Joins a job by RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT.
#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "runtime/bootstrap/reception.hpp"
#include "runtime/bootstrap/resolver.hpp"
#include "runtime/bootstrap/sources.hpp"

namespace tutti::runtime {
namespace {

constexpr int ports_tried = 8;
/// A name that takes longer gets a warning, since it may well be misspelt.
constexpr std::chrono::seconds quiet_name_time{3};
/// After which rank 0 counts as lost: once it has hung up without a word, and once its port has refused us.
constexpr std::chrono::seconds time_after_hang_up{3};
constexpr std::chrono::seconds time_after_refusal{1};

Rendezvous read_job(const Settings& settings, int rank, int size) {
  Rendezvous job{.rank = rank, .size = size, .host = variable("MASTER_ADDR")};
  if (job.host.empty()) throw Error(Cause::argument, "WORLD_SIZE is set, but MASTER_ADDR is not");
  const int master_port = integer_variable("MASTER_PORT", 1, 65535);
  job.first_port = master_port + ports_tried <= 65535 ? master_port + 1 : master_port - ports_tried;
  job.last_port = job.first_port + ports_tried - 1;
  if (settings.rendezvous_port) job.first_port = job.last_port = *settings.rendezvous_port;
  job.name = fmt::format("Tutti rendezvous 2, port {}, run {}", master_port, variable("TORCHELASTIC_RUN_ID"));
  job.secret = settings.secret;
  job.identity = make_nonce();
  return job;
}

/// What a rank keeps between exchanges.
class Meeting {
 public:
  Meeting(Settings settings, int rank, int size)
      : settings_(std::move(settings)), job_(read_job(settings_, rank, size)) {}
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;
  ~Meeting() {
    if (reception_ && !hub_->failure()) reception_->see_all_off();
  }

  /// Returns the address from which this host reached rank 0, or at which it was reached.
  std::optional<IpAddress> open() {
    StartDeadline deadline{settings_};
    Resolver resolver{job_.host};
    await_name(resolver, deadline);
    if (job_.rank != 0) {
      connection_ = call_rank_zero(resolver, deadline);
      return local_address_of(connection_->socket());
    }
    job_.addresses = resolver.addresses();
    hub_.emplace(job_.size, Hub::Loss::rank_may_return);
    connection_ = take_own_seat();
    return reception_.emplace(job_, *hub_, settings_).admit_all();
  }

  void allgather(const void* mine, void* all, std::size_t bytes) {
    Spoke spoke{*connection_, "rank 0", job_.size, settings_};
    if (reception_) {
      spoke.serve_hub = std::bind_front(&Reception::serve, &*reception_);
      spoke.reconnect = [this](const ConnectionLost&, StartDeadline&) { return take_own_seat(); };
    } else {
      spoke.reconnect = std::bind_front(&Meeting::return_to_rank_zero, this);
    }
    spoke.allgather(mine, all, bytes);
    if (bytes != 0) ++job_.exchanges;
  }

 private:
  Connection take_own_seat() {
    std::pair<Descriptor, Descriptor> ends;
    outlast_shortage(settings_, [&] { ends = make_socket_pair(); });
    hub_->seat(0, Connection{std::move(ends.second)}, job_.exchanges);
    return Connection{std::move(ends.first)};
  }

  /// Under Kubernetes, a pod's name resolves only some time after the pod has started.
  void await_name(Resolver& resolver, StartDeadline& deadline) const {
    const auto state = [&] {
      return fmt::format("MASTER_ADDR is '{}', which does not resolve: {}", job_.host, resolver.failure());
    };
    for (bool has_warned = false; resolver.addresses().empty(); resolver.advance()) {
      if (deadline.has_run_out()) throw deadline.timed_out(state());
      if (deadline.waited() >= quiet_name_time && !std::exchange(has_warned, true))
        settings_.log(LogLevel::warn, state() + "; trying again");
    }
  }

  [[nodiscard]] std::vector<Knock> knocks_at(const std::vector<IpAddress>& addresses) const {
    std::vector<Knock> knocks;
    for (int port = job_.first_port; port <= job_.last_port; ++port) {
      for (const IpAddress& address : addresses)
        knocks.emplace_back(job_, SocketAddress::of(address, static_cast<std::uint16_t>(port)));
    }
    return knocks;
  }

  Connection call_rank_zero(Resolver& resolver, StartDeadline& deadline) {
    std::vector<Knock> knocks = knocks_at(resolver.addresses());
    const auto state = [&] {
      return fmt::format("rank {} did not find rank 0 at {}: {}", job_.rank, job_.place(),
                         knocks.at(0).outcome());
    };
    while (!deadline.has_run_out()) {
      if (resolver.advance()) knocks = knocks_at(resolver.addresses());
      std::vector<pollfd> awaited;
      Clock::time_point next = deadline.next_look(state);
      for (Knock& knock : knocks) {
        if (std::optional<Connection> connection = knock.advance(awaited)) {
          job_.meeting = knock.meeting();
          address_ = knock.address();
          return std::move(*connection);
        }
        next = std::min(next, knock.next_dial());
      }
      wait_until(awaited, next);
    }
    throw deadline.timed_out(state());
  }

  std::optional<Connection> return_to_rank_zero(const ConnectionLost& loss, StartDeadline& deadline) const {
    Knock knock{job_, address_};
    Clock::duration lost_at =
        loss.error() == 0 ? deadline.waited() + time_after_hang_up : WaitingClock::never;
    while (!deadline.has_run_out() && deadline.waited() < lost_at) {
      std::vector<pollfd> awaited;
      if (std::optional<Connection> connection = knock.advance(awaited)) return connection;
      if (knock.was_refused())
        lost_at = std::min<Clock::duration>(lost_at, deadline.waited() + time_after_refusal);
      const auto state = [&] { return fmt::format("the connection to rank 0 broke: {}", knock.outcome()); };
      wait_until(awaited, std::min(knock.next_dial(), deadline.next_look(state)));
    }
    return std::nullopt;
  }

  Settings settings_;
  Rendezvous job_;
  std::optional<Connection> connection_;
  SocketAddress address_;  ///< Rank 0's.
  std::optional<Hub> hub_;
  std::optional<Reception> reception_;
};

}  // namespace

Launch join_rendezvous(const Settings& settings) {
  const int size = integer_variable("WORLD_SIZE", 1, max_group_size);
  const int rank = size == 1 && variable("RANK").empty() ? 0 : integer_variable("RANK", 0, size - 1);
  if (size == 1) return alone();
  const auto meeting = std::make_shared<Meeting>(settings, rank, size);
  const std::optional<IpAddress> route = meeting->open();
  return {{rank, size, std::bind_front(&Meeting::allgather, meeting)}, route};
}

}  // namespace tutti::runtime
