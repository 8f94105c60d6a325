// KAI's PodGroups, Queues and keys.
#pragma once

#include <cmath>
#include <map>

#include "scheduler/cache/dialect.h"

namespace muster::cache::kai {

inline const ObjectKind kPodGroup{Name("PodGroup"), Name("podgroups.scheduling.run.ai")};
inline const ObjectKind kQueue{Name("Queue"), Name("queues.scheduling.run.ai")};
inline constexpr std::string_view kDefaultQueue = "default-queue";
inline constexpr int32_t kProtectedPriority = 100;
inline constexpr int32_t kDefaultQueuePriority = 100;

struct TopologyConstraint {
  std::string required;
  std::string preferred;

  void fields(auto& f) {
    f("requiredTopologyLevel", 0, required);
    f("preferredTopologyLevel", 0, preferred);
  }
};

struct SubGroup {
  std::string name;
  std::string parent;
  int32_t min_member = 0;
  std::optional<int32_t> min_sub_group;
  TopologyConstraint topology;

  void fields(auto& f) {
    f("name", 0, name);
    f("parent", 0, parent);
    f("minMember", 0, min_member);
    f("minSubGroup", 0, min_sub_group);
    f("topologyConstraint", 0, topology);
  }
};

// The top of the tree of subgroups, with no name.
struct PodGroupSpec : SubGroup {
  std::string queue;
  std::string preemptibility;
  std::vector<SubGroup> sub_groups;

  void fields(auto& f) {
    SubGroup::fields(f);
    f("queue", 0, queue);
    f("preemptibility", 0, preemptibility);
    f("subGroups", 0, sub_groups);
  }
};

struct QueueTerms {
  // What is omitted is 0, the limit too, and -1 is unlimited.
  struct Share {
    double quota = 0;
    double limit = 0;
    double weight = 0;

    void fields(auto& f) {
      f("quota", 0, quota);
      f("limit", 0, limit);
      f("overQuotaWeight", 0, weight);
    }
  };
  struct Shares {
    Share gpu;
    Share cpu;
    Share memory;

    void fields(auto& f) {
      f("gpu", 0, gpu);
      f("cpu", 0, cpu);
      f("memory", 0, memory);
    }
  };

  std::string parent;
  Shares resources;
  int32_t priority = kDefaultQueuePriority;
  std::string preempt_min_runtime;
  std::string reclaim_min_runtime;

