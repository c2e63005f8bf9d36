#include "runtime/group/endpoint.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "compiler/base/hash.hpp"
#include "runtime/engine/trace.hpp"
#include "runtime/transport/verbs/verbs_link.hpp"

namespace tutti::runtime {
namespace {

Contact make_contact(const Settings& settings) {
  Contact contact{.id = random_word() | 1, .secret = {random_word(), random_word()}, .machine = machine_id()};
  contact.host = compiler::Hash{}.add(contact.machine).add(settings.host).value();
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  fmt::format_to_n(contact.description.data(), contact.description.size(), "pid {} on {}", getpid(),
                   name.data());
  return contact;
}

}  // namespace

Endpoint::Endpoint(Settings settings, Options options)
    : settings_(std::move(settings)),
      options_(std::move(options)),
      trace_file_(open_trace_file(settings_)),
      contact_(make_contact(settings_)),
      control_(contact_, doorbell(), neighbors_),
      poller_(doorbell(), options_.on_idle, settings_) {}

std::shared_ptr<Device> Endpoint::device() {
  const std::lock_guard lock(mutex_);
  if (!device_ && !why_no_device_) {
    try {
      device_ = open_device(settings_, options_.verbs);
    } catch (const Declined& reason) {
      why_no_device_ = reason;
    }
  }
  if (why_no_device_) throw Declined(*why_no_device_);
  return device_;
}

void Endpoint::warn_once(const std::string& topic, std::string_view message) {
  const std::lock_guard lock(mutex_);
  if (warned_.insert(topic).second) settings_.log(LogLevel::warn, message);
}

}  // namespace tutti::runtime
