// A node admits a pod unless its metrics break a rule for all pods, or one of the TASPolicy that the pod
// names. As a score, the node with the best value gets all points, and one with the worst or none gets 0.
#pragma once

#include <cmath>
#include <limits>

#include <absl/strings/str_cat.h>

#include "framework/plugin.h"

namespace muster {

struct TelemetryRules final : ClusterFilter, ClusterScore, Admit {
  NodeTest prepare(const Cluster& cluster, const Pod& pod, Topics& read) const override {
    read.add(cluster.telemetry_changed());
    if (cluster.telemetry() == nullptr) return nullptr;
    std::vector<const PolicyVerdicts*> policies = cluster.telemetry()->of(pod);
    std::erase_if(policies, [](const PolicyVerdicts* policy) { return policy->avoided.empty(); });
    if (policies.empty()) return nullptr;
    return [policies = std::move(policies)](const Node& node) {
      for (const PolicyVerdicts* policy : policies) {
        if (const auto breach = policy->avoided.find(node.name); breach != policy->avoided.end())
          return Verdict::never(breach->second.rule);
      }
      return Verdict::fits();
    };
  }

  bool applies(const Cluster& cluster, const Pod& pod) const override {
    return ranker(cluster, pod) != nullptr;
  }

  std::vector<int64_t> score_all(const Cluster& cluster, const Pod& pod,
                                 std::span<const Node* const> nodes) const override {
    const PolicyVerdicts& policy = *ranker(cluster, pod);
    std::vector<double> merits;
    double best = std::numeric_limits<double>::quiet_NaN();
    double worst = best;
    for (const Node* node : nodes) {
      const auto value = policy.ranked_by->find(node->name);
      merits.push_back(value == policy.ranked_by->end() ? std::numeric_limits<double>::quiet_NaN()
                       // Halved, so that no difference overflows.
                       : policy.highest_first ? value->second / 2
                                              : -value->second / 2);
      best = std::fmax(best, merits.back());
      worst = std::fmin(worst, merits.back());
    }
    std::vector<int64_t> scores(nodes.size());
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (!std::isnan(merits[i]))
        scores[i] =
            best == worst ? kMaxScore : std::llround((merits[i] - worst) / (best - worst) * kMaxScore);
    }
    return scores;
  }

  std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods, Topics& read) const override {
    const Telemetry* telemetry = cluster.telemetry();
    for (const Pod* pod : pods) {
      const Name* name = pod->labels.find(kTelemetryPolicyLabel);
      if (name == nullptr) continue;
      read.add(cluster.telemetry_changed());
      if (telemetry == nullptr || !telemetry->follows_named) continue;
      auto refuse = [&](const auto&... words) {
        return Wait{Wait::Reason::kInvalidRequest, absl::StrCat("TASPolicy \"", *name, "\" ", words..., ".")};
      };
      if (!telemetry->named)
        return refuse("cannot be read: muster cannot list taspolicies in telemetry.intel.com/v1alpha1");
      const auto policy = telemetry->named->find({pod->ref.ns, *name});
      if (policy == telemetry->named->end()) return refuse("does not exist in the pod's namespace");
      if (!policy->second.fault.empty()) return refuse("is invalid: ", policy->second.fault);
    }
    return std::nullopt;
  }

  // A pod's own policy ranks in place of the one for all pods.
  static const PolicyVerdicts* ranker(const Cluster& cluster, const Pod& pod) {
    const PolicyVerdicts* last = nullptr;
    if (cluster.telemetry() == nullptr) return last;
    for (const PolicyVerdicts* policy : cluster.telemetry()->of(pod)) {
      if (policy->ranked_by != nullptr) last = policy;
    }
    return last;
  }
};

}  // namespace muster
