#include "bench/reclaim.h"

#include <algorithm>
#include <array>
#include <ctime>

#include <absl/strings/str_format.h>

#include "plugins/registry.h"
#include "scheduler/cycle/engine.h"
#include "test/engine/builders.h"

namespace muster::testing {
namespace {

constexpr int kGpusPerNode = 8;
constexpr int kRepeats = 5;

struct Contest {
  const char* name;
  int nodes;
  std::vector<PodInfo> claimants;
};

// An engine, and an API server that answers each of its writes before the next cycle.
class Rig {
 public:
  explicit Rig(int nodes) : engine_(policy_of(config(nodes), {kScheduler}), make_profiles({})) {
    Replace<NodeInfo> fleet;
    for (int i = 0; i < nodes; ++i)
      fleet.all.push_back(node(absl::StrCat("node-", i), "cpu=96,memory=768Gi,gpu=8"));
    engine_.apply(std::move(fleet));
    engine_.apply(Replace<BudgetInfo>{});
  }

  // The CPU seconds from the pods' arrival until the last of them is seen bound.
  double place(std::vector<PodInfo> pods) {
    bound = 0;
    const std::clock_t began = std::clock();
    for (PodInfo& pod : pods) engine_.apply(Set<PodInfo>{std::move(pod)});
    while (engine_.due() <= now_) {
      while (engine_.due() <= now_) carry_out(engine_.run(now_));
      for (const PodRef& victim : std::exchange(terminating_, {}))
        engine_.apply(Remove<PodInfo>{{.ref = victim}});
    }
    return static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC;
  }

  // In a cluster that has run for a while, the youngest pods are on nodes all over it.
  void shuffle_ages() {
    for (const Node* node : engine_.cluster().nodes().by_name()) {
      for (const Pod* pod : std::vector(node->pods)) {
        const auto age = static_cast<int64_t>(std::hash<std::string>()(pod->ref.name) % 100'000);
        edit(pod->ref, [&](PodInfo& info) { info.created = now_ - absl::Seconds(age); });
      }
    }
    engine_.run(now_);
  }

  int bound = 0;
  int evicted = 0;

 private:
  static Config config(int nodes) {
    return {.queues = {queue("owner", absl::StrCat("gpu=", nodes * kGpusPerNode)), queue("guest")}};
  }

  void edit(const PodRef& pod, auto change) {
    PodInfo info = *engine_.cluster().find_pod(pod.uid);
    change(info);
    engine_.apply(Set<PodInfo>{std::move(info)});
  }

  void carry_out(const Plan& plan) {
    for (const Report& report : plan.reports)
      edit(report.pod, [&](PodInfo& pod) { pod.revision.nominated_node = report.wait.nominated_node; });
    for (const Preemption& preemption : plan.preemptions) {
      for (const Eviction& eviction : preemption.evictions) {
        engine_.settle({eviction.pod, Outcome::Kind::kEvicted}, now_);
        edit(eviction.pod, [&](PodInfo& pod) {
          pod.terminating = true;
          pod.grace_ends = now_ + absl::Seconds(30);
        });
        terminating_.push_back(eviction.pod);
        ++evicted;
      }
    }
    for (const Start& start : plan.starts) {
      for (const Placement& placement : start.placements) {
        engine_.settle({placement.pod}, now_);
        edit(placement.pod, [&](PodInfo& pod) { pod.bound_node = placement.node; });
        ++bound;
      }
    }
  }

  Engine engine_;
  const absl::Time now_ = absl::FromUnixSeconds(1'000'000);
  std::vector<PodRef> terminating_;
};

PodBuilder one_gpu_job(std::string_view name) { return pod(name, "cpu=8,memory=64Gi,gpu=1"); }

}  // namespace

void print_reclaim_rows() {
  const std::vector<Contest> contests = {
      {"4,000 one-GPU jobs", 500, one_gpu_job("job").queue("owner").times(4000)},
      {"a gang of 1,000", 5000,
       pod("member", "cpu=64,memory=512Gi,gpu=8").queue("owner").gang("train", 1000).times(1000)},
  };
  absl::PrintF("\nReclaim from one-GPU jobs on every GPU; CPU seconds, the median of %d runs\n\n", kRepeats);
  absl::PrintF("%-24s %6s %8s %7s %8s %6s %6s\n", "claimants", "nodes", "evicted", "bound", "reclaim", "fill",
               "ratio");
  for (const Contest& contest : contests) {
    std::array<double, kRepeats> fills{};
    std::array<double, kRepeats> reclaims{};
    std::optional<Rig> rig;
    for (int run = 0; run < kRepeats; ++run) {
      rig.emplace(contest.nodes);
      fills.at(run) = rig->place(one_gpu_job("borrower").queue("guest").times(contest.nodes * kGpusPerNode));
      rig->shuffle_ages();
      reclaims.at(run) = rig->place(contest.claimants);
    }
    std::ranges::sort(fills);
    std::ranges::sort(reclaims);
    const double fill = fills[kRepeats / 2];
    const double reclaim = reclaims[kRepeats / 2];
    absl::PrintF("%-24s %6d %8d %7d %8.3f %6.3f %6.1f\n", contest.name, contest.nodes, rig->evicted,
                 rig->bound, reclaim, fill, reclaim / fill);
    std::fflush(stdout);
  }
}

}  // namespace muster::testing
