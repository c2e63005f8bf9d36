#include "compiler/expand/recorder.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "dsl/names.hpp"

namespace tutti::compiler::evaluation {
namespace {

constexpr Integer max_span = Integer{1} << 60;
constexpr Integer max_scratch_block = Integer{1} << 56;
constexpr Integer steps_per_transfer = 8;
constexpr Integer steps_per_run = 2;

void check_view_length(Integer blocks) {
  if (blocks > max_view_blocks) {
    fail(Code::limit, "a buffer or a transfer may have at most {} blocks, not {}", max_view_blocks, blocks);
  }
}

}  // namespace

void Recorder::check_preamble() const {
  if (span_ != 0) fail(Code::syntax, "`require` and `pieces` must run before any buffer is named or made");
}

void Recorder::set_pieces(const Value& count, const dsl::Location& where) {
  const Integer pieces = as_integer(count, "the number of pieces");
  if (pieces < 1) fail(Code::range, "there must be at least 1 piece, not {}", pieces);
  if (pieces > max_pieces) fail(Code::limit, "there may be at most {} pieces, not {}", max_pieces, pieces);
  schedule_.pieces = pieces;
  schedule_.pieces_where = &where;
}

void Recorder::check_exists(dsl::Op fixed_name) const {
  const std::string why = dsl::why_lacking(schedule_.kind, fixed_name);
  if (!why.empty()) throw EvaluationError(Code::name, why);
}

void Recorder::check_reduction() const {
  const dsl::KindTraits& kind = dsl::traits(schedule_.kind);
  if (!kind.reduces)
    fail(Code::type, "`{}` has no operator to `reduce` with; use `recv` or `copy`", kind.name);
}

void Recorder::fix_pieces() {
  if (span_ == 0) span_ = max_span - max_span % schedule_.pieces;
}

Integer Recorder::base(Buffer which) {
  fix_pieces();
  return span_ * static_cast<Integer>(which);
}

const Value& Recorder::buffer(Buffer which) {
  Value& view = buffers_.at(static_cast<std::size_t>(which));
  if (view.list) return view;
  check_exists(which == Buffer::input ? dsl::Op::input : dsl::Op::output);
  const dsl::KindTraits& kind = dsl::traits(schedule_.kind);
  const Integer rows = dsl::row_count(which == Buffer::input ? kind.input : kind.output, schedule_.size);
  check_view_length(rows * schedule_.pieces);
  view = view_value(list_of(holding_.budget(), {base(which), 1, rows * schedule_.pieces}));
  return view;
}

/// Unused scratch addresses `step` apart, the lowest of them with the given piece number.
Stride Recorder::fresh_blocks(Integer piece, Integer step, Integer count) {
  const Integer pieces = schedule_.pieces;
  const Integer unused = schedule_.scratch_blocks;
  const Integer lowest = unused + (piece - unused % pieces + pieces) % pieces;
  const Integer highest = lowest + std::abs(step) * (count - 1);
  if (highest > max_scratch_block) fail(Code::limit, "one rank makes too many blocks of scratch");
  schedule_.scratch_blocks = highest + 1;
  return {base(Buffer::scratch) + (step > 0 ? lowest : highest), step, count};
}

Value Recorder::scratch(const Value& count, std::string_view name, const dsl::Location& where) {
  const Integer blocks = as_integer(count, "the number of blocks");
  if (blocks < 0) fail(Code::range, "`{}` can't have {} blocks", name, blocks);
  check_view_length(blocks);
  ListPointer addresses = List::make(holding_.budget());
  if (blocks > 0) addresses->append(fresh_blocks(0, 1, blocks));
  return name_scratch(std::move(addresses), name, where);
}

Value Recorder::scratch_like(const Value& view, std::string_view name, const dsl::Location& where) {
  const List& model = as_view(view, "what follows `like`");
  check_view_length(model.length());
  const Integer pieces = schedule_.pieces;
  ListPointer addresses = List::make(holding_.budget());
  for (const Stride& stride : model.strides()) {
    const Integer step = stride.step % pieces == 0 ? pieces : stride.step % pieces;
    addresses->append(fresh_blocks((step > 0 ? stride.first : stride.last()) % pieces, step, stride.count));
  }
  return name_scratch(std::move(addresses), name, where);
}

Value Recorder::name_scratch(ListPointer addresses, std::string_view name, const dsl::Location& where) {
  fix_pieces();
  if (addresses->length() > 0) {
    holding_.make_room(schedule_.scratches);
    to_blocks(*addresses, schedule_.scratches.emplace_back(Scratch{name, &where}).blocks);
  }
  return view_value(std::move(addresses));
}

void Recorder::begin_step(const dsl::Location& where) {
  if (open_step_ != nullptr) {
    fail(Code::type, "a `step` can't stand inside another, and the one at {}:{} is still open",
         open_step_->source->name, open_step_->line);
  }
  open_step_ = &where;
}

void Recorder::end_step() {
  open_step_ = nullptr;
  ++step_;
}

void Recorder::begin_together() {
  holding_.make_room(togethers_);
  togethers_.push_back({step_, step_});
}

void Recorder::begin_pass() {
  Together& loop = togethers_.back();
  loop.end_step = std::max(loop.end_step, std::exchange(step_, loop.first_step));
}

void Recorder::end_together(Integer loops) {
  for (; loops > 0; --loops, togethers_.pop_back()) step_ = std::max(step_, togethers_.back().end_step);
}

Schedule Recorder::finish() {
  std::vector<Transfer>& transfers = schedule_.transfers;
  const auto is_earlier = [](const Transfer& a, const Transfer& b) { return a.step < b.step; };
  if (!std::is_sorted(transfers.begin(), transfers.end(), is_earlier))
    std::stable_sort(transfers.begin(), transfers.end(), is_earlier);
  std::uint32_t number = 0;
  std::uint32_t previous = transfers.empty() ? 0 : transfers.front().step;
  for (Transfer& transfer : transfers) {
    if (transfer.step != previous) ++number;
    previous = transfer.step;
    transfer.step = number;
  }
  return std::move(schedule_);
}

void Recorder::message(Action action, const List* view, int peer, const dsl::Location& where) {
  Transfer& transfer = add(action, peer, where);
  if (view == nullptr) return;
  to_blocks(*view, action == Action::send ? transfer.from : transfer.to);
  check_writable(transfer.to);
}

void Recorder::local(Action action, const Value& from, const Value& to, const dsl::Location& where) {
  const List& source = as_view(from, "the source of a transfer");
  const List& target = as_view(to, "the target of a transfer");
  if (source.length() == 0 && target.length() == 0) {
    empty_transfer();
    return;
  }
  Transfer& transfer = add(action, -1, where);
  to_blocks(source, transfer.from);
  to_blocks(target, transfer.to);
  check_writable(transfer.to);
  if (source.length() != target.length()) {
    fail(Code::mismatch, "the source has {}, but the target has {}", counted(source.length(), "block"),
         target.length());
  }
  check_pieces_agree(transfer);
}

void Recorder::to_blocks(const List& view, Blocks& blocks) {
  check_view_length(view.length());
  for (const Stride& stride : view.strides()) {
    const Integer length = stride.step == 1 ? stride.count : 1;
    for (Integer i = 0; i < stride.count; i += length) {
      holding_.budget().charge(steps_per_run);
      const Integer address = stride.at(i);
      const auto which = address < span_       ? Buffer::input
                         : address < 2 * span_ ? Buffer::output
                                               : Buffer::scratch;
      holding_.make_room(blocks);
      append(blocks, {address - base(which), static_cast<std::int32_t>(length), which});
    }
  }
}

void Recorder::check_writable(const Blocks& blocks) const {
  const bool is_source = schedule_.kind == dsl::Kind::bcast && schedule_.rank == schedule_.root;
  for (const Run& run : blocks) {
    if (run.buffer == Buffer::input) {
      fail(Code::type, "this writes input[{}], but `input` is read-only; work in `output` or in scratch",
           run.first);
    }
    if (run.buffer == Buffer::output && is_source) {
      fail(Code::type, "this writes output[{}] at the root, where a bcast's `output` is read-only",
           run.first);
    }
  }
}

/// Piece numbers that agree where two runs meet agree until one of them ends.
void Recorder::check_pieces_agree(const Transfer& transfer) const {
  auto from = transfer.from.begin();
  auto to = transfer.to.begin();
  for (Integer from_done = 0, to_done = 0; from != transfer.from.end();) {
    const Integer source = from->first + from_done;
    const Integer target = to->first + to_done;
    if ((source - target) % schedule_.pieces != 0) {
      fail(Code::mismatch,
           "{} is piece {}, but {} is piece {}; data moves only between blocks of one piece number",
           block_name(schedule_, from->buffer, source), source % schedule_.pieces,
           block_name(schedule_, to->buffer, target), target % schedule_.pieces);
    }
    const Integer common = std::min(from->count - from_done, to->count - to_done);
    from_done = (from_done + common) % from->count;
    to_done = (to_done + common) % to->count;
    if (from_done == 0) ++from;
    if (to_done == 0) ++to;
  }
}

Transfer& Recorder::add(Action action, int peer, const dsl::Location& where) {
  std::vector<Transfer>& transfers = schedule_.transfers;
  if (std::ssize(transfers) == max_transfers) {
    fail(Code::limit, "one rank may have at most {} transfers", max_transfers);
  }
  holding_.budget().charge(steps_per_transfer);
  holding_.make_room(transfers);
  Transfer& transfer = transfers.emplace_back();
  transfer.action = action;
  transfer.peer = peer;
  transfer.step = take_step();
  transfer.where = &where;
  return transfer;
}

}  // namespace tutti::compiler::evaluation
