// The program defines the C library's functions itself, so the linker gives these to Tutti's objects. Each
// passes the call on to the real one, unless its turn has come.
#include "tests/faults/injector.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <thread>

namespace tutti::testing {
namespace {

using Sort = SystemCall::Sort;

constexpr SystemCall table[] = {
    {"socket", Sort::opens},
    {"socketpair", Sort::opens},
    {"accept4", Sort::opens},
    {"epoll_create1", Sort::opens},
    {"eventfd", Sort::opens},
    {"memfd_create", Sort::opens},
    {"open", Sort::opens},
    {"getifaddrs", Sort::opens},
    {"getaddrinfo", Sort::opens},
    {"connect", Sort::connects},
    {"send", Sort::transfers},
    {"recv", Sort::transfers},
    {"sendmsg", Sort::transfers},
    {"recvmsg", Sort::transfers},
    {"read", Sort::reads},
    {"getrandom", Sort::reads},
    {"mmap", Sort::allocates},
    {"mremap", Sort::allocates},
    {"ftruncate", Sort::allocates},
    {"fchmod", Sort::allocates},
    {"pthread_create", Sort::allocates},
    {"close", Sort::releases},
    {"munmap", Sort::releases},
    {"shutdown", Sort::releases},
    {"bind"},
    {"listen"},
    {"getsockname"},
    {"getpeername"},
    {"getsockopt"},
    {"setsockopt"},
    {"ioctl"},
    {"epoll_ctl"},
    {"epoll_wait"},
    {"eventfd_read"},
    {"eventfd_write"},
    {"ppoll"},
    {"syscall"},
    {"stat"},
    {"fstat"},
    {"madvise"},
    {"getrlimit"},
    {"gethostname"},
    {"sched_getaffinity"},
    {"process_vm_readv"},
};

constexpr std::size_t place_of(std::string_view name) {
  return static_cast<std::size_t>(std::ranges::find(table, name, &SystemCall::name) - table);
}

Injection planned;
Census* counts = nullptr;
std::atomic<Phase> current_phase{Phase::off};

/// On the processors that Tutti runs on, each argument and result of these calls travels as one register.
using Word = long;
using Arguments = std::array<Word, 7>;

Word pass_on(const char* name, const Arguments& a) {
  using Function = Word (*)(Word, Word, Word, Word, Word, Word, Word);
  static std::array<std::atomic<void*>, std::size(table)> real_ones;
  std::atomic<void*>& real = real_ones[place_of(name)];
  if (real == nullptr) real = dlsym(RTLD_NEXT, name);
  return reinterpret_cast<Function>(real.load())(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
}

bool has_turn(std::size_t call) {
  const Phase phase = current_phase;
  if (phase == Phase::off) return false;
  const int number = counts->calls[static_cast<std::size_t>(phase)][call]++;
  const bool has = phase == planned.phase && call == planned.call && number >= planned.first &&
                   number < planned.first + planned.times;
  if (has) ++counts->faults;
  return has;
}

std::size_t shortened(std::size_t length) { return length <= 1 ? length : 1 + planned.amount % (length - 1); }

Word transfer_less(const char* name, Arguments arguments) {
  if (!std::string_view{name}.ends_with("msg")) {
    Word& length = arguments[std::string_view{name} == "getrandom" ? 1 : 2];
    length = static_cast<Word>(shortened(static_cast<std::size_t>(length)));
    return pass_on(name, arguments);
  }
  auto& header = *reinterpret_cast<msghdr*>(arguments[1]);
  header.msg_iovlen = 1;
  header.msg_iov->iov_len = shortened(header.msg_iov->iov_len);
  return pass_on(name, arguments);
}

void break_connection(Word socket) {
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  // Only TCP has resets.
  if (static_cast<int>(pass_on("connect", {socket, reinterpret_cast<Word>(&nowhere), sizeof nowhere})) != 0)
    pass_on("shutdown", {socket, SHUT_RDWR});
}

Word intercept(const char* name, const Arguments& arguments) {
  const std::string_view function = name;
  if (!has_turn(place_of(function))) return pass_on(name, arguments);
  if (planned.fault == Fault::short_count) return transfer_less(name, arguments);
  if (planned.fault == Fault::stall) {
    std::this_thread::sleep_for(
        std::chrono::milliseconds{5 + planned.amount % 40 * (planned.amount % 16 == 0 ? 10 : 1)});
    return pass_on(name, arguments);
  }
  if (planned.fault == Fault::no_descriptor && function == "recvmsg") {
    reinterpret_cast<msghdr*>(arguments[1])->msg_controllen = 0;
    return pass_on(name, arguments);
  }
  if (planned.fault == Fault::reset && function != "connect") break_connection(arguments[0]);
  errno = planned.error();
  if (function == "pthread_create") return planned.error();
  return function == "getaddrinfo" ? EAI_SYSTEM : -1;
}

}  // namespace

std::span<const SystemCall> system_calls() { return table; }

std::vector<Fault> SystemCall::faults() const {
  if (sort == Sort::releases) return {Fault::stall};
  std::vector<Fault> all{Fault::again, Fault::interrupted, Fault::no_memory, Fault::stall};
  if (sort == Sort::opens || name == "recvmsg") all.push_back(Fault::no_descriptor);
  if (sort == Sort::transfers || sort == Sort::connects) all.push_back(Fault::reset);
  if (sort == Sort::transfers || sort == Sort::reads) all.push_back(Fault::short_count);
  return all;
}

int Injection::error() const {
  constexpr std::array errors{EAGAIN, EINTR, ENOMEM, EMFILE, ECONNRESET, 0, 0};
  return errors.at(static_cast<std::size_t>(fault));
}

std::string Injection::text() const {
  constexpr std::array faults{"EAGAIN",     "EINTR",         "ENOMEM", "EMFILE",
                              "ECONNRESET", "a short count", "a stall"};
  constexpr std::array phases{"while joining", "while linking", "while ending", "never"};
  return fmt::format("{} for {} number {} {}, {} times", faults.at(static_cast<std::size_t>(fault)),
                     table[call].name, first, phases.at(static_cast<std::size_t>(phase)), times);
}

void inject(const Injection& injection, Census& census) {
  planned = injection;
  counts = &census;
}

void enter(Phase phase) { current_phase = phase; }

// The C++ library starts threads for Tutti, so it must see that one definition too.
#define TUTTI_INTERCEPT(name, seen)                                                                       \
  [[gnu::visibility(seen)]] Word intercepted_##name(Word, Word, Word, Word, Word, Word, Word) asm(#name); \
  Word intercepted_##name(Word a, Word b, Word c, Word d, Word e, Word f, Word g) {                       \
    static_assert(place_of(#name) < std::size(table));                                                    \
    return intercept(#name, {a, b, c, d, e, f, g});                                                       \
  }

TUTTI_INTERCEPT(socket, "hidden")
TUTTI_INTERCEPT(socketpair, "hidden")
TUTTI_INTERCEPT(accept4, "hidden")
TUTTI_INTERCEPT(epoll_create1, "hidden")
TUTTI_INTERCEPT(eventfd, "hidden")
TUTTI_INTERCEPT(memfd_create, "hidden")
TUTTI_INTERCEPT(open, "hidden")
TUTTI_INTERCEPT(getifaddrs, "hidden")
TUTTI_INTERCEPT(getaddrinfo, "hidden")
TUTTI_INTERCEPT(connect, "hidden")
TUTTI_INTERCEPT(send, "hidden")
TUTTI_INTERCEPT(recv, "hidden")
TUTTI_INTERCEPT(sendmsg, "hidden")
TUTTI_INTERCEPT(recvmsg, "hidden")
TUTTI_INTERCEPT(read, "hidden")
TUTTI_INTERCEPT(getrandom, "hidden")
TUTTI_INTERCEPT(mmap, "hidden")
TUTTI_INTERCEPT(mremap, "hidden")
TUTTI_INTERCEPT(ftruncate, "hidden")
TUTTI_INTERCEPT(fchmod, "hidden")
TUTTI_INTERCEPT(close, "hidden")
TUTTI_INTERCEPT(munmap, "hidden")
TUTTI_INTERCEPT(shutdown, "hidden")
TUTTI_INTERCEPT(bind, "hidden")
TUTTI_INTERCEPT(listen, "hidden")
TUTTI_INTERCEPT(getsockname, "hidden")
TUTTI_INTERCEPT(getpeername, "hidden")
TUTTI_INTERCEPT(getsockopt, "hidden")
TUTTI_INTERCEPT(setsockopt, "hidden")
TUTTI_INTERCEPT(ioctl, "hidden")
TUTTI_INTERCEPT(epoll_ctl, "hidden")
TUTTI_INTERCEPT(epoll_wait, "hidden")
TUTTI_INTERCEPT(eventfd_read, "hidden")
TUTTI_INTERCEPT(eventfd_write, "hidden")
TUTTI_INTERCEPT(ppoll, "hidden")
TUTTI_INTERCEPT(syscall, "hidden")
TUTTI_INTERCEPT(stat, "hidden")
TUTTI_INTERCEPT(fstat, "hidden")
TUTTI_INTERCEPT(madvise, "hidden")
TUTTI_INTERCEPT(getrlimit, "hidden")
TUTTI_INTERCEPT(gethostname, "hidden")
TUTTI_INTERCEPT(sched_getaffinity, "hidden")
TUTTI_INTERCEPT(process_vm_readv, "hidden")
TUTTI_INTERCEPT(pthread_create, "default")

}  // namespace tutti::testing
