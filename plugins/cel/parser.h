// CEL's syntax: from text to a tree whose names are not yet resolved.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "plugins/cel/value.h"

namespace muster::cel {

struct Syntax {
  enum class Kind {
    kLiteral,
    kName,
    kCall,    // Of a function, or of an operator such as `+`, `?:`, `[]`, `[?]`, `.` or `.?`.
    kMethod,  // The first operand is the receiver.
    kList,
    kMap,  // Keys and values alternate.
  };

  Kind kind = Kind::kLiteral;
  std::string_view name;
  size_t offset = 0;
  Value literal;
  // A chain of `&&` or of `||` is one call. The field after `.` or `.?` is a string literal.
  std::vector<Syntax> operands;
  int depth = 1;
};

// Why an expression does not compile. It is thrown no further than Program::compile.
struct Refusal {
  std::string reason;
  size_t offset = 0;
};

// The tree refers to `text`, and is at most kMaxDepth deep. Throws Refusal.
Syntax parse(std::string_view text);

}  // namespace muster::cel
