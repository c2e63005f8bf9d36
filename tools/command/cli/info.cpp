// `tutti info`: what this build and this host offer, every setting, and what to fix.
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "dsl/suggest.hpp"
#include "runtime/base/limits.hpp"
#include "runtime/bootstrap/launcher.hpp"
#include "runtime/jit/jit.hpp"
#include "runtime/reduce/reduction.hpp"
#include "runtime/select/select.hpp"
#include "runtime/transport/verbs/survey.hpp"
#include "tools/command/cli/commands.hpp"

namespace tutti::cli {
namespace {

using Json = nlohmann::ordered_json;
using runtime::Settings;

constexpr rlim_t usual_memlock = 8 << 20;
constexpr rlim_t usual_descriptors = 1024;

/// Null for no limit.
Json soft_limit(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? Json{} : Json(limit.rlim_cur);
}

/// Why ranks can't read each other's memory; empty if they can.
std::string single_copy_obstacle() {
  char source = 0;
  char target = 0;
  const iovec from{&source, 1};
  const iovec to{&target, 1};
  if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) != 1) return std::generic_category().message(errno);
  int scope = 0;
  std::ifstream{"/proc/sys/kernel/yama/ptrace_scope"} >> scope;
  return scope > (geteuid() == 0 ? 2 : 0) ? fmt::format("kernel.yama.ptrace_scope is {}", scope) : "";
}

class Survey {
 public:
  Json take() {
    Json settings = read_settings();
    try_settings();
    Json report{{"version", TUTTI_VERSION},
                {"built",
                 {{"verbs", TUTTI_HAS_VERBS != 0},
                  {"jit", TUTTI_HAS_JIT != 0},
                  {"pmix", runtime::built_with_pmix()},
                  {"offload", TUTTI_HAS_OFFLOAD != 0}}},
                {"jit", jit()},
                {"kernels", runtime::kernel_instruction_set()},
                {"launcher", launcher()},
                {"interfaces", interfaces()},
                {"rdma", rdma()},
                {"limits", limits()},
                {"settings", std::move(settings)},
                {"unknown_settings", unknown_settings()}};
    report["to_fix"] = to_fix_;
    return report;
  }

 private:
  /// A bad value is reported, and the default stands in for it.
  Json read_settings() {
    Json list = Json::array();
    for (const runtime::SettingInfo& setting : runtime::setting_table()) {
      const char* given = std::getenv(std::string{setting.name}.c_str());
      try {
        if (given != nullptr) settings_.set(setting.name, given);
      } catch (const Error& error) {
        to_fix_.emplace_back(error.what());
      }
      const bool hidden = setting.name == "TUTTI_SECRET" && !settings_.secret.empty();
      list.push_back({{"name", setting.name},
                      {"value", hidden ? "(hidden)" : settings_.text_of(setting.name)},
                      {"default", setting.default_value},
                      {"shared", setting.shared},
                      {"meaning", setting.help}});
    }
    return list;
  }

  /// What a job does with them at its start.
  void try_settings() {
    try {
      const api::Selector selector(settings_);
      static_cast<void>(settings_.allows_compiled_code());
    } catch (const Error& error) {
      to_fix_.emplace_back(error.what());
    }
  }

  std::vector<std::string> unknown_settings() {
    std::vector<std::string> known;
    for (const runtime::SettingInfo& setting : runtime::setting_table()) known.emplace_back(setting.name);
    std::vector<std::string> unknown = runtime::unknown_settings();
    for (const std::string& name : unknown)
      to_fix_.push_back(fmt::format("{} is not a setting{}", name, dsl::did_you_mean(name, known)));
    return unknown;
  }

  Json jit() {
    try {
      return {{"available", true}, {"detail", runtime::require_jit(settings_)}};
    } catch (const Error& error) {
      to_fix_.push_back(
          fmt::format("{}; install llvm-19-dev and clang-19 and build again, or correct "
                      "TUTTI_JIT_PLUGIN",
                      error.what()));
      return {{"available", false}, {"detail", error.what()}};
    }
  }

  std::string launcher() {
    const runtime::Launcher found = runtime::identify_launcher();
    if (!found.obstacle.empty()) to_fix_.push_back(found.obstacle);
    return found.name;
  }

  Json interfaces() {
    std::vector<runtime::IpAddress> chosen;
    try {
      chosen = runtime::choose_addresses(settings_.interface, std::nullopt);
    } catch (const Error& error) {
      if (!settings_.interface.empty()) to_fix_.emplace_back(error.what());
    }
    chosen.resize(std::min(chosen.size(), runtime::Listeners{}.entries.size()));
    Json list = Json::array();
    for (const auto& [name, address] : runtime::interfaces_that_are_up()) {
      list.push_back({{"name", name},
                      {"address", address.text()},
                      {"chosen", std::find(chosen.begin(), chosen.end(), address) != chosen.end()}});
    }
    return list;
  }

  Json rdma() {
    const std::vector<runtime::PortSurvey> ports = runtime::survey_ports(settings_.verbs, nullptr);
    Json list = Json::array();
    for (const runtime::PortSurvey& port : ports) {
      Json& entry =
          list.emplace_back(Json{{"device", port.device}, {"port", port.port}, {"problem", port.problem}});
      if (!port.problem.empty()) continue;
      entry.update({{"chosen", !std::exchange(has_rdma_, true)},
                    {"link_layer", port.ethernet ? "Ethernet" : "InfiniBand"},
                    {"gigabits", port.gigabits},
                    {"mtu_bytes", port.mtu_bytes},
                    {"lid", port.lid},
                    {"gid_index", port.gid_index},
                    {"gid", port.gid.text()},
                    {"gid_kind", port.gid_kind},
                    {"pkey", port.pkey}});
    }
    const std::string problem = has_rdma_ ? "" : runtime::why_no_port(settings_.verbs, ports);
    const bool wanted =
        !ports.empty() || !settings_.verbs.device.empty() || !settings_.allows(engine::Transport::tcp);
    if (!has_rdma_ && wanted && settings_.allows(engine::Transport::verbs)) to_fix_.push_back(problem);
    return {{"ports", list}, {"problem", problem}};
  }

