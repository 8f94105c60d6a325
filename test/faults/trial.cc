#include "test/faults/trial.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "test/faults/neighbours.h"
#include "test/faults/replica.h"

namespace muster::faults {
namespace {

constexpr absl::Duration kGangGrace = absl::Seconds(20);
// Longer than a stalled watch, a takeover, a grace period or the time for which a budget is doubted.
constexpr absl::Duration kQuiet = absl::Seconds(130);
constexpr absl::Duration kLongestCalm = absl::Minutes(20);

class Trial {
 public:
  explicit Trial(Stage& stage) : stage_(stage) {
    for (int* odds : {&weather_.throttled, &weather_.failed, &weather_.denied, &weather_.request_lost,
                      &weather_.request_late, &weather_.reply_lost, &weather_.slow}) {
      *odds = stage_.chance(50) ? 0 : stage_.between(1, stage_.chance(20) ? 40 : 8);
    }
    for (int* odds : {&weather_.watch_lags, &weather_.watch_breaks})
      *odds = stage_.chance(40) ? 0 : stage_.between(10, 60);
    server_.on_event = [this] {
      for (const auto& replica : replicas_) {
        if (replica) replica->network().notify();
      }
    };
    change_config();
    for (size_t slot = 0; slot < (elects_ ? replicas_.size() : 1); ++slot) start(slot);
  }

  void run() {
    for (int event = stage_.between(20, 60); event > 0 && stage_.fault.empty(); --event) {
      stir();
      stage_.clock.advance(stage_.up_to(stage_.chance(40) ? absl::Milliseconds(100) : absl::Seconds(5)));
    }
    stage_.stormy = false;
    stage_.log("the storm is over");
    await_rest();
    if (stage_.fault.empty()) check_rest();
    if (stage_.fault.empty()) check_restart();
    if (stage_.fault.empty()) challenge_a_gang_in_part();
  }

 private:
  void start(size_t slot) {
    const auto on_exit = [this, slot] {
      stage_.later(absl::ZeroDuration(), [this, slot] { replicas_.at(slot).reset(); });
      stage_.later(absl::Milliseconds(1) + stage_.up_to(absl::Seconds(3)), [this, slot] { start(slot); });
    };
    constexpr std::array kSlots = {1, 2, 32};
    replicas_.at(slot) = std::make_unique<Replica>(
        stage_, server_, weather_,
        Replica::Setting{absl::StrCat("muster-", ++started_), elects_, stage_.one_of(kSlots),
                         stage_.chance(50) ? kLiveSearchRation : absl::Microseconds(20),
                         [this](Replica& writer) {
                           if (stage_.stormy && stage_.chance(upsets_per_write_)) upset(writer);
                         },
                         on_exit},
        config_);
  }

  void upset(Replica& replica) {
    const int kind = stage_.harsh && stage_.chance(70) ? 0 : stage_.between(0, 3);
    stage_.count(kind == 0 ? "fault: freeze" : kind == 1 ? "fault: SIGTERM" : "fault: SIGKILL");
    if (kind == 0) return replica.freeze(stage_.up_to(absl::Seconds(30)));
    kind == 1 ? replica.terminate() : replica.kill();
  }

  void stir() {
    const int roll = stage_.between(0, 99);
    if (roll < 40) return neighbours_.submit_job();
    if (roll < 58) return neighbours_.end_job();
    if (roll < 66) return neighbours_.fail_pod();
    if (roll < 82) return neighbours_.bind_as_rival();
    if (roll < 87) return neighbours_.replace_node();
    if (roll < 94) return change_config();
    if (roll < 97) return restart_server();
    if (const auto& replica = stage_.one_of(replicas_)) upset(*replica);
  }

  void change_config() {
    Config config{.gang_grace_period = kGangGrace};
    for (const char* name : {"a", "b", "c"}) {
      QueueSpec& queue = config.queues.emplace_back(Name(name));
      const int quota = stage_.between(0, 4);
      if (quota > 0) queue.quota.set(kSharedGpu, quota);
      if (stage_.chance(40)) queue.limit.set(kSharedGpu, quota + stage_.between(1, 4));
      queue.weight = stage_.between(1, 2);
      stage_.log("queue ", name, " quota ", quota, " limit ", queue.limit[kSharedGpu], " weight ",
                 queue.weight);
    }
    if (with_shares_) config.gpu_sharing.mode = GpuSharingPolicy::Mode::kNumbersOnly;
    if (reserves_) config.sharing.reserve_after = absl::Seconds(10);
    stage_.count("fault: config changes");
    config_ = std::make_shared<const Config>(std::move(config));
    for (const auto& replica : replicas_) {
      if (replica) replica->configure(config_);
    }
  }

  void restart_server() {
    stage_.count("fault: server restarts");
    stage_.log("the server restarts");
    weather_.down_until = stage_.clock.elapsed() + stage_.up_to(absl::Seconds(15));
    server_.compacted = server_.version();
    for (const auto& replica : replicas_) {
      if (replica) replica->network().cut_watches();
    }
  }

  const Engine* leader() const {
    for (const auto& replica : replicas_) {
      if (replica && replica->engine() != nullptr) return replica->engine();
    }
    return nullptr;
  }

