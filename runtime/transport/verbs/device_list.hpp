// The owner of libibverbs' list of devices.
#pragma once

#include <span>

#include "runtime/transport/verbs/verbs.hpp"

namespace tutti::runtime {

/// Empty on a kernel without RDMA support.
class DeviceList {
 public:
  explicit DeviceList(Verbs& verbs) : verbs_(verbs), list_(verbs.get_device_list(&count_)) {}
  ~DeviceList() {
    if (list_ != nullptr) verbs_.free_device_list(list_);
  }
  DeviceList(const DeviceList&) = delete;
  DeviceList& operator=(const DeviceList&) = delete;

  [[nodiscard]] std::span<ibv_device*> devices() const {
    return {list_, list_ == nullptr ? 0 : static_cast<std::size_t>(count_)};
  }

 private:
  Verbs& verbs_;
  int count_ = 0;
  ibv_device** list_;
};

}  // namespace tutti::runtime
