#include "scheduler/controllers/telemetry_watch.h"

#include <algorithm>
#include <ranges>

#include <absl/strings/str_cat.h>

namespace muster {
namespace {

constexpr size_t kMostMetrics = 256;
constexpr size_t kMostMetricsOfNamespace = 32;
constexpr size_t kMostPoliciesOfNamespace = 64;
constexpr absl::Duration kTelemetryPatience = absl::Seconds(2);
// Replies that come close together are judged together.
constexpr absl::Duration kGatheringTime = absl::Milliseconds(20);

std::pair<Name, Name> policy_key(const kube::ObjectMeta& metadata) {
  return {Name(metadata.namespace_name), Name(metadata.name)};
}

}  // namespace

void TelemetryWatch::configure(const std::optional<TelemetryConfig>& config) {
  const TelemetryConfig next = config.value_or(TelemetryConfig());
  if (std::exchange(configured_, true) && next == config_) return;
  if (next.prometheus != config_.prometheus) {
    readers_.clear();
    prometheus_.reset();
    if (next.prometheus) prometheus_.emplace(loop_, next.prometheus->peer);
  }
  config_ = next;
  if (!config_.tas_policies) {
    policy_watch_.reset();
    policies_.reset();
    awaits_policies_ = false;
  } else if (!policy_watch_) {
    watch_policies();
  }
  await_first_values();
  on_policies();
  tick();
}

void TelemetryWatch::watch_policies() {
  awaits_policies_ = true;
  // At once, so that no pod that names a policy goes without it meanwhile.
  callbacks_.publish({std::make_shared<Telemetry>(published_->of_all_pods, true)});
  policy_watch_.emplace(api_, loop_, kube::Collection{.path = kTasPolicies, .optional = true},
                        kube::TypedReflector<TasPolicyObject, NamedPolicy>::Callbacks{
                            .convert =
                                [](const TasPolicyObject& object) {
                                  return NamedPolicy(policy_key(object.metadata),
                                                     {policy_in(object), object.metadata.creation_timestamp});
                                },
                            .salvage =
                                [](const kube::Source& object, const absl::Status& error) {
                                  const kube::ObjectMeta metadata = kube::metadata_of(object);
                                  return NamedPolicy(
                                      policy_key(metadata),
                                      {{.fault = std::string(error.message())}, metadata.creation_timestamp});
                                },
                            .replace =
                                [this](std::vector<NamedPolicy> all) {
                                  policies_.emplace(all.begin(), all.end());
                                  awaits_policies_ = false;
                                  on_policies();
                                },
                            .upsert =
                                [this](NamedPolicy policy) {
                                  (*policies_)[policy.first] = std::move(policy.second);
                                  on_policies();
                                },
                            .remove =
                                [this](const kube::ObjectMeta& metadata) {
                                  policies_->erase(policy_key(metadata));
                                  on_policies();
                                },
                            .unavailable =
                                [this] {
                                  awaits_policies_ = false;
                                  publish_soon();
                                }});
}

// The oldest come first, so that no tenant can crowd out another's. Returns the metrics to read.
std::set<std::string> TelemetryWatch::admit_policies() {
  std::set<std::string> wanted(std::from_range, metrics_of(config_.policy));
  if (!policies_) return wanted;
  std::vector<std::pair<Name, Followed*>> by_age;
  by_age.reserve(policies_->size());
  for (auto& [key, followed] : *policies_) by_age.emplace_back(key.first, &followed);
  std::ranges::stable_sort(by_age, {}, [](const auto& entry) { return entry.second->created; });
  std::map<Name, std::pair<size_t, size_t>> taken;
  for (const auto& [ns, followed] : by_age) {
    std::set<std::string> added(std::from_range, metrics_of(followed->policy));
    std::erase_if(added, [&](const std::string& metric) { return wanted.contains(metric); });
    auto& [policies, metrics] = taken[ns];
    if (++policies > kMostPoliciesOfNamespace) {
      followed->limit_passed =
          absl::StrCat("its namespace has more than ", kMostPoliciesOfNamespace, " policies");
    } else if (metrics + added.size() > kMostMetricsOfNamespace) {
      followed->limit_passed =
          absl::StrCat("its namespace's policies name more than ", kMostMetricsOfNamespace, " metrics");
    } else if (wanted.size() + added.size() > kMostMetrics) {
      followed->limit_passed = absl::StrCat("the policies name more than ", kMostMetrics, " metrics");
    } else {
      followed->limit_passed.clear();
      metrics += added.size();
      wanted.merge(added);
    }
  }
  return wanted;
}

// Until then the last verdicts stand, where new ones would let pods onto any node.
void TelemetryWatch::await_first_values() {
  if (std::exchange(patient_, true)) return;
  patience_ = loop_.after(kTelemetryPatience, [this] {
    patient_ = false;
    publish();
  });
}

void TelemetryWatch::on_policies() {
  const std::set<std::string> wanted = admit_policies();
  if (!std::ranges::includes(readers_ | std::views::keys, wanted)) await_first_values();
  std::erase_if(readers_, [&](const auto& reader) { return !wanted.contains(reader.first); });
  for (const std::string& metric : wanted)
    readers_.try_emplace(metric, prometheus_ ? *prometheus_ : api_, loop_, config_, metric,
                         [this] { publish_soon(); });
  publish_soon();
}

// It publishes too, for the values that have gone stale.
void TelemetryWatch::tick() {
  tick_ = loop_.after(config_.period, [this] {
    for (MetricReader& reader : readers_ | std::views::values) reader.read();
    publish_soon();
    tick();
  });
}

void TelemetryWatch::publish_soon() {
  if (!std::exchange(publishing_, true)) publication_ = loop_.after(kGatheringTime, [this] { publish(); });
}

void TelemetryWatch::publish() {
  publishing_ = false;
  if (patient_ &&
      (awaits_policies_ || !std::ranges::all_of(readers_ | std::views::values, &MetricReader::has_tried)))
    return;
  patient_ = false;
  patience_.reset();
  MetricTable metrics;
  for (const auto& [name, reader] : readers_) {
    if (auto values = reader.values()) metrics.emplace(name, std::move(values));
  }
  NodeLabels labels;
  std::set<std::string> labelling;
  auto apply = [&](std::string_view name, const TelemetryPolicy& policy) {
    auto was_tried = [&](const std::string& metric) { return readers_.at(metric).has_tried(); };
    // Until then, the labels that the last leader wrote are the better guess.
    if (!(policy.label.rules.empty() && policy.deschedule.rules.empty()) &&
        std::ranges::all_of(metrics_of(policy), was_tried))
      labelling.emplace(name);
    add_labels(name, policy, metrics, labels);
    return verdicts_of(policy, metrics);
  };
  auto latest = std::make_shared<Telemetry>(apply(kOwnTelemetryPolicy, config_.policy), config_.tas_policies);
  if (policies_) {
    auto& named = latest->named.emplace();
    for (const auto& [key, followed] : *policies_) {
      named[key] = followed.limit_passed.empty() ? apply(key.second.text(), followed.policy)
                                                 : PolicyVerdicts{.fault = followed.limit_passed};
    }
  }
  published_ = std::move(latest);
  callbacks_.publish({published_});
  if (!labeller_ && !labelling.empty()) labeller_.emplace(api_, loop_, callbacks_.may_write);
  if (labeller_) labeller_->want(std::move(labels), labelling);
  if (const auto ready = std::exchange(callbacks_.ready, nullptr)) ready();
}

}  // namespace muster
