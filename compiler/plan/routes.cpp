#include "compiler/plan/routes.hpp"

#include <algorithm>
#include <array>

#include "compiler/plan/interval_map.hpp"

namespace tutti::compiler {
namespace {

/// The acknowledgement of a send comes two trips after it, and a step that receives takes one.
constexpr std::uint32_t trips_until_acknowledged = 2;

struct BlockHistory {
  std::uint32_t used_before = 0;     ///< The end of the last step that read or wrote the block.
  std::vector<std::uint32_t> sends;  ///< Those that have read it since it was last written.
};

class RouteFinder {
 public:
  explicit RouteFinder(const Plan& plan)
      : plan_(plan), routes_(plan.operations.size()), messages_(plan.peers.size()) {}

  std::vector<engine::Route> find() {
    std::uint32_t trips = 0;
    for (const Plan::Range step : plan_.steps) {
      trips_before_step_.push_back(trips);
      bool receives = false;
      for (std::uint32_t i = step.begin; i != step.end; ++i) {
        add(i, step);
        receives |= plan_.operations[i].opcode == Opcode::receive;
      }
      trips += receives ? 1 : 0;
    }
    return std::move(routes_);
  }

 private:
  void add(std::uint32_t index, Plan::Range step) {
    const Plan::Operation& operation = plan_.operations[index];
    const bool sends = operation.opcode == Opcode::send;
    routes_[index].operation = index;
    if (operation.link != Plan::none) routes_[index].ordinal = messages_[operation.link][sends ? 1 : 0]++;
    for (auto i = operation.parts.begin; i != operation.parts.end; ++i) {
      const Plan::Part& part = plan_.parts[i];
      const auto read = [&](Plan::Place, std::int64_t, BlockHistory& history) {
        history.used_before = step.end;
        if (sends) history.sends.push_back(index);
      };
      if (operation.opcode != Opcode::receive) blocks_.update(part.source, part.blocks, read);
      if (part.form != Form::store) blocks_.update(part.other, part.blocks, read);
      if (sends) continue;
      blocks_.update(part.target, part.blocks,
                     [&](Plan::Place, std::int64_t, BlockHistory& history) { write(index, step, history); });
    }
  }

  void write(std::uint32_t index, Plan::Range step, BlockHistory& history) {
    const Plan::Operation& writer = plan_.operations[index];
    engine::Route& route = routes_[index];
    route.free_from = std::max(route.free_from, history.used_before);
    const std::uint32_t written_at =
        trips_before_step_[writer.step] + (writer.opcode == Opcode::receive ? 1 : 0);
    for (const std::uint32_t send : history.sends) {
      const std::uint32_t sent_in = plan_.operations[send].step;
      if (written_at < trips_before_step_[sent_in] + trips_until_acknowledged) {
        routes_[send].overwritten_soon = true;
      } else {
        route.overwrites_sends_before = std::max(route.overwrites_sends_before, send + 1);
      }
    }
    history = {step.end, {}};
  }

  const Plan& plan_;
  std::vector<engine::Route> routes_;
  std::vector<std::array<std::uint32_t, 2>> messages_;  ///< By link: received and sent so far.
  std::vector<std::uint32_t> trips_before_step_;
  std::pmr::monotonic_buffer_resource memory_;
  IntervalMap<BlockHistory> blocks_{memory_};
};

}  // namespace

std::vector<engine::Route> find_routes(const Plan& plan) { return RouteFinder(plan).find(); }

}  // namespace tutti::compiler
