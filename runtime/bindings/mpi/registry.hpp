// Follows MPI's communicators from their making to their end.
//
// Each gets a name when it is made: a number that is the same on all its ranks, and is kept in an attribute.
// The name comes from the parent's name and from how many children that has had, so it takes no message. With
// it, the first collective can make the communicator's proxy locally. A communicator without a name is left
// to the MPI library.
#pragma once

#include <optional>

#include "runtime/bindings/mpi/proxy.hpp"

namespace tutti::mpi {

/// The ways to make a child, which are counted apart.
enum class Descent : std::uint8_t { copy, part, persistent_call, agreement };
std::uint64_t name_of_child(std::uint64_t parent, Descent descent, std::uint64_t number);

/// Names MPI_COMM_WORLD and MPI_COMM_SELF, after the world has started.
void open_registry();
/// Ends all proxies.
void close_registry();

struct Lookup {
  Proxy* proxy = nullptr;
  Reason refusal = nullptr;  ///< If there is no proxy.
};

/// Local. Throws if Tutti could not start.
Lookup look_up(MPI_Comm comm);
bool has_name(MPI_Comm comm);
/// Whether the communicator of that name has not been freed.
bool is_alive(std::uint64_t name);

/// A part is a child that all ranks of its parent make together, as in MPI_Comm_split.
struct Part {
  std::uint64_t parent = 0;
  std::uint64_t number = 0;
};
/// Before the library makes it. Nothing if the parent has no name.
std::optional<Part> next_part_of(MPI_Comm parent);

// These three follow the library's making of `made`, and are collective on it. Each may be repeated, as
// happens when Fortran's function calls C's.
void register_copy(MPI_Comm made);
/// `made` is MPI_COMM_NULL on the ranks that are left out.
void register_part(const Part& part, MPI_Comm made);
/// For a communicator that only its members have made. They agree on a name by a broadcast.
void register_by_agreement(MPI_Comm made);

/// Spans the library's MPI_Comm_create_group. Open MPI copies the parent's attributes there as it does in
/// MPI_Comm_dup, but the child is no copy: it has other members, and only they make it.
class MakingAmongMembers {
 public:
  explicit MakingAmongMembers(MPI_Comm parent);
  ~MakingAmongMembers();
  MakingAmongMembers(const MakingAmongMembers&) = delete;
  MakingAmongMembers& operator=(const MakingAmongMembers&) = delete;

 private:
  std::optional<MPI_Comm> outer_parent_;
};

/// Spans the freeing of a communicator. Whether the application's attribute callbacks run before ours may
/// differ from rank to rank, so the proxy ends ahead of them all, and the collectives that they make pass
/// through.
class Freeing {
 public:
  explicit Freeing(MPI_Comm comm);
  ~Freeing();
  Freeing(const Freeing&) = delete;
  Freeing& operator=(const Freeing&) = delete;

  /// Whether this thread is freeing it.
  static bool includes(MPI_Comm comm);

 private:
  MPI_Comm comm_;
  const Freeing* outer_;
};

}  // namespace tutti::mpi
