#include "runtime/call/job.hpp"

#include <fmt/format.h>

#include "dsl/suggest.hpp"
#include "runtime/base/start_deadline.hpp"
#include "runtime/bootstrap/launcher.hpp"

namespace tutti::api {
namespace {

std::vector<std::string> setting_names() {
  std::vector<std::string> names;
  for (const runtime::SettingInfo& setting : runtime::setting_table()) names.emplace_back(setting.name);
  return names;
}

void warn_of_unknown_settings(const runtime::Settings& settings) {
  for (const std::string& name : runtime::unknown_settings()) {
    settings.log(runtime::LogLevel::warn, fmt::format("{} is no setting, and has no effect{}", name,
                                                      dsl::did_you_mean(name, setting_names())));
  }
}

/// Whether this rank is the first on its machine, and so the one to give a warning that concerns them all.
bool speaks_for_machine(const runtime::Members& members) {
  for (int rank = 0; rank < members.rank; ++rank) {
    if (members.contact(rank).machine == members.contact(members.rank).machine) return false;
  }
  return true;
}

/// Those of the application, and of the environment where it gives none.
std::map<std::string, std::string> given_settings(const Context::Options& options) {
  std::map<std::string, std::string> given = options.settings;
  for (const std::string& name : setting_names()) {
    if (const char* value = std::getenv(name.c_str())) given.try_emplace(name, value);
  }
  return given;
}

}  // namespace

runtime::Settings Job::read_settings() const {
  runtime::Settings settings;
  for (const auto& [name, value] : given_settings(options_)) settings.set(name, value);
  return settings;
}

runtime::Setup Job::set_up(const std::optional<runtime::IpAddress>& route) {
  const std::lock_guard lock(mutex_);
  if (setup_.endpoint) return setup_;
  runtime::Settings settings = read_settings();
  runtime::Endpoint::Options endpoint_options{.route = route, .on_idle = options_.on_idle};
  if (adjust_) adjust_(settings, endpoint_options);
  static std::once_flag warned;
  std::call_once(warned, warn_of_unknown_settings, settings);
  runtime::outlast_shortage(settings, [&] {
    selector_ = Selector(settings);
    engines_ = std::make_shared<Engines>(settings);
    offloading_.open(settings);
    setup_.agreement = offloading_.agreement() + selector_.agreement();
    setup_.endpoint = std::make_shared<runtime::Endpoint>(settings, endpoint_options);
  });
  offloading_.listen(setup_.endpoint->control());
  return setup_;
}

std::shared_ptr<Recipes> Job::recipes_for(const runtime::Members& members) {
  const std::uint64_t key = Recipes::key_of(members);
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Recipes> recipes = recipes_.find(key);
  if (!recipes) recipes_.add(key, recipes = std::make_shared<Recipes>(selector_, members), 1);
  return recipes;
}

std::unique_ptr<runtime::Group> Job::form_group(const runtime::Bootstrap& bootstrap,
                                                const std::optional<runtime::IpAddress>& route) {
  if (bootstrap.size > 1 && !bootstrap.allgather)
    throw Error(Cause::argument, "the exchange has no allgather");
  std::unique_ptr<runtime::Group> group = runtime::form_group(bootstrap, [&] { return set_up(route); });
  offloading_.compare(bootstrap, group->members());
  std::call_once(first_group_, [&] {
    if (!speaks_for_machine(group->members())) engines_->keep_quiet();
  });
  return group;
}

std::unique_ptr<runtime::Group> Job::form_launched_group() {
  // Only the good settings: `set_up` meets a wrong one again, at a time when the other ranks can be told.
  runtime::Settings settings;
  for (const auto& [name, value] : given_settings(options_)) {
    try {
      settings.set(name, value);
    } catch (const Error&) {
      continue;
    }
  }
  const runtime::Launch launch = runtime::find_launcher(settings);
  return form_group(launch.bootstrap, launch.route);
}

}  // namespace tutti::api
