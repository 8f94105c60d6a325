// What the chart renders and refuses, with no cluster.

#include <format>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <yaml-cpp/yaml.h>

#include "test/chart/helm.h"
#include "test/launcher/client.h"
#include "test/launcher/scheduler.h"

namespace muster::launcher {
namespace {

using Catch::Matchers::ContainsSubstring;

const std::string kEverything = R"(
config: {usageHalfLife: 1h, plugins: {GpuSharing: {admission: true}}}
shards: {h100: {nodeSelector: {matchLabels: {pool: h100}}}}
shardGroups: {general: {shards: [default]}, training: {shards: [h100, a100], replicas: 3}}
gpuPolicy: {enabled: true, namespaces: [ml]}
tenantPolicy: {enabled: true, namespaces: [ml]}
rbac: {viewers: [{kind: Group, name: operators}]}
monitoring: {serviceMonitor: {enabled: true}, alerts: {enabled: true}, dashboard: {enabled: true}}
)";

struct Rendering : Terminal {
  std::string render(const std::string& values, const std::string& ns = "kube-system",
                     const std::string& release = "muster", Command flags = {}) {
    flags.insert(flags.begin(), "template");
    const Printed printed = helm(flags, ns, release, values);
    INFO(printed.text);
    REQUIRE(printed.exit_code == 0);
    return printed.text;
  }

