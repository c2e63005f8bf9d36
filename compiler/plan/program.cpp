#include "compiler/plan/program.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tutti/error.hpp>

#include "compiler/base/hash.hpp"

namespace tutti::compiler {
namespace {

__extension__ using Wide = __int128;

/// A local operation up to this long is written out. A longer one is streamed, to overlap the step's
/// messages.
constexpr std::uint64_t short_local_bytes = 16 << 10;

std::int64_t in_bytes(Wide elements, std::size_t element_bytes) {
  const Wide limit = Program::max_bytes / element_bytes;
  if (elements > limit || elements < -limit) {
    throw Error(Cause::argument, fmt::format("a buffer of this call is longer than the limit of {} bytes",
                                             Program::max_bytes));
  }
  return static_cast<std::int64_t>(elements) * static_cast<std::int64_t>(element_bytes);
}

/// The offset at which a block starts or, with `past`, ends.
std::int64_t edge_of(const Layout& layout, std::int64_t pieces, Plan::Place place, bool past) {
  const std::int64_t row = place.block / pieces;
  Wide start = Wide{row} * layout.count;
  std::uint64_t count = layout.count;
  if (const auto& rows = layout.rows[place.buffer]; !rows.empty()) {
    const auto period = static_cast<std::int64_t>(rows.size());
    const Layout::Row& own = rows[static_cast<std::size_t>(row % period)];
    start = Wide{row / period} * (Wide{rows.back().offset} + rows.back().count) + own.offset;
    count = own.count;
  }
  const auto piece = static_cast<std::uint64_t>(place.block % pieces + (past ? 1 : 0));
  const auto cuts = static_cast<std::uint64_t>(pieces);
  return in_bytes(start + Wide{piece} * (count / cuts) + std::min(piece, count % cuts), layout.element_bytes);
}

std::uint64_t whole_lines(std::uint64_t bytes) { return (bytes + 63) / 64 * 64; }

}  // namespace

std::string_view name_of(Engine engine) {
  constexpr std::array names{"interpreter", "jit", "aot"};
  return names[static_cast<std::size_t>(engine)];
}

Program::Program(std::shared_ptr<const Plan> plan, const Layout& layout, Reduction reduction,
                 Signature signature)
    : signature_hash_(signature.hash),
      reduction_(std::move(reduction)),
      plan_(std::move(plan)),
      signature_(std::make_shared<const Signature>(std::move(signature))),
      element_bytes_(layout.element_bytes),
      streaming_(plan_->operations.size()) {
  if (reduction_.divider != nullptr && plan_->operands > 1) elements_to_divide_ = layout.count;
  parts_.reserve(plan_->parts.size());
  operations_.reserve(plan_->operations.size() + 1);
  for (const Plan::Operation& operation : plan_->operations) bind_operation(operation, layout);
  operations_.emplace_back().label = static_cast<std::uint32_t>(plan_->shape.size() - 1);
  if (plan_->scratch_blocks != 0) {
    const Plan::Place last{engine::scratch_buffer, plan_->scratch_blocks - 1};
    scratch_bytes_ = static_cast<std::uint64_t>(edge_of(layout, plan_->pieces, last, true));
  }
  reserve_spills();
}

void Program::bind_operation(const Plan::Operation& operation, const Layout& layout) {
  const auto start_of = [&](Plan::Place place) { return edge_of(layout, plan_->pieces, place, false); };
  engine::Operation& bound = operations_.emplace_back();
  bound.label = operation.label;
  bound.parts = parts_.data() + parts_.size();
  bound.part_count = operation.parts.size();
  for (auto i = operation.parts.begin; i != operation.parts.end; ++i) {
    const Plan::Part& part = plan_->parts[i];
    const Plan::Place measured = operation.opcode == Opcode::send ? part.source : part.target;
    const Plan::Place last{measured.buffer, measured.block + part.blocks - 1};
    const auto bytes =
        static_cast<std::uint64_t>(edge_of(layout, plan_->pieces, last, true) - start_of(measured));
    // An empty part may lie in a buffer that the caller passed as null, so it gets no offsets.
    const auto offset_of = [&](Plan::Place place) { return bytes == 0 ? 0 : start_of(place); };
    parts_.push_back({.target = offset_of(part.target),
                      .source = offset_of(part.source),
                      .other = offset_of(part.other),
                      .bytes = bytes,
                      .elements = bytes / element_bytes_,
                      .position = bound.bytes,
                      .target_buffer = part.target.buffer,
                      .source_buffer = part.source.buffer,
                      .other_buffer = part.other.buffer,
                      .form = part.form});
    bound.bytes = static_cast<std::uint64_t>(in_bytes(Wide{bound.bytes} + bytes, 1));
  }
  if (bound.part_count != 0) bound.part = *bound.parts;
  bound.tag = (Hash{}.add(signature_hash_).value() + bound.bytes) << engine::tag_shift;
}

void Program::reserve_spills() {
  const std::uint64_t start = whole_lines(scratch_bytes_);
  const bool cut_in_two = cut_bytes % element_bytes_ != 0;
  for (const Plan::Range step : plan_->steps) {
    widest_step_ = std::max<std::size_t>(widest_step_, step.size());
    std::uint64_t end = start;
    for (auto i = step.begin; i != step.end; ++i) {
      const Plan::Operation& operation = plan_->operations[i];
      if (operation.opcode != Opcode::receive || (operation.dependences.size() == 0 && !cut_in_two)) continue;
      streaming_[i].spill = end;
      end = static_cast<std::uint64_t>(in_bytes(Wide{end} + whole_lines(operations_[i].bytes), 1));
    }
    scratch_bytes_ = std::max(scratch_bytes_, end);
  }
}

void Program::attach(std::span<const LinkBinding> links) {
  for (std::size_t i = 0; i < plan_->operations.size(); ++i) {
    const Plan::Operation& operation = plan_->operations[i];
    engine::Operation& bound = operations_[i];
    if (operation.link == Plan::none) {
      streaming_[i].is_long = bound.bytes > short_local_bytes;
    } else {
      const LinkBinding& link = links[operation.link];
      bound.port = link.port;
      bound.transport = link.transport;
      streaming_[i].is_long = bound.bytes > link.short_bytes;
    }
    if (streaming_[i].is_long) {
      has_long_step_ = operations_[plan_->steps[operation.step].begin].streamed = true;
    } else if (operation.opcode == Opcode::send && operation.previous != Plan::none) {
      operations_[operation.previous].more = true;
    }
  }
  if (on_attach_) on_attach_(*this);
  attached_.store(true, std::memory_order_release);
}

void Program::when_attached(std::function<void(Program&)> hook) {
  if (attached()) return hook(*this);
  on_attach_ = std::move(hook);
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
