#include "compiler/import/translate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>

#include "compiler/import/memory.hpp"

namespace tutti::msccl {
namespace {

using Action = Transfer::Action;

/// A message from the moment at which its sender has the data.
struct PostedSend {
  std::vector<Block> blocks;
  Time posted;
  int round = 0;                    ///< Known once its receiver has come to it.
  std::optional<Time> overwritten;  ///< When the sender first writes one of its blocks again.
};

class Translator {
 public:
  Translator(const Algorithm& algorithm, const Order& order, bool in_place)
      : algorithm_(algorithm),
        order_(order),
        in_place_(in_place),
        parts_(algorithm.gpus.size()),
        senders_of_(algorithm.gpus.size()),
        free_from_(algorithm.steps.size()) {
    for (int gpu = 0; gpu < algorithm.size(); ++gpu) memories_.emplace_back(algorithm, gpu, in_place);
  }

  std::vector<RankPart> run() {
    for (const int step : order_.sequence()) translate_step(step);
    for (auto& [step, message] : messages_) add_send(step, message);
    const int end = free_from_.empty() ? 0 : std::ranges::max(free_from_) + 1;
    for (int gpu = 0; gpu < algorithm_.size(); ++gpu) {
      RankPart& part = parts_[gpu];
      for (Transfer& copy : memories_[gpu].final_copies(end)) part.transfers.push_back(std::move(copy));
      // Sends stand first in their step, as in a schedule that is written by hand.
      std::ranges::stable_sort(part.transfers, {}, [](const Transfer& transfer) {
        const Time& time = transfer.time;
        return std::tuple{time.round, time.is_message, time.is_message && transfer.action != Action::send,
                          time.turn};
      });
      part.scratch_blocks = memories_[gpu].scratch_blocks();
    }
    return std::move(parts_);
  }

 private:
  void translate_step(int index) {
    const Step& step = algorithm_.steps[index];
    const Order::Causes& causes = order_.causes_of(index);
    gpu_ = algorithm_.block_of(index).gpu;
    int round = 0;
    for (const int cause : {causes.previous, causes.dependency}) {
      if (cause != nobody) round = std::max(round, free_from_[cause]);
    }
    refuse_overlap(step);
    std::vector<Block> value;
    if (step.type->reads_source) value = memories_[gpu_].read(step, step.source);
    if (step.type->receives) {
      PostedSend& message = messages_.at(causes.sender);
      message.round = round = std::max(round, message.posted.round);
      value = receive(step, message, value);
      ++round;
    } else if (step.type->writes_target) {
      work_locally(step, value, round);
    }
    if (step.type->sends) post(index, std::move(value), round);
    free_from_[index] = round;
  }

  /// `own` is what the message is combined with, if anything. Returns the blocks that hold the outcome.
  std::vector<Block> receive(const Step& step, const PostedSend& message, const std::vector<Block>& own) {
    Memory& memory = memories_[gpu_];
    if (step.type->combines) refuse_different_pieces(step, own, message.blocks);
    std::vector<Block> target =
        step.type->writes_target ? memory.write(step, message.blocks) : memory.fresh_like(message.blocks);
    if (step.type->combines) copy(step, own, target, message.round);
    add({.action = step.type->combines ? Action::reduce_message : Action::receive,
         .time = {message.round, true, message.posted.turn},
         .peer = algorithm_.blocks[step.block].receives_from,
         .to = target,
         .place = step.place});
    return target;
  }

  void work_locally(const Step& step, const std::vector<Block>& source, int round) {
    Memory& memory = memories_[gpu_];
    if (!step.type->combines) {
      // A copy onto itself is no write, and may run beside steps that read those chunks.
      if (memory_of(step.source) != memory_of(step.target))
        copy(step, source, memory.write(step, source), round);
      return;
    }
    const std::vector<Block> own = memory.read(step, step.target);
    refuse_different_pieces(step, own, source);
    const std::vector<Block> target = memory.write(step, own);
    copy(step, own, target, round);
    add({.action = Action::reduce,
         .time = local_time(round),
         .from = source,
         .to = target,
         .place = step.place});
  }

