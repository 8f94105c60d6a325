// Decodes PodDisruptionBudgets.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "scheduler/cache/constraints.h"
#include "scheduler/cache/kinds.h"

namespace muster::wire {

struct Budget {
  struct Spec {
    std::optional<LabelSelector> selector;

    void fields(auto& f) { f("selector", 2, selector); }
  };
  struct Status {
    int64_t observed_generation = 0;
    std::map<std::string, absl::Time> disrupted_pods;
    int32_t disruptions_allowed = 0;
    int32_t current_healthy = 0;

    void fields(auto& f) {
      f("observedGeneration", 1, observed_generation);
      f("disruptedPods", 2, disrupted_pods);
      f("disruptionsAllowed", 3, disruptions_allowed);
      f("currentHealthy", 4, current_healthy);
    }
  };

  kube::ObjectMeta metadata;
  Spec spec;
  Status status;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
    f("status", 3, status);
  }
};

}  // namespace muster::wire

namespace muster::cache {

inline BudgetInfo decode_budget(const wire::Budget& budget) {
  const bool current = budget.status.observed_generation >= budget.metadata.generation;
  BudgetInfo info{.ns = Name(budget.metadata.namespace_name),
                  .name = Name(budget.metadata.name),
                  .selector = selector_of(budget.spec.selector),
                  .allowed = current ? budget.status.disruptions_allowed : 0,
                  .healthy = budget.status.current_healthy};
  for (const auto& [pod, time] : budget.status.disrupted_pods) info.disrupted.push_back(pod);
  return info;
}

inline void watch_budgets(Kinds& kinds) {
  kinds.watch("/apis/policy/v1/poddisruptionbudgets", decode_budget);
}

}  // namespace muster::cache
