#include "compiler/plan/program.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <set>
#include <tuple>
#include <tutti/error.hpp>

#include "compiler/base/process_mutex.hpp"
#include "compiler/plan/routes.hpp"

namespace tutti::compiler {
namespace {

/// Receives are seldom shortened, so one serves all programs.
ProcessMutex shortening_mutex;

__extension__ using Wide = __int128;

/// A local operation up to this long is written out. A longer one is streamed, to overlap the step's
/// messages.
constexpr std::uint64_t short_local_bytes = 16 << 10;

[[noreturn]] void refuse_length() {
  throw Error(Cause::argument,
              fmt::format("a buffer of this call is longer than the limit of {} bytes", Program::max_bytes));
}

std::int64_t within_limit(Wide amount) {
  if (amount > Wide{Program::max_bytes} || amount < -Wide{Program::max_bytes}) refuse_length();
  return static_cast<std::int64_t>(amount);
}

std::int64_t in_bytes(std::int64_t elements, std::size_t element_bytes) {
  constexpr auto limit = static_cast<std::int64_t>(Program::max_bytes);
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(elements, static_cast<std::int64_t>(element_bytes), &bytes) || bytes > limit ||
      bytes < -limit)
    refuse_length();
  return bytes;
}

/// The element at which a block starts or, with `past`, ends.
std::int64_t edge_of(const Layout& layout, std::int64_t pieces, Plan::Place place, bool past) {
  const std::int64_t row = pieces == 1 ? place.block : place.block / pieces;
  Wide start = Wide{row} * layout.count;
  std::uint64_t count = layout.count;
  if (const auto& rows = layout.rows[place.buffer]; !rows.empty()) {
    const std::int64_t laps = row < std::ssize(rows) ? 0 : row / std::ssize(rows);
    const Layout::Row& own = rows[static_cast<std::size_t>(row - laps * std::ssize(rows))];
    start = Wide{laps} * (Wide{rows.back().offset} + rows.back().count) + own.offset;
    count = own.count;
  }
  if (pieces == 1) return within_limit(start + (past ? count : 0));
  const auto piece = static_cast<std::uint64_t>(place.block % pieces + (past ? 1 : 0));
  const auto cuts = static_cast<std::uint64_t>(pieces);
  return within_limit(start + Wide{piece} * (count / cuts) + std::min(piece, count % cuts));
}

/// In elements.
struct Run {
  std::int64_t start;
  std::int64_t length;
};

/// Every call with a new count comes here, and mostly for one whole row.
[[gnu::always_inline]] inline Run run_of(const Layout& layout, std::int64_t pieces, Plan::Place first,
                                         std::int64_t blocks) {
  if (pieces == 1 && blocks == 1) {
    const std::vector<Layout::Row>& rows = layout.rows[first.buffer];
    if (first.block < std::ssize(rows))
      return {rows[first.block].offset, static_cast<std::int64_t>(rows[first.block].count)};
    if (rows.empty()) return {within_limit(Wide{first.block} * layout.count), within_limit(layout.count)};
  }
  const std::int64_t start = edge_of(layout, pieces, first, false);
  return {start, edge_of(layout, pieces, {first.buffer, first.block + blocks - 1}, true) - start};
}

std::uint64_t whole_lines(std::uint64_t bytes) { return (bytes + 63) / 64 * 64; }

}  // namespace

std::string_view name_of(Engine engine) {
  constexpr std::array names{"interpreter", "jit", "aot"};
  return names[static_cast<std::size_t>(engine)];
}

Program::Program(std::shared_ptr<const Plan> plan, const Layout& layout, Reduction reduction,
                 Signature signature)
    : signature_(std::move(signature)),
      operations_(plan->operations.size() + 1),
      reduction_(std::move(reduction)),
      plan_(std::move(plan)),
      element_bytes_(layout.element_bytes),
      parts_(plan_->parts.size()),
      streaming_(plan_->operations.size()) {
  for (std::size_t i = 0; i < plan_->operations.size(); ++i) {
    const Plan::Operation& operation = plan_->operations[i];
    operations_[i].label = operation.label;
    operations_[i].parts = parts_.data() + operation.parts.begin;
    operations_[i].part_count = operation.parts.size();
  }
  operations_.back().label = static_cast<std::uint32_t>(plan_->shape.size() - 1);
  for (const Plan::Range step : plan_->steps) {
    widest_step_ = std::max<std::size_t>(widest_step_, step.size());
    find_twins(step);
  }
  if (layout.skips_idle_peers) find_row_moves();
  bind_lengths(layout);
}

