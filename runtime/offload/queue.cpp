#include "runtime/offload/queue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <thread>

#include "runtime/offload/posting.hpp"

namespace tutti::runtime::offload {
namespace {

using namespace std::chrono_literals;

/// How long a call that starts waits for its new peers' control threads. It is posted later if they are
/// slower.
constexpr Clock::duration linking_time = 1s;
/// How long a call waits for the calls of other groups to give tasks back. They may be waiting for this one.
constexpr Clock::duration reserving_time = 5s;
/// A longer workspace is given back when the group has no call left.
constexpr std::size_t kept_workspace_bytes = 8 << 20;

class Queue final : public Offloader {
 public:
  Queue(std::shared_ptr<Fabric> fabric, Endpoint& endpoint, const Members& members)
      : fabric_(std::move(fabric)), endpoint_(endpoint), members_(members) {}

  ~Queue() override {
    fabric_->forget_station(members_.group);
    station_.reset();
    for (const Posted& call : posted_) fabric_->release_tasks(call.tasks);
  }

  bool post(const Request& request, std::uint64_t number, std::size_t earlier) override {
    if (earlier != posted_.size()) return false;
    const TaskList& list = *request.program->tasks();
    for (const auto deadline = Clock::now() + linking_time; !missing_links(list).empty();) {
      if (Clock::now() > deadline) return false;
      std::this_thread::sleep_for(50us);
    }
    return try_to_post(request, number);
  }

  bool advance(const Request& request, std::uint64_t number) override {
    if (posted_.empty()) {
      if (!missing_links(*request.program->tasks()).empty()) return false;
      if (request.only_connect) return true;
      if (!try_to_post(request, number)) return wait_for_room(*request.program);
    }
    const Posted& call = posted_.front();
    const std::lock_guard lock(station_->mutex);
    Port& port = *station_->port;
    progress_ = port.read(station_->progress.counter);
    if (progress_ < call.end) return false;
    // On some providers a failed task starts the next one all the same.
    if (port.has_counted_failure(station_->progress.counter)) {
      throw_failure();
      throw Error(Cause::transport, "an offloaded task has failed");
    }
    port.end_oldest_batch();
    fabric_->release_tasks(call.tasks);
    posted_.pop_front();
    if (posted_.empty() && workspace_->size() > kept_workspace_bytes) workspace_.reset();
    return true;
  }

  [[nodiscard]] std::uint64_t activity() const override { return progress_; }

  std::vector<Stall::Wait> waits(const Program& program) override {
    std::vector<Stall::Wait> waits;
    if (!posted_.empty()) return open_messages(program);
    for (const int peer : missing_links(*program.tasks()))
      waits.push_back({peer, fmt::format("to connect to rank {} over libfabric", peer)});
    return waits;
  }

 private:
  struct Posted {
    std::vector<Station::Tally> starts;
    std::uint64_t end = 0;  ///< The progress at which it is done.
    std::uint64_t tasks = 0;
    std::shared_ptr<Mapping> workspace;
  };

  /// Reserves the list's counters, and asks each new peer for its end of a link. Returns those that have not
  /// answered.
  std::vector<int> missing_links(const TaskList& list) {
    if (!station_) station_ = fabric_->station(members_.group, members_.contact(members_.rank));
    std::vector<int> missing;
    for (const int peer : list.peers) {
      const Contact& contact = members_.contact(peer);
      std::unique_lock lock(station_->mutex);
      Station::Link& link = station_->link_to(contact.id);
      if (peer == members_.rank) link.address = station_->own_address;
      if (link.address) continue;
      if (link.failure) {
        throw Error(link.failure->cause(), fmt::format("no offload link reaches {}: {}",
                                                       members_.name_of(peer), link.failure->what()));
      }
      missing.push_back(peer);
      if (std::exchange(link.has_asked, true)) continue;
      Packet request = Fabric::link_request(*station_, contact);
      // The control thread takes the two locks in the other order.
      lock.unlock();
      endpoint_.control().send_to_responder(contact, members_.group, std::move(request));
    }
    return missing;
  }

