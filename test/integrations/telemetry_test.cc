// Placements follow metrics from a real Prometheus, and from a stand-in for the custom metrics API behind the
// real API server's aggregator.

#include <atomic>
#include <format>
#include <mutex>

#include <absl/time/clock.h>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "scheduler/server/https_server.h"
#include "test/launcher/prometheus.h"
#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

using Catch::Matchers::ContainsSubstring;

// Serves a table of metrics in both forms.
class Gauges {
 public:
  Gauges() { REQUIRE(server_->start().ok()); }

  void set(const std::string& metric, std::map<std::string, double> by_node) {
    const std::scoped_lock lock(mutex_);
    values_[metric] = std::move(by_node);
  }
  int port() const { return port_; }
  void stop() { server_.reset(); }

  std::atomic<bool> frozen = false;  // Its timestamps are an hour old.

 private:
  std::string body_for(const std::string& path) {
    const std::scoped_lock lock(mutex_);
    std::string text;
    Json::Array items;
    for (const auto& [metric, by_node] : values_) {
      for (const auto& [name, value] : by_node) {
        text += std::format("{}{{host=\"{}\",gpu=\"0\"}} {}\n{}{{host=\"{}\",gpu=\"1\"}} 0\n", metric, name,
                            value, metric, name);
        if (!path.ends_with("/nodes/*/" + metric) && !path.ends_with("/nodes/%2A/" + metric)) continue;
        items.emplace_back(
            Json::Object{{"describedObject", Json::Object{{"name", name}}},
                         {"timestamp", kube::format_time(absl::Now() - absl::Hours(frozen ? 1 : 0))},
                         {"value", std::format("{}m", value * 1000)}});
      }
    }
    if (path == "/metrics") return text;
    return Json(Json::Object{{"kind", "APIResourceList"}, {"resources", Json::Array()}, {"items", items}})
        .dump();
  }

  std::mutex mutex_;
  std::map<std::string, std::map<std::string, double>> values_;
  const std::uint16_t port_ = free_port();
  std::optional<HttpsServer> server_{
      std::in_place, HttpsServer::Options{.port = port_},
      [this](const HttpsServer::Request& request, const HttpsServer::Reply& reply) {
        reply(request.path == "/apis" ? 404 : 200,
              request.path == "/metrics" ? "text/plain" : "application/json", body_for(request.path));
      }};
};

struct TelemetryScenario : Scenario {
  TelemetryScenario() {
    for (const char* name : {"a", "b", "c"}) api.create(node({.name = name}));
  }

  // Where a new pod goes. It is removed again, so that packing has no say.
  std::string next_node(PodSketch sketch = {}) {
    sketch.name = std::format("probe-{:04}", ++probes);
    api.create(pod(sketch));
    std::string found;
    await("a turn for " + sketch.name, [&] {
      const PodState state = find_pods(api, sketch.name).all.at(0);
      return !(found = state.node + state.message).empty();
    });
    api.remove_now(pod_path(sketch.name));
    return found;
  }
  void await_node(const std::string& name, const PodSketch& sketch = {}) {
    await("pods to go to " + name, [&] { return next_node(sketch) == name; });
  }
  void await_label(const std::string& name, const std::string& key, const std::string& value) {
    await(key + " on " + name, [&] {
      const Json object = api.get(node_path(name));
      return object["metadata"]["labels"][key].as_string() == value;
    });
  }

  Gauges gauges;
  int probes = 0;
};

TEST_CASE_METHOD(TelemetryScenario, "placements follow Prometheus, and go on when it dies") {
  gauges.set("xid_errors", {{"a", 0}, {"b", 3}, {"c", 0}});
  gauges.set("temperature", {{"a", 70}, {"b", 40}, {"c", 55.5}});
  // The interval caps the timeout, and one scrape that times out would let a held pod start.
  Prometheus prometheus(std::format(
      "[{{job_name: gpus, scrape_interval: 3s, scheme: https, tls_config: {{insecure_skip_verify: true}}, "
      "static_configs: [{{targets: ['127.0.0.1:{}']}}]}}]",
      gauges.port()));
  await("a scrape", [&] { return !prometheus.query("temperature").empty(); });
  const std::string source = std::format(
      "period: 200ms, staleAfter: 5s, prometheus: {{url: '{}', nodeLabel: host, "
      "queries: {{errors: 'sum by (host) (xid_errors{{gpu=~\"0|1\"}}) + 0'}}}}",
      prometheus.url());
  configure(document("SchedulerConfig", "muster", "telemetry: {" + source + R"(,
      avoid: [{metric: errors, operator: GreaterThan, target: 0}, {metric: absent, operator: LessThan, target: 1}],
      prefer: {metric: temperature, operator: LessThan},
      label: [{metric: temperature, operator: GreaterThan, target: 60, labels: {hot: "yes"}}]})"));

  // Even the first cycle knows the metrics.
  api.create(
      pod({.name = "pinned", .extra = R"({"spec": {"nodeSelector": {"kubernetes.io/hostname": "b"}}})"}));
  const Scheduler& muster = start();
  expect({{.pods = "pinned",
           .waiting = 1,
           .reason = "Unschedulable",
           .says = {R"(1 node\(s\) had errors above 0)"}}});
  CHECK_THAT(folder.run({muster_program(), "explain", "pinned", "--url=" + muster.url(),
                         "--kubeconfig=" + cluster.kubeconfig().string()}),
             ContainsSubstring("has errors = 3, which is above 0"));
  CHECK(next_node() == "c");
  await_label("a", "telemetry.aware.scheduling.muster/hot", "yes");

  gauges.set("temperature", {{"a", 30}, {"b", 20}, {"c", 65}});
  await_node("a");
  await_label("a", "telemetry.aware.scheduling.muster/hot", "");
  await_label("c", "telemetry.aware.scheduling.muster/hot", "yes");
  gauges.set("xid_errors", {{"a", 1}, {"b", 0}, {"c", 1}});
  expect({{.pods = "pinned", .bound = 1}});

  api.create(
      pod({.name = "stuck", .extra = R"({"spec": {"nodeSelector": {"kubernetes.io/hostname": "c"}}})"}));
  expect({{.pods = "stuck", .waiting = 1}});
  prometheus.kill();
  CHECK(next_node().size() == 1);
  expect({{.pods = "stuck", .bound = 1}});
  await_label("c", "telemetry.aware.scheduling.muster/hot", "");
}

