#include "tests/support/threads.hpp"

#include <doctest/doctest.h>

#include <condition_variable>
#include <cstring>
#include <thread>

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

runtime::Setup set_up(const Job& job, int rank) {
  runtime::Settings settings;
  settings.set("TUTTI_TIMEOUT", "60");
  settings.set("TUTTI_CACHE_BYTES", "0");
  for (const auto& [name, value] : job.settings) settings.set(name, value);
  runtime::Endpoint::Options options;
  if (job.customize) job.customize(rank, settings, options);
  return {std::make_shared<runtime::Endpoint>(std::move(settings), std::move(options)), {}};
}

}  // namespace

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

std::vector<std::string> run_ranks(const Job& job, const std::function<void(runtime::Group&)>& body) {
  return run_bootstrapped(job.size, [&](const runtime::Bootstrap& bootstrap) {
    body(*runtime::form_group(bootstrap, [&] { return set_up(job, bootstrap.rank); }));
  });
}

void expect_success(const Job& job, const std::function<void(runtime::Group&)>& body) {
  for (const std::string& error : run_ranks(job, body)) CHECK(error == "");
}

}  // namespace tutti::testing
