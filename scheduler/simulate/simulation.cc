#include "scheduler/simulate/simulation.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include "config/messages.h"
#include "scheduler/cycle/engine.h"
#include "scheduler/cycle/shares.h"

namespace muster::simulate {
namespace {

std::string full_name(const PodRef& pod) { return absl::StrCat(pod.ns, "/", pod.name); }

class Simulation {
 public:
  using OnProgress = std::function<void(size_t, size_t)>;

  Simulation(const Input& input, Policy policy, Profiles profiles, const OnProgress& on_progress)
      : input_(input),
        on_progress_(on_progress),
        engine_(std::move(policy), std::move(profiles)),
        now_(input.start) {}

  Result run() && {
    for (const Change& change : input_.objects) engine_.apply(change);
    if (gpus_in(engine_.cluster().capacity()) == 0) measured_ = {kCpu};
    if (input_.mode == Input::Mode::kFill) {
      fill();
    } else if (input_.mode == Input::Mode::kReplay) {
      replay();
    } else {
      while (arrived_ < input_.pods.size()) arrive();
      for (const PodInfo& pod : input_.pods) {
        if (pods_.contains(pod.ref.uid) && pod_of(pod.ref.uid).abandoned) remove(pod.ref.uid);
      }
      settle();
    }
    conclude();
    compare_with_shares();
    return std::move(result_);
  }

 private:
  // A pod as the API server would hold it.
  struct Stored {
    PodInfo info;
    size_t index = 0;  // In the input.
  };

  const Pod& pod_of(const std::string& uid) const { return *engine_.cluster().find_pod(uid); }
  Result::QueueUse& queue_use(const Pod& pod) {
    return result_.queues[pod.queue != nullptr     ? pod.queue->name
                          : pod.queue_name.empty() ? pod.ref.ns
                                                   : pod.queue_name];
  }

  // In the samples' unit.
  double measure(auto amount_of) const {
    double total = 0;
    for (const Name& resource : measured_)
      total += static_cast<double>(amount_of(resource)) / (resource == kCpu ? 1000 : 1);
    return total;
  }

  Sample sample(double at) const {
    const bool replays = input_.mode == Input::Mode::kReplay;
    Sample taken{.at = at,
                 .waiting = replays ? arrived_ - result_.placements.size() : result_.waiting.size()};
    const Shares shares(engine_.cluster(), kWholeCluster);
    for (const auto& [name, queue] : engine_.cluster().queues()) {
      const Sample::Standing standing{
          measure([&](const Name& resource) { return kept_by_own_pods(*queue, kWholeCluster, resource); }),
          measure([&](const Name& resource) { return shares.of_own_pods(*queue, resource); })};
      if (standing.used > 0 || standing.share > 0) taken.queues[name] = standing;
    }
    return taken;
  }

  PodInfo as_submitted(size_t index) const {
    PodInfo info = input_.pods[index];
    if (info.scheduler.empty()) info.scheduler = engine_.cluster().policy().scheduler_names.front();
    return info;
  }

  void arrive() {
    PodInfo info = as_submitted(arrived_);
    engine_.apply(Set<PodInfo>{info});
    Stored& stored = pods_[info.ref.uid];
    stored = {std::move(info), arrived_++};
  }

  void edit(const std::string& uid, auto change) {
    PodInfo& info = pods_.at(uid).info;
    change(info);
    engine_.apply(Set<PodInfo>{info});
  }

  void remove(const std::string& uid) {
    const Node* node = pod_of(uid).node;
    engine_.apply(Remove<PodInfo>{std::move(pods_.extract(uid).mapped().info)});
    if (node == nullptr) return;
    const auto keeper = std::ranges::find_if(node->pods, &Pod::abandoned);
    if (keeper != node->pods.end()) remove(std::string((*keeper)->ref.uid));
  }

  // Runs cycles until nothing changes.
  void settle() {
    while (engine_.due() <= now_) {
      const Plan plan = engine_.run(now_);
      for (const Report& report : plan.reports) nominate(report.pod, report.wait.nominated_node);
      for (const Start& start : plan.starts) {
        for (const Placement& placement : start.placements) bind(placement);
      }
      for (const Preemption& preemption : plan.preemptions) {
        for (const Placement& nomination : preemption.nominations) nominate(nomination.pod, nomination.node);
        for (const Eviction& eviction : preemption.evictions) evict(eviction);
      }
      on_progress_(arrived_, result_.placements.size());
    }
  }

  void nominate(const PodRef& pod, const Name& node) {
    const auto stored = pods_.find(pod.uid);
    if (stored == pods_.end() || stored->second.info.revision.nominated_node == node) return;
    edit(pod.uid, [&](PodInfo& info) { info.revision.nominated_node = node; });
  }

