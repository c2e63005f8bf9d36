#include "runtime/base/settings.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdio>
#include <tutti/error.hpp>

#include "compiler/plan/plan.hpp"
#include "runtime/base/text.hpp"

namespace tutti::runtime {
namespace {

using Text = std::string_view;

int integer(Text text, int least, int most) {
  const auto value = parse_integer(text);
  if (!value || *value < least || *value > most) {
    throw std::invalid_argument(fmt::format("a whole number from {} to {}", least, most));
  }
  return static_cast<int>(*value);
}

std::optional<int> integer_or_auto(Text text, int least, int most) {
  return text == "auto" ? std::nullopt : std::optional{integer(text, least, most)};
}

std::uint64_t bytes(Text text) {
  if (const auto value = parse_bytes(text)) return *value;
  throw std::invalid_argument("a size such as 4096 or 4K");
}

std::uint32_t power_of_two(Text text, std::uint32_t least, std::uint32_t most) {
  const std::uint64_t value = parse_bytes(text).value_or(0);
  if (value < least || value > most || !std::has_single_bit(value)) {
    throw std::invalid_argument(fmt::format("a power of two from {} to {}", least, most));
  }
  return static_cast<std::uint32_t>(value);
}

std::chrono::duration<double> seconds(Text text) {
  double value = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || !(value >= 0 && value <= 1e9)) {
    throw std::invalid_argument("a number of seconds");
  }
  return std::chrono::duration<double>{value};
}

/// The place of `text` among `words`.
std::size_t choice(Text text, const std::vector<Text>& words) {
  const auto found = std::find(words.begin(), words.end(), text);
  if (found == words.end()) throw std::invalid_argument(fmt::format("one of {}", fmt::join(words, ", ")));
  return static_cast<std::size_t>(found - words.begin());
}

bool boolean(Text text) {
  return choice(text, {"0", "1", "off", "on", "false", "true", "no", "yes"}) % 2 == 1;
}

std::vector<engine::Transport> transport_list(Text text) {
  std::vector<engine::Transport> list;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t comma = std::min(text.find(',', start), text.size());
    const Text word = trimmed(text.substr(start, comma - start));
    const auto transport = static_cast<engine::Transport>(choice(word, compiler::transport_names()));
    if (std::find(list.begin(), list.end(), transport) == list.end()) list.push_back(transport);
    start = comma + 1;
  }
  return list;
}

void left_to_launcher(Settings& /*settings*/, Text /*value*/) {}

constexpr bool shared = true;
constexpr bool own = false;

