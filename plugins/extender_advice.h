// A pod that extenders manage starts only on a node that they accepted, with their points added to its score,
// and is bound by the first that binds. The cycle asks them, and leaves their answer on the pod.
#pragma once

#include <absl/strings/str_cat.h>

#include "framework/plugin.h"

namespace muster {

struct ExtenderAdvice final : ClusterFilter, ClusterScore, Admit, Reserve {
  NodeTest prepare(const Cluster& cluster, const Pod& pod, Topics& /*read*/) const override {
    if (pod.advice == nullptr) return nullptr;
    // They were asked only about nodes with room, and a search for victims looks at the others.
    const bool strict = pod.advice->strict && cluster.horizon() == Horizon::kNow;
    return [advice = pod.advice, strict](const Node& node) {
      if (const auto reason = advice->rejected.find(node.name); reason != advice->rejected.end())
        return Verdict::never(reason->second.text());
      if (!strict || advice->accepted.contains(node.name)) return Verdict::fits();
      return Verdict::not_now("node(s) had room only after the extenders were asked");
    };
  }

  bool applies(const Cluster& /*cluster*/, const Pod& pod) const override { return pod.advice != nullptr; }

  // The points are weighted already, and so may lie outside the usual range.
  std::vector<int64_t> score_all(const Cluster& /*cluster*/, const Pod& pod,
                                 std::span<const Node* const> nodes) const override {
    std::vector<int64_t> scores;
    scores.reserve(nodes.size());
    for (const Node* node : nodes) {
      const auto points = pod.advice->accepted.find(node->name);
      scores.push_back(points != pod.advice->accepted.end() ? points->second : 0);
    }
    return scores;
  }

  std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods,
                            Topics& /*read*/) const override {
    for (const Pod* pod : pods) {
      const bool annotated =
          pod->shape->share.devices > 0 || (pod->shape->cards && cluster.policy().intel_gpus);
      const Name binder = annotated ? binder_of(cluster, *pod) : Name();
      if (binder.empty()) continue;
      return Wait{
          Wait::Reason::kInvalidRequest,
          absl::StrCat("extender ", binder,
                       " would bind the pod, and so muster could not tell it which GPU it shares. Let only "
                       "one of the two assign GPUs.")};
    }
    return std::nullopt;
  }

  void reserve(const Cluster& cluster, const Pod& pod, const Node& /*node*/,
               Reservation& reservation) const override {
    reservation.bound_by = binder_of(cluster, pod);
  }

  static Name binder_of(const Cluster& cluster, const Pod& pod) {
    for (const ExtenderSpec& extender : cluster.policy().extenders) {
      if (extender.binds && extender.manages(pod.shape->requests)) return extender.url;
    }
    return {};
  }
};

}  // namespace muster
