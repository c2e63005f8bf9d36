#include "runtime/api/gpu_staging.hpp"

#include <algorithm>
#include <tutti/gpu.hpp>
#include <utility>

#include "runtime/call/arguments.hpp"
#include "runtime/group/group.hpp"

namespace tutti::api {
namespace {

std::byte* moved(const void* address, std::ptrdiff_t bytes) {
  return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(address) +
                                      static_cast<std::uintptr_t>(bytes));
}

/// The bytes from a buffer's first to its last.
struct Span {
  Span(const void* buffer, const Extent& extent)
      : begin(moved(buffer, extent.begin)),
        end(moved(buffer, extent.end)),
        on_gpu(begin != end && is_on_gpu(begin)) {}
  [[nodiscard]] std::size_t bytes() const { return static_cast<std::size_t>(end - begin); }

  std::byte* begin;
  std::byte* end;
  bool on_gpu;
};

}  // namespace

std::unique_ptr<GpuStaging> GpuStaging::make(const Call& call, runtime::Group& group, bool keeps_output) try {
  const Arguments arguments(call, group.rank(), group.size());
  const Span input(call.input, arguments.input());
  const Span output(call.output, arguments.output());
  if (!input.on_gpu && !output.on_gpu) return nullptr;

  auto staging = std::make_unique<GpuStaging>();
  staging->group_ = &group;
  staging->call_ = call;
  // Buffers that overlap share one copy, so that a call in place stays in place.
  const bool overlap = input.on_gpu && output.on_gpu && input.begin < output.end && output.begin < input.end;
  std::ptrdiff_t shift = 0;
  if (input.on_gpu) {
    shift = overlap ? staging->mirror(std::min(input.begin, output.begin), std::max(input.end, output.end))
                    : staging->mirror(input.begin, input.end);
    staging->call_.input = moved(call.input, shift);
    staging->downloads_.push_back({input.begin, moved(input.begin, shift), input.bytes()});
  }
  if (!output.on_gpu) return staging;

  if (!overlap) shift = staging->mirror(output.begin, output.end);
  staging->call_.output = moved(call.output, shift);
  const Transfer whole{output.begin, moved(output.begin, shift), output.bytes()};
  const bool is_source = call.kind == Kind::bcast && call.root == group.rank();
  if (is_source || keeps_output) staging->downloads_.push_back(whole);
  if (!is_source && call.output_rows == nullptr) staging->uploads_.push_back(whole);
  for (const auto& row : arguments.output().rows)
    staging->uploads_.push_back(
        {moved(call.output, row.offset), moved(staging->call_.output, row.offset), row.count});
  return staging;
} catch (const Error& error) {
  if (error.cause() == Cause::resource) group.abort(error);
  throw;
}

std::ptrdiff_t GpuStaging::mirror(const std::byte* begin, const std::byte* end) {
  const void* copy = copies_.emplace_back(allocate(static_cast<std::size_t>(end - begin)), deallocate).get();
  return static_cast<std::ptrdiff_t>(reinterpret_cast<std::uintptr_t>(copy) -
                                     reinterpret_cast<std::uintptr_t>(begin));
}

void GpuStaging::copy(const std::vector<Transfer>& transfers, bool to_gpu) try {
  for (const auto& [on_gpu, on_host, bytes] : transfers)
    to_gpu ? copy_memory(on_gpu, on_host, bytes) : copy_memory(on_host, on_gpu, bytes);
} catch (const Error& error) {
  group_->abort(error);
  throw;
}

void GpuStaging::download() {
  const std::lock_guard lock(mutex_);
  copy(downloads_, false);
  is_upload_due_ = true;
}

void GpuStaging::upload() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_upload_due_, false)) copy(uploads_, true);
}

}  // namespace tutti::api
