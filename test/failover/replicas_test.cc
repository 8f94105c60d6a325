// Two replicas under load, and two processes that serve different shards.

#include <algorithm>
#include <csignal>
#include <format>
#include <map>
#include <thread>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

constexpr int kStreamNodes = 5;
constexpr int kStreamGpus = 13;  // On each node, so that gangs span nodes and one GPU is left over.
constexpr int kStreamGangs = 20;
constexpr int kStreamMembers = 4;
constexpr int kStreamBound = kStreamNodes * kStreamGpus / kStreamMembers * kStreamMembers;

std::string in_pool(std::string_view pool) {
  return std::format(R"({{"spec": {{"nodeSelector": {{"pool": "{}"}}}}}})", pool);
}

// Three pools of nodes. In `line`, gangs wait for one node that takes one of them at a time. In `held`, a
// gang holds room that a small pod would fit. In `stream`, more gangs arrive than fit. All of it is within
// the queues' quotas, so nothing may be evicted.
struct Loaded : Scenario {
  Loaded() {
    configure(document("SchedulerConfig", "muster", "reserveAfter: 0s, maxReservations: 64") +
              document("Queue", "vision", "quota: {nvidia.com/gpu: 16}") +
              document("Queue", "speech", "quota: {nvidia.com/gpu: 16}") +
              document("Queue", "stream", "quota: {nvidia.com/gpu: 100}"));
    api.create(node({.name = "line", .gpus = 4, .labels = {{"pool", "line"}}}));
    api.create(node({.name = "held", .gpus = 4, .labels = {{"pool", "held"}}}));
    api.create_all(
        nodes(kStreamNodes, {.name = "stream", .gpus = kStreamGpus, .labels = {{"pool", "stream"}}}));
    api.create_all(gang(2, {.name = "line-running", .gpus = 2, .queue = "vision", .node = "line"}));
    api.create(pod({.name = "held-running", .gpus = 2, .queue = "vision", .node = "held"}));
  }

  Scheduler& start_replica() {
    return start({.flags = {"--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=5s",
                            "--leader-elect-retry-period=500ms"},
                  .leader_elect = true});
  }

  // Names run against age, and ages are kept in whole seconds.
  void form_the_line() {
    api.create_all(gang(2, {.name = "held-large", .gpus = 2, .queue = "speech", .extra = in_pool("held")}));
    for (const auto& [name, queue] :
         {std::pair("line-z", "vision"), {"line-y", "speech"}, {"line-b", "speech"}, {"line-a", "vision"}}) {
      if (std::string_view(name) < "line-y") std::this_thread::sleep_for(std::chrono::seconds(1));
      api.create_all(gang(2, {.name = name, .gpus = 2, .queue = queue, .extra = in_pool("line")}));
      expect({{.pods = name, .waiting = 2, .reason = "Unschedulable"}});
    }
    api.create(pod({.name = "held-small", .gpus = 1, .queue = "speech", .extra = in_pool("held")}));
    expect(room_is_held);
  }

  void stream(int first, int end) {
    std::vector<Json> members;
    for (int index = first; index < end; ++index) {
      members.append_range(gang(kStreamMembers, {.name = std::format("stream-{:02}", index),
                                                 .gpus = 1,
                                                 .queue = "stream",
                                                 .extra = in_pool("stream")}));
    }
    api.create_all(members);
  }

  // No pod of the stream ever leaves, so a node that was overcommitted at any time still is.
  void check_the_stream() {
    expect(
        {{.pods = "stream", .bound = kStreamBound, .waiting = kStreamGangs * kStreamMembers - kStreamBound}});
    std::map<std::string, int> by_gang;
    std::map<std::string, int> by_node;
    for (const PodState& member : find_pods(api, "stream").all) {
      if (member.node.empty()) continue;
      ++by_gang[member.gang];
      ++by_node[member.node];
    }
    for (const auto& [name, bound] : by_gang) CHECK(bound == kStreamMembers);
    for (const auto& [name, bound] : by_node) CHECK(bound <= kStreamGpus);
  }

