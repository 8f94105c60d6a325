#include "scheduler/explain/overview.h"

#include <algorithm>
#include <ranges>
#include <set>

#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>

#include "scheduler/cycle/shares.h"

namespace muster {
namespace {

// What one pass over the pods finds.
struct PodTally {
  struct OfQueue {
    int running_pods = 0;
    int waiting_pods = 0;
    int waiting_gangs = 0;
    Load waiting;
  };
  struct OfGang {
    const Pod* oldest = nullptr;
    int waiting_pods = 0;
    Exact gpus;
  };

  absl::flat_hash_map<const Queue*, OfQueue> queues;  // Each without its children.
  std::vector<OfGang> gangs;                          // Those that have a waiting member, in no order.
};

bool has_waited_longer(const Pod* a, const Pod* b) {
  return std::tie(a->created, a->ref.ns, a->ref.name, a->ref.uid) <
         std::tie(b->created, b->ref.ns, b->ref.name, b->ref.uid);
}

PodTally tally_pods(const Cluster& cluster) {
  PodTally tally;
  absl::flat_hash_map<const Gang*, size_t> gang_places;
  for (const auto& [uid, pod] : cluster.pods()) {
    if (pod->queue == nullptr) continue;
    PodTally::OfQueue& queue = tally.queues[pod->queue];
    if (pod->node != nullptr && !pod->nominated) ++queue.running_pods;
    if (!pod->waiting()) continue;
    const auto [place, is_new] = gang_places.try_emplace(pod->gang, tally.gangs.size());
    PodTally::OfGang& gang = is_new ? tally.gangs.emplace_back(pod.get()) : tally.gangs[place->second];
    if (!is_new && has_waited_longer(pod.get(), gang.oldest)) gang.oldest = pod.get();
    const Load load = cluster.load_of(*pod);
    ++gang.waiting_pods;
    gang.gpus += gpus_in(load);
    ++queue.waiting_pods;
    queue.waiting.add(load);
  }
  for (const PodTally::OfGang& gang : tally.gangs) ++tally.queues[gang.oldest->queue].waiting_gangs;
  return tally;
}

Amounts<double> as_doubles(const auto& amounts) {
  Amounts<double> doubles;
  for (const auto& [resource, amount] : amounts) doubles.set(resource, static_cast<double>(amount));
  return doubles;
}

QueueRow row_of_queue(const Queue& queue, const Shares& shares) {
  QueueRow row{.name = queue.name,
               .parent = queue.above != nullptr ? queue.above->name : Name(),
               .depth = queue.depth,
               .declared = queue.declared,
               .paused = queue.paused,
               .fault = queue.fault,
               .weight = queue.weight,
               .quota = as_doubles(queue.quota),
               .limit = as_doubles(queue.limit),
               .used = as_doubles(queue.kept())};
  for (const Name& resource : shares.resources()) {
    if (const double share = shares.of(queue, resource); share > 0) row.share.set(resource, share);
  }
  return row;
}

std::vector<QueueRow> rows_of_queues(const Cluster& cluster, const PodTally& tally) {
  std::vector<const Queue*> next;  // A stack.
  for (const auto& [name, queue] : cluster.queues()) {
    if (queue->above == nullptr) next.push_back(queue.get());
  }
  std::ranges::sort(next, std::greater(), &Queue::name);
  const Shares shares(cluster, kWholeCluster);
  std::vector<QueueRow> rows;
  absl::flat_hash_map<const Queue*, size_t> places;
  while (!next.empty()) {
    const Queue* queue = next.back();
    next.pop_back();
    next.append_range(queue->below | std::views::reverse);
    places[queue] = rows.size();
    rows.push_back(row_of_queue(*queue, shares));
    const auto own = tally.queues.find(queue);
    if (own == tally.queues.end()) continue;
    const Amounts<double> waiting = as_doubles(own->second.waiting);
    for (const Queue* level = queue; level != nullptr; level = level->above) {
      QueueRow& row = rows[places.at(level)];
      row.running_pods += own->second.running_pods;
      row.waiting_pods += own->second.waiting_pods;
      row.waiting_gangs += own->second.waiting_gangs;
      row.waiting.add(waiting);
    }
  }
  return rows;
}

// Leaves out the claims in `counted`, to which it adds the pod's.
double gpus_claimed(const Pod& pod, const Devices& devices, std::vector<const ClaimInfo*>& counted) {
  double gpus = 0;
  for (const PodClaim& named : pod.claims) {
    const ClaimInfo* claim = devices.find_claim(pod.ref.ns, named.claim);
    if (claim == nullptr || std::ranges::contains(counted, claim)) continue;
    counted.push_back(claim);
    const std::optional<ClaimChoice> choice = devices.choice_of(*claim);
    if (!choice) continue;
    for (const AllocatedDevice& device : choice->allocation->devices) {
      if (!device.admin_access && !gpu_resource_of(device.id.driver).empty()) ++gpus;
    }
  }
  return gpus;
}

NodeRow row_of_node(const Node& node, const Devices& devices) {
  NodeRow row{.name = node.name,
              .shard = node.shard,
              .cordoned = node.unschedulable,
              .pods = static_cast<int>(node.pods.size()) - node.nominated,
              .gpus = static_cast<double>(gpus_in(node.allocatable))};
  for (const Slice* slice : devices.local_slices(node.name)) {
    if (!gpu_resource_of(slice->driver).empty()) row.gpus += static_cast<double>(slice->devices.size());
  }
  std::vector<const ClaimInfo*> counted;
  for (const Pod* pod : node.pods) {
    if (pod->nominated) continue;
    const double gpus = static_cast<double>(gpus_in(pod->load())) + gpus_claimed(*pod, devices, counted);
    if (gpus == 0) continue;
    const Name queue = pod->queue != nullptr ? pod->queue->name : Name();
    const auto use = std::ranges::find(row.uses, queue, &NodeRow::Use::queue);
    (use != row.uses.end() ? *use : row.uses.emplace_back(queue)).gpus += gpus;
  }
  std::ranges::sort(row.uses, {}, &NodeRow::Use::queue);
  return row;
}

WaitingGang row_of_gang(const PodTally::OfGang& gang, absl::Time now) {
  const Pod& pod = *gang.oldest;
  return {.ns = pod.ref.ns,
          .name = pod.gang->name.empty() ? pod.ref.name : pod.gang->name.str(),
          .queue = pod.queue->name,
          .age = std::max(now - pod.created, absl::ZeroDuration()),
          .waiting_pods = gang.waiting_pods,
          .members = static_cast<int>(pod.gang->members.size()),
          .gpus = static_cast<double>(gang.gpus),
          .wait = pod.reported ? *pod.reported : pod.revision.condition.value_or(Wait())};
}

}  // namespace

std::vector<QueueRow> queue_rows(const Cluster& cluster) {
  return rows_of_queues(cluster, tally_pods(cluster));
}

Overview overview_of(const Cluster& cluster, absl::Time now) {
  PodTally tally = tally_pods(cluster);
  Overview overview{
      .taken = now, .queues = rows_of_queues(cluster, tally), .waiting_gangs = tally.gangs.size()};
  overview.nodes.reserve(cluster.nodes().count());
  for (const Node* node : cluster.nodes().by_name())
    overview.nodes.push_back(row_of_node(*node, cluster.devices()));
  const std::span oldest = std::span(tally.gangs).first(std::min(tally.gangs.size(), Overview::kMostGangs));
  std::ranges::partial_sort(tally.gangs, tally.gangs.begin() + std::ssize(oldest), has_waited_longer,
                            &PodTally::OfGang::oldest);
  for (const PodTally::OfGang& gang : oldest) overview.waiting.push_back(row_of_gang(gang, now));
  return overview;
}

std::vector<Name> resources_to_show(std::span<const QueueRow> rows) {
  std::vector<Name> shown;
  for (const Name& gpu : kGpuResources) {
    const auto names_it = [&](const QueueRow& row) {
      return row.quota.lists(gpu) || row.limit.lists(gpu) || row.used[gpu] > 0 || row.waiting[gpu] > 0;
    };
    if (std::ranges::any_of(rows, names_it)) shown.push_back(gpu);
  }
  if (shown.empty()) shown = {kCpu, kMemory};
  std::set<Name> bounded;
  for (const QueueRow& row : rows) {
    bounded.insert_range(row.quota | std::views::keys);
    bounded.insert_range(row.limit | std::views::keys);
  }
  for (const Name& resource : bounded) {
    if (!std::ranges::contains(shown, resource)) shown.push_back(resource);
  }
  return shown;
}

std::string rounded_amount(const Name& resource, double amount) {
  if (resource == kCpu) amount /= 1000;
  std::string_view suffix;
  if (resource == kMemory || resource.text().ends_with("storage") ||
      resource.text().starts_with("hugepages-")) {
    for (std::string_view larger : {"Ki", "Mi", "Gi", "Ti", "Pi"}) {
      if (amount < 1024) break;
      amount /= 1024;
      suffix = larger;
    }
  }
  const std::string digits = absl::StrFormat("%.*f", amount < 1 ? 3 : 1, amount);
  const std::string_view needed = std::string_view(digits).substr(0, digits.find_last_not_of('0') + 1);
  return absl::StrFormat("%s%s", absl::StripSuffix(needed, "."), suffix);
}

}  // namespace muster
