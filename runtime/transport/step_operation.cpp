#include "runtime/transport/step_operation.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/transport/copy_from_peer.hpp"
#include "runtime/transport/copy_past_cache.hpp"

namespace tutti::runtime {
namespace {

/// An operation this long pushes the start of its own target out of the caches before it ends.
constexpr std::uint64_t least_uncached_bytes = std::uint64_t{8} << 20;

}  // namespace

const engine::Part& StepOperation::part_at(std::uint64_t at) const {
  if (bound_->part_count == 1) return bound_->part;
  return *std::partition_point(bound_->parts, bound_->parts + bound_->part_count,
                               [&](const engine::Part& part) { return part.position + part.bytes <= at; });
}

std::uint64_t StepOperation::allowed() const {
  std::uint64_t limit = unlimited;
  const Plan& plan = step_->program->plan();
  for (auto i = planned_->dependences.begin; i != planned_->dependences.end; ++i) {
    const Plan::Dependence& dependence = plan.dependences[i];
    if (dependence.operation < step_->first) continue;
    const StepOperation& earlier = step_->operations[dependence.operation - step_->first];
    if (earlier.finished) continue;
    if (!dependence.aligned) return 0;
    limit = std::min(limit, earlier.done_);
  }
  return limit;
}

std::uint64_t StepOperation::whole_elements(std::uint64_t end) const {
  return end - end % step_->program->element_bytes();
}

std::byte* StepOperation::spill() const {
  return step_->call->buffers[engine::scratch_buffer] + step_->program->streaming(index_).spill;
}

void StepOperation::take(const std::byte* data, std::size_t bytes) {
  catch_up();
  if (!links_may_split_elements() && can_apply(bytes)) {
    apply(data, bytes);
  } else if (bytes != 0) {
    std::memcpy(spill() + moved_, data, bytes);
  }
  moved_ += bytes;
}

void StepOperation::take_from_the_middle(const std::byte* data, std::size_t bytes) {
  catch_up();
  if (links_may_split_elements() || !can_apply(bytes)) return take(data, bytes);
  const std::size_t half = bytes / 2 / cut_bytes * cut_bytes;
  apply_at(done_ + half, data + half, bytes - half);
  apply_at(done_, data, half);
  moved_ = done_ += bytes;
}

void StepOperation::catch_up() {
  if (done_ == moved_) return;
  const std::uint64_t limit = allowed();
  // Without a dependence in the way, a store may end in the middle of an element.
  const std::uint64_t end =
      limit >= moved_ && !links_may_split_elements() ? moved_ : whole_elements(std::min(limit, moved_));
  if (end > done_) apply(spill() + done_, end - done_);
}

void StepOperation::advance_local(std::uint64_t bytes) {
  const std::uint64_t step = std::max<std::uint64_t>(bytes, step_->program->element_bytes());
  const std::uint64_t end = whole_elements(std::min({allowed(), done_ + step, bound_->bytes}));
  if (end > done_) apply(engine::source_of(*step_->call, bound_->part) + done_, end - done_);
  moved_ = done_;
}

void StepOperation::apply(const std::byte* data, std::uint64_t bytes) {
  apply_at(done_, data, bytes);
  done_ += bytes;
}

void StepOperation::apply_at(std::uint64_t at, const std::byte* data, std::uint64_t bytes) const {
  for (const std::uint64_t end = at + bytes; at != end;) {
    engine::Part slice = part_at(at);
    const std::uint64_t skipped = at - slice.position;
    slice.target += static_cast<std::int64_t>(skipped);
    slice.other += static_cast<std::int64_t>(skipped);
    slice.bytes = std::min(slice.bytes - skipped, end - at);
    slice.elements = slice.bytes / step_->program->element_bytes();
    if (slice.form == Form::store && bound_->bytes >= least_uncached_bytes) {
      copy_past_cache(step_->call->buffers[slice.target_buffer] + slice.target, data, slice.bytes);
    } else if (slice.form == Form::store && bound_->port != nullptr && bound_->transport == Transport::shm) {
      copy_from_peer(step_->call->buffers[slice.target_buffer] + slice.target, data, slice.bytes);
    } else {
      engine::apply(*step_->call, slice, slice.form, data);
    }
    data += slice.bytes;
    at += slice.bytes;
  }
}

}  // namespace tutti::runtime
