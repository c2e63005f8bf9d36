// A communicator as Python needs it: any thread may use it, and it owns the buffers of its started calls.
#pragma once

#include <deque>
#include <memory>
#include <tutti/tutti.hpp>

#include "runtime/bindings/python/operands.hpp"
#include "runtime/bindings/python/waiting.hpp"

namespace tutti::python {

/// A non-blocking or a persistent call.
struct KeptCall {
  std::unique_ptr<Operands>
      operands;     ///< A non-blocking call lets go of them once it is known to have ended.
  Request started;  ///< Of a non-blocking call.
  std::optional<Persistent> persistent;
  bool in_flight = false;

  Request& request() { return persistent ? *persistent : started; }
};

/// Every member needs the GIL, which also guards the calls in flight, and releases it while in the library.
class SharedCommunicator {
 public:
  /// Enough for a call that all ranks have started, yet not a hang where some never will.
  static constexpr Seconds time_to_drain{5};

  static std::shared_ptr<SharedCommunicator> make(Communicator communicator, Seconds timeout = {});
  /// For the interpreter's exit: `drain` on all that there are.
  static void drain_all();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  WaitLimits& limits() { return limits_; }
  [[nodiscard]] const Origin& origin() const { return origin_; }

  /// Runs `work` on the communicator, with no other thread in it.
  template <class Work>
  void use(const Work& work) {
    in_library([&] {
      const std::unique_lock turn = take_turn();
      work(open_communicator());
    });
  }

  /// It does not wait for another thread's call.
  Communicator subgroup(std::span<const int> ranks, std::string_view name);

  std::shared_ptr<KeptCall> start(std::unique_ptr<Operands> operands);
  std::shared_ptr<KeptCall> persistent(std::unique_ptr<Operands> operands);
  void restart(const std::shared_ptr<KeptCall>& call);
  bool test(KeptCall& call);
  void wait(KeptCall& call);

  /// Fails it on all ranks. It also ends the waits of other threads.
  void abort(const std::string& reason);
  /// Leaves the group, once the calls in flight have ended. It waits that long for them, and then aborts.
  void close(Seconds patience);

  /// Unless it is empty, it comes before the message of every error.
  std::string label;

 private:
  explicit SharedCommunicator(Communicator communicator);

  template <class Work>
  void in_library(const Work& work) try {
    origin_.refuse_if_inherited();
    const Wait wait(limits_);
    without_gil(work);
  } catch (const Error& error) {
    throw label.empty() ? error : Error(error.cause(), label + ": " + error.what());
  }

  std::unique_lock<std::timed_mutex> take_turn();
  Communicator& open_communicator();
  void put_in_flight(const std::shared_ptr<KeptCall>& call);
  void retire(KeptCall& call);
  bool has_ended(KeptCall& call);
  void drain(std::chrono::time_point<Clock, Seconds> deadline);

  Origin origin_;
  int rank_;
  int size_;
  WaitLimits limits_;
  std::timed_mutex turn_;
  std::mutex closing_;  ///< Keeps `communicator_` there for a thread that does not have the turn.
  std::optional<Communicator> communicator_;
  std::deque<std::shared_ptr<KeptCall>> in_flight_;  ///< The oldest first.
};

}  // namespace tutti::python
