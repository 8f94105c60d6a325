// Turns syntax into the tree that is evaluated: finds each variable and function, expands the macros, and
// refuses whatever muster does not implement. Types are left to the API server, which has checked them.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plugins/cel/functions.h"
#include "plugins/cel/parser.h"

namespace muster::cel {

inline constexpr auto kDeviceFields = std::to_array<std::string_view>({"driver", "attributes", "capacity"});

struct Node {
  enum class Op {
    kLiteral,
    kVariable,
    kDevice,
    kDeviceField,
    kCall,
    kList,
    kMap,
    kAnd,
    kOr,
    kConditional,
    kOptionalOr,
    kOptionalOrValue,
    // The rest bind variables, whose values come from the first operand, for their other operands.
    kBind,
    kOptionalMap,
    kOptionalFlatMap,
    kAll,
    kExists,
    kExistsOne,
    kFilter,
    kTransform,
  };

  Op op = Op::kLiteral;
  std::vector<Node> operands;
  Value literal;
  Overloads overloads;
  size_t slot = 0;   // Of a variable, counted from the outermost, or in kDeviceFields.
  size_t binds = 0;  // How many variables.
};

class Resolver {
 public:
  // Throws Refusal.
  Node resolve(const Syntax& syntax) {
    switch (syntax.kind) {
      case Kind::kLiteral:
        return {.literal = syntax.literal};
      case Kind::kName:
        return name(syntax);
      case Kind::kCall:
        return call(syntax);
      case Kind::kMethod:
        return method(syntax);
      case Kind::kList:
        return {Op::kList, resolve_all(syntax.operands)};
      case Kind::kMap:
        return {Op::kMap, resolve_all(syntax.operands)};
    }
    std::unreachable();
  }

 private:
  using Kind = Syntax::Kind;
  using Op = Node::Op;
  using Operands = std::span<const Syntax>;

  // A method whose arguments are the names of some variables, and then expressions that use them.
  struct Macro {
    std::string_view name;
    size_t variables;
    size_t bodies;
    Op op;
  };
  static constexpr Macro kMacros[] = {
      {"all", 1, 1, Op::kAll},
      {"all", 2, 1, Op::kAll},
      {"exists", 1, 1, Op::kExists},
      {"exists", 2, 1, Op::kExists},
      {"exists_one", 1, 1, Op::kExistsOne},
      {"exists_one", 2, 1, Op::kExistsOne},
      {"existsOne", 2, 1, Op::kExistsOne},
      {"filter", 1, 1, Op::kFilter},
      {"map", 1, 1, Op::kTransform},
      {"map", 1, 2, Op::kTransform},
      {"optMap", 1, 1, Op::kOptionalMap},
      {"optFlatMap", 1, 1, Op::kOptionalFlatMap},
  };

  std::vector<Node> resolve_all(Operands operands) {
    std::vector<Node> nodes;
    for (const Syntax& operand : operands) nodes.push_back(resolve(operand));
    return nodes;
  }

  bool is_global(const Syntax& syntax, std::string_view name) const {
    return syntax.kind == Kind::kName && syntax.name == name && !std::ranges::contains(variables_, name);
  }

  Node name(const Syntax& syntax) const {
    for (size_t slot = variables_.size(); slot-- > 0;) {
      if (variables_[slot] == syntax.name) return {.op = Op::kVariable, .slot = slot};
    }
    if (syntax.name == "device") return {Op::kDevice};
    const auto types = std::span(kTypeNames).first(kNamedTypes);
    if (const auto type = std::ranges::find(types, syntax.name); type != types.end()) {
      return {.literal = {Type{*type}}};
    }
    throw Refusal{"unknown name " + quote(syntax.name), syntax.offset};
  }

