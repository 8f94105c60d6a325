#include "config/kubernetes_fields.h"

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "config/messages.h"

namespace muster {
namespace {

constexpr std::string_view kWordRule =
    "at most 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit";
constexpr std::string_view kHugePages = "hugepages-";
constexpr std::array<std::string_view, 6> kBuiltInResources = {
    "cpu", "memory", "ephemeral-storage", "hugepages-2Mi", "hugepages-1Gi", "pods"};

bool is_alphanumeric_with(std::string_view punctuation, std::string_view text) {
  const auto allowed = [&](char c) { return absl::ascii_isalnum(c) || punctuation.contains(c); };
  return !text.empty() && absl::ascii_isalnum(text.front()) && absl::ascii_isalnum(text.back()) &&
         std::ranges::all_of(text, allowed);
}

bool is_domain(std::string_view text) {
  if (text.size() > 253 || text != absl::AsciiStrToLower(text)) return false;
  const std::vector<std::string_view> parts = absl::StrSplit(text, '.');
  return std::ranges::all_of(parts, [](std::string_view part) { return is_alphanumeric_with("-", part); });
}

// Label keys and resource names have this form.
Name qualified_name(const Field& field, std::string_view noun, std::string_view text) {
  const size_t slash = text.find('/');
  const bool valid = slash == std::string_view::npos
                         ? is_label_word(text)
                         : is_domain(text.substr(0, slash)) && is_label_word(text.substr(slash + 1));
  if (!valid) {
    field.fail(absl::StrCat(in_quotes(text), " is not a valid ", noun,
                            ": use an optional lower-case domain and '/', then ", kWordRule));
  }
  return Name(text);
}

Name read_label_value(const Field& field) {
  if (!field.is_set()) field.fail("a value is required; write \"\" for an empty label value");
  const std::string_view text = field.text().value_or("");
  if (!text.empty() && !is_label_word(text)) {
    field.fail(absl::StrCat(in_quotes(text), " is not a valid label value: use ", kWordRule));
  }
  return Name(text);
}

Requirement::Operator read_operator(const Field& expression, size_t allowed) {
  expression.allow_only({"key", "operator", "values"});
  const auto op =
      expression["operator"].required().one_of("operator", std::span(kSelectorOperators).first(allowed));
  return Requirement::parse_operator(op.value_or("")).value_or(Requirement::Operator::kIn);
}

Requirement read_expression(const Field& field, size_t allowed_operators) {
  using enum Requirement::Operator;
  const Requirement::Operator op = read_operator(field, allowed_operators);
  Requirement requirement{.key = read_qualified_name(field["key"], "label key"), .op = op};
  const std::string_view op_name = field["operator"].text().value_or("");

  const Field values = field["values"];
  for (const Field& value : values.items()) requirement.values.push_back(read_label_value(value));
  if (op == kGt || op == kLt) {
    if (int64_t number = 0;
        requirement.values.size() != 1 || !absl::SimpleAtoi(requirement.values[0].text(), &number)) {
      values.fail(absl::StrCat(op_name, " needs exactly one value, an integer"));
    }
  } else if (const bool takes_values = op == kIn || op == kNotIn;
             takes_values == requirement.values.empty()) {
    values.fail(absl::StrCat(op_name, takes_values ? " needs at least one value" : " takes no values"));
  }
  return requirement;
}

Requirement read_name_expression(const Field& field) {
  constexpr std::array<std::string_view, 1> kFields = {"metadata.name"};
  Requirement requirement{.key = Name(kFields[0]), .op = read_operator(field, 2)};
  field["key"].required().one_of("field", kFields);
  for (const Field& value : field["values"].items())
    requirement.values.emplace_back(value.required().text().value_or(""));
  if (requirement.values.size() != 1) field["values"].fail("needs exactly one value");
  return requirement;
}

bool counts_bytes(std::string_view resource) {
  return resource == "memory" || resource == "ephemeral-storage" ||
         (absl::ConsumePrefix(&resource, kHugePages) && Quantity::parse(resource));
}

// A limit on a name that no pod can ask for, such as `gpu`, would silently limit nothing.
Name read_resource_name(const Field& entry) {
  const std::string_view text = entry.key();
  const auto refuse = [&](std::span<const std::string_view> names) {
    entry.fail(absl::StrCat("unknown resource; ", suggestion(text, names)));
  };
  Name name = qualified_name(entry, "resource name", text);
  if (std::string_view bare = text;
      absl::ConsumePrefix(&bare, "requests.") || absl::ConsumePrefix(&bare, "limits.")) {
    refuse(std::array{bare});  // A ResourceQuota's spelling.
  }
  if (text.contains('/')) {
    for (const Name& gpu : kGpuResources) {
      if (name != gpu && absl::EqualsIgnoreCase(text, gpu.text())) refuse(std::array{gpu.text()});
    }
  } else if (absl::StrContainsIgnoreCase(text, "gpu")) {
    refuse(std::array{kGpuResources[0].text()});  // By edit distance alone, `cpu` would be nearest.
  } else if (name != kCpu && name != kPods && !counts_bytes(text)) {
    refuse(kBuiltInResources);
  }
  return name;
}

int64_t read_amount(const Field& field, const Name& resource) {
  const std::optional<Quantity> quantity = Quantity::parse(field.text().value_or(""));
  if (!quantity) {
    field.fail_expecting("a quantity such as 8, 500m or 64Gi");
    return 0;
  }
  const int64_t amount = amount_of(resource, *quantity);
  if (*quantity < Quantity()) {
    field.fail_expecting("0 or more");
  } else if (amount == kUncountable) {
    field.fail("the amount is too large to count");
  } else if (resource != kCpu && !counts_bytes(resource.text()) &&
             quantity != Quantity::parse(absl::StrCat(amount))) {
    field.fail_expecting("a whole number");
  }
  return amount;
}

}  // namespace

bool is_label_word(std::string_view text) { return text.size() <= 63 && is_alphanumeric_with("-_.", text); }

Field name_in_metadata(const Field& metadata) {
  metadata.allow_only({"name", "namespace", "labels", "annotations", "uid", "resourceVersion", "generation",
                       "generateName", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
                       "finalizers", "ownerReferences", "managedFields", "selfLink"});
  return metadata["name"];
}

Name read_label_safe_name(const Field& field) {
  const std::string_view text = field.required().text().value_or("");
  if (!is_label_word(text)) {
    field.fail(absl::StrCat(in_quotes(text), " cannot be given in a pod's label: use ", kWordRule));
  }
  return Name(text);
}

Name read_scheduler_name(const Field& field) {
  const std::string_view text = field.required().text().value_or("");
  if (text.size() > 253 || !is_alphanumeric_with("-_.", text)) {
    field.fail(absl::StrCat(in_quotes(text),
                            " is not a valid scheduler name: use at most 253 letters, digits, ",
                            "'-', '_' or '.', starting and ending with a letter or digit"));
  }
  return Name(text);
}

Name read_namespace_name(const Field& field) {
  const std::string_view text = field.required().text().value_or("");
  if (!is_label_word(text) || !is_domain(text) || text.contains('.')) {
    field.fail(absl::StrCat(in_quotes(text), " is not a valid namespace: use at most 63 lower-case letters, ",
                            "digits or '-', starting and ending with a letter or digit"));
  }
  return Name(text);
}

Name key_as_label_value(const Field& entry) {
  if (!is_label_word(entry.key())) {
    entry.fail(absl::StrCat(in_quotes(entry.key()), " is not a valid label value: use ", kWordRule));
  }
  return Name(entry.key());
}

Name read_qualified_name(const Field& field, std::string_view noun) {
  return qualified_name(field, noun, field.required().text().value_or(""));
}

NodeTerm read_node_term(const Field& field) {
  field.allow_only({"matchExpressions", "matchFields"});
  NodeTerm term;
  for (const Field& expression : field["matchExpressions"].items()) {
    term.labels.requirements.push_back(read_expression(expression, kSelectorOperators.size()));
  }
  for (const Field& expression : field["matchFields"].items())
    term.name.push_back(read_name_expression(expression));
  return term;
}

Selector read_selector(const Field& field) {
  field.allow_only({"matchLabels", "matchExpressions"});
  Selector selector;
  for (const Field& label : field["matchLabels"].entries()) {
    selector.requirements.push_back(
        {.key = qualified_name(label, "label key", label.key()), .values = {read_label_value(label)}});
  }
  std::ranges::sort(selector.requirements, {}, &Requirement::key);
  for (const Field& expression : field["matchExpressions"].items()) {
    selector.requirements.push_back(read_expression(expression, kLabelOperators));
  }
  return selector;
}

Resources read_resources(const Field& field) {
  const std::vector<Field> entries = field.entries();
  Resources resources;
  if (entries.size() > kMaxListedResources) {
    field.fail(absl::StrCat("lists more than the limit of ", kMaxListedResources, " resources"));
    return resources;
  }
  for (const Field& entry : entries) {
    const Name resource = read_resource_name(entry);
    resources.set(resource, read_amount(entry, resource));
  }
  return resources;
}

}  // namespace muster
