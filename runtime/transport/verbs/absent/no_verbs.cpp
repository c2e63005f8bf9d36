// The verbs transport of a build without libibverbs, which declines every link and says why.
#include "runtime/transport/verbs/survey.hpp"
#include "runtime/transport/verbs/verbs_link.hpp"

namespace tutti::runtime {

std::vector<PortSurvey> survey_ports(const Settings::Verbs& /*settings*/,
                                     const std::shared_ptr<Verbs>& /*verbs*/) {
  return {};
}

std::string why_no_port(const Settings::Verbs& /*settings*/, const std::vector<PortSurvey>& /*ports*/) {
  return "Tutti was built without the libibverbs of rdma-core 35 or later";
}

std::shared_ptr<Devices> find_devices(const Settings& settings, const std::shared_ptr<Verbs>& /*given*/,
                                      const Contact& /*self*/, std::span<const Contact> /*job*/) {
  throw Declined(why_no_port(settings.verbs, {}), Declined::Kind::absent);
}

std::unique_ptr<Link> make_verbs_link(const LinkContext& /*context*/, Devices& /*devices*/,
                                      std::shared_ptr<CompletionQueues>& /*queues*/) {
  throw Declined(why_no_port({}, {}), Declined::Kind::absent);
}

}  // namespace tutti::runtime
