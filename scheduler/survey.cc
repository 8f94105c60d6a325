#include "scheduler/survey.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "framework/gpu_ledger.h"
#include "scheduler/cycle/shares.h"
#include "scheduler/quota_split.h"

namespace muster {
namespace {

Amounts<double> in_doubles(const auto& amounts) {
  Amounts<double> doubles;
  for (const auto& [resource, amount] : amounts) doubles.set(resource, static_cast<double>(amount));
  return doubles;
}

double gpus_offered(const Node& node, const Devices& devices) {
  auto gpus = static_cast<double>(gpus_in(node.allocatable));
  for (const Slice* slice : devices.local_slices(node.name)) {
    if (!gpu_resource_of(slice->driver).empty()) gpus += static_cast<double>(slice->devices.size());
  }
  return gpus;
}

bool is_tainted_as_down(const Node& node) {
  static const std::array kKeys = {Name("node.kubernetes.io/not-ready"),
                                   Name("node.kubernetes.io/unreachable")};
  return std::ranges::any_of(node.taints,
                             [](const Taint& taint) { return std::ranges::contains(kKeys, taint.key); });
}

// `promised` is what the pods that only hold room on the node ask for.
auto stranded_on(const Node& node, double idle, const Usage& promised) {
  std::array<double, GpuStock::kStrandings> stranded{};
  auto keep_usable = [&](GpuStock::Stranding reason, double usable) {
    stranded.at(reason) = idle - std::clamp(usable, 0.0, idle);
    idle -= stranded.at(reason);
  };
  auto enough_for = [&](const Name& resource, int64_t each) {
    return std::floor(static_cast<double>(node.free(resource) + promised[resource]) /
                      static_cast<double>(each));
  };
  if (node.unschedulable) keep_usable(GpuStock::kCordoned, 0);
  if (is_tainted_as_down(node)) keep_usable(GpuStock::kNotReady, 0);
  Exact remnants;
  for (const SharedGpu& gpu : node.shared_gpus) remnants += Exact::billionths(left_on(gpu, node));
  // The rest are whole devices, but for the rounding of shares of memory.
  keep_usable(GpuStock::kRemnant, std::round(idle - static_cast<double>(remnants)));
  if (enough_for(kPods, 1) < 1) keep_usable(GpuStock::kNoPodSlot, 0);
  keep_usable(GpuStock::kNoCpu, enough_for(kCpu, Survey::kMillicoresPerGpu));
  keep_usable(GpuStock::kNoMemory, enough_for(kMemory, Survey::kBytesPerGpu));
  return stranded;
}

// Only the config adds to these, so no pod can make up a label.
std::vector<Name> resources_of_note(const Cluster& cluster) {
  std::set<Name> bounded;
  for (const Queue* queue : cluster.queue_tree().declared()) {
    bounded.insert_range(queue->quota | std::views::keys);
    bounded.insert_range(queue->limit | std::views::keys);
  }
  const Usage capacity = cluster.capacity();
  std::vector<Name> resources = {kCpu, kMemory};
  for (const Name& gpu : kGpuResources) {
    auto asks = [&](const auto& entry) { return entry.second->demand(gpu) > 0; };
    if (capacity[gpu] > 0 || bounded.contains(gpu) || std::ranges::any_of(cluster.queues(), asks))
      resources.push_back(gpu);
  }
  for (const Name& listed : resources) bounded.erase(listed);
  resources.append_range(bounded);
  return resources;
}

}  // namespace

void Backlog::add(const Backlog& other) {
  pods += other.pods;
  gangs += other.gangs;
  asked.add(other.asked);
  since = std::min(since, other.since);
}

void GpuStock::add(const GpuStock& other) {
  total += other.total;
  allocated += other.allocated;
  std::ranges::transform(stranded, other.stranded, stranded.begin(), std::plus());
}

bool Survey::advance(const Cluster& cluster, size_t budget) {
  const NodeTable& nodes = cluster.nodes();
  if (!std::ranges::equal(pools_, nodes.pools())) {
    pools_.assign_range(nodes.pools());
    next_node_ = 0;
    stock_.clear();
    held_.clear();
    counted_claims_.clear();
  }
  for (const size_t end = effort_ + budget; effort_ < end; ++effort_) {
    if (!unread_gangs_.empty()) {
      if (const Gang* gang = cluster.find_gang(unread_gangs_.back())) read_gang(cluster, *gang);
      unread_gangs_.pop_back();
    } else if (next_node_ < nodes.slots()) {
      if (const Node& node = nodes[next_node_++]; node.exists) read_node(cluster, node);
    } else {
      return true;
    }
  }
  return false;
}

void Survey::read_gang(const Cluster& cluster, const Gang& gang) {
  effort_ += gang.members.size();
  bool counted = false;
  for (const Pod* pod : gang.members) {
    if (!pod->waiting() || pod->placeholder) continue;
    backlogs_[pod->queue->name].add(
        {1, std::exchange(counted, true) ? 0 : 1, in_doubles(cluster.load_of(*pod)), pod->created});
  }
  if (counted) waiting_gangs_.push_back(gang.id);
}

// Other processes' nodes are read too, because a quota is a total over the cluster.
void Survey::read_node(const Cluster& cluster, const Node& node) {
  const double offered = gpus_offered(node, cluster.devices());
  if (offered == 0 && gpus_in(node.requested) == 0 && cluster.devices().shared_slices().empty()) return;
  effort_ += node.pods.size();
  const Name model = node.labels.value(cluster.policy().sharing.gpu_model_label);
  const bool served = served_shards_.empty() || std::ranges::contains(served_shards_, node.shard);
  Exact held;
  Usage promised;
  for (const Pod* pod : node.pods) {
    if (pod->nominated) {
      promised.add(pod->shape->requests);
      continue;
    }
    const Usage claimed = newly_claimed(cluster.devices(), *pod);
    for (const Name& resource : kGpuResources) {
      const Exact gpus = pod->load()[resource] + claimed[resource];
      held += gpus;
      if (gpus > 0 && pod->queue != nullptr)
        held_[{pod->queue->name, pod->ref.ns, model, resource, node.pools, served}] += gpus;
    }
  }
  if (!served || offered == 0) return;
  const double allocated = std::min(static_cast<double>(held), offered);
  stock_[model].add({offered, allocated, stranded_on(node, offered - allocated, promised)});
}

// A claim that several pods share counts for the first.
Usage Survey::newly_claimed(const Devices& devices, const Pod& pod) {
  Usage gpus;
  for (const PodClaim& named : pod.claims) {
    const ClaimInfo* claim = devices.find_claim(pod.ref.ns, named.claim);
    const std::optional<ClaimChoice> choice = claim != nullptr ? devices.choice_of(*claim) : std::nullopt;
    if (!choice || !counted_claims_.emplace(pod.ref.ns, named.claim).second) continue;
    for (const AllocatedDevice& device : choice->allocation->devices) {
      const Name resource = gpu_resource_of(device.id.driver);
      if (!device.admin_access && !resource.empty()) gpus.set(resource, gpus[resource] + 1);
    }
  }
  return gpus;
}

Findings Survey::conclude(const Cluster& cluster) const {
  return {queue_figures(cluster), resources_of_note(cluster), stock_, gpu_uses(cluster), waiting_gangs_};
}

std::vector<QueueFigures> Survey::queue_figures(const Cluster& cluster) const {
  std::vector<const Queue*> queues;
  for (const auto& [name, queue] : cluster.queues()) {
    if (!queue->declared) queues.push_back(queue.get());
  }
  std::ranges::sort(queues, {}, &Queue::name);
  queues.insert_range(queues.begin(), cluster.queue_tree().declared());

  const Shares shares(cluster, kWholeCluster);
  std::vector<QueueFigures> all;
  absl::flat_hash_map<const Queue*, size_t> places;
  for (const Queue* queue : queues) {
    places[queue] = all.size();
    QueueFigures& figures =
        all.emplace_back(queue->name, queue->above != nullptr ? queue->above->name : Name(), queue->declared,
                         in_doubles(queue->kept()), in_doubles(queue->quota), in_doubles(queue->limit));
    for (const Name& resource : shares.resources()) figures.share.set(resource, shares.of(*queue, resource));
    const auto own = backlogs_.find(queue->name);
    if (own == backlogs_.end()) continue;
    for (const Queue* level = queue; level != nullptr; level = level->above)
      all[places.at(level)].waiting.add(own->second);
  }
  return all;
}

std::vector<GpuUse> Survey::gpu_uses(const Cluster& cluster) const {
  std::vector<std::pair<Holder, Exact>> held(held_.begin(), held_.end());
  std::ranges::sort(held, {}, &std::pair<Holder, Exact>::first);
  std::vector<GpuHolding> holdings;
  holdings.reserve(held.size());
  for (const auto& [holder, gpus] : held) {
    const auto& [queue, ns, model, resource, where, served] = holder;
    holdings.push_back({queue, resource, where, static_cast<double>(gpus)});
  }
  cover_by_quotas(cluster.queue_tree(), holdings);
  std::vector<GpuUse> uses;
  for (const auto& [entry, holding] : std::views::zip(held, holdings)) {
    const auto& [queue, ns, model, resource, where, served] = entry.first;
    if (served) uses.push_back({queue, ns, model, holding.covered, holding.gpus - holding.covered});
  }
  return uses;
}

}  // namespace muster
