#include "runtime/bindings/python/collectives.hpp"

#include <fmt/core.h>

namespace tutti::python {
namespace {

using namespace py::literals;
using Self = const CollectiveCalls&;
using Manner = CollectiveCalls::Manner;
using py::handle;

struct PythonRequest {
  std::shared_ptr<SharedCommunicator> shared;
  std::shared_ptr<KeptCall> call;

  PythonRequest(std::shared_ptr<SharedCommunicator> owner, std::shared_ptr<KeptCall> kept)
      : shared(std::move(owner)), call(std::move(kept)) {}
  PythonRequest(PythonRequest&&) = default;
  ~PythonRequest() {
    // The call may hold the last reference to the group, which a forked child must not destroy.
    if (shared && shared->origin().is_inherited()) new (std::nothrow) std::shared_ptr(std::move(call));
  }
};

struct PythonPersistent : PythonRequest {
  using PythonRequest::PythonRequest;
};

py::object submit(Self self, const Given& given) {
  SharedCommunicator& shared = *self.shared;
  if (self.manner == Manner::blocking) {
    const Operands operands(given, shared.rank(), shared.size());
    shared.use([&](Communicator& communicator) { communicator.run(operands.call()); });
    return py::none();
  }
  auto operands = std::make_unique<Operands>(given, shared.rank(), shared.size());
  if (self.manner == Manner::start)
    return py::cast(PythonRequest(self.shared, shared.start(std::move(operands))));
  if (self.manner == Manner::persistent)
    return py::cast(PythonPersistent(self.shared, shared.persistent(std::move(operands))));
  Report report;
  shared.use([&](Communicator& communicator) { report = communicator.prepare(operands->call()); });
  return py::cast(report);
}

void bind_report(py::module_& module) {
  py::class_<Report>(module, "Report", "What runs a call on this rank, and why.")
      .def_readonly("schedule", &Report::schedule, "Such as 'allreduce/ring'.")
      .def_readonly("parameters", &Report::parameters, "Such as 'radix=4'.")
      .def_readonly("reason", &Report::reason, "The rule's file and line, or who named the schedule.")
      .def_readonly("proof", &Report::proof, "How far the schedule was verified.")
      .def_readonly("transports", &Report::transports, "Such as 'shm,tcp'. Empty until it has connected.")
      .def_property_readonly(
          "engine", [](const Report& report) { return name_of(report.engine); },
          "'interpreter', 'jit' or 'aot'.")
      .def("__repr__", [](const Report& report) {
        return fmt::format("<tutti.Report: {} over {}, engine {}; {}>", report.schedule, report.transports,
                           name_of(report.engine), report.reason);
      });
}

void bind_requests(py::module_& module) {
  py::class_<PythonRequest>(
      module, "Request",
      "A call that has been started. Its buffers stay alive until it is done, even if the "
      "request is dropped, and must be left alone until then.")
      .def(
          "test", [](const PythonRequest& self) { return self.shared->test(*self.call); },
          "Advance the call without blocking, and say whether it is done.")
      .def(
          "wait", [](const PythonRequest& self) { self.shared->wait(*self.call); },
          "Wait until the call is done. Ctrl-C ends the wait, and fails the communicator.");

  py::class_<PythonPersistent, PythonRequest>(module, "Persistent",
                                              "A prepared call on fixed buffers. Each start reads them anew.")
      .def(
          "start", [](const PythonPersistent& self) { self.shared->restart(self.call); },
          "Start the call. The previous start must be done.")
      .def(
          "run",
          [](const PythonPersistent& self) {
            self.shared->use([&](Communicator&) { self.call->persistent->run(); });
          },
          "Start the call and wait for it.")
      .def(
          "report", [](const PythonPersistent& self) { return self.call->persistent->report(); },
          "What runs the call, and why.");
}

void bind_even_collectives(py::class_<CollectiveCalls>& calls) {
  const auto signal = [](Kind kind) {
    return [kind](Self self, int root) { return submit(self, {.kind = kind, .root = root}); };
  };
  const auto reduction = [](Kind kind) {
    return [kind](Self self, handle input, handle output, std::string_view op) {
      return submit(self, {kind, input, output, 0, op});
    };
  };
  const auto rooted = [](Kind kind) {
    return [kind](Self self, handle input, handle output, int root) {
      return submit(self, {kind, input, output, root});
    };
  };
  const auto rootless = [](Kind kind) {
    return [kind](Self self, handle input, handle output) { return submit(self, {kind, input, output}); };
  };
  const auto in_place = "output"_a = py::none();
  const auto sum = "op"_a = "sum";
  const auto first_rank = "root"_a = 0;

  calls.def(
      "barrier", [](Self self) { return submit(self, {Kind::barrier}); },
      "No rank returns before all have called.");
  calls.def("fanin", signal(Kind::fanin), first_rank, "The root does not return before all have called.");
  calls.def("fanout", signal(Kind::fanout), first_rank, "No rank returns before the root has called.");
  calls.def(
      "bcast", [](Self self, handle data, int root) { return submit(self, {Kind::bcast, {}, data, root}); },
      "data"_a, first_rank, "Copy the root's data into every rank's.");
  calls.def(
      "reduce",
      [](Self self, handle input, handle output, std::string_view op, int root) {
        return submit(self, {Kind::reduce, input, output, root, op});
      },
      "input"_a, in_place, sum, first_rank,
      "Give the root all inputs combined; in place if there is no output.");
  calls.def("allreduce", reduction(Kind::allreduce), "input"_a, in_place, sum,
            "Give every rank all inputs combined; in place if there is no output.");
  calls.def("scan", reduction(Kind::scan), "input"_a, in_place, sum,
            "Give rank r the inputs of ranks 0 to r combined; in place if there is no output.");
  calls.def(
      "exscan", reduction(Kind::exscan), "input"_a, in_place, sum,
      "Give each rank but the first the inputs of those before it combined; in place if there is no output.");
  calls.def("reduce_scatter", reduction(Kind::reduce_scatter), "input"_a, "output"_a, sum,
            "Give rank r row r of all inputs combined.");
  calls.def("gather", rooted(Kind::gather), "input"_a, "output"_a, first_rank,
            "Put rank r's input in row r of the root's output. Other ranks' outputs may be None.");
  calls.def("scatter", rooted(Kind::scatter), "input"_a, "output"_a, first_rank,
            "Give rank r row r of the root's input. Other ranks' inputs may be None.");
  calls.def("allgather", rootless(Kind::allgather), "input"_a, "output"_a,
            "Put rank r's input in row r of every output.");
  calls.def("alltoall", rootless(Kind::alltoall), "input"_a, "output"_a,
            "Put row r of rank s's input in row s of rank r's output.");
}

void bind_uneven_collectives(py::class_<CollectiveCalls>& calls) {
  const auto packed = "offsets"_a = py::none();
  calls.def(
      "gatherv",
      [](Self self, handle input, handle output, handle counts, handle offsets, int root) {
        return submit(self, {Kind::gather, input, output, root, {}, {}, {counts, offsets}});
      },
      "input"_a, "output"_a, "counts"_a, packed, "root"_a = 0,
      "A gather into rows of these counts and offsets, which only the root needs.");
  calls.def(
      "allgatherv",
      [](Self self, handle input, handle output, handle counts, handle offsets) {
        return submit(self, {Kind::allgather, input, output, 0, {}, {}, {counts, offsets}});
      },
      "input"_a, "output"_a, "counts"_a, packed, "An allgather into rows of these counts and offsets.");
  calls.def(
      "scatterv",
      [](Self self, handle input, handle output, handle counts, handle offsets, int root) {
        return submit(self, {Kind::scatter, input, output, root, {}, {counts, offsets}});
      },
      "input"_a, "output"_a, "counts"_a, packed, "root"_a = 0,
      "A scatter from rows of these counts and offsets, which only the root needs.");
  calls.def(
      "reduce_scatterv",
      [](Self self, handle input, handle output, handle counts, handle offsets, std::string_view op) {
        return submit(self, {Kind::reduce_scatter, input, output, 0, op, {counts, offsets}});
      },
      "input"_a, "output"_a, "counts"_a, packed, "op"_a = "sum",
      "A reduce_scatter of rows of these counts and offsets.");
  calls.def(
      "alltoallv",
      [](Self self, handle input, handle output, handle input_counts, handle output_counts,
         handle input_offsets, handle output_offsets) {
        return submit(self, {.kind = Kind::alltoall,
                             .input = input,
                             .output = output,
                             .input_rows = {input_counts, input_offsets},
                             .output_rows = {output_counts, output_offsets}});
      },
      "input"_a, "output"_a, "input_counts"_a, "output_counts"_a, "input_offsets"_a = py::none(),
      "output_offsets"_a = py::none(), "An alltoall between rows of these counts and offsets.");
}

}  // namespace

void bind_collectives(py::module_& module) {
  bind_report(module);
  bind_requests(module);
  py::class_<CollectiveCalls> calls(
      module, "Collectives",
      "The collectives, on contiguous objects with the buffer protocol or DLPack. A buffer holds one row, or "
      "a "
      "row for each rank. Counts and offsets are in elements; rows without offsets lie back to back.");
  bind_even_collectives(calls);
  bind_uneven_collectives(calls);
}

}  // namespace tutti::python
