// The extension module tutti._core: contexts, communicators, schedules and errors.
#include <fmt/core.h>
#include <pybind11/stl.h>
#include <sched.h>

#include <cstdlib>
#include <cstring>
#include <future>
#include <thread>

#include "runtime/bindings/python/collectives.hpp"

namespace tutti::python {
namespace {

using namespace py::literals;
using namespace std::chrono_literals;
using Settings = std::map<std::string, std::string>;
using Manner = CollectiveCalls::Manner;

class PythonContext {
 public:
  explicit PythonContext(Settings settings) {
    // A Python program is seldom in the library while its non-blocking calls are under way.
    if (std::getenv("TUTTI_PROGRESS_THREAD") == nullptr) settings.try_emplace("TUTTI_PROGRESS_THREAD", "1");
    context_ = std::make_unique<Context>(Context::Options{std::move(settings), Wait::check});
  }
  PythonContext(PythonContext&&) = default;
  ~PythonContext() {
    if (origin_.is_inherited()) std::ignore = context_.release();
  }

  /// With null, a new context.
  static Context chosen(const PythonContext* given) {
    if (given == nullptr) return *PythonContext({}).context_;
    given->origin_.refuse_if_inherited();
    return *given->context_;
  }

 private:
  Origin origin_;
  std::unique_ptr<Context> context_;
};

struct PythonCommunicator : CollectiveCalls {};

PythonCommunicator adopt(Communicator communicator, Seconds timeout = {}) {
  return {{SharedCommunicator::make(std::move(communicator), timeout)}};
}

/// The launcher's rendezvous has no idle hook, so it runs on a thread that Ctrl-C can leave behind.
PythonCommunicator from_launcher(const PythonContext* given) {
  std::packaged_task task(
      [context = PythonContext::chosen(given)] { return Communicator::from_launcher(context); });
  std::future<Communicator> result = task.get_future();
  std::thread(std::move(task)).detach();
  const WaitLimits none;
  const Wait wait(none);
  without_gil([&] {
    while (result.wait_for(10ms) != std::future_status::ready) Wait::check();
  });
  return adopt(result.get());
}

PythonCommunicator from_exchange(int rank, int size, const py::function& allgather,
                                 const PythonContext* given) {
  std::optional<py::error_already_set> raised;
  const auto exchange = [&](const void* mine, void* all, std::size_t bytes) {
    const py::gil_scoped_acquire gil;
    try {
      const py::bytes joined =
          py::bytes().attr("join")(allgather(py::bytes(static_cast<const char*>(mine), bytes)));
      const std::string_view gathered = joined;
      if (gathered.size() != bytes * static_cast<std::size_t>(size)) {
        throw Error(Cause::argument,
                    fmt::format("allgather returned {} bytes in all, not {} from each of {} ranks",
                                gathered.size(), bytes, size));
      }
      std::memcpy(all, gathered.data(), gathered.size());
    } catch (const py::error_already_set& error) {
      raised = error;
      throw Error(Cause::argument, "allgather raised an exception");
    }
  };
  const Context context = PythonContext::chosen(given);
  std::optional<Communicator> communicator;
  try {
    without_gil([&] { communicator.emplace(Exchange{rank, size, exchange}, context); });
  } catch (const Error&) {
    if (raised) throw py::error_already_set(*raised);
    throw;
  }
  return adopt(std::move(*communicator));
}

/// Wraps the communicator that `make` derives from this one, if any. It inherits the time-out.
template <class Make>
std::optional<PythonCommunicator> derive(const PythonCommunicator& self, const Make& make) {
  std::optional<Communicator> made;
  self.shared->use([&](Communicator& parent) { made = make(parent); });
  if (!made) return std::nullopt;
  return adopt(std::move(*made), self.shared->limits().timeout());
}

Kind kind_named(std::string_view name) {
  for (std::size_t i = 0; i < kinds::kind_count; ++i) {
    if (kinds::kind_traits[i].name == name) return static_cast<Kind>(i);
  }
  throw Error(Cause::argument, fmt::format("there is no kind of collective called '{}'", name));
}

void bind_communicator(py::module_& module) {
  using Self = const PythonCommunicator&;
  const auto in_manner = [](Manner manner) {
    return [manner](Self self) { return CollectiveCalls{self.shared, manner}; };
  };
  const auto own_context = "context"_a = py::none();

  py::class_<PythonCommunicator, CollectiveCalls>(module, "Communicator",
                                                  "A group of ranks, with its blocking collectives. All "
                                                  "ranks must make the same calls in the same order.")
      .def_static(
          "from_launcher", from_launcher, own_context,
          "Collective: all the processes that the launcher started. With no launcher, a group of one.")
      .def_static(
          "from_exchange", from_exchange, "rank"_a, "size"_a, "allgather"_a, own_context,
          "Collective: meet through a function that takes this rank's bytes and returns every rank's.")
      .def_property_readonly(
          "rank", [](Self self) { return self.shared->rank(); }, "This rank, from 0.")
      .def_property_readonly(
          "size", [](Self self) { return self.shared->size(); }, "The number of ranks.")
      .def_property(
          "timeout", [](Self self) { return self.shared->limits().timeout().count(); },
          [](Self self, double seconds) { self.shared->limits().set_timeout(Seconds{seconds}); },
          "The seconds after which a wait fails the communicator; 0 for never.")
      .def_property(
          "label", [](Self self) { return self.shared->label; },
          [](Self self, const std::string& label) { self.shared->label = label; },
          "Words that come before the message of this communicator's failure.")
      .def("start", in_manner(Manner::start), "The collectives, non-blocking: each returns a Request.")
      .def("persistent", in_manner(Manner::persistent),
           "The collectives, kept for reuse: each returns a Persistent.")
      .def("prepare", in_manner(Manner::prepare),
           "The collectives, only verified, connected and compiled: each returns a Report.")
      .def(
          "split",
          [](Self self, int color, int key) {
            return derive(self, [&](Communicator& parent) { return parent.split(color, key); });
          },
          "color"_a, "key"_a = 0,
          "Collective: group the ranks by color, in the order of key. A negative color gives None.")
      .def(
          "duplicate",
          [](Self self) { return derive(self, [](Communicator& parent) { return parent.duplicate(); }); },
          "Collective, but sends nothing: the same ranks, with calls of their own.")
      .def(
          "subgroup",
          [](Self self, const std::vector<int>& ranks, const std::string& name) {
            return adopt(self.shared->subgroup(ranks, name), self.shared->limits().timeout());
          },
          "ranks"_a, "name"_a,
          "Local: those ranks, in that order. Each of them must pass the same ranks and name, and a name "
          "serves once.")
      .def(
          "use",
          [](Self self, const Schedule& schedule) {
            self.shared->use([&](Communicator& communicator) { communicator.use(schedule); });
          },
          "schedule"_a,
          "Put a schedule in charge of all later calls of its kind. All ranks must do the same.")
      .def(
          "use_rules",
          [](Self self, std::string_view kind) {
            self.shared->use([&](Communicator& communicator) { communicator.use_rules(kind_named(kind)); });
          },
          "kind"_a, "Leave a kind, such as 'allreduce', to the settings and the rules again.")
      .def(
          "last_call",
          [](Self self) {
            Report report;
            self.shared->use([&](Communicator& communicator) { report = communicator.last_call(); });
            return report;
          },
          "What ran the call that was last run, started or prepared.")
      .def(
          "abort", [](Self self, const std::string& reason) { self.shared->abort(reason); }, "reason"_a,
          "Fail the communicator on all ranks, with this reason. Any thread may, even while another waits.")
      .def(
          "close", [](Self self, double timeout) { self.shared->close(Seconds{timeout}); },
          "timeout"_a = SharedCommunicator::time_to_drain.count(),
          "Local: leave the group. Started calls get `timeout` seconds to end, and then the communicator is "
          "aborted.")
      .def("__repr__", [](Self self) {
        return fmt::format("<tutti.Communicator: rank {} of {}>", self.shared->rank(), self.shared->size());
      });
}

/// The class tutti.Schedule derives from this one.
void bind_schedule(py::module_& module) {
  const auto load = [](const std::string& name, const std::optional<std::string>& text) {
    return text ? Schedule::parse(*text, name) : Schedule::load(name);
  };
  const auto with = [](const Schedule& base, const std::map<std::string, std::string>& parameters) {
    Schedule schedule = base;
    for (const auto& [parameter, value] : parameters) schedule = schedule.with(parameter, value);
    return schedule;
  };
  py::class_<Schedule>(module, "Schedule")
      .def(py::init(load), "name"_a, "text"_a)
      .def(py::init(with), "base"_a, "parameters"_a)
      .def_property_readonly("name", &Schedule::name, "Such as 'allreduce/ring'.")
      .def_property_readonly(
          "kind", [](const Schedule& schedule) { return name_of(schedule.kind()); }, "Such as 'allreduce'.");
}

/// An `Error` becomes the exception that the module `errors` has for its cause.
void translate(std::exception_ptr thrown) try {
  std::rethrow_exception(std::move(thrown));
} catch (const Error& error) {
  const py::tuple classes = py::module_::import("tutti.errors").attr("BY_CAUSE");
  // A message may quote a file or a peer, which need not be UTF-8.
  const py::object message = py::bytes(error.what()).attr("decode")("utf-8", "replace");
  PyErr_SetObject(classes[static_cast<std::size_t>(error.cause())].ptr(), message.ptr());
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  module.doc() = "The native part of the package tutti.";
  module.attr("version") = version();
  py::register_local_exception_translator(translate);

  module.attr("Memory") = memory_class();
  py::class_<PythonContext>(
      module, "Context",
      "What communicators may share: TUTTI_* settings, which take precedence over the "
      "environment, and the library's threads. Threads that are ranks each need their own.")
      .def(py::init<Settings>(), "settings"_a = Settings{});
  bind_schedule(module);
  bind_collectives(module);
  bind_communicator(module);
  module.def("drain_all", SharedCommunicator::drain_all, "End all started calls, as closing does.");
  module.def("current_cpu", sched_getcpu, "The CPU that this thread runs on.");
  py::module_::import("atexit").attr("register")(module.attr("drain_all"));
}

}  // namespace tutti::python
