// Tutti's C++ API. Every failure is a `tutti::Error`.
//
//   auto world = tutti::Communicator::from_launcher();
//   world.allreduce(values);                                  // blocking, in place
//   tutti::Request request = world.start().bcast(block, 0);   // non-blocking
//   tutti::Persistent sum = world.persistent().allreduce(in, out, tutti::Op::sum);
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tutti/collectives.hpp>
#include <tutti/memory.hpp>
#include <vector>

struct tutti_compiled;

namespace tutti {

namespace api {
struct Algorithm;
class Caller;
class Internals;
class Job;
struct RequestState;
}  // namespace api

/// Such as "0.1.0".
TUTTI_API std::string_view version();

/// A schedule, with values for its parameters. It is immutable and cheap to copy.
class TUTTI_API Schedule {
 public:
  /// Takes a built-in's name such as "allreduce/ring", the path of a file that holds one schedule, or
  /// "PATH:NAME". Parameters may follow, as in "bcast/chain:segments=16".
  static Schedule load(const std::string& name);
  /// Takes the text of one schedule, which may `use` the built-in files. `file` names it in messages.
  static Schedule parse(const std::string& text, const std::string& file = "<text>");
  /// For the headers that `tutti compile` writes, which call it from `tutti::compiled::KIND_NAME()`.
  static Schedule compiled(const tutti_compiled& code);

  /// The same schedule with a parameter set, to a constant of the language such as "4" or "[1, 2]".
  [[nodiscard]] Schedule with(const std::string& parameter, const std::string& value) const;
  [[nodiscard]] Schedule with(const std::string& parameter, long long value) const {
    return with(parameter, std::to_string(value));
  }

  [[nodiscard]] Kind kind() const;
  /// KIND/NAME.
  [[nodiscard]] std::string name() const;

  /// For Tutti itself.
  explicit Schedule(std::shared_ptr<const api::Algorithm> algorithm) : algorithm_(std::move(algorithm)) {}

 private:
  friend class Communicator;
  friend class api::Internals;
  std::shared_ptr<const api::Algorithm> algorithm_;
};

/// What communicators share: settings, rules, a control thread and the RDMA device. Copies are the same
/// context. It reads the environment and takes its resources when its first communicator is made, and lasts
/// until its last copy and communicator have gone. Threads that are ranks of one group each need their own.
class TUTTI_API Context {
 public:
  struct Options {
    /// TUTTI_* settings, which take precedence over the environment.
    std::map<std::string, std::string> settings = {};
    /// Called now and then by an application thread that waits, to keep another library's traffic moving.
    std::function<void()> on_idle = {};
  };

  /// The process's default context.
  Context();
  /// A new one.
  explicit Context(Options options);

 private:
  friend class Communicator;
  friend class api::Internals;
  std::shared_ptr<api::Job> job_;
};

/// The application's own way to gather a few bytes from all ranks, used only while a communicator is made.
struct Exchange {
  int rank = 0;
  int size = 1;
  /// Puts rank r's `bytes` at `all + r * bytes` on every rank. Called one to four times, alike on all ranks.
  std::function<void(const void* mine, void* all, std::size_t bytes)> allgather = {};
};

/// A call that has been started. Until it is done, its buffers and its operator belong to Tutti. It may
/// outlive its communicator, and any thread may test it or wait for it while another uses the communicator.
class TUTTI_API Request {
 public:
  /// One that is done.
  Request() noexcept;
  Request(Request&& other) noexcept;
  Request& operator=(Request&& other) noexcept;
  /// Waits for the call, as does assignment. A failure is then left for the communicator's next call to
  /// throw.
  ~Request();

  /// Advances every started call without blocking, and says whether this one is done.
  bool test();
  void wait();

 private:
  friend class Communicator;
  friend class Persistent;
  friend class api::Internals;
  std::unique_ptr<api::RequestState> state_;
};

/// A prepared call on fixed buffers, which stay registered and must outlive it. Each start reads them anew.
class TUTTI_API Persistent : public Request {
 public:
  /// The previous start must be done.
  void start();
  /// Starts and waits.
  void run();
  [[nodiscard]] Report report() const;
};

template <class Result>
class Manner;

/// A group of ranks. All of them must make the same calls in the same order, and calls run in that order, one
/// at a time; to overlap two, duplicate the communicator. It is for one thread at a time, and different
/// communicators may be used from different threads.
///
/// A call that is refused for its arguments or its schedule has no effect. After any other error the
/// communicator has failed on all ranks, and every later call throws the same.
class TUTTI_API Communicator : public Collectives<Communicator> {
 public:
  /// Collective: all the processes that the launcher started. With no launcher, a group of one.
  static Communicator from_launcher(const Context& context = {});
  /// Collective.
  explicit Communicator(const Exchange& exchange, const Context& context = {});

