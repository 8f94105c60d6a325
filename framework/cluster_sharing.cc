// The Cluster's part in sharing GPUs: what a share comes to, and the reservation pods that keep devices.

#include <algorithm>

#include "framework/cluster.h"
#include "framework/gpu_ledger.h"

namespace muster {

// Its GPU is counted in the node's ledger, once with its sharers, and evicting it would free nothing.
void Cluster::vet_keeper(PodInfo& pod) const {
  static const std::array kKaiNamespaces = {Name("kai-resource-reservation"), Name("runai-reservation")};
  pod.keeps_gpu = pod.gpus.front().group.empty() ? pod.ref.ns == policy_.gpu_sharing.ns
                                                 : std::ranges::contains(kKaiNamespaces, pod.ref.ns);
  if (!pod.keeps_gpu) return pod.gpus.clear();
  auto shape = std::make_shared<Shape>(*pod.shape);
  shape->requests.add(Resources{{kSharedGpu, shape->requests[kSharedGpu]}}, -1);
  shape->share = {.devices = 1};
  pod.shape = std::move(shape);
  pod.preemptible = false;
}

// So a search for victims sees a device come free with its last sharer, and a binding waits until it has.
void Cluster::review_keepers(Node* node) {
  for (Pod* keeper : node != nullptr ? node->pods : std::vector<Pod*>()) {
    if (!keeper->keeps_gpu || !keeper->gpus.front().group.empty()) continue;
    const bool shared = std::ranges::any_of(node->pods, [&](const Pod* pod) {
      return !pod->keeps_gpu && !pod->bound_node.empty() &&
             std::ranges::contains(pod->held_gpus(), keeper->gpus.front());
    });
    if (keeper->goes_with_sharers == shared && keeper->abandoned != shared) continue;
    recount(*keeper, [&] {
      keeper->goes_with_sharers = shared;
      keeper->abandoned = !shared;
      keeper->overdue = keeper->overdue && keeper->terminating;
    });
    if (!shared) abandoned_[keeper->ref.uid] = absl::InfinitePast();
  }
}

int64_t Cluster::share_of(const Pod& pod) const {
  const std::map<int64_t, int>& sizes = nodes_.gpu_memories();
  const int64_t memory = pod.node != nullptr ? pod.node->gpu_memory
                         : sizes.empty()     ? 0
                                             : sizes.rbegin()->first;
  return size_on(pod.shape->share, memory) * pod.shape->share.devices;
}

void Cluster::mark_lingering_keepers(absl::Time now) {
  for (auto entry = abandoned_.begin(); entry != abandoned_.end();) {
    Pod* pod = find_pod(entry->first);
    if (entry->second == absl::InfinitePast()) entry->second = now;
    const bool lingers = pod != nullptr && pod->abandoned && !pod->terminating;
    const bool overdue = entry->second + kOverdueAfter <= now;
    if (lingers && overdue) recount(*pod, [&] { pod->overdue = true; });
    entry = lingers && !overdue ? std::next(entry) : abandoned_.erase(entry);
  }
}

}  // namespace muster
