// Finds races with vector clocks. A race must be refused here: the translation picks one order of the steps,
// so the verifier would prove that order and no other.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "compiler/import/order.hpp"

namespace tutti::msccl {
namespace {

/// The clocks' entries that may be computed in all. It takes a few seconds.
constexpr std::int64_t work_limit = 2'000'000'000;

struct Race {
  int earlier = nobody;
  int later = nobody;
  Chunk chunk;
};

class RaceFinder {
 public:
  RaceFinder(const Algorithm& algorithm, const Order& order, bool in_place)
      : algorithm_(algorithm),
        order_(order),
        in_place_(in_place),
        clock_of_(algorithm.steps.size(), nobody) {}

  /// Knows of no other ways in which one step leads to another than those among `steps`, which are in order.
  std::optional<Race> first_race(int gpu, const std::vector<int>& steps) {
    width_ = algorithm_.gpus[gpu].blocks.size();
    work_ += static_cast<std::int64_t>(steps.size() * width_);
    if (work_ > work_limit)
      fail(dsl::Code::limit, algorithm_.gpus[gpu].place,
           "the algorithm is too large to be checked for races");
    clocks_.assign(steps.size() * width_, nobody);
    uses_.clear();
    std::optional<Race> race;
    for (std::size_t place = 0; place < steps.size() && !race; ++place) {
      const int step = steps[place];
      clock_of_[step] = static_cast<int>(place);
      for (const int cause : order_.causes_of(step).all()) merge_clock(step, cause);
      if (algorithm_.block_of(step).gpu != gpu) continue;
      clock(step)[algorithm_.block_of(step).id] = step;
      race = record_uses(step, gpu);
    }
    for (const int step : steps) clock_of_[step] = nobody;
    return race;
  }

 private:
  struct Uses {
    int writer = nobody;
    std::vector<int> readers;  ///< Since that write.
  };

  /// For each thread block of the GPU, its last step that is sure to have ended when this one has.
  int* clock(int step) { return clocks_.data() + static_cast<std::size_t>(clock_of_[step]) * width_; }

  void merge_clock(int step, int cause) {
    if (cause == nobody || clock_of_[cause] == nobody) return;
    std::transform(clock(step), clock(step) + width_, clock(cause), clock(step),
                   [](int own, int inherited) { return std::max(own, inherited); });
  }

  std::optional<Race> record_uses(int index, int gpu) {
    const Step& step = algorithm_.steps[index];
    const auto is_unordered = [&](int other) {
      return other != nobody && clock(index)[algorithm_.block_of(other).id] < other;
    };
    const Chunk source = algorithm_.memory_of(step.source, gpu, in_place_);
    const Chunk target = algorithm_.memory_of(step.target, gpu, in_place_);
    // Copying chunks onto themselves, as an in-place call may, changes nothing.
    if (step.type->name == "cpy" && source == target) return std::nullopt;
    for (int i = 0; step.type->reads_source && i < step.count; ++i) {
      Uses& uses = uses_[source + i];
      if (is_unordered(uses.writer)) return Race{uses.writer, index, step.source + i};
      uses.readers.push_back(index);
    }
    for (int i = 0; step.type->writes_target && i < step.count; ++i) {
      Uses& uses = uses_[target + i];
      uses.readers.push_back(uses.writer);
      const auto other = std::ranges::find_if(uses.readers, is_unordered);
      if (other != uses.readers.end()) return Race{*other, index, step.target + i};
      uses = {.writer = index};
    }
    return std::nullopt;
  }

  const Algorithm& algorithm_;
  const Order& order_;
  bool in_place_;
  std::size_t width_ = 0;
  std::vector<int> clock_of_;  ///< For each step, which of the clocks is its own.
  std::vector<int> clocks_;
  std::map<Chunk, Uses> uses_;
  std::int64_t work_ = 0;
};

}  // namespace

void check_races(const Algorithm& algorithm, const Order& order, bool in_place) {
  std::vector<std::vector<int>> own_steps(algorithm.gpus.size());
  for (const int step : order.sequence()) own_steps[algorithm.block_of(step).gpu].push_back(step);
  RaceFinder finder(algorithm, order, in_place);
  for (int gpu = 0; gpu < algorithm.size(); ++gpu) {
    // A GPU's own dependencies usually settle it. If not, a chain of messages through other GPUs still may.
    if (!finder.first_race(gpu, own_steps[gpu])) continue;
    const std::optional<Race> race = finder.first_race(gpu, order.sequence());
    if (!race) continue;
    fail(dsl::Code::race, algorithm.steps[race->later].place,
         fmt::format("this step and another use {} of gpu {}{}, one of them writes it, and neither waits for "
                     "the other",
                     to_text(race->chunk), gpu, in_place ? " in an in-place call" : ""),
         {remark_at(algorithm.steps[race->earlier].place, "this is the other step")});
  }
}

}  // namespace tutti::msccl
