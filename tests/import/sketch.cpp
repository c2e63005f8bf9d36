#include "tests/import/sketch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <tuple>

namespace tutti::testing {
namespace {

/// The ranks and chunks of the inputs that have gone into a chunk. Nothing adds up to what was never written.
using Value = std::multiset<std::pair<int, int>>;
using Values = std::vector<Value>;
const Value unwritten{{-1, -1}};

class Simulation {
 public:
  explicit Simulation(const Sketch& sketch) : sketch_(sketch), size_(static_cast<int>(sketch.gpus.size())) {
    for (int gpu = 0; gpu < size_; ++gpu) {
      for (int chunk = 0; chunk < sketch.chunks; ++chunk) at(gpu, 'i', chunk) = {{gpu, chunk}};
      for (int block = 0; block < std::ssize(sketch.gpus[gpu]); ++block) blocks_.emplace_back(gpu, block);
    }
  }

  bool run(std::mt19937& random) {
    const auto advances = [&](const std::pair<int, int>& block) {
      return advance(block.first, block.second);
    };
    do std::ranges::shuffle(blocks_, random);
    while (!broken_ && std::ranges::any_of(blocks_, advances));
    const auto has_ended = [&](const std::pair<int, int>& block) {
      return done_[block] == std::ssize(sketch_.gpus[block.first][block.second].steps);
    };
    const auto is_empty = [](const auto& connection) { return connection.second.empty(); };
    return !broken_ && std::ranges::all_of(blocks_, has_ended) &&
           std::ranges::all_of(connections_, is_empty) && results_are_right();
  }

 private:
  Value& at(int gpu, char buffer, int chunk) {
    broken_ |= chunk < 0 || chunk >= (buffer == 's' ? sketch_.scratch_chunks : sketch_.chunks);
    return memory_.try_emplace({gpu, sketch_.in_place && buffer == 'i' ? 'o' : buffer, chunk}, unwritten)
        .first->second;
  }

  void add(Values& sums, int gpu, char buffer, int first) {
    for (int i = 0; i < std::ssize(sums); ++i) sums[i].merge(Value{at(gpu, buffer, first + i)});
  }

  bool advance(int gpu, int id) {
    const SketchBlock& block = sketch_.gpus[gpu][id];
    int& done = done_[{gpu, id}];
    if (done == std::ssize(block.steps)) return false;
    const SketchStep& step = block.steps[done];
    const auto is = [&](std::initializer_list<std::string_view> types) {
      return std::ranges::count(types, step.type) != 0;
    };
    if (step.awaited_block != -1 && announced_[{gpu, step.awaited_block}] <= step.awaited_step) return false;
    Values values(step.count);
    if (is({"r", "rcs", "rrc", "rrs", "rrcs"})) {
      std::deque<Values>& arrivals = connections_[{block.receives_from, gpu, block.channel}];
      if (arrivals.empty()) return false;
      broken_ |= arrivals.front().size() != values.size();
      values = arrivals.front();
      arrivals.pop_front();
    }
    if (is({"s", "rrc", "rrs", "rrcs", "cpy", "re"})) add(values, gpu, step.source_buffer, step.source);
    if (is({"re"})) add(values, gpu, step.target_buffer, step.target);
    if (!is({"s", "rrs", "nop"})) {
      for (int i = 0; i < std::ssize(values); ++i) at(gpu, step.target_buffer, step.target + i) = values[i];
    }
    if (is({"s", "rcs", "rrs", "rrcs"})) connections_[{gpu, block.sends_to, block.channel}].push_back(values);
    ++done;
    if (step.announces) announced_[{gpu, id}] = done;
    return true;
  }

  bool results_are_right() {
    const int pieces = sketch_.chunks / size_;
    for (int gpu = 0; gpu < size_; ++gpu) {
      for (int chunk = 0; chunk < sketch_.chunks; ++chunk) {
        Value right;
        if (sketch_.collective == "alltoall") right.emplace(chunk / pieces, gpu * pieces + chunk % pieces);
        for (int rank = 0; rank < size_ && sketch_.collective == "allreduce"; ++rank)
          right.emplace(rank, chunk);
        if (at(gpu, 'o', chunk) != right) return false;
      }
    }
    return true;
  }

