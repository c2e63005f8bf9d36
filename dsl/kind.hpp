// The 13 kinds of collective, and the buffers that each one has.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tutti::dsl {

enum class Kind : std::uint8_t {
  barrier,
  fanin,
  fanout,
  bcast,
  reduce,
  allreduce,
  scan,
  exscan,
  gather,
  allgather,
  scatter,
  reduce_scatter,
  alltoall
};

/// How many rows of `pieces` blocks a buffer has.
enum class Rows : std::uint8_t { none, one, per_rank };

struct KindTraits {
  std::string_view name;
  Rows input;
  Rows output;
  bool rooted;
  bool reduces;
};

inline constexpr std::array<KindTraits, 13> kind_traits{{
    {"barrier", Rows::none, Rows::none, false, false},
    {"fanin", Rows::none, Rows::none, true, false},
    {"fanout", Rows::none, Rows::none, true, false},
    {"bcast", Rows::none, Rows::one, true, false},
    {"reduce", Rows::one, Rows::one, true, true},
    {"allreduce", Rows::one, Rows::one, false, true},
    {"scan", Rows::one, Rows::one, false, true},
    {"exscan", Rows::one, Rows::one, false, true},
    {"gather", Rows::one, Rows::per_rank, true, false},
    {"allgather", Rows::one, Rows::per_rank, false, false},
    {"scatter", Rows::per_rank, Rows::one, true, false},
    {"reduce_scatter", Rows::per_rank, Rows::one, false, true},
    {"alltoall", Rows::per_rank, Rows::per_rank, false, false},
}};

constexpr const KindTraits& traits(Kind kind) { return kind_traits[static_cast<std::size_t>(kind)]; }

constexpr std::optional<Kind> kind_named(std::string_view name) {
  for (std::size_t i = 0; i < kind_traits.size(); ++i) {
    if (kind_traits[i].name == name) return static_cast<Kind>(i);
  }
  return std::nullopt;
}

constexpr std::int64_t row_count(Rows rows, int size) {
  if (rows == Rows::none) return 0;
  return rows == Rows::one ? 1 : size;
}

/// Whether `input` holds data on this rank.
constexpr bool has_input(Kind kind, int rank, int root) {
  return traits(kind).input != Rows::none && (kind != Kind::scatter || rank == root);
}

/// Whether `output` is the caller's on this rank. Elsewhere it is working space.
constexpr bool has_result(Kind kind, int rank, int root) {
  if (kind == Kind::reduce || kind == Kind::gather) return rank == root;
  if (kind == Kind::exscan) return rank != 0;
  return traits(kind).output != Rows::none;
}

}  // namespace tutti::dsl
