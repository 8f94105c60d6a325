// Shares of GPUs: the ledger, queues, gangs, preemption and reservation pods.

#include <random>

#include <absl/strings/str_join.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/engine/world.h"

namespace muster::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using enum GpuSharingPolicy::Mode;

Config sharing(GpuSharingPolicy::Mode mode = kNumbersOnly, std::vector<QueueSpec> queues = {}) {
  return {.queues = std::move(queues), .gpu_sharing = {.mode = mode}};
}

NodeBuilder gpu_node(std::string_view name, int gpus, std::string_view mebibytes = "24576") {
  return node(name, absl::StrCat("gpu=", gpus)).label(absl::StrCat("nvidia.com/gpu.memory=", mebibytes));
}

// The sorted device numbers of the bound pods whose names start with `prefix`.
std::string devices(const World& world, std::string_view prefix) {
  std::multiset<int32_t> numbers;
  for (const auto& [uid, pod] : world.pods) {
    if (uid.starts_with(prefix)) numbers.insert_range(pod.gpus | std::views::transform(&GpuId::number));
  }
  return absl::StrJoin(numbers, " ");
}

PodBuilder referring(PodBuilder sharer) {
  return sharer.with([](PodInfo& p) { p.has_device_reference = true; });
}

PodBuilder keeper(std::string_view ns, int32_t number, std::string_view group = "") {
  return pod("keeper", "gpu=1").in(ns).foreign().on("a").on_gpu(number, group).with([](PodInfo& p) {
    p.keeps_gpu = true;
  });
}

TEST_CASE("a device takes shares up to exactly its size") {
  const struct {
    std::vector<std::string> shares;
    int fit;
  } rows[] = {{std::vector<std::string>(11, "0.1"), 10},
              {std::vector<std::string>(4, "8Gi"), 3},
              {{"0.333333333", "0.333333333", "0.333333335"}, 2},
              {{"0.5", "12Gi", "1Mi"}, 2},
              {{"0.5", "12289Mi"}, 1},
              {{"25Gi"}, 0}};
  for (const auto& [shares, fit] : rows) {
    World world(sharing());
    world.add(gpu_node("a", 1));
    for (const auto& [index, share] : std::views::enumerate(shares))
      world.add(pod(absl::StrCat("p", index)).share(share));
    CHECK(std::ssize(world.run()) == fit);
  }
}

TEST_CASE("a share of memory needs a node that states its GPUs' memory") {
  World world(sharing());
  world.add(node("a", "gpu=1"), pod("p").share("8Gi"));
  CHECK(world.run().empty());
  CHECK_THAT(world.why("p"), ContainsSubstring("no label nvidia.com/gpu.memory"));
  world.add(gpu_node("a", 1, "25769803776"));
  CHECK(world.run().size() == 1);
}

TEST_CASE("shared and whole GPUs exclude one another, and a device is free again with its last sharer") {
  World world(sharing());
  world.add(gpu_node("a", 2), pod("whole", "gpu=1"), pod("half").share("0.5").times(3), pod("late", "gpu=1"));
  world.run();
  CHECK(devices(world, "half") == "0 0");
  world.remove("half-2");
  world.remove("half-0");
  CHECK(world.run().empty());
  world.remove("half-1");
  CHECK(world.run() == std::vector<std::string>{"late"});
}

TEST_CASE("a pod that asks for several devices gets different ones") {
  World world(sharing());
  world.add(gpu_node("a", 3), pod("wide").share("0.25", 2), pod("wider").share("0.25", 4));
  world.run();
  CHECK(devices(world, "wide") == "0 1");
}

TEST_CASE("no share starts on a node that has lost a GPU in use") {
  World world(sharing());
  world.add(gpu_node("a", 1), pod("x").share("0.1").on("a").on_gpu(0),
            pod("y").share("0.1").on("a").on_gpu(1), pod("new").share("0.1"));
  CHECK(world.run().empty());
}

TEST_CASE("with sharing off a sharer waits, and one that runs still counts") {
  World world;
  world.add(gpu_node("a", 1), pod("old").share("0.1").on("a").on_gpu(0), pod("new").share("0.1"),
            pod("whole", "gpu=1"));
  CHECK(world.run().empty());
  CHECK_THAT(world.why("new"), ContainsSubstring("InvalidRequest") && ContainsSubstring("GpuSharing"));
  world.configure(sharing());
  CHECK(world.run() == std::vector<std::string>{"new"});
}

TEST_CASE("a gang of sharers starts whole or not at all") {
  World world(sharing());
  world.add(gpu_node("a", 2), pod("m").share("0.4").gang("g", 5).times(5));
  CHECK(world.run().empty());
  CHECK_THAT(world.why("m-0"), ContainsSubstring("4 of 5 members fit"));
  world.add(gpu_node("b", 1));
  CHECK(world.run().size() == 5);
}