  Node call(const Syntax& syntax) {
    const Operands operands = syntax.operands;
    if (syntax.name == "&&") return {Op::kAnd, resolve_all(operands)};
    if (syntax.name == "||") return {Op::kOr, resolve_all(operands)};
    if (syntax.name == "?:") return {Op::kConditional, resolve_all(operands)};
    if (syntax.name == "has") {
      if (operands.size() != 1 || operands[0].name != ".") {
        throw Refusal{"'has' needs a field, as in has(a.b)", syntax.offset};
      }
      check_device_field(operands[0]);
      return function(syntax, "has()", Overload::kGlobal, operands[0].operands);
    }
    if (syntax.name == "." || syntax.name == ".?") {
      const std::optional<size_t> field = check_device_field(syntax);
      if (field && syntax.name == ".") return {.op = Op::kDeviceField, .slot = *field};
    }
    return function(syntax, syntax.name, Overload::kGlobal, operands);
  }

  // Which field the selection takes from `device`. Null if it selects from something else.
  std::optional<size_t> check_device_field(const Syntax& selection) const {
    if (!is_global(selection.operands[0], "device")) return std::nullopt;
    const std::string_view name = selection.operands[1].literal.as<Text>()->view;
    const auto field = std::ranges::find(kDeviceFields, name);
    if (field == kDeviceFields.end()) throw Refusal{"unsupported field " + quote(name), selection.offset};
    return field - kDeviceFields.begin();
  }

  Node method(const Syntax& syntax) {
    const Syntax& receiver = syntax.operands[0];
    const Operands arguments = Operands(syntax.operands).subspan(1);
    if (is_global(receiver, "cel") && syntax.name == "bind" && arguments.size() == 3) {
      return bind(Op::kBind, arguments[1], arguments.first(1), arguments.last(1));
    }
    if (receiver.kind == Kind::kName && is_global(receiver, receiver.name)) {
      const std::string qualified = std::string(receiver.name).append(".").append(syntax.name);
      return function(syntax, qualified, Overload::kGlobal, arguments);
    }
    for (const Macro& macro : kMacros) {
      if (macro.name == syntax.name && macro.variables + macro.bodies == arguments.size()) {
        return bind(macro.op, receiver, arguments.first(macro.variables), arguments.last(macro.bodies));
      }
    }
    if (arguments.size() == 1 && (syntax.name == "or" || syntax.name == "orValue")) {
      return {syntax.name == "or" ? Op::kOptionalOr : Op::kOptionalOrValue, resolve_all(syntax.operands)};
    }
    return function(syntax, syntax.name, Overload::kMethod, syntax.operands);
  }

  Node bind(Op op, const Syntax& source, Operands names, Operands bodies) {
    Node node{.op = op, .binds = names.size()};
    node.operands.push_back(resolve(source));
    for (const Syntax& name : names) {
      if (name.kind != Kind::kName) throw Refusal{"a variable's name is expected", name.offset};
      variables_.push_back(name.name);
    }
    for (const Syntax& body : bodies) node.operands.push_back(resolve(body));
    variables_.resize(variables_.size() - names.size());
    return node;
  }

  Node function(const Syntax& syntax, std::string_view name, Overload::Style style, Operands operands) {
    Node node{.op = Op::kCall, .overloads = find_overloads(name, style, operands.size())};
    if (node.overloads.empty()) throw Refusal{why_unsupported(name, style), syntax.offset};
    node.operands = resolve_all(operands);
    if (name != "matches") return node;
    if (Value& pattern = node.operands[1].literal; pattern.as<Text>()) {
      if (++patterns_ > kMaxPatterns) {
        throw Refusal{"more than " + std::to_string(kMaxPatterns) + " patterns", syntax.offset};
      }
      pattern = compile_pattern(pattern.as<Text>()->view);
      if (const auto* fault = pattern.as<Error>()) {
        throw Refusal{std::string(fault->message.view), operands[1].offset};
      }
    }
    return node;
  }

  static std::string why_unsupported(std::string_view name, Overload::Style style) {
    for (size_t arguments = 0; arguments <= kMaxArguments; ++arguments) {
      if (!find_overloads(name, style, arguments).empty())
        return "wrong number of arguments for " + quote(name);
    }
    return "unsupported function " + quote(name);
  }

  std::vector<std::string_view> variables_;  // Outermost first.
  size_t patterns_ = 0;
};

}  // namespace muster::cel
