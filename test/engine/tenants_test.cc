#include <catch2/catch_test_macros.hpp>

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

}  // namespace muster::testing