  void bind(const Placement& placement) {
    const std::string& uid = placement.pod.uid;
    if (!pods_.contains(uid)) return engine_.settle({placement.pod, Outcome::Kind::kOvertaken}, now_);
    engine_.settle({placement.pod}, now_);
    edit(uid, [&](PodInfo& info) {
      info.bound_node = placement.node;
      info.bound_at = now_;
      info.gpus = placement.reservation.gpus;
      info.admitted_as = placement.reservation.admitted_as();
    });
    const Pod& pod = pod_of(uid);
    result_.placements.push_back({full_name(pod.ref), placement.node.str(), placement.reservation.gpus});
    ++queue_use(pod).placed;
    if (input_.mode != Input::Mode::kReplay) return;
    result_.waits.push_back(now_ - pod.created);
    running_gpus_ += gpus_in(pod.load());
    const absl::Duration duration = input_.durations[pods_.at(uid).index];
    if (duration != absl::InfiniteDuration()) endings_.emplace(now_ + duration, uid);
  }

  void evict(const Eviction& eviction) {
    engine_.settle({eviction.pod, Outcome::Kind::kEvicted}, now_);
    const std::string& uid = eviction.pod.uid;
    if (!pods_.contains(uid)) return;
    result_.evictions.push_back({full_name(eviction.pod), eviction.message});
    ++queue_use(pod_of(uid)).evicted;
    if (input_.mode == Input::Mode::kReplay) count_run(pod_of(uid));
    if (!eviction.moves) return remove(uid);
    // Its controller makes it again, under the same name.
    Stored again = pods_.at(uid);
    remove(uid);
    again.info.bound_node = {};
    again.info.gpus.clear();
    again.info.created = now_;
    std::erase_if(endings_, [&](const auto& ending) { return ending.second == uid; });
    engine_.apply(Set<PodInfo>{again.info});
    pods_[uid] = std::move(again);
  }

  // A gang's members are dropped only when the last has arrived.
  void fill() {
    absl::flat_hash_map<Name, size_t> last_members;
    for (size_t i = 0; i < input_.pods.size(); ++i) last_members[input_.pods[i].gang_name] = i;
    absl::flat_hash_map<Name, std::vector<std::string>> undecided;
    Timeline timeline;
    double demand = 0;
    for (const PodInfo& pod : input_.pods) {
      timeline.hold_until(static_cast<int64_t>(arrived_) + 1, [&](int64_t) { return sample(demand); });
      demand += measure([&](const Name& resource) { return pod.shape->requests[resource]; });
      std::vector<std::string>& members = undecided[pod.gang_name];
      members.push_back(pod.ref.uid);
      const bool complete = pod.gang_name.empty() || last_members[pod.gang_name] == arrived_;
      arrive();
      settle();
      if (!complete) continue;
      std::erase_if(members, [&](const std::string& uid) { return !pod_of(uid).waiting(); });
      for (const std::string& uid : members) count_waiting(pod_of(uid));
      for (const std::string& uid : std::exchange(members, {})) remove(uid);
    }
    result_.samples = std::move(timeline).samples();
    result_.samples.push_back(sample(demand));
  }

  // Ends with the last arrival or ending, since the engine's own alarms may never stop.
  void replay() {
    Timeline timeline;
    const auto elapsed = [&] { return absl::ToInt64Seconds(now_ - input_.start); };
    for (;;) {
      // Creation times lie a little before their second, to keep the file's order.
      const absl::Time arrival =
          arrived_ < input_.pods.size()
              ? kEpoch + absl::Ceil(input_.pods[arrived_].created - kEpoch, absl::Seconds(1))
              : absl::InfiniteFuture();
      const absl::Time event =
          std::min(arrival, endings_.empty() ? absl::InfiniteFuture() : endings_.begin()->first);
      if (event == absl::InfiniteFuture()) break;
      now_ = std::max(now_, std::min(event, engine_.due()));
      timeline.hold_until(elapsed(), [&](int64_t second) { return sample(static_cast<double>(second)); });
      while (!endings_.empty() && endings_.begin()->first <= now_)
        end(endings_.extract(endings_.begin()).mapped());
      while (arrival <= now_ && arrived_ < input_.pods.size() && input_.pods[arrived_].created <= arrival)
        arrive();
      settle();
      result_.peak_gpus = std::max(result_.peak_gpus, running_gpus_);
    }
    result_.span = now_ - input_.start;
    result_.samples = std::move(timeline).samples();
    result_.samples.push_back(sample(static_cast<double>(elapsed())));
  }

