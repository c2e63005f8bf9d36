// A group's links. Each is made when a plan first needs it, on the first transport that works at both ends.
#pragma once

#include <map>

#include "runtime/group/endpoint.hpp"
#include "runtime/group/members.hpp"
#include "runtime/transport/link.hpp"

namespace tutti::runtime {

class SharedCopies;
class CompletionQueues;

class Links {
 public:
  Links(Endpoint& endpoint, const Members& members);
  ~Links();

  /// Advances the set-up of links to these peers, and says whether all are ready. Never blocks.
  bool connect(const std::vector<int>& peers);

  /// Binds a program to its links, which must be ready.
  void attach(Program& program);

  /// The peers whose links are being set up.
  [[nodiscard]] std::vector<int> connecting() const;
  /// Changes whenever set-up advances.
  [[nodiscard]] std::uint64_t activity() const { return activity_; }

  [[nodiscard]] const std::map<int, std::unique_ptr<Link>>& ready() const { return ready_; }

  /// Closes them all, but for those that must linger, which it returns with their peers' ids.
  std::vector<std::pair<std::uint64_t, std::unique_ptr<Lingering>>> close();

 private:
  class Attempt;

  std::unique_ptr<Link> make_link(Transport transport, int peer);

  Endpoint& endpoint_;
  const Members& members_;
  std::shared_ptr<CompletionQueues> completion_queues_;
  std::shared_ptr<SharedCopies> shared_copies_;
  std::map<int, std::unique_ptr<Link>> ready_;
  std::map<int, std::unique_ptr<Attempt>> attempts_;
  std::vector<LinkBinding> bindings_;  ///< For `attach`, which must not allocate once it has run a few times.
  std::uint64_t activity_ = 0;
};

}  // namespace tutti::runtime
