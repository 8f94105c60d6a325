#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "test/engine/world.h"

namespace muster::testing {
namespace {

// Queue vision and its child are open only to the namespace of that name.
struct SharedCluster {
  SharedCluster() { world.add(node("a", "gpu=8")); }

  Exact use_of(const char* queue) const { return world.engine.cluster().find_queue(Name(queue))->used[kGpu]; }

  World world{{.queues = {queue("vision", "gpu=4", "gpu=4").with([](QueueSpec& q) {
                            q.namespaces = {Name("vision")};
                          }),
                          queue("video").under("vision"), queue("guest")}}};
};

// Two teams of 4 GPUs each, and a second queue for one of them.
struct TwoTenants {
  static QueueSpec queue_of(const char* ns, const char* name, const char* quota) {
    return queue(name, quota).with([&](QueueSpec& q) { q.namespaces = {Name(ns)}; });
  }
  static Config config() {
    return {.queues = {queue_of("vision", "vision", "gpu=4"), queue_of("guest", "guest", "gpu=4"),
                       queue_of("guest", "spare", "")},
            .sharing = {.reserve_after = absl::Minutes(5)},
            .gpu_sharing = {.mode = GpuSharingPolicy::Mode::kNumbersOnly}};
  }

  TwoTenants() { world.add(node("a", "gpu=8")); }

  bool owner_starts() {
    world.add(pod("owner", "gpu=4").in("vision"));
    world.run();
    world.finish_evictions();
    world.run();
    return world.node_of("owner") == "a";
  }

