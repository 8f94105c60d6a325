// The admission webhook, as the real API server calls it.

#include <csignal>
#include <format>

#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/launcher/device_plugin.h"
#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

constexpr const char* kWebhookPath =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/muster";

Json half_gpu_pod(const std::string& name, const std::string& extra = "") {
  return pod({.name = name, .annotations = {{"muster.scheduler/gpu-fraction", "0.5"}}, .extra = extra});
}

// Such as "A=1 NVIDIA_VISIBLE_DEVICES=metadata.name".
std::string env_text(const Json& container) {
  std::string text;
  for (const Json& entry : container["env"].items()) {
    text += std::format("{}{}={}{}", text.empty() ? "" : " ", entry["name"].as_string(),
                        entry["value"].as_string(), entry["valueFrom"]["fieldRef"]["fieldPath"].as_string());
  }
  return text;
}

const std::string kReferenceText = "NVIDIA_VISIBLE_DEVICES=metadata.annotations['muster.scheduler/gpu-ids']";

struct AdmissionScenario : Scenario {
  AdmissionScenario() { share_with("admission: true"); }
  // The next test gets the same API server.
  ~AdmissionScenario() {
    kill_all();
    std::ignore = api.send({.method = "DELETE", .path = kWebhookPath});
  }

  void share_with(const std::string& settings) {
    configure(document("SchedulerConfig", "muster", "plugins: {GpuSharing: {" + settings + "}}"));
  }

  Scheduler& start_on(std::uint16_t own_port, SchedulerOptions options) {
    options.flags.insert(options.flags.end(), {std::format("--secure-port={}", own_port), "-v=1"});
    options.wait_until_ready = false;
    Scheduler& muster = start(options);
    await("/readyz", [&] { return call(own_port, {.path = "/readyz"}).ok(); });
    return muster;
  }
  std::string url_flag() const { return std::format("--admission-url=https://127.0.0.1:{}", port); }
  Scheduler& start_admitting() {
    Scheduler& muster = start_on(port, {.flags = {url_flag()}});
    await_admission();
    return muster;
  }

  static kube::Response call(std::uint16_t own_port, kube::Request request) {
    Client client(
        {.server = std::format("https://127.0.0.1:{}", own_port), .insecure_skip_tls_verify = true});
    return client.send(std::move(request)).value_or(kube::Response{});
  }

  kube::Response try_out(const Json& object) {
    return api
        .send({.method = "POST", .path = "/api/v1/namespaces/default/pods?dryRun=All", .body = object.dump()})
        .value();
  }
  bool admits() { return try_out(half_gpu_pod("probe")).body.contains("NVIDIA_VISIBLE_DEVICES"); }
  void await_admission() {
    await("a sharer to get the reference", [&] { return admits(); });
  }
  bool is_registered() { return api.send({.path = kWebhookPath}).value().ok(); }

  const std::uint16_t port = free_port();
};

