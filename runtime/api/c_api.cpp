// The C API, on top of the C++ one.
#include <fmt/format.h>
#include <tutti/tutti.h>

#include <cstring>
#include <tutti/tutti.hpp>
#include <variant>

#include "runtime/select/algorithm.hpp"

struct tutti_context {
  tutti::Context value;
};
struct tutti_communicator {
  tutti::Communicator value;
};
struct tutti_schedule {
  tutti::Schedule value;
};
struct tutti_request {
  std::variant<tutti::Request, tutti::Persistent> value;
};
struct tutti_registration {
  tutti::Registration value;
};

namespace {

using tutti::Cause;
using tutti::Error;
using tutti::Kind;

static_assert(TUTTI_ERROR_TRANSPORT == static_cast<int>(Cause::transport) + 1);
static_assert(TUTTI_ALLTOALL == static_cast<int>(Kind::alltoall));
static_assert(TUTTI_F64 == static_cast<int>(tutti::Type::f64));
static_assert(TUTTI_AVG == static_cast<int>(tutti::last_op));

/// It has no destructor, so an exit handler may still fail, and filling it can't.
thread_local std::array<char, 4096> last_error;

tutti_status fail(Cause cause, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return static_cast<tutti_status>(static_cast<int>(cause) + 1);
}

tutti_status status_of_current_exception() noexcept {
  try {
    tutti::api::rethrow_as_error();
  } catch (const Error& error) {
    return fail(error.cause(), error.what());
  } catch (const std::bad_alloc&) {
    return fail(Cause::resource, "out of memory");
  } catch (...) {
    return fail(Cause::argument, "a callback threw");
  }
}

tutti_status attempt(const auto& work) noexcept {
  try {
    work();
    return TUTTI_SUCCESS;
  } catch (...) {
    return status_of_current_exception();
  }
}

[[noreturn]] void refuse_null(const char* name) {
  throw Error(Cause::argument, fmt::format("`{}` is null", name));
}

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse_null(name);
  return pointer;
}

auto& value_of(auto* communicator) { return required(communicator, "communicator")->value; }

template <class Handle>
tutti_status make_handle(Handle** handle, const char* name, const auto& make) {
  return attempt([&] {
    *required(handle, name) = nullptr;
    *handle = new Handle{make()};
  });
}

[[noreturn]] void refuse_constant(const char* name, int value) {
  throw Error(Cause::argument, fmt::format("there is no {} {}", name, value));
}

/// The C++ API refuses the other values that fit.
template <class Enum>
Enum narrowed(int value, const char* name) {
  if (value < 0 || value > UINT8_MAX) refuse_constant(name, value);
  return static_cast<Enum>(value);
}

tutti::Rows rows_of(const tutti_rows* rows, std::size_t size) {
  if (rows == nullptr) return {};
  return {{rows->counts, rows->counts == nullptr ? 0 : size},
          {rows->offsets, rows->offsets == nullptr ? 0 : size}};
}

/// Gives `submit` the communicator and the call in their C++ forms.
auto convert(tutti_communicator* handle, const tutti_call* pointer, const auto& submit) {
  tutti::Communicator& communicator = value_of(handle);
  const tutti_call& call = *required(pointer, "call");
  const tutti::Rows input_rows = rows_of(call.input_rows, static_cast<std::size_t>(communicator.size()));
  const tutti::Rows output_rows = rows_of(call.output_rows, static_cast<std::size_t>(communicator.size()));
  return submit(
      communicator,
      tutti::Call{.kind = narrowed<Kind>(call.kind, "kind"),
                  .type = narrowed<tutti::Type>(call.type, "type"),
                  .op = narrowed<tutti::Op>(call.op, "operator"),
                  .root = call.root,
                  .input = call.input,
                  .output = call.output,
                  .count = call.count,
                  .element_bytes = call.element_bytes,
                  .user = {call.user.kernel, call.user.context, call.user.commutative, call.user.exact},
                  .input_rows = call.input_rows == nullptr ? nullptr : &input_rows,
                  .output_rows = call.output_rows == nullptr ? nullptr : &output_rows});
}

tutti_status run(tutti_communicator* communicator, Kind kind, const void* input, void* output,
                 std::size_t count, tutti_type type, tutti_op op = TUTTI_SUM, int root = 0) {
  return attempt([&] {
    value_of(communicator)
        .run({kind, narrowed<tutti::Type>(type, "type"), narrowed<tutti::Op>(op, "operator"), root, input,
              output, count});
  });
}

tutti::Context context_of(const tutti_context* context) {
  return context == nullptr ? tutti::Context{} : context->value;
}

tutti::Request& request_of(tutti_request* request) {
  return std::visit([](tutti::Request& base) -> tutti::Request& { return base; },
                    required(request, "request")->value);
}

