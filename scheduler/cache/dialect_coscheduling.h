// The coscheduling plugin's PodGroups, its older labels, and Koordinator's annotations.
#pragma once

#include "scheduler/cache/dialect.h"
#include "scheduler/kube/json.h"

namespace muster::cache::coscheduling {

inline const ObjectKind kPodGroup{Name("PodGroup"), Name("podgroups.scheduling.x-k8s.io")};

struct PodGroupSpec {
  int32_t min_member = 0;

  void fields(auto& f) { f("minMember", 0, min_member); }
};

// Koordinator can tie several gangs together.
inline void refuse_gang_groups(const Keys& keys) {
  const KeyValue groups = keys.annotation("gang.scheduling.koordinator.sh/groups");
  if (!groups.text().empty() && kube::Json::parse(groups.text()).value_or(nullptr).items().size() > 1) {
    keys.fail(unsupported(groups.where(), "make the pods one gang, with a role for each part"));
  }
}

inline Declaration decode_pod_group(const wire::Object<PodGroupSpec>& group) {
  Declaration declaration = declaration_of(kPodGroup, group.metadata);
  declaration.terms.size.min_members = std::max(group.spec.min_member, 1);
  refuse_gang_groups(Keys(group.metadata, declaration.terms.invalid));
  return declaration;
}

inline std::optional<Candidate> candidate(const PodView& view) {
  const Keys& keys = view.keys;
  const Name group = keys.label("scheduling.x-k8s.io/pod-group").name();
  const Name name = !group.empty() ? group
                                   : keys.annotation("gang.scheduling.koordinator.sh/name")
                                         .or_else(keys.label("pod-group.scheduling.sigs.k8s.io/name"))
                                         .name();
  if (name.empty()) return std::nullopt;
  refuse_gang_groups(keys);
  const KeyValue minimum = keys.annotation("gang.scheduling.koordinator.sh/min-available")
                               .or_else(keys.label("pod-group.scheduling.sigs.k8s.io/min-available"))
                               .or_else(keys.annotation("gang.scheduling.koordinator.sh/total-number"));
  Candidate gang{.gang = gang_name("coscheduling", name), .min_members = minimum.count(1).value_or(0)};
  if (!group.empty()) gang.referrals = {view.refer_to(kPodGroup, group)};
  return gang;
}

}  // namespace muster::cache::coscheduling
