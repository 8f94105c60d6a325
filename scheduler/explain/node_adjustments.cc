// Adjustments to the nodes, and to what a gang asks of them.

#include <algorithm>
#include <ranges>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "scheduler/explain/adjustments.h"
#include "scheduler/explain/diagnosis.h"

namespace muster::explain {
namespace {

constexpr size_t kMaxKindsOfNode = 6;
constexpr size_t kMaxAddedNodes = 4096;
const Name kHostname{"kubernetes.io/hostname"};
// The node controller adds it to a cordoned node, and takes it away again.
const Name kCordonTaint{"node.kubernetes.io/unschedulable"};

Adjustment of_shapes(Step step, std::function<void(Shape&)> edit) {
  return {[step = std::move(step), edit = std::move(edit)](Variation& variation, int64_t) {
    edit_shapes(variation, edit);
    return step;
  }};
}

// The first `amount` of `nodes`.
Adjustment uncordon(std::vector<NodeInfo> nodes) {
  const int64_t most = std::ssize(nodes);
  auto apply = [nodes = std::move(nodes)](Variation& variation, int64_t amount) {
    std::vector<Name> names;
    for (NodeInfo node : nodes | std::views::take(amount)) {
      names.push_back(node.name);
      variation.undoing.emplace_back(Set<NodeInfo>{node});
      node.unschedulable = false;
      std::erase_if(node.taints, [](const Taint& taint) { return taint.key == kCordonTaint; });
      variation.changes.emplace_back(Set<NodeInfo>{std::move(node)});
    }
    return Step{.kind = "uncordon",
                .object = absl::StrJoin(names, ","),
                .text = absl::StrCat("uncordon ", absl::StrJoin(names, ", "))};
  };
  return {std::move(apply), most};
}

// What the pod would have to change for this node to be open to it, by the text of each change. No
// toleration is offered for a taint by which Kubernetes marks a node as unwell.
std::optional<std::map<std::string, Adjustment>> ways_onto(const Member& member, const Node& node) {
  const Shape& shape = *member.pod->shape;
  std::map<std::string, Adjustment> ways;
  auto add = [&](const Step& step, std::function<void(Shape&)> edit) {
    ways[step.text] = of_shapes(step, std::move(edit));
  };
  for (const Taint& taint : untolerated_taints(shape, node)) {
    if (taint.key == kCordonTaint && node.unschedulable) continue;
    if (taint.key.text().starts_with("node.kubernetes.io/")) return std::nullopt;
    add({.kind = "tolerate",
         .key = taint.key.str(),
         .value = taint.value.str(),
         .text = absl::StrCat("tolerate ", taint_text(taint))},
        [taint](Shape& s) { s.tolerations.push_back({taint.key, taint.value, false, taint.effect}); });
  }
  for (const auto& [key, value] : shape.node_selector) {
    if (const Name* has = node.labels.find(key); has != nullptr && *has == value) continue;
    add({.kind = "dropNodeSelector",
         .key = key.str(),
         .text = absl::StrCat("drop ", key, "=", value, " from the nodeSelector")},
        [key](Shape& s) {
          for (const auto& [other, kept] : std::exchange(s.node_selector, {})) {
            if (other != key) s.node_selector.set(other, kept);
          }
        });
  }
  if (shape.node_affinity && !shape.node_affinity->matches(node.name, node.labels))
    add({.kind = "dropNodeAffinity", .text = "drop the required node affinity"},
        [](Shape& s) { s.node_affinity.reset(); });
  if (!node.labels.includes(shape.runtime_class_selector)) {
    add({.kind = "dropRuntimeClass", .text = absl::StrCat("do without RuntimeClass ", shape.runtime_class)},
        [](Shape& s) {
          s.runtime_class = {};
          s.runtime_class_selector = {};
        });
  }
  if (node.shard != member.shard) {
    const Step step{.kind = "shard",
                    .value = node.shard.str(),
                    .text = absl::StrCat("label the pods with ", kShardLabel, "=", node.shard)};
    ways[step.text] = of_members(step, [shard = node.shard](PodInfo& pod) { pod.shard_name = shard; });
  }
  return ways;
}

bool is_large_enough(const Shape& shape, const Node& node) {
  return shape.share.devices <= node.allocatable[kSharedGpu] &&
         std::ranges::all_of(shape.requests,
                             [&](const auto& ask) { return ask.second <= node.allocatable[ask.first]; });
}

// A new node gets the pods and the devices that come with its model.
Adjustment nodes_like(const Cluster& cluster, const Node& model, size_t most) {
  std::vector<PodInfo> daemons;
  for (const Pod* pod : model.pods) {
    if (is_tied_to_node(*pod)) daemons.push_back(*pod);
  }
  std::vector<SliceInfo> slices;
  for (const Slice* slice : cluster.devices().local_slices(model.name)) slices.push_back(*slice);
  auto apply = [model = NodeInfo(model), daemons, slices](Variation& variation, int64_t amount) {
    auto add = [&]<typename Info>(const Info& info) {
      variation.changes.emplace_back(Set<Info>{info});
      variation.undoing.emplace_back(Remove<Info>{info});
    };
    for (int64_t i = 0; i < amount; ++i) {
      auto renamed = [&](const auto& name) { return absl::StrCat(name, "+", i); };
      NodeInfo node = model;
      node.name = Name(renamed(model.name));
      node.labels.set(kHostname, node.name);
      add(node);
      for (PodInfo pod : daemons) {
        pod.ref.uid = renamed(pod.ref.uid);
        pod.bound_node = node.name;
        add(pod);
      }
      for (SliceInfo slice : slices) {
        slice.name = Name(renamed(slice.name));
        slice.pool = Name(renamed(slice.pool));
        slice.reach.node = node.name;
        for (DeviceInfo& device : slice.devices) device.id.pool = slice.pool;
        add(slice);
      }
    }
    return Step{"addNodes", model.name.str(), "", absl::StrCat(amount),
                absl::StrCat(amount, " more node", amount == 1 ? "" : "s", " like ", model.name)};
  };
  return {std::move(apply), static_cast<int64_t>(std::min(most, kMaxAddedNodes))};
}

// The node labels by whose values the pod tells nodes of one size apart.
std::set<Name> domain_keys(const Pod& pod) {
  std::set<Name> keys = {pod.topology.required};
  for (const PodTerm& term : pod.relations.terms) keys.insert(term.topology_key);
  for (const SpreadConstraint& constraint : pod.relations.spread) keys.insert(constraint.topology_key);
  keys.erase(kHostname);
  return keys;
}

Adjustment fewer_members(int minimum, int fewest) {
  auto apply = [minimum](Variation& variation, int64_t amount) {
    for (PodInfo& pod : variation.members) pod.min_members = static_cast<int32_t>(minimum - amount);
    return Step{.kind = "minMembers",
                .value = absl::StrCat(minimum - amount),
                .text = absl::StrCat("a minimum of ", minimum - amount, " member",
                                     minimum - amount == 1 ? "" : "s", " instead of ", minimum)};
  };
  return {apply, minimum - fewest};
}

// Null if the request is too small to cut.
std::optional<Adjustment> smaller_request(const Name& resource, int64_t request) {
  const int64_t unit = resource == kCpu ? 100 : format_amount(resource, 1 << 20) == "1Mi" ? 64 << 20 : 1;
  const int64_t most = (request - 1) / unit;
  if (most <= 0 || resource == kPods) return std::nullopt;
  auto apply = [=](Variation& variation, int64_t amount) {
    const int64_t cap = (most + 1 - amount) * unit;
    edit_shapes(variation, [&](Shape& shape) {
      if (shape.requests[resource] > cap) shape.requests.set(resource, cap);
    });
    const std::string value = format_amount(resource, cap);
    return Step{.kind = "request",
                .key = resource.str(),
                .value = value,
                .text = absl::StrCat("request at most ", value, " ", resource, " a pod")};
  };
  return Adjustment{apply, most};
}

// Null if there is no share, or it is too small to cut.
std::optional<Adjustment> smaller_share(const GpuShare& share) {
  const bool of_memory = share.bytes > 0;
  const auto part = of_memory ? &GpuShare::bytes : &GpuShare::fraction;
  const int64_t unit = of_memory ? 64 << 20 : kWholeGpu / 100;
  const int64_t most = (share.*part - 1) / unit;
  if (most <= 0) return std::nullopt;
  auto apply = [=](Variation& variation, int64_t amount) {
    const int64_t cap = (most + 1 - amount) * unit;
    edit_shapes(variation, [&](Shape& shape) { shape.share.*part = std::min(shape.share.*part, cap); });
    const std::string key = of_memory ? "gpu-memory" : "gpu-fraction";
    const std::string value =
        of_memory ? format_amount(kMemory, cap) : format_amount(kSharedGpu, Exact::billionths(cap));
    return Step{"share", "", key, value, absl::StrCat("a ", key, " of at most ", value)};
  };
  return Adjustment{apply, most};
}

}  // namespace

std::vector<Bundle> access_adjustments(const Scene& scene) {
  // Nodes with the same obstacles are of one kind.
  struct Kind {
    std::vector<std::string> obstacles;
    Bundle bundle;
    std::vector<NodeInfo> cordoned;
  };
  std::vector<Kind> kinds;
  for (const Node* node : scene.nearest) {
    if (!is_large_enough(*scene.stuck.pod->shape, *node)) continue;
    const auto ways = ways_onto(scene.stuck, *node);
    if (!ways || (ways->empty() && !node->unschedulable)) continue;
    auto obstacles = *ways | std::views::keys | std::ranges::to<std::vector>();
    if (node->unschedulable) obstacles.emplace_back("cordon");
    auto kind = std::ranges::find(kinds, obstacles, &Kind::obstacles);
    if (kind == kinds.end() && kinds.size() == kMaxKindsOfNode) continue;
    if (kind == kinds.end())
      kind =
          kinds.emplace(kind, std::move(obstacles), *ways | std::views::values | std::ranges::to<Bundle>());
    if (node->unschedulable) kind->cordoned.push_back(*node);
  }
  std::vector<Bundle> bundles;
  for (Kind& kind : kinds) {
    if (!kind.cordoned.empty()) kind.bundle.push_back(uncordon(std::move(kind.cordoned)));
    bundles.push_back(std::move(kind.bundle));
  }
  return bundles;
}

std::vector<Bundle> capacity_adjustments(const Scene& scene) {
  const Pod& stuck = *scene.stuck.pod;
  const std::set<Name> keys = domain_keys(stuck);
  const size_t most =
      std::max<size_t>(scene.facts.members.size(), stuck.min_members) + scene.facts.rivals.size();
  const Ranking& ranking = scene.bench.chooser.ranking(scene.stuck);
  const bool none_could = ranking.count(Verdict::Kind::kNever) == std::ssize(scene.nearest);
  std::vector<const Node*> models;
  for (const Node* node : scene.nearest) {
    auto is_alike = [&](const Node* other) {
      auto agrees = [&](const Name& key) { return node->labels.value(key) == other->labels.value(key); };
      return other->allocatable == node->allocatable && other->pools == node->pools &&
             std::ranges::all_of(keys, agrees);
    };
    // If none could take it, more nodes may still be part of a remedy.
    if ((ranking.could_fit(node->id) || none_could) && models.size() < kMaxKindsOfNode &&
        std::ranges::none_of(models, is_alike))
      models.push_back(node);
  }
  // The largest kind of node needs the fewest.
  std::ranges::stable_sort(models, std::greater(), [&](const Node* node) {
    return copies_that_fit(*stuck.shape, *node, node->requested);
  });
  std::vector<Bundle> bundles;
  bundles.reserve(models.size());
  for (const Node* model : models) bundles.push_back({nodes_like(scene.bench.cluster, *model, most)});
  return bundles;
}

std::vector<Bundle> concession_adjustments(const Scene& scene) {
  const Pod& stuck = *scene.stuck.pod;
  std::vector<Bundle> bundles;
  // Offers the edit if it would change some member.
  auto offer = [&](std::string kind, std::string text, const std::function<void(PodInfo&)>& edit) {
    auto changes = [&](const PodInfo& member) {
      PodInfo edited = member;
      edit(edited);
      return edited != member;
    };
    if (std::ranges::any_of(scene.unplaced(), changes))
      bundles.push_back({of_members({.kind = std::move(kind), .text = std::move(text)}, edit)});
  };
  offer("dropTopology", "prefer the topology, and do not require it", [](PodInfo& pod) {
    if (!pod.topology.required.empty()) pod.topology.preferred = std::exchange(pod.topology.required, {});
  });
  for (const bool anti : {true, false}) {
    offer(anti ? "dropPodAntiAffinity" : "dropPodAffinity",
          absl::StrCat("drop the required pod ", anti ? "anti-" : "", "affinity"), [anti](PodInfo& pod) {
            std::erase_if(pod.relations.terms,
                          [&](const PodTerm& term) { return term.required() && term.anti == anti; });
          });
  }
  offer("softenSpread", "set whenUnsatisfiable to ScheduleAnyway in the topology spread constraints",
        [](PodInfo& pod) {
          for (SpreadConstraint& constraint : pod.relations.spread) constraint.required = false;
        });
  offer("volumes", "mend the pods' volume claims, or do without them",
        [](PodInfo& pod) { pod.volumes = {}; });
  offer("resourceClaims", "mend the pods' resource claims, or do without them",
        [](PodInfo& pod) { pod.claims = {}; });
  if (!stuck.shape->host_ports.empty())
    bundles.push_back({of_shapes({.kind = "dropHostPorts", .text = "do without host ports"},
                                 [](Shape& s) { s.host_ports.clear(); })});

  const int running = static_cast<int>(std::ranges::count_if(scene.facts.members, [](const PodInfo& pod) {
    return !pod.bound_node.empty() && pod.phase == PodInfo::Phase::kLive;
  }));
  const int minimum = std::ranges::max(scene.facts.members, {}, &PodInfo::min_members).min_members;
  if (minimum > running + 1) bundles.push_back({fewer_members(minimum, running + 1)});
  Bundle requests;
  for (const auto& [resource, amount] : stuck.shape->requests) {
    if (scene.bench.cluster.capacity()[resource] == 0 && !scene.nearest.empty()) {
      requests.push_back(of_shapes(
          {"request", "", resource.str(), "0", absl::StrCat("do without ", resource, ", which no node has")},
          [resource](Shape& s) { s.requests.add(Resources{{resource, s.requests[resource]}}, -1); }));
    } else if (auto smaller = smaller_request(resource, amount)) {
      requests.push_back(*std::move(smaller));
    }
  }
  if (auto smaller = smaller_share(stuck.shape->share)) requests.push_back(*std::move(smaller));
  if (!requests.empty()) bundles.push_back(std::move(requests));
  return bundles;
}

}  // namespace muster::explain
