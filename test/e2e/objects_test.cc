// Queues, shards and settings as cluster objects, on a real API server.

#include <format>

#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr const char* kOwnApi = "/apis/muster.scheduler/v1/";

Json own_object(std::string_view kind, std::string_view name, std::string_view spec) {
  return parse_json(std::format(
      R"({{"apiVersion": "muster.scheduler/v1", "kind": "{}", "metadata": {{"name": "{}"}}, "spec": {{{}}}}})",
      kind, name, spec));
}

struct WithCrds : Scenario {
  WithCrds() {
    static const bool installed = [&] {
      kubectl({"apply", "--server-side", "-f",
               folder.write("crds.yaml", folder.run({muster_program(), "crds"}))});
      kubectl({"wait", "--for=condition=Established", "crd/queues.muster.scheduler",
               "crd/schedulingshards.muster.scheduler", "crd/schedulerconfigs.muster.scheduler"});
      return true;
    }();
    REQUIRE(installed);
  }
  WithCrds(const WithCrds&) = delete;
  // The other scenarios share the cluster.
  ~WithCrds() {
    kill_all();
    for (const char* plural : {"queues", "schedulingshards", "schedulerconfigs"})
      api.send({.method = "DELETE", .path = std::string(kOwnApi) + plural}).IgnoreError();
  }

  std::string kubectl(const Command& arguments) {
    Command command = {tool("kubectl"), "--kubeconfig=" + cluster.kubeconfig().string(),
                       "--cache-dir=" + folder.path().string()};
    command.append_range(arguments);
    return folder.run(command);
  }

  void change(const std::string& path, std::string_view spec) {
    api.patch(kOwnApi + path, parse_json(std::format(R"({{"spec": {{{}}}}})", spec)));
  }

  // Once it is of the latest spec, and has `part` in its JSON.
  Json status_of(const std::string& path, std::string_view part = "") {
    Json status;
    await(std::format("a status of {} with {}", path, part), [&] {
      const Json object = api.get(kOwnApi + path);
      status = object["status"];
      return status["observedGeneration"] == object["metadata"]["generation"] && status.dump().contains(part);
    });
    return status;
  }

  std::string refusal_of(const std::string& path) {
    const Json condition = status_of(path, R"("status":"False")")["conditions"].items().at(0);
    return condition["message"].as_string();
  }
};

}  // namespace

TEST_CASE_METHOD(WithCrds, "the API server and the file reader accept and refuse the same specs") {
  const struct {
    const char* kind;
    const char* spec;
    bool valid;
    const char* name = "x";
  } rows[] = {
      {"Queue", R"("quota": {"nvidia.com/gpu": 8, "cpu": "500m"}, "limit": {"memory": "1.5Ti"}, "weight": 0.5,
         "priority": -3, "shards": {"default": {"weight": 2}}, "gpuModels": {"H100": {"limit": {"pods": "1e3"}}},
         "namespaces": ["a"], "paused": true, "reclaimable": false, "minRuntime": "0", "userLabel": "a.io/user",
         "defaultMaxRuntime": "1d12h", "maxRuntimeLimit": "7d")",
       true},
      {"Queue", R"("limits": {"cpu": 1})", false},
      {"Queue", R"("quota": {"gpu": 8})", false},
      {"Queue", R"("quota": {"requests.nvidia.com/gpu": 8})", false},
      {"Queue", R"("limit": {"cpu": -1})", false},
      {"Queue", R"("gpuModels": {"H100": {"limit": {"memory": "8GB"}}})", false},
      {"Queue", R"("weight": -1)", false},
      {"Queue", R"("parent": "x")", false},
      {"Queue", R"("namespaces": [])", false},
      {"Queue", R"("namespaces": ["Team"])", false},
      {"Queue", R"("minRuntime": "10")", false},
      {"Queue", R"("maxRuntimeLimit": "0s")", false},
      {"Queue", "", false, "a-name-that-is-longer-than-the-63-characters-that-a-label-can-hold"},
      {"SchedulingShard", R"("plugins": {"GpuPacking": {"weight": 9, "strategy": "Spread"}}, "nodeSelector":
         {"matchLabels": {"pool": ""}, "matchExpressions": [{"key": "a.io/b", "operator": "Exists"}]})",
       true},
      {"SchedulingShard", R"("nodeSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]})", false},
      {"SchedulingShard", R"("nodeSelector": {"matchLabels": {"pool": "a b"}})", false},
      {"SchedulingShard", R"("plugins": {"FairShare": {"enabled": false}})", false},
      {"SchedulingShard", R"("nodeSelector": {})", false, "default"},
      {"SchedulerConfig",
       R"("plugins": {"GpuSharing": null, "ImageLocality": {"enabled": false}}, "evict": "all",
         "reserveAfter": "never", "maxReservations": 64, "reclaimDelay": "0s", "usageHalfLife": "1.5h")",
       true},
      {"SchedulerConfig", R"("plugins": {"GpuPackin": {}})", false},
      {"SchedulerConfig", R"("plugins": {"NodePorts": {"enabled": false}})", false},
      {"SchedulerConfig", R"("plugins": {"NodePorts": {"weight": 1}})", false},
      {"SchedulerConfig", R"("plugins": {"GpuPacking": {"strategy": "binpack"}})", false},
      {"SchedulerConfig", R"("maxReservations": 0)", false},
      {"SchedulerConfig", R"("evict": "some")", false},
  };
  for (const auto& row : rows) {
    INFO(row.kind << " " << row.spec);
    const Json object = own_object(row.kind, row.name, row.spec);
    const std::string path = api.path_of(object);
    const kube::Response reply =
        api.send({.method = "POST",
                  .path = path.substr(0, path.rfind('/')) + "?dryRun=All&fieldValidation=Strict",
                  .body = object.dump()})
            .value();
    INFO(reply.body);
    CHECK(reply.ok() == row.valid);
    Process check({muster_program(), "config", "check", folder.write("one.json", object.dump())},
                  folder.path() / "log");
    CHECK((check.wait() == 0) == row.valid);
  }
}