void Program::find_row_moves() {
  if (plan_->pieces != 1 || plan_->scratch_blocks != 0 || !plan_->dependences.empty() || !twins_.empty())
    return;
  for (const Plan::Operation& operation : plan_->operations) {
    if (operation.parts.size() != 1) return row_moves_.clear();
    const Plan::Part& part = plan_->parts[operation.parts.begin];
    const std::int64_t row = operation.link == Plan::none ? part.target.block : plan_->peers[operation.link];
    const bool reads_row =
        operation.opcode == Opcode::receive || part.source == Plan::Place{engine::input_buffer, row};
    const bool writes_row =
        operation.opcode == Opcode::send || part.target == Plan::Place{engine::output_buffer, row};
    if (part.blocks != 1 || !reads_row || !writes_row) return row_moves_.clear();
    row_moves_.push_back({static_cast<std::uint32_t>(row), operation.opcode, short_local_bytes});
  }
}

bool Program::move_rows(RowArrays input, RowArrays output, std::size_t element_bytes) {
  if (row_moves_.empty() || !attached() || has_long_step_ || on_attach_) return false;
  engine::Operation* bound = operations_.data();
  for (const RowMove& move : row_moves_) {
    const std::uint64_t sent = input.counts[move.row] * element_bytes;
    const std::uint64_t received = output.counts[move.row] * element_bytes;
    const std::uint64_t bytes = move.opcode == Opcode::send ? sent : received;
    const bool is_idle = move.opcode != Opcode::local && (sent | received) == 0;
    if (bytes > move.short_bytes || is_idle != bound->skipped) return false;
    const auto unit = static_cast<std::int64_t>(bytes == 0 ? 0 : element_bytes);
    const std::int64_t source = move.opcode == Opcode::receive ? 0 : input.offsets[move.row] * unit;
    const std::int64_t target = move.opcode == Opcode::send ? 0 : output.offsets[move.row] * unit;
    for (engine::Part* part : {&bound->part, parts_.data() + (bound->parts - parts_.data())}) {
      part->bytes = part->elements = bytes;
      part->source = source;
      part->target = target;
    }
    bound->tag += (bytes - bound->bytes) << engine::tag_shift;
    bound->bytes = bytes;
    ++bound;
  }
  return true;
}

void Program::find_twins(Plan::Range step) {
  if (step.size() < 2 || plan_->operations[step.begin + 1].opcode != Opcode::send) return;
  using Source = std::vector<std::tuple<std::uint8_t, std::int64_t, std::int64_t>>;
  std::map<Source, std::vector<std::uint32_t>> sends;
  for (auto i = step.begin; i != step.end && plan_->operations[i].opcode == Opcode::send; ++i) {
    Source source;
    for (auto p = plan_->operations[i].parts.begin; p != plan_->operations[i].parts.end; ++p)
      source.emplace_back(plan_->parts[p].source.buffer, plan_->parts[p].source.block,
                          plan_->parts[p].blocks);
    sends[std::move(source)].push_back(i);
  }
  constexpr std::size_t most = std::numeric_limits<std::uint16_t>::max();
  std::uint16_t place = 0;
  for (auto& [source, twins] : sends) {
    // Two sends on one link follow each other, so they can't go through a long copy side by side.
    std::set<std::uint32_t> links;
    std::erase_if(twins,
                  [&](std::uint32_t send) { return !links.insert(plan_->operations[send].link).second; });
    if (twins.size() >= 2 && twins.size() <= most && place != most)
      twins_.push_back({std::move(twins), place++});
  }
}

void Program::rebind(const Layout& layout, const Signature& signature) {
  attached_.store(false, std::memory_order_relaxed);
  signature_ = signature;
  bind_lengths(layout);
}

void Program::bind_lengths(const Layout& layout) {
  const std::uint64_t hash = signature_.hash();
  for (std::size_t i = 0; i < plan_->operations.size(); ++i) bind_operation(i, layout, hash);
  skips_idle_peers_ = layout.skips_idle_peers;
  if (skips_idle_peers_) skip_idle_peers();
  if (reduction_.divider != nullptr && plan_->operands > 1) elements_to_divide_ = layout.count;
  scratch_bytes_ = 0;
  if (plan_->scratch_blocks != 0) {
    const Plan::Place last{engine::scratch_buffer, plan_->scratch_blocks - 1};
    scratch_bytes_ = in_bytes(edge_of(layout, plan_->pieces, last, true), element_bytes_);
  }
  reserve_spills();
}

