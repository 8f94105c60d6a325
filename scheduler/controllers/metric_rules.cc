#include "scheduler/controllers/metric_rules.h"

#include <format>

#include <absl/strings/str_cat.h>

namespace muster {
namespace {

struct BrokenRule {
  const MetricRule* rule;
  double value;
};

bool breaks(const MetricRule& rule, double value) {
  using enum MetricRule::Operator;
  return rule.op == kLessThan      ? value < rule.target
         : rule.op == kGreaterThan ? value > rule.target
                                   : value == rule.target;
}

absl::flat_hash_map<Name, std::vector<BrokenRule>> breakers_of(const MetricRules& set,
                                                               const MetricTable& metrics) {
  absl::flat_hash_map<Name, std::vector<BrokenRule>> breakers;
  for (const MetricRule& rule : set.rules) {
    const auto values = metrics.find(rule.metric);
    if (values == metrics.end()) continue;
    for (const auto& [node, value] : *values->second) {
      if (breaks(rule, value)) breakers[node].emplace_back(&rule, value);
    }
  }
  if (set.all_of)
    absl::erase_if(breakers, [&](const auto& entry) { return entry.second.size() < set.rules.size(); });
  return breakers;
}

Breach breach_of(std::span<const BrokenRule> broken) {
  constexpr std::array kRelations = {"below", "above", "equal to"};
  Breach breach;
  for (const auto& [rule, value] : broken) {
    const std::string bound = std::format("{} {}", kRelations.at(std::to_underlying(rule->op)), rule->target);
    const bool first = breach.rule.empty();
    absl::StrAppend(&breach.rule, first ? "node(s) had " : " and ", rule->metric, " ", bound);
    breach.values += std::format("{}{} = {}, which is {}", first ? "has " : "; ", rule->metric, value, bound);
  }
  return breach;
}

}  // namespace

std::vector<std::string> metrics_of(const TelemetryPolicy& policy) {
  std::vector<std::string> names;
  for (const MetricRules* set : {&policy.avoid, &policy.label, &policy.deschedule}) {
    for (const MetricRule& rule : set->rules) names.push_back(rule.metric);
  }
  if (policy.prefer) names.push_back(policy.prefer->metric);
  return names;
}

PolicyVerdicts verdicts_of(const TelemetryPolicy& policy, const MetricTable& metrics) {
  PolicyVerdicts verdicts{.fault = policy.fault};
  for (const auto& [node, broken] : breakers_of(policy.avoid, metrics))
    verdicts.avoided[node] = breach_of(broken);
  if (policy.prefer && metrics.contains(policy.prefer->metric)) {
    verdicts.ranked_by = metrics.at(policy.prefer->metric);
    verdicts.highest_first = policy.prefer->op == MetricRule::Operator::kGreaterThan;
  }
  return verdicts;
}

void add_labels(std::string_view name, const TelemetryPolicy& policy, const MetricTable& metrics,
                NodeLabels& labels) {
  for (const auto& [node, broken] : breakers_of(policy.deschedule, metrics))
    labels[node][std::string(name)] = kViolating;
  for (auto& [node, broken] : breakers_of(policy.label, metrics)) {
    // Of rules that set one key, that with the most extreme value wins, which is how a policy picks a card.
    std::ranges::stable_sort(broken, {}, [](const BrokenRule& b) {
      return b.rule->op == MetricRule::Operator::kGreaterThan ? -b.value : b.value;
    });
    for (const BrokenRule& one : broken) {
      for (const auto& [key, value] : one.rule->labels)
        labels[node].emplace(absl::StrCat(kTelemetryLabelPrefix, name, "/", key), value);
    }
  }
}

}  // namespace muster