  /// Leaves out the blocks that are already in place.
  void copy(const Step& step, const std::vector<Block>& from, const std::vector<Block>& to, int round) {
    Transfer transfer{.action = Action::copy, .time = local_time(round), .place = step.place};
    for (std::size_t i = 0; i < from.size(); ++i) {
      if (from[i] == to[i]) continue;
      transfer.from.push_back(from[i]);
      transfer.to.push_back(to[i]);
    }
    if (!transfer.to.empty()) add(std::move(transfer));
  }

  void add(Transfer transfer) {
    for (const Block block : transfer.to) {
      const auto senders = senders_of_[gpu_].extract(block);
      if (senders.empty()) continue;
      for (PostedSend* message : senders.mapped())
        message->overwritten = std::min(transfer.time, message->overwritten.value_or(transfer.time));
    }
    parts_[gpu_].transfers.push_back(std::move(transfer));
  }

  void post(int step, std::vector<Block> blocks, int round) {
    PostedSend& message = messages_[step] = {.blocks = std::move(blocks), .posted = local_time(round)};
    for (const Block block : message.blocks) senders_of_[gpu_][block].push_back(&message);
  }

  void add_send(int step, PostedSend& message) {
    const ThreadBlock& block = algorithm_.block_of(step);
    const Place& place = algorithm_.steps[step].place;
    std::vector<Transfer>& transfers = parts_[block.gpu].transfers;
    // An arrival in the same round does no harm, since a step's reads see the state from before it.
    if (message.overwritten && *message.overwritten < Time{message.round, true}) {
      std::vector<Block> kept = memories_[block.gpu].fresh_like(message.blocks);
      transfers.push_back({.action = Action::copy,
                           .time = message.posted,
                           .from = message.blocks,
                           .to = kept,
                           .place = place});
      message.blocks = std::move(kept);
    }
    transfers.push_back({.action = Action::send,
                         .time = {message.round, true, message.posted.turn},
                         .peer = block.sends_to,
                         .from = message.blocks,
                         .place = place});
  }

  /// A GPU's threads would read some of the chunks after others have written them.
  void refuse_overlap(const Step& step) const {
    if (!step.type->reads_source || !step.type->writes_target) return;
    const Chunk source = memory_of(step.source);
    const Chunk target = memory_of(step.target);
    if (source.buffer == target.buffer && source != target &&
        std::abs(source.index - target.index) < step.count)
      fail(dsl::Code::race, step.place, "this step's source and destination overlap in part");
  }

  void refuse_different_pieces(const Step& step, const std::vector<Block>& own,
                               const std::vector<Block>& other) const {
    const Memory& memory = memories_[gpu_];
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (memory.piece_of(own[i]) == memory.piece_of(other[i])) continue;
      fail(dsl::Code::mismatch, step.place,
           fmt::format("this step combines chunk {} of a rank's row with chunk {}", memory.piece_of(own[i]),
                       memory.piece_of(other[i])));
    }
  }

  [[nodiscard]] Chunk memory_of(Chunk chunk) const { return algorithm_.memory_of(chunk, gpu_, in_place_); }
  Time local_time(int round) { return {round, false, ++turns_}; }

  const Algorithm& algorithm_;
  const Order& order_;
  bool in_place_;
  std::deque<Memory> memories_;
  std::vector<RankPart> parts_;
  std::map<int, PostedSend> messages_;  ///< By the step that sends each.
  /// For each GPU and block, the messages that were posted from it since it was last written.
  std::vector<std::map<Block, std::vector<PostedSend*>>> senders_of_;
  std::vector<int> free_from_;  ///< For each step, the first round that what follows it can use.
  int gpu_ = 0;                 ///< Of the step that is being translated.
  int turns_ = 0;
};

}  // namespace

std::vector<RankPart> translate(const Algorithm& algorithm, const Order& order, bool in_place) {
  return Translator(algorithm, order, in_place).run();
}

}  // namespace tutti::msccl
