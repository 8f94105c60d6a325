#include "scheduler/controllers/tas_policy.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "config/kubernetes_fields.h"
#include "config/messages.h"

namespace muster {
namespace {

constexpr size_t kMostLabelsOfRule = 16;

// Returns what is wrong, if anything.
std::string read_tas_rules(const TasPolicyObject::Strategy& strategy, MetricRules& read) {
  if (strategy.rules.size() > kMostMetricRules)
    return absl::StrCat("has more than ", kMostMetricRules, " rules");
  read.all_of = strategy.logical_operator == "allOf";
  for (const TasPolicyObject::Rule& written : strategy.rules) {
    const auto* op = std::ranges::find(MetricRule::kOperators, written.op);
    if (!is_metric_name(written.metric))
      return absl::StrCat(in_quotes(written.metric), " is not the name of a metric");
    if (op == MetricRule::kOperators.end())
      return absl::StrCat("has the operator ", in_quotes(written.op), "; ",
                          suggestion(written.op, MetricRule::kOperators));
    if (written.labels.size() > kMostLabelsOfRule)
      return absl::StrCat("has a rule with more than ", kMostLabelsOfRule, " labels");
    MetricRule& rule = read.rules.emplace_back(
        written.metric, static_cast<MetricRule::Operator>(op - MetricRule::kOperators.begin()),
        written.target);
    for (const std::string& label : written.labels) {
      const std::pair<std::string, std::string> pair = absl::StrSplit(label, absl::MaxSplits('=', 1));
      if (!label.contains('=') || !is_label_word(pair.first) ||
          !(pair.second.empty() || is_label_word(pair.second)))
        return absl::StrCat(in_quotes(label), " is not a label of the form key=value");
      rule.labels.insert(pair);
    }
  }
  return "";
}

}  // namespace

TelemetryPolicy policy_in(const TasPolicyObject& object) {
  if (!is_label_word(object.metadata.name)) return {.fault = "its name is longer than a label may be"};
  TelemetryPolicy policy;
  MetricRules ranking;
  const std::map<std::string_view, MetricRules*> places = {{"dontschedule", &policy.avoid},
                                                           {"scheduleonmetric", &ranking},
                                                           {"labeling", &policy.label},
                                                           {"deschedule", &policy.deschedule}};
  for (const auto& [name, strategy] : object.spec.strategies) {
    const auto place = places.find(name);
    const std::string fault =
        place != places.end() ? read_tas_rules(strategy, *place->second) : "is no strategy that muster knows";
    if (!fault.empty()) return {.fault = absl::StrCat("spec.strategies.", printable(name), ": ", fault)};
  }
  if (!ranking.rules.empty() && ranking.rules.front().op != MetricRule::Operator::kEquals)
    policy.prefer = ranking.rules.front();
  return policy;
}

}  // namespace muster