TEST_CASE_METHOD(WithCrds,
                 "a Queue object wins over the file, and its status shows its use, share and waiting work") {
  configure(document("Queue", "team", "limit: {nvidia.com/gpu: 1}"));
  api.create(node({.name = "n", .gpus = 8}));
  api.create_all(pods(4, {.name = "job", .gpus = 1, .queue = "team"}));
  api.create(
      own_object("Queue", "team", R"("quota": {"nvidia.com/gpu": 2}, "limit": {"nvidia.com/gpu": 0})"));
  start();
  expect({{.pods = "job", .waiting = 4, .says = {"limit of 0"}}});
  status_of("queues/team", R"("waiting":{"nvidia.com/gpu":"4")");

  change("queues/team", R"("limit": {"nvidia.com/gpu": 3})");
  expect({{.pods = "job", .bound = 3, .waiting = 1}});
  const Json status = status_of("queues/team", R"("runningPods":3)");
  CHECK(status["gpus"].dump() == R"({"quota":2,"share":3,"used":3,"waiting":1})");
  CHECK(status["waitingGangs"] == 1);
  CHECK_THAT(kubectl({"get", "mq", "--no-headers"}),
             Catch::Matchers::Matches(R"(team +2 +3 +3 +1 +1 +True .*\n)"));

  change("queues/team", R"("limit": null)");
  expect({{.pods = "job", .bound = 4}});
  status_of("queues/team", R"("waiting":{})");
  // With nothing new to say, a new leader writes nothing.
  const Json before = api.get(std::string(kOwnApi) + "queues/team");
  kill_all();
  api.create(own_object("Queue", "witness", ""));
  start();
  status_of("queues/witness");
  CHECK(api.get(std::string(kOwnApi) + "queues/team") == before);

  api.remove(std::string(kOwnApi) + "queues/team");
  // The pod comes by another watch, and must not overtake the removal.
  change("queues/witness", R"("weight": 2)");
  status_of("queues/witness");
  api.create(pod({.name = "late", .gpus = 1, .queue = "team"}));
  expect({{.pods = "job", .bound = 4}, {.pods = "late", .waiting = 1, .says = {"limit of 1"}}});
}