  const Sketch& sketch_;
  int size_;
  bool broken_ = false;
  std::vector<std::pair<int, int>> blocks_;
  std::map<std::pair<int, int>, int> done_;
  std::map<std::pair<int, int>, int> announced_;
  std::map<std::tuple<int, char, int>, Value> memory_;
  std::map<std::tuple<int, int, int>, std::deque<Values>> connections_;
};

}  // namespace

std::string Sketch::xml() const {
  std::string text =
      fmt::format(R"(<algo name="sketch" ngpus="{}" coll="{}" nchunksperloop="{}" inplace="{:d}">)"
                  "\n",
                  gpus.size(), collective, chunks, in_place);
  for (std::size_t gpu = 0; gpu < gpus.size(); ++gpu) {
    text += fmt::format(R"(<gpu id="{0}" i_chunks="{1}" o_chunks="{1}" s_chunks="{2}">)"
                        "\n",
                        gpu, chunks, scratch_chunks);
    for (int id = 0; const SketchBlock& block : gpus[gpu]) {
      text += fmt::format(R"(<tb id="{}" send="{}" recv="{}" chan="{}">)"
                          "\n",
                          id++, block.sends_to, block.receives_from, block.channel);
      for (int position = 0; const SketchStep& step : block.steps) {
        text +=
            fmt::format(R"(<step s="{}" type="{}" srcbuf="{}" srcoff="{}" dstbuf="{}" dstoff="{}" cnt="{}")"
                        R"( depid="{}" deps="{}" hasdep="{:d}"/>)"
                        "\n",
                        position++, step.type, step.source_buffer, step.source, step.target_buffer,
                        step.target, step.count, step.awaited_block, step.awaited_step, step.announces);
      }
      text += "</tb>\n";
    }
    text += "</gpu>\n";
  }
  return text + "</algo>\n";
}

bool Sketch::runs_right(std::mt19937& random) const { return Simulation(*this).run(random); }

Sketch ring_allreduce(int size, int channels, bool in_place) {
  Sketch sketch{"allreduce", size * channels, 0, in_place};
  for (int gpu = 0; gpu < size; ++gpu) {
    std::vector<SketchBlock>& blocks = sketch.gpus.emplace_back();
    for (int channel = 0; channel < channels; ++channel) {
      SketchBlock& block =
          blocks.emplace_back(SketchBlock{(gpu + 1) % size, (gpu + size - 1) % size, channel});
      for (int i = 0; i < 2 * size - 1; ++i) {
        const char* type = i == 0             ? "s"
                           : i < size - 1     ? "rrs"
                           : i == size - 1    ? "rrcs"
                           : i < 2 * size - 2 ? "rcs"
                                              : "r";
        const int chunk = channel * size + (gpu + 2 * size - i) % size;
        block.steps.push_back({type, 'i', chunk, 'o', chunk});
      }
    }
  }
  return sketch;
}

Sketch all_pairs_allreduce(int size) {
  Sketch sketch{"allreduce", size, size, true};
  for (int gpu = 0; gpu < size; ++gpu) {
    std::vector<SketchBlock>& blocks = sketch.gpus.emplace_back(1);
    for (int peer = 0; peer < size; ++peer) {
      if (peer == gpu) continue;
      const auto id = static_cast<int>(blocks.size());
      blocks[0].steps.push_back({"re", 's', peer, 'i', gpu, 1, id, 1, id == size - 1});
      blocks.push_back({peer,
                        peer,
                        0,
                        {{"s", 'i', peer},
                         {.type = "r", .target_buffer = 's', .target = peer, .announces = true},
                         {.type = "s", .source = gpu, .awaited_block = 0, .awaited_step = size - 2},
                         {.type = "r", .target_buffer = 'i', .target = peer}}});
    }
  }
  return sketch;
}

Sketch staged_alltoall(int size) {
  Sketch sketch{"alltoall", 2 * size, 2 * size + 1, true};
  for (int gpu = 0; gpu < size; ++gpu) {
    std::vector<SketchBlock>& blocks = sketch.gpus.emplace_back();
    for (int peer = 0; peer < size; ++peer) {
      if (peer == gpu) continue;
      const int row = 2 * peer;
      blocks.push_back({peer,
                        peer,
                        0,
                        {{"s", 'i', row, 'o', -1, 2},
                         {"r", 'i', -1, 's', row + 1, 2},
                         {"cpy", 's', row + 1, 'o', row, 2}}});
    }
  }
  return sketch;
}

}  // namespace tutti::testing
