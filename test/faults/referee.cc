#include "test/faults/referee.h"

#include <algorithm>
#include <climits>
#include <ranges>

namespace muster::faults {
namespace {

bool may_count(const std::shared_ptr<const SentWrite>& write) { return write->landed || write->under_way; }

}  // namespace

int limit_of(const Config& config, const std::string& queue) {
  const auto spec = std::ranges::find(config.queues, Name(queue), &QueueSpec::name);
  if (spec == config.queues.end() || !spec->limit.lists(kSharedGpu)) return INT_MAX;
  return static_cast<int>(spec->limit[kSharedGpu]) * kWhole;
}

std::vector<Referee::Tenant> Referee::tenants(const View& view) const {
  std::vector<Tenant> found;
  for (const auto& pod : view.objects.pods | std::views::values) {
    if (!pod->node.empty() && pod->live()) found.push_back({pod.get(), pod->node, pod->device});
  }
  for (const auto& write : sent_) {
    const ModelPod* pod =
        write->binds && may_count(write) ? view.objects.pod(write->pod, write->uid) : nullptr;
    auto same = [&](const Tenant& tenant) { return tenant.pod == pod && tenant.node == write->node; };
    if (pod != nullptr && pod->node.empty() && std::ranges::none_of(found, same))
      found.push_back({pod, write->node, write->device});
  }
  return found;
}

void Referee::sends(std::shared_ptr<const SentWrite> write, const View& view) {
  sent_.push_back(std::move(write));
  if (sent_.back()->binds) {
    check_binding(*sent_.back(), view);
  } else {
    check_eviction(sent_.back(), view);
  }
}

void Referee::check_binding(const SentWrite& write, const View& view) {
  const ModelPod* pod = view.objects.pod(write.pod, write.uid);
  if (pod == nullptr || !pod->node.empty()) return;  // The server will refuse it.
  stage_.count("checked: Bindings");
  const auto node = view.objects.nodes.find(write.node);
  stage_.expect(node != view.objects.nodes.end(), "a Binding to a node that is gone: ", write.uid);
  if (node == view.objects.nodes.end()) return;

  const Job& job = *pod->job;
  Occupancy others;
  int use = 0;
  for (const Tenant& tenant : tenants(view)) {
    if (tenant.node == write.node && tenant.pod != pod) others.add(*tenant.pod->job, tenant.device);
    if (tenant.pod->job->queue == job.queue) use += tenant.pod->job->gpu;
  }
  Occupancy all = others;
  all.add(job, write.device);
  stage_.expect(others.room_for(job, *node->second) > 0 &&
                    (!job.shares() || all.devices[write.device] <= kWhole) &&
                    (job.gpu == 0 || all.whole_gpus + std::ssize(all.devices) <= node->second->gpus),
                "a Binding overcommits ", write.node, ": ", write.uid);
  stage_.expect(job.gpu == 0 || use <= limit_of(*view.config, job.queue), "a Binding passes the limit of ",
                job.queue, ": ", write.uid);
}

void Referee::check_eviction(const std::shared_ptr<const SentWrite>& write, const View& view) {
  stage_.count("checked: evictions");
  Purge& purge = *purges_.at(write->uid);
  auto waits = [&](const Placement& nomination) {
    const ModelPod* pod = view.objects.pod(nomination.pod.name, nomination.pod.uid);
    return pod != nullptr && pod->node.empty();
  };
  // Once one may have been sent in earnest, stopping would leave a victim's gang in part.
  stage_.expect(std::ranges::any_of(purge.preemption.nominations, waits) ||
                    !std::ranges::all_of(purge.evictions, &SentWrite::turned_away),
                "an eviction for a gang that no longer waits: ", write->uid);
  purge.evictions.push_back(write);
}

void Referee::evicting(size_t /*victims*/) {
  std::vector<Promise>& promises = promises_.emplace_back();
  for (const auto& [uid, pod] : cluster_->pods()) {
    if (pod->node == nullptr || !pod->bound_node.empty()) continue;
    const std::vector<GpuId>& gpus = pod->reservation.gpus;
    promises.push_back(
        {pod->ref, pod->node->name.str(), gpus.empty() ? "" : absl::StrCat(gpus.front().number)});
  }
}

void Referee::decided(const Plan& plan, const View& view) {
  for (const Start& start : plan.starts) {
    for (const Placement& placement : start.placements)
      stage_.expect(placed_.insert(placement.pod.uid).second, "placed twice at once: ", placement.pod.uid);
  }
  for (const auto& [preemption, promises] : std::views::zip(plan.preemptions, promises_)) {
    check_need(preemption, view, promises);
    const auto purge = std::make_shared<Purge>(preemption);
    for (const Eviction& eviction : preemption.evictions) {
      condemned_.insert(eviction.pod.uid);
      purges_[eviction.pod.uid] = purge;
    }
    check_budget(preemption, view);
  }
  promises_.clear();
}

void Referee::settled(const Outcome& outcome) {
  std::set<std::string>& awaited = outcome.kind < Outcome::Kind::kEvicted ? placed_ : condemned_;
  stage_.expect(awaited.erase(outcome.pod.uid) == 1, "an Outcome that nothing awaited: ", outcome.pod.uid);
}

// If any one job kept its victims, a node of the gang's or its queue's limit would be overfull.
void Referee::check_need(const Preemption& preemption, const View& view, std::span<const Promise> promises) {
  auto model_of = [&](const PodRef& pod) { return view.objects.pod(pod.name, pod.uid); };
  auto victim_of = [&](const ModelPod* pod) {
    return std::ranges::contains(preemption.evictions, pod->uid, [](const Eviction& e) { return e.pod.uid; });
  };
  const Job& claimant = *model_of(preemption.nominations.front().pod)->job;
  std::vector<Tenant> staying = tenants(view);
  std::erase_if(staying, [](const Tenant& tenant) { return tenant.pod->grace_ends.has_value(); });
  for (const auto& [pod, node, device] : promises) {
    if (!std::ranges::contains(staying, model_of(pod), &Tenant::pod))
      staying.push_back({model_of(pod), node, device});
  }
  for (const Eviction& eviction : preemption.evictions) {
    const Job* spared = model_of(eviction.pod)->job;
    std::map<std::string, Occupancy> nodes;
    int use = 0;
    for (const auto& [pod, node, device] : staying) {
      if (pod->job != spared && victim_of(pod)) continue;
      nodes[node].add(*pod->job, device);
      if (pod->job->queue == claimant.queue) use += pod->job->gpu;
    }
    auto overfull = [&](const Placement& nomination) {
      const std::string node = nomination.node.str();
      return !nodes[node].fits(*view.objects.nodes.at(node));
    };
    stage_.count("checked: victims");
    stage_.expect(
        std::ranges::any_of(preemption.nominations, overfull) || use > limit_of(*view.config, claimant.queue),
        "evicted for nothing: ", eviction.pod.uid, " for ", claimant.name);
  }
}

void Referee::check_budget(const Preemption& preemption, const View& view) {
  stage_.expect(view.objects.budget != nullptr, "an eviction before any budget was read");
  if (view.objects.budget == nullptr) return;
  std::set<std::string> healthy = view.objects.budget->healthy;
  if (std::ranges::none_of(preemption.evictions,
                           [&](const Eviction& e) { return healthy.contains(e.pod.uid); }))
    return;
  stage_.count("checked: budgets");
  for (const std::string& uid : condemned_) healthy.erase(uid);
  for (const auto& write : sent_) {
    if (!write->binds && may_count(write)) healthy.erase(write->uid);
  }
  stage_.expect(std::ssize(healthy) >= view.objects.budget->min_available,
                "an eviction passes the budget: ", preemption.evictions.front().pod.uid);
}

}  // namespace muster::faults
