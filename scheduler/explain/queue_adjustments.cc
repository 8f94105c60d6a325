// Adjustments to what admits a gang: its keys, its members and its queue.

#include <algorithm>
#include <ranges>

#include <absl/strings/str_cat.h>

#include "config/messages.h"
#include "scheduler/explain/adjustments.h"

namespace muster::explain {
namespace {

// More members than this are not made up to see whether they would fit.
constexpr int kMaxAddedMembers = 10'000;

QueueSpec& spec_of(Variation& variation, const Name& queue) {
  std::vector<QueueSpec>& specs = variation.policy.queues;
  const auto found = std::ranges::find(specs, queue, &QueueSpec::name);
  return found != specs.end() ? *found : specs.emplace_back(queue);
}

Adjustment of_queue(const Queue& queue, Step step, std::function<void(QueueSpec&)> edit) {
  step.object = queue.name.str();
  return {[name = queue.name, step = std::move(step), edit = std::move(edit)](Variation& variation, int64_t) {
    edit(spec_of(variation, name));
    return step;
  }};
}

// The unit in which a quota or limit is raised: a core, a GiB or a device.
int64_t unit_of(const Name& resource) {
  if (resource == kCpu) return 1000;
  return format_amount(resource, 1 << 30) == "1Gi" ? 1 << 30 : 1;
}

// `which` is `quota` or `limit`.
Adjustment raise_bound(const Scene& scene, const Queue& queue, PoolId id, const Name& resource, Exact ask,
                       std::string which) {
  std::optional<Pool> pool;
  if (id != kWholeCluster) pool = scene.bench.cluster.nodes().pools()[id - 1];
  const int64_t unit = unit_of(resource);
  auto apply = [=, name = queue.name, which = std::move(which)](Variation& variation, int64_t amount) {
    QueueSpec& spec = spec_of(variation, name);
    auto bound_in = [&](auto& terms) -> Resources& { return which == "limit" ? terms.limit : terms.quota; };
    Resources& bound =
        pool ? bound_in(*std::ranges::find(spec.pools, *pool, &PoolTerms::pool)) : bound_in(spec);
    bound.set(resource, bound[resource] + amount * unit);
    const std::string what =
        std::ranges::contains(kGpuResources, resource) ? (amount == 1 ? "GPU" : "GPUs") : resource.str();
    const std::string total = format_amount(resource, bound[resource]);
    return Step{which, pool ? absl::StrCat(name, "/", pool->name) : name.str(), resource.str(), total,
                absl::StrCat(format_amount(resource, Int128{amount} * unit), " more ", what, " of ", which,
                             " on queue ", name, pool ? absl::StrCat(" for ", pool->name) : "", " (", total,
                             " in all)")};
  };
  const auto enough = static_cast<Int128>(queue.demand(resource) + ask);
  return {apply, static_cast<int64_t>(std::min<Int128>(enough, INT64_MAX / 4) / unit) + 1};
}

// With those of the members that do not exist yet.
Load ask_of(const Scene& scene) {
  const Pod& stuck = *scene.stuck.pod;
  Ask ask;
  int members = 0;
  for (const PodInfo& member : scene.unplaced()) {
    if (const Pod* pod = scene.bench.cluster.find_pod(member.ref.uid)) ask.add(scene.bench.cluster, *pod);
    ++members;
  }
  if (stuck.min_members > members) ask.amounts.add(stuck.load(), stuck.min_members - members);
  return ask.amounts;
}

void add_key_adjustments(const Scene& scene, Bundle& bundle) {
  const Cluster& cluster = scene.bench.cluster;
  const Pod& stuck = *scene.stuck.pod;
  auto first_with = [&](auto has) -> const PodInfo* {
    const auto found = std::ranges::find_if(
        scene.facts.members, [&](const PodInfo& pod) { return Scene::is_unplaced(pod) && has(pod); });
    return found != scene.facts.members.end() ? &*found : nullptr;
  };
  if (stuck.gang == nullptr) {
    const Name own = cluster.policy().scheduler_names.front();
    bundle.push_back(
        of_members({.kind = "schedulerName",
                    .value = own.str(),
                    .text = absl::StrCat("set schedulerName to ", own, "; it is ", stuck.scheduler, " now")},
                   [own](PodInfo& pod) { pod.scheduler = own; }));
  }
  using enum GpuSharingPolicy::Mode;
  auto shares = [](const PodInfo& pod) { return pod.shape->share.devices > 0; };
  if (cluster.policy().gpu_sharing.mode == kOff && first_with(shares) != nullptr) {
    bundle.push_back({[](Variation& variation, int64_t) {
      variation.policy.gpu_sharing.mode = kNumbersOnly;
      return Step{.kind = "enableGpuSharing", .text = "name the plugin GpuSharing in muster's config"};
    }});
  }
  if (first_with([](const PodInfo& pod) { return pod.shape->share.kept && !pod.has_device_reference; }) !=
      nullptr) {
    bundle.push_back(
        of_members({.kind = "deviceReference", .text = "add the env entry that gives the container its GPU"},
                   [](PodInfo& pod) { pod.has_device_reference = true; }));
  }
  if (first_with(std::mem_fn(&PodInfo::gated)) != nullptr) {
    bundle.push_back(
        of_members({.kind = "ungate", .text = "have whoever set the pods' scheduling gates lift them"},
                   [](PodInfo& pod) { pod.gated = false; }));
  }
  for (std::string PodInfo::* fault : {&PodInfo::invalid, &PodInfo::undeclared}) {
    const PodInfo* faulty = first_with([&](const PodInfo& pod) { return !(pod.*fault).empty(); });
    if (faulty == nullptr) continue;
    const int members = static_cast<int>(std::ranges::distance(scene.unplaced()));
    bundle.push_back(of_members({.kind = "mend",
                                 .object = faulty->ref.name,
                                 .text = absl::StrCat("mend pod ", faulty->ref.name, ": ", faulty->*fault)},
                                [fault, members](PodInfo& pod) {
                                  (pod.*fault).clear();
                                  if (pod.min_members == 0) pod.min_members = members;
                                }));
  }
  if (const PodInfo* pod = first_with([&](const PodInfo& p) {
        return !p.shape->runtime_class.empty() && cluster.lacks_runtime_class(p.shape->runtime_class);
      })) {
    bundle.push_back({[name = pod->shape->runtime_class](Variation& variation, int64_t) {
      variation.changes.emplace_back(Set<RuntimeClassInfo>{{name}});
      variation.undoing.emplace_back(Remove<RuntimeClassInfo>{{name}});
      return Step{
          .kind = "runtimeClass", .object = name.str(), .text = absl::StrCat("create RuntimeClass ", name)};
    }});
  }
  if (first_with([&](const PodInfo& pod) { return pod.queue_name != stuck.queue_name; }) != nullptr &&
      stuck.queue != nullptr) {
    bundle.push_back(of_members({.kind = "queue",
                                 .value = stuck.queue->name.str(),
                                 .text = absl::StrCat("put all members in queue ", stuck.queue->name)},
                                [name = stuck.queue_name](PodInfo& pod) { pod.queue_name = name; }));
  }
}

Adjustment add_members(const PodInfo& model, int most) {
  auto apply = [uid = model.ref.uid](Variation& variation, int64_t amount) {
    PodInfo copy = *std::ranges::find(variation.members, uid, [](const PodInfo& pod) { return pod.ref.uid; });
    const std::string name = copy.ref.name;
    copy.bound_node = {};
    copy.revision = {};
    copy.phase = PodInfo::Phase::kLive;
    copy.claims.clear();  // Each new pod would get claims of its own, which cannot be made up.
    for (int64_t i = 0; i < amount; ++i) {
      copy.ref.uid = copy.ref.name = absl::StrCat(name, "+", i);
      variation.members.push_back(copy);
    }
    return Step{"addMembers", name, "", absl::StrCat(amount),
                absl::StrCat(amount, " more member", amount == 1 ? "" : "s", " like ", name)};
  };
  return {apply, std::min(most, kMaxAddedMembers)};
}

void add_member_adjustments(const Scene& scene, Bundle& bundle) {
  const Pod& stuck = *scene.stuck.pod;
  if (stuck.gang == nullptr) return;
  const Census census = take_census(*stuck.gang);
  if (census.minimum == 0) {
    const int size = census.placed + census.unplaced;
    bundle.push_back(
        of_members({.kind = "minMembers",
                    .value = absl::StrCat(size),
                    .text = absl::StrCat("annotate the members with ", kMinMembersAnnotation, "=", size)},
                   [size](PodInfo& pod) { pod.min_members = size; }));
  }
  for (const auto& [role, count] : census.roles) {
    const auto model = std::ranges::find(scene.facts.members, role, &PodInfo::role);
    if (count.lacking() > count.unplaced && model != scene.facts.members.end())
      bundle.push_back(add_members(*model, count.lacking() - count.unplaced));
  }
  // The youngest is more likely a worker than the oldest.
  if (census.lacking() > census.unplaced)
    bundle.push_back(
        add_members((scene.unplaced() | std::views::reverse).front(), census.lacking() - census.unplaced));
}

void add_term_adjustments(const Scene& scene, const Queue& queue, const Load& ask, Bundle& bundle) {
  const Name ns = scene.stuck.pod->ref.ns;
  if (!queue.declared) {
    bundle.push_back(of_queue(queue,
                              {.kind = "declareQueue", .text = absl::StrCat("declare queue ", queue.name)},
                              [](QueueSpec&) {}));
  }
  if (!queue.fault.empty()) {
    bundle.push_back(of_queue(
        queue, {.kind = "mendQueue", .text = absl::StrCat("mend queue ", queue.name, ": ", queue.fault)},
        [](QueueSpec& spec) {
          spec.fault.clear();
          spec.parent = {};
        }));
  }
  if (queue.namespaces && !std::ranges::contains(*queue.namespaces, ns)) {
    bundle.push_back(of_queue(queue,
                              {.kind = "openQueue",
                               .value = ns.str(),
                               .text = absl::StrCat("open queue ", queue.name, " to namespace ", ns)},
                              [ns](QueueSpec& spec) { spec.namespaces->push_back(ns); }));
  }
  if (queue.paused) {
    bundle.push_back(of_queue(queue,
                              {.kind = "resumeQueue", .text = absl::StrCat("resume queue ", queue.name)},
                              [](QueueSpec& spec) { spec.paused = false; }));
  }
  for (PoolId pool = 0; pool <= queue.accounts.size(); ++pool) {
    for (const auto& [resource, limit] : queue.limit_in(pool)) {
      if (ask[resource] > 0 && queue.demand(resource) + ask[resource] > limit)
        bundle.push_back(raise_bound(scene, queue, pool, resource, ask[resource], "limit"));
    }
  }
}

Bundle more_quota(const Scene& scene) {
  const Load ask = ask_of(scene);
  Bundle bundle;
  for (const Queue* queue = scene.stuck.pod->queue; queue != nullptr; queue = queue->above) {
    for (const auto& [resource, amount] : ask) {
      const bool decides =
          gpus_in(ask) > 0 ? std::ranges::contains(kGpuResources, resource) : resource == kCpu;
      for (PoolId pool = 0; pool <= queue->accounts.size(); ++pool) {
        if (queue->quota_in(pool).lists(resource) || (decides && pool == kWholeCluster))
          bundle.push_back(raise_bound(scene, *queue, pool, resource, amount, "quota"));
      }
    }
  }
  return bundle;
}

Adjustment max_runtime_within(absl::Duration longest) {
  const int64_t minutes = absl::ToInt64Minutes(longest);
  auto apply = [minutes](Variation& variation, int64_t amount) {
    const absl::Duration runtime = absl::Minutes(minutes + 1 - amount);
    edit_members(variation, [&](PodInfo& pod) { pod.max_runtime = runtime; });
    const std::string text = absl::FormatDuration(runtime);
    return Step{.kind = "maxRuntime", .value = text, .text = absl::StrCat("a max-runtime of at most ", text)};
  };
  return {apply, std::max<int64_t>(minutes, 1)};
}

Adjustment higher_priority(int32_t priority) {
  // The highest that a PriorityClass of a user's may have.
  constexpr int64_t kHighest = 1'000'000'000;
  auto apply = [priority](Variation& variation, int64_t amount) {
    edit_members(variation, [&](PodInfo& pod) { pod.priority = static_cast<int32_t>(priority + amount); });
    return Step{.kind = "priority",
                .value = absl::StrCat(priority + amount),
                .text = absl::StrCat("a priority of at least ", priority + amount)};
  };
  return {apply, std::max<int64_t>(kHighest - priority, 1)};
}

}  // namespace

void edit_members(Variation& variation, const std::function<void(PodInfo&)>& edit) {
  for (PodInfo& pod : variation.members) {
    if (Scene::is_unplaced(pod)) edit(pod);
  }
}

void edit_shapes(Variation& variation, const std::function<void(Shape&)>& edit) {
  edit_members(variation, [&](PodInfo& pod) {
    auto shape = std::make_shared<Shape>(*pod.shape);
    edit(*shape);
    pod.shape = std::move(shape);
  });
}

Adjustment of_members(Step step, std::function<void(PodInfo&)> edit) {
  return {[step = std::move(step), edit = std::move(edit)](Variation& variation, int64_t) {
    edit_members(variation, edit);
    return step;
  }};
}

Bundle admission_adjustments(const Scene& scene) {
  Bundle bundle;
  add_key_adjustments(scene, bundle);
  add_member_adjustments(scene, bundle);
  const Pod& stuck = *scene.stuck.pod;
  const Load ask = ask_of(scene);
  for (const Queue* queue = stuck.queue; queue != nullptr; queue = queue->above)
    add_term_adjustments(scene, *queue, ask, bundle);
  if (stuck.queue != nullptr && stuck.queue->max_runtime_cap &&
      stuck.max_runtime > stuck.queue->max_runtime_cap)
    bundle.push_back(max_runtime_within(*stuck.queue->max_runtime_cap));
  return bundle;
}

std::vector<Bundle> entitlement_adjustments(const Scene& scene) {
  const Cluster& cluster = scene.bench.cluster;
  const Pod& stuck = *scene.stuck.pod;
  std::vector<Bundle> bundles;
  if (!scene.facts.spared_until.empty()) {
    bundles.push_back({{[](Variation& variation, int64_t) {
      variation.refuses_evictions = false;
      return Step{.kind = "allowEviction",
                  .text = "have the API server accept the eviction that it refused; muster's log says why"};
    }}});
  }
  if (stuck.queue != nullptr && !stuck.queue->declared && !stuck.queue_name.empty()) {
    std::vector<std::string_view> names;
    for (const Queue* queue : cluster.queue_tree().declared()) names.push_back(queue->name.text());
    const std::string hint =
        names.empty() ? "" : absl::StrCat(" (", suggestion(stuck.queue_name.text(), names), ")");
    bundles.push_back(
        {of_members({.kind = "queue", .text = absl::StrCat("correct or remove the name of the queue", hint)},
                    [](PodInfo& pod) { pod.queue_name = {}; })});
  }
  if (!stuck.preemptible) {
    bundles.push_back({of_members({.kind = "preemptible", .text = "let the pods be preemptible"},
                                  [](PodInfo& pod) { pod.preemptible = true; })});
  }
  if (std::ranges::any_of(cluster.nominated(), &Pod::reserved))
    bundles.push_back({max_runtime_within(runtime_of(stuck).value_or(absl::Hours(24 * 30)))});
  if (stuck.queue != nullptr && stuck.queue->declared) bundles.push_back(more_quota(scene));
  if (stuck.preempts) bundles.push_back({higher_priority(stuck.priority)});
  return bundles;
}

}  // namespace muster::explain
