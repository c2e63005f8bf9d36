#include "runtime/transport/verbs/survey.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "runtime/transport/verbs/device_list.hpp"

namespace tutti::runtime {
namespace {

struct GidClass {
  int preference;  ///< Lower is better.
  const char* name;
};

GidClass classify(const ibv_gid_entry& entry) {
  IpAddress address;
  std::copy_n(entry.gid.raw, address.bytes.size(), address.bytes.begin());
  if (entry.gid_type == IBV_GID_TYPE_IB) return {0, "InfiniBand"};
  const bool link_local =
      address.is_v4() ? address.bytes[12] == 169 && address.bytes[13] == 254 : address.is_link_local();
  if (entry.gid_type != IBV_GID_TYPE_ROCE_V2) return {address.is_v4() ? 4 : 5, "RoCE v1"};
  if (address.is_v4()) return {link_local ? 2 : 0, "RoCE v2, IPv4"};
  return {link_local ? 3 : 1, "RoCE v2, IPv6"};
}

void choose_gid(Verbs& verbs, ibv_context* context, int entries, std::optional<int> wanted,
                PortSurvey& port) {
  std::optional<int> best;
  for (int index = wanted.value_or(0); index < (wanted ? std::min(*wanted + 1, entries) : entries); ++index) {
    ibv_gid_entry entry{};
    if (verbs.query_gid_ex(context, port.port, index, &entry) != 0) continue;
    const GidClass kind = classify(entry);
    if (entry.gid.global.interface_id == 0 || (best && kind.preference >= *best)) continue;
    best = kind.preference;
    port.gid_index = index;
    port.gid_kind = kind.name;
    std::copy_n(entry.gid.raw, port.gid.bytes.size(), port.gid.bytes.begin());
  }
  if (best) return;
  port.problem = wanted ? fmt::format("TUTTI_VERBS_GID_INDEX is {}, but it has no such GID", *wanted)
                        : "it has no GID; give its network interface an address";
}

/// Two limited members of a partition can't talk, so a full member's entry wins.
void choose_pkey(Verbs& verbs, ibv_context* context, int entries, std::optional<int> wanted,
                 PortSurvey& port) {
  bool found = false;
  for (int index = 0; index < entries && !(found && (port.pkey & full_member) != 0); ++index) {
    __be16 raw = 0;
    if (verbs.query_pkey(context, static_cast<std::uint8_t>(port.port), index, &raw) != 0) continue;
    const std::uint16_t pkey = ntohs(raw);
    const int partition = pkey & ~full_member;
    if (partition == 0 || (wanted && partition != (*wanted & ~full_member)) ||
        (found && (pkey & full_member) == 0))
      continue;
    found = true;
    port.pkey_index = index;
    port.pkey = pkey;
  }
  if (found) return;
  port.problem = wanted ? fmt::format("TUTTI_VERBS_PKEY is {:#x}, but it is in no such partition", *wanted)
                        : "it is in no partition";
}

void survey_port(Verbs& verbs, ibv_context* context, const Settings::Verbs& settings, PortSurvey& port) {
  ibv_port_attr attributes{};
  if (verbs.query_port(context, static_cast<std::uint8_t>(port.port), &attributes) != 0 ||
      attributes.state != IBV_PORT_ACTIVE) {
    port.problem = "it is not active; check its cable, and on InfiniBand the subnet manager";
    return;
  }
  port.ethernet = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
  port.needs_global_route = port.ethernet || (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;
  port.gigabits = gigabits_of(attributes);
  port.mtu_bytes = std::min(128 << attributes.active_mtu, settings.mtu.value_or(4096));
  port.max_message_bytes = attributes.max_msg_sz;
  port.lid = attributes.lid;
  choose_gid(verbs, context, attributes.gid_tbl_len, settings.gid_index, port);
  if (!port.ethernet) choose_pkey(verbs, context, attributes.pkey_tbl_len, settings.pkey, port);
}

void survey_device(Verbs& verbs, ibv_device* device, const Settings::Verbs& settings,
                   std::vector<PortSurvey>& ports) {
  const auto refuse = [&](std::string problem) {
    ports.push_back({.device = device->name, .problem = std::move(problem)});
  };
  if (device->transport_type == IBV_TRANSPORT_IWARP) {
    return refuse(
        "it is an iWARP device, which connects only through rdma_cm and need not have write with immediate");
  }
  if (device->transport_type != IBV_TRANSPORT_IB) {
    return refuse("it is neither InfiniBand nor RoCE, and devices such as EFA have no reliable connections");
  }
  const ContextHandle context{verbs.open_device(device), {&verbs}};
  ibv_device_attr attributes{};
  if (!context || verbs.query_device(context.get(), &attributes) != 0) {
    return refuse(fmt::format("it can't be opened ({}); check the rights on /dev/infiniband",
                              std::generic_category().message(errno)));
  }
  if (attributes.max_sge < scatter_entries) return refuse("it can't gather one write from two places");
  if (settings.port > attributes.phys_port_cnt)
    return refuse(fmt::format("TUTTI_VERBS_PORT is {}, but it has no such port", *settings.port));
  for (int number = settings.port.value_or(1); number <= settings.port.value_or(attributes.phys_port_cnt);
       ++number) {
    survey_port(verbs, context.get(), settings,
                ports.emplace_back(PortSurvey{.device = device->name,
                                              .port = number,
                                              .numa_node = verbs.numa_node(device),
                                              .max_completions = attributes.max_cqe}));
  }
}

}  // namespace

std::vector<PortSurvey> survey_ports(const Settings::Verbs& settings, const std::shared_ptr<Verbs>& verbs) {
  const std::shared_ptr<Verbs> provider = verbs ? verbs : system_verbs();
  std::vector<PortSurvey> ports;
  const DeviceList list(*provider);
  for (ibv_device* device : list.devices()) {
    if (settings.device.empty() || settings.device == device->name)
      survey_device(*provider, device, settings, ports);
  }
  std::stable_sort(ports.begin(), ports.end(), [](const PortSurvey& a, const PortSurvey& b) {
    return std::tuple{a.problem.empty(), a.gigabits, !a.ethernet} >
           std::tuple{b.problem.empty(), b.gigabits, !b.ethernet};
  });
  return ports;
}

std::string why_no_port(const Settings::Verbs& settings, const std::vector<PortSurvey>& ports) {
  if (ports.empty()) {
    return settings.device.empty()
               ? "there is no RDMA device"
               : fmt::format("TUTTI_VERBS_DEVICE is '{}', but there is no such device", settings.device);
  }
  std::vector<std::string> problems;
  problems.reserve(ports.size());
  for (const PortSurvey& port : ports) {
    problems.push_back(fmt::format("{}{}: {}", port.device,
                                   port.port == 0 ? "" : fmt::format(" port {}", port.port), port.problem));
  }
  return fmt::format("no RDMA port can be used ({})", fmt::join(problems, "; "));
}

}  // namespace tutti::runtime
