// A group of ranks, and the calls that run on it: one at a time, in the order in which they were started.
#pragma once

#include <deque>

#include "runtime/engine/executor.hpp"
#include "runtime/engine/trace.hpp"
#include "runtime/group/links.hpp"
#include "runtime/group/watchdog.hpp"

namespace tutti::runtime {

/// One call. It must stay where it is, like its program and buffers, from `start` until it has finished.
struct Request {
  enum class State : std::uint8_t { done, pending, failed };

  Program* program = nullptr;
  const void* input = nullptr;
  void* output = nullptr;
  bool only_connect = false;
  std::atomic<State> state{State::done};

  [[nodiscard]] bool pending() const { return state.load(std::memory_order_acquire) == State::pending; }
};

/// For one application thread at a time; different groups may be used from different threads. Once a call has
/// thrown, the group has failed for good: it holds no link or memory, and every later call throws the same.
class Group {
 public:
  Group(std::shared_ptr<Endpoint> endpoint, Members members);
  /// Local. Calls that are still pending fail the group.
  ~Group();
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  [[nodiscard]] int rank() const { return members_.rank; }
  [[nodiscard]] int size() const { return members_.size(); }
  [[nodiscard]] const Members& members() const { return members_; }
  [[nodiscard]] const std::shared_ptr<Endpoint>& endpoint() const { return endpoint_; }
  [[nodiscard]] std::uint64_t calls_started() const { return record_.history.calls_started(); }

  /// A blocking call.
  void run(Program& program, const void* input, void* output);
  /// Collective: makes the links that `program` needs, and attaches it.
  void connect(Program& program);

  /// Never waits for another rank.
  void start(Request& request);
  bool test(Request& request);
  void wait(Request& request);

  /// Fails the group on every rank, for a reason that lies outside the runtime.
  void abort(const Error& reason);
  void throw_if_failed();

  /// The sum over this rank's links, and the transport to each peer that has one.
  Traffic traffic();
  std::map<int, Transport> transports();

  /// For `Progress`: `advance` needs the group held, and returns for how long it has been idle. With
  /// `wakeups`, it first arranges for the awaited links to end a sleep.
  std::unique_lock<std::mutex> try_hold();
  Clock::duration advance(Wakeups* wakeups);
  /// For the thread that waits on this group.
  Wakeups& wakeups() { return wakeups_; }
  [[nodiscard]] bool may_spin() const { return !members_.crowded_here && phase_ == Phase::running; }

 private:
  enum class Phase : std::uint8_t { idle, connecting, running };

  std::unique_lock<std::mutex> hold();
  void run_queued(Request& request);
  void enqueue(Request& request);
  void await(Request& request);
  std::uint64_t record(const Program& program, const Signature& signature) {
    if (program.skips_idle_peers()) [[unlikely]]
      record_.history.record_exchanges(program.peers(), size());
    return record_.history.record(signature);
  }
  /// False while links are still being set up.
  bool try_to_attach(Program& program);
  void finish_blocking(Request& request, Phase reached);
  bool advance_call(Request& request);
  Clock::duration advance_queue(Wakeups* wakeups);
  Clock::duration watch_stall(const Request& request, bool progressed);
  void arm(Wakeups& wakeups);
  Stall describe_stall(const Request& request);
  void fail_with_current_exception(const Program* program);
  void fail(const Error& error);
  void empty_queue();
  [[noreturn]] void throw_failure() const;

  /// Set while there are queued calls, after a failure, and always in a traced group. While it is clear, no
  /// other thread touches the group.
  std::atomic<bool> busy_{false};
  Phase phase_ = Phase::idle;
  int spins_;
  Executor executor_;
  std::shared_ptr<Endpoint> endpoint_;
  Members members_;
  Control::Record& record_;
  Links links_;
  Watchdog watchdog_;
  std::unique_ptr<Trace> trace_;  ///< Null unless TUTTI_TRACE is set.

  std::mutex mutex_;
  std::atomic<bool> wanted_{false};  ///< The application's thread is waiting for the mutex.
  bool listed_ = false;
  std::deque<Request*> queue_;
  std::optional<Error> failure_;
  std::vector<Link*> armed_;
  Wakeups wakeups_;
  std::optional<Clock::time_point> idle_since_;
  std::uint64_t last_activity_ = 0;
};

}  // namespace tutti::runtime
