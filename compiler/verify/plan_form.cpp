#include "compiler/verify/plan_form.hpp"

#include <algorithm>
#include <limits>
#include <span>
#include <string_view>
#include <tuple>

#include "compiler/verify/rank_memory.hpp"

namespace tutti::compiler {
namespace {

/// A message of the schedule or of the plan. Sorted, those of one link and direction stand together, in
/// order.
struct MessageOnLink {
  int peer = 0;
  bool is_send = false;
  std::uint32_t index = 0;  ///< Among the step's transfers, or the plan's operations.
  std::uint32_t traffic_at = 0;

  [[nodiscard]] bool shares_link(const MessageOnLink& other) const {
    return peer == other.peer && is_send == other.is_send;
  }
  bool operator<(const MessageOnLink& other) const {
    return std::tie(peer, is_send, index) < std::tie(other.peer, other.is_send, other.index);
  }
};

bool fits(Plan::Range range, std::size_t size) { return range.begin <= range.end && range.end <= size; }

/// A kernel or a copy can work in place, but not between blocks that are shifted against each other.
bool is_same_or_apart(Run a, Run b) {
  return a.buffer != b.buffer || a.first == b.first || a.end() <= b.first || b.end() <= a.first;
}

class FormCheck {
 public:
  FormCheck(const Plan& plan, const Schedule& optimized, const BufferRules& rules,
            const dsl::Location& definition)
      : plan_(plan),
        optimized_(optimized),
        rules_(rules),
        where_(&definition),
        matched_(plan.operations.size()) {}

  std::vector<MatchedOperation> run() {
    require(plan_.pieces == optimized_.pieces, "has another number of pieces");
    std::vector<int> peers = plan_.peers;
    std::ranges::sort(peers);
    require(std::ranges::adjacent_find(peers) == peers.end(), "has two links to one peer");
    for_each_step(optimized_, [&](std::span<const Transfer> transfers) { check_step(transfers); });
    require(steps_done_ == plan_.steps.size() && operations_done_ == plan_.operations.size(),
            "has a step too many");
    check_shape();
    return std::move(matched_);
  }

 private:
  void require(bool holds, std::string_view problem) const {
    if (!holds) throw miscompiled(optimized_, *where_, problem);
  }

  void check_step(std::span<const Transfer> transfers) {
    where_ = transfers.front().where;
    require(steps_done_ < plan_.steps.size(), "lacks this step");
    const Plan::Range step = plan_.steps[steps_done_];
    require(step.begin == operations_done_ && fits(step, plan_.operations.size()) && step.size() > 0,
            "has a step that is empty or does not follow the one before");
    planned_.clear();
    for (std::uint32_t i = step.begin; i != step.end; ++i) {
      const Plan::Operation& operation = plan_.operations[i];
      matched_[i].where = where_;
      check_operation(operation);
      const bool is_send = operation.opcode == Opcode::send;
      // Compiled code works in order, so a receive that came first would keep the send from its peer.
      require(!is_send || i == step.begin || plan_.operations[i - 1].opcode == Opcode::send,
              "has a send that is not at the start of its step");
      if (operation.opcode != Opcode::local) planned_.push_back({plan_.peers[operation.link], is_send, i});
    }
    match_messages(transfers);
    operations_done_ = step.end;
    ++steps_done_;
  }

  void check_operation(const Plan::Operation& operation) const {
    const bool is_local = operation.opcode == Opcode::local;
    const bool is_message = operation.opcode == Opcode::send || operation.opcode == Opcode::receive;
    require(operation.step == steps_done_ && fits(operation.parts, plan_.parts.size()) &&
                fits(operation.dependences, plan_.dependences.size()) &&
                operation.line < plan_.lines.size() && operation.label < plan_.shape.size() &&
                (is_local ? operation.parts.size() == 1 && operation.link == Plan::none
                          : is_message && operation.link < plan_.peers.size()),
            "has a malformed operation");
    Form form = Form::empty;
    for (std::uint32_t i = operation.parts.begin; i != operation.parts.end; ++i) {
      check_part(operation, plan_.parts[i]);
      form = form == Form::empty ? plan_.parts[i].form : Form::several;
    }
    require(operation.form == form, "has an operation whose form is not that of its parts");
  }

