// An Engine with the real plugins, and a stand-in for the API server that carries out its Plans.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "config/config.h"
#include "plugins/registry.h"
#include "scheduler/cycle/engine.h"
#include "test/engine/builders.h"

namespace muster::testing {

class World {
 public:
  explicit World(const Config& config = {}, EngineOptions options = {})
      : engine(policy_of(config, {kScheduler}), make_profiles(config), std::move(options)) {
    engine.apply(Replace<BudgetInfo>{});
  }

  void configure(const Config& config) {
    engine.configure(policy_of(config, {kScheduler}), make_profiles(config));
  }

  void add(const NodeInfo& node) { engine.apply(Set<NodeInfo>{node}); }
  // Each new pod is younger than the one added before it.
  void add(PodInfo pod) {
    const auto known = pods.find(pod.ref.uid);
    pod.created = known != pods.end() ? known->second.created
                                      : now + absl::Nanoseconds(++added) - absl::Milliseconds(1);
    if (!pod.bound_node.empty()) pod.bound_at = std::min(pod.bound_at, now);
    engine.apply(Set<PodInfo>{pods[pod.ref.uid] = pod});
  }
  template <typename Info>
  void add(const std::vector<Info>& all) {
    for (const Info& one : all) add(one);
  }
  void add(const auto& first, const auto& second, const auto&... rest) {
    add(first);
    add(second, rest...);
  }
  void edit(const std::string& pod, auto change) {
    change(pods.at(pod));
    add(PodInfo(pods.at(pod)));
  }
  void remove(const std::string& pod) { engine.apply(Remove<PodInfo>{pods.extract(pod).mapped()}); }

  // Runs cycles until none is due. Returns the pods that it bound, in order.
  std::vector<std::string> run() {
    std::vector<std::string> bound;
    while (engine.due() <= now) {
      const Plan plan = engine.run(now);
      for (const Report& report : plan.reports) {
        waits[report.pod.uid] = report.wait;
        const auto pod = pods.find(report.pod.uid);
        if (pod != pods.end() && pod->second.revision.nominated_node != report.wait.nominated_node) {
          edit(report.pod.uid,
               [&](PodInfo& info) { info.revision.nominated_node = report.wait.nominated_node; });
        }
      }
      questions.append_range(plan.consultations);
      reports += static_cast<int>(plan.reports.size());
      for (const Preemption& preemption : plan.preemptions) carry_out(preemption);
      for (const Start& start : plan.starts) bound.append_range(carry_out(start));
    }
    return bound;
  }

  // Lets time pass, with a cycle whenever one is due.
  void wait(absl::Duration time) {
    const absl::Time end = now + time;
    for (run(); engine.due() <= end; run()) now = engine.due();
    now = end;
  }

  // Like the binder's dry run, one refusal stops the whole Start.
  std::vector<std::string> carry_out(const Start& start) {
    const bool stopped = std::ranges::any_of(start.placements,
                                             [&](const Placement& p) { return refused.contains(p.pod.uid); });
    std::vector<std::string> bound;
    for (const Placement& placement : start.placements) {
      const std::string& uid = placement.pod.uid;
      if (stopped) {
        engine.settle({placement.pod,
                       refused.contains(uid) ? Outcome::Kind::kRefused : Outcome::Kind::kWithdrawn, "denied"},
                      now);
        continue;
      }
      engine.settle({placement.pod}, now);
      edit(uid, [&](PodInfo& pod) {
        pod.bound_node = placement.node;
        pod.bound_at = now;
        pod.gpus = placement.reservation.gpus;
        pod.admitted_as = placement.reservation.admitted_as();
      });
      waits.erase(uid);
      bound.push_back(uid);
    }
    return bound;
  }

  // Victims terminate for 30 s, or until finish_evictions().
  void carry_out(const Preemption& preemption) {
    const bool stopped = std::ranges::any_of(preemption.evictions,
                                             [&](const Eviction& e) { return refused.contains(e.pod.uid); });
    for (const auto& [pod, owner, message, moves] : preemption.evictions) {
      if (stopped) {
        engine.settle({pod, refused.contains(pod.uid) ? Outcome::Kind::kEvictionRefused
                                                      : Outcome::Kind::kEvictionWithdrawn},
                      now);
        continue;
      }
      engine.settle({pod, Outcome::Kind::kEvicted}, now);
      evicted[pod.uid] = message;
      edit(pod.uid, [&](PodInfo& info) {
        info.terminating = true;
        info.grace_ends = now + absl::Seconds(30);
      });
    }
  }
  void finish_evictions() {
    for (const auto& [uid, message] : evicted) {
      if (pods.contains(uid)) remove(uid);
    }
  }

  std::string node_of(const std::string& pod) const { return pods.at(pod).bound_node.str(); }
  // How many pods whose names start with `prefix` are on each node.
  std::map<std::string, int> nodes_of(std::string_view prefix) const {
    std::map<std::string, int> nodes;
    for (const auto& [uid, pod] : pods) {
      if (uid.starts_with(prefix) && !pod.bound_node.empty()) ++nodes[pod.bound_node.str()];
    }
    return nodes;
  }
  int bound(std::string_view prefix) const {
    int total = 0;
    for (const auto& [node, count] : nodes_of(prefix)) total += count;
    return total;
  }
  // `Reason: message`, or empty if the pod was given none.
  std::string why(const std::string& pod) const {
    const auto wait = waits.find(pod);
    return wait == waits.end() ? ""
                               : absl::StrCat(reason_name(wait->second.reason), ": ", wait->second.message);
  }

  Engine engine;
  absl::Time now = absl::FromUnixSeconds(1'000'000'000);
  std::map<std::string, PodInfo> pods;  // By UID.
  std::map<std::string, Wait> waits;
  std::map<std::string, std::string> evicted;  // With the message.
  std::set<std::string> refused;               // Their bindings and evictions.
  std::vector<Consultation> questions;         // For extenders.
  int reports = 0;
  int added = 0;
};

}  // namespace muster::testing
