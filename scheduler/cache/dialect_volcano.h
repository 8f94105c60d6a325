// Volcano's PodGroups, Queues and keys.
#pragma once

#include <map>

#include "scheduler/cache/dialect.h"

namespace muster::cache::volcano {

inline const ObjectKind kPodGroup{Name("PodGroup"), Name("podgroups.scheduling.volcano.sh")};
inline const ObjectKind kQueue{Name("Queue"), Name("queues.scheduling.volcano.sh")};
inline constexpr std::string_view kDefaultQueue = "default";
inline constexpr std::string_view kRootQueue = "root";
inline constexpr std::string_view kUseTopologyKey =
    "remove it, and name a node label in the annotation muster.scheduler/require-topology";

struct PodGroupSpec {
  struct NetworkTopology {
    std::string mode = "hard";

    void fields(auto& f) { f("mode", 0, mode); }
  };

  int32_t min_member = 0;
  std::map<std::string, int32_t> min_task_member;
  std::string queue;
  std::optional<NetworkTopology> network_topology;
  std::vector<wire::Present> sub_group_policy;

  void fields(auto& f) {
    f("minMember", 0, min_member);
    f("minTaskMember", 0, min_task_member);
    f("queue", 0, queue);
    f("networkTopology", 0, network_topology);
    f("subGroupPolicy", 0, sub_group_policy);
  }
};

struct QueueTerms {
  struct Guarantee {
    wire::ResourceList resource;

    void fields(auto& f) { f("resource", 0, resource); }
  };
  struct NodeGroups {
    std::vector<std::string> required;

    void fields(auto& f) { f("requiredDuringSchedulingIgnoredDuringExecution", 0, required); }
  };
  struct Affinity {
    NodeGroups within;
    NodeGroups outside;

    void fields(auto& f) {
      f("nodeGroupAffinity", 0, within);
      f("nodeGroupAntiAffinity", 0, outside);
    }
  };

  std::string parent;
  wire::ResourceList deserved;
  Guarantee guarantee;
  wire::ResourceList capability;
  int32_t weight = 1;
  int32_t priority = 0;
  bool reclaimable = true;
  Affinity affinity;

  void fields(auto& f) {
    f("parent", 0, parent);
    f("deserved", 0, deserved);
    f("guarantee", 0, guarantee);
    f("capability", 0, capability);
    f("weight", 0, weight);
    f("priority", 0, priority);
    f("reclaimable", 0, reclaimable);
    f("affinity", 0, affinity);
  }
};

struct QueueStatus {
  std::string state;

  void fields(auto& f) { f("state", 0, state); }
};

using Queue = wire::Object<QueueTerms, QueueStatus>;

// On a pod, an owner or a PodGroup.
inline void read_keys(const Keys& keys, GangTerms& terms) {
  const KeyValue queue =
      keys.annotation("scheduling.volcano.sh/queue-name").or_else(keys.either("volcano.sh/queue-name"));
  if (queue) terms.fill_from({.queue = dialect_queue(queue.text(), kDefaultQueue)});
  if (!terms.preemptible) terms.preemptible = keys.either("volcano.sh/preemptable").flag();
  if (const KeyValue mode = keys.annotation("volcano.sh/network-topology-mode"); mode.is("hard")) {
    keys.fail(unsupported(absl::StrCat(mode.where(), ": hard"), kUseTopologyKey));
  }
}

inline std::optional<Candidate> candidate(const PodView& view) {
  const Name name = view.keys.annotation("scheduling.k8s.io/group-name")
                        .or_else(view.keys.annotation("scheduling.volcano.sh/group-name"))
                        .name();
  if (name.empty()) return std::nullopt;
  return Candidate{.gang = gang_name("volcano", name),
                   .role = view.keys.either("volcano.sh/task-spec").name(),
                   .referrals = {view.refer_to(kPodGroup, name)}};
}

inline Declaration decode_pod_group(const wire::Object<PodGroupSpec>& group) {
  const PodGroupSpec& spec = group.spec;
  Declaration declaration = declaration_of(kPodGroup, group.metadata);
  GangTerms& terms = declaration.terms;
  terms.fill_from({.queue = dialect_queue(spec.queue, kDefaultQueue)});

  int64_t in_tasks = 0;
  for (const auto& [task, members] : spec.min_task_member) {
    terms.size.role_minimums.push_back({Name(task), member_count(members)});
    in_tasks += member_count(members);
  }
  // As in Volcano, whose Job controller lists every task at full size even if the job needs fewer.
  if (spec.min_member > 0 && spec.min_member < in_tasks) terms.size.role_minimums.clear();
  terms.size.min_members = spec.min_member > 0 ? spec.min_member : std::max(member_count(in_tasks), 1);

  if (spec.network_topology && spec.network_topology->mode != "soft") {
    terms.invalid = unsupported("a hard spec.networkTopology", kUseTopologyKey);
  } else if (!spec.sub_group_policy.empty()) {
    terms.invalid = unsupported("spec.subGroupPolicy", "remove it, and use spec.minTaskMember");
  }
  return declaration;
}

inline QueueSpec queue_spec(const Queue& object) {
  const QueueTerms& spec = object.spec;
  QueueSpec queue{.name = Name(object.metadata.name),
                  .weight = static_cast<double>(std::max(spec.weight, 1)),
                  .parent = spec.parent == kRootQueue ? Name() : Name(spec.parent),
                  .priority = spec.priority,
                  .paused = object.status.state == "Closed" || object.status.state == "Closing",
                  .reclaimable = spec.reclaimable};
  const auto raise = [&](Resources& amounts, std::string_view field, const wire::ResourceList& list) {
    for (const auto& [text, written] : list) {
      const Name resource(text);
      const std::optional<Quantity> quantity = Quantity::parse(written.text);
      if (!quantity || *quantity < Quantity()) {
        queue.fault = absl::StrCat(field, ": ", in_quotes(text), " is ", in_quotes(written.text),
                                   ": write a quantity of 0 or more");
        continue;
      }
      // To Volcano, a capability of no cpu or no memory sets no ceiling.
      const bool unset =
          &amounts == &queue.limit && *quantity == Quantity() && (resource == kCpu || resource == kMemory);
      if (!unset) amounts.set(resource, std::max(amounts[resource], amount_of(resource, *quantity)));
    }
  };
  raise(queue.quota, "spec.deserved", spec.deserved);
  raise(queue.quota, "spec.guarantee.resource", spec.guarantee.resource);
  raise(queue.limit, "spec.capability", spec.capability);
  if (spec.weight < 0) queue.fault = "spec.weight is negative: write a whole number from 1";
  if (!spec.affinity.within.required.empty() || !spec.affinity.outside.required.empty()) {
    queue.fault = unsupported("a required spec.affinity", "remove it, and give the pods a node selector");
  }
  return queue;
}

inline Declaration decode_queue(const Queue& object) {
  Declaration declaration = declaration_of(kQueue, object.metadata);
  // The root stands for the whole cluster, which is above muster's top queues anyway.
  if (object.metadata.name != kRootQueue) declaration.queue = queue_spec(object);
  return declaration;
}

}  // namespace muster::cache::volcano
