// The real binary, started as kube-scheduler's manifests start it.

#include <format>

#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

using Catch::Matchers::ContainsSubstring;

std::string kube_config(std::string_view body) {
  return std::format("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n{}\n",
                     body);
}

TEST_CASE_METHOD(Scenario, "the config that kube-scheduler writes loads without a remark") {
  const std::filesystem::path written = folder.path() / "written.yaml";
  folder.run({tool("kube-scheduler"), "--kubeconfig=" + cluster.kubeconfig(kAdmin).string(),
              "--secure-port=0", "--write-config-to=" + written.string()});
  const std::string log = start({.config = written}).process().log();
  CHECK_THAT(log, ContainsSubstring("Serving schedulerName default-scheduler"));
  CHECK_THAT(log, !ContainsSubstring("ignored"));
}

TEST_CASE_METHOD(Scenario, "the Lease is named by a flag, the config or the profile") {
  const struct {
    const char* config;
    Command flags;
    const char* lease;
  } rows[] = {
      {"", {}, "kube-scheduler"},
      {"profiles: [{schedulerName: second}]", {}, "second"},
      {"profiles: [{schedulerName: kube-scheduler}]", {}, "muster-kube-scheduler"},
      {"", {"--scheduler-name=renamed"}, "renamed"},
      {"leaderElection: {resourceName: written}", {"--lock-object-name="}, "written"},
      {"leaderElection: {resourceName: unused, resourceNamespace: absent, leaderElect: false}",
       {"--lock-object-name=older", "--lock-object-namespace", "kube-system"},
       "older"},
  };
  for (const auto& row : rows) {
    configure(kube_config(row.config));
    start({.flags = row.flags, .leader_elect = true});
    const std::string path =
        std::format("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{}", row.lease);
    await(path, [&] { return api.send({.path = path}).value_or(kube::Response{}).ok(); });
    kill_all();
    CHECK_NOTHROW(api.remove(path));
  }
}

TEST_CASE_METHOD(Scenario, "a profile that arrives by reload spreads the pods of Services and ReplicaSets") {
  api.create(node({.name = "a", .labels = {{"rack", "a"}}}));
  api.create(node({.name = "b", .labels = {{"rack", "b"}}}));
  api.create(parse_json(R"({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "spread-web"},
      "spec": {"clusterIP": "None", "selector": {"app": "web"}}})"));
  const Json owner = api.create(
      parse_json(R"({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "spread-db"},
      "spec": {"replicas": 0, "selector": {"matchExpressions": [{"key": "app", "operator": "In", "values": ["db"]}]},
               "template": {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}}}})"));
  configure("");
  Scheduler& muster = start({.user = kKubeScheduler});
  api.create_all(pods(2, {.name = "before", .cpu = "1", .labels = {{"app", "web"}}}));
  expect({{.pods = "before", .bound = 2, .on = "a"}});

  configure(kube_config(R"(parallelism: 2
clientConnection: {kubeconfig: /overruled}
profiles:
- schedulerName: muster
  pluginConfig:
  - {name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}
  - name: PodTopologySpread
    args: {defaultingType: List, defaultConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]})"));
  await("the reload", [&] { return muster.process().log().contains(":3: parallelism: ignored"); });
  for (const std::string kind : {"services", "replicasets.apps"}) {
    await("the list of " + kind, [&] {
      return muster.get("/metrics")
          .body.contains(std::format(R"(code="200",resource="{}",verb="list")", kind));
    });
  }
  expect({{.pods = "before", .bound = 2}});
  api.create_all(pods(2, {.name = "web", .cpu = "1", .labels = {{"app", "web"}}}));
  api.create_all(
      pods(2, {.name = "db",
               .cpu = "1",
               .labels = {{"app", "db"}},
               .extra = R"({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet",
                              "name": "spread-db", "uid": "u", "controller": true}]}})"}));
  expect({{.pods = "web", .bound = 2, .on = "b"}, {.pods = "db", .bound = 2, .node_count = 2}});
  CHECK_THAT(muster.process().log(), !ContainsSubstring("needs a restart"));
  api.remove(api.path_of(owner));
  api.remove("/api/v1/namespaces/default/services/spread-web");
}

TEST_CASE_METHOD(Scenario, "a change to leaderElection is logged as needing a restart") {
  configure(kube_config("profiles: [{schedulerName: restarts}]"));
  Scheduler& muster = start({.leader_elect = true});
  configure(kube_config("profiles: [{schedulerName: restarts}]\nleaderElection: {leaseDuration: 1m}"));
  CHECK(eventually([&] { return muster.process().log().contains("needs a restart"); }));
}

TEST_CASE_METHOD(Scenario, "kube-scheduler's flags are taken, logged as ignored, or refused") {
  const std::string admin = cluster.kubeconfig(kAdmin).string();
  Scheduler& muster =
      start({.flags = {"--authentication-kubeconfig=" + admin, "--authorization-kubeconfig=" + admin,
                       "--authorization-always-allow-paths=/healthz,/metrics", "--profiling",
                       "--feature-gates=ContextualLogging=true,PodLevelResources=true",
                       "--leader-elect-resource-lock=leases", "--kube-api-qps", "100"}});
  CHECK(muster.get("/metrics", "").status == 200);
  for (const char* flag : {"--profiling", "--feature-gates", "--kube-api-qps"}) {
    CHECK_THAT(muster.process().log(), ContainsSubstring(std::format("{} is ignored", flag)));
  }

  const std::pair<const char*, const char*> refused[] = {
      {"--policy-configmap=policy", "--config"},
      {"--use-legacy-policy-config", "--config"},
      {"--feature-gates=kube:DRADeviceTaints=true", "DRADeviceTaints=true would change where pods go"},
      {"--leader-elect-resource-lock=endpoints", "--leader-elect-resource-lock: the only kind of lock"},
  };
  for (const auto& [flag, message] : refused) {
    Process& process = start({.flags = {flag}, .wait_until_ready = false}).process();
    CHECK(process.wait() != 0);
    CHECK_THAT(process.log(), ContainsSubstring(message));
  }
}

}  // namespace
}  // namespace muster::launcher