TEST_CASE("shares count toward a queue's limit for what they are") {
  World world(sharing(kNumbersOnly, {queue("q", "", "gpu=1")}));
  world.add(gpu_node("a", 8), pod("third").queue("q").share("8Gi").times(2),
            pod("tenth").queue("q").share("0.1").times(4));
  world.run();
  CHECK(world.bound("third") == 2);
  CHECK(world.bound("tenth") == 3);
  CHECK_THAT(world.why("tenth-3"),
             ContainsSubstring("0.1 more nvidia.com/gpu would take queue \"q\" past its limit of 1."));
}

TEST_CASE("a whole GPU is reclaimed beside the claimant's own sharers") {
  World world(sharing(kNumbersOnly, {queue("owner", "gpu=2"), queue("borrower")}));
  world.add(gpu_node("a", 2), pod("half").queue("owner").share("0.5").times(2));
  world.run();
  world.add(pod("lent", "gpu=1").queue("borrower"));
  world.run();
  world.add(pod("whole", "gpu=1").queue("owner"));
  world.run();
  CHECK(world.evicted.contains("lent"));
}

TEST_CASE("a quota is reclaimed from sharers, and by them, with no victim to spare") {
  World world(sharing(kNumbersOnly, {queue("owner", "gpu=2"), queue("borrower")}));
  world.add(gpu_node("a", 2), pod("b").queue("borrower").share("0.25").times(8));
  world.run();
  auto victims_for = [&](const PodInfo& claimant) {
    world.evicted.clear();
    world.add(claimant);
    world.run();
    CHECK(world.bound(claimant.ref.uid) == 0);
    world.finish_evictions();
    world.run();
    CHECK(world.bound(claimant.ref.uid) == 1);
    return world.evicted.size();
  };
  CHECK(victims_for(pod("whole", "gpu=1").queue("owner")) == 4);
  CHECK(victims_for(pod("half").share("0.5").queue("owner")) == 2);
}

TEST_CASE("nobody joins a device that is promised while a whole-GPU pod is still leaving it") {
  World world(sharing());
  world.add(gpu_node("a", 1), pod("old", "gpu=1").on("a"), pod("urgent").share("0.5").rank(9));
  world.run();
  world.add(pod("small").share("0.1"));
  CHECK(world.run().empty());
  world.finish_evictions();
  CHECK(world.run().size() == 2);
}

TEST_CASE("KAI's sharers and their reservation pod are one device") {
  for (const auto mode : {kNumbersOnly, kReservationPods}) {
    World world(sharing(mode));
    world.add(gpu_node("a", 2), pod("kai").share("0.25").foreign().on("a").on_gpu(-1, "g").times(2),
              keeper("kai-resource-reservation", -1, "g"), pod("whole", "gpu=1"),
              referring(pod("half").share("0.5")).times(2));
    world.run();
    CHECK(world.bound("whole") == 1);
    // KAI would give the GPU back under a sharer that it does not know of.
    CHECK(world.bound("half") == (mode == kNumbersOnly ? 1 : 0));
  }
}

TEST_CASE("a reservation pod counts once, and a whole GPU is bound only when it has gone") {
  World world(sharing(kReservationPods));
  world.add(gpu_node("a", 2), referring(pod("sharer").share("0.5")).on("a").on_gpu(0),
            keeper("kube-system", 0), pod("first", "gpu=1").rank(5));
  CHECK(world.run().size() == 1);
  world.add(pod("second", "gpu=1").rank(5));
  world.run();
  CHECK(world.evicted.size() == 1);
  world.finish_evictions();
  CHECK(world.run().empty());
  CHECK(world.engine.cluster().find_pod("second")->nominated);
  world.remove("keeper");
  CHECK(world.run().size() == 1);
}

TEST_CASE("nobody waits for ever for a reservation pod that is not deleted") {
  World world(sharing(kReservationPods));
  world.add(gpu_node("a", 1), gpu_node("b", 1), keeper("kube-system", 0), pod("low", "gpu=1").on("b"),
            pod("high", "gpu=1").rank(9));
  world.wait(absl::Seconds(59));
  CHECK(world.evicted.empty());
  world.wait(absl::Seconds(2));
  CHECK(world.evicted.contains("low"));
}

TEST_CASE("no GPU is taken from a node while a shared one has lost its reservation pod") {
  World world(sharing(kReservationPods));
  world.add(gpu_node("a", 3),
            pod("old").share("0.6").on("a").on_gpu(0).with([](PodInfo& p) { p.has_gpu_ids = true; }),
            pod("whole", "gpu=1"), referring(pod("new").share("0.6")));
  CHECK(world.run().empty());
  world.add(keeper("kube-system", 0));
  CHECK(world.run().size() == 2);
}

TEST_CASE("a reservation pod that is yet to come has its place among the node's pods") {
  World world(sharing(kReservationPods));
  world.add(node("a", "gpu=2,pods=3"), referring(pod("p").share("0.6")).times(2));
  CHECK(world.run().size() == 1);
}

