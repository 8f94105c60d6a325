#include "bench/workload.h"

#include <array>

#include <absl/strings/str_format.h>

#include "plugins/registry.h"

namespace muster::testing {

std::unique_ptr<Engine> loaded_engine(int nodes, int weights) {
  constexpr std::array kSizes = {"cpu=32,memory=128Gi", "cpu=48,memory=384Gi,gpu=2",
                                 "cpu=64,memory=512Gi,gpu=4", "cpu=96,memory=768Gi,gpu=8",
                                 "cpu=192,memory=2Ti,gpu=8"};
  Config config;
  for (int i = 0; i < kQueues && weights > 0; ++i) {
    config.queues.push_back(queue(absl::StrCat("queue-", i), absl::StrCat("gpu=", nodes / 5),
                                  absl::StrCat("gpu=", nodes * 4 / 5), 1 + i % weights));
  }
  auto engine = std::make_unique<Engine>(policy_of(config, {kScheduler}), make_profiles(config),
                                         EngineOptions{.search_ration = kLiveSearchRation});
  engine->apply(Replace<BudgetInfo>{});
  for (int i = 0; i < nodes; ++i) {
    const std::string name = absl::StrCat("node-", i);
    NodeBuilder built = node(name, kSizes.at(i / 5 % kSizes.size()));
    built.label(absl::StrCat("zone=z", i % 8, ",pool=p", i % 3));
    if (i % 7 == 0) built.taint("dedicated=batch:NoSchedule");
    engine->apply(Set<NodeInfo>{built});
    const PodBuilder tenant =
        pod("on-" + name, absl::StrCat("cpu=", 1 + i % 3, ",memory=", 1 + i % 11, "Gi")).on(name);
    for (PodInfo& running : copies_of(tenant, i % 5)) engine->apply(Set<PodInfo>{std::move(running)});
  }
  settle(*engine);
  return engine;
}

PodBuilder member_of_gang(int gang) {
  const int shape = gang % kShapes;
  const std::string name = absl::StrCat("training-run-", gang);
  PodBuilder member = pod(name, absl::StrCat("cpu=", 500 + 100 * shape, "m,memory=", 1 + shape % 12, "Gi",
                                             shape % 5 == 0 ? ",gpu=1" : ""));
  member.gang(name, kGangSize).queue(absl::StrCat("queue-", gang / kShapes % kQueues));
  member.label(absl::StrCat("job=", name, ",app=trainer,team=research,role=worker"));
  member.images = {Name(absl::StrCat("example.com/trainer:", shape))};
  member.controller = {Name("batch/v1"), Name("Job"), Name(name), Name(absl::StrFormat("%036d", gang))};
  member.created = absl::FromUnixSeconds(gang);
  if (shape % 4 == 1) member.select(absl::StrCat("pool=p", shape % 3));
  if (shape % 2 == 0) member.tolerate("dedicated");
  return member;
}

std::vector<PodInfo> copies_of(const PodBuilder& member, int count) {
  static int made = 0;
  std::vector<PodInfo> copies = member.times(count);
  for (PodInfo& copy : copies) copy.ref.uid = absl::StrFormat("%036d", ++made);
  return copies;
}

int settle(Engine& engine, absl::Time now) {
  int placed = 0;
  while (engine.due() <= now) {
    const Plan plan = engine.run(now);
    for (const Preemption& preemption : plan.preemptions) {
      for (const Eviction& eviction : preemption.evictions) {
        engine.settle({eviction.pod, Outcome::Kind::kEvicted}, now);
        engine.apply(Remove<PodInfo>{{.ref = eviction.pod}});
      }
    }
    for (const Start& start : plan.starts) {
      for (const Placement& placement : start.placements) {
        PodInfo bound = *engine.cluster().find_pod(placement.pod.uid);
        bound.bound_node = placement.node;
        engine.settle({placement.pod}, now);
        engine.apply(Set<PodInfo>{std::move(bound)});
        ++placed;
      }
    }
  }
  return placed;
}

Run fill(Engine& engine, int pods, int gang_size, const Variation& vary) {
  constexpr size_t kBatch = 16'000;
  Run run;
  for (int gang = 0; gang * gang_size < pods;) {
    std::vector<PodInfo> batch;
    for (; gang * gang_size < pods && batch.size() < kBatch; ++gang) {
      PodBuilder member = member_of_gang(gang);
      if (vary) vary(member, gang);
      batch.append_range(copies_of(member, gang_size));
    }
    const double began = cpu_seconds();
    for (PodInfo& pod : batch) engine.apply(Set<PodInfo>{std::move(pod)});
    run.placed += settle(engine);
    run.seconds += cpu_seconds() - began;
  }
  return run;
}

}  // namespace muster::testing
