// The verbs transport, as the rest of the runtime sees it.
#pragma once

#include <memory>

#include "runtime/base/settings.hpp"
#include "runtime/transport/link.hpp"

namespace tutti::runtime {

class Device;
class StagingQuota;
class Verbs;

/// Opens the best port. Throws `Declined` if there is none, and `Error` if the settings ask for one that
/// can't be used. Null `verbs` stands for libibverbs.
std::shared_ptr<Device> open_device(const Settings& settings, const std::shared_ptr<Verbs>& verbs);

/// The links of a group share `staging`, which the first one makes.
std::unique_ptr<Link> make_verbs_link(const LinkContext& context, std::shared_ptr<Device> device,
                                      std::shared_ptr<StagingQuota>& staging);

}  // namespace tutti::runtime