  // Ends each gang as soon as it runs, and returns them in the order in which they started.
  std::vector<std::string> work_off_the_line() {
    std::vector<std::string> order;
    expect({{.pods = "line-running", .bound = 2}, {.pods = "line", .bound = 2, .waiting = 8}});
    std::string running = "line-running";
    for (int waiting = 6; waiting >= 0; waiting -= 2) {
      for (const char* member : {"-0", "-1"}) api.remove_now(pod_path(running + member));
      expect({{.pods = "line", .bound = 2, .waiting = waiting}});
      const std::vector<PodState> line = find_pods(api, "line").all;
      running = order.emplace_back(std::ranges::find(line, "line", &PodState::node)->gang);
      CHECK(find_pods(api, running).bound() == 2);
    }
    return order;
  }

  const std::vector<Expectation> room_is_held = {
      {.pods = "held-running", .bound = 1},
      {.pods = "held-large", .waiting = 2, .says = {"reserved for it"}},
      {.pods = "held-small", .waiting = 1, .says = {"reserved"}}};
};

// With a signal of 0 the leader stays.
std::vector<std::string> order_of_starts(int signal) {
  Loaded test;
  Process& leader = test.start_replica().process();
  test.await("a leader", [&] { return leader.log().contains("Became the leader"); });
  Process& standby = test.start_replica().process();
  test.form_the_line();

  test.stream(0, kStreamGangs / 2);
  leader.signal(signal);
  test.stream(kStreamGangs / 2, kStreamGangs);
  if (signal != 0) {
    CHECK(leader.wait() == (signal == SIGTERM ? 0 : 128 + signal));
    test.await("the standby to schedule", [&] { return standby.log().contains("Scheduling, with"); });
  }
  CHECK(standby.log().contains("Became the leader") == (signal != 0));

  test.check_the_stream();
  test.expect(test.room_is_held);
  std::vector<std::string> order = test.work_off_the_line();
  test.api.remove_now(pod_path("held-running"));
  test.expect({{.pods = "held-large", .bound = 2}, {.pods = "held-small", .waiting = 1}});
  return order;
}

TEST_CASE("a standby takes over under load, evicts nothing, and keeps the line as it was") {
  const std::vector<std::string> undisturbed = order_of_starts(0);
  const auto place_of = [&](const char* name) {
    return std::ranges::find(undisturbed, name) - undisturbed.begin();
  };
  CHECK(place_of("line-z") < place_of("line-a"));
  CHECK(place_of("line-y") < place_of("line-b"));
  for (const int signal : {SIGTERM, SIGKILL}) {
    CAPTURE(signal);
    CHECK(order_of_starts(signal) == undisturbed);
  }
}

TEST_CASE_METHOD(Scenario, "processes with different shards lead side by side, and outlive each other") {
  std::string shards;
  for (const std::string site : {"north", "south", "west"}) {
    shards +=
        document("SchedulingShard", site, std::format("nodeSelector: {{matchLabels: {{site: {}}}}}", site));
    api.create_all(nodes(2, {.name = site, .gpus = 2, .labels = {{"site", site}}}));
  }
  configure(shards);
  const auto add_gang = [&](const std::string& site, const std::string& suffix) {
    api.create_all(gang(2, {.name = site + suffix, .gpus = 1, .labels = {{"muster.scheduler/shard", site}}}));
  };
  Process& first = start({.flags = {"--shard=west,north"}, .leader_elect = true}).process();
  Process& second = start({.flags = {"--shard=south"}, .leader_elect = true}).process();
  for (const char* site : {"north", "south", "west"}) add_gang(site, "-early");
  sentinel_shard = "south";
  expect({{.pods = "north", .bound = 2, .on = "north"},
          {.pods = "south", .bound = 2, .on = "south"},
          {.pods = "west", .bound = 2, .on = "west"}});
  const auto holder_of = [&](const std::string& lease) {
    const Json found = api.get("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/" + lease);
    return found["spec"]["holderIdentity"].as_string();
  };
  CHECK(first.log().contains("as " + holder_of("muster-north-west")));
  CHECK(second.log().contains("as " + holder_of("muster-south")));

  first.signal(SIGTERM);
  CHECK(first.wait() == 0);
  for (const char* site : {"north", "south"}) add_gang(site, "-late");
  expect(
      {{.pods = "south", .bound = 4, .on = "south"}, {.pods = "north-late", .waiting = 2, .says = {"^$"}}});
}

}  // namespace
}  // namespace muster::launcher
