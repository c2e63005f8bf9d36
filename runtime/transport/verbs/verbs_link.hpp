// The verbs transport, as the rest of the runtime sees it.
#pragma once

#include <memory>
#include <span>

#include "runtime/base/settings.hpp"
#include "runtime/control/contact.hpp"
#include "runtime/transport/link.hpp"

namespace tutti::runtime {

class CompletionQueues;
class Devices;
class Verbs;

/// The ports that the process `self` of this job may use. Throws `Declined` if there is none, and `Error` if
/// the settings ask for one that can't be used. If no stand-in is `given`, libibverbs is asked.
std::shared_ptr<Devices> find_devices(const Settings& settings, const std::shared_ptr<Verbs>& given,
                                      const Contact& self, std::span<const Contact> job);

/// The links of a group share `queues`, which the first one makes.
std::unique_ptr<Link> make_verbs_link(const LinkContext& context, Devices& devices,
                                      std::shared_ptr<CompletionQueues>& queues);

}  // namespace tutti::runtime
