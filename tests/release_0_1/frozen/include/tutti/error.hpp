// The one exception that the library throws.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#define TUTTI_API __attribute__((visibility("default")))

namespace tutti {

enum class Cause : std::uint8_t {
  argument,     ///< An argument or a setting is wrong.
  schedule,     ///< A schedule has a fault, or does not apply to this call.
  unavailable,  ///< A transport, an engine or a launcher that was asked for is not there.
  resource,     ///< Memory, locked memory or descriptors ran out.
  peer,         ///< Another rank died, left or failed.
  mismatch,     ///< Ranks disagree on a call or a setting.
  timeout,      ///< A call made no progress by the deadline.
  transport,    ///< The network or the device reported a fault.
};

class TUTTI_API Error : public std::runtime_error {
 public:
  Error(Cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}
  [[nodiscard]] Cause cause() const noexcept { return cause_; }

 private:
  Cause cause_;
};

}  // namespace tutti