  /// False if there is no room for its tasks.
  bool try_to_post(const Request& request, std::uint64_t number) {
    const TaskList& list = *request.program->tasks();
    if (!workspace_ || workspace_->size() < workspace_bytes(list))
      workspace_ = std::make_shared<Mapping>(workspace_bytes(list));
    if (!fabric_->reserve_tasks(list.tasks.size())) return false;
    without_room_since_.reset();
    Posted& call = posted_.emplace_back(Posted{.tasks = list.tasks.size(), .workspace = workspace_});
    const std::lock_guard lock(station_->mutex);
    if (posted_.size() == 1) {
      station_->port->reset(station_->progress.counter);
      station_->progress.end = 0;
    }
    call.starts = post_call(*station_, members_,
                            {*request.program, number, request.input, request.output, workspace_->data()});
    call.end = station_->progress.end;
    return true;
  }

  bool wait_for_room(const Program& program) {
    if (!without_room_since_) without_room_since_ = Clock::now();
    if (Clock::now() - *without_room_since_ < reserving_time) return false;
    throw Error(
        Cause::resource,
        fmt::format(
            "can't offload {}: it needs {} tasks, and calls on other communicators hold too many of the {} "
            "that a process may post (TUTTI_OFFLOAD_TASKS)",
            program.signature().text(), program.tasks()->tasks.size(), fabric_->abilities().tasks));
  }

  /// If the provider has reported one.
  void throw_failure() {
    const std::optional<Port::Failure> failure = station_->port->take_failure();
    if (!failure) return;
    if (failure->rank == members_.rank)
      throw Error(Cause::transport, "an offloaded copy or atomic has failed: " + failure->reason);
    if (failure->is_refusal)
      throw LinkFault(
          failure->rank, Cause::mismatch,
          fmt::format("rank {} does not expect this message, or not with this length", failure->rank));
    throw LinkFault(
        failure->rank, Cause::transport,
        fmt::format("an offloaded write to rank {} has failed: {}", failure->rank, failure->reason));
  }

  /// The messages of the oldest call's present step that wait for their other half. If none does, the step's
  /// writes are on their way.
  std::vector<Stall::Wait> open_messages(const Program& program) {
    const std::lock_guard lock(station_->mutex);
    throw_failure();
    const TaskList& list = *program.tasks();
    const Plan& plan = program.plan();
    std::vector<std::uint64_t> counts;
    for (const Station::Tally& start : posted_.front().starts)
      counts.push_back(station_->port->read(start.counter) - start.end);
    std::uint32_t step = Plan::none;
    for (const TaskList::Task& task : list.tasks) {
      if (task.trigger == TaskList::progress && task.threshold <= counts[task.trigger])
        step = task.is_local() ? Plan::none : plan.operations[task.operation].step;
    }
    std::vector<Stall::Wait> open;
    std::vector<Stall::Wait> under_way;
    for (const TaskList::Task& task : list.tasks) {
      const bool sends = task.action == TaskList::Action::write;
      if ((!sends && task.action != TaskList::Action::grant) || plan.operations[task.operation].step != step)
        continue;
      const bool is_open = sends ? counts[task.trigger] < task.threshold
                                 : counts[TaskList::arrivals(task.link)] <= task.message;
      const int peer = list.peers[task.link];
      (is_open ? open : under_way)
          .push_back(
              {peer, fmt::format("to {} rank {} over libfabric at {}", sends ? "send to" : "receive from",
                                 peer, place_of(plan, plan.operations[task.operation]))});
    }
    return open.empty() ? under_way : open;
  }

  std::shared_ptr<Fabric> fabric_;
  Endpoint& endpoint_;
  const Members& members_;
  std::shared_ptr<Station> station_;  ///< Null until a call needs it.
  std::shared_ptr<Mapping> workspace_;
  std::deque<Posted> posted_;
  std::uint64_t progress_ = 0;
  std::optional<Clock::time_point> without_room_since_;
};

}  // namespace

std::unique_ptr<Offloader> make_queue(std::shared_ptr<Fabric> fabric, Endpoint& endpoint,
                                      const Members& members) {
  return std::make_unique<Queue>(std::move(fabric), endpoint, members);
}

}  // namespace tutti::runtime::offload
