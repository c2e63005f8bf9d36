#include "tests/support/threads.hpp"

#include <doctest/doctest.h>
#include <sched.h>

#include <condition_variable>
#include <cstring>
#include <thread>

#include "runtime/api/internals.hpp"

namespace tutti::testing {
namespace {

class Exchange {
 public:
  explicit Exchange(int size) : size_(size) {}

  void allgather(int rank, const void* mine, void* all, std::size_t bytes) {
    std::unique_lock lock(mutex_);
    filling_.resize(bytes * size_);
    std::memcpy(filling_.data() + bytes * rank, mine, bytes);
    const int round = round_;
    if (++arrived_ == size_) {
      filled_.swap(filling_);
      arrived_ = 0;
      ++round_;
      changed_.notify_all();
    }
    changed_.wait(lock, [&] { return round_ != round; });
    std::memcpy(all, filled_.data(), filled_.size());
  }

 private:
  int size_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::byte> filling_;
  std::vector<std::byte> filled_;
  int arrived_ = 0;
  int round_ = 0;
};

}  // namespace

Context context_for(const Job& job, int rank) {
  std::map<std::string, std::string> settings = job.settings;
  settings.insert({{"TUTTI_TIMEOUT", "60"}, {"TUTTI_CACHE_BYTES", "0"}, {"TUTTI_ENGINE", "interpreter"}});
  // An empty value stands for the default, and hides the environment's.
  for (const runtime::SettingInfo& setting : runtime::setting_table()) settings.emplace(setting.name, "");
  return api::Internals::make_context(
      {.settings = std::move(settings)},
      [customize = job.customize, rank](runtime::Settings& own, runtime::Endpoint::Options& options) {
        if (customize) customize(rank, own, options);
      });
}

std::vector<std::string> run_bootstrapped(int size,
                                          const std::function<void(const runtime::Bootstrap&)>& body) {
  Exchange exchange(size);
  std::vector<std::string> errors(size);
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    threads.emplace_back([&, rank] {
      try {
        body({rank, size, [&](const void* mine, void* all, std::size_t bytes) {
                exchange.allgather(rank, mine, all, bytes);
              }});
      } catch (const std::exception& error) {
        errors[rank] = error.what();
      }
    });
  }
  threads.clear();
  return errors;
}

std::vector<std::string> run_ranks(const Job& job, const std::function<void(Communicator&)>& body) {
  return run_bootstrapped(job.size, [&](const runtime::Bootstrap& bootstrap) {
    Communicator group({bootstrap.rank, bootstrap.size, bootstrap.allgather},
                       context_for(job, bootstrap.rank));
    body(group);
  });
}

void expect_success(const Job& job, const std::function<void(Communicator&)>& body) {
  for (const std::string& error : run_ranks(job, body)) CHECK(error == "");
}

void bind_thread(int cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  CHECK(sched_setaffinity(0, sizeof set, &set) == 0);
}

}  // namespace tutti::testing
