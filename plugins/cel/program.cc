#include "plugins/cel/program.h"

#include <absl/strings/str_cat.h>

#include "plugins/cel/resolver.h"

namespace muster::cel {
namespace {

using Op = Node::Op;

// These borrow from the device, which outlives the evaluation.
Value borrow(const Quantity& quantity) { return {quantity}; }
Value borrow(const AttributeValue& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return {Text{*text}};
  if (const auto* number = std::get_if<int64_t>(&value)) return {*number};
  if (const auto* flag = std::get_if<bool>(&value)) return {*flag};
  return {Version(Version(), &std::get<Semver>(value))};
}

// A map from domain to name to value.
template <typename Entry>
Value by_domain(const std::vector<Entry>& entries) {
  auto text_of = [](const Value& key) { return key.as<Text>()->view; };
  Items domains{.of_domains = true};
  for (const Entry& first : entries) {
    if (std::ranges::contains(domains.keys, first.domain, text_of)) continue;
    Items names;
    names.keys.reserve(entries.size());
    names.values.reserve(entries.size());
    for (const Entry& entry : entries) {
      if (entry.domain != first.domain || std::ranges::contains(names.keys, entry.name, text_of)) continue;
      names.keys.push_back({Text{entry.name}});
      names.values.push_back(borrow(entry.value));
    }
    domains.keys.push_back({Text{first.domain}});
    domains.values.push_back(make<Map>(std::move(names)));
  }
  return make<Map>(std::move(domains));
}

// The result of `&&`, `||`, `all` or `exists`. A term that decides it outranks an error in any other.
class Junction {
 public:
  explicit Junction(bool decisive) : decisive_(decisive), result_{!decisive} {}

  // True once the result is decided.
  bool add(Value condition) {
    const bool decides = condition.as<bool>() && *condition.as<bool>() == decisive_;
    if (decides || !result_.as<Error>()) result_ = std::move(condition);
    return decides;
  }
  const Value& result() const { return result_; }

 private:
  bool decisive_;
  Value result_;
};

// One run of an expression. Throws Budget::Exhausted.
class Evaluation {
 public:
  explicit Evaluation(const DeviceProperties& device) : device_(device) {}

  // A bool or an Error.
  Value condition(const Node& node) {
    Value value = evaluate(node);
    if (value.as<bool>() || value.as<Error>()) return value;
    return error(absl::StrCat("expected a bool, got ", type_name(value)));
  }

 private:
  Value evaluate(const Node& node) {
    budget_.spend(1);
    switch (node.op) {
      case Op::kLiteral:
        return node.literal;
      case Op::kVariable:
        return variables_[node.slot];
      case Op::kDevice:
        return device();
      case Op::kDeviceField:
        return device_field(node.slot);
      case Op::kCall:
        return call(node);
      case Op::kList:
      case Op::kMap:
        return container(node);
      case Op::kAnd:
      case Op::kOr:
        return junction(node);
      case Op::kConditional:
        return conditional(node);
      case Op::kBind:
        // An error is bound like a value, and so counts only if the body uses it.
        return with_variable(evaluate(node.operands[0]), node.operands[1]);
      case Op::kOptionalOr:
      case Op::kOptionalOrValue:
      case Op::kOptionalMap:
      case Op::kOptionalFlatMap:
        return unwrap(node);
      case Op::kAll:
      case Op::kExists:
      case Op::kExistsOne:
      case Op::kFilter:
      case Op::kTransform:
        return comprehension(node);
    }
    std::unreachable();
  }

  Value device_field(size_t slot) {
    if (kDeviceFields[slot] == "driver") return {Text{device_.driver}};
    std::optional<Value>& field = fields_[slot];
    if (!field) {
      field =
          kDeviceFields[slot] == "capacity" ? by_domain(device_.capacities) : by_domain(device_.attributes);
    }
    return *field;
  }

  Value device() {
    Items items;
    for (size_t slot = 0; slot < kDeviceFields.size(); ++slot) {
      items.keys.push_back({Text{kDeviceFields[slot]}});
      items.values.push_back(device_field(slot));
    }
    budget_.spend(2 * kDeviceFields.size());
    return make<Map>(std::move(items));
  }

  Value call(const Node& node) {
    std::array<Value, kMaxArguments> arguments;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      arguments[i] = evaluate(node.operands[i]);
      if (arguments[i].as<Error>()) return arguments[i];
    }
    return invoke(node.overloads,
                  {node.overloads.front()->name, std::span(arguments).first(node.operands.size()), budget_});
  }

  Value container(const Node& node) {
    std::vector<Value> values;
    for (const Node& operand : node.operands) {
      if (values.emplace_back(evaluate(operand)).as<Error>()) return values.back();
    }
    return node.op == Op::kMap ? make_map(values, budget_) : make<List>({std::move(values)});
  }

