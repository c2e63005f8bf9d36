// Takes one call of a group at a time through its phases: numbering, connecting, running and tracing. It
// knows nothing of queues, threads or clocks.
#pragma once

#include <deque>

#include "runtime/engine/executor.hpp"
#include "runtime/engine/trace.hpp"
#include "runtime/group/backoff.hpp"
#include "runtime/group/links.hpp"
#include "runtime/group/offloader.hpp"
#include "runtime/group/request.hpp"
#include "runtime/group/watchdog.hpp"

namespace tutti::runtime {

class CallRunner {
 public:
  CallRunner(Endpoint& endpoint, const Members& members, Control::Record& record);

  [[nodiscard]] bool is_traced() const { return trace_ != nullptr; }
  [[nodiscard]] bool is_running() const { return phase_ == Phase::running; }
  [[nodiscard]] Links& links() { return links_; }

  /// Begins a call, and looks `spins` more times. If it is then not done, `advance`
  /// goes on with it. Not for a traced group.
  bool run_briefly(Program& program, const void* input, void* output, bool persistent,
                   std::vector<ShortRow>* short_rows, int spins) {
    const std::uint64_t number = record(program, program.signature());
    if (!program.attached() && !try_to_attach(program)) {
      phase_ = Phase::connecting;
      return false;
    }
    executor_.begin(program, input, output, number, persistent);
    try {
      if (executor_.advance()) return true;
      // The thread that shares this one's CPU may be the peer, which can't answer before it gets a turn.
      if (shares_cpu()) spins = 0;
      for (; spins != 0; --spins) {
        relax();
        if (executor_.advance()) return true;
      }
    } catch (const LinkFault& fault) {
      if (!accept_short_row(fault, program, short_rows)) throw;
    }
    phase_ = Phase::running;
    return false;
  }

  /// Gives the call its number and its links, and says whether it has them. `advance` does this too.
  bool connect(const Request& request);
  /// Works until the call is done or has to wait.
  bool advance(const Request& request);

  /// Before the first call whose program has a task list.
  void set_offloader(std::unique_ptr<Offloader> offloader) { offloader_ = std::move(offloader); }
  /// Hands the last of the queued calls to the network card, if it has a task list and may go there now.
  bool post(const std::deque<Request*>& queue);

  /// Changes whenever anything happens.
  [[nodiscard]] std::uint64_t activity() const {
    return links_.activity() + (is_running() ? executor_.activity() + 1 : 0) +
           (offloader_ ? offloader_->activity() : 0);
  }
  /// For a call that has stalled. True if it deserves another try.
  bool note_stall() { return is_running() && executor_.note_stall(); }
  Stall describe_stall(const Program& program);

  /// Arranges for whatever the call awaits to end a sleep, until `disarm`.
  void arm(Wakeups& wakeups);
  void disarm();

  /// Drops the call, the links and all memory.
  void abandon(const Error& reason);

 private:
  enum class Phase : std::uint8_t { idle, connecting, running };

  /// Returns the call's number.
  std::uint64_t record(const Program& program, const Signature& signature) {
    if (program.skips_idle_peers()) [[unlikely]]
      record_.history.record_exchanges(program.peers(), members_.size());
    return record_.history.record(signature);
  }
  /// False while links are still being set up.
  bool try_to_attach(Program& program);
  bool advance_offloaded(const Request& request);
  bool advance_steps();
  bool accept_short_row(const LinkFault& fault, Program& program, std::vector<ShortRow>* short_rows);

  Phase phase_ = Phase::idle;
  Executor executor_;
  Control::Record& record_;
  Endpoint& endpoint_;
  const Members& members_;
  Links links_;
  std::unique_ptr<Trace> trace_;  ///< Null unless TUTTI_TRACE is set.
  std::unique_ptr<Offloader> offloader_;
  std::vector<Link*> armed_;
};

}  // namespace tutti::runtime