  void await_rest() {
    const absl::Duration began = stage_.clock.elapsed();
    while (stage_.fault.empty() &&
           stage_.clock.elapsed() < std::max(began, server_.last_pod_change) + kQuiet) {
      stage_.clock.advance(absl::Seconds(5));
      stage_.expect(stage_.clock.elapsed() < began + kLongestCalm, "the cluster never comes to rest");
    }
    stage_.expect(leader() != nullptr, "nobody leads");
  }

  int running(const Job& job) const {
    return static_cast<int>(
        std::ranges::count_if(server_.objects().pods | std::views::values,
                              [&](const auto& pod) { return pod->job == &job && !pod->node.empty(); }));
  }

  bool has_to_yield(const Job& job) const {
    return !job.budgeted && running(job) > 0 && running(job) < job.minimum;
  }

  // How many more of the job's pods would fit, if `gone` had none.
  int room_for(const Job& job, const Job* gone) const {
    std::map<std::string, Occupancy> taken;
    int use = 0;
    for (const auto& pod : server_.objects().pods | std::views::values) {
      if (pod->node.empty() || pod->job == gone) continue;
      taken[pod->node].add(*pod->job, pod->device);
      if (pod->job->queue == job.queue) use += pod->job->gpu;
    }
    int room = 0;
    for (const auto& [name, node] : server_.objects().nodes) room += taken[name].room_for(job, *node);
    return job.gpu == 0 ? room : std::min(room, (limit_of(*config_, job.queue) - use) / job.gpu);
  }

  // A gang evicts nobody for a time after a refused Binding, or in a ring of evictions.
  bool anyone_is_barred() const {
    return std::ranges::any_of(leader()->cluster().pods(), [&](const auto& entry) {
      const Pod& pod = *entry.second;
      return pod.waiting() && (pod.evicts_from > stage_.clock.now() - kQuiet ||
                               (pod.reported && pod.reported->message.contains(kSitsOut)));
    });
  }

  void check_rest() {
    for (const auto& replica : replicas_)
      stage_.expect(!replica || !replica->referee().awaits_outcomes(), "a decision never gets its Outcome");
    bool room_is_held = false;
    for (const auto& pod : server_.objects().pods | std::views::values) {
      if (!pod->node.empty()) continue;
      stage_.expect(!pod->reason.empty(), "a pod waits with no reason: ", pod->uid);
      stage_.expect(pod->nominated.empty(), "a pod stays nominated: ", pod->uid);
      room_is_held = room_is_held || pod->message.contains(kHoldsRoom);
    }
    if (room_is_held) return;
    for (const Job* job : neighbours_.jobs()) {
      if (running(*job) == job->size) continue;
      stage_.count("checked: gangs that wait");
      const int needed = std::max(job->minimum - running(*job), 1);
      stage_.expect(room_for(*job, nullptr) < needed, "a gang that fits does not start: ", job->name);
      if (running(*job) >= job->minimum || anyone_is_barred()) continue;
      for (const Job* other : neighbours_.jobs()) {
        if (other == job || !has_to_yield(*other)) continue;
        stage_.count("checked: gangs in part");
        stage_.expect(room_for(*job, other) < needed, "a gang in part does not yield: ", other->name, " to ",
                      job->name);
      }
    }
  }

  void check_restart() {
    if (anyone_is_barred() || reserves_) return;
    stage_.count("checked: restarts");
    stage_.log("all restart");
    const Objects before = server_.objects();
    for (const auto& replica : replicas_) {
      if (replica) replica->kill();
    }
    stage_.clock.advance(absl::Seconds(25) + kGangGrace);
    stage_.expect(leader() != nullptr, "nobody leads after a restart");
    for (const auto& [name, pod] : before.pods) {
      const ModelPod* now = server_.objects().pod(name, pod->uid);
      stage_.expect(now != nullptr && now->staying() && now->node == pod->node, "a restart moves ", pod->uid);
    }
  }

  // Chance seldom brings a job that needs such a gang's room and can neither preempt nor reclaim it.
  void challenge_a_gang_in_part() {
    for (const Job* job : neighbours_.jobs()) {
      const int size = room_for(*job, job);
      if (!has_to_yield(*job) || size < 1) continue;
      stage_.count("checked: challenges");
      neighbours_.submit(
          {.queue = job->queue, .size = size, .minimum = size, .cpus = job->cpus, .gpu = job->gpu});
      await_rest();
      if (stage_.fault.empty()) check_rest();
      return;
    }
  }

  Stage& stage_;
  const bool elects_ = stage_.chance(50) || stage_.harsh;
  const bool with_shares_ = stage_.chance(40);
  const bool reserves_ = stage_.chance(25);
  const int upsets_per_write_ = stage_.between(0, 4);  // In percent.
  Weather weather_;
  ApiModel server_{stage_, /*allows_eviction=*/stage_.chance(70)};
  Neighbours neighbours_{stage_, server_, with_shares_};
  std::shared_ptr<const Config> config_;
  int started_ = 0;
  std::array<std::unique_ptr<Replica>, 2> replicas_;
};

}  // namespace

TrialResult run_trial(uint64_t seed, Tally& tally, bool verbose) {
  Stage stage(seed, tally, verbose);
  Trial(stage).run();
  return {stage.fault, stage.history};
}

}  // namespace muster::faults
