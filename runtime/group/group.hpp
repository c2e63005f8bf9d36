// A group of ranks, and the queue of its calls: they run one at a time, in the order in which they were
// started.
#pragma once

#include <deque>

#include "runtime/group/call_runner.hpp"
#include "runtime/group/idle_timer.hpp"
#include "runtime/group/polling_mutex.hpp"

namespace tutti::runtime {

/// One application thread at a time may make or start calls; any may test and wait for them meanwhile. Once a
/// call has thrown, the group has failed for good: it holds no link or memory, and every later call throws
/// the same.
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
  void run(Program& program, const void* input, void* output, bool persistent = false);
  /// The `Request::short_rows` of the blocking calls from now on.
  void set_short_rows(std::vector<ShortRow>* short_rows) { short_rows_ = short_rows; }
  /// Collective: makes the links that `program` needs, and attaches it.
  void connect(Program& program);

  /// Before the first call whose program has a task list.
  void set_offloader(std::unique_ptr<Offloader> offloader);

  /// Never waits for another rank.
  void start(Request& request);
  bool test(Request& request);
  void wait(Request& request);

  /// Whether this process is a forked child of the one that made the group.
  [[nodiscard]] bool is_inherited() const { return endpoint_->control().is_in_forked_child(); }
  /// False if the group must not be freed, because it may be in use or its locks may never come free: in a
  /// forked child, at the process's exit, and while a call waits.
  [[nodiscard]] bool can_be_freed() const;
  /// At the process's exit: gives a pending call a moment to finish, and else sees to it that no thread
  /// touches its buffers again. The request itself must stay.
  void wait_at_exit(const Request& request) noexcept;

  /// Fails the group on every rank, for a reason that lies outside the runtime.
  void abort(const Error& reason);
  void throw_if_failed();

  /// The sum over this rank's links, and the transport to each peer that has one.
  Traffic traffic();
  std::map<int, Transport> transports();

 private:
  friend class Poller;
  using Lock = PollingMutex::Lock;

  /// Counts a thread that waits for a call. It advances the group, so the others leave the group alone.
  struct Waiter {
    explicit Waiter(Group& group) : waiters(group.waiters_), is_first(waiters++ == 0) {}
    ~Waiter() { --waiters; }
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;

    std::atomic<int>& waiters;
    bool is_first;
  };

  void run_queued(Request& request);
  void await(const Request& request, const Waiter& waiter);
  [[noreturn]] void throw_failure() const;

  // The rest need the lock.

  void enqueue(Request& request);
  /// Returns for how long the group has been idle. With `wakeups`, it first arranges for the awaited links to
  /// end a sleep. `is_tested` says that the application is asking for one of its calls.
  Clock::duration advance(Wakeups* wakeups, bool is_tested = false);
  void leave_to_poller(ProgressThread::Urgency urgency);
  void run_queue();
  void note_pending_calls();
  void note_empty_queue();
  Clock::duration watch_for_stall(bool is_awaited);
  Clock::duration await_explanation(Wakeups* wakeups);
  /// Fails the group, or for a link's fault begins to find its cause.
  void handle_current_exception();
  void fail(const Error& error);

  /// Set while there are queued calls, after a failure, and always in a traced group. While it is clear, no
  /// other thread touches the runner, so a blocking call needs no lock.
  std::atomic<bool> busy_{false};
  int spins_;
  std::vector<ShortRow>* short_rows_ = nullptr;
  Poller& poller_;
  std::shared_ptr<Endpoint> endpoint_;
  Members members_;
  Control::Record& record_;
  CallRunner runner_;
  Watchdog watchdog_;
  IdleTimer idle_timer_;

  PollingMutex lock_;
  std::deque<Request*> queue_;
  bool listed_ = false;             ///< With the poller.
  std::optional<LinkFault> fault_;  ///< Of the first call in the queue, until its cause is known.
  std::optional<Error> failure_;
  std::atomic<int> waiters_{0};
  Wakeups wakeups_;  ///< The first waiter's, kept so that waiting allocates nothing.
};

}  // namespace tutti::runtime
