// What the communicators of one context share.
#pragma once

#include <mutex>
#include <tutti/tutti.hpp>

#include "runtime/call/engines.hpp"
#include "runtime/call/offloading.hpp"
#include "runtime/call/recipes.hpp"
#include "runtime/group/formation.hpp"
#include "runtime/select/select.hpp"

namespace tutti::api {

/// Thread-safe. It takes its resources while its first group forms, so that all ranks learn of a failure.
class Job {
 public:
  /// Has the last word on the settings and the endpoint. Only tests have one.
  using Adjustment = std::function<void(runtime::Settings&, runtime::Endpoint::Options&)>;

  explicit Job(Context::Options options, Adjustment adjust = {})
      : options_(std::move(options)), adjust_(std::move(adjust)) {}

  /// Collective.
  std::unique_ptr<runtime::Group> form_group(const runtime::Bootstrap& bootstrap,
                                             const std::optional<runtime::IpAddress>& route = {});
  std::unique_ptr<runtime::Group> form_launched_group();

  /// Only once a group has formed.
  [[nodiscard]] const Selector& selector() const { return selector_; }
  [[nodiscard]] Engines& engines() const { return *engines_; }
  [[nodiscard]] Offloading& offloading() { return offloading_; }
  std::shared_ptr<Recipes> recipes_for(const runtime::Members& members);

 private:
  [[nodiscard]] runtime::Settings read_settings() const;
  runtime::Setup set_up(const std::optional<runtime::IpAddress>& route);

  Context::Options options_;
  Adjustment adjust_;
  std::mutex mutex_;
  runtime::Setup setup_;
  Selector selector_;
  std::shared_ptr<Engines> engines_;
  Offloading offloading_;
  std::once_flag first_group_;
  /// For the latest 32 to 64 sets of members. A communicator keeps its own alive.
  Generations<Recipes> recipes_{32};
};

}  // namespace tutti::api
