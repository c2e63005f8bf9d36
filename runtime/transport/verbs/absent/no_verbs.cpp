// The verbs transport of a build without libibverbs, which declines every link and says why.
#include "runtime/transport/verbs/survey.hpp"
#include "runtime/transport/verbs/verbs_link.hpp"

namespace tutti::runtime {

std::vector<PortSurvey> survey_ports(const Settings::Verbs& /*settings*/,
                                     const std::shared_ptr<Verbs>& /*verbs*/) {
  return {};
}

std::string why_no_port(const Settings::Verbs& /*settings*/, const std::vector<PortSurvey>& /*ports*/) {
  return "Tutti was built without libibverbs";
}

std::shared_ptr<Device> open_device(const Settings& settings, const std::shared_ptr<Verbs>& /*verbs*/) {
  throw Declined(why_no_port(settings.verbs, {}), Declined::Kind::absent);
}

std::unique_ptr<Link> make_verbs_link(const LinkContext& /*context*/, std::shared_ptr<Device> /*device*/,
                                      std::shared_ptr<StagingQuota>& /*staging*/) {
  throw Declined(why_no_port({}, {}), Declined::Kind::absent);
}

}  // namespace tutti::runtime
