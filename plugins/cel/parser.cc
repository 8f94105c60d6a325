// The grammar has no attributes and few rules, which keeps it cheap to compile: its actions drive a
// TreeBuilder, which also applies precedence. Once an action has run the grammar never backtracks over it,
// but fails for good, so parsing takes linear time.
#include "plugins/cel/parser.h"

#include <charconv>
#include <iterator>
#include <optional>

#define BOOST_PARSER_DISABLE_TRACE
#include <boost/locale/utf.hpp>
#include <boost/parser/parser.hpp>

namespace muster::cel {
namespace {

using Kind = Syntax::Kind;
using Token = std::string_view;  // Always a part of the whole text, which gives its offset.
using Utf8 = boost::locale::utf::utf_traits<char>;

constexpr int kPrefixPrecedence = 6;

int precedence(Token binary) {
  if (binary == "||") return 1;
  if (binary == "&&") return 2;
  if (binary == "+" || binary == "-") return 4;
  if (binary == "*" || binary == "/" || binary == "%") return 5;
  return 3;
}

template <typename Number, typename... Base>
std::optional<Number> read_number(std::string_view text, Base... base) {
  Number number{};
  const auto [end, fault] = std::from_chars(text.begin(), text.end(), number, base...);
  if (fault != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

// Removes the escape sequence that opens `text`, its backslash already gone, and gives its code point.
std::optional<uint32_t> consume_escape(std::string_view& text) {
  const char letter = text.front();
  if (const size_t index = Token("abfnrtv\\?\"'`").find(letter); index != Token::npos) {
    text.remove_prefix(1);
    return "\a\b\f\n\r\t\v\\?\"'`"[index];
  }
  const bool octal = letter >= '0' && letter <= '3';
  if (!octal && !Token("xXuU").contains(letter)) return std::nullopt;
  if (!octal) text.remove_prefix(1);
  const size_t digits = octal ? 3 : letter == 'u' ? 4 : letter == 'U' ? 8 : 2;
  if (text.size() < digits) return std::nullopt;
  const auto point = read_number<uint32_t>(text.substr(0, digits), octal ? 8 : 16);
  text.remove_prefix(digits);
  return point && boost::locale::utf::is_valid_codepoint(*point) ? point : std::nullopt;
}

class TreeBuilder {
 public:
  explicit TreeBuilder(std::string_view text) : text_(text) {}

  Syntax finish() { return std::move(trees_.back()); }

  [[noreturn]] void unexpected(Token at) {
    refuse(offset(at) == text_.size() ? "the expression ends too early" : "syntax error", at);
  }

  void begin_expression(Token at) {
    if (std::ssize(pending_) == kMaxDepth) too_deep(at);
    pending_.emplace_back();
  }
  void end_operators(Token) { apply_operators(0); }
  void end_expression(Token) { pending_.pop_back(); }

  void prefix(Token token) {
    std::vector<Operator>& pending = pending_.back();
    // CEL drops a doubled `!` or `-` without looking at the operand.
    if (!pending.empty() && pending.back().precedence == kPrefixPrecedence && pending.back().token == token) {
      pending.pop_back();
    } else {
      pending.push_back({token, kPrefixPrecedence});
    }
  }

  void binary(Token token) {
    apply_operators(precedence(token));
    pending_.back().push_back({token, precedence(token)});
  }

  void number(Token token) {
    std::string digits(token);
    const size_t x = digits.find_first_of("xX");
    const int base = x == Token::npos ? 10 : 16;
    if (base == 16) digits.erase(x, 1);
    auto push = [&](auto number) {
      if (!number) refuse("the number " + quote(token) + " is out of range", token);
      literal({*number}, token);
    };
    if (digits.ends_with('u') || digits.ends_with('U')) {
      digits.pop_back();
      push(read_number<uint64_t>(digits, base));
    } else if (base == 10 && digits.find_first_of(".eE") != Token::npos) {
      push(read_number<double>(digits));
    } else {
      push(read_number<int64_t>(digits, base));
    }
  }

  void string(Token token) {
    const bool raw = token[0] == 'r' || token[0] == 'R';
    std::string_view rest = token.substr(raw ? 1 : 0);
    const size_t quotes = rest.starts_with("'''") || rest.starts_with(R"(""")") ? 3 : 1;
    rest = rest.substr(quotes, rest.size() - 2 * quotes);
    if (quotes == 1 && rest.find_first_of("\r\n") != Token::npos) refuse("a string has a line break", token);
    std::string text;
    while (!rest.empty()) {
      const Token next = rest.substr(0, 1);
      rest.remove_prefix(1);
      if (next == "\\" && !raw) {
        const std::optional<uint32_t> point = consume_escape(rest);
        if (!point) refuse("invalid escape sequence", next);
        Utf8::encode(*point, std::back_inserter(text));
      } else if (next != "\r") {
        text += next;
      } else if (!rest.starts_with('\n')) {
        text += '\n';
      }
    }
    literal({own(std::move(text))}, token);
  }

  [[noreturn]] void bytes(Token token) { refuse("bytes are not supported", token); }

  void name(Token token) {
    if (token == "true" || token == "false") return literal({token == "true"}, token);
    if (token == "null") return literal({}, token);
    combine(Kind::kName, token, token, 0);
  }

  void field(Token token) { literal({own(std::string(token))}, token); }

  // Each of these opens a node, whose operands are the trees built until `close`.
  void open_call(Token token) { open(Kind::kCall, token, token, 0); }
  void open_method(Token token) { open(Kind::kMethod, token, token, 1); }
  void open_list(Token token) { open(Kind::kList, "", token, 0); }
  void open_map(Token token) { open(Kind::kMap, "", token, 0); }
  void open_conditional(Token token) { open(Kind::kCall, "?:", token, 1); }
  void open_select(Token token) { open(Kind::kCall, token.ends_with('?') ? ".?" : ".", token, 1); }
  void open_index(Token token) { open(Kind::kCall, token.ends_with('?') ? "[?]" : "[]", token, 1); }

  void close(Token) {
    const Open node = open_.back();
    open_.pop_back();
    combine(node.kind, node.name, node.at, trees_.size() - node.first_operand);
  }

 private:
  struct Operator {
    Token token;
    int precedence;
  };
  struct Open {
    Kind kind;
    std::string_view name;
    Token at;
    size_t first_operand;
  };

  size_t offset(Token at) const { return at.data() - text_.data(); }
  [[noreturn]] void refuse(std::string reason, Token at) const {
    throw Refusal{std::move(reason), offset(at)};
  }
  [[noreturn]] void too_deep(Token at) const {
    refuse("the expression nests more than " + std::to_string(kMaxDepth) + " deep", at);
  }

  void literal(Value value, Token at) {
    trees_.push_back({.offset = offset(at), .literal = std::move(value)});
  }

  void open(Kind kind, std::string_view name, Token at, size_t operands_so_far) {
    open_.push_back({kind, name, at, trees_.size() - operands_so_far});
  }

  void adopt(Syntax& parent, Syntax child, Token at) const {
    if (child.depth == kMaxDepth) too_deep(at);
    parent.depth = std::max(parent.depth, child.depth + 1);
    parent.operands.push_back(std::move(child));
  }

  // Replaces the newest `operands` trees with their parent.
  void combine(Kind kind, std::string_view name, Token at, size_t operands) {
    Syntax parent{.kind = kind, .name = name, .offset = offset(at)};
    const size_t first = trees_.size() - operands;
    for (size_t i = first; i < trees_.size(); ++i) adopt(parent, std::move(trees_[i]), at);
    trees_.resize(first);
    trees_.push_back(std::move(parent));
  }

  void apply_operators(int least_precedence) {
    std::vector<Operator>& pending = pending_.back();
    for (; !pending.empty() && pending.back().precedence >= least_precedence; pending.pop_back()) {
      const auto [token, rank] = pending.back();
      if ((token == "&&" || token == "||") && trees_[trees_.size() - 2].name == token) {
        adopt(trees_[trees_.size() - 2], std::move(trees_.back()), token);
        trees_.pop_back();
      } else {
        combine(Kind::kCall, token, token, rank == kPrefixPrecedence ? 1 : 2);
      }
    }
  }

  std::string_view text_;
  std::vector<Syntax> trees_;
  std::vector<std::vector<Operator>> pending_;  // For each expression that has begun.
  std::vector<Open> open_;
};

namespace bp = boost::parser;
using bp::char_;
using bp::eps;
using bp::lit;
using Build = TreeBuilder;

// A semantic action, which hands the matched text to the builder.
struct Do {
  void (Build::*step)(Token);

  void operator()(const auto& context) const {
    const auto& matched = bp::_where(context);
    (bp::_globals(context).*step)(Token(matched.begin(), matched.end()));
  }
};

constexpr bp::rule<struct GapTag> gap = "white space";
constexpr bp::rule<struct WordTag> word = "a name";
constexpr bp::rule<struct LiteralTag> literal = "a literal";
constexpr bp::rule<struct OperandTag> operand = "an operand";
constexpr bp::rule<struct ExpressionTag> expression = "an expression";

constexpr auto fail = eps[Do{&Build::unexpected}];
constexpr auto close = eps[Do{&Build::close}];
constexpr auto token(char c) { return lit(c) >> gap; }
constexpr auto expect(char c) { return (lit(c) | fail) >> gap; }

constexpr auto gap_def = bp::omit[*(lit(' ') | '\t' | '\n' | '\f' | '\r' | "//" >> *(char_ - '\n'))];

constexpr auto digit = char_('0', '9');
constexpr auto letter = char_('a', 'z') | char_('A', 'Z') | char_('_');
constexpr auto word_def = bp::omit[letter >> *(letter | digit)];

constexpr auto digits = bp::omit[+digit];
constexpr auto hexadecimal = "0x" >> bp::omit[+(digit | char_('a', 'f') | char_('A', 'F'))];
constexpr auto fraction = '.' >> digits;
constexpr auto exponent = (lit('e') | 'E') >> -(lit('+') | '-') >> digits;
constexpr auto integer = (hexadecimal | digits) >> -(lit('u') | 'U');
constexpr auto real = -digits >> fraction >> -exponent | digits >> exponent;
// The sign is part of the literal, or the least int could not be written.
constexpr auto number = -lit('-') >> (real | integer);

constexpr auto escaped(const char* mark) {
  return bp::omit[lit(mark) >> *('\\' >> char_ | (char_ - lit(mark))) >> lit(mark)];
}
constexpr auto verbatim(const char* mark) { return bp::omit[lit(mark) >> *(char_ - lit(mark)) >> lit(mark)]; }
constexpr auto string =
    escaped("'''") | escaped(R"(""")") | escaped("'") | escaped("\"") |
    (lit('r') | 'R') >> (verbatim("'''") | verbatim(R"(""")") | verbatim("'") | verbatim("\""));
constexpr auto bytes = (lit('b') | 'B') >> -(lit('r') | 'R') >> (lit('\'') | '"');
constexpr auto literal_def =
    number[Do{&Build::number}] | string[Do{&Build::string}] | bytes[Do{&Build::bytes}];

constexpr auto callee = &(word >> gap >> '(');
constexpr auto arguments = gap >> token('(') >> -(!lit(')') >> expression % token(',')) >>
                           expect(')') >> close;
constexpr auto separator(char end) { return token(',') | &lit(end) | fail; }
constexpr auto list = lit('[')[Do{&Build::open_list}] >> gap >>
                      *(!lit(']') >> expression >> separator(']')) >> ']' >> close;
constexpr auto map = lit('{')[Do{&Build::open_map}] >> gap >>
                     *(!lit('}') >> expression >> expect(':') >> expression >> separator('}')) >>
                     '}' >> close;
constexpr auto primary = literal | callee >> word[Do{&Build::open_call}] >> arguments |
                         word[Do{&Build::name}] | token('(') >> expression >> expect(')') | list | map | fail;

constexpr auto maybe = -(gap >> '?');
constexpr auto method = token('.') >> callee >> word[Do{&Build::open_method}] >> arguments;
constexpr auto select =
    ('.' >> maybe)[Do{&Build::open_select}] >> gap >> (word[Do{&Build::field}] | fail) >> close;
constexpr auto index = ('[' >> maybe)[Do{&Build::open_index}] >> gap >> expression >> expect(']') >> close;
constexpr auto prefix = (lit('!') | '-' >> !digits)[Do{&Build::prefix}];
constexpr auto operand_def = *(prefix >> gap) >> primary >> gap >> *((method | select | index) >> gap);

constexpr auto binary = lit("||") | "&&" | "==" | "!=" | "<=" | ">=" | '<' | '>' | '+' | '-' | '*' | '/' |
                        '%' | "in" >> !(letter | digit);
constexpr auto branches = lit('?')[Do{&Build::open_conditional}] >> gap >> expression >>
                          expect(':') >> expression >> close;
constexpr auto expression_def =
    eps[Do{&Build::begin_expression}] >> operand % (binary[Do{&Build::binary}] >> gap) >>
    eps[Do{&Build::end_operators}] >> -branches >> eps[Do{&Build::end_expression}];

BOOST_PARSER_DEFINE_RULES(gap, word, literal, operand, expression);

}  // namespace

Syntax parse(std::string_view text) {
  for (const char* next = text.begin(); next != text.end();) {
    const size_t offset = next - text.begin();
    if (!boost::locale::utf::is_valid_codepoint(Utf8::decode(next, text.end()))) {
      throw Refusal{"invalid UTF-8", offset};
    }
  }
  TreeBuilder builder(text);
  const char* next = text.begin();
  bp::prefix_parse(next, text.end(), bp::with_globals(gap >> expression >> (bp::eoi | fail), builder));
  return builder.finish();
}

}  // namespace muster::cel
