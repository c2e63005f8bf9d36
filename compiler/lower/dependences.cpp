#include "compiler/lower/dependences.hpp"

#include <boost/container/small_vector.hpp>

#include "compiler/plan/interval_map.hpp"

namespace tutti::compiler {
namespace {

struct Access {
  std::uint32_t operation = Plan::none;
  std::int64_t shift = 0;  ///< A block's place in the operation's message, less its number.
};

struct History {
  Access writer;
  boost::container::small_vector<Access, 2> readers;  ///< Since that write.
};

class DependenceFinder {
 public:
  DependenceFinder(Plan& plan, const LengthClasses& lengths, std::pmr::memory_resource& memory)
      : plan_(plan), lengths_(lengths), blocks_(memory), found_(&memory) {}

  void add(std::uint32_t index) {
    Plan::Operation& operation = plan_.operations[index];
    found_.clear();
    std::int64_t position = 0;
    for (auto i = operation.parts.begin; i != operation.parts.end; ++i) {
      const Plan::Part& part = plan_.parts[i];
      const auto access = [&](Plan::Place place) { return Access{index, position - place.block}; };
      if (operation.opcode != Opcode::receive) read(part.source, part.blocks, access(part.source));
      if (part.form != Form::store) read(part.other, part.blocks, access(part.other));
      if (operation.opcode != Opcode::send) write(part.target, part.blocks, access(part.target));
      position += part.blocks;
    }
    operation.dependences.begin = static_cast<std::uint32_t>(plan_.dependences.size());
    for (const auto& [earlier, same_places] : found_) {
      plan_.operations[earlier].has_dependents = true;
      plan_.dependences.push_back({earlier, same_places && cut_alike(plan_.operations[earlier], operation)});
    }
    operation.dependences.end = static_cast<std::uint32_t>(plan_.dependences.size());
  }

 private:
  void conflict(Access earlier, Access access) {
    if (earlier.operation == Plan::none || earlier.operation == access.operation) return;
    found_.try_emplace(earlier.operation, true).first->second &= earlier.shift == access.shift;
  }

  void read(Plan::Place place, std::int64_t blocks, Access access) {
    blocks_.update(place, blocks, [&](Plan::Place, std::int64_t, History& history) {
      conflict(history.writer, access);
      history.readers.push_back(access);
    });
  }

  void write(Plan::Place place, std::int64_t blocks, Access access) {
    blocks_.update(place, blocks, [&](Plan::Place, std::int64_t, History& history) {
      conflict(history.writer, access);
      for (const Access reader : history.readers) conflict(reader, access);
      history.writer = access;
      history.readers.clear();
    });
  }

  /// Whether equal places in the two messages are also equal offsets in bytes.
  [[nodiscard]] bool cut_alike(const Plan::Operation& a, const Plan::Operation& b) const {
    if (a.parts.size() != b.parts.size()) return false;
    const auto measured = [](const Plan::Operation& operation, const Plan::Part& part) {
      return operation.opcode == Opcode::send ? part.source : part.target;
    };
    for (std::uint32_t i = 0; i < a.parts.size(); ++i) {
      const Plan::Part& x = plan_.parts[a.parts.begin + i];
      const Plan::Part& y = plan_.parts[b.parts.begin + i];
      if (x.blocks != y.blocks || !lengths_.are_equally_long(measured(a, x), measured(b, y))) return false;
    }
    return true;
  }

  Plan& plan_;
  const LengthClasses& lengths_;
  IntervalMap<History> blocks_;
  std::pmr::map<std::uint32_t, bool>
      found_;  ///< By earlier operation: whether all conflicts are at equal places.
};

bool overlap(Plan::Place a, std::int64_t a_blocks, Plan::Place b, std::int64_t b_blocks) {
  return a.buffer == b.buffer && a.block < b.block + b_blocks && b.block < a.block + a_blocks;
}

/// Most steps are one operation, or a send and a receive of one part each, and need no search.
bool is_plainly_independent(const Plan& plan, Plan::Range step) {
  if (step.size() != 2) return step.size() < 2;
  const Plan::Operation& first = plan.operations[step.begin];
  const Plan::Operation& second = plan.operations[step.begin + 1];
  if (first.opcode != Opcode::send || first.parts.size() != 1 || second.parts.size() != 1) return false;
  const Plan::Part& sent = plan.parts[first.parts.begin];
  const Plan::Part& written = plan.parts[second.parts.begin];
  return second.opcode == Opcode::send || !overlap(sent.source, sent.blocks, written.target, written.blocks);
}

}  // namespace

void add_dependences(Plan& plan, const LengthClasses& lengths, std::pmr::memory_resource& memory) {
  if (is_plainly_independent(plan, plan.steps.back())) return;
  DependenceFinder finder(plan, lengths, memory);
  for (auto i = plan.steps.back().begin; i != plan.steps.back().end; ++i) finder.add(i);
}

}  // namespace tutti::compiler
