// The grammar, in Boost.Spirit X3. No rule has an attribute: the `node` directive builds the tree.
#include <fmt/core.h>

#include <algorithm>
#include <boost/spirit/home/x3/auxiliary/eoi.hpp>
#include <boost/spirit/home/x3/char.hpp>
#include <boost/spirit/home/x3/core.hpp>
#include <boost/spirit/home/x3/directive/lexeme.hpp>
#include <boost/spirit/home/x3/directive/with.hpp>
#include <boost/spirit/home/x3/nonterminal/rule.hpp>
#include <boost/spirit/home/x3/operator.hpp>
#include <boost/spirit/home/x3/string/literal_string.hpp>
#include <iterator>

#include "dsl/kind.hpp"
#include "dsl/syntax.hpp"
#include "dsl/syntax_error.hpp"
#include "dsl/text.hpp"

namespace tutti::dsl {
namespace {

namespace x3 = boost::spirit::x3;
using Iterator = const char*;

/// Collects nodes as they are recognized. A node adopts those that were finished while it was open.
class TreeBuilder {
 public:
  explicit TreeBuilder(const Source& source) : source_(source), locator_(source) {}

  void open(Tag tag, Iterator start) {
    const Location where = locator_.at(start);
    if (nests(tag) && ++nesting_ > max_nesting) {
      throw Error(Code::limit, where, fmt::format("brackets and blocks nest more than {} deep", max_nesting));
    }
    open_.push_back({tag, where, start, finished_.size()});
  }

  void close(bool matched, Iterator end) {
    const Opening opening = open_.back();
    open_.pop_back();
    if (nests(opening.tag)) --nesting_;
    const auto children = finished_.begin() + static_cast<std::ptrdiff_t>(opening.first_child);
    Node node{opening.tag, opening.where, {opening.start, end}, {}};
    node.children.assign(std::make_move_iterator(children), std::make_move_iterator(finished_.end()));
    finished_.erase(children, finished_.end());
    if (matched) finished_.push_back(std::move(node));
  }

  [[noreturn]] void fail(Iterator position, std::string_view wanted) const {
    Diagnostic diagnostic = syntax_error(source_, position, wanted);
    if (wanted == expected::statement && *position == '\0') {
      diagnostic.notes.push_back(remark_at(open_.back().where, "this `{` is never closed"));
    }
    throw Error(std::move(diagnostic));
  }

  Node take_root() { return std::move(finished_.back()); }

 private:
  struct Opening {
    Tag tag;
    Location where;
    Iterator start;
    std::size_t first_child;
  };

  static bool nests(Tag tag) { return tag == Tag::expression || tag == Tag::block; }

  const Source& source_;
  Locator locator_;
  std::vector<Opening> open_;
  std::vector<Node> finished_;
  int nesting_ = 0;
};

struct NoAttribute {
  using attribute_type = x3::unused_type;
  static constexpr bool has_attribute = false;
};

/// Makes a node of whatever its subject matches.
template <typename Subject>
struct NodeDirective : x3::parser<NodeDirective<Subject>>, NoAttribute {
  Tag tag;
  Subject subject;

  template <typename Context, typename RuleContext, typename Attribute>
  bool parse(Iterator& first, Iterator last, const Context& context, RuleContext& rule, Attribute&) const {
    TreeBuilder& builder = x3::get<TreeBuilder>(context);
    Iterator position = first;
    x3::skip_over(position, last, context);
    builder.open(tag, position);
    const bool matched = subject.parse(position, last, context, rule, x3::unused);
    builder.close(matched, position);
    if (matched) first = position;
    return matched;
  }
};

/// The last of some alternatives: reports what was wanted. After it there is no backtracking.
struct Missing : x3::parser<Missing>, NoAttribute {
  std::string_view wanted;

  template <typename Context, typename RuleContext, typename Attribute>
  bool parse(Iterator& first, Iterator last, const Context& context, RuleContext&, Attribute&) const {
    x3::skip_over(first, last, context);
    const TreeBuilder& builder = x3::get<TreeBuilder>(context);
    builder.fail(first, wanted);
  }
};

/// A whole word that is `spelling`, or, if there is a test, that passes it.
struct Word : x3::parser<Word>, NoAttribute {
  std::string_view spelling;
  bool (*test)(std::string_view) = nullptr;

