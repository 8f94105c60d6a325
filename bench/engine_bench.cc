// Placements a second by the engine alone, on one core, with the default plugins.

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>

#include <absl/strings/str_format.h>

#include "bench/reclaim.h"
#include "plugins/registry.h"
#include "scheduler/cycle/engine.h"
#include "test/engine/builders.h"

namespace muster::testing {
namespace {

constexpr int kNodes = 5000;
constexpr int kPodCount = 80'000;
constexpr int kGangSize = 8;
constexpr int kShapes = 50;
constexpr int kQueues = 10;
constexpr int kRuns = 3;

struct Workload {
  const char* name;
  // Adds rules to the members of one gang, which `own_label` selects.
  std::function<void(PodBuilder&, const std::string& own_label)> constrain;
};

std::vector<NodeInfo> fleet() {
  constexpr std::array kSizes = {"cpu=32,memory=128Gi", "cpu=48,memory=384Gi,gpu=2",
                                 "cpu=64,memory=512Gi,gpu=4", "cpu=96,memory=768Gi,gpu=8",
                                 "cpu=192,memory=2Ti,gpu=8"};
  std::vector<NodeInfo> nodes;
  for (int i = 0; i < kNodes; ++i) {
    NodeBuilder built = node(absl::StrCat("node-", i), kSizes.at(i % kSizes.size()));
    built.label(absl::StrCat("zone=z", i % 8, ",pool=p", i % 3));
    if (i % 7 == 0) built.taint("dedicated=batch:NoSchedule");
    nodes.push_back(built);
  }
  return nodes;
}

// A fifth of the shapes take a GPU, a quarter select a pool, and half tolerate the taint.
std::vector<PodInfo> pods_of(const Workload& workload) {
  std::vector<PodInfo> pods;
  for (int gang = 0; gang < kPodCount / kGangSize; ++gang) {
    const int shape = gang % kShapes;
    const std::string name = absl::StrCat("gang-", gang);
    PodBuilder member = pod(name, absl::StrCat("cpu=", 500 + 100 * shape, "m,memory=", 1 + shape % 12, "Gi",
                                               shape % 5 == 0 ? ",gpu=1" : ""));
    member.gang(name, kGangSize).queue(absl::StrCat("queue-", gang / kShapes % kQueues)).label("job=" + name);
    member.created = absl::FromUnixSeconds(gang);
    if (shape % 4 == 1) member.select(absl::StrCat("pool=p", shape % 3));
    if (shape % 2 == 0) member.tolerate("dedicated");
    workload.constrain(member, "job=" + name);
    pods.append_range(member.times(kGangSize));
  }
  return pods;
}

struct Run {
  double seconds = 0;
  int placed = 0;
};

// Times all that the engine's thread does for a pod: taking it in, placing it, and seeing it bound.
Run run(const Workload& workload) {
  Config config;
  for (int i = 0; i < kQueues; ++i)
    config.queues.push_back(queue(absl::StrCat("queue-", i), "gpu=1000", "gpu=4000", 1 + i % 3));
  Engine engine(policy_of(config, {kScheduler}), make_profiles(config));
  engine.apply(Replace<NodeInfo>{fleet()});
  Replace<PodInfo> pods{pods_of(workload)};

  Run result;
  const absl::Time now = absl::UnixEpoch();
  const auto began = std::chrono::steady_clock::now();
  engine.apply(std::move(pods));
  while (engine.due() <= now) {
    for (const Start& start : engine.run(now).starts) {
      for (const Placement& placement : start.placements) {
        PodInfo bound = *engine.cluster().find_pod(placement.pod.uid);
        bound.bound_node = placement.node;
        engine.settle({placement.pod}, now);
        engine.apply(Set<PodInfo>{std::move(bound)});
        ++result.placed;
      }
    }
  }
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  return result;
}

}  // namespace
}  // namespace muster::testing

int main() {
  using namespace muster::testing;
  const std::vector<Workload> workloads = {
      {"plain", [](PodBuilder&, const std::string&) {}},
      {"spread over zones", [](PodBuilder& pod, const std::string& own) { pod.spread(own, "zone"); }},
      {"anti-affinity by host",
       [](PodBuilder& pod, const std::string& own) { pod.away_from(own, "kubernetes.io/hostname"); }},
  };
  absl::PrintF("%d nodes, %d pods in gangs of %d, %d shapes, %d queues; the median of %d runs\n\n", kNodes,
               kPodCount, kGangSize, kShapes, kQueues, kRuns);
  absl::PrintF("%-24s %8s %9s %14s\n", "pods", "placed", "seconds", "placements/s");
  for (const Workload& workload : workloads) {
    std::array<Run, kRuns> runs;
    std::ranges::generate(runs, [&] { return run(workload); });
    std::ranges::sort(runs, {}, &Run::seconds);
    const Run& median = runs[kRuns / 2];
    absl::PrintF("%-24s %8d %9.2f %14.0f\n", workload.name, median.placed, median.seconds,
                 median.placed / median.seconds);
    std::fflush(stdout);
  }
  print_reclaim_rows();
}
