// How two processes of one host hand each other their shared memory. The control thread answers an
// introduction by itself, so no descriptor waits in a mailbox for a rank that is late.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "runtime/control/wire.hpp"

namespace tutti::runtime {

/// What the kernel says of the process at the other end of a local socket.
struct Credentials {
  pid_t process = 0;  ///< As this process sees it, or 0.
  bool is_same_user = false;
};

/// Both members are called with the control's mutex held.
class Introductions {
 public:
  virtual ~Introductions() = default;
  virtual Packet introduction_for(std::uint64_t peer) = 0;
  virtual void on_introduction(std::uint64_t peer, Packet packet, Credentials sender) = 0;
};

}  // namespace tutti::runtime
