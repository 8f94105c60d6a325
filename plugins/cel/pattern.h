// The regular expressions of `matches`. CEL's are RE2's, so a pattern is rewritten into one that means the
// same to std::regex, and refused where there is none. Matching never backtracks: it takes time in
// proportion to the text's length times the pattern's size.
#pragma once

#include <optional>
#include <regex>
#include <string>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <boost/locale/encoding_utf.hpp>

#include "plugins/cel/value.h"

namespace muster::cel {

inline std::wstring code_points(std::string_view text) {
  return boost::locale::conv::utf_to_utf<wchar_t>(text.begin(), text.end());
}

// Rewrites RE2's syntax as ECMAScript's. Every literal character becomes an escape, so that none is misread.
class PatternRewriter {
 public:
  struct Unsupported {
    std::string what;
  };
  struct Part {
    std::wstring text;
    size_t size = 1;  // As kMaxPatternSize counts it.
  };

  explicit PatternRewriter(std::wstring_view pattern) : rest_(pattern) {}

  // Throws Unsupported.
  Part rewrite() {
    Part whole = alternatives(1);
    if (!rest_.empty()) throw Unsupported{"an unmatched ')'"};
    return whole;
  }

 private:
  static constexpr size_t kMaxRepeat = 1000;  // RE2's.

