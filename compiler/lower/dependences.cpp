#include "compiler/lower/dependences.hpp"

#include "compiler/lower/interval_map.hpp"

namespace tutti::compiler {
namespace {

struct Access {
  std::uint32_t operation = Plan::none;
  std::int64_t shift = 0;  ///< A block's place in the operation's message, less its number.
};

struct History {
  Access writer;
  std::vector<Access> readers;  ///< Since that write.
};

class DependenceFinder {
 public:
  DependenceFinder(Plan& plan, const LengthClasses& lengths) : plan_(plan), lengths_(lengths) {}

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
      history = {access, {}};
    });
  }

  /// Whether equal places in the two messages are also equal offsets in bytes.
  [[nodiscard]] bool cut_alike(const Plan::Operation& a, const Plan::Operation& b) const {
    if (a.parts.size() != b.parts.size()) return false;
    const auto length_class = [&](const Plan::Operation& operation, const Plan::Part& part) {
      return lengths_.of(operation.opcode == Opcode::send ? part.source : part.target);
    };
    for (std::uint32_t i = 0; i < a.parts.size(); ++i) {
      const Plan::Part& x = plan_.parts[a.parts.begin + i];
      const Plan::Part& y = plan_.parts[b.parts.begin + i];
      if (x.blocks != y.blocks || length_class(a, x) != length_class(b, y)) return false;
    }
    return true;
  }

  Plan& plan_;
  const LengthClasses& lengths_;
  IntervalMap<History> blocks_;
  std::map<std::uint32_t, bool> found_;
};

}  // namespace

void add_dependences(Plan& plan, const LengthClasses& lengths) {
  DependenceFinder finder(plan, lengths);
  for (auto i = plan.steps.back().begin; i != plan.steps.back().end; ++i) finder.add(i);
}

}  // namespace tutti::compiler
