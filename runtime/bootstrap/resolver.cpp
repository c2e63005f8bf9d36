#include "runtime/bootstrap/resolver.hpp"

#include <netdb.h>

#include <algorithm>
#include <memory>
#include <system_error>

#include "runtime/base/waiting_clock.hpp"

namespace tutti::runtime {
namespace {

/// Thousands of ranks must not swamp the name server.
constexpr std::chrono::seconds longest_time_between_failures{1};
constexpr std::chrono::seconds time_between_answers{5};

}  // namespace

Resolver::Resolver(const std::string& host)
    : name_(host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host),
      addresses_(look_up(name_, AI_NUMERICHOST).addresses) {
  if (!addresses_.empty()) next_look_up_ = Clock::time_point::max();
}

Resolver::~Resolver() {
  if (thread_.joinable()) thread_.detach();
}

Resolver::Answer Resolver::look_up(const std::string& name, int flags) {
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(name.c_str(), nullptr, &hints, &first); error != 0)
    return {.failure = error == EAI_SYSTEM ? std::generic_category().message(errno) : gai_strerror(error)};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  Answer answer{.failure = "it has no IP address"};
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const std::optional<IpAddress> address = IpAddress::of(entry->ai_addr);
    if (address && std::ranges::count(answer.addresses, *address) == 0) answer.addresses.push_back(*address);
  }
  return answer;
}

bool Resolver::advance() {
  const Clock::duration moment = addresses_.empty() ? WaitingClock::longest_sleep : Clock::duration{};
  if (!answer_.valid() && Clock::now() < next_look_up_) {
    std::this_thread::sleep_for(moment);
    return false;
  }
  if (!answer_.valid()) {
    const auto task =
        std::make_shared<std::packaged_task<Answer()>>([name = name_] { return look_up(name, 0); });
    thread_ = start_thread("tutti-resolver", [task] { (*task)(); });
    answer_ = task->get_future();
  }
  if (answer_.wait_for(moment) != std::future_status::ready) return false;
  thread_.join();
  Answer answer = answer_.get();
  failure_ = std::move(answer.failure);
  pause_ = std::min<Clock::duration>(2 * pause_, longest_time_between_failures);
  next_look_up_ = Clock::now() + (answer.addresses.empty() ? pause_ : time_between_answers);
  if (answer.addresses.empty() || std::ranges::is_permutation(answer.addresses, addresses_)) return false;
  addresses_ = std::move(answer.addresses);
  return true;
}

}  // namespace tutti::runtime