void Program::bind_operation(std::size_t index, const Layout& layout, std::uint64_t hash) {
  const Plan::Operation& operation = plan_->operations[index];
  const auto start_of = [&](Plan::Place place) { return run_of(layout, plan_->pieces, place, 1).start; };
  const bool sends = operation.opcode == Opcode::send;
  engine::Operation& bound = operations_[index];
  bound.bytes = 0;
  for (auto i = operation.parts.begin; i != operation.parts.end; ++i) {
    const Plan::Part& planned = plan_->parts[i];
    const auto [start, elements] =
        run_of(layout, plan_->pieces, sends ? planned.source : planned.target, planned.blocks);
    engine::Part& part = parts_[i];
    part = {.bytes = static_cast<std::uint64_t>(in_bytes(elements, element_bytes_)),
            .elements = static_cast<std::uint64_t>(elements),
            .position = bound.bytes,
            .target_buffer = planned.target.buffer,
            .source_buffer = planned.source.buffer,
            .other_buffer = planned.other.buffer,
            .form = planned.form};
    bound.bytes = static_cast<std::uint64_t>(within_limit(Wide{bound.bytes} + part.bytes));
    // An empty part may lie in a buffer that the caller passed as null, so it gets no offsets.
    if (elements == 0) continue;
    (sends ? part.source : part.target) = in_bytes(start, element_bytes_);
    if (operation.opcode == Opcode::local) part.source = in_bytes(start_of(planned.source), element_bytes_);
    if (!sends && planned.form != Form::store) part.other = in_bytes(start_of(planned.other), element_bytes_);
  }
  if (bound.part_count != 0) bound.part = *bound.parts;
  bound.tag = (hash + bound.bytes) << engine::tag_shift;
}

void Program::skip_idle_peers() {
  const auto is_empty = [](const engine::Operation& operation) { return operation.bytes == 0; };
  const bool skipped_none = active_peers_.size() == plan_->peers.size();
  if (skipped_none && std::none_of(operations_.begin(), operations_.end() - 1, is_empty)) return;
  link_is_active_.assign(plan_->peers.size(), 0);
  for (std::size_t i = 0; i < plan_->operations.size(); ++i) {
    const std::uint32_t link = plan_->operations[i].link;
    if (link != Plan::none && operations_[i].bytes != 0) link_is_active_[link] = 1;
  }
  for (std::size_t i = 0; i < plan_->operations.size(); ++i) {
    const std::uint32_t link = plan_->operations[i].link;
    operations_[i].skipped = link != Plan::none && link_is_active_[link] == 0;
  }
  active_peers_.clear();
  active_peers_.reserve(plan_->peers.size());
  for (std::size_t link = 0; link < plan_->peers.size(); ++link) {
    if (link_is_active_[link] != 0) active_peers_.push_back(plan_->peers[link]);
  }
}

void Program::reserve_spills() {
  const std::uint64_t start = whole_lines(scratch_bytes_);
  const bool splits_elements = !std::has_single_bit(element_bytes_) || element_bytes_ > cut_bytes;
  if (plan_->dependences.empty() && !splits_elements) return;
  for (const Plan::Range step : plan_->steps) {
    std::uint64_t end = start;
    for (auto i = step.begin; i != step.end; ++i) {
      const Plan::Operation& operation = plan_->operations[i];
      if (operation.opcode != Opcode::receive || (operation.dependences.size() == 0 && !splits_elements))
        continue;
      streaming_[i].spill = end;
      end = static_cast<std::uint64_t>(within_limit(Wide{end} + whole_lines(operations_[i].bytes)));
    }
    scratch_bytes_ = std::max(scratch_bytes_, end);
  }
}