  Json limits() {
    const Json memlock = soft_limit(RLIMIT_MEMLOCK);
    if (has_rdma_ && !memlock.is_null() && memlock.get<rlim_t>() < usual_memlock) {
      to_fix_.push_back(
          fmt::format("only {} KiB of memory may be locked, and verbs wants {} KiB; raise it with "
                      "`ulimit -l`, or as memlock in /etc/security/limits.conf",
                      memlock.get<rlim_t>() >> 10, usual_memlock >> 10));
    }
    const Json descriptors = soft_limit(RLIMIT_NOFILE);
    if (runtime::most_descriptors() < usual_descriptors) {
      to_fix_.push_back(
          fmt::format("only {} descriptors may be open, and each peer takes up to 4; raise it with "
                      "`ulimit -n`",
                      runtime::most_descriptors()));
    }
    const std::string obstacle = single_copy_obstacle();
    return {{"memlock_bytes", memlock},
            {"descriptors", descriptors},
            {"process_vm_readv", {{"allowed", obstacle.empty()}, {"obstacle", obstacle}}}};
  }

  Settings settings_;
  std::vector<std::string> to_fix_;
  bool has_rdma_ = false;
};

std::string text(const Json& value) {
  if (value.is_null()) return "unlimited";
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void print_row(std::string_view label, std::string_view value) { fmt::print("{:<18}{}\n", label, value); }

void print_ports(const Json& rdma) {
  if (rdma["ports"].empty()) print_row("RDMA", text(rdma["problem"]));
  for (const Json& port : rdma["ports"]) {
    const std::string name =
        text(port["device"]) + (port["port"] == 0 ? "" : fmt::format(" port {}", text(port["port"])));
    print_row("RDMA",
              !port.contains("chosen")
                  ? fmt::format("{}: {}", name, text(port["problem"]))
                  : fmt::format("{}: {}, {:g} Gb/s, MTU {}, LID {}, GID {} is {} ({}), pkey {:#x}{}", name,
                                text(port["link_layer"]), port["gigabits"].get<double>(),
                                text(port["mtu_bytes"]), text(port["lid"]), text(port["gid_index"]),
                                text(port["gid"]), text(port["gid_kind"]), port["pkey"].get<int>(),
                                port["chosen"] == true ? " (the fastest; ranks take the nearest)" : ""));
  }
}

void print_settings(const Json& settings) {
  fmt::print("\nSettings (* must be the same on all ranks):\n");
  for (const Json& setting : settings) {
    const std::string by_default = text(setting["default"]);
    fmt::print("{} {}={}{}\n      {}\n", setting["shared"] == true ? '*' : ' ', text(setting["name"]),
               text(setting["value"]),
               setting["value"] == by_default
                   ? ""
                   : fmt::format("  (default: {})", by_default.empty() ? "none" : by_default),
               text(setting["meaning"]));
  }
}

void print_text(const Json& report) {
  print_row("Version", text(report["version"]));
  std::vector<std::string> parts;
  for (const auto& part : report["built"].items())
    parts.push_back(fmt::format("{} {}", part.key(), part.value() == true ? "yes" : "no"));
  print_row("Built parts", fmt::format("{}", fmt::join(parts, ", ")));
  print_row("JIT", text(report["jit"]["detail"]));
  print_row("CPU kernels", text(report["kernels"]));
  print_row("Launcher",
            report["launcher"] == "none" ? "none: a program is a group of one" : text(report["launcher"]));
  for (const Json& entry : report["interfaces"]) {
    print_row("Interface", fmt::format("{} {}{}", text(entry["name"]), text(entry["address"]),
                                       entry["chosen"] == true ? " (offered to other hosts)" : ""));
  }
  print_ports(report["rdma"]);
  const Json& limits = report["limits"];
  print_row("Locked memory",
            text(limits["memlock_bytes"]) + (limits["memlock_bytes"].is_null() ? "" : " bytes"));
  print_row("Descriptors", text(limits["descriptors"]));
  const std::string obstacle = text(limits["process_vm_readv"]["obstacle"]);
  print_row("process_vm_readv",
            obstacle.empty() ? "allowed"
                             : fmt::format("refused ({}), so shm copies long messages twice", obstacle));
  print_settings(report["settings"]);
  fmt::print("\n{}\n", report["to_fix"].empty() ? "Nothing to fix." : "To fix:");
  for (const Json& advice : report["to_fix"]) fmt::print("  - {}\n", text(advice));
}

class Info final : public Command {
 public:
  [[nodiscard]] Description describe() const override {
    return {"info", "Show devices, limits and every setting, and say what to fix", "tutti info --json"};
  }

  void declare(ArgumentList& arguments) override { arguments.flag("--json", json_, "Print JSON"); }

  int run() override {
    const Json report = Survey{}.take();
    if (json_) {
      fmt::print("{}\n", report.dump(2, ' ', false, Json::error_handler_t::replace));
    } else {
      print_text(report);
    }
    return 0;
  }

 private:
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_info() { return std::make_unique<Info>(); }

}  // namespace tutti::cli
