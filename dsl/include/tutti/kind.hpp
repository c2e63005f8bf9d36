// The kinds of collective, and the one table of the buffers that each has. The language, the runtime and the
// bindings all read it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tutti {

/// A buffer holds one row of `count` elements, or a row for each rank.
enum class Kind : std::uint8_t {
  barrier,         ///< No rank returns before all have called.
  fanin,           ///< The root does not return before all have called.
  fanout,          ///< No rank returns before the root has called.
  bcast,           ///< The root's `output` goes to every `output`. There is no `input`.
  reduce,          ///< The root gets all inputs combined.
  allreduce,       ///< Every rank gets all inputs combined.
  scan,            ///< Rank r gets the inputs of ranks 0 to r combined.
  exscan,          ///< Rank r gets the inputs of the ranks before it combined; rank 0 gets nothing.
  gather,          ///< Row r of the root's `output` is rank r's input.
  allgather,       ///< Row r of every `output` is rank r's input.
  scatter,         ///< Rank r gets row r of the root's `input`.
  reduce_scatter,  ///< Rank r gets row r of all inputs combined.
  alltoall,        ///< Row s of rank r's `output` is row r of rank s's `input`.
};

namespace kinds {

/// How many rows a buffer has.
enum class Rows : std::uint8_t { none, one, per_rank };

/// The ranks on which a buffer is the caller's.
enum class Holders : std::uint8_t { all, root, all_but_first };

struct KindTraits {
  std::string_view name;
  Rows input = Rows::none;
  Rows output = Rows::none;
  bool rooted = false;
  bool reduces = false;
  Holders input_holders = Holders::all;
  Holders output_holders = Holders::all;
};

/// The table is a switch, so that a kind without a row fails to compile. A number that is no kind gets no
/// name.
constexpr KindTraits describe(Kind kind) {
  using enum Rows;
  switch (kind) {
    case Kind::barrier: return {.name = "barrier"};
    case Kind::fanin: return {.name = "fanin", .rooted = true};
    case Kind::fanout: return {.name = "fanout", .rooted = true};
    case Kind::bcast: return {.name = "bcast", .output = one, .rooted = true};
    case Kind::reduce:
      return {.name = "reduce",
              .input = one,
              .output = one,
              .rooted = true,
              .reduces = true,
              .output_holders = Holders::root};
    case Kind::allreduce: return {.name = "allreduce", .input = one, .output = one, .reduces = true};
    case Kind::scan: return {.name = "scan", .input = one, .output = one, .reduces = true};
    case Kind::exscan:
      return {.name = "exscan",
              .input = one,
              .output = one,
              .reduces = true,
              .output_holders = Holders::all_but_first};
    case Kind::gather:
      return {.name = "gather",
              .input = one,
              .output = per_rank,
              .rooted = true,
              .output_holders = Holders::root};
    case Kind::allgather: return {.name = "allgather", .input = one, .output = per_rank};
    case Kind::scatter:
      return {.name = "scatter",
              .input = per_rank,
              .output = one,
              .rooted = true,
              .input_holders = Holders::root};
    case Kind::reduce_scatter:
      return {.name = "reduce_scatter", .input = per_rank, .output = one, .reduces = true};
    case Kind::alltoall: return {.name = "alltoall", .input = per_rank, .output = per_rank};
  }
  return {};
}

inline constexpr std::size_t kind_count = [] {
  std::size_t count = 0;
  while (!describe(static_cast<Kind>(count)).name.empty()) ++count;
  return count;
}();

/// In the order of `Kind`.
inline constexpr auto kind_traits = [] {
  std::array<KindTraits, kind_count> all;
  for (std::size_t i = 0; i < kind_count; ++i) all[i] = describe(static_cast<Kind>(i));
  return all;
}();

/// False for a number that a caller has cast to `Kind`. The functions below take only true kinds.
constexpr bool is_kind(Kind kind) { return static_cast<std::size_t>(kind) < kind_count; }

constexpr const KindTraits& traits(Kind kind) { return kind_traits[static_cast<std::size_t>(kind)]; }

constexpr std::int64_t row_count(Rows rows, int size) {
  if (rows == Rows::none) return 0;
  return rows == Rows::one ? 1 : size;
}

constexpr bool is_among(Holders holders, int rank, int root) {
  return holders == Holders::all || (holders == Holders::root ? rank == root : rank != 0);
}

/// Whether `input` holds data on this rank.
constexpr bool has_input(Kind kind, int rank, int root) {
  return traits(kind).input != Rows::none && is_among(traits(kind).input_holders, rank, root);
}

/// Whether `output` is the caller's on this rank. Elsewhere a schedule may use it as working space.
constexpr bool has_result(Kind kind, int rank, int root) {
  return traits(kind).output != Rows::none && is_among(traits(kind).output_holders, rank, root);
}

}  // namespace kinds
}  // namespace tutti
