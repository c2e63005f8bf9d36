#include "runtime/bindings/mpi/first_sends.hpp"

#include <sched.h>

#include <chrono>
#include <list>
#include <mutex>
#include <tutti/gpu.hpp>
#include <tutti/operators.hpp>
#include <vector>

namespace tutti::mpi {
namespace {

/// Beyond this the MPI libraries wait for the receiver too.
constexpr std::size_t longest_send = 64 << 10;
/// The caller stays this long, since it makes links faster than a thread that competes with it for the CPU.
constexpr std::chrono::milliseconds patience{20};
/// A sender that is this many calls ahead waits, as it would for a full link.
constexpr int most_calls_behind = 64;

struct Send {
  std::vector<std::byte> data;
  Request request = {};
};

/// They outlive their communicators, so that MPI_Comm_free waits for nobody.
struct Sends {
  std::mutex mutex;
  std::list<Send> pending;
};

/// Never destroyed, since a process that exits without MPI_Finalize must not wait for its peers.
Sends& sends() {
  static auto* const instance = new Sends;
  return *instance;
}

bool has_ended(Send& send) try { return send.request.test(); } catch (const Error&) {
  return true;
}

}  // namespace

bool FirstSends::run(Communicator& communicator, const Call& call) {
  const bool is_root = call.root == communicator.rank();
  const bool only_sends = call.kind == Kind::bcast
                              ? is_root
                              : (call.kind == Kind::reduce || call.kind == Kind::gather) && !is_root;
  const std::size_t bytes = call.count * (call.kind == Kind::reduce ? element_bytes(call.type, call.op) : 1);
  const void* data = call.kind == Kind::bcast ? call.output : call.input;
  if (!only_sends || call.count > longest_send || bytes > longest_send || data == nullptr) return false;
  const bool is_first = kinds_and_roots_.emplace(call.kind, call.root).second;
  const int calls_behind = std::exchange(calls_behind_, 0);
  if (calls_behind == 0 ? !is_first : calls_behind == most_calls_behind) return false;

  Send send{.data = std::vector<std::byte>(bytes)};
  copy_memory(send.data.data(), data, bytes);
  Call on_copy = call;
  on_copy.input = call.kind == Kind::bcast ? nullptr : send.data.data();
  on_copy.output = call.kind == Kind::bcast ? send.data.data() : nullptr;
  send.request = communicator.start(on_copy);
  const auto deadline =
      std::chrono::steady_clock::now() + (calls_behind == 0 ? patience : std::chrono::milliseconds{});
  for (; std::chrono::steady_clock::now() < deadline; sched_yield()) {
    if (send.request.test()) return true;
  }
  if (send.request.test()) return true;
  calls_behind_ = calls_behind + 1;

  // Testing calls the MPI library, which must not happen under the mutex.
  std::list<Send> earlier;
  std::unique_lock lock(sends().mutex);
  earlier.swap(sends().pending);
  lock.unlock();
  earlier.remove_if(has_ended);
  earlier.push_back(std::move(send));
  lock.lock();
  sends().pending.splice(sends().pending.end(), earlier);
  return true;
}

void finish_first_sends() { sends().pending.clear(); }

}  // namespace tutti::mpi