TEST_CASE_METHOD(TelemetryScenario,
                 "TASPolicies follow the custom metrics API, and pods go on when it dies") {
  const PodSketch managed{.labels = {{"telemetry-policy", "power"}},
                          .extra = R"({"spec": {"containers": [{"name": "c", "image": "i",
                              "resources": {"limits": {"telemetry/scheduling": 1}}}]}})"};
  configure(
      document("SchedulerConfig", "muster", "telemetry: {tasPolicies: true, period: 200ms, staleAfter: 3s}"));
  start();
  CHECK_THAT(next_node(managed), ContainsSubstring("cannot list taspolicies"));

  api.create(parse_json(R"({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
      "metadata": {"name": "taspolicies.telemetry.intel.com"}, "spec": {"group": "telemetry.intel.com",
      "scope": "Namespaced", "names": {"kind": "TASPolicy", "plural": "taspolicies"}, "versions": [{"name": "v1alpha1",
      "served": true, "storage": true,
      "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}})"));
  await("the kind to be read", [&] { return next_node(managed).contains("does not exist"); });

  // The older of the two versions.
  gauges.set("watts", {{"a", 300}, {"b", 100.5}, {"c", 100.25}});
  gauges.set("health", {{"a", 1}, {"b", 0}, {"c", 1}});
  api.create(parse_json(R"({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "adapter"},
      "spec": {"type": "ExternalName", "externalName": "localhost"}})"));
  const Json service = api.create(parse_json(std::format(
      R"({{"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
      "metadata": {{"name": "v1beta1.custom.metrics.k8s.io"}}, "spec": {{"group": "custom.metrics.k8s.io",
      "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100, "insecureSkipTLSVerify": true,
      "service": {{"namespace": "default", "name": "adapter", "port": {}}}}}}})",
      gauges.port())));
  const auto add_policy = [&](const char* name, const std::string& strategies) {
    return api.create(
        parse_json(std::format(R"({{"apiVersion": "telemetry.intel.com/v1alpha1", "kind": "TASPolicy",
        "metadata": {{"name": "{}"}}, "spec": {{"strategies": {}}}}})",
                               name, strategies)));
  };
  api.patch(node_path("c"), parse_json(R"({"metadata": {"labels": {"power": "mains"}}})"));
  const Json power = add_policy("power", R"({
      "dontschedule": {"logicalOperator": "allOf", "rules": [
          {"metricname": "watts", "operator": "GreaterThan", "target": 200},
          {"metricname": "health", "operator": "Equals", "target": 1}]},
      "scheduleonmetric": {"rules": [{"metricname": "watts", "operator": "GreaterThan"}]},
      "deschedule": {"rules": [{"metricname": "health", "operator": "Equals", "target": 1}]},
      "labeling": {"rules": [{"metricname": "health", "operator": "LessThan", "target": 5, "labels": ["least=health"]},
                             {"metricname": "watts", "operator": "LessThan", "target": 200, "labels": ["least=watts", "low=1"]}]}})");
  add_policy("query", R"x({"dontschedule": {"rules": [{"metricname": "sum(up)", "operator": "Equals"}]}})x");
  await_node("b", managed);
  CHECK(next_node() == "a");
  await("the query to be refused", [&] {
    return next_node({.labels = {{"telemetry-policy", "query"}}}).contains("is not the name of a metric");
  });
  std::string rules;
  for (int i = 0; i < 31; ++i)
    rules += std::format(R"({}{{"metricname": "m-{}", "operator": "Equals"}})", i > 0 ? "," : "", i);
  // It sorts first, and still the older policy keeps its metrics.
  absl::SleepFor(absl::Seconds(1));  // Ages are in whole seconds.
  add_policy("greedy", R"({"dontschedule": {"rules": [)" + rules + "]}}");
  await("the newer policy to be refused", [&] {
    return next_node({.labels = {{"telemetry-policy", "greedy"}}}).contains("more than 32 metrics");
  });
  await_label("a", "power", "violating");
  await_label("c", "telemetry.aware.scheduling.power/least", "health");
  await_label("c", "telemetry.aware.scheduling.power/low", "1");
  await_label("c", "power", "mains");

  gauges.set("watts", {{"a", 300}, {"b", 100}, {"c", 150}});
  await_node("c", managed);
  gauges.frozen = true;
  await_node("a", managed);
  await_label("a", "power", "");
  gauges.frozen = false;
  await_node("c", managed);
  gauges.stop();
  CHECK(next_node(managed).size() == 1);
  await_node("a", managed);
  await_label("c", "telemetry.aware.scheduling.power/low", "");
  for (const Json& object : {power, service}) api.remove(api.path_of(object));
}

}  // namespace
}  // namespace muster::launcher