void Program::attach(std::span<const LinkBinding> links) {
  has_long_step_ = false;
  bool needs_routes = false;
  for (std::size_t i = 0; i < plan_->operations.size(); ++i) {
    const Plan::Operation& operation = plan_->operations[i];
    engine::Operation& bound = operations_[i];
    bound.more = bound.streamed = false;
    if (operation.link == Plan::none) {
      streaming_[i].is_long = bound.bytes > short_local_bytes;
    } else {
      const LinkBinding link = bound.skipped ? LinkBinding{} : links[operation.link];
      bound.port = link.port;
      bound.transport = link.transport;
      streaming_[i].is_long = bound.bytes > link.short_bytes;
      // A link over verbs sizes its ring for each program that is attached to it.
      if (!row_moves_.empty())
        row_moves_[i].short_bytes = link.transport == Transport::verbs ? 0 : link.short_bytes;
      needs_routes |= streaming_[i].is_long && link.transport == Transport::verbs;
    }
    if (streaming_[i].is_long) {
      has_long_step_ = operations_[plan_->steps[operation.step].begin].streamed = true;
    } else if (operation.opcode == Opcode::send && operation.previous != Plan::none) {
      operations_[operation.previous].more = true;
    }
  }
  share_copies();
  if (needs_routes || has_routes_) attach_routes(needs_routes);
  if (on_attach_) on_attach_(*this);
  attached_.store(true, std::memory_order_release);
}

void Program::attach_routes(bool wanted) {
  has_routes_ = wanted;
  if (routes_.empty()) routes_ = find_routes(*plan_);
  for (const Plan::Range step : plan_->steps) {
    // Only the streaming engine can put an element together that a link has cut in two.
    bool chained = wanted && operations_[step.begin].streamed && cut_bytes % element_bytes_ == 0;
    for (auto i = step.begin; i != step.end; ++i) {
      engine::Operation& bound = operations_[i];
      const bool is_long_message = streaming_[i].is_long && plan_->operations[i].link != Plan::none;
      routes_[i].is_long = is_long_message && bound.transport == Transport::verbs;
      chained &= is_long_message == routes_[i].is_long;
      bound.route = wanted ? &routes_[i] : nullptr;
      bound.routed = wanted && (routes_[i].is_long || routes_[i].overwrites_sends_before != 0);
    }
    operations_[step.begin].chained = chained;
  }
}

void Program::share_copies() {
  for (const Twins& twins : twins_) {
    const auto needs_slot = [&](std::uint32_t send) {
      return operations_[send].transport == Transport::shm &&
             !engine::shm::fits_line(operations_[send].bytes);
    };
    const auto sends = static_cast<std::uint16_t>(std::ranges::count_if(twins.sends, needs_slot));
    for (const std::uint32_t send : twins.sends)
      operations_[send].sharing =
          needs_slot(send) ? engine::Sharing{sends, twins.place_in_step} : engine::Sharing{};
  }
}

void Program::shorten_receive(std::size_t operation, std::uint64_t bytes, std::size_t short_bytes) {
  const std::lock_guard lock(shortening_mutex);
  engine::Operation bound = operations_[operation];
  shortened_.push_back({operation, bound, streaming_[operation].is_long});
  bound.tag += (bytes - bound.bytes) << engine::tag_shift;
  bound.bytes = bound.part.bytes = bytes;
  bound.part.elements = bytes / element_bytes_;
  set_receive(operation, bound, bytes > short_bytes);
}

void Program::restore_shortened_receives() {
  const std::lock_guard lock(shortening_mutex);
  for (const Shortened& receive : shortened_) set_receive(receive.index, receive.operation, receive.is_long);
  shortened_.clear();
}

void Program::set_receive(std::size_t index, const engine::Operation& operation, bool is_long) {
  operations_[index] = operation;
  parts_[static_cast<std::size_t>(operation.parts - parts_.data())] = operation.part;
  streaming_[index].is_long = is_long;
}

std::vector<engine::Operation> Program::planned_operations() const {
  const std::lock_guard lock(shortening_mutex);
  std::vector<engine::Operation> planned = operations_;
  for (const Shortened& receive : shortened_) planned[receive.index] = receive.operation;
  return planned;
}

void Program::when_attached(std::function<void(Program&)> hook) {
  on_attach_ = std::move(hook);
  if (attached()) on_attach_(*this);
}

void Program::relabel(std::span<const std::uint32_t> labels) {
  for (std::size_t i = 0; i < plan_->operations.size(); ++i)
    operations_[i].label = labels[plan_->operations[i].label];
  operations_.back().label = labels.back();
}

void Program::install(engine::Advance advance, Engine source) {
  engine_ = source;
  code_.store(advance, std::memory_order_release);
}

}  // namespace tutti::compiler