constexpr SettingInfo table[] = {
    {"TUTTI_TRANSPORT", "shm,verbs,tcp", "The transports that a link may use; it takes the first that works.",
     shared, [](Settings& s, Text t) { s.transports = transport_list(t); }},
    {"TUTTI_TIMEOUT", "1800",
     "Seconds without progress after which a call or a job's start fails; 0 for never.", own,
     [](Settings& s, Text t) { s.timeout = seconds(t); }},
    {"TUTTI_STALL_WARNING", "60",
     "Seconds without progress after which a call reports what it awaits; 0 for never.", own,
     [](Settings& s, Text t) { s.stall_warning = seconds(t); }},
    {"TUTTI_LOG", "warn", "What goes to standard error: off, warn, or info, which tells what runs and why.",
     own,
     [](Settings& s, Text t) { s.log_level = static_cast<LogLevel>(choice(t, {"off", "warn", "info"})); }},
    {"TUTTI_SCHEDULE", "",
     "Schedules that run all calls of their kinds, such as allreduce/knomial:radix=2,my.tutti.", own,
     [](Settings&, Text) {}},
    {"TUTTI_RULES", "", "A file of rules that select schedules; the built-in rules come after it.", own,
     [](Settings&, Text) {}},
    {"TUTTI_ENGINE", "auto",
     "What runs the calls: interpreter, jit, or auto, which takes code compiled ahead of time, or else the "
     "JIT if there is one. With offload, libfabric runs every call, and with prefer-offload those that it "
     "can.",
     own, [](Settings&, Text t) { choice(t, {"auto", "jit", "interpreter", "offload", "prefer-offload"}); }},
    {"TUTTI_OFFLOAD_PROVIDER", "", "libfabric's provider; by default the first that has deferred work.", own,
     [](Settings&, Text) {}},
    {"TUTTI_OFFLOAD_LIBRARY", "libfabric.so.1", "The file that is loaded for the engine offload.", own,
     [](Settings&, Text) {}},
    {"TUTTI_OFFLOAD_TASKS", "auto",
     "The most tasks that a process may have posted; by default it follows the provider.", shared,
     [](Settings&, Text t) { integer_or_auto(t, 1, 1 << 24); }},
    {"TUTTI_OFFLOAD_COUNTERS", "auto",
     "The most counters that a call may use; by default what the provider says.", shared,
     [](Settings&, Text t) { integer_or_auto(t, 1, 1 << 24); }},
    {"TUTTI_JIT_DELAY", "0",
     "For this many seconds, only a call that is repeated in a tight loop makes TUTTI_ENGINE=auto load LLVM.",
     own, [](Settings&, Text t) { seconds(t); }},
    {"TUTTI_STATS", "0",
     "1 makes the MPI interposer report, at the end, what became of rank 0's collectives.", own,
     [](Settings&, Text t) { boolean(t); }},
    {"TUTTI_TRACE", "", "A file to which all ranks write the steps of their calls, for Perfetto.", own,
     [](Settings& s, Text t) { s.trace_file = t; }},
    {"TUTTI_TRACE_BYTES", "256M", "The length at which the trace ends.", own,
     [](Settings& s, Text t) { s.trace_bytes = bytes(t); }},
    {"TUTTI_PROGRESS_THREAD", "0",
     "1 lets a thread, which starts with the first non-blocking call, advance such calls while the "
     "application "
     "does other work.",
     own, [](Settings& s, Text t) { s.progress_thread = boolean(t); }},
    {"TUTTI_SLEEP", "1", "0 keeps a waiting rank awake, and has it call the idle hook all the while.", own,
     [](Settings& s, Text t) { s.sleep = boolean(t); }},
    {"TUTTI_HOST", "",
     "A name that splits one machine into hosts: only ranks with the same one share memory.", own,
     [](Settings& s, Text t) { s.host = t; }},
    {"TUTTI_SWITCH", "", "A name for this host's leaf switch, for `switches()`; by default what Slurm says.",
     own, [](Settings&, Text) {}},
    {"TUTTI_PLACE", "",
     "This rank's SOCKET.NUMA_NODE.CACHE in its host, such as 1.3.12; by default what hwloc says.", own,
     [](Settings&, Text) {}},
    {"TUTTI_INTERFACE", "", "The network interface, by name or address, on which other hosts reach this one.",
     own, [](Settings& s, Text t) { s.interface = t; }},
    {"TUTTI_SECRET", "", "A password that ranks which meet at MASTER_ADDR prove to each other.", own,
     [](Settings& s, Text t) { s.secret = t; }},
    {"TUTTI_RENDEZVOUS_PORT", "auto",
     "The port on which ranks meet at MASTER_ADDR; by default the first free of the 8 after MASTER_PORT.",
     own, [](Settings& s, Text t) { s.rendezvous_port = integer_or_auto(t, 1, 65535); }},
    {"TUTTI_RANK", "", "Set by `tutti run`: this process's rank.", own, left_to_launcher},
    {"TUTTI_SIZE", "", "Set by `tutti run`: the number of ranks.", own, left_to_launcher},
    {"TUTTI_JOB_SOCKET", "", "Set by `tutti run`: the descriptor that leads to it.", own, left_to_launcher},
    {"TUTTI_CACHE_DIR", "",
     "Where the JIT keeps compiled code; by default $XDG_CACHE_HOME/tutti or ~/.cache/tutti.", own,
     [](Settings& s, Text t) { s.cache_folder = t; }},
    {"TUTTI_CACHE_BYTES", "16M", "The most that the JIT's cache may hold; 0 for no cache.", own,
     [](Settings& s, Text t) { s.cache_bytes = bytes(t); }},
    {"TUTTI_JIT_PLUGIN", "", "The JIT's plug-in; by default the one that was installed with the library.",
     own, [](Settings& s, Text t) { s.jit_plugin = t; }},
    {"TUTTI_JIT_CPU", "host",
     "What the JIT compiles for: host, or generic, which lets unlike CPUs share a cache.", own,
     [](Settings& /*s*/, Text t) { choice(t, {"host", "generic"}); }},
    {"TUTTI_CREDITS", "64", "Short messages that a link may have in flight.", shared,
     [](Settings& s, Text t) { s.credits = power_of_two(t, 1, engine::line_count); }},
    {"TUTTI_CHUNK_BYTES", "32K", "The chunks in which long messages are staged.", shared,
     [](Settings& s, Text t) { s.chunk_bytes = power_of_two(t, 64, 1 << 20); }},
    {"TUTTI_SINGLE_COPY_BYTES", "64K",
     "The length from which shared memory may use process_vm_readv; 0 for never.", own,
     [](Settings& s, Text t) { s.single_copy_bytes = bytes(t); }},
    {"TUTTI_STREAMING_STORES", "auto",
     "1 fills slots past the cache, on x86-64, and 0 through it; by default each link times both. Shuttles "
     "are never streamed.",
     own,
     [](Settings& s, Text t) {
       s.streaming_stores = t == "auto" ? std::nullopt : std::optional{boolean(t)};
     }},
    {"TUTTI_VERBS_DEVICE", "",
     "The RDMA device; by default the nearest of the fast ones with an active port.", own,
     [](Settings& s, Text t) { s.verbs.device = t; }},
    {"TUTTI_VERBS_PORT", "auto", "The device's port.", own,
     [](Settings& s, Text t) { s.verbs.port = integer_or_auto(t, 1, 255); }},
    {"TUTTI_VERBS_GID_INDEX", "auto", "The GID; on RoCE by default the most routable one, version 2 first.",
     own, [](Settings& s, Text t) { s.verbs.gid_index = integer_or_auto(t, 0, 255); }},
    {"TUTTI_VERBS_PKEY", "auto",
     "The InfiniBand partition key, such as 0x7fff; by default the first full member.", own,
     [](Settings& s, Text t) { s.verbs.pkey = integer_or_auto(t, 1, 0xffff); }},
    {"TUTTI_VERBS_MTU", "auto", "An upper bound on the path MTU, in bytes.", own,
     [](Settings& s, Text t) {
       s.verbs.mtu = t == "auto" ? std::nullopt : std::optional{static_cast<int>(power_of_two(t, 256, 4096))};
     }},
    {"TUTTI_VERBS_SERVICE_LEVEL", "0", "The service level.", own,
     [](Settings& s, Text t) { s.verbs.service_level = integer(t, 0, 15); }},
    {"TUTTI_VERBS_TRAFFIC_CLASS", "0", "The traffic class of routed packets.", own,
     [](Settings& s, Text t) { s.verbs.traffic_class = integer(t, 0, 255); }},
    {"TUTTI_VERBS_ACK_TIMEOUT", "20", "A packet is sent again after 4.096 us times 2 to this power.", own,
     [](Settings& s, Text t) { s.verbs.ack_timeout = integer(t, 1, 31); }},
    {"TUTTI_VERBS_RETRY", "6", "How often a packet is sent again. Soft-RoCE takes 7 to mean for ever.", own,
     [](Settings& s, Text t) { s.verbs.retry = integer(t, 0, 7); }},
    {"TUTTI_VERBS_RNR_RETRY", "6", "Retries when the peer has no receive posted, which credits rule out.",
     own, [](Settings& s, Text t) { s.verbs.rnr_retry = integer(t, 0, 7); }},
    {"TUTTI_VERBS_INLINE_BYTES", "128", "The inline data to ask for; the device may grant less.", own,
     [](Settings& s, Text t) { s.verbs.inline_bytes = static_cast<std::uint32_t>(integer(t, 0, 1024)); }},
    {"TUTTI_VERBS_SLOT_BYTES", "8K",
     "The longest short message over verbs. A link pins at least four times this.", shared,
     [](Settings& s, Text t) { s.verbs.slot_bytes = power_of_two(t, 64, 1 << 16); }},
    {"TUTTI_VERBS_EAGER_BYTES", "64K",
     "The longest message over verbs that is copied even if its memory is stable.", shared,
     [](Settings& s, Text t) { s.verbs.eager_bytes = bytes(t); }},
    {"TUTTI_VERBS_RING_BUDGET", "auto",
     "What a process may pin before its links' rings stop growing; by default it follows `ulimit -l`.", own,
     [](Settings& s, Text t) { s.verbs.ring_budget = t == "auto" ? std::nullopt : std::optional{bytes(t)}; }},
    {"TUTTI_VERBS_RELAXED_ORDERING", "1", "0 keeps the device from reordering its accesses to memory.", own,
     [](Settings& s, Text t) { s.verbs.relaxed_ordering = boolean(t); }},
};

