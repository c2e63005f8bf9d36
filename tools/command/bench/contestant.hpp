// Something whose collective can be timed: a schedule, the rules' own choice, or the MPI library.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "runtime/call/engines.hpp"
#include "tools/command/bench/team.hpp"

namespace tutti::bench {

/// What really served a call. Transports and engines are those of all ranks, with "+" between.
struct WhatRan {
  std::string schedule;
  std::map<std::string, std::string> parameters;  ///< Defaults included.
  std::string reason;
  std::string proof;
  std::string transport;
  std::string engine;
  std::optional<api::Compilation> compilation;  ///< On this rank, if the JIT was asked for code.
};

/// Every member is collective.
class Contestant {
 public:
  Contestant() = default;
  Contestant(const Contestant&) = delete;
  Contestant& operator=(const Contestant&) = delete;
  virtual ~Contestant() = default;

  /// Gets ready for calls like this one. Needed again once another contestant has had its turn.
  virtual void prepare(const Call& call) = 0;
  /// Blocking calls, back to back.
  virtual void run(std::span<const Call> calls) = 0;
  /// For right after `prepare`.
  virtual WhatRan describe() = 0;
};

/// Calls on the team's world. With null, the settings and the rules choose the schedule.
std::unique_ptr<Contestant> make_contestant(Team& team, api::SharedAlgorithm algorithm);

}  // namespace tutti::bench