  void end(const std::string& uid) {
    if (!pods_.contains(uid)) return;
    count_run(pod_of(uid));
    if (pod_of(uid).gang_name.empty()) return remove(uid);
    // A member that has succeeded still counts toward its gang's minimum.
    edit(uid, [](PodInfo& info) { info.phase = PodInfo::Phase::kSucceeded; });
    pods_.erase(uid);
  }

  void count_use(const Pod& pod, double weight) {
    const PodLoad used = pod.load();
    for (const auto& [resource, amount] : used) {
      result_.allocated.set(resource, result_.allocated[resource] + static_cast<double>(amount) * weight);
    }
    if (pod.queue != nullptr) queue_use(pod).gpus += static_cast<double>(gpus_in(used)) * weight;
  }

  // In resource-seconds, until conclude() divides them.
  void count_run(const Pod& pod) {
    count_use(pod, absl::ToDoubleSeconds(now_ - pod.bound_at));
    running_gpus_ -= gpus_in(pod.load());
  }

  void count_waiting(const Pod& pod) {
    const char* untried = pod.gated ? "the pod has scheduling gates" : "the pod has not had a turn";
    result_.waiting.push_back({full_name(pod.ref), pod.reported ? pod.reported->message : untried});
    ++queue_use(pod).waiting;
    if (input_.mode == Input::Mode::kSettle)
      result_.waits.push_back(std::max(now_ - pod.created, absl::ZeroDuration()));
  }

  void conclude() {
    const bool over_time = result_.span >= absl::Seconds(1);
    std::map<Name, int> other_schedulers;
    for (const PodInfo& given : input_.pods) {
      if (!pods_.contains(given.ref.uid)) continue;
      const Pod& pod = pod_of(given.ref.uid);
      if (pod.phase != PodInfo::Phase::kLive) continue;
      if (!pod.bound_node.empty()) {
        if (pod.node->exists) count_use(pod, over_time ? absl::ToDoubleSeconds(now_ - pod.bound_at) : 1);
      } else if (pod.gang == nullptr) {
        ++other_schedulers[pod.scheduler];
      } else if (!pod.terminating) {
        count_waiting(pod);
      }
    }
    if (over_time) {
      const double seconds = absl::ToDoubleSeconds(result_.span);
      for (const auto& [resource, amount] : result_.allocated)
        result_.allocated.set(resource, amount / seconds);
      for (auto& [name, use] : result_.queues) use.gpus /= seconds;
    }
    result_.capacity = engine_.cluster().capacity();
    std::ranges::sort(result_.waiting, {}, &Result::Entry::pod);
    std::ranges::sort(result_.waits);
    for (const auto& [scheduler, count] : other_schedulers) {
      result_.notices.push_back(
          absl::StrCat(count, " waiting pod(s) name the scheduler ", in_quotes(scheduler.text()),
                       " and were left alone; set spec.schedulerName to ",
                       engine_.cluster().policy().scheduler_names.front(), ", or pass --scheduler-name"));
    }
  }

  void compare_with_shares() {
    // What a queue had dropped is part of what it wanted. No cycle follows, so these pods only wait.
    if (input_.mode == Input::Mode::kFill && result_.queues.size() > 1) {
      for (size_t i = 0; i < input_.pods.size(); ++i) {
        if (engine_.cluster().find_pod(input_.pods[i].ref.uid) == nullptr)
          engine_.apply(Set<PodInfo>{as_submitted(i)});
      }
    }
    const Sample at_end = sample(0);
    const bool over_time = input_.mode == Input::Mode::kReplay && result_.samples.size() > 1;
    const std::span<const Sample> samples =
        over_time ? std::span<const Sample>(result_.samples).first(result_.samples.size() - 1)
                  : std::span(&at_end, 1);
    const auto count = static_cast<double>(samples.size());
    for (const Sample& taken : samples) {
      for (const auto& [queue, standing] : taken.queues) {
        Result::QueueUse& use = result_.queues[queue];
        use.used += standing.used / count;
        use.share += standing.share / count;
        use.share_received += std::min(standing.used, standing.share) / count;
      }
    }
  }

  const Input& input_;
  const OnProgress& on_progress_;
  Engine engine_;
  absl::Time now_;
  size_t arrived_ = 0;
  absl::flat_hash_map<std::string, Stored> pods_;  // By UID.
  std::multimap<absl::Time, std::string> endings_;
  Exact running_gpus_;
  std::vector<Name> measured_{std::from_range, kGpuResources};
  Result result_;
};

}  // namespace

Result run(const Input& input, Policy policy, Profiles profiles,
           const std::function<void(size_t arrived, size_t placed)>& on_progress) {
  return Simulation(input, std::move(policy), std::move(profiles), on_progress).run();
}

}  // namespace muster::simulate
