#include "runtime/engine/trace.hpp"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "compiler/base/process_mutex.hpp"
#include "runtime/base/text.hpp"
#include "runtime/engine/trace_file.hpp"

namespace tutti::runtime {
namespace {

using Json = nlohmann::ordered_json;

double microseconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1000; }

/// `what` is "process_name" or "thread_name".
Json naming(std::string_view what, std::string_view name) {
  return {{"name", what}, {"ph", "M"}, {"ts", 0}, {"args", {{"name", name}}}};
}

Json slice(std::string_view category, std::string_view name, std::int64_t begin, std::int64_t end,
           Json details) {
  return {{"name", name},
          {"ph", "X"},
          {"ts", microseconds(begin)},
          {"dur", microseconds(end - begin)},
          {"cat", category},
          {"args", std::move(details)}};
}

std::string_view action_of(const Plan& plan, const Plan::Operation& operation) {
  if (operation.opcode == Opcode::send) return operation.form == Form::empty ? "signal" : "send";
  if (operation.form == Form::empty) return "wait";
  for (auto i = operation.parts.begin; i != operation.parts.end; ++i) {
    if (plan.parts[i].form != Form::store) return "reduce";
  }
  return operation.opcode == Opcode::local ? "copy" : "recv";
}

compiler::ProcessMutex open_files_mutex;

/// A process may exit without freeing its groups.
struct OpenFiles {
  std::map<std::string, std::shared_ptr<TraceFile>> by_path;

  ~OpenFiles() {
    for (const auto& [path, file] : by_path) {
      if (file) file->flush();
    }
  }
};

}  // namespace

std::shared_ptr<TraceFile> open_trace_file(const Settings& settings) {
  if (settings.trace_file.empty()) return nullptr;
  const std::lock_guard lock(open_files_mutex);
  static OpenFiles files;
  std::shared_ptr<TraceFile>& file = files.by_path[settings.trace_file];
  if (!file) file = std::make_shared<TraceFile>(settings);
  return file;
}

Trace::Trace(std::shared_ptr<TraceFile> file, std::uint64_t group, int job_rank, int rank, int size)
    : file_(std::move(file)), job_rank_(job_rank), track_(file_->new_track()) {
  add(naming("process_name", fmt::format("rank {}", job_rank)));
  add(naming("thread_name", fmt::format("rank {} of {} in group {:04x}", rank, size, group & 0xffffU)));
}

Trace::~Trace() { file_->flush(); }

void Trace::begin_call(const Program& program, std::uint64_t number) {
  program_ = &program;
  number_ = number;
  times_.reserve(program.plan().steps.size() + 1);
  times_.assign(1, file_->now());
}

/// The wall clock may be set back, but a step must last.
void Trace::end_step() { times_.push_back(std::max(file_->now(), times_.back() + 1)); }

void Trace::end_call(std::string_view failure) {
  if (program_ != nullptr && file_->is_taking()) {
    const Plan& plan = program_->plan();
    if (times_.size() <= plan.steps.size()) end_step();
    const std::int64_t end = std::max(file_->now(), times_.back() + 1);
    Json details{{"number", number_}, {"call", program_->signature().text()}};
    if (!failure.empty()) details["failure"] = failure;
    add(slice("call", plan.name, times_.front(), end, std::move(details)));
    for (std::size_t step = 0; step + 1 < times_.size(); ++step) add_step(step);
  }
  program_ = nullptr;
  if (!failure.empty()) file_->flush();
}

void Trace::add_step(std::size_t step) const {
  const Plan& plan = program_->plan();
  const Plan::Range range = plan.steps[step];
  Json transfers = Json::array();
  for (auto i = range.begin; i != range.end; ++i) {
    const Plan::Operation& operation = plan.operations[i];
    const engine::Operation& bound = program_->operations()[i];
    Json& transfer = transfers.emplace_back(Json{{"action", action_of(plan, operation)}});
    if (operation.link != Plan::none) {
      transfer["peer"] = plan.peers[operation.link];
      transfer["transport"] = name_of(bound.transport);
    }
    transfer["bytes"] = bound.bytes;
    transfer["at"] = place_of(plan, operation);
    transfer["source"] = trimmed(plan.lines[operation.line].text);
  }
  add(slice("step", place_of(plan, plan.operations[range.begin]), times_[step], times_[step + 1],
            {{"step", step + 1}, {"transfers", std::move(transfers)}}));
}

void Trace::add(Json event) const {
  // Viewers take an id of 0 for the kernel's, and the id of a thread to be unique in the system and to fit 31
  // bits.
  event["pid"] = job_rank_ + 1;
  event["tid"] = track_ % (1 << 14) * (1 << 17) + job_rank_ % (1 << 17);
  file_->add(",\n" + event.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace tutti::runtime
