#include "runtime/engine/trace.hpp"

#include <fmt/format.h>

#include <boost/locale/utf.hpp>
#include <map>

#include "runtime/base/text.hpp"
#include "runtime/engine/trace_file.hpp"

namespace tutti::runtime {
namespace {

/// A JSON string, with U+FFFD for each byte that is not UTF-8.
std::string quoted(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string json = "\"";
  for (const char* next = text.begin(); next != text.end();) {
    const char* start = next;
    const utf::code_point code = utf::utf_traits<char>::decode(next, text.end());
    if (code == utf::illegal || code == utf::incomplete) {
      json += "\\ufffd";
      next = start + 1;
    } else if (code < ' ' || code == '"' || code == '\\') {
      json += fmt::format("\\u{:04x}", code);
    } else {
      json.append(start, next);
    }
  }
  return json + '"';
}

std::string microseconds(std::int64_t nanoseconds) {
  return fmt::format("{:.3f}", static_cast<double>(nanoseconds) / 1000);
}

std::string_view action_of(const Plan& plan, const Plan::Operation& operation) {
  if (operation.opcode == Opcode::send) return operation.form == Form::empty ? "signal" : "send";
  if (operation.form == Form::empty) return "wait";
  for (auto i = operation.parts.begin; i != operation.parts.end; ++i) {
    if (plan.parts[i].form != Form::store) return "reduce";
  }
  return operation.opcode == Opcode::local ? "copy" : "recv";
}

/// A process may exit without freeing its groups.
struct OpenFiles {
  std::mutex mutex;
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
  static OpenFiles files;
  const std::lock_guard lock(files.mutex);
  std::shared_ptr<TraceFile>& file = files.by_path[settings.trace_file];
  if (!file) file = std::make_shared<TraceFile>(settings);
  return file;
}

Trace::Trace(std::shared_ptr<TraceFile> file, std::uint64_t group, int job_rank, int rank, int size)
    : file_(std::move(file)), job_rank_(job_rank), track_(file_->new_track()) {
  file_->add(fmt::format(R"({},"args":{{"name":"rank {}"}}}})", event("process_name", 'M', 0), job_rank));
  file_->add(fmt::format(R"({},"args":{{"name":"rank {} of {} in group {:04x}"}}}})",
                         event("thread_name", 'M', 0), rank, size, group & 0xffffU));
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
    file_->add(fmt::format(R"({},"cat":"call","args":{{"number":{},"call":{}{}}}}})",
                           slice(plan.name, times_.front(), std::max(file_->now(), times_.back() + 1)),
                           number_, quoted(program_->signature().text()),
                           failure.empty() ? "" : R"(,"failure":)" + quoted(failure)));
    for (std::size_t step = 0; step + 1 < times_.size(); ++step) add_step(step);
  }
  program_ = nullptr;
  if (!failure.empty()) file_->flush();
}

void Trace::add_step(std::size_t step) const {
  const Plan& plan = program_->plan();
  const Plan::Range range = plan.steps[step];
  std::vector<std::string> transfers;
  for (auto i = range.begin; i != range.end; ++i) {
    const Plan::Operation& operation = plan.operations[i];
    const engine::Operation& bound = program_->operations()[i];
    const std::string link = operation.link == Plan::none
                                 ? ""
                                 : fmt::format(R"("peer":{},"transport":"{}",)", plan.peers[operation.link],
                                               name_of(bound.transport));
    transfers.push_back(fmt::format(
        R"({{"action":"{}",{}"bytes":{},"at":{},"source":{}}})", action_of(plan, operation), link,
        bound.bytes, quoted(place_of(plan, operation)), quoted(trimmed(plan.lines[operation.line].text))));
  }
  file_->add(fmt::format(R"({},"cat":"step","args":{{"step":{},"transfers":[{}]}}}})",
                         slice(place_of(plan, plan.operations[range.begin]), times_[step], times_[step + 1]),
                         step + 1, fmt::join(transfers, ",")));
}

/// Without its closing brace.
std::string Trace::event(std::string_view name, char phase, std::int64_t time) const {
  // Viewers take an id of 0 for the kernel's, and the id of a thread to be unique in the system and to fit 31
  // bits.
  const int process = job_rank_ + 1;
  const int thread = track_ % (1 << 14) * (1 << 17) + job_rank_ % (1 << 17);
  return fmt::format(",\n{{\"name\":{},\"ph\":\"{}\",\"pid\":{},\"tid\":{},\"ts\":{}", quoted(name), phase,
                     process, thread, microseconds(time));
}

std::string Trace::slice(std::string_view name, std::int64_t begin, std::int64_t end) const {
  return fmt::format(R"({},"dur":{})", event(name, 'X', begin), microseconds(end - begin));
}

}  // namespace tutti::runtime