const char* c_string(std::string_view text) { return text.empty() ? "" : text.data(); }

}  // namespace

const char* tutti_last_error() { return last_error.data(); }
const char* tutti_version() { return tutti::version().data(); }

tutti_status tutti_context_create(const char* const* settings, void (*on_idle)(void* data), void* data,
                                  tutti_context** context) {
  return make_handle(context, "context", [&] {
    tutti::Context::Options options;
    for (const char* const* setting = settings; setting != nullptr && *setting != nullptr; ++setting) {
      const char* equals = std::strchr(*setting, '=');
      if (equals == nullptr)
        throw Error(Cause::argument, fmt::format("the setting `{}` is not NAME=VALUE", *setting));
      options.settings[std::string(*setting, equals)] = equals + 1;
    }
    if (on_idle != nullptr) options.on_idle = [on_idle, data] { on_idle(data); };
    return tutti::Context(std::move(options));
  });
}

void tutti_context_free(tutti_context* context) { delete context; }

tutti_status tutti_from_launcher(const tutti_context* context, tutti_communicator** communicator) {
  return make_handle(communicator, "communicator",
                     [&] { return tutti::Communicator::from_launcher(context_of(context)); });
}

tutti_status tutti_from_exchange(const tutti_context* context, int rank, int size, tutti_exchange allgather,
                                 void* data, tutti_communicator** communicator) {
  const auto gather = [&](const void* mine, void* all, std::size_t bytes) {
    if (const int result = required(allgather, "allgather")(mine, all, bytes, data); result != 0)
      throw Error(Cause::transport, fmt::format("the application's allgather returned {}", result));
  };
  return make_handle(communicator, "communicator",
                     [&] { return tutti::Communicator({rank, size, gather}, context_of(context)); });
}

tutti_status tutti_split(tutti_communicator* communicator, int color, int key, tutti_communicator** part) {
  return attempt([&] {
    *required(part, "part") = nullptr;
    if (auto made = value_of(communicator).split(color, key))
      *part = new tutti_communicator{std::move(*made)};
  });
}

tutti_status tutti_duplicate(tutti_communicator* communicator, tutti_communicator** copy) {
  return make_handle(copy, "copy", [&] { return value_of(communicator).duplicate(); });
}

tutti_status tutti_abort(tutti_communicator* communicator, const char* reason) {
  return attempt([&] { value_of(communicator).abort(required(reason, "reason")); });
}

void tutti_communicator_free(tutti_communicator* communicator) { delete communicator; }

int tutti_rank(const tutti_communicator* communicator) {
  return communicator == nullptr ? -1 : communicator->value.rank();
}

int tutti_size(const tutti_communicator* communicator) {
  return communicator == nullptr ? -1 : communicator->value.size();
}

tutti_status tutti_barrier(tutti_communicator* communicator) {
  return attempt([&] { value_of(communicator).barrier(); });
}

tutti_status tutti_fanin(tutti_communicator* communicator, int root) {
  return attempt([&] { value_of(communicator).fanin(root); });
}

tutti_status tutti_fanout(tutti_communicator* communicator, int root) {
  return attempt([&] { value_of(communicator).fanout(root); });
}

tutti_status tutti_bcast(tutti_communicator* communicator, void* data, size_t count, tutti_type type,
                         int root) {
  return run(communicator, Kind::bcast, nullptr, data, count, type, TUTTI_SUM, root);
}

tutti_status tutti_reduce(tutti_communicator* communicator, const void* input, void* output, size_t count,
                          tutti_type type, tutti_op op, int root) {
  return run(communicator, Kind::reduce, input, output, count, type, op, root);
}

tutti_status tutti_allreduce(tutti_communicator* communicator, const void* input, void* output, size_t count,
                             tutti_type type, tutti_op op) {
  return run(communicator, Kind::allreduce, input, output, count, type, op);
}

tutti_status tutti_scan(tutti_communicator* communicator, const void* input, void* output, size_t count,
                        tutti_type type, tutti_op op) {
  return run(communicator, Kind::scan, input, output, count, type, op);
}

tutti_status tutti_exscan(tutti_communicator* communicator, const void* input, void* output, size_t count,
                          tutti_type type, tutti_op op) {
  return run(communicator, Kind::exscan, input, output, count, type, op);
}

tutti_status tutti_gather(tutti_communicator* communicator, const void* input, void* output, size_t count,
                          tutti_type type, int root) {
  return run(communicator, Kind::gather, input, output, count, type, TUTTI_SUM, root);
}

tutti_status tutti_allgather(tutti_communicator* communicator, const void* input, void* output, size_t count,
                             tutti_type type) {
  return run(communicator, Kind::allgather, input, output, count, type);
}