TEST_CASE("a share of memory goes to a GPU on which it is within its queue's limit") {
  World world(sharing(kNumbersOnly, {queue("q", "", "gpu=1")}));
  world.add(gpu_node("a", 2, "16384"), gpu_node("b", 8, "81920"),
            pod("old").queue("q").share("0.5").on("a").on_gpu(0), pod("p").queue("q").share("10Gi"));
  world.run();
  CHECK(world.node_of("p") == "b");
}

TEST_CASE("GPUs that the device plugin slices are not shared again") {
  World world(sharing());
  world.add(gpu_node("a", 4).label("nvidia.com/gpu.replicas=4"), pod("p").share("0.5"));
  CHECK(world.run().empty());
}

TEST_CASE("a pod of another namespace cannot pass for a reservation pod") {
  World world(sharing(kReservationPods));
  world.add(gpu_node("a", 2), pod("sharer").share("0.5").on("a").on_gpu(0), keeper("tenant", 0),
            pod("whole", "gpu=1"));
  CHECK(world.run().empty());
}

TEST_CASE("with reservation pods, a sharer without the reference says what to add") {
  World world(sharing(kReservationPods));
  world.add(gpu_node("a", 1), pod("p").share("0.5"));
  CHECK(world.run().empty());
  CHECK_THAT(world.why("p"),
             ContainsSubstring("NVIDIA_VISIBLE_DEVICES") && ContainsSubstring("muster.scheduler/gpu-ids"));
}

TEST_CASE("a sharer whose reservation pod failed tries another node") {
  World world(sharing(kReservationPods));
  world.add(gpu_node("a", 1), gpu_node("b", 1), referring(pod("p").share("0.5")));
  world.refused.insert("p");
  world.run();
  world.refused.clear();
  world.wait(absl::Seconds(2));
  CHECK(world.node_of("p") == "b");
}

// Counts in hundredths, from the bound pods alone.
void check_no_overcommit(const World& world, int gpus_a_node) {
  std::map<Name, std::map<int32_t, int64_t>> shared;
  std::map<Name, int64_t> whole;
  int64_t limited = 0;
  for (const auto& [uid, pod] : world.pods) {
    if (pod.bound_node.empty()) continue;
    const int64_t part = pod.shape->share.fraction * 100 / kWholeGpu;
    REQUIRE(std::ssize(pod.gpus) == pod.shape->share.devices);
    for (const GpuId& id : pod.gpus) shared[pod.bound_node][id.number] += part;
    whole[pod.bound_node] += pod.shape->requests[kGpu];
    if (pod.queue_name.text() == "q0")
      limited += part * std::ssize(pod.gpus) + 100 * pod.shape->requests[kGpu];
  }
  REQUIRE(limited <= 300);
  for (const auto& [node, count] : whole) {
    REQUIRE(count + std::ssize(shared[node]) <= gpus_a_node);
    for (const auto& [number, sum] : shared[node]) REQUIRE((sum <= 100 && number < gpus_a_node));
  }
}

TEST_CASE("whatever comes and goes, no device or limit is overcommitted, and evictions stop") {
  const int seed = GENERATE(range(0, 40));
  INFO("seed " << seed);
  std::mt19937 random(seed);
  auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  Config config = sharing(kNumbersOnly, {queue("q0", "gpu=2", "gpu=3"), queue("q1", "gpu=2"), queue("q2")});
  config.consolidate = seed % 2 == 0;
  if (seed % 4 < 2) config.sharing.reserve_after = absl::Seconds(20);
  World world(config);
  world.add(gpu_node("a", 2), gpu_node("b", 2), gpu_node("c", 2));
  for (int step = 0; step < 80; ++step) {
    if (const int action = below(10); action < 5) {
      const std::string name = absl::StrCat("p", step);
      PodBuilder job = below(4) == 0
                           ? pod(name, absl::StrCat("gpu=", 1 + below(2)))
                           : pod(name).share(absl::StrCat("0.", 1 + below(9)), below(6) == 0 ? 2 : 1);
      job.queue(absl::StrCat("q", below(3))).rank(below(3)).owned_by(name);
      const int members = below(4) == 0 ? 2 : 1;
      world.add((members > 1 ? job.gang(name, members) : job).times(members));
    } else if (action < 7 && !world.pods.empty()) {
      world.remove(
          std::string(std::next(world.pods.begin(), below(static_cast<int>(world.pods.size())))->first));
    } else if (action < 9) {
      world.finish_evictions();
    }
    world.wait(absl::Seconds(below(8)));
    check_no_overcommit(world, 2);
  }
  for (int round = 0; round < 20; ++round) {
    world.finish_evictions();
    world.wait(absl::Seconds(30));
    check_no_overcommit(world, 2);
  }
  CHECK(std::ranges::none_of(world.pods | std::views::values, &PodInfo::terminating));
  // A fresh engine finds nothing more to bind, unless room is held.
  World fresh(config);
  fresh.now = world.now;
  fresh.add(gpu_node("a", 2), gpu_node("b", 2), gpu_node("c", 2));
  for (const auto& [uid, info] : world.pods) fresh.add(info);
  if (!config.sharing.reserve_after) CHECK(fresh.run().empty());
}

}  // namespace
}  // namespace muster::testing
