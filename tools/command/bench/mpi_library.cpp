#include "tools/command/bench/mpi_library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <vector>

#include "runtime/reduce/reduction.hpp"
#include "tools/command/bench/mpi_names.hpp"

namespace tutti::bench {
namespace {

/// Of the library's functions, only the names that begin with PMPI are used, since an interposer leaves those
/// alone. MPI's default for an error is to end the job, so their results say nothing.
class Function {
 public:
  Function(void* library, const char* name) : address_(dlsym(library, name)) {
    if (address_ == nullptr) throw Error(Cause::unavailable, fmt::format("the MPI library has no {}", name));
  }

  template <class... Parameters>
  void operator()(Parameters... parameters) const {
    reinterpret_cast<int (*)(Parameters...)>(address_)(parameters...);
  }

 private:
  void* address_;
};

struct OpenMpiInterface {
  using Handle = void*;
  static constexpr std::intptr_t in_place = 1;
  static Handle handle_of(const MpiName& name) { return dlsym(RTLD_DEFAULT, name.open_mpi_symbol); }
};

struct MpichInterface {
  using Handle = int;
  static constexpr std::intptr_t in_place = -1;
  static Handle handle_of(const MpiName& name) { return name.mpich_number; }
};

const char* function_for(Kind kind) {
  switch (kind) {
    case Kind::barrier: return "PMPI_Barrier";
    case Kind::bcast: return "PMPI_Bcast";
    case Kind::reduce: return "PMPI_Reduce";
    case Kind::allreduce: return "PMPI_Allreduce";
    case Kind::scan: return "PMPI_Scan";
    case Kind::exscan: return "PMPI_Exscan";
    case Kind::gather: return "PMPI_Gather";
    case Kind::allgather: return "PMPI_Allgather";
    case Kind::scatter: return "PMPI_Scatter";
    case Kind::reduce_scatter: return "PMPI_Reduce_scatter_block";
    case Kind::alltoall: return "PMPI_Alltoall";
    case Kind::fanin:
    case Kind::fanout: break;
  }
  return nullptr;
}

/// The first line of the library's own words for itself, up to a comma.
std::string version_of(void* library) {
  std::array<char, 8192> room{};  // The longest that either interface writes.
  int length = 0;
  Function(library, "PMPI_Get_library_version")(room.data(), &length);
  std::string version;
  for (const char c : std::string_view{room.data()}) {
    if (c == '\n' || c == ',') break;
    const bool blank = c == ' ' || c == '\t';
    if (!blank || !version.ends_with(' ')) version += blank ? ' ' : c;
  }
  return version;
}

template <class Interface>
class MpiContestant final : public Contestant {
 public:
  MpiContestant(void* library, int rank, bool in_place)
      : library_(library), rank_(rank), in_place_(in_place) {}

  void prepare(const Call& call) override {
    function_.emplace(library_, function_for(call.kind));
    const bool reduces = dsl::traits(call.kind).reduces;
    type_ = Interface::handle_of(reduces ? mpi_name_of(call.type).value() : mpi_byte);
    if (reduces) op_ = Interface::handle_of(mpi_name_of(call.op).value());
    const std::size_t bytes = call.count * bytes_of(call.type);
    count_ = static_cast<int>(reduces ? call.count : bytes);
    if (call.kind == Kind::exscan && rank_ == 0) unused_result_.resize(bytes);
    kind_ = call.kind;
  }

  void run(std::span<const Call> calls) override {
    for (const Call& call : calls) run(function_.value(), call);
  }

  WhatRan describe() override {
    return {.schedule = function_for(kind_) + 1,
            .reason = version_of(library_),
            .proof = version_of(library_),
            .transport = "mpi",
            .engine = "mpi"};
  }

 private:
  using Handle = typename Interface::Handle;

  void run(const Function& mpi, const Call& call) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): MPI_IN_PLACE is such a number.
    void* const mark = reinterpret_cast<void*>(Interface::in_place);
    const bool overlaps = in_place_ && call.input != nullptr && call.output != nullptr;
    const void* input = overlaps ? mark : call.input;
    void* output = unused_result_.empty() ? call.output : unused_result_.data();
    switch (call.kind) {
      case Kind::barrier: return mpi(world_);
      case Kind::bcast: return mpi(output, count_, type_, call.root, world_);
      case Kind::reduce: return mpi(input, output, count_, type_, op_, call.root, world_);
      case Kind::allreduce:
      case Kind::scan:
      case Kind::exscan:
      case Kind::reduce_scatter: return mpi(input, output, count_, type_, op_, world_);
      case Kind::gather: return mpi(input, count_, type_, output, count_, type_, call.root, world_);
      case Kind::scatter:
        return mpi(call.input, count_, type_, overlaps ? mark : output, count_, type_, call.root, world_);
      case Kind::allgather:
      case Kind::alltoall: return mpi(input, count_, type_, output, count_, type_, world_);
      case Kind::fanin:
      case Kind::fanout: throw std::logic_error("MPI has no such collective");
    }
  }

