#include "runtime/api/cuda_driver.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <cstring>
#include <string>
#include <string_view>
#include <tutti/gpu.hpp>

namespace tutti {
namespace {

/// From cuda.h, whose values are part of the driver's binary interface.
constexpr int cuda_success = 0;
constexpr int cuda_error_invalid_context = 201;
constexpr int pointer_attribute_context = 1;
constexpr int pointer_attribute_memory_type = 2;
constexpr unsigned memory_type_device = 2;

std::atomic<void*> driver_library{nullptr};

/// Calls a function of the driver. One that the driver lacks counts as having failed.
template <class... Parameters>
class DriverFunction {
 public:
  explicit DriverFunction(const char* name) : function_(dlsym(driver_library, name)) {}
  int operator()(Parameters... parameters) const {
    return function_ == nullptr ? -1 : reinterpret_cast<int (*)(Parameters...)>(function_)(parameters...);
  }

 private:
  void* function_;
};

int get_attribute(void* value, int attribute, const void* address) {
  static const DriverFunction<void*, int, const void*> function("cuPointerGetAttribute");
  return function(value, attribute, address);
}

int copy_in_current_context(void* to, const void* from, std::size_t bytes, bool to_gpu) {
  static const DriverFunction<void*, const void*, std::size_t> upload("cuMemcpyHtoD_v2");
  static const DriverFunction<void*, const void*, std::size_t> download("cuMemcpyDtoH_v2");
  static const DriverFunction<void*> synchronize("cuStreamSynchronize");
  const int result = (to_gpu ? upload : download)(to, from, bytes);
  // An upload returns once the driver has taken the bytes, and a kernel on another stream could overtake it.
  if (to_gpu && result == cuda_success) synchronize(nullptr);
  return result;
}

/// The thread that waits for a call need not be one that uses the GPU.
int copy_in_owning_context(void* to, const void* from, std::size_t bytes, bool to_gpu) {
  static const DriverFunction<void*> push("cuCtxPushCurrent_v2");
  static const DriverFunction<void**> pop("cuCtxPopCurrent_v2");
  void* context = nullptr;
  int result = get_attribute(static_cast<void*>(&context), pointer_attribute_context, to_gpu ? to : from);
  if (result == cuda_success) result = push(context);
  if (result != cuda_success) return result;
  result = copy_in_current_context(to, from, bytes, to_gpu);
  pop(&context);
  return result;
}

}  // namespace

bool api::CudaDriver::look_for_driver() {
  if (is_loaded_) return true;
  // The loader counts the objects that it has ever added, so most looks end at the first object.
  static std::atomic<unsigned long long> objects_searched{0};
  struct Search {
    unsigned long long objects = 0;
    std::string path;
  } search;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* data) -> int {
        auto& found = *static_cast<Search*>(data);
        found.objects = object->dlpi_adds;
        if (found.objects == objects_searched) return 1;
        if (!std::string_view{basename(object->dlpi_name)}.starts_with("libcuda.so")) return 0;
        found.path = object->dlpi_name;
        return 1;
      },
      &search);
  // The handle is kept, so that the driver stays loaded.
  if (void* library = search.path.empty() ? nullptr : dlopen(search.path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    driver_library = library;
    return is_loaded_ = true;
  }
  if (search.objects != objects_searched) objects_searched = search.objects;
  return false;
}

/// The driver answers with an error for ordinary memory, and before it has been initialized.
bool is_on_gpu(const void* address) {
  unsigned type = 0;
  return address != nullptr && api::CudaDriver::may_own(address) &&
         get_attribute(&type, pointer_attribute_memory_type, address) == cuda_success &&
         type == memory_type_device;
}

void copy_memory(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  const bool to_gpu = is_on_gpu(to);
  if (!to_gpu && !is_on_gpu(from)) {
    std::memcpy(to, from, bytes);
    return;
  }
  int result = copy_in_current_context(to, from, bytes, to_gpu);
  if (result == cuda_error_invalid_context) result = copy_in_owning_context(to, from, bytes, to_gpu);
  if (result == cuda_success) return;
  throw Error(Cause::unavailable,
              fmt::format("the CUDA driver can't copy {} bytes {} GPU memory at {}: error {}", bytes,
                          to_gpu ? "to" : "from", to_gpu ? to : from, result));
}

}  // namespace tutti
