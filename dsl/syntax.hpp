// The syntax tree, and the parser that makes it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "dsl/kind.hpp"
#include "dsl/source.hpp"

namespace tutti::dsl {

/// What a node is. The comments give its children.
enum class Tag : std::uint8_t {
  file,        ///< (use | function | pattern | schedule)...
  use,         ///< string
  function,    ///< name, parameters, expression or block
  pattern,     ///< name, parameters, block
  schedule,    ///< kind, name, parameters, block
  parameters,  ///< name..., or in a schedule parameter...
  parameter,   ///< name, expression
  block,       ///< statement...

  send,        ///< view, peer
  recv,        ///< view, peer
  reduce,      ///< view, peer; or view, into, view
  copy,        ///< view, view
  signal,      ///< peer
  wait,        ///< peer
  step,        ///< block
  among,       ///< expression, block
  let,         ///< name, expression
  var,         ///< name, expression
  assignment,  ///< name, index..., expression
  branch,      ///< (condition, block)..., perhaps a last block
  for_loop,    ///< name, expression, block
  together,    ///< `together for`: name, expression, block
  while_loop,  ///< condition, block
  leave,       ///< `return`: perhaps an expression
  assertion,   ///< condition, perhaps a string
  require,     ///< condition, perhaps a string
  pieces,      ///< expression
  scratch,     ///< name, and an index or the view that it is like

  expression,   ///< Operands, prefixes, infixes and indices as written, so a long chain makes no deep tree.
  index,        ///< expression
  call,         ///< name, expression...
  conditional,  ///< (condition, expression)..., expression
  list,         ///< expression...; or expression, (for_clause | if_clause)...
  for_clause,   ///< name, expression
  if_clause,    ///< condition

  kind,
  name,
  integer,
  boolean,
  string,
  prefix,
  infix,
  into,
};

struct Node {
  Tag tag = Tag::file;
  Location where;
  std::string_view text;  ///< All of it, in its source.
  std::vector<Node> children;

  [[nodiscard]] const Node& first() const { return children.front(); }
  [[nodiscard]] const Node& last() const { return children.back(); }
  [[nodiscard]] std::span<const Node> after_first() const { return std::span(children).subspan(1); }

  /// The first N children, to be named as `Tag` lists them: `const auto [name, list, body] =
  /// loop.parts<3>()`.
  template <std::size_t N>
  [[nodiscard]] auto parts() const {
    return [this]<std::size_t... I>(std::index_sequence<I...>) {
      return std::tie(children[I]...);
    }(std::make_index_sequence<N>());
  }
};

/// The parts of a `Tag::function` or a `Tag::pattern`.
struct FunctionSyntax {
  explicit FunctionSyntax(const Node& node)
      : name(node.children[0]), parameters(node.children[1].children), body(node.children[2]) {}

  const Node& name;
  std::span<const Node> parameters;
  const Node& body;
};

/// The parts of a `Tag::schedule`.
struct ScheduleSyntax {
  explicit ScheduleSyntax(const Node& node)
      : kind(kind_named(node.children[0].text).value_or(Kind::barrier)),
        name(node.children[1]),
        parameters(node.children[2].children),
        statements(node.children[3].children) {}

  Kind kind;
  const Node& name;
  std::span<const Node> parameters;
  std::span<const Node> statements;
};

/// What stands between the quotes of a string.
inline std::string_view unquoted(const Node& string) { return string.text.substr(1, string.text.size() - 2); }

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
constexpr bool is_word_character(char c) { return is_letter(c) || is_digit(c); }
constexpr bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

inline constexpr auto reserved_words = std::to_array<std::string_view>(
    {"use",    "fn",     "pattern", "let",    "var",     "if",   "then", "else",  "for",  "in",   "while",
     "return", "assert", "require", "pieces", "scratch", "like", "step", "among", "send", "recv", "reduce",
     "signal", "wait",   "copy",    "to",     "from",    "into", "and",  "or",    "not",  "true", "false"});

constexpr bool is_reserved(std::string_view word) {
  return std::find(reserved_words.begin(), reserved_words.end(), word) != reserved_words.end();
}

/// Brackets, blocks and `if` expressions inside one another. It bounds all recursion over the tree.
inline constexpr int max_nesting = 256;

/// Both take a normalized source, which must outlive the tree, and throw `Error`.
Node parse_file(const Source& source);
Node parse_expression(const Source& source);

}  // namespace tutti::dsl
