#include "test/faults/neighbours.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace muster::faults {

Neighbours::Neighbours(Stage& stage, ApiModel& server, bool with_shares)
    : stage_(stage), server_(server), with_shares_(with_shares) {
  for (int i = stage_.between(1, 4); i > 0; --i) add_node(absl::StrCat("node-", i));
  int gpus = 0;
  for (const auto& node : server_.objects().nodes | std::views::values) gpus += node->gpus;
  const int few = stage_.between(1, 3);
  server_.put(ModelBudget{.min_available = stage_.harsh ? std::max(gpus - few, 1) : few});
  tick();
}

std::vector<std::shared_ptr<const ModelPod>> Neighbours::pods() const {
  return server_.objects().pods | std::views::values | std::ranges::to<std::vector>();
}

void Neighbours::add_node(const std::string& name) {
  server_.put(ModelNode{name, 4 * stage_.between(2, 4), 2 * stage_.between(1, 3)});
}

void Neighbours::create_pod(const Job& job, const std::string& name, const std::string& node) {
  const absl::Time now = stage_.clock.now();
  server_.put(ModelPod{.name = name,
                       .uid = absl::StrCat(name, "/", ++pods_made_),
                       .job = &job,
                       .created = now,
                       .node = node,
                       .bound_at = now});
}

void Neighbours::submit_job() {
  constexpr std::array kQueues = {"a", "b", "c"};
  constexpr std::array kGpus = {0, kWhole, kWhole, kWhole, 2 * kWhole};
  constexpr std::array kShares = {250, 500, 600};
  Job job{.queue = stage_.one_of(kQueues)};
  job.size = stage_.between(1, 4);
  job.minimum = stage_.chance(75) ? job.size : stage_.between(1, job.size);
  job.cpus = stage_.between(1, 4);
  job.gpu = with_shares_ && stage_.chance(40) ? stage_.one_of(kShares) : stage_.one_of(kGpus);
  job.priority = stage_.between(0, 2);
  job.budgeted = stage_.chance(40);
  job.reuses_names = stage_.chance(50);
  if (stage_.harsh) {
    job.cpus = job.minimum = 1;
    job.gpu = kWhole;
    job.budgeted = true;
  }
  submit(std::move(job));
}

void Neighbours::submit(Job unnamed) {
  unnamed.name = absl::StrCat("job", all_jobs_.size());
  const Job& job = all_jobs_.emplace_back(std::move(unnamed));
  stage_.log(job.name, " in ", job.queue, ": ", job.minimum, " of ", job.size, ", cpus ", job.cpus, ", gpu ",
             job.gpu, ", priority ", job.priority, job.budgeted ? ", budgeted" : "");
  live_.push_back(&job);
  tend(job);
}

void Neighbours::end_job() {
  if (all_jobs_.empty()) return;
  const Job* job = &stage_.one_of(all_jobs_);
  stage_.log(job->name, " ends");
  std::erase(live_, job);
  for (const auto& pod : pods()) {
    if (pod->job == job) server_.delete_pod(*pod);
  }
}

void Neighbours::fail_pod() {
  const auto all = pods();
  if (all.empty()) return;
  ModelPod pod = *stage_.one_of(all);
  if (pod.phase != "Running") return server_.delete_pod(pod);
  pod.phase = "Failed";
  server_.put(std::move(pod));
}

// It knows of every pod that is bound, and of none that muster is about to bind.
void Neighbours::bind_as_rival() {
  if (server_.objects().nodes.empty()) return;
  const ModelNode& node = *stage_.one_of(server_.objects().nodes).second;
  const Job wanted{.name = absl::StrCat("rival", all_jobs_.size()),
                   .cpus = stage_.between(1, 4),
                   .gpu = kWhole * stage_.between(0, 2)};
  Occupancy taken;
  for (const auto& pod : pods()) {
    if (pod->node == node.name && pod->live()) taken.add(*pod->job, pod->device);
  }
  if (taken.room_for(wanted, node) == 0) return;
  stage_.count("fault: another scheduler binds");
  create_pod(all_jobs_.emplace_back(wanted), wanted.name, node.name);
}

void Neighbours::replace_node() {
  if (server_.objects().nodes.empty()) return;
  const ModelNode node = *stage_.one_of(server_.objects().nodes).second;
  stage_.count("fault: node vanishes");
  server_.erase(node);
  if (stage_.chance(80))
    stage_.later(stage_.up_to(absl::Seconds(20)), [this, name = node.name] { add_node(name); });
}

void Neighbours::tick() {
  stage_.later(absl::Milliseconds(200) + stage_.up_to(absl::Seconds(1)), [this] { tick(); });
  for (const auto& pod : pods()) {
    if (!pod->node.empty() && stage_.chance(60)) run_kubelet(*pod);
  }
  for (const Job* job : live_) {
    if (stage_.chance(60)) tend(*job);
  }
  if (stage_.chance(stage_.harsh ? 15 : 40)) count_budget();
}

void Neighbours::tend(const Job& job) {
  const Objects& objects = server_.objects();
  int missing = job.size;
  for (const auto& pod : objects.pods | std::views::values)
    missing -= pod->job == &job && pod->staying() ? 1 : 0;
  for (int index = 0; index < job.size && missing > 0; ++index) {
    const std::string name = absl::StrCat(job.name, "-", job.reuses_names ? index : pods_made_);
    if (objects.pods.contains(name)) continue;
    create_pod(job, name);
    --missing;
  }
}

void Neighbours::run_kubelet(const ModelPod& pod) {
  const auto node = server_.objects().nodes.find(pod.node);
  const bool collected = node == server_.objects().nodes.end() || !pod.live();
  if (collected || (pod.grace_ends && (*pod.grace_ends <= stage_.clock.now() || stage_.chance(30))))
    return server_.erase(pod);
  if (pod.phase != "Pending") return;
  Occupancy running;
  for (const auto& other : server_.objects().pods | std::views::values) {
    if (other->node == pod.node && other->phase == "Running") running.add(*other->job, other->device);
  }
  // It knows nothing of shares.
  running.devices.clear();
  const Job requests{.cpus = pod.job->cpus, .gpu = pod.job->shares() ? 0 : pod.job->gpu};
  ModelPod started = pod;
  started.phase = running.room_for(requests, *node->second) > 0 ? "Running" : "Failed";
  server_.put(std::move(started));
}

void Neighbours::count_budget() {
  const ModelBudget& before = *server_.objects().budget;
  ModelBudget budget{before.min_available};
  for (const auto& pod : server_.objects().pods | std::views::values) {
    if (pod->job->budgeted && pod->phase == "Running" && pod->staying()) budget.healthy.insert(pod->uid);
  }
  if (budget.healthy != before.healthy || !before.disrupted.empty()) server_.put(std::move(budget));
}

}  // namespace muster::faults
