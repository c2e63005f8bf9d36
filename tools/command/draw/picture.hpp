// What a drawing of a schedule shows, in words and without geometry.
#pragma once

#include <string>
#include <vector>

#include "compiler/verify/verify.hpp"

namespace tutti::draw {

inline constexpr int max_ranks = 256;
inline constexpr std::int64_t max_transfers = 20'000;

enum class Style : std::uint8_t { store, reduce, signal, local, stuck, fault, plain };

/// A few words in a rank's lane.
struct Label {
  int rank = 0;
  std::string text;
  Style style = Style::plain;
  std::string tip;  ///< Shown when the pointer rests on it.
};

/// From a label to a peer's lane.
struct Arrow {
  Label from;
  int peer = 0;
  Style head = Style::store;  ///< What the receiver does; `stuck` if nothing arrives.
  std::string target;         ///< The receiver's blocks, if it calls them something else.
  bool between_hosts = false;
};

/// A round, the local transfers before one, or the fault.
struct Column {
  std::string heading;
  std::vector<Arrow> arrows;
  std::vector<Label> labels;
};

struct Picture {
  std::string title;
  std::string subtitle;
  std::vector<std::string> lanes;  ///< Each rank's name.
  std::vector<Column> columns;
  std::string fault;  ///< The verifier's message, if there is one.
};

/// `failure` is the verifier's, if it found one. The schedules are all ranks' as written.
Picture make_picture(const dsl::Definition& definition, const compiler::Case& group,
                     const std::vector<compiler::Schedule>& schedules, const compiler::Failure* failure);

}  // namespace tutti::draw