tutti_status tutti_scatter(tutti_communicator* communicator, const void* input, void* output, size_t count,
                           tutti_type type, int root) {
  return run(communicator, Kind::scatter, input, output, count, type, TUTTI_SUM, root);
}

tutti_status tutti_reduce_scatter(tutti_communicator* communicator, const void* input, void* output,
                                  size_t count, tutti_type type, tutti_op op) {
  return run(communicator, Kind::reduce_scatter, input, output, count, type, op);
}

tutti_status tutti_alltoall(tutti_communicator* communicator, const void* input, void* output, size_t count,
                            tutti_type type) {
  return run(communicator, Kind::alltoall, input, output, count, type);
}

tutti_status tutti_run(tutti_communicator* communicator, const tutti_call* call) {
  return attempt([&] { convert(communicator, call, [](auto& on, const auto& what) { on.run(what); }); });
}

tutti_status tutti_prepare(tutti_communicator* communicator, const tutti_call* call) {
  return attempt([&] { convert(communicator, call, [](auto& on, const auto& what) { on.prepare(what); }); });
}

tutti_status tutti_start(tutti_communicator* communicator, const tutti_call* call, tutti_request** request) {
  return make_handle(request, "request", [&] {
    return convert(communicator, call, [](auto& on, const auto& what) { return on.start(what); });
  });
}

tutti_status tutti_persistent(tutti_communicator* communicator, const tutti_call* call,
                              tutti_request** request) {
  return make_handle(request, "request", [&] {
    return convert(communicator, call, [](auto& on, const auto& what) { return on.persistent(what); });
  });
}

tutti_status tutti_restart(tutti_request* request) {
  return attempt([&] {
    auto* persistent = std::get_if<tutti::Persistent>(&required(request, "request")->value);
    if (persistent == nullptr) throw Error(Cause::argument, "only a persistent call can be started again");
    persistent->start();
  });
}

tutti_status tutti_test(tutti_request* request, bool* done) {
  return attempt([&] {
    *required(done, "done") = true;
    *done = request_of(request).test();
  });
}

tutti_status tutti_wait(tutti_request* request) {
  return attempt([&] { request_of(request).wait(); });
}

void tutti_request_free(tutti_request* request) { delete request; }

tutti_status tutti_last_call(const tutti_communicator* communicator, tutti_report* report) {
  return attempt([&] {
    const tutti::Report last = value_of(communicator).last_call();
    *required(report, "report") = {
        c_string(last.schedule),   c_string(last.parameters),
        c_string(last.reason),     c_string(last.proof),
        c_string(last.transports), last.schedule.empty() ? "" : name_of(last.engine).data()};
  });
}

tutti_status tutti_schedule_load(const char* name, tutti_schedule** schedule) {
  return make_handle(schedule, "schedule", [&] { return tutti::Schedule::load(required(name, "name")); });
}

tutti_status tutti_schedule_compiled(const tutti_compiled* code, tutti_schedule** schedule) {
  return make_handle(schedule, "schedule",
                     [&] { return tutti::Schedule::compiled(*required(code, "code")); });
}

tutti_status tutti_schedule_parse(const char* text, const char* file, tutti_schedule** schedule) {
  return make_handle(schedule, "schedule", [&] {
    required(text, "text");
    return file == nullptr ? tutti::Schedule::parse(text) : tutti::Schedule::parse(text, file);
  });
}

tutti_status tutti_schedule_set(tutti_schedule* schedule, const char* parameter, const char* value) {
  return attempt([&] {
    tutti::Schedule& target = required(schedule, "schedule")->value;
    target = target.with(required(parameter, "parameter"), required(value, "value"));
  });
}

tutti_kind tutti_schedule_kind(const tutti_schedule* schedule) {
  return schedule == nullptr ? -1 : static_cast<tutti_kind>(schedule->value.kind());
}

void tutti_schedule_free(tutti_schedule* schedule) { delete schedule; }

tutti_status tutti_use(tutti_communicator* communicator, const tutti_schedule* schedule) {
  return attempt([&] { value_of(communicator).use(required(schedule, "schedule")->value); });
}

tutti_status tutti_use_rules(tutti_communicator* communicator, tutti_kind kind) {
  return attempt([&] { value_of(communicator).use_rules(narrowed<Kind>(kind, "kind")); });
}

tutti_status tutti_allocate(size_t bytes, void** data) {
  return attempt([&] {
    *required(data, "data") = nullptr;
    *data = tutti::allocate(bytes);
  });
}

void tutti_deallocate(void* data) { tutti::deallocate(data); }

tutti_status tutti_register(const void* data, size_t bytes, bool writable,
                            tutti_registration** registration) {
  return make_handle(registration, "registration", [&] {
    return writable ? tutti::Registration(const_cast<void*>(data), bytes) : tutti::Registration(data, bytes);
  });
}

void tutti_registration_free(tutti_registration* registration) { delete registration; }