const SettingInfo* find_setting(Text name) {
  const auto* found =
      std::find_if(std::begin(table), std::end(table), [&](const auto& s) { return s.name == name; });
  return found == std::end(table) ? nullptr : found;
}

}  // namespace

std::span<const SettingInfo> setting_table() { return table; }

Settings::Settings() {
  for (const SettingInfo& setting : table) set(setting.name, {});
}

Settings Settings::from_environment() {
  Settings settings;
  for (const SettingInfo& setting : table) {
    if (const char* value = std::getenv(std::string{setting.name}.c_str())) settings.set(setting.name, value);
  }
  return settings;
}

void Settings::set(Text name, Text value) {
  const SettingInfo* setting = find_setting(name);
  if (setting == nullptr) throw Error(Cause::argument, fmt::format("there is no setting {}", name));
  value = trimmed(value);
  if (value.empty()) value = setting->default_value;
  try {
    setting->apply(*this, value);
  } catch (const std::invalid_argument& expected) {
    throw Error(Cause::argument, fmt::format("{} is '{}', but it takes {}", name, value, expected.what()));
  }
  texts_[setting->name] = value;
}

const std::string& Settings::text_of(Text name) const { return texts_.at(name); }

std::string Settings::shared_text() const {
  std::string text;
  for (const SettingInfo& setting : table) {
    if (!setting.shared) continue;
    const std::string& value = text_of(setting.name);
    const auto number = parse_bytes(value);
    text += fmt::format("{}={}\n", setting.name, number ? std::to_string(*number) : value);
  }
  return text;
}

bool Settings::allows(engine::Transport transport) const {
  return std::find(transports.begin(), transports.end(), transport) != transports.end();
}

bool Settings::allows_compiled_code() const {
  const std::string& engine = text_of("TUTTI_ENGINE");
  if (engine == "jit" && !trace_file.empty())
    throw Error(Cause::argument, "the JIT was asked for, but with TUTTI_TRACE calls run on the interpreter");
  return engine != "interpreter" && trace_file.empty();
}

void Settings::log(LogLevel level, Text message) const {
  if (level > log_level) return;
  std::fputs(fmt::format("tutti: {}{}\n", level == LogLevel::warn ? "warning: " : "", message).c_str(),
             stderr);
}

std::vector<std::string> unknown_settings() {
  std::vector<std::string> names;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const Text assignment = *entry;
    const Text name = assignment.substr(0, assignment.find('='));
    if (name.starts_with("TUTTI_") && find_setting(name) == nullptr) names.emplace_back(name);
  }
  return names;
}

}  // namespace tutti::runtime
