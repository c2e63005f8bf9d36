// Jobs of processes on the engine `offload`.
#pragma once

#include <dlfcn.h>

#include "tests/support/processes.hpp"

namespace tutti::testing {

inline const Variables on_sockets{{"TUTTI_ENGINE", "offload"}, {"TUTTI_OFFLOAD_PROVIDER", "sockets"}};

inline Variables with(Variables variables, const Variables& more) {
  for (const auto& [name, value] : more) variables[name] = value;
  return variables;
}

inline constexpr const char* narrow_library = TUTTI_BINARY_DIR "/test-bin/libnarrow_provider.so";
inline const Variables on_narrow = with(on_sockets, {{"TUTTI_OFFLOAD_LIBRARY", narrow_library}});

/// One of the figures that narrow/provider.cpp keeps.
inline long count_in_narrow(const char* name) {
  return *static_cast<std::atomic<long>*>(dlsym(dlopen(narrow_library, RTLD_NOW), name));
}

/// A check in a forked rank.
inline void require(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error("it is not so that " + what);
}

/// What each rank printed and threw.
inline std::vector<std::string> run_job(int size, const Variables& variables,
                                        const std::function<void(Communicator&)>& body) {
  return run_local(size, variables, [&](int) { body(*join_job()); });
}

inline void expect_silence(int size, const Variables& variables,
                           const std::function<void(Communicator&)>& body) {
  for (const std::string& output : run_job(size, variables, body)) CHECK(output == "");
}

}  // namespace tutti::testing
