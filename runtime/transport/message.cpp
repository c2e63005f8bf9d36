#include "runtime/transport/message.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/transport/copy_past_cache.hpp"

namespace tutti::runtime {
namespace {

/// An operation this long pushes the start of its own target out of the caches before it ends.
constexpr std::uint64_t least_uncached_bytes = std::uint64_t{8} << 20;

}  // namespace

const engine::Part& Message::part_at(std::uint64_t at) const {
  if (bound_->part_count == 1) return bound_->part;
  return *std::partition_point(bound_->parts, bound_->parts + bound_->part_count,
                               [&](const engine::Part& part) { return part.position + part.bytes <= at; });
}

std::span<const std::byte> Message::source_at(std::uint64_t at) const {
  const engine::Part& part = part_at(at);
  return std::span{engine::source_of(*step_->call, part), part.bytes}.subspan(at - part.position);
}

void Message::gather(std::uint64_t at, std::byte* to, std::size_t bytes) const {
  for (std::size_t copied = 0; copied < bytes;) {
    const auto run = source_at(at + copied);
    const std::size_t length = std::min(run.size(), bytes - copied);
    std::memcpy(to + copied, run.data(), length);
    copied += length;
  }
}

bool Message::wants_chunks() const {
  return planned_->has_dependents || step_->call->reducer.kernel != nullptr || bound_->part_count != 1;
}

std::uint64_t Message::allowed() const {
  std::uint64_t limit = unlimited;
  const Plan& plan = step_->program->plan();
  for (auto i = planned_->dependences.begin; i != planned_->dependences.end; ++i) {
    const Plan::Dependence& dependence = plan.dependences[i];
    if (dependence.operation < step_->first) continue;
    const Message& earlier = step_->messages[dependence.operation - step_->first];
    if (earlier.finished) continue;
    if (!dependence.aligned) return 0;
    limit = std::min(limit, earlier.done_);
  }
  return limit;
}

std::uint64_t Message::whole_elements(std::uint64_t end) const {
  return end - end % step_->program->element_bytes();
}

std::span<std::byte> Message::landing_at(std::uint64_t at) const {
  const engine::Part& part = part_at(at);
  if (part.form != Form::store || !is_free() || cut_in_two()) return {};
  return std::span{step_->call->buffers[part.target_buffer] + part.target, part.bytes}.subspan(at -
                                                                                               part.position);
}

void Message::landed(std::uint64_t bytes) {
  catch_up();
  done_ = moved_ += bytes;
}

std::byte* Message::spill() const {
  return step_->call->buffers[engine::scratch_buffer] + step_->program->streaming(index_).spill;
}

void Message::take(const std::byte* data, std::size_t bytes) {
  catch_up();
  if (!cut_in_two() && can_apply(bytes)) {
    apply(data, bytes);
  } else if (bytes != 0) {
    std::memcpy(spill() + moved_, data, bytes);
  }
  moved_ += bytes;
}

void Message::catch_up() {
  if (done_ == moved_) return;
  const std::uint64_t limit = allowed();
  // Without a dependence in the way, a store may end in the middle of an element.
  const std::uint64_t end =
      limit >= moved_ && !cut_in_two() ? moved_ : whole_elements(std::min(limit, moved_));
  if (end > done_) apply(spill() + done_, end - done_);
}

void Message::advance_local(std::uint64_t bytes) {
  const std::uint64_t step = std::max<std::uint64_t>(bytes, step_->program->element_bytes());
  const std::uint64_t end = whole_elements(std::min({allowed(), done_ + step, bound_->bytes}));
  if (end > done_) apply(engine::source_of(*step_->call, bound_->part) + done_, end - done_);
  moved_ = done_;
}

void Message::apply(const std::byte* data, std::uint64_t bytes) {
  for (const std::uint64_t end = done_ + bytes; done_ != end;) {
    engine::Part slice = part_at(done_);
    const std::uint64_t skipped = done_ - slice.position;
    slice.target += static_cast<std::int64_t>(skipped);
    slice.other += static_cast<std::int64_t>(skipped);
    slice.bytes = std::min(slice.bytes - skipped, end - done_);
    slice.elements = slice.bytes / step_->program->element_bytes();
    if (slice.form == Form::store && bound_->bytes >= least_uncached_bytes) {
      copy_past_cache(step_->call->buffers[slice.target_buffer] + slice.target, data, slice.bytes);
    } else {
      engine::apply(*step_->call, slice, slice.form, data);
    }
    data += slice.bytes;
    done_ += slice.bytes;
  }
}

}  // namespace tutti::runtime
