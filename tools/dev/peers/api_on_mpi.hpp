// As much of <tutti/tutti.hpp> as the conjugate-gradient example uses, on MPI's own collectives. With this in
// its place, tools/dev/compare-applications builds the same solver without Tutti.
#pragma once

#include <mpi.h>

#include <cstdlib>
#include <span>
#include <string_view>
#include <vector>

namespace tutti {

struct Report {
  std::string_view schedule = "MPI_Iallreduce";
  std::string_view engine = "MPI";
};

struct Rows {
  std::span<const std::size_t> counts;
  std::span<const std::ptrdiff_t> offsets;
};

struct Request {
  void test() {
    int done = 0;
    if (request != MPI_REQUEST_NULL) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  }
  void wait() { MPI_Wait(&request, MPI_STATUS_IGNORE); }

  MPI_Request request = MPI_REQUEST_NULL;
};

struct Persistent : Request {
  Persistent& allreduce(std::span<double> data) {
    values = data;
    return *this;
  }
  void start() {
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), values.size(), MPI_DOUBLE, MPI_SUM, group, &request);
  }
  static Report report() { return {}; }

  MPI_Comm group;
  std::span<double> values;
};

class Communicator {
 public:
  static Communicator from_launcher() {
    MPI_Init(nullptr, nullptr);
    std::atexit([] { MPI_Finalize(); });
    return Communicator(MPI_COMM_WORLD);
  }

  Communicator duplicate() {
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(group_, &copy);
    return Communicator(copy);
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  void use(int /*schedule*/) {}
  Persistent persistent() { return {{}, group_, {}}; }

  void allreduce(std::span<double> values) {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), values.size(), MPI_DOUBLE, MPI_SUM, group_);
  }

  /// The example's rows are the same both ways.
  void alltoallv(std::span<const double> in, Rows rows, std::span<double> out, Rows /*out_rows*/) {
    counts_.assign(rows.counts.begin(), rows.counts.end());
    offsets_.assign(rows.offsets.begin(), rows.offsets.end());
    MPI_Alltoallv(in.data(), counts_.data(), offsets_.data(), MPI_DOUBLE, out.data(), counts_.data(),
                  offsets_.data(), MPI_DOUBLE, group_);
  }

 private:
  explicit Communicator(MPI_Comm group) : group_(group) {
    MPI_Comm_rank(group, &rank_);
    MPI_Comm_size(group, &size_);
  }

  MPI_Comm group_;
  int rank_ = 0;
  int size_ = 0;
  std::vector<int> counts_;
  std::vector<int> offsets_;
};

namespace compiled {
inline int allreduce_dot_products() { return 0; }
inline int alltoall_direct() { return 0; }
}  // namespace compiled

}  // namespace tutti

inline std::string_view name_of(std::string_view engine) { return engine; }
