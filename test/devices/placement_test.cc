// How pods with claims wait, share, hold and give back their devices.

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/devices/site.h"

namespace muster::testing::devices {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("a pod with a claim that preempts under its queue's limit then sleeps") {
  Site site({.queues = {queue("team", "", "cpu=1")}});
  site.set(slice("a", gpus("0")), claim("c"));
  site.add(pod("low", "cpu=1").queue("team").on("b"), user("p", "c", "cpu=1").queue("team").rank(1));
  for (int cycle = 0; cycle < 10; ++cycle) {
    for (const Preemption& preemption : site.engine.run(site.now).preemptions) site.carry_out(preemption);
  }
  REQUIRE(site.engine.due() > site.now);
  site.finish_evictions();
  CHECK(site.result("p") == "a: r=d0");
}

TEST_CASE("nominated pods that share a claim choose again if another claim takes their device") {
  Site site;
  site.set(slice("a", gpus("00")), claim("c"));
  site.add(pod("low", "cpu=32").on("a"), user("p", "c", "cpu=1").rank(1).times(2));
  site.run();
  REQUIRE(site.allocation_of("p-1").devices.at(0).id.device == Name("d0"));
  site.set(allocated("rival", "a", {"someone"}));
  site.finish_evictions();
  CHECK(site.result("p-0") == "a: r=d1");
  CHECK(site.result("p-1") == "a: r=d1");
}

TEST_CASE("a pod waits until its claim can be read, exists and is its own") {
  World world;
  world.add(node("a"), user("p", "").with([](PodInfo& p) { p.claims[0].from_template = true; }));
  const auto then = [&](Change change) {
    world.engine.apply(std::move(change));
    world.run();
    return world.why("p");
  };
  CHECK_THAT(then(Replace<SliceInfo>{{slice("a", gpus("0"))}}),
             ContainsSubstring("cannot list resourceclaims"));
  ClaimInfo made = claim("c");
  CHECK_THAT(then(Replace<ClaimInfo>{{made}}), ContainsSubstring("\"entry\" has not been created"));
  world.edit("p", [](PodInfo& p) { p.claims[0].claim = Name("c"); });
  CHECK_THAT(then(Set<ClaimInfo>{made}), ContainsSubstring("was not created for this pod"));
  made.terminating = true;
  CHECK_THAT(then(Set<ClaimInfo>{made}), ContainsSubstring("is being deleted"));
  made.terminating = false;
  made.owner_uid = Name("p");
  CHECK_THAT(then(Set<ClaimInfo>{made}), ContainsSubstring("cannot list deviceclasses"));
  CHECK_THAT(then(Replace<DeviceClassInfo>{}), ContainsSubstring("does not exist"));
  CHECK(then(Set<DeviceClassInfo>{device_class("gpu", "")}).empty());
  CHECK(world.node_of("p") == "a");
}

TEST_CASE_METHOD(Site, "a device is free only once neither a pod nor the watch holds it") {
  set(slice("a", gpus("0")), claim("c1"), claim("c2"),
      claim("watch", exactly("r", 1, ",'adminAccess':true")));
  add(user("p1", "c1"), user("p2", "c2"), user("monitor", "watch"));
  CHECK(result("p1") == "a: r=d0");
  CHECK(result("monitor") == "a: r=d0");
  CHECK(gpus_used("default") == 1);
  set(allocated("c1", "a", {"p1"}));
  remove("p1");
  CHECK_THAT(result("p2"), ContainsSubstring("cannot allocate"));
  set(claim("c1"));
  CHECK(result("p2") == "a: r=d0");
}

TEST_CASE_METHOD(Site, "a gang that falls short leaves its devices free") {
  set(slice("a", gpus("0")), claim("c1"), claim("c2"), claim("c3"));
  add(user("g-1", "c1").gang("g", 2), user("g-2", "c2").gang("g", 2));
  CHECK_THAT(result("g-1"), ContainsSubstring("1 of 2 members fit"));
  CHECK(gpus_used("default") == 0);
  add(user("lone", "c3"));
  CHECK(result("lone") == "a: r=d0");
  set(slice("b", gpus("00")));
  CHECK(result("g-1") == "b: r=d0");
  CHECK(result("g-2") == "b: r=d1");
}

TEST_CASE_METHOD(Site, "members that share a claim share its devices, on a node with room for all") {
  set(slice("a", gpus("00")), slice("b", gpus("00")), claim("c"));
  add(pod("filler", "cpu=20").on("a"), user("g", "c", "cpu=8").gang("g", 3).times(3));
  for (const char* member : {"g-0", "g-1", "g-2"}) CHECK(result(member) == "b: r=d0");
  CHECK(gpus_used("default") == 1);
  add(user("late", "c", "cpu=10"));
  CHECK_THAT(result("late"), ContainsSubstring("1 resourceclaim not available on the node"));
}

TEST_CASE_METHOD(Site, "a claim takes only so many pods") {
  std::vector<std::string> others;
  for (int i = 1; i < kMaxPodsPerClaim; ++i) others.push_back(std::to_string(i));
  set(allocated("c", "b", others));
  add(user("last", "c"), user("extra", "c"));
  CHECK(result("last") == "b: r=d0");
  CHECK_THAT(result("extra"), ContainsSubstring("in use by 256 pods"));
  others.pop_back();
  set(allocated("c", "b", others));
  CHECK(result("extra") == "b: r=d0");
}

TEST_CASE("GPUs from claims never take a queue past its limit") {
  Config config;
  config.queues = {queue("default", "gpu=2", "gpu=2")};
  Site site(config);
  SECTION("a count is known before any device is") {
    site.set(claim("c", exactly("r", 3)));
    site.add(user("p", "c"));
    CHECK_THAT(site.result("p"), ContainsSubstring("WaitingForQueue: 3 more nvidia.com/gpu"));
  }
  SECTION("`All` is known only on a node") {
    site.set(slice("a", gpus("000")), claim("c", exactly("r", 0, kAll)));
    site.add(user("p", "c"));
    CHECK_THAT(site.result("p"), ContainsSubstring("past its limit of 2"));
    CHECK(site.gpus_used("default") == 0);
  }
  SECTION("a shared claim counts once, through a new configuration, until its last pod goes") {
    site.set(slice("a", gpus("000")), claim("c", exactly("r", 2)), claim("next"));
    site.add(user("g", "c").gang("g", 2).with([](PodInfo& p) { p.preemptible = false; }).times(2));
    site.run();
    site.add(user("third", "c"), user("p", "next"));
    CHECK(site.result("third") == "a: r=d0 r=d1");
    site.configure(config);
    for (const char* pod : {"g-0", "g-1", "third"}) {
      CHECK_THAT(site.result("p"), ContainsSubstring("limit"));
      CHECK(site.gpus_used("default") == 2);
      site.remove(pod);
    }
    CHECK(site.result("p") == "a: r=d0");
  }
  SECTION("a running pod's claim counts, whichever arrives first") {
    site.add(user("running", "c").on("a"));
    site.set(allocated("c", "a", {"running"}));
    CHECK(site.gpus_used("default") == 1);
    site.engine.apply(Replace<ClaimInfo>{});
    CHECK(site.gpus_used("default") == 0);
  }
}

TEST_CASE("a waiting pod gives back what its claim holds for it") {
  const struct {
    const char* name;
    ClaimInfo claim;
    int minimum;
    bool released;
  } rows[] = {
      {"reserved for it", allocated("c", "a", {"p"}), 2, true},
      {"unallocated", claim("c"), 2, false},
      {"allocated ahead", allocated("c", "a"), 2, false},
      {"allocated on no node", allocated("c", "gone"), 1, true},
      {"in another pod's use", allocated("c", "gone", {"other"}), 1, false},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    Site site;
    site.set(row.claim);
    site.add(user("p", "c").gang("g", row.minimum));
    CHECK(site.engine.run(site.now).claim_releases.size() == (row.released ? 1 : 0));
  }
}

TEST_CASE_METHOD(Site, "a gang with a reserved claim is half-bound") {
  set(allocated("c", "b", {"p"}));
  add(user("p", "c"));
  CHECK(engine.run(now).starts.at(0).repair);
}

}  // namespace muster::testing::devices
