// The collectives as Python sees them, and the requests that they return.
#pragma once

#include <pybind11/pybind11.h>

#include "runtime/bindings/python/shared_communicator.hpp"

namespace tutti::python {

/// A communicator's collectives, all made in one manner.
struct CollectiveCalls {
  enum class Manner : std::uint8_t { blocking, start, prepare, persistent };

  std::shared_ptr<SharedCommunicator> shared;
  Manner manner = Manner::blocking;
};

/// Adds the classes Collectives, Request, Persistent and Report.
void bind_collectives(py::module_& module);

}  // namespace tutti::python
