// Decides which calls get a task list. Each decision rests only on facts that all ranks of the group have.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "runtime/call/binding.hpp"
#include "runtime/group/formation.hpp"

namespace tutti::compiler {
struct TaskDemand;
}

namespace tutti::runtime::offload {
class Fabric;
}

namespace tutti::api {

/// For a call that reduces: why no atomic gives the bits that the other engines give. Empty if one may.
std::string obstacle_in_operator(const Call& call);

class GroupOffloading;

/// One job's. Thread-safe once it has been opened.
class Offloading {
 public:
  /// Loads libfabric if the settings ask for offload. Throws if they demand it and it is not to be had.
  void open(const runtime::Settings& settings);
  /// A line that must be the same on all ranks.
  [[nodiscard]] std::string agreement() const;
  void listen(runtime::Control& control) const;
  /// Collective, for a group that has just formed. If one rank can't offload, none does.
  void compare(const runtime::Bootstrap& bootstrap, const runtime::Members& members);

  /// Null unless the settings ask for offload. The arguments must outlive it.
  std::unique_ptr<GroupOffloading> for_group(runtime::Group& group, const Placement& placement);

 private:
  friend class GroupOffloading;
  enum class Wish : std::uint8_t { none, preferred, demanded };

  Wish wish_ = Wish::none;
  std::shared_ptr<runtime::offload::Fabric> fabric_;
  std::string own_lack_;  ///< Why there is no fabric.
  std::mutex mutex_;
  /// For each group that has formed, and those made from it: why they can't offload, or an empty text.
  std::map<std::shared_ptr<const std::vector<runtime::Contact>>, std::string> lacks_;
  Generations<const compiler::TaskDemand> demands_{512};
};

/// One communicator's.
class GroupOffloading {
 public:
  GroupOffloading(Offloading& job, runtime::Group& group, const Placement& placement, std::string lack)
      : job_(job), group_(group), placement_(placement), lack_(std::move(lack)) {}

  /// For a binding whose program has just been bound to this call: gives the program its task list, or notes
  /// why it has none. If offload is demanded it throws that reason instead, and the group stays usable.
  void decide(Binding& binding, const Call& call, const Arguments& arguments);

 private:
  /// Empty if the call can be offloaded.
  std::string find_obstacle(const Binding& binding, const Call& call, const Arguments& arguments);
  std::shared_ptr<const compiler::TaskDemand> demand_of(const Algorithm& algorithm, const Query& query);

  Offloading& job_;
  runtime::Group& group_;
  const Placement& placement_;
  std::string lack_;
  bool has_offloader_ = false;
};

}  // namespace tutti::api
