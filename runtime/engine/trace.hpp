// TUTTI_TRACE: the steps of real calls, as JSON in the Trace Event Format that Perfetto opens.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "runtime/base/plans.hpp"
#include "runtime/base/settings.hpp"

namespace tutti::runtime {

class TraceFile;

/// Null if tracing is off. All ranks add to the one file, which a process keeps open until it ends, and
/// empties unless another has it open. So a job's ranks must all open it before any can finish. Throws if it
/// can't be written.
std::shared_ptr<TraceFile> open_trace_file(const Settings& settings);

/// One rank's calls on one group. During a call it only reads the clock.
class Trace {
 public:
  /// `job_rank` names the process, and `rank` is its place in this group.
  Trace(std::shared_ptr<TraceFile> file, std::uint64_t group, int job_rank, int rank, int size);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  void begin_call(const Program& program, std::uint64_t number);
  void end_step();
  /// Records the call in progress, if there is one. One that has failed ends with the step that it was in.
  void end_call(std::string_view failure = {});

 private:
  void add_step(std::size_t step) const;
  /// `event` lacks its process and thread.
  void add(nlohmann::ordered_json event) const;

  std::shared_ptr<TraceFile> file_;
  int job_rank_;
  int track_;
  const Program* program_ = nullptr;
  std::uint64_t number_ = 0;
  std::vector<std::int64_t> times_;  ///< In nanoseconds: the call's start, and the end of each step.
};

}  // namespace tutti::runtime
