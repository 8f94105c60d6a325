// Intel's cards on a real API server.

#include <format>

#include <absl/time/clock.h>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

using Texts = std::map<std::string, std::string>;

struct IntelScenario : Scenario {
  IntelScenario() { configure(document("SchedulerConfig", "muster", "intelGpus: true")); }

  // Each card has 1,000 millicores, 8 GB and 2 tiles, and takes 10 containers.
  void add_node(int cards, Texts labels) {
    api.create(node({.name = "flex",
                     .labels = std::move(labels),
                     .extra = std::format(R"({{"status": {{"allocatable": {{"gpu.intel.com/i915": {},
                         "gpu.intel.com/millicores": {}, "gpu.intel.com/memory.max": "{}G", "gpu.intel.com/tiles": {}}}}}}})",
                                          10 * cards, 1000 * cards, 8 * cards, 2 * cards)}));
  }

  // The containers are named c0, c1 and so on.
  static Json asking(const std::string& name, const std::vector<Texts>& containers, Texts annotations = {}) {
    Json object = pod({.name = name, .annotations = std::move(annotations)});
    Json::Array specs;
    for (const Texts& requests : containers) {
      Json spec = Json::Object{{"name", std::format("c{}", specs.size())}, {"image", "app"}};
      for (const auto& [resource, amount] : requests)
        spec["resources"]["limits"]["gpu.intel.com/" + resource] = amount;
      specs.push_back(spec);
    }
    object["spec"]["containers"] = specs;
    return object;
  }
  static Texts millicores(int amount) { return {{"i915", "1"}, {"millicores", std::to_string(amount)}}; }

  // Its cards, and its tiles or `none`.
  std::string given_to(const std::string& name) {
    await(name + " to be bound", [&] { return find_pods(api, name).bound() == 1; });
    const Json annotations = api.get(pod_path(name))["metadata"]["annotations"];
    const Json& tiles = annotations["gas-container-tiles"];
    return annotations["gas-container-cards"].as_string() + " " +
           (tiles.is_null() ? "none" : tiles.as_string());
  }
  std::string place(const Json& object) {
    return given_to(api.create(object)["metadata"]["name"].as_string());
  }
};

TEST_CASE_METHOD(IntelScenario, "cards are filled to their limit and no further, across a restart") {
  add_node(2, {{"gpu.intel.com/gpu-numbers", "0.1"}});
  start();
  const int64_t began = absl::ToUnixNanos(absl::Now());
  CHECK(place(asking("first", {millicores(700)})) == "card0 none");
  CHECK(place(asking("second", {millicores(700)})) == "card1 none");
  const std::string stamp = api.get(pod_path("first"))["metadata"]["annotations"]["gas-ts"].as_string();
  CHECK_THAT(stamp, Catch::Matchers::Matches("[0-9]{19}"));
  CHECK((began < std::stoll(stamp) && std::stoll(stamp) < absl::ToUnixNanos(absl::Now())));

  // The node has 600 left, and no card has.
  kill_all();
  api.create(asking("large", {millicores(301)}));
  for (int i = 0; i < 7; ++i) api.create(asking(std::format("small-{}", i), {millicores(100)}));
  start();
  expect({{.pods = "large", .waiting = 1, .reason = "Unschedulable"},
          {.pods = "small", .bound = 6, .waiting = 1}});
  std::map<std::string, int> small_by_card;
  for (const PodState& small : find_pods(api, "small").all) {
    if (small.node.empty()) continue;
    ++small_by_card[given_to(small.name)];
  }
  CHECK(small_by_card == std::map<std::string, int>{{"card0 none", 3}, {"card1 none", 3}});

  api.remove_now(pod_path("second"));
  CHECK(given_to("large") == "card1 none");
  expect({{.pods = "small", .bound = 7}});
}

TEST_CASE_METHOD(IntelScenario,
                 "the annotations have a field for each container, and tiles are never given twice") {
  add_node(3, {{"gpu.intel.com/gpu-numbers", "0.1"}, {"gpu.intel.com/gpu-numbers2", "Z.2"}});
  start();
  CHECK(place(asking(
            "wide",
            {{{"i915", "2"}, {"tiles", "2"}, {"memory.max", "10G"}}, {}, {{"i915", "1"}, {"tiles", "2"}}})) ==
        "card0,card1||card2 card0:gt0,card1:gt0||card2:gt0+gt1");
  kill_all();
  start();
  CHECK(place(asking("forged", {{{"i915", "1"}}},
                     {{"gas-container-cards", "card9"}, {"gas-container-tiles", "card2:gt0"}})) == "card0 ");
  CHECK(place(asking("memory", {{}, {{"i915", "1"}, {"memory.max", "3001M"}}})) == "|card2 |");
  CHECK(place(asking("tile", {{{"i915", "2"}, {"tiles", "2"}}})) == "card0,card1 card0:gt1,card1:gt1");
  api.create(asking("late", {{{"i915", "1"}, {"tiles", "1"}}}));
  expect({{.pods = "late", .waiting = 1}});
}

