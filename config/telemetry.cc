#include "config/telemetry.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "config/kubernetes_fields.h"

namespace muster {
namespace {

constexpr absl::Duration kShortestPeriod = absl::Milliseconds(100);
constexpr size_t kLongestMetricName = 253;

enum class RuleUse { kAvoid, kPrefer, kLabel };

std::span<const std::string_view> operators_for(RuleUse use) {
  return std::span(MetricRule::kOperators).first(use == RuleUse::kPrefer ? 2 : 3);
}

Schema rule_schema(RuleUse use) {
  Schema rule =
      Schema::object({Schema::text(kLongestMetricName, "^[A-Za-z_:][A-Za-z0-9_:.-]*$").as("metric").needed(),
                      Schema::one_of(operators_for(use)).as("operator").needed()});
  if (use != RuleUse::kPrefer)
    rule.parts.push_back(Schema{.type = Schema::Type::kNumber}.as("target").needed());
  if (use == RuleUse::kLabel)
    rule.parts.push_back(Schema::map(Schema::text(63), kMostMetricRules).as("labels").needed());
  return rule;
}

MetricRule read_rule(const Field& field, RuleUse use) {
  allow_only(field, rule_schema(use));
  MetricRule rule{std::string(field["metric"].required().text().value_or(""))};
  if (!is_metric_name(rule.metric))
    field["metric"].fail_expecting("the name of a metric, or of one of prometheus.queries");
  if (const auto op = field["operator"].required().one_of("operator", operators_for(use)))
    rule.op = static_cast<MetricRule::Operator>(std::ranges::find(MetricRule::kOperators, *op) -
                                                MetricRule::kOperators.begin());
  if (use != RuleUse::kPrefer) rule.target = field["target"].required().number().value_or(0);
  if (use != RuleUse::kLabel) return rule;
  for (const Field& label : field["labels"].required().entries()) {
    const std::string_view value = label.required().text().value_or("");
    if (!is_label_word(label.key()) || !(value.empty() || is_label_word(value)))
      label.fail("must be a label with no domain; muster puts its own in front");
    rule.labels.emplace(label.key(), value);
  }
  return rule;
}

MetricRules read_rules(const Field& list, RuleUse use) {
  MetricRules read;
  if (list.items().size() > kMostMetricRules) {
    list.fail(absl::StrCat("lists more than the limit of ", kMostMetricRules, " rules"));
    return read;
  }
  for (const Field& item : list.items()) read.rules.push_back(read_rule(item, use));
  return read;
}

PrometheusSource read_prometheus(const Field& field, const Schema& schema) {
  allow_only(field, schema);
  PrometheusSource source{read_peer(field["url"], field["tlsConfig"])};
  source.peer.token_file = field["bearerTokenFile"].text().value_or("");
  if (!source.peer.token_file.empty() && !absl::StartsWithIgnoreCase(source.peer.url, "https"))
    field["bearerTokenFile"].fail("muster sends a token only to an https:// URL");
  source.node_label = field["nodeLabel"].text().value_or(source.node_label);
  for (const Field& query : field["queries"].entries()) {
    if (!is_metric_name(query.key())) query.fail("name a query with letters, digits and _");
    source.queries.emplace(query.key(), query.required().text().value_or(""));
  }
  return source;
}

}  // namespace

bool is_metric_name(std::string_view text) {
  return !text.empty() && text.size() <= kLongestMetricName &&
         !std::string_view("0123456789.-").contains(text.front()) && std::ranges::all_of(text, [](char c) {
           return absl::ascii_isalnum(c) || std::string_view("_:.-").contains(c);
         });
}

Schema telemetry_schema() {
  Schema prometheus = Schema::object(
      {peer_url_schema().as("url").needed(), tls_schema().as("tlsConfig"),
       Schema::text(4096).as("bearerTokenFile"),
       Schema::text(253).as("nodeLabel", "The label of a series that names its node. Default: node."),
       Schema::map(Schema::text(1 << 14), 256)
           .as("queries", "PromQL, by the name that rules give as their metric.")});
  return Schema::object(
      {std::move(prometheus).as("prometheus", "Without it, metrics come from the custom metrics API."),
       duration_schema().as("period", "How often metrics are read. Default: 5s."),
       duration_schema().as("staleAfter", "An older value counts as missing. Default: 2m."),
       Schema::boolean().as("tasPolicies", "Follows TASPolicy objects, and the pod label telemetry-policy."),
       Schema::list(rule_schema(RuleUse::kAvoid), kMostMetricRules)
           .as("avoid", "No pod goes to a node for which one holds."),
       rule_schema(RuleUse::kPrefer).as("prefer", "Ranks nodes, with LessThan the lowest first."),
       Schema::integer(0, kMaxPluginWeight).as("weight", "Of the ranking, beside the plugins'. Default: 10."),
       Schema::list(rule_schema(RuleUse::kLabel), kMostMetricRules)
           .as("label", "Labels the nodes for which one holds.")});
}

std::optional<TelemetryConfig> read_telemetry(const Field& field) {
  if (!field.is_set()) return std::nullopt;
  const Schema schema = telemetry_schema();
  allow_only(field, schema);
  TelemetryConfig config;
  if (field["prometheus"].is_set())
    config.prometheus = read_prometheus(field["prometheus"], schema["prometheus"]);
  config.period = field["period"].duration().value_or(config.period);
  if (config.period < kShortestPeriod) field["period"].fail_expecting("100ms or more");
  config.stale_after = field["staleAfter"].duration().value_or(config.stale_after);
  if (config.stale_after < 2 * config.period) field["staleAfter"].fail("must be at least twice the period");
  config.weight = field["weight"].integer(0, kMaxPluginWeight).value_or(config.weight);
  config.tas_policies = field["tasPolicies"].boolean().value_or(false);
  config.policy.avoid = read_rules(field["avoid"], RuleUse::kAvoid);
  if (field["prefer"].is_set()) config.policy.prefer = read_rule(field["prefer"], RuleUse::kPrefer);
  config.policy.label = read_rules(field["label"], RuleUse::kLabel);
  return config;
}

}  // namespace muster