  bool take(std::wstring_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  wchar_t next() {
    if (rest_.empty()) throw Unsupported{"an unfinished class or escape"};
    const wchar_t c = rest_.front();
    rest_.remove_prefix(1);
    return c;
  }

  Part alternatives(int depth) {
    if (depth > kMaxDepth) throw Unsupported{absl::StrCat("groups more than ", kMaxDepth, " deep")};
    const bool outer_folds = folds_;
    Part all{L"(?:"};
    while (!rest_.empty() && rest_.front() != ')') {
      if (take(L"(?i)")) {
        folds_ = true;
        continue;
      }
      const Part part = take(L"|") ? Part{L"|"} : repeated(atom(depth));
      all.text += part.text;
      all.size += part.size;
      if (all.size > kMaxPatternSize) throw Unsupported{absl::StrCat("a size above ", kMaxPatternSize)};
    }
    folds_ = outer_folds;
    all.text += L')';
    return all;
  }

  Part atom(int depth) {
    if (take(L"(")) return group(depth);
    if (take(L"[")) return {character_class()};
    if (take(L".")) return {LR"([^\n])"};
    if (take(L"^") || take(LR"(\A)")) return {L"(?:^)", 2};
    if (take(L"$") || take(LR"(\z)")) return {L"(?:$)", 2};
    if (take(LR"(\b)")) return {LR"((?:\b))", 2};
    if (take(LR"(\B)")) return {LR"((?:\B))", 2};
    if (std::wstring_view(L"*+?{").contains(rest_.front())) throw Unsupported{"a misplaced repetition"};
    if (const auto members = shorthand(L"dsw")) return {L"[" + *members + L"]"};
    if (const auto members = shorthand(L"DSW")) return {L"[^" + *members + L"]"};
    const wchar_t c = character();
    return {L"[" + range(c, c) + L"]"};
  }

  Part group(int depth) {
    const bool outer_folds = folds_;
    if (take(L"?i:"))
      folds_ = true;
    else if (!take(L"?:") && take(L"?"))
      throw Unsupported{"'(?' other than '(?:', '(?i:' and '(?i)'"};
    Part inner = alternatives(depth + 1);
    folds_ = outer_folds;
    if (!take(L")")) throw Unsupported{"an unmatched '('"};
    return inner;
  }

  Part repeated(Part part) {
    if (take(L"{")) {
      const size_t least = count();
      size_t copies = least;
      part.text += L'{' + std::to_wstring(least);
      if (take(L",")) {
        const bool bounded = !rest_.starts_with('}');
        copies = bounded ? count() : least + 1;
        part.text += bounded ? L',' + std::to_wstring(copies) : L",";
      }
      if (copies < least || !take(L"}")) throw Unsupported{"an invalid repetition count"};
      part.text += L'}';
      part.size = (part.size + 1) * std::max<size_t>(copies, 1);
    } else if (!rest_.empty() && std::wstring_view(L"*+?").contains(rest_.front())) {
      part.text += next();
      ++part.size;
    } else {
      return part;
    }
    take(L"?");  // Laziness cannot change whether there is a match.
    return part;
  }

  size_t count() {
    const size_t digits = std::min(rest_.find_first_not_of(L"0123456789"), rest_.size());
    const bool padded = digits > 1 && rest_.front() == '0';
    size_t number = 0;
    for (size_t i = 0; i < digits && number <= kMaxRepeat; ++i) number = number * 10 + (next() - '0');
    if (digits == 0 || padded || number > kMaxRepeat) throw Unsupported{"an invalid repetition count"};
    return number;
  }

  std::wstring character_class() {
    std::wstring text = take(L"^") ? L"[^" : L"[";
    do {  // A `]` that comes first is a member.
      if (const auto members = shorthand(L"dsw").or_else([&] { return named_class(); })) {
        text += *members;
        continue;
      }
      const wchar_t first = character();
      const wchar_t last = !rest_.starts_with(L"-]") && take(L"-") ? character() : first;
      if (last < first) throw Unsupported{"a reversed range"};
      text += range(first, last);
    } while (!take(L"]"));
    return text + L']';
  }

  // The members of \d, \s or \w, as spelled by the three `letters`.
  std::optional<std::wstring> shorthand(std::wstring_view letters) {
    const size_t index = rest_.size() > 1 && rest_[0] == '\\' ? letters.find(rest_[1]) : letters.npos;
    if (index == letters.npos) return std::nullopt;
    rest_.remove_prefix(2);
    return ranges(std::array{L"09", L"\t\n\f\r  ", L"09AZaz__"}[index]);
  }

  std::optional<std::wstring> named_class() {
    if (!take(L"[:")) return std::nullopt;
    for (const auto& [name, ends] : {std::pair<const wchar_t*, const wchar_t*>{L"alnum:]", L"09AZaz"},
                                     {L"alpha:]", L"AZaz"},
                                     {L"digit:]", L"09"},
                                     {L"lower:]", L"az"},
                                     {L"upper:]", L"AZ"},
                                     {L"space:]", L"\t\r  "},
                                     {L"word:]", L"09AZaz__"},
                                     {L"xdigit:]", L"09AFaf"}}) {
      if (take(name)) return ranges(ends);
    }
    throw Unsupported{"an unknown named class"};
  }

  wchar_t character() {
    const bool escaped = take(L"\\");
    const wchar_t c = next();
    if (folds_ && c > 0x7F) throw Unsupported{"'(?i)' on a character beyond ASCII"};
    if (!escaped || (c <= 0x7F && !absl::ascii_isalnum(c))) return c;
    if (const size_t index = std::wstring_view(L"afnrtv").find(c); index != std::wstring_view::npos) {
      return L"\a\f\n\r\t\v"[index];
    }
    throw Unsupported{"the escape " + quote("\\" + boost::locale::conv::utf_to_utf<char>(&c, &c + 1))};
  }

  // `ends` has the first and the last character of each range.
  std::wstring ranges(std::wstring_view ends) const {
    std::wstring text;
    for (size_t i = 0; i < ends.size(); i += 2) text += range(ends[i], ends[i + 1]);
    return text;
  }

  std::wstring range(wchar_t first, wchar_t last) const {
    auto escape = [](wchar_t c) {
      return c > 0x7F ? std::wstring(1, c) : code_points(absl::StrCat("\\x", absl::Hex(c, absl::kZeroPad2)));
    };
    std::wstring text = escape(first) + L'-' + escape(last);
    for (wchar_t c = first; folds_ && c <= last; ++c) {
      if (!absl::ascii_isalpha(c)) continue;
      text += static_cast<wchar_t>(c ^ 0x20);
      // RE2 folds by Unicode, which has a Kelvin sign and a long s.
      if (absl::ascii_tolower(c) == 'k') text += L'\u212A';
      if (absl::ascii_tolower(c) == 's') text += L'\u017F';
    }
    return text;
  }

  std::wstring_view rest_;
  bool folds_ = false;
};

class Pattern {
 public:
  // A Regex or an Error.
  static Value compile(std::string_view text) {
    try {
      const std::wstring points = code_points(text);
      return {std::make_shared<const Pattern>(PatternRewriter(points).rewrite())};
    } catch (const PatternRewriter::Unsupported& unsupported) {
      return error("the pattern " + quote(text) + " is not supported: it has " + unsupported.what);
    }
  }

  // __polynomial selects libstdc++'s breadth-first matcher. A search would restart it at every character,
  // so the pattern is padded instead, and matched once.
  explicit Pattern(const PatternRewriter::Part& part)
      : regex_(L"[^]*" + part.text + L"[^]*",
               std::regex::ECMAScript | std::regex::nosubs | std::regex_constants::__polynomial),
        size_(part.size) {}

  size_t size() const { return size_; }
  bool found_in(std::string_view text) const { return std::regex_match(code_points(text), regex_); }

 private:
  std::wregex regex_;
  size_t size_;
};

}  // namespace muster::cel