  static YAML::Node find(const std::string& manifest, const std::string& kind, const std::string& name) {
    for (const YAML::Node& object : YAML::LoadAll(manifest)) {
      if (object.IsMap() && object["kind"].Scalar() == kind && object["metadata"]["name"].Scalar() == name)
        return object;
    }
    throw std::runtime_error(std::format("no {} {} in\n{}", kind, name, manifest));
  }
};

TEST_CASE_METHOD(Rendering,
                 "the CRDs, the plain manifest and the version are current; if not, run `make manifest`") {
  CHECK((folder.run({muster_program(), "crds"}) == read_file(in_sources("deploy/chart/crds/muster.yaml"))));
  const std::string manifest = read_file(in_sources("deploy/muster.yaml"));
  CHECK((render("", "kube-system", "muster", {"--include-crds"}) == manifest));
  const std::string version = YAML::LoadFile(in_sources("deploy/chart/Chart.yaml"))["appVersion"].Scalar();
  CHECK_THAT(read_file(in_sources("CMakeLists.txt")), ContainsSubstring("VERSION " + version + " "));
  CHECK(manifest.contains(std::format("image: \"muster:{}\"", version)));
  CHECK(run({tool("helm"), "lint", "--strict", in_sources("deploy/chart")}).exit_code == 0);
}

TEST_CASE_METHOD(Rendering, "every render is the same, on every supported version, with no hook or user ID") {
  const std::string first = render(kEverything);
  for (const char* version : {"1.30.0", "1.33.5-eks-1", "1.37.0"})
    CHECK(
        (render(kEverything, "kube-system", "muster", {absl::StrCat("--kube-version=", version)}) == first));
  CHECK(helm({"template", "--kube-version=1.29.0"}, "a", "b", "").exit_code != 0);
  for (const char* text :
       {"helm.sh/hook", "runAsUser", "runAsGroup", "fsGroup", "subPath", "v1beta", "v1alpha", "MUSTER_JOB"})
    CHECK_FALSE(first.contains(text));
}

TEST_CASE_METHOD(Rendering, "mistaken values are refused, with the cause") {
  const struct {
    const char* values;
    const char* says;
  } rows[] = {
      {"shardGroups: {a: {shards: [default, x]}, b: {shards: [x]}}",
       R"("x" is in both shardGroups.a and shardGroups.b)"},
      {"shardGroups: {a: {shards: [default, x]}}\nunservedShards: [x]", "is in both unservedShards and"},
      {"shardGroups: {a: {shards: [x]}}", R"("default" is in none of shardGroups)"},
      {"shardGroups: {a: {shards: [default]}}\nshards: {x: {}}", R"("x" is in none of shardGroups)"},
      {"shardGroups: {a: {shards: []}}", "/shardGroups/a/shards"},
      {"shardGroups: {a: {shards: ['default,x']}}", "/shardGroups/a/shards/0"},
      {"extraArgs: [--shard=x]", "the chart sets that flag"},
      {"replica: 3", "'replica' not allowed"},
      {"image: {pullSecret: [a]}", "'pullSecret' not allowed"},
      {"rbac: {admission: sometimes}", "/rbac/admission"},
      {"config: {reserveAftr: 5m}", R"(config has no field "reserveAftr")"},
      {"config: {plugins: {GpuSharing: {admision: true}}}", R"(has no field "admision")"},
      {"queues: {a: {qouta: {cpu: 1}}}", R"(queues.a has no field "qouta")"},
      {"shards: {a: {nodeSelector: {pool: a}}}", R"(shards.a.nodeSelector has no field "pool")"},
      {"extraSchedulerNames: [default-scheduler]", "until kube-scheduler stops"},
      {"kubeSchedulerConfiguration: {clientConnection: {kubeconfig: /a}}", "a file that the pod lacks"},
      {"kubeSchedulerConfiguration: {profiles: [{schedulerName: muster}, {schedulerName: b}]}",
       R"(nobody would serve the profile "b")"},
      {"gpuPolicy: {enabled: true}", "needs namespaces or a namespaceSelector"},
      {"config: {plugins: {GpuSharing: {namespace: kube-system}}}",
       "uninstalling would delete namespace kube-system"},
  };
  for (const auto& row : rows) {
    INFO(row.values);
    const Printed printed = helm({"template"}, "ml", "muster", row.values);
    CHECK(printed.exit_code != 0);
    CHECK_THAT(printed.text, ContainsSubstring(row.says));
  }
}

TEST_CASE_METHOD(Rendering, "a permission is granted only for what is switched on") {
  const struct {
    const char* grant;
    const char* without;
    const char* with;
  } rows[] = {
      {"pods/eviction", "config: {evict: none}", "{config: {evict: none}, rbac: {evictions: true}}"},
      {"kind: Namespace", "", "config: {plugins: {GpuSharing: {enabled: false}}}"},
      {"custom.metrics", "config: {telemetry: {prometheus: {url: 'http://p'}}}",
       "config: {telemetry: {weight: 1}}"},
      {"[nodes], verbs: [patch]", "config: {telemetry: {weight: 1}}",
       "config: {telemetry: {tasPolicies: true}}"},
      {"configmaps", "", "config: {usageHalfLife: 1d}"},
      {"[create, delete]", "config: {plugins: {GpuSharing: {reservation: none}}}",
       "config: {plugins: {GpuSharing: {}}}"},
      {"kind: MutatingWebhookConfiguration",
       "config: {plugins: {GpuSharing: {enabled: false, admission: true}}}", "rbac: {admission: true}"},
      {"replicationcontrollers", "", "kubeSchedulerConfiguration: {profiles: [{schedulerName: muster}]}"},
      {"volcano.sh]", "rbac: {volcano: false}", ""},
  };
  for (const auto& row : rows) {
    INFO(row.grant);
    CHECK_FALSE(render(row.without).contains(row.grant));
    CHECK(render(row.with).contains(row.grant));
  }
}

TEST_CASE_METHOD(Rendering, "a change to the config leaves the pods alone, and values stay text") {
  const std::string manifest = render(R"(
config: {reserveAfter: 5m, plugins: {GpuPacking: {weight: 1000000}}}
queues: {"007": {quota: {memory: 68719476736}, namespaces: ["no"]}, "true": {parent: "007"}}
shards: {"1e3": {nodeSelector: {matchLabels: {fast: "yes"}}}}
kubeSchedulerConfiguration: {profiles: [{schedulerName: muster}]}
)");
  CHECK(YAML::Dump(find(manifest, "Deployment", "muster")) ==
        YAML::Dump(find(render(""), "Deployment", "muster")));
  const std::string config = find(manifest, "ConfigMap", "muster-config")["data"]["config.yaml"].Scalar();
  CHECK_THAT(config, ContainsSubstring("68719476736") && ContainsSubstring("name: \"007\""));
  CHECK_THAT(folder.run({muster_program(), "config", "check", folder.write("config.yaml", config)}),
             ContainsSubstring("2 queue"));

  const std::string text = "a: {{ .Release.Name }} \"b\" #c\n---\nkind: Secret";
  const std::string odd =
      render(absl::StrReplaceAll("{podAnnotations: {note: TEXT}, extraArgs: [TEXT], priorityClassName: TEXT}",
                                 {{"TEXT", Json(text).dump()}}),
             "123", "true");
  const YAML::Node pod = find(odd, "Deployment", "true")["spec"]["template"];
  CHECK(pod["metadata"]["annotations"]["note"].Scalar() == text);
  CHECK(pod["spec"]["priorityClassName"].Scalar() == text);
  CHECK(pod["spec"]["containers"][0]["args"].as<std::vector<std::string>>().back() == text);
}

TEST_CASE_METHOD(Rendering, "no two releases name the same object, however long or alike their names") {
  const std::string longest(52, 'r');
  const std::pair<std::string, std::string> releases[] = {{"kube-system", "muster"},
                                                          {"other", "muster"},
                                                          {"a", "b-c"},
                                                          {"c-a", "b"},
                                                          {"a", "1.x"},
                                                          {"a", "1-x"},
                                                          {std::string(63, 'n'), longest + "a"},
                                                          {std::string(63, 'n'), longest + "b"},
                                                          {std::string(63, 'n'), longest}};
  std::set<std::string> seen;
  for (const auto& [ns, release] : releases) {
    for (const YAML::Node& object : YAML::LoadAll(render(kEverything, ns, release))) {
      if (!object.IsMap()) continue;
      const YAML::Node metadata = object["metadata"];
      const std::string name = metadata["name"].Scalar();
      INFO(object["kind"].Scalar() << " " << name);
      CHECK(seen.insert(absl::StrCat(object["kind"].Scalar(), "/", metadata["namespace"].as<std::string>(""),
                                     "/", name))
                .second);
      CHECK_THAT(name, Catch::Matchers::Matches("[a-z]([-a-z0-9]{0,61}[a-z0-9])?"));
      for (const auto& label : metadata["labels"]) CHECK(label.second.Scalar().size() <= 63);
    }
  }
}

TEST_CASE_METHOD(Rendering, "the alerts and the dashboard select the jobs that the ServiceMonitor makes") {
  const std::string manifest = render(kEverything);
  const std::string label = find(manifest, "ServiceMonitor", "muster")["spec"]["jobLabel"].Scalar();
  const auto job = [&](const char* service) {
    return find(manifest, "Service", service)["metadata"]["labels"][label].Scalar();
  };
  const std::string pattern = job("muster") + "|" + job("muster-training");
  const std::string alerts = read_file(in_sources("deploy/chart/files/alerts.yaml"));
  CHECK(YAML::Dump(find(manifest, "PrometheusRule", "muster")["spec"]) ==
        YAML::Dump(YAML::Load(absl::StrReplaceAll(alerts, {{"MUSTER_JOB", pattern}}))));
  CHECK(parse_json(find(manifest, "ConfigMap", "muster-dashboard")["data"]["muster.json"].Scalar())
            .dump()
            .contains(pattern));
}

TEST_CASE_METHOD(Rendering, "under the name default-scheduler, muster takes turns with kube-scheduler") {
  const std::string manifest = render("schedulerName: default-scheduler", "other");
  CHECK(manifest.contains("--leader-elect-resource-namespace=kube-system\n"));
  CHECK(manifest.contains("--leader-elect-resource-name=kube-scheduler\n"));
  CHECK(manifest.contains(R"(resourceNames: ["kube-scheduler"])"));
}

}  // namespace
}  // namespace muster::launcher
