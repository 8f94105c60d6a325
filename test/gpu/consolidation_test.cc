// Moving pods so that a gang fits.

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/engine/world.h"

namespace muster::testing {
namespace {

const Config kConsolidating{.gpu_sharing = {.mode = GpuSharingPolicy::Mode::kNumbersOnly},
                            .consolidate = true};

PodBuilder movable(std::string_view name, std::string_view requests) {
  return pod(name, requests).owned_by(name).label(absl::StrCat("app=", name));
}

// Four GPUs are free on `a` and on `b`, each of 8. `b` has the fewest pods.
void scatter(World& world, const PodInfo& on_b) {
  world.add(node("a", "gpu=8"), node("b", "gpu=8"), movable("small", "gpu=2").on("a").pinned().times(2), on_b,
            pod("large", "gpu=8"));
}

std::vector<std::string> moved(const World& world) {
  return {std::from_range, world.evicted | std::views::keys};
}

TEST_CASE("the fewest pods move, and the room is held for their replacements") {
  World world(kConsolidating);
  world.add(node("a", "gpu=8"), node("b", "gpu=8"), movable("small", "gpu=2").on("a").times(2),
            movable("mid", "gpu=4").on("b"), pod("large", "gpu=8"));
  CHECK(world.run().empty());
  CHECK(moved(world) == std::vector<std::string>{"mid"});
  CHECK(world.evicted["mid"] ==
        "Moved from node b for pod default/large. Its replacement has room on node a.");

  world.add(pod("rival", "gpu=4"));
  world.finish_evictions();
  CHECK(world.run() == std::vector<std::string>{"large"});
  world.add(pod("mid-again", "gpu=4").owned_by("mid"));
  CHECK(world.run() == std::vector<std::string>{"mid-again"});
  CHECK(moved(world).size() == 1);
}

TEST_CASE("an older pod does not take the room of a replacement that comes as the moved pod goes") {
  World world(kConsolidating);
  scatter(world, movable("mid", "gpu=4").on("b"));
  world.add(pod("rival", "gpu=4"));
  world.run();
  world.finish_evictions();
  world.add(pod("mid-again", "gpu=4").owned_by("mid"));
  world.run();
  CHECK(world.bound("mid-again") == 1);
  CHECK(world.bound("large") == 1);
}

TEST_CASE("a pod moves for a gang's smaller member, unless its affinity ties it to its node") {
  for (const bool tied : {false, true}) {
    World world(kConsolidating);
    PodBuilder web = movable("web", "cpu=2").on("c");
    if (tied) web.near("app=db", "kubernetes.io/hostname");
    world.add(node("g", "gpu=8,cpu=1"), node("c", "cpu=4"), node("d", "cpu=2"), web,
              pod("db").label("app=db").on("c"), pod("worker", "gpu=8").gang("g", 2),
              pod("launcher", "cpu=4").gang("g", 2));
    world.run();
    CHECK(moved(world).size() == (tied ? 0 : 1));
  }
}

TEST_CASE("room that no replacement comes for is given up") {
  World world(kConsolidating);
  scatter(world, movable("mid", "gpu=4").on("b"));
  world.run();
  world.finish_evictions();
  world.add(pod("rival", "gpu=4"));
  world.wait(absl::Seconds(59));
  CHECK(world.bound("rival") == 0);
  world.wait(absl::Seconds(2));
  CHECK(world.bound("rival") == 1);
}

TEST_CASE("a refused eviction gives both rooms back") {
  World world(kConsolidating);
  scatter(world, movable("mid", "gpu=4").on("b"));
  world.refused.insert("mid");
  world.run();
  world.add(pod("rival", "gpu=4").times(2));
  CHECK(world.run().size() == 2);
}

TEST_CASE("a pod stays unless it may move and has somewhere to go") {
  const PodBuilder mid = movable("mid", "gpu=4").on("b");
  const std::vector<PodInfo> staying = {
      PodBuilder(mid).pinned(),       PodBuilder(mid).rank(1),
      PodBuilder(mid).owned_by(""),   PodBuilder(mid).foreign(),
      PodBuilder(mid).gang("g", 1),   PodBuilder(mid).select("kubernetes.io/hostname=b"),
      movable("mid", "gpu=5").on("b")};
  for (const PodInfo& one : staying) {
    World world(kConsolidating);
    scatter(world, one);
    world.wait(absl::Minutes(1));
    CHECK(moved(world).empty());
  }
  World by_default;
  scatter(by_default, mid);
  by_default.run();
  CHECK(moved(by_default).empty());
}

TEST_CASE("pods that have room one by one but not together stay") {
  World world(kConsolidating);
  world.add(node("a", "gpu=8"), node("b", "gpu=8"), pod("fixed", "gpu=5").on("a"),
            movable("two", "gpu=2").on("b").times(2), pod("large", "gpu=8"));
  world.wait(absl::Minutes(1));
  CHECK(moved(world).empty());
}

TEST_CASE("a move waits for its disruption budget") {
  World world(kConsolidating);
  auto allow = [&](int evictions) {
    world.engine.apply(
        BudgetChange(Set<BudgetInfo>{{Name("default"), Name("b"), selector("app=two"), evictions}}));
    world.wait(absl::Seconds(11));
  };
  world.add(node("a", "gpu=8"), node("b", "gpu=8"), pod("fixed", "gpu=4").on("a"),
            movable("two", "gpu=2").on("b").times(2), pod("large", "gpu=8"));
  allow(1);
  CHECK(moved(world).empty());
  allow(2);
  CHECK(moved(world).size() == 2);
}

TEST_CASE("a sharer moves to another device of its node, to free a whole one") {
  World world(kConsolidating);
  world.add(node("a", "gpu=2"), movable("x", "").share("0.2").on("a").on_gpu(0).times(2),
            movable("y", "").share("0.5").on("a").on_gpu(1), pod("whole", "gpu=1"));
  world.run();
  CHECK(moved(world) == std::vector<std::string>{"y"});
  world.finish_evictions();
  world.add(pod("y-again").share("0.5").owned_by("y"));
  CHECK(world.run().size() == 2);
}

}  // namespace
}  // namespace muster::testing
