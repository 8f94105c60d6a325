// Device claims are allocated, shared and given back, with kube-scheduler's role.

#include <format>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

const std::string kRoot = "/apis/resource.k8s.io/v1";
const std::string kClaims = kRoot + "/namespaces/default/resourceclaims";

std::string uses(std::string_view claim) {
  return std::format(R"({{"spec": {{"resourceClaims": [{{"name": "gpu", "resourceClaimName": "{}"}}]}}}})",
                     claim);
}

bool serves_claims(Client& api) { return api.send({.path = kRoot}).value().status != 404; }

// A node `box` with two GPUs, and a class for them.
struct DeviceScenario : Scenario {
  DeviceScenario() {
    if (!serves_claims(api)) SKIP("This API server does not serve resource.k8s.io/v1");
    for (const Json& claim : api.list(kClaims)) {
      api.patch(kClaims + "/" + claim["metadata"]["name"].as_string(),
                parse_json(R"({"metadata": {"finalizers": null}})"));
    }
    for (const std::string& all : {kClaims, kRoot + "/resourceslices", kRoot + "/deviceclasses"})
      api.remove_now(all);
    api.create_all({node({.name = "another"}), node({.name = "box", .labels = {{"rack", "1"}}})});
    create("DeviceClass", "gpu",
           R"({"selectors": [{"cel": {"expression": "device.driver == 'gpu.nvidia.com'"}}],
        "config": [{"opaque": {"driver": "gpu.nvidia.com", "parameters": {"from": "class"}}}]})");
    create("ResourceSlice", "box", R"({"driver": "gpu.nvidia.com", "nodeName": "box",
        "pool": {"name": "box", "generation": 1, "resourceSliceCount": 1}, "devices": [
          {"name": "small", "capacity": {"memory": {"value": "24Gi"}}},
          {"name": "large", "capacity": {"memory": {"value": "80Gi"}}}]})");
  }

  void create(std::string_view kind, std::string_view name, std::string_view spec) {
    api.create(parse_json(std::format(
        R"({{"apiVersion": "resource.k8s.io/v1", "kind": "{}", "metadata": {{"name": "{}"}}, "spec": {}}})",
        kind, name, spec)));
  }
  void create_claim(std::string_view name, std::string_view device_class = "gpu") {
    create("ResourceClaim", name,
           std::format(
               R"({{"devices": {{"requests": [{{"name": "r", "exactly": {{"deviceClassName": "{}"}}}}]}}}})",
               device_class));
  }
  Json claim(const std::string& name) { return api.get(kClaims + "/" + name); }
  void await_release(const std::string& name) {
    await("the claim to be released", [&] {
      const Json now = claim(name);
      return now["status"].members().empty() && now["metadata"]["finalizers"].items().empty();
    });
  }
};

TEST_CASE_METHOD(DeviceScenario, "a gang's shared claim records its devices, config, nodes and pods") {
  create("ResourceClaim", "shared", R"({"devices": {
      "requests": [{"name": "r", "firstAvailable": [
        {"name": "many", "deviceClassName": "gpu", "count": 3},
        {"name": "roomy", "deviceClassName": "gpu", "selectors": [{"cel": {"expression":
          "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('40Gi')) > 0"}}]}]}],
      "config": [{"requests": ["r"], "opaque": {"driver": "gpu.nvidia.com", "parameters": {"from": "claim"}}}]}})");
  api.create_all(gang(2, {.name = "train", .extra = uses("shared")}));
  api.create(pod({.name = "linked", .extra = uses("link")}));
  start({.user = kKubeScheduler});
  expect({{.pods = "train", .bound = 2, .on = "box"},
          {.pods = "linked", .waiting = 1, .says = {"link.* not found"}}});

  const Json shared = claim("shared");
  CHECK(shared["metadata"]["finalizers"].dump() == R"(["resource.kubernetes.io/delete-protection"])");
  CHECK(shared["status"]["reservedFor"].items().size() == 2);
  CHECK(shared["status"]["allocation"].dump() == parse_json(R"({"devices": {
      "results": [{"request": "r/roomy", "driver": "gpu.nvidia.com", "pool": "box", "device": "large"}],
      "config": [
        {"source": "FromClass", "opaque": {"driver": "gpu.nvidia.com", "parameters": {"from": "class"}}},
        {"source": "FromClaim", "requests": ["r"],
         "opaque": {"driver": "gpu.nvidia.com", "parameters": {"from": "claim"}}}]},
      "nodeSelector": {"nodeSelectorTerms": [
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["box"]}]}]}})")
                                                     .dump());

  create("DeviceClass", "link",
         R"({"selectors": [{"cel": {"expression": "device.driver == 'link.example.com'"}}]})");
  create_claim("link", "link");
  create("ResourceSlice", "rack", R"({"driver": "link.example.com", "devices": [{"name": "channel"}],
      "pool": {"name": "rack", "generation": 1, "resourceSliceCount": 1},
      "nodeSelector": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "Exists"}]}]}})");
  expect({{.pods = "linked", .bound = 1, .on = "box"}});
  const Json link = claim("link");
  CHECK(link["status"]["allocation"]["nodeSelector"].dump() ==
        R"({"nodeSelectorTerms":[{"matchExpressions":[{"key":"rack","operator":"Exists"}]}]})");
}