  World world{config()};
};

}  // namespace

TEST_CASE_METHOD(SharedCluster, "no running pod counts toward a queue that is closed to its namespace") {
  const PodBuilder intruder = pod("intruder", "gpu=4").in("guest");
  auto relabel = [&](PodInfo& info) { info.queue_name = Name("video"); };
  Exact own_use = 4;
  SECTION("relabelled on its node") {
    world.add(intruder);
    world.run();
    world.edit("intruder", relabel);
  }
  SECTION("relabelled while its Binding is on the way") {
    world.add(intruder);
    const Plan plan = world.engine.run(world.now);
    world.edit("intruder", relabel);
    world.carry_out(plan.starts.at(0));
  }
  SECTION("created on a node") { world.add(PodBuilder(intruder).queue("vision").on("a")); }
  SECTION("of another scheduler") {
    world.add(
        PodBuilder(intruder).queue("vision").on("a").with([](PodInfo& p) { p.scheduler = Name("other"); }));
    own_use = 0;
  }
  world.add(pod("owner", "gpu=4").in("vision"));
  world.run();
  CHECK(world.node_of("owner") == "a");
  CHECK(use_of("vision") == 4);
  CHECK(use_of("guest") == own_use);
}

TEST_CASE_METHOD(TwoTenants, "no key lets a tenant keep another's quota") {
  const PodBuilder service = pod("service", "gpu=4").in("guest").pinned();
  const PodBuilder borrower = pod("borrower", "gpu=4").in("guest");
  SECTION("protection that comes after the Binding") {
    world.add(service, borrower);
    world.run();
    world.edit("borrower", [](PodInfo& info) {
      info.preemptible = false;
      info.admitted_as = Name("protected in guest");
    });
  }
  SECTION("protection that comes while the Binding is on its way") {
    world.add(service);
    world.run();
    world.add(borrower);
    const Plan plan = world.engine.run(world.now);
    world.edit("borrower", [](PodInfo& info) { info.preemptible = false; });
    world.carry_out(plan.starts.at(0));
  }
  SECTION("protection that is carried to another queue, to free the quota for more") {
    world.add(service);
    world.run();
    world.edit("service", [](PodInfo& info) {
      info.queue_name = Name(GENERATE("spare", "undeclared"));
      info.preemptible = GENERATE(false, true);
    });
    world.add(PodBuilder(borrower).pinned());
    CHECK(world.run().empty());
  }
  SECTION("protection that is carried to another queue while the Binding is on its way") {
    world.add(service);
    const Plan plan = world.engine.run(world.now);
    world.edit("service", [](PodInfo& info) { info.queue_name = Name("spare"); });
    world.add(PodBuilder(borrower).pinned());
    CHECK(world.run().empty());
    world.carry_out(plan.starts.at(0));
  }
  SECTION("a member whose Binding is never done, in a gang that borrows") {
    world.add(pod("borrower", "gpu=8").in("guest").gang("g", 1));
    world.run();
    world.add(pod("service", "cpu=1").in("guest").gang("g", GENERATE(1, 2)));
    REQUIRE(world.engine.run(world.now).starts.size() == 1);
    world.wait(absl::Hours(1));
  }
  SECTION("a protected member in a gang that borrows") {
    world.add(pod("service", "gpu=1").in("guest").gang("g", 1).pinned());
    world.run();
    world.add(pod("borrower", "gpu=7").in("guest").gang("g", 1));
    world.run();
    world.edit("borrower", [](PodInfo& info) { info.min_members = 2; });
  }
  SECTION("a member that is made anew within each minimum run time") {
    Config patient = config();
    patient.queues[1].min_runtime = absl::Hours(1);
    world.configure(patient);
    world.add(pod("borrower", "gpu=6").in("guest").gang("g", 1));
    world.wait(absl::Hours(2));
    world.add(pod("older", "gpu=1").in("guest").gang("g", 2));
    world.wait(absl::Minutes(40));
    world.add(pod("service", "gpu=1").in("guest").gang("g", 3));
    world.wait(absl::Minutes(40));
  }
  SECTION("a protected member in a gang that is kept below its minimum") {
    world.add(pod("service", "gpu=1").in("guest").gang("g", 1).pinned());
    world.run();
    world.add(pod("borrower", "gpu=7").in("guest").gang("g", 1));
    world.run();
    world.add(pod("too-large", "gpu=9").in("guest").gang("g", 3));
    world.wait(absl::Hours(1));
  }
  SECTION("a member within quota in a gang that borrows in another queue") {
    world.add(pod("service", "gpu=1").in("guest").gang("g", 1));
    world.run();
    world.add(pod("borrower", "gpu=7").in("guest").queue("spare").gang("g", 2).on("a"));
  }
  CHECK(owner_starts());
  CHECK_FALSE(world.evicted.contains("service"));
}

TEST_CASE_METHOD(TwoTenants, "a gang in two queues does not lose its spare member from each") {
  Config lending = config();
  lending.queues[1] = queue_of("guest", "guest", "");
  world.configure(lending);
  for (const char* queue : {"guest", "spare"})
    world.add(pod(queue, "gpu=2").in("guest").queue(queue).gang("g", 3).on("a").times(2));
  world.edit("guest-0", [&](PodInfo& info) { info.created = world.now + absl::Seconds(1); });
  world.edit("spare-0", [&](PodInfo& info) { info.created = world.now + absl::Seconds(1); });
  CHECK(owner_starts());
  CHECK(world.evicted.contains("guest-0") == world.evicted.contains("guest-1"));
  CHECK(world.evicted.contains("spare-0") == world.evicted.contains("spare-1"));
}

TEST_CASE_METHOD(TwoTenants, "a gang that is being bound goes whole, or once its last Binding has failed") {
  world.add(node("cpus").label("pool=cpu"), pod("borrower", "gpu=8").in("guest").gang("g", 2),
            pod("launcher", "cpu=1").select("pool=cpu").in("guest").gang("g", 2));
  Start first = world.engine.run(world.now).starts.at(0);
  std::ranges::sort(first.placements, {}, [](const Placement& placement) { return placement.pod.name; });
  const Start second{.placements = {first.placements.back()}};
  first.placements.pop_back();
  world.carry_out(first);
  world.add(pod("owner", "gpu=4").in("vision"));
  world.run();
  CHECK(world.evicted.empty());
  const bool fails = GENERATE(false, true);
  if (fails) world.refused.insert("launcher");
  world.carry_out(second);
  world.run();
  CHECK(world.evicted.contains("borrower"));
  CHECK(world.evicted.contains("launcher") == !fails);
}

TEST_CASE_METHOD(TwoTenants, "a tenant's gang that stays below its minimum yields its newest members too") {
  Config patient = config();
  patient.queues[1].min_runtime = absl::Hours(2);
  world.configure(patient);
  world.add(pod("old", "gpu=1").in("guest").gang("g", 1));
  world.wait(absl::Hours(3));
  world.add(pod("new", "gpu=7").in("guest").gang("g", 1));
  world.run();
  world.add(pod("too-large", "gpu=9").in("guest").gang("g", 3));
  world.wait(absl::Hours(1));
  CHECK(owner_starts());
  CHECK(world.evicted.size() == 2);
}

TEST_CASE_METHOD(TwoTenants,
                 "a tenant's running pod keeps the share, device and run time that it was given") {
  world.add(pod("sharer").in("guest").share("0.75").runs_for(absl::Minutes(1)));
  const Start start = world.engine.run(world.now).starts.at(0);
  auto ask_anew = [](PodInfo& info) {
    info.shape = pod("").share("0.01").shape;
    info.max_runtime.reset();
  };
  if (GENERATE(false, true)) world.edit("sharer", ask_anew);
  world.carry_out(start);
  const std::vector<GpuId> given = world.pods.at("sharer").gpus;
  world.edit("sharer", [&](PodInfo& info) {
    ask_anew(info);
    info.gpus = {{7}};
    info.admitted_as = Name();
  });
  const Pod& sharer = *world.engine.cluster().find_pod("sharer");
  CHECK((sharer.held_gpus() == given));
  CHECK(sharer.gpu_share == kWholeGpu / 4 * 3);
  CHECK(sharer.max_runtime == absl::Minutes(1));
}

TEST_CASE_METHOD(TwoTenants,
                 "new names let no tenant hold room for ever, but gangs that start cost it nothing") {
  world.add(pod("owner", "gpu=4").in("vision"));
  const bool starts = GENERATE(false, true);
  std::vector<bool> held;
  for (int round = 0; round < 4; ++round) {
    const std::string name = absl::StrCat("big", round);
    world.add(pod(name, "gpu=8").in("guest"));
    world.wait(absl::Hours(13));
    held.push_back(world.why(name).contains(kHoldsRoom));
    if (starts) world.remove("owner");
    world.run();
    world.remove(name);
    if (starts) world.add(pod("owner", "gpu=4").in("vision"));
    world.run();
  }
  CHECK(held == std::vector<bool>{true, true, starts, true});
}

TEST_CASE_METHOD(TwoTenants, "the running pods of a queue that is removed count toward their namespace's") {
  world.add(pod("borrower", "gpu=4").in("guest").queue("spare"));
  world.run();
  Config smaller = config();
  smaller.queues.pop_back();
  world.configure(smaller);
  CHECK(world.engine.cluster().find_queue(Name("guest"))->used[kGpu] == 4);
}

TEST_CASE_METHOD(TwoTenants, "running members do not hide a hold that comes to nothing") {
  world.add(pod("owner", "gpu=2").in("vision"), pod("running", "gpu=5").in("guest").gang("g", 1));
  world.run();
  std::vector<bool> held;
  for (int round = 0; round < 3; ++round) {
    const std::string name = absl::StrCat("more", round);
    world.add(pod(name, "gpu=3").in("guest").gang("g", 2));
    world.wait(absl::Hours(13));
    held.push_back(world.why(name).contains(kHoldsRoom));
    world.remove(name);
    world.run();
  }
  CHECK(held == std::vector<bool>{true, true, false});
}

}  // namespace muster::testing