  template <typename Context, typename RuleContext, typename Attribute>
  bool parse(Iterator& first, Iterator last, const Context& context, RuleContext&, Attribute&) const {
    Iterator start = first;
    x3::skip_over(start, last, context);
    const std::string_view word(start, std::find_if_not(start, last, is_word_character));
    if (word.empty() || !(test != nullptr ? test(word) : word == spelling)) return false;
    first = start + word.size();
    return true;
  }
};

/// A character that passes a test. Spirit's own classes depend on the locale and reject UTF-8.
struct CharacterIf : x3::char_parser<CharacterIf>, NoAttribute {
  bool (*passes)(char);

  template <typename Context>
  [[nodiscard]] bool test(char c, const Context&) const {
    return passes(c);
  }
};

template <typename Subject>
constexpr NodeDirective<Subject> node(Tag tag, const Subject& subject) {
  return {{}, {}, tag, subject};
}
constexpr Missing missing(std::string_view wanted) { return {{}, {}, wanted}; }
constexpr Word word(std::string_view spelling) { return {{}, {}, spelling, nullptr}; }
constexpr Word word_if(bool (*test)(std::string_view)) { return {{}, {}, {}, test}; }
constexpr CharacterIf character_if(bool (*test)(char)) { return {{}, {}, test}; }

bool is_name(std::string_view text) { return is_letter(text[0]) && !is_reserved(text); }
bool is_number(std::string_view text) { return is_digit(text[0]); }
bool is_kind(std::string_view text) { return kind_named(text).has_value(); }
bool is_boolean(std::string_view text) { return text == "true" || text == "false"; }
bool is_infix_word(std::string_view text) { return text == "or" || text == "and" || text == "in"; }
bool is_infix_sign(char c) { return std::string_view("<>|^&+-*/%").find(c) != std::string_view::npos; }
bool is_in_line(char c) { return c != '\n'; }
bool is_in_string(char c) { return c != '\n' && c != '"'; }

using x3::lexeme;
using x3::lit;

constexpr x3::rule<class ExpressionRule> expression = "expression";
constexpr x3::rule<class OperandRule> operand = "operand";
constexpr x3::rule<class InfixRule> infix = "infix";
constexpr x3::rule<class IndexRule> index = "index";
constexpr x3::rule<class CallRule> call = "call";
constexpr x3::rule<class ListRule> list = "list";
constexpr x3::rule<class ConditionalRule> conditional = "conditional";
constexpr x3::rule<class StringRule> string = "string";
constexpr x3::rule<class BlockRule> block = "block";
constexpr x3::rule<class TransferRule> transfer = "transfer";
constexpr x3::rule<class ControlRule> control = "control";
constexpr x3::rule<class DeclarationRule> declaration = "declaration";
constexpr x3::rule<class ClaimRule> claim = "claim";
constexpr x3::rule<class NamesRule> names = "names";
constexpr x3::rule<class DefaultsRule> defaults = "defaults";
constexpr x3::rule<class DefinitionRule> definition = "definition";

constexpr auto blank = character_if(is_space) | (lit('#') >> *character_if(is_in_line));

constexpr auto name = node(Tag::name, word_if(is_name));
constexpr auto new_name = name | missing(expected::name);
constexpr auto equals = lexeme[lit('=') >> !lit('=')] | missing("`=`");
constexpr auto in = word("in") | missing("`in`");
constexpr auto to = word("to") | missing("`to`");

/// The rest of a list in brackets. The last item may be followed by a comma.
template <typename Item>
constexpr auto items_until(char closer, const Item& item, std::string_view wanted) {
  return *(!lit(closer) >> item >> (lit(',') | &lit(closer) | missing(wanted))) >> lit(closer);
}

// Expressions. Precedence is applied later, to the flat row of operands and operators.

constexpr auto prefix = node(Tag::prefix, lit('-') | lit('~') | word("not"));
constexpr auto expression_def = node(Tag::expression, (*prefix >> operand >> *index) % infix);

constexpr auto infix_def =
    node(Tag::infix, lit("==") | lit("!=") | lit("<=") | lit(">=") | lit("++") | lit("..") | lit("<<") |
                         lit(">>") | lit("**") | character_if(is_infix_sign) | word_if(is_infix_word));

constexpr auto operand_def =
    node(Tag::integer, word_if(is_number)) | node(Tag::boolean, word_if(is_boolean)) | call | name | list |
    conditional | (lit('(') >> expression >> (lit(')') | missing("`)`"))) | missing("an expression");

constexpr auto index_def = node(Tag::index, lit('[') >> expression >> (lit(']') | missing("`]`")));
constexpr auto call_def = node(Tag::call, name >> lit('(') >> items_until(')', expression, "`,` or `)`"));

constexpr auto for_clause = node(Tag::for_clause, word("for") >> new_name >> in >> expression);
constexpr auto if_clause = node(Tag::if_clause, word("if") >> expression);
constexpr auto after_first_element =
    (for_clause >> *(for_clause | if_clause) >> (lit(']') | missing("`for`, `if` or `]`"))) |
    (lit(',') >> items_until(']', expression, "`,` or `]`")) | lit(']') | missing("`,`, `for` or `]`");
constexpr auto list_def = node(Tag::list, lit('[') >> (lit(']') | (expression >> after_first_element)));

constexpr auto conditional_def =
    node(Tag::conditional, +(word("if") >> expression >> (word("then") | missing("`then`")) >> expression >>
                             (word("else") | missing("`else`"))) >>
                               expression);

constexpr auto string_def =
    node(Tag::string, lexeme[lit('"') >> *character_if(is_in_string) >>
                             (lit('"') | missing("a straight `\"` to end the string"))]) |
    missing("a string in double quotes");

// Statements.

constexpr auto transfer_def =
    node(Tag::send, word("send") >> expression >> to >> expression) |
    node(Tag::recv, word("recv") >> expression >> (word("from") | missing("`from`")) >> expression) |
    node(Tag::reduce, word("reduce") >> expression >>
                          (word("from") | node(Tag::into, word("into")) | missing("`from` or `into`")) >>
                          expression) |
    node(Tag::copy, word("copy") >> expression >> to >> expression) |
    node(Tag::signal, word("signal") >> expression) | node(Tag::wait, word("wait") >> expression);

constexpr auto guarded_block = word("if") >> expression >> block;
constexpr auto loop = new_name >> in >> expression >> block;
// `together` is not reserved: it is a name wherever no `for` follows it at the start of a statement.
constexpr auto control_def =
    node(Tag::step, word("step") >> block) | node(Tag::among, word("among") >> expression >> block) |
    node(Tag::branch, (guarded_block % word("else")) >> -(word("else") >> block)) |
    node(Tag::for_loop, word("for") >> loop) | node(Tag::together, word("together") >> word("for") >> loop) |
    node(Tag::while_loop, word("while") >> expression >> block) |
    node(Tag::leave, word("return") >> (&lit('}') | &lit(';') | expression));

constexpr auto declaration_def =
    node(Tag::let, word("let") >> new_name >> equals >> expression) |
    node(Tag::var, word("var") >> new_name >> equals >> expression) |
    node(Tag::scratch,
         word("scratch") >> new_name >> (index | (word("like") >> expression) | missing("`[` or `like`"))) |
    node(Tag::assignment, name >> (+index | &lit('=')) >> equals >> expression);

constexpr auto claim_def = node(Tag::assertion, word("assert") >> expression >> -(lit(',') >> string)) |
                           node(Tag::require, word("require") >> expression >> -(lit(',') >> string)) |
                           node(Tag::pieces, word("pieces") >> expression);

constexpr auto statement = transfer | declaration | claim | call | control;
constexpr auto block_def = node(Tag::block, (lit('{') | missing("`{`")) >> *(statement >> -lit(';')) >>
                                                (lit('}') | missing(expected::statement)));

// Definitions.

constexpr auto names_def =
    node(Tag::parameters, (lit('(') | missing("`(`")) >> items_until(')', new_name, "`,` or `)`"));
constexpr auto defaults_def = node(
    Tag::parameters,
    -(lit('(') >> items_until(')', node(Tag::parameter, new_name >> equals >> expression), "`,` or `)`")));

constexpr auto definition_def =
    node(Tag::use, word("use") >> string) |
    node(Tag::function, word("fn") >> new_name >> names >>
                            ((lit('=') >> expression) | (&lit('{') >> block) | missing("`=` or `{`"))) |
    node(Tag::pattern, word("pattern") >> new_name >> names >> block) |
    node(Tag::schedule, node(Tag::kind, word_if(is_kind)) >> new_name >> defaults >> block);

BOOST_SPIRIT_DEFINE(expression, operand, infix, index, call, list, conditional, string, block, transfer,
                    control, declaration, claim, names, defaults, definition)

template <typename Grammar>
Node parse(const Source& source, const Grammar& grammar) {
  TreeBuilder builder(source);
  Iterator first = source.text.data();
  // Every way to fail ends in `missing`, which throws.
  x3::phrase_parse(first, first + source.text.size(), x3::with<TreeBuilder>(builder)[grammar], blank);
  return builder.take_root();
}

}  // namespace

Node parse_file(const Source& source) {
  return parse(source, node(Tag::file, *definition >> (x3::eoi | missing(expected::definition))));
}

Node parse_expression(const Source& source) {
  return parse(source, expression >> (x3::eoi | missing("the end of the value")));
}

}  // namespace tutti::dsl
