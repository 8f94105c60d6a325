#include "framework/telemetry.h"

#include <algorithm>

namespace muster {
namespace {

bool same_verdicts(const PolicyVerdicts& a, const PolicyVerdicts& b) {
  auto is_in_b = [&](const auto& entry) {
    const auto other = b.avoided.find(entry.first);
    return other != b.avoided.end() && other->second.rule == entry.second.rule;
  };
  return a.fault == b.fault && a.avoided.size() == b.avoided.size() &&
         std::ranges::all_of(a.avoided, is_in_b);
}

}  // namespace

std::vector<const PolicyVerdicts*> Telemetry::of(const PodInfo& pod) const {
  std::vector<const PolicyVerdicts*> policies = {&of_all_pods};
  if (const Name* name = pod.labels.find(kTelemetryPolicyLabel); name != nullptr && named) {
    if (const auto own = named->find({pod.ref.ns, *name}); own != named->end())
      policies.push_back(&own->second);
  }
  return policies;
}

const Breach* Telemetry::breach(const PodInfo& pod, const Name& node) const {
  for (const PolicyVerdicts* policy : of(pod)) {
    if (const auto found = policy->avoided.find(node); found != policy->avoided.end()) return &found->second;
  }
  return nullptr;
}

bool Telemetry::rules_as(const Telemetry& other) const {
  auto same = [](const auto& a, const auto& b) {
    return a.first == b.first && same_verdicts(a.second, b.second);
  };
  return same_verdicts(of_all_pods, other.of_all_pods) && follows_named == other.follows_named &&
         named.has_value() == other.named.has_value() &&
         (!named || std::ranges::equal(*named, *other.named, same));
}

}  // namespace muster