TEST_CASE_METHOD(WithCrds,
                 "a bad object stops only its own new pods and its children's, and its status says why") {
  api.create_all({node({.name = "plain", .gpus = 8}),
                  node({.name = "odd", .gpus = 8, .labels = {{"pool", "odd"}}}),
                  own_object("Queue", "good", ""), own_object("Queue", "orphan", R"("parent": "lab")"),
                  own_object("Queue", "half", R"("limit": {"nvidia.com/gpu": "0.5"})"),
                  own_object("Queue", "child", R"("parent": "half")"),
                  own_object("SchedulingShard", "odd", R"("nodeSelector": {"matchLabels": {"a b": "odd"}})"),
                  own_object("SchedulerConfig", "another", "")});
  for (const char* queue : {"good", "orphan", "half", "child"})
    api.create(pod({.name = queue, .gpus = 1, .queue = queue}));
  api.create(pod({.name = "sharded", .labels = {{"muster.scheduler/shard", "odd"}}}));
  const Scheduler& muster = start();
  expect({{.pods = "good", .bound = 1},
          {.pods = "orphan", .waiting = 1, .says = {"lab"}},
          {.pods = "half", .waiting = 1, .says = {"whole number"}},
          {.pods = "child", .waiting = 1, .says = {"half"}},
          {.pods = "sharded", .waiting = 1, .says = {"shard \"odd\" is invalid"}}});
  CHECK(refusal_of("queues/orphan") == R"(its parent "lab" is not declared)");
  CHECK(refusal_of("queues/half") == R"(spec.limit.nvidia.com/gpu: must be a whole number, not "0.5")");
  CHECK_THAT(refusal_of("queues/child"), ContainsSubstring("half"));
  CHECK_THAT(refusal_of("schedulingshards/odd"), ContainsSubstring("not a valid label key"));
  CHECK_THAT(muster.get("/metrics").body,
             ContainsSubstring(R"(muster_config_objects_refused{kind="Queue"} 3)"));

  api.create(own_object("Queue", "lab", ""));
  change("queues/half", R"("limit": {"nvidia.com/gpu": 2})");
  change("schedulingshards/odd", R"("nodeSelector": {"matchLabels": {"a b": null, "pool": "odd"}})");
  expect({{.pods = "orphan", .bound = 1},
          {.pods = "child", .bound = 1},
          {.pods = "sharded", .bound = 1, .on = "odd"}});
  status_of("queues/orphan", R"("status":"True")");
  CHECK(api.get(std::string(kOwnApi) + "schedulerconfigs/another")["status"].is_null());
}

TEST_CASE_METHOD(WithCrds,
                 "a SchedulerConfig object reloads live, and reclaim waits after a Queue object changes") {
  api.create_all({node({.name = "n", .gpus = 2}),
                  own_object("Queue", "a", R"("quota": {"nvidia.com/gpu": 2})"),
                  own_object("Queue", "b", R"("quota": {"nvidia.com/gpu": 0}, "weight": 0)"),
                  own_object("SchedulerConfig", "muster", R"("reclaimDelay": "1h")")});
  api.create_all(pods(2, {.name = "a", .gpus = 1, .queue = "a", .node = "n"}));
  api.create_all(pods(2, {.name = "b", .gpus = 1, .queue = "b"}));
  start();
  status_of("schedulerconfigs/muster", R"("status":"True")");
  change("queues/b", R"("quota": {"nvidia.com/gpu": 2})");
  change("queues/a", R"("quota": {"nvidia.com/gpu": 1})");
  status_of("queues/a");
  expect({{.pods = "a", .bound = 2}, {.pods = "b", .waiting = 2}});
  change("schedulerconfigs/muster", R"("reclaimDelay": "0s")");
  expect({{.pods = "a", .bound = 1}, {.pods = "b", .bound = 1, .waiting = 1}});
}

TEST_CASE_METHOD(WithCrds,
                 "a node that changes shard keeps its pods counted, and a shard's status names its owner") {
  api.create(node({.name = "n", .gpus = 4, .labels = {{"pool", "a"}}}));
  api.create_all(pods(3, {.name = "old", .gpus = 1}));
  start({.flags = {"--shard=default"}});
  start({.flags = {"--shard=a"}});
  expect({{.pods = "old", .bound = 3}});

  api.create(own_object("SchedulingShard", "a", R"("nodeSelector": {"matchLabels": {"pool": "a"}})"));
  const Json status = status_of("schedulingshards/a", R"("owner":"kube-system/muster-a")");
  CHECK(status["nodes"] == 1);
  CHECK(status["gpus"] == 4);
  sentinel_shard = "a";
  api.create_all(pods(2, {.name = "new", .gpus = 1, .labels = {{"muster.scheduler/shard", "a"}}}));
  expect({{.pods = "new", .bound = 1, .waiting = 1, .says = {"Insufficient nvidia.com/gpu"}}});
}

}  // namespace muster::launcher
