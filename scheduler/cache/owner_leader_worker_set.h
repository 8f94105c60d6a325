// LeaderWorkerSets: each group of a leader and its workers is a gang.
#pragma once

#include "scheduler/cache/dialect.h"

namespace muster::cache::leader_worker_set {

inline const ObjectKind kKind{Name("LeaderWorkerSet"), Name("leaderworkersets.leaderworkerset.x-k8s.io")};
inline constexpr const char* kExclusive = "leaderworkerset.sigs.k8s.io/exclusive-topology";
// The parts. A pod that knows its group's size keeps to it, since a resized set replaces its groups in turn.
inline const Name kLeader{"leader"};
inline const Name kWorker{"worker"};
inline const Name kSizedLeader{"sized-leader"};
inline const Name kSizedWorker{"sized-worker"};

struct Spec {
  struct Template {
    int32_t size = 1;
    std::optional<wire::PodTemplate> leader;
    wire::PodTemplate worker;

    void fields(auto& f) {
      f("size", 0, size);
      f("leaderTemplate", 0, leader);
      f("workerTemplate", 0, worker);
    }
  };

  Template group;
  std::string startup_policy;

  void fields(auto& f) {
    f("leaderWorkerTemplate", 0, group);
    f("startupPolicy", 0, startup_policy);
  }
};

inline std::optional<Candidate> candidate(const PodView& view) {
  const Keys& keys = view.keys;
  const Name name = keys.label("leaderworkerset.sigs.k8s.io/name").name();
  if (name.empty()) return std::nullopt;
  const KeyValue group = keys.label("leaderworkerset.sigs.k8s.io/group-index")
                             .or_else(keys.label("leaderworkerset.sigs.k8s.io/group-key"));
  if (!group) return std::nullopt;
  const bool leader = keys.label("leaderworkerset.sigs.k8s.io/worker-index").is("0");
  const int32_t size = keys.annotation("leaderworkerset.sigs.k8s.io/size").count(1).value_or(0);
  const Name part = size > 0 ? (leader ? kSizedLeader : kSizedWorker) : (leader ? kLeader : kWorker);
  return Candidate{.gang = Name(absl::StrCat("leaderworkerset/", name, "/", group.text())),
                   .run = keys.label("leaderworkerset.sigs.k8s.io/template-revision-hash").name(),
                   .min_members = leader && size > 0 && keys.annotation(kExclusive) ? 1 : size,
                   .referrals = {view.refer_to(kKind, name, part)}};
}

inline Declaration decode(const wire::Object<Spec>& set) {
  Declaration declaration = declaration_of(kKind, set.metadata);
  const GangSize whole{.min_members = std::max(set.spec.group.size, 1)};
  declaration.parts = {{kLeader, whole}, {kWorker, whole}};
  const Spec::Template& group = set.spec.group;
  const wire::PodTemplate leader = group.leader.value_or(group.worker);
  if (!leader.joins(group.worker)) {
    declaration.parts[kWorker] =
        declaration.parts[kSizedWorker] = {.min_members = std::max(whole.min_members - 1, 1)};
  }
  // The workers are then another scheduler's, or are made only once the leader is ready, or bound.
  if (!group.worker.joins(leader) || set.spec.startup_policy == "LeaderReady" ||
      set.metadata.annotations.contains(kExclusive)) {
    declaration.parts[kLeader] = declaration.parts[kSizedLeader] = {.min_members = 1};
  }
  return declaration;
}

}  // namespace muster::cache::leader_worker_set
