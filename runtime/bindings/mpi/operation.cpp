#include "runtime/bindings/mpi/operation.hpp"

#include <mutex>

#include "runtime/bindings/mpi/errors.hpp"
#include "runtime/bindings/mpi/open_requests.hpp"
#include "runtime/bindings/mpi/pins.hpp"
#include "runtime/bindings/mpi/plain.hpp"
#include "runtime/bindings/mpi/registry.hpp"
#include "runtime/bindings/mpi/statistics.hpp"
#include "runtime/bindings/mpi/world.hpp"

namespace tutti::mpi {
namespace {

/// The tags of persistent calls on `World::self`. Tag 0 is for packing by message.
class Tags {
 public:
  int take() {
    const std::lock_guard lock(mutex_);
    if (returned_.empty()) return ++highest_;
    const int tag = returned_.back();
    returned_.pop_back();
    return tag;
  }

  void give_back(int tag) {
    const std::lock_guard lock(mutex_);
    returned_.push_back(tag);
  }

 private:
  std::mutex mutex_;
  std::vector<int> returned_;
  int highest_ = 0;
};

Tags& tags() {
  static auto* const instance = new Tags;
  return *instance;
}

}  // namespace

Operation::~Operation() {
  for (MPI_Datatype type : pinned_types_) DatatypePins::all().unpin(type);
  if (pinned_op_ != MPI_OP_NULL) OperatorPins::all().unpin(pinned_op_);
  if (tag_ != 0) tags().give_back(tag_);
}

Reason Operation::translate(const MpiCall& given, const Communicator& communicator) {
  if (describe_plain(given, communicator.rank(), communicator.size(), plain_call_)) {
    is_empty_ = is_empty(plain_call_);
    return nullptr;
  }
  translation_ = std::make_unique<Translation>();
  if (const Reason refusal = translation_->open(given, communicator.rank(), communicator.size(),
                                                Translation::Manner::background))
    return refusal;
  is_empty_ = translation_->is_empty();

  // The application may free the communicator, the datatypes and the operator as soon as this call returns.
  for (const std::span<Datatype> types : {translation_->input_types(), translation_->output_types()}) {
    for (Datatype& type : types) {
      type.comm = world().self();
      if (type.handle == MPI_DATATYPE_NULL || type.predefined.bytes != 0) continue;
      DatatypePins::all().pin(pinned_types_.emplace_back(type.handle));
    }
  }
  if (given.traits().reduces && predefined_ops[given.op].bit == 0)
    OperatorPins::all().pin(pinned_op_ = given.op);
  return nullptr;
}

void Operation::start_on(Communicator& communicator) {
  if (!is_empty_)
    started_ = translation_ ? translation_->start(communicator) : communicator.start(plain_call_);
  is_active_ = true;
  if (is_counting) count_handled(function_, is_empty_ ? Report{} : communicator.last_call());
}

Reason Operation::begin_non_blocking(const MpiCall& given, Proxy& proxy) {
  if (const Reason refusal = translate(given, proxy.communicator)) return refusal;
  start_on(proxy.communicator);
  request_ = take_open_request();
  proxy.pacer.on_call();
  return nullptr;
}

Reason Operation::prepare_persistent(const MpiCall& given, Proxy& proxy) {
  if (const Reason refusal = translate(given, proxy.communicator)) return refusal;
  if (!allowance_.request(given.comm, world().count_remote(*proxy.members)))
    return reasons::too_many_descriptors;
  const std::uint64_t name = name_of_child(proxy.name, Descent::persistent_call, proxy.persistent_calls++);
  own_communicator_ = world().subgroup(*proxy.members, name);
  tag_ = tags().take();
  if (const int code = PMPI_Recv_init(nullptr, 0, MPI_BYTE, 0, tag_, world().self(), &request_);
      code != MPI_SUCCESS)
    throw MpiError(code, "the MPI library can't make another persistent request");
  return nullptr;
}

int Operation::restart() try {
  start_on(*own_communicator_);
  pacer_.on_call();
  return MPI_SUCCESS;
} catch (const std::exception&) {
  return fail();
}

int Operation::advance(bool blocks) try {
  if (blocks) {
    started_.wait();
  } else if (!started_.test()) {
    return MPI_SUCCESS;
  }
  if (translation_ && !is_empty_) translation_->deliver();
  is_active_ = false;
  return MPI_SUCCESS;
} catch (const std::exception&) {
  return fail();
}

int Operation::fail() {
  is_active_ = false;
  return raise_current_exception(function_, is_alive(comm_name_) ? comm_ : MPI_COMM_WORLD);
}

void Operation::complete_request() {
  if (is_persistent()) {
    PMPI_Send(nullptr, 0, MPI_BYTE, 0, tag_, world().self());
  } else {
    PMPI_Grequest_complete(request_);
  }
}

}  // namespace tutti::mpi