TEST_CASE_METHOD(IntelScenario, "a pod's annotations and a node's labels choose among the cards") {
  const std::string policy = "telemetry.aware.scheduling.heat/";
  add_node(6, {{"gpu.intel.com/cards", "card0.card1.card2.card3.card4.card5"},
               {"gpu.intel.com/pci-groups", "0.1_2.3"},
               {policy + "gas-disable-card1", "PCI_GROUP"},
               {policy + "gas-disable-card2", "true"},
               {policy + "gas-prefer-gpu", "card5"},
               {policy + "gas-tile-disable-card3_gt0", "true"},
               {policy + "gas-tile-preferred-card4", "gt1"}});
  start();
  const Texts one_tile = {{"i915", "1"}, {"tiles", "1"}};
  CHECK(place(asking("preferred", {millicores(500)})) == "card5 none");
  CHECK(place(asking("denying", {one_tile}, {{"gas-deny", "card5"}})) == "card3 card3:gt1");
  CHECK(place(asking("allowing", {one_tile}, {{"gas-allow", "card0, card4"}})) == "card4 card4:gt1");
  CHECK(place(asking("together", {millicores(300), millicores(100), millicores(300)},
                     {{"gas-same-gpu", "c0,c2"}})) == "card3|card5|card3 ||");

  api.create(asking("disabled", {millicores(1)}, {{"gas-allow", "card0"}}));
  expect({{.pods = "disabled", .waiting = 1, .says = {"enabled, allowed and large enough"}}});
  Json patch;
  patch["metadata"]["labels"][policy + "gas-disable-card1"] = nullptr;
  api.patch(node_path("flex"), patch);
  CHECK(given_to("disabled") == "card0 none");
}

TEST_CASE_METHOD(IntelScenario,
                 "a pod on an unknown card counts on all, and a victim is taken from one card") {
  add_priority_class("urgent", 100);
  add_node(2, {{"gpu.intel.com/gpu-numbers", "0.1"}});
  Json unknown = asking("unknown", {millicores(300)});
  unknown["spec"]["nodeName"] = "flex";
  unknown["spec"]["priorityClassName"] = "urgent";
  api.create(unknown);
  start();
  CHECK(place(asking("low-a", {millicores(400)})) == "card0 none");
  CHECK(place(asking("low-b", {millicores(400)})) == "card1 none");
  Json urgent = asking("urgent", {millicores(700)}, {{"gas-deny", "card1"}});
  urgent["spec"]["priorityClassName"] = "urgent";
  CHECK(place(urgent) == "card0 none");
  expect({{.pods = "low", .bound = 1}, {.pods = "low-b", .bound = 1}});
}

TEST_CASE_METHOD(IntelScenario,
                 "what muster does not implement parks the pod, as any share does while it is off") {
  add_node(2, {{"gpu.intel.com/gpu-numbers", "0.1"}});
  const std::vector<std::pair<Json, std::string>> rows = {
      {asking("link", {millicores(1)}, {{"gas-allocate-xelink", "true"}}),
       "gas-allocate-xelink is not supported"},
      {asking("numa", {millicores(1)}, {{"gas-allocate-single-numa", "true"}}),
       "single-numa is not supported"},
      {asking("novel", {{{"i915", "1"}, {"engines", "1"}}}), "gpu.intel.com/engines is not supported"},
      {asking("cardless", {{{"millicores", "1"}}}), "add gpu.intel.com/i915"},
      {asking("odd", {{{"i915", "2"}, {"tiles", "3"}}}), "divide evenly"},
      {asking("alone", {millicores(1)}, {{"gas-same-gpu", "c0"}}), "two or more containers"},
      {asking("stranger", {millicores(1), {}}, {{"gas-same-gpu", "c0,c1"}}), "exactly one Intel GPU"},
      {asking("typo", {millicores(1)}, {{"gas-deny", "0;1"}}), "such as card0,card2"}};
  std::vector<Expectation> parked;
  parked.reserve(std::size(rows));
  for (const auto& [object, says] : rows)
    parked.push_back({.pods = api.create(object)["metadata"]["name"].as_string(),
                      .waiting = 1,
                      .reason = "InvalidRequest",
                      .says = {says}});
  start();
  expect(parked);

  configure("");
  expect({{.pods = "link", .waiting = 1, .says = {"set intelGpus: true"}}});
  CHECK(place(asking("whole", {{{"i915", "1"}}})) == " none");
}

}  // namespace
}  // namespace muster::launcher
