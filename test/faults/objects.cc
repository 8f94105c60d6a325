#include "test/faults/objects.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/substitute.h>

#include "scheduler/kube/json.h"

namespace muster::faults {

void Occupancy::add(const Job& job, const std::string& device) {
  cpus += job.cpus;
  (job.shares() ? devices[device] : whole_gpus) += job.shares() ? job.gpu : job.gpu / kWhole;
}

bool Occupancy::fits(const ModelNode& node) const {
  return cpus <= node.cpus && whole_gpus + std::ssize(devices) <= node.gpus &&
         std::ranges::all_of(devices, [](const auto& device) { return device.second <= kWhole; });
}

int Occupancy::room_for(const Job& job, const ModelNode& node) const {
  const int by_cpu = std::max(node.cpus - cpus, 0) / job.cpus;
  const int free = node.gpus - whole_gpus - static_cast<int>(devices.size());
  if (job.gpu == 0) return by_cpu;
  if (free < 0) return 0;
  if (!job.shares()) return std::min(by_cpu, free * kWhole / job.gpu);
  int by_gpu = free * (kWhole / job.gpu);
  for (const auto& [device, taken] : devices)
    by_gpu += std::stoi(device) < node.gpus ? std::max(kWhole - taken, 0) / job.gpu : 0;
  return std::min(by_cpu, by_gpu);
}

std::string json_of(const ModelPod& pod) {
  const Job& job = *pod.job;
  auto member = [](bool present, std::string_view key, const absl::AlphaNum& text) {
    return present ? absl::StrCat(R"(,")", key, R"(":")", text, R"(")") : "";
  };
  // The others are known by their gang, or by their name.
  const std::string owner =
      job.size > 1 || job.reuses_names
          ? ""
          : absl::Substitute(
                R"(,"ownerReferences":[{"kind":"ReplicaSet","name":"$0","uid":"$0","controller":true}])",
                job.name);
  const std::string metadata = absl::Substitute(
      R"("name":"$0","namespace":"default","uid":"$1","resourceVersion":"$2","creationTimestamp":"$3"$4,)"
      R"("labels":{"budgeted":"$5"$6},"annotations":{"job":"$7"$8})",
      pod.name, pod.uid, pod.version, kube::format_time(pod.created),
      (pod.grace_ends ? member(true, "deletionTimestamp", kube::format_time(*pod.grace_ends)) : "") + owner,
      job.budgeted,
      member(!job.queue.empty(), "muster.scheduler/queue", job.queue) +
          member(job.size > 1, "muster.scheduler/gang", job.name),
      job.name,
      member(job.size > 1, "muster.scheduler/min-members", job.minimum) +
          member(job.shares(), "muster.scheduler/gpu-fraction", absl::StrCat(job.gpu, "m")) +
          member(!pod.device.empty(), "muster.scheduler/gpu-devices", pod.device));
  const std::string spec = absl::Substitute(
      R"("schedulerName":"$0","nodeName":"$1","priority":$2,"terminationGracePeriodSeconds":10,)"
      R"("containers":[{"name":"main","resources":{"requests":{"cpu":"$3"$4}}}])",
      job.queue.empty() ? "rival" : "muster", pod.node, job.priority, job.cpus,
      member(job.gpu >= kWhole, "nvidia.com/gpu", job.gpu / kWhole));
  std::string condition;
  if (!pod.reason.empty()) {
    condition = absl::Substitute(R"({"type":"PodScheduled","status":"False","reason":"$0","message":$1})",
                                 pod.reason, kube::Json(pod.message).dump());
  } else if (!pod.node.empty()) {
    condition = absl::Substitute(R"({"type":"PodScheduled","status":"True","lastTransitionTime":"$0"})",
                                 kube::format_time(pod.bound_at));
  }
  return absl::Substitute(
      R"({"metadata":{$0},"spec":{$1},"status":{"phase":"$2","nominatedNodeName":"$3","conditions":[$4]}})",
      metadata, spec, pod.phase, pod.nominated, condition);
}

std::string json_of(const ModelNode& node) {
  return absl::Substitute(R"({"metadata":{"name":"$0","resourceVersion":"$1"},)"
                          R"("status":{"allocatable":{"cpu":"$2","nvidia.com/gpu":"$3","pods":"110"}}})",
                          node.name, node.version, node.cpus, node.gpus);
}

std::string json_of(const ModelBudget& budget) {
  const auto dated = [](std::string* out, const std::string& pod) {
    absl::StrAppend(out, R"(")", pod, R"(":"2026-01-01T00:00:00Z")");
  };
  return absl::Substitute(R"({"metadata":{"name":"budget","namespace":"default","resourceVersion":"$0"},)"
                          R"("spec":{"selector":{"matchLabels":{"budgeted":"true"}}},)"
                          R"("status":{"disruptionsAllowed":$1,"currentHealthy":$2,"disruptedPods":{$3}}})",
                          budget.version, budget.allowed(), budget.healthy.size(),
                          absl::StrJoin(budget.disrupted, ",", dated));
}

}  // namespace muster::faults
