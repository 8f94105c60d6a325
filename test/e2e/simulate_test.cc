// `muster simulate` against the daemon, on the same objects.

#include <map>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

TEST_CASE_METHOD(Scenario, "simulate on a dump gives the placements that a fresh daemon makes") {
  add_priority_class("training", 100);
  api.create_all(nodes(4, {.name = "big", .gpus = 8}));
  api.create_all(nodes(3, {.name = "small", .gpus = 2, .labels = {{"pool", "small"}}}));
  api.create(pod({.name = "running", .gpus = 3, .node = "big-2"}));
  api.create_all(
      gang(3, {.name = "train", .gpus = 6, .extra = R"({"spec": {"priorityClassName": "training"}})"}));
  api.create_all(gang(2, {.name = "huge", .gpus = 9}));
  api.create_all(
      pods(3, {.name = "picky", .cpu = "20", .extra = R"({"spec": {"nodeSelector": {"pool": "small"}}})"}));
  api.create_all(pods(20, {.name = "lone", .gpus = 1, .cpu = "1"}));

  std::map<std::string, std::string> simulated;
  for (const std::string format : {"json", "yaml"}) {
    const std::string dump = folder.run({tool("kubectl"), "--kubeconfig", cluster.kubeconfig(), "--cache-dir",
                                         folder.path() / "cache", "get",
                                         "nodes,namespaces,pods,priorityclasses,pdb", "-A", "-o", format});
    // Notices go to stderr, which would be mixed with the JSON.
    const Json result =
        parse_json(folder.run({"/bin/sh", "-c", R"("$0" simulate -f "$1" --output=json 2>/dev/null)",
                               muster_program(), folder.write("dump", dump)}));
    std::map<std::string, std::string> nodes_by_pod;
    for (const char* list : {"placements", "waiting"}) {
      for (const Json& entry : result[list].items())
        nodes_by_pod[entry["pod"].as_string()] = entry["node"].as_string();
    }
    std::erase_if(nodes_by_pod, [](const auto& entry) { return !entry.first.starts_with("default/"); });
    if (simulated.empty()) simulated = nodes_by_pod;
    CHECK(nodes_by_pod == simulated);
  }

  start();
  expect({{.pods = "train", .bound = 3},
          {.pods = "huge", .waiting = 2},
          {.pods = "picky", .bound = 3},
          {.pods = "lone", .bound = 17, .waiting = 3}});
  std::map<std::string, std::string> bound;
  for (const PodState& state : find_pods(api).all) {
    if (state.name != "running") bound["default/" + state.name] = state.node;
  }
  CHECK(bound == simulated);
}

}  // namespace
}  // namespace muster::launcher
