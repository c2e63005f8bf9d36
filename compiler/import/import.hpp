// Turns an algorithm in MSCCL's XML into a schedule for the one group size that it was written for.
//
// The stages: `read_elements` parses the text; `describe` checks each element by itself; `Order` pairs sends
// with receives and finds hangs; `check_races` finds steps whose order is left to chance; `translate` follows
// the data and gives each message a step; `write_schedule` makes the text, which the verifier then proves.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/diagnostic.hpp"
#include "dsl/kind.hpp"

namespace tutti::msccl {

inline constexpr std::size_t max_file_bytes = std::size_t{64} << 20;

/// The second line of every imported schedule starts so.
inline constexpr std::string_view written_mark = "# Written by `tutti import`.";

/// What the XML may leave unsaid.
struct Options {
  std::optional<dsl::Kind> kind;  ///< In place of the attribute `coll`.
  int root = 0;
};

struct Imported {
  std::string text;  ///< Of a .tutti file.
  std::string name;  ///< KIND/NAME.
  int ranks = 0;
  /// The XML hangs on a GPU unless a connection has room for this many messages that are not yet received.
  int slots_needed = 0;
  /// Where the XML goes beyond what MSCCL itself loads.
  std::vector<dsl::Remark> warnings;
};

/// `xml.text` holds the file's bytes, in any encoding that XML allows. The schedule is proved. Throws
/// `dsl::Error`, with a line of the XML, for any fault and for a file beyond the limits.
Imported import_xml(const dsl::Source& xml, const Options& options = {});

}  // namespace tutti::msccl