  Value junction(const Node& node) {
    Junction junction(node.op == Op::kOr);
    for (const Node& operand : node.operands) {
      if (junction.add(condition(operand))) break;
    }
    return junction.result();
  }

  Value conditional(const Node& node) {
    const Value choice = condition(node.operands[0]);
    return choice.as<Error>() ? choice : evaluate(node.operands[*choice.as<bool>() ? 1 : 2]);
  }

  Value with_variable(Value value, const Node& body) {
    variables_.push_back(std::move(value));
    Value result = evaluate(body);
    variables_.pop_back();
    return result;
  }

  Value unwrap(const Node& node) {
    Value optional = evaluate(node.operands[0]);
    if (optional.as<Error>()) return optional;
    if (!optional.as<Optional>())
      return error(absl::StrCat("expected an optional, got ", type_name(optional)));
    const std::vector<Value>& held = optional.as<Optional>()->items->values;
    const bool maps = node.binds > 0;
    if (held.empty()) return maps ? optional : evaluate(node.operands[1]);
    if (!maps) return node.op == Op::kOptionalOr ? optional : held.front();
    Value mapped = with_variable(held.front(), node.operands[1]);
    return node.op == Op::kOptionalFlatMap || mapped.as<Error>() ? mapped : make<Optional>({{mapped}});
  }

  Value comprehension(const Node& node) {
    Value range = evaluate(node.operands[0]);
    if (range.as<Error>()) return range;
    if (!range.as<List>() && !range.as<Map>()) {
      return error(absl::StrCat("expected a list or a map, got ", type_name(range)));
    }
    variables_.resize(variables_.size() + node.binds);
    Value result =
        node.op == Op::kAll || node.op == Op::kExists ? quantify(node, range) : collect(node, range);
    variables_.resize(variables_.size() - node.binds);
    return result;
  }

  // One variable is a list's value or a map's key. Two are the index or key, and the value.
  void bind_item(const Node& node, const Value& range, int64_t index) {
    const Items& items = *items_of(range);
    variables_.back() = items.values[index];
    if (range.as<Map>()) {
      variables_[variables_.size() - node.binds] = items.keys[index];
    } else if (node.binds == 2) {
      variables_[variables_.size() - 2] = {index};
    }
  }

  Value quantify(const Node& node, const Value& range) {
    Junction junction(node.op == Op::kExists);
    for (int64_t index = 0; index < std::ssize(items_of(range)->values); ++index) {
      bind_item(node, range, index);
      if (junction.add(condition(node.operands[1]))) break;
    }
    return junction.result();
  }

  // `filter`, `map` and `exists_one` visit every item, and so fail if any does.
  Value collect(const Node& node, const Value& range) {
    const bool transforms = node.op == Op::kTransform;
    const bool filters = !transforms || node.operands.size() == 3;
    Items kept;
    for (int64_t index = 0; index < std::ssize(items_of(range)->values); ++index) {
      bind_item(node, range, index);
      if (filters) {
        Value keep = condition(node.operands[1]);
        if (keep.as<Error>()) return keep;
        if (!*keep.as<bool>()) continue;
      }
      kept.values.push_back(transforms ? evaluate(node.operands.back()) : variables_.back());
      if (kept.values.back().as<Error>()) return kept.values.back();
    }
    return node.op == Op::kExistsOne ? Value{kept.values.size() == 1} : make<List>(std::move(kept));
  }

  const DeviceProperties& device_;
  std::array<std::optional<Value>, kDeviceFields.size()> fields_;  // Built on first use.
  std::vector<Value> variables_;
  Budget budget_;
};

std::string describe(const Refusal& refusal, std::string_view text) {
  const std::string_view before = text.substr(0, refusal.offset);
  return absl::StrCat(refusal.reason, " at line ", std::ranges::count(before, '\n') + 1, ", column ",
                      count_characters(before.substr(before.rfind('\n') + 1)) + 1);
}

}  // namespace

struct Program::Code {
  Node root;
};

absl::StatusOr<Program> Program::compile(std::string_view text) {
  if (text.size() > kMaxBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the expression is longer than ", kMaxBytes, " bytes"));
  }
  try {
    return Program(std::make_shared<const Code>(Resolver().resolve(parse(text))));
  } catch (const Refusal& refusal) {
    return absl::InvalidArgumentError(describe(refusal, text));
  }
}

absl::StatusOr<bool> Program::matches(const DeviceProperties& device) const {
  try {
    const Value result = Evaluation(device).condition(code_->root);
    if (const auto* fault = result.as<Error>()) return absl::InvalidArgumentError(fault->message.view);
    return *result.as<bool>();
  } catch (const Budget::Exhausted&) {
    return absl::ResourceExhaustedError(absl::StrCat("the expression takes more than ", kMaxSteps, " steps"));
  }
}

}  // namespace muster::cel