TEST_CASE_METHOD(DeviceScenario, "after a restart, a gang is finished with its claims, or gives them back") {
  const auto allocate = [&](const std::string& name, std::string_view device, const Json& user) {
    create_claim(name);
    api.patch(kClaims + "/" + name,
              parse_json(R"({"metadata": {"finalizers": ["resource.kubernetes.io/delete-protection"]}})"));
    api.patch(kClaims + "/" + name + "/status",
              parse_json(std::format(R"({{"status": {{
                  "reservedFor": [{{"resource": "pods", "name": "{}", "uid": "{}"}}],
                  "allocation": {{"devices": {{"results": [
                    {{"request": "r", "driver": "gpu.nvidia.com", "pool": "box", "device": "{}"}}]}}}}}}}})",
                                     name, user["metadata"]["uid"].as_string(), device)));
  };
  allocate("stuck", "small",
           api.create(pod({.name = "stuck", .gang = "g", .min_members = 2, .extra = uses("stuck")})));
  allocate("begun", "large", api.create(pod({.name = "begun", .extra = uses("begun")})));
  create_claim("next");
  api.create(pod({.name = "next", .extra = uses("next")}));
  start({.user = kKubeScheduler});
  expect({{.pods = "begun", .bound = 1},
          {.pods = "next", .bound = 1, .on = "box"},
          {.pods = "stuck", .waiting = 1}});
  await_release("stuck");
  const Json next = claim("next");
  CHECK(next["status"]["allocation"]["devices"]["results"].items().at(0)["device"].as_string() == "small");
}

TEST_CASE_METHOD(Scenario, "a pod waits, and says why, if claims are served only in an older version") {
  const Command only_older =
      serves_claims(api)
          ? Command{"--runtime-config=resource.k8s.io/v1=false,resource.k8s.io/v1beta1=true"}
          : Command{"--feature-gates=DynamicResourceAllocation=true", "--runtime-config=api/all=true"};
  ControlPlane older({.apiserver_flags = only_older});
  older.api().create(node({.name = "box"}));
  // Kubernetes 1.30 has the name under `source`. Each release drops the field that it does not know.
  older.api().create(pod({.name = "claims", .extra = R"({"spec": {"resourceClaims": [{"name": "gpu",
      "resourceClaimName": "one", "source": {"resourceClaimName": "one"}}]}})"}));
  older.api().create(pod({.name = "plain"}));
  const Scheduler muster(older, {});
  const auto claiming = [&] { return find_pods(older.api(), "claims").all.at(0); };
  await("both pods' turns",
        [&] { return find_pods(older.api()).bound() == 1 && !claiming().reason.empty(); });
  CHECK(claiming().reason == "InvalidRequest");
  CHECK(claiming().message.contains("cannot list resourceclaims in resource.k8s.io/v1"));
}

}  // namespace
}  // namespace muster::launcher