  void* library_;
  int rank_;
  bool in_place_;
  Handle world_ = Interface::handle_of(mpi_world);
  Kind kind_ = Kind::barrier;
  std::optional<Function> function_;
  Handle type_{};
  Handle op_{};
  int count_ = 0;
  /// MPI's exscan wants a buffer on rank 0 too.
  std::vector<std::byte> unused_result_;
};

template <class Interface>
class OpenedLibrary final : public MpiLibrary {
 public:
  explicit OpenedLibrary(void* library) : library_(library), probe_(library, "PMPI_Iprobe") {
    Function(library_, "PMPI_Init")(nullptr, nullptr);
    Function(library_, "PMPI_Comm_rank")(world_, &rank_);
    Function(library_, "PMPI_Comm_size")(world_, &size_);
  }

  Exchange exchange() override {
    return {rank_, size_, [this](const void* mine, void* all, std::size_t bytes) {
              const auto byte = Interface::handle_of(mpi_byte);
              const auto count = static_cast<int>(bytes);
              Function(library_, "PMPI_Allgather")(mine, count, byte, all, count, byte, world_);
            }};
  }

  /// Asks for a message from rank 0 with tag 0, which nobody sends.
  void make_progress() override {
    int found = 0;
    std::array<std::uint64_t, 8> status{};
    probe_(0, 0, world_, &found, status.data());
  }

  std::unique_ptr<Contestant> make_contestant(bool in_place) override {
    return std::make_unique<MpiContestant<Interface>>(library_, rank_, in_place);
  }

  void finalize() override { Function(library_, "PMPI_Finalize")(); }

 private:
  void* library_;
  Function probe_;
  typename Interface::Handle world_ = Interface::handle_of(mpi_world);
  int rank_ = 0;
  int size_ = 1;
};

constexpr const char* open_mpi_size = "OMPI_COMM_WORLD_SIZE";
constexpr const char* mpich_size = "PMI_SIZE";

void* load(const std::string& path) {
  std::vector<std::string> names{path};
  if (path.empty() && std::getenv(open_mpi_size) != nullptr) {
    names = {"libmpi.so.40"};
  } else if (path.empty()) {
    names = {"libmpi.so.12", "libmpich.so.12"};  // The second is Debian's name for the first.
  }
  std::string reasons;
  for (const std::string& name : names) {
    if (void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_GLOBAL)) return library;
    reasons += fmt::format("{}; ", dlerror());
  }
  throw Error(Cause::unavailable,
              fmt::format("can't open the MPI library: {}name its file with --mpi-library", reasons));
}

}  // namespace

bool under_mpirun() { return std::getenv(open_mpi_size) != nullptr || std::getenv(mpich_size) != nullptr; }

std::unique_ptr<MpiLibrary> open_mpi_library(const std::string& path) {
  void* library = load(path);
  std::unique_ptr<MpiLibrary> opened;
  if (dlsym(library, mpi_world.open_mpi_symbol) != nullptr) {
    opened = std::make_unique<OpenedLibrary<OpenMpiInterface>>(library);
  } else {
    opened = std::make_unique<OpenedLibrary<MpichInterface>>(library);
  }
  // Under the mpirun of another library, each process takes itself for a whole job.
  for (const char* variable : {open_mpi_size, mpich_size}) {
    const char* started = std::getenv(variable);
    if (started == nullptr || started == std::to_string(opened->exchange().size)) continue;
    throw Error(Cause::unavailable,
                fmt::format("{} does not belong to this mpirun, whose {} ranks it can't see; name the right "
                            "library's file with --mpi-library",
                            version_of(library), started));
  }
  return opened;
}

std::string why_mpi_lacks(const Problem& problem, bool in_place) {
  const dsl::KindTraits& kind = dsl::traits(problem.kind);
  if (function_for(problem.kind) == nullptr) return fmt::format("MPI has no {}", kind.name);
  if (kind.reduces && (!mpi_name_of(problem.type) || !mpi_name_of(problem.op)))
    return fmt::format("MPI has no {} of {}", runtime::name_of(problem.op), runtime::name_of(problem.type));
  if (in_place && problem.kind == Kind::reduce_scatter)
    return "MPI's in-place reduce_scatter leaves its result elsewhere than the one that is timed here";
  if ((kind.reduces ? problem.count : row_bytes(problem)) > INT_MAX) return "MPI's counts end at 2^31 - 1";
  return "";
}

}  // namespace tutti::bench