  /// What was moved from may only be destroyed or assigned to.
  Communicator(Communicator&&) noexcept = default;
  Communicator& operator=(Communicator&&) noexcept = default;
  /// Local: it waits for no other rank.
  ~Communicator() = default;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// Collective: groups the ranks by `color`, in the order of `key` and then of rank. A rank with a negative
  /// color joins none. Like `duplicate`, it passes on the schedules that `use` has named.
  [[nodiscard]] std::optional<Communicator> split(int color, int key = 0);
  /// Collective, but sends nothing: the same ranks, with calls of their own.
  [[nodiscard]] Communicator duplicate();
  /// Local: the communicator of these ranks, in this order, among which this rank must be. Only they make it,
  /// each whenever it likes, with the same `ranks` and `name`. A name serves once for one list of ranks. Any
  /// thread may do this, also while another makes a call.
  [[nodiscard]] Communicator subgroup(std::span<const int> ranks, std::string_view name) const;

  /// Puts a schedule in charge of all later calls of its kind; one that it can't serve is an error. All ranks
  /// must do the same.
  void use(const Schedule& schedule);
  /// Leaves a kind to the settings and the rules again.
  void use_rules(Kind kind);

  /// A blocking call, like those that `Collectives` adds.
  void run(const Call& call);
  /// Never waits for another rank.
  [[nodiscard]] Request start(const Call& call);
  /// The same two for a gather, scatter or alltoall with uneven rows, where another rank may send less than
  /// this one has room for. The rest of such a row is left as it was, and the row is added to `short_rows`,
  /// which belongs to Tutti until the call is done.
  void run(const Call& call, std::vector<ShortRow>& short_rows);
  [[nodiscard]] Request start(const Call& call, std::vector<ShortRow>& short_rows);
  /// Collective: verifies, connects and compiles, so that calls like this one run at full speed from the
  /// first. The buffers only tell whether the call is in place.
  Report prepare(const Call& call);
  /// Collective: prepares the call and keeps it.
  [[nodiscard]] Persistent persistent(const Call& call);

  /// The same three for typed buffers, as in `start().allreduce(values)`.
  [[nodiscard]] Manner<Request> start();
  [[nodiscard]] Manner<Report> prepare();
  [[nodiscard]] Manner<Persistent> persistent();

  /// Of the call that was last run, started or prepared; empty before the first. It takes no lock and
  /// allocates nothing.
  [[nodiscard]] Report last_call() const;

  /// Fails the communicator, so that the other ranks get an error with this reason and don't wait for this
  /// one.
  void abort(const std::string& reason);

 private:
  friend class Collectives<Communicator>;
  friend class api::Internals;
  explicit Communicator(std::shared_ptr<api::Caller> caller);
  void submit(const Call& call) { run(call); }
  Request start(const Call& call, std::vector<ShortRow>* short_rows);

  std::shared_ptr<api::Caller> caller_;
  int rank_;
  int size_;
};

/// What `start()`, `prepare()` and `persistent()` return: the typed collectives of a communicator, each of
/// which is started, prepared or kept, and returns a `Result`. It is meant to be used at once, and never
/// named.
template <class Result>
class Manner : public Collectives<Manner<Result>> {
 private:
  friend class Communicator;
  friend class Collectives<Manner>;
  using Submit = Result (Communicator::*)(const Call&);

  Manner(Communicator& communicator, Submit how) : communicator_(communicator), how_(how) {}
  [[nodiscard]] int rank() const { return communicator_.rank(); }
  [[nodiscard]] int size() const { return communicator_.size(); }
  Result submit(const Call& call) { return (communicator_.*how_)(call); }

  Communicator& communicator_;
  Submit how_;
};

inline Manner<Request> Communicator::start() { return {*this, &Communicator::start}; }
inline Manner<Report> Communicator::prepare() { return {*this, &Communicator::prepare}; }
inline Manner<Persistent> Communicator::persistent() { return {*this, &Communicator::persistent}; }

}  // namespace tutti