TEST_CASE_METHOD(AdmissionScenario,
                 "admission gives sharers the reference, rejects bad ones and sees no others") {
  Scheduler& muster = start_admitting();

  const Json plain = api.create(half_gpu_pod("plain"));
  CHECK(env_text(plain["spec"]["containers"].items().at(0)) == kReferenceText);

  Json named =
      half_gpu_pod("named", R"json({"spec": {"initContainers": [{"name": "setup", "image": "i", "env": [
      {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}, {"name": "A", "value": "1"},
      {"name": "NVIDIA_VISIBLE_DEVICES", "value": "0"}]}]}})json");
  named["metadata"]["annotations"]["gpu-fraction-container-name"] = "setup";
  const Json admitted = api.create(named);
  CHECK(env_text(admitted["spec"]["initContainers"].items().at(0)) == kReferenceText + " A=1");
  CHECK(env_text(admitted["spec"]["containers"].items().at(0)).empty());
  named["metadata"]["name"] = "again";
  named["spec"] = admitted["spec"];
  CHECK(api.create(named)["spec"] == admitted["spec"]);

  Json large = half_gpu_pod("large");
  large["spec"]["containers"] = Json::Array(
      1, Json::Object{{"name", "main"}, {"image", "i"}, {"args", Json::Array(1, std::string(1 << 20, 'x'))}});
  CHECK(try_out(large).body.contains("NVIDIA_VISIBLE_DEVICES"));

  const struct {
    PodSketch pod;
    const char* says;
  } malformed[] = {
      {{.name = "bad", .annotations = {{"gpu-fraction", "1.5"}}}, "gpu-fraction is \"1.5\""},
      {{.name = "bad", .gpus = 1, .annotations = {{"gpu-memory", "2000"}}}, "whole"},
  };
  for (const auto& row : malformed) {
    const kube::Response refused = try_out(pod(row.pod));
    CHECK(refused.status == 400);
    CHECK_THAT(kube::refusal(refused).message, Catch::Matchers::ContainsSubstring(row.says));
  }

  api.create(half_gpu_pod("unseen-foreign", R"({"spec": {"schedulerName": "kai-scheduler"}})"));
  api.create(pod({.name = "unseen-bare", .gpus = 1}));
  api.create(pod({.name = "unseen-annotated", .annotations = {{"note", "gpu-fraction"}}}));
  const std::string log = muster.process().log();
  CHECK(log.contains("Admission passed pod default/again"));
  CHECK_FALSE(log.contains("Admission passed pod default/unseen"));
  CHECK_FALSE(log.contains("PRIVATE KEY"));

  const auto post = [&](const char* path, size_t bytes) {
    return call(port, {.method = "POST", .path = path, .body = std::string(bytes, 'x')}).status;
  };
  CHECK(post("/admit", 100'000) == 400);
  CHECK(post("/admit", (4 << 20) + 1) == 413);
  CHECK(post("/metrics", 100'000) == 413);
}

TEST_CASE_METHOD(AdmissionScenario, "a sharer goes from admission to its device's ID, through a restart") {
  const std::string reservations = "/api/v1/namespaces/kube-system/pods";
  DevicePlugin plugin(cluster);
  const auto device_of = [&](const std::string& name) {
    std::string id;
    await("a device for " + name, [&] { return !(id = plugin.visible_devices(name)).empty(); });
    return id;
  };
  share_with("admission: true, reservation: pod, image: example.com/muster:1");
  api.create(node({.name = "gpu", .gpus = 3}));
  start_admitting();
  api.create(pod({.name = "whole", .gpus = 1}));
  CHECK(device_of("whole") == DevicePlugin::id_of("gpu", 2));
  // Its manifest would have it see every GPU.
  api.create(half_gpu_pod("before", R"({"spec": {"containers": [{"name": "main", "image": "i",
      "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}]}})"));
  const std::string shared = DevicePlugin::id_of("gpu", 1);
  CHECK(device_of("before") == shared);
  api.create(half_gpu_pod("across", R"({"spec": {"schedulingGates": [{"name": "example.com/later"}]}})"));

  kill_all();
  api.patch(pod_path("across"), parse_json(R"({"spec": {"schedulingGates": null}})"));
  start_admitting();
  CHECK(device_of("across") == shared);
  api.create(half_gpu_pod("after"));
  CHECK(device_of("after") == DevicePlugin::id_of("gpu", 0));
  CHECK(api.list(reservations).size() == 2);
  CHECK(plugin.rejected().empty());

  for (const char* name : {"before", "across", "after"}) api.remove(pod_path(name));
  await("the reservation pods to go", [&] { return api.list(reservations).empty(); });
}

TEST_CASE_METHOD(AdmissionScenario, "with muster hung or dead every pod can still be created") {
  api.create(node({.name = "gpu", .gpus = 2}));
  Scheduler& muster = start_admitting();
  for (const auto& [signal, state] : {std::pair(SIGSTOP, "hung"), std::pair(SIGKILL, "dead")}) {
    muster.process().signal(signal);
    api.create_all(
        {half_gpu_pod(std::format("sharer-{}", state)),
         pod({.name = std::format("malformed-{}", state), .annotations = {{"gpu-fraction", "x"}}}),
         pod({.name = std::format("plain-{}", state)}),
         half_gpu_pod(std::format("foreign-{}", state), R"({"spec": {"schedulerName": "other"}})")});
  }
  CHECK(is_registered());
  start_admitting();
  expect({{.pods = "plain", .bound = 2},
          {.pods = "malformed", .waiting = 2, .says = {"gpu-fraction"}},
          {.pods = "sharer", .waiting = 2, .says = {"NVIDIA_VISIBLE_DEVICES", "muster.scheduler/gpu-ids"}}});
}

TEST_CASE_METHOD(AdmissionScenario, "the webhook's configuration is restored, and follows reloads") {
  Scheduler& dry = start_on(free_port(), {.flags = {url_flag(), "--dry-run"}});
  CHECK_FALSE(is_registered());
  dry.process().signal(SIGKILL);

  start_admitting();
  const Json wanted = api.get(kWebhookPath)["webhooks"];
  Json changed = wanted.items().at(0);
  changed["failurePolicy"] = "Fail";
  changed["objectSelector"]["matchLabels"]["only"] = "these";
  api.patch(kWebhookPath, Json::Object{{"webhooks", Json::Array(1, changed)}});
  await("the change to be undone", [&] { return api.get(kWebhookPath)["webhooks"] == wanted; });
  api.remove(kWebhookPath);
  await("the object to be back", [&] { return is_registered(); });
  await_admission();

  share_with("admission: true, reservation: none");
  await("no reference to be added", [&] { return !admits(); });
  CHECK(try_out(pod({.name = "bad", .annotations = {{"gpu-fraction", "x"}}})).status == 400);
  share_with("admission: false");
  await("the object to go", [&] { return !is_registered(); });
  CHECK(call(port, {.method = "POST", .path = "/admit", .body = "{}"}).status == 404);
}

TEST_CASE_METHOD(AdmissionScenario,
                 "a standby admits through a Service, and keeps a given certificate for the rest") {
  // Endpoints may not be on loopback, but a Service may be another name for it.
  const Json service = api.create(parse_json(R"({"apiVersion": "v1", "kind": "Service",
      "metadata": {"name": "admission"}, "spec": {"type": "ExternalName", "externalName": "localhost"}})"));
  const std::string service_flag = std::format("--admission-service=default/admission:{}", port);
  Scheduler& leader = start_on(free_port(), {.flags = {service_flag}, .leader_elect = true});
  api.create(pod({.name = "first"}));
  expect({{.pods = "first", .waiting = 1}});

  const KeyPair given = cluster.authority().issue_for_server();
  start_on(port, {.flags = {service_flag, "--tls-cert-file=" + given.certificate.string(),
                            "--tls-private-key-file=" + given.key.string()},
                  .leader_elect = true});
  await_admission();
  CHECK(leader.process().log().contains("Created MutatingWebhookConfiguration muster"));
  for (const char* host : {"localhost", "127.0.0.1"}) {
    Client verifying({.server = std::format("https://{}:{}", host, port),
                      .certificate_authority = read_file(cluster.authority().certificate())});
    CHECK(verifying.send({.path = "/healthz"}).value_or(kube::Response{}).ok());
  }
  api.remove(api.path_of(service));
}

TEST_CASE_METHOD(AdmissionScenario, "admission needs only what it says that it lacks") {
  Scheduler& muster = start_on(port, {.flags = {url_flag()}, .user = kKubeScheduler});
  CHECK(muster.process().log().contains("grant get, create, update and delete on mutatingwebhook"));
  const std::string kubeconfig = "--kubeconfig=" + cluster.kubeconfig().string();
  const std::string cache = "--cache-dir=" + folder.path().string();
  folder.run({tool("kubectl"), kubeconfig, cache, "create", "clusterrole", "muster-admission",
              "--verb=get,create,update,delete", "--resource=mutatingwebhookconfigurations"});
  folder.run({tool("kubectl"), kubeconfig, cache, "create", "clusterrolebinding", "muster-admission",
              "--clusterrole=muster-admission", std::format("--user={}", kKubeScheduler)});
  await_admission();
  // Its successor has to update the object, and then to delete it.
  kill_all();
  start_on(port, {.flags = {url_flag()}, .user = kKubeScheduler});
  await_admission();
  share_with("admission: false");
  await("the object to go", [&] { return !is_registered(); });
  api.remove("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/muster-admission");
}

TEST_CASE_METHOD(AdmissionScenario, "a given certificate that names the webhook's host serves it too") {
  const KeyPair given = cluster.authority().issue_for_server();
  start_on(port, {.flags = {url_flag(), "--tls-cert-file=" + given.certificate.string(),
                            "--tls-private-key-file=" + given.key.string()}});
  await_admission();
  Client verifying({.server = std::format("https://127.0.0.1:{}", port),
                    .certificate_authority = read_file(cluster.authority().certificate())});
  CHECK(verifying.send({.path = "/healthz"}).value_or(kube::Response{}).ok());
}

}  // namespace
}  // namespace muster::launcher
