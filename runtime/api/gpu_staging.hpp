// Copies in host memory of a call's buffers that are on a GPU. It concerns this rank alone.
#pragma once

#include <memory>
#include <mutex>
#include <tutti/call.hpp>
#include <tutti/memory.hpp>
#include <vector>

#include "runtime/api/cuda_driver.hpp"

namespace tutti::runtime {
class Group;
}

namespace tutti::api {

class GpuStaging {
 public:
  /// Null if both buffers are the host's. With `keeps_output`, the call may leave parts of its output
  /// unwritten.
  static std::unique_ptr<GpuStaging> of(const Call& call, runtime::Group& group, bool keeps_output) {
    return CudaDriver::may_own(call.input, call.output) ? make(call, group, keeps_output) : nullptr;
  }

  /// The call on the copies. Its rows are those of the call that was given.
  [[nodiscard]] const Call& call() const { return call_; }

  // A failure of these two fails the group, since the other ranks go on.

  /// Before each run of the call.
  void download();
  /// After it. Any thread may do this, and only the first has an effect.
  void upload();

 private:
  struct Transfer {
    std::byte* on_gpu = nullptr;
    std::byte* on_host = nullptr;
    std::size_t bytes = 0;
  };

  static std::unique_ptr<GpuStaging> make(const Call& call, runtime::Group& group, bool keeps_output);
  /// Makes a copy for these bytes, and returns how far from them it lies.
  std::ptrdiff_t mirror(const std::byte* begin, const std::byte* end);
  void copy(const std::vector<Transfer>& transfers, bool to_gpu);

  runtime::Group* group_ = nullptr;
  Call call_;
  std::vector<std::unique_ptr<void, decltype(&deallocate)>> copies_;
  std::vector<Transfer> downloads_;
  std::vector<Transfer> uploads_;
  std::mutex mutex_;
  bool is_upload_due_ = false;
};

}  // namespace tutti::api