  void check_part(const Plan::Operation& operation, const Plan::Part& part) const {
    const bool combines = part.form == Form::before || part.form == Form::after;
    require(part.blocks <= std::numeric_limits<std::int32_t>::max() &&
                (part.form == Form::store || (combines && operation.opcode != Opcode::send)),
            "has a malformed operation");
    const Run measured = measured_run(operation, part);
    if (operation.opcode == Opcode::send) {
      require(rules_.exists(measured), "reads a block that it may not name");
    } else {
      require(rules_.is_writable(measured), "writes a block that it may not write");
    }
    require(rules_.is_contiguous(measured), "takes uneven rows to be adjacent in memory");
    const auto check_operand = [&](Plan::Place place) {
      const Run operand = run_at(place, part.blocks);
      require(rules_.exists(operand), "reads a block that it may not name");
      require(rules_.are_equally_long({operand}, {measured}),
              "moves data between blocks of different lengths");
      require(is_same_or_apart(operand, measured),
              "writes over blocks that the same operation has yet to read");
    };
    if (operation.opcode == Opcode::local) check_operand(part.source);
    if (combines) check_operand(part.other);
  }

  void match_messages(std::span<const Transfer> transfers) {
    written_.clear();
    for (std::uint32_t i = 0; i < transfers.size(); ++i) {
      if (!is_message(transfers[i].action)) continue;
      written_.push_back({transfers[i].peer, transfers[i].action == Action::send, i, traffic_done_});
      traffic_done_ += static_cast<std::uint32_t>(message_blocks(transfers[i]));
    }
    require(written_.size() == planned_.size(), "has another number of messages in this step");
    std::sort(written_.begin(), written_.end());
    std::sort(planned_.begin(), planned_.end());
    for (std::size_t i = 0; i < written_.size(); ++i) {
      const Transfer& transfer = transfers[written_[i].index];
      const Plan::Operation& operation = plan_.operations[planned_[i].index];
      where_ = transfer.where;
      matched_[planned_[i].index] = {where_, written_[i].traffic_at};
      payload_.clear();
      for (std::uint32_t part = operation.parts.begin; part != operation.parts.end; ++part)
        append(payload_, measured_run(operation, plan_.parts[part]));
      require(written_[i].shares_link(planned_[i]) &&
                  rules_.are_equally_long(payload_, written_[i].is_send ? transfer.from : transfer.to),
              "has another message in the place of this one");
      const bool follows = i > 0 && planned_[i - 1].shares_link(planned_[i]);
      require(operation.previous == (follows ? planned_[i - 1].index : Plan::none),
              "does not keep this message in its turn on its link");
    }
  }

  /// Generated code has no other account of the operations than the shape.
  void check_shape() {
    require(!plan_.shape.empty() && plan_.shape.back().opcode == Opcode::end, "has a shape without an end");
    const auto end = static_cast<std::uint32_t>(plan_.shape.size() - 1);
    const auto label_of = [&](std::size_t i) {
      return i < plan_.operations.size() ? plan_.operations[i].label : end;
    };
    require(label_of(0) == 0, "has a shape that starts elsewhere than its operations");
    for (std::size_t i = 0; i < plan_.operations.size(); ++i) {
      const Plan::Operation& operation = plan_.operations[i];
      const Plan::Node& node = plan_.shape[operation.label];
      where_ = matched_[i].where;
      require(node.opcode == operation.opcode && node.form == operation.form &&
                  node.opens_step == (plan_.steps[operation.step].begin == i) &&
                  std::ranges::binary_search(node.successors, label_of(i + 1)),
              "has a shape that does not perform this operation");
    }
  }

  const Plan& plan_;
  const Schedule& optimized_;
  const BufferRules& rules_;
  const dsl::Location* where_;  ///< What a fault is reported at.
  std::vector<MatchedOperation> matched_;
  std::uint32_t steps_done_ = 0;
  std::uint32_t operations_done_ = 0;
  std::uint32_t traffic_done_ = 0;

  // Of the present step. They are members only to keep their memory.
  std::vector<MessageOnLink> written_;
  std::vector<MessageOnLink> planned_;
  Blocks payload_;
};

}  // namespace

std::vector<MatchedOperation> check_form(const Plan& plan, const Schedule& optimized,
                                         const BufferRules& rules, const dsl::Location& definition) {
  return FormCheck(plan, optimized, rules, definition).run();
}

}  // namespace tutti::compiler
