// Takes the binder's place under --dry-run: it logs and counts each Plan, and sends nothing.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include <absl/log/log.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "scheduler/cycle/engine.h"
#include "scheduler/metrics.h"

namespace muster {

// Lives on the engine's thread.
class DryRun {
 public:
  explicit DryRun(Metrics& metrics) : metrics_(metrics) {}

  // Call it after each cycle, also with an empty Plan. Returns what the engine has to be told.
  std::vector<Outcome> pretend(const Cluster& cluster, Plan plan) {
    std::vector<Outcome> outcomes = withdraw_needless_evictions(cluster);
    for (const Start& start : plan.starts) {
      const std::string gang = start.gang.empty() ? "" : absl::StrCat(", in gang ", start.gang);
      for (const Placement& placement : start.placements) {
        note(Metrics::Action::kBind, "bind", placement.pod, absl::StrCat(" to ", placement.node, gang));
        // The pod holds that room until the watch shows it bound, wherever that is, or gone.
        outcomes.push_back({.pod = placement.pod, .kind = Outcome::Kind::kBound});
      }
    }
    for (Preemption& preemption : plan.preemptions) {
      for (const Eviction& eviction : preemption.evictions)
        note(Metrics::Action::kEvict, "evict", eviction.pod, absl::StrCat(": ", eviction.message));
      if (!preemption.evictions.empty()) unfinished_.push_back(std::move(preemption));
    }
    for (const auto& [pod, revision, wait] : plan.reports) {
      note(Metrics::Action::kWait, "leave", pod,
           absl::StrCat(" waiting (", reason_name(wait.reason), "): ", wait.message));
    }
    return outcomes;
  }

 private:
  void note(Metrics::Action action, std::string_view verb, const PodRef& pod, std::string_view rest) {
    metrics_.would(action);
    LOG(INFO) << "Dry run: would " << verb << " pod " << pod.ns << "/" << pod.name
              << absl::Utf8SafeCEscape(rest);
  }

  // Victims never leave. They count as leaving while a pod waits for their room, so that nobody more is
  // chosen for it, and as running again after that.
  std::vector<Outcome> withdraw_needless_evictions(const Cluster& cluster) {
    const auto holds_room = [&](const Placement& nomination) {
      const Pod* pod = cluster.find_pod(nomination.pod.uid);
      return pod != nullptr && pod->nominated;
    };
    std::vector<Outcome> outcomes;
    std::erase_if(unfinished_, [&](const Preemption& preemption) {
      if (std::ranges::any_of(preemption.nominations, holds_room)) return false;
      for (const Eviction& eviction : preemption.evictions)
        outcomes.push_back({.pod = eviction.pod, .kind = Outcome::Kind::kEvictionWithdrawn});
      return true;
    });
    return outcomes;
  }

  Metrics& metrics_;
  std::vector<Preemption> unfinished_;
};

}  // namespace muster