  void fields(auto& f) {
    f("parentQueue", 0, parent);
    f("resources", 0, resources);
    f("priority", 0, priority);
    f("preemptMinRuntime", 0, preempt_min_runtime);
    f("reclaimMinRuntime", 0, reclaim_min_runtime);
  }
};

using Queue = wire::Object<QueueTerms>;

// What holds for any pod in KAI's dialect.
inline GangTerms terms_in(std::string_view queue) {
  return {.queue = dialect_queue(queue, kDefaultQueue), .protected_from = kProtectedPriority};
}

// On a pod, an owner or a PodGroup.
inline void read_keys(const Keys& keys, GangTerms& terms) {
  if (const KeyValue queue = keys.label("kai.scheduler/queue")) terms.fill_from(terms_in(queue.text()));
  terms.fill_from(
      {.topology = {keys.annotation("kai.scheduler/topology-required-placement").label_key(),
                    keys.annotation("kai.scheduler/topology-preferred-placement").label_key()},
       .preemptible = keys.label("kai.scheduler/preemptibility").flag("preemptible", "non-preemptible")});
  terms.ungrouped =
      keys.either("kai.scheduler/skip-podgrouper").is("true") && !keys.annotation(kMinMembersAnnotation);
  if (const KeyValue segments = keys.annotation("kai.scheduler/segment-topology-required-placement")) {
    keys.fail(unsupported(segments.where(), "remove it, or make each segment a gang"));
  }
}

// A pod that names KAI as its scheduler speaks the dialect with no other key.
inline void read_scheduler_name(const PodView& view, GangTerms& terms) {
  if (view.pod.spec.scheduler_name == "kai-scheduler")
    terms.fill_from(terms_in(view.keys.label("project").text()));
}

inline std::optional<Candidate> candidate(const PodView& view) {
  const Name name = view.keys.annotation("pod-group-name").name();
  if (name.empty()) return std::nullopt;
  return Candidate{.gang = gang_name("kai", name),
                   .role = view.keys.label("kai.scheduler/subgroup-name").name(),
                   .referrals = {view.refer_to(kPodGroup, name)}};
}

// The leaves of the tree become roles, which is exact as long as every subgroup is needed.
inline void read_sub_groups(const PodGroupSpec& spec, GangTerms& terms) {
  std::map<std::string_view, int32_t> children;
  for (const SubGroup& sub_group : spec.sub_groups) ++children[sub_group.parent];
  const auto check = [&](const SubGroup& group) {
    if (group.min_sub_group && *group.min_sub_group != children[group.name]) {
      terms.invalid = unsupported("a minSubGroup that is not the number of subgroups",
                                  "remove it, and give each optional subgroup a minMember of 0");
    }
  };
  check(spec);
  int64_t in_roles = 0;
  for (const SubGroup& sub_group : spec.sub_groups) {
    check(sub_group);
    if (!sub_group.topology.required.empty() && sub_group.topology.required != spec.topology.required) {
      terms.invalid = unsupported("a subgroup's own requiredTopologyLevel", "set it for the whole PodGroup");
    }
    if (children[sub_group.name] > 0) continue;
    terms.size.role_minimums.push_back({Name(sub_group.name), member_count(sub_group.min_member)});
    in_roles += member_count(sub_group.min_member);
  }
  terms.size.min_members = std::max({spec.min_member, member_count(in_roles), 1});
}

inline Declaration decode_pod_group(const wire::Object<PodGroupSpec>& group) {
  const PodGroupSpec& spec = group.spec;
  Declaration declaration = declaration_of(kPodGroup, group.metadata);
  GangTerms terms = terms_in(spec.queue);
  const auto field = [&](std::string_view path, const std::string& value) {
    return KeyValue{"field", path, value.empty() ? nullptr : &value, &terms.invalid};
  };
  terms.preemptible =
      field("spec.preemptibility", spec.preemptibility).flag("preemptible", "non-preemptible");
  terms.topology = {field("requiredTopologyLevel", spec.topology.required).label_key(),
                    field("preferredTopologyLevel", spec.topology.preferred).label_key()};
  read_sub_groups(spec, terms);
  terms.fill_from(declaration.terms);
  declaration.terms = std::move(terms);
  return declaration;
}

inline QueueSpec queue_spec(const Queue& object) {
  const QueueTerms& spec = object.spec;
  const auto& [gpu, cpu, memory] = spec.resources;
  // A muster queue has one weight, and GPUs are what teams compete for.
  QueueSpec queue{
      .name = Name(object.metadata.name),
      .weight = gpu.limit != 0 ? gpu.weight : cpu.weight,
      .parent = Name(spec.parent),
      .priority = std::max(spec.priority, INT32_MIN + kDefaultQueuePriority) - kDefaultQueuePriority};
  const auto add = [&](std::string_view name, const QueueTerms::Share& share, const Name& resource,
                       double unit) {
    const auto amount = [&](double value) {
      return value < 0 || value * unit >= 0x1p63 ? kUncountable
                                                 : static_cast<int64_t>(std::floor(value * unit));
    };
    const auto is_bad = [](double value) { return value < 0 && value != -1; };
    if (is_bad(share.quota) || is_bad(share.limit) || share.weight < 0) {
      queue.fault = absl::StrCat("spec.resources.", name,
                                 " has a negative value: only a quota or limit of -1, for unlimited, may be");
    }
    queue.quota.set(resource, amount(share.quota));
    if (share.limit >= 0) queue.limit.set(resource, amount(share.limit));
  };
  add("gpu", gpu, kGpuResources.front(), 1);
  add("cpu", cpu, kCpu, 1);
  add("memory", memory, kMemory, 1e6);
  queue.weight = std::max(queue.weight, 0.0);

  for (const auto& [field, text] : {std::pair("spec.preemptMinRuntime", spec.preempt_min_runtime),
                                    std::pair("spec.reclaimMinRuntime", spec.reclaim_min_runtime)}) {
    if (text.empty()) continue;
    const std::optional<absl::Duration> runtime = parse_duration(text);
    if (!runtime)
      queue.fault = absl::StrCat(field, " is ", in_quotes(text), ": write a duration such as 10m");
    queue.min_runtime = std::max(queue.min_runtime, runtime);
  }
  return queue;
}

inline Declaration decode_queue(const Queue& object) {
  Declaration declaration = declaration_of(kQueue, object.metadata);
  declaration.queue = queue_spec(object);
  return declaration;
}

}  // namespace muster::cache::kai
