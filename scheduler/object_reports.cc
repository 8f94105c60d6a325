#include "scheduler/object_reports.h"

#include <algorithm>
#include <cmath>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include "scheduler/explain/overview.h"

namespace muster {
namespace {

// The API server gives a whole number back as an integer, and a status is compared with what it gives back.
kube::Json gpu_figure(double gpus) {
  const double rounded = std::round(gpus * 1000) / 1000;
  const bool is_integer = rounded == std::trunc(rounded) && rounded < 1e18;
  return is_integer ? kube::Json(static_cast<int64_t>(rounded)) : kube::Json(rounded);
}

kube::Json amount_figures(const Amounts<double>& amounts) {
  kube::Json::Object figures;
  for (const auto& [resource, amount] : amounts) {
    if (amount > 0) figures[resource.str()] = rounded_amount(resource, amount);
  }
  return figures;
}

void report_queues(const Cluster& cluster, ObjectReports& reports) {
  absl::flat_hash_map<Name, Name> nearest_faulty;
  for (const QueueRow& row : queue_rows(cluster)) {
    const Name above = row.parent.empty() ? Name() : nearest_faulty[row.parent];
    nearest_faulty[row.name] = row.fault.empty() ? above : row.name;
    const auto found = reports.find({ObjectKind::kQueue, row.name});
    if (found == reports.end()) continue;
    ObjectReport& report = found->second;
    if (report.fault.empty()) report.fault = row.fault;
    if (report.fault.empty() && !above.empty())
      report.fault = absl::StrCat("queue \"", above, "\" above it is invalid");
    report.figures = {{"used", amount_figures(row.used)},
                      {"share", amount_figures(row.share)},
                      {"waiting", amount_figures(row.waiting)},
                      {"gpus", kube::Json::Object{{"quota", gpu_figure(total_gpus(row.quota))},
                                                  {"used", gpu_figure(total_gpus(row.used))},
                                                  {"share", gpu_figure(total_gpus(row.share))},
                                                  {"waiting", gpu_figure(total_gpus(row.waiting))}}},
                      {"runningPods", row.running_pods},
                      {"waitingPods", row.waiting_pods},
                      {"waitingGangs", row.waiting_gangs}};
  }
}

void report_shards(const Cluster& cluster, const ShardOwner& owner, ObjectReports& reports) {
  absl::flat_hash_map<Name, std::pair<int, double>> sizes;
  for (const Node* node : cluster.nodes().by_name()) {
    auto& [nodes, gpus] = sizes[node->shard];
    ++nodes;
    gpus += static_cast<double>(gpus_in(node->allocatable));
  }
  for (auto& [key, report] : reports) {
    const auto& [kind, name] = key;
    if (kind != ObjectKind::kShard) continue;
    report.figures = {{"nodes", sizes[name].first}, {"gpus", gpu_figure(sizes[name].second)}};
    if (owner.shards.empty() || std::ranges::contains(owner.shards, name))
      report.figures.insert({{"owner", owner.lease}, {"leader", owner.leader}});
  }
}

}  // namespace

ObjectReports begin_reports(const ConfigWatch& watch, std::span<const Name> scheduler_names) {
  const auto* chosen = scheduler_object(watch.terms(), scheduler_names);
  ObjectReports reports;
  for (const auto& [key, object] : watch.objects()) {
    const bool is_scheduler = key.first == ObjectKind::kScheduler;
    if (is_scheduler && !std::ranges::contains(scheduler_names, key.second)) continue;
    reports[key] = {
        .uid = object.metadata.uid,
        .generation = object.metadata.generation,
        .fault = is_scheduler && key != chosen->first
                     ? absl::StrCat("the same process takes its settings from \"", chosen->first.second, "\"")
                     : watch.terms().at(key).fault};
  }
  return reports;
}

void finish_reports(const Cluster& cluster, const ShardOwner& owner, ObjectReports& reports) {
  // Queues sort first, and only their figures cost a pass over the pods.
  if (!reports.empty() && reports.begin()->first.first == ObjectKind::kQueue) report_queues(cluster, reports);
  report_shards(cluster, owner, reports);
}

int refused_in(const ObjectReports& reports, ObjectKind kind) {
  return static_cast<int>(std::ranges::count_if(
      reports, [&](const auto& entry) { return entry.first.first == kind && !entry.second.fault.empty(); }));
}

}  // namespace muster
