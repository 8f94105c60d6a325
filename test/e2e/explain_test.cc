// `explain`, `queues` and `status` through the real service proxy, as users with few rights.

#include <absl/strings/str_cat.h>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/launcher/scripted_server.h"
#include "test/paths/paths.h"
#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

using Catch::Matchers::ContainsSubstring;

// A muster behind the Service of deploy/muster.yaml. The API server takes no loopback address for an
// endpoint, so its connections to the cluster go through a tunnel, which leads each made-up address to a
// replica.
struct BehindService {
  struct Printed {
    int exit_code;
    std::string text;
  };

  BehindService() {
    REQUIRE(run({tool("kubectl"), "--cache-dir=" + folder.path().string(), "apply", "-f",
                 in_sources("deploy/muster.yaml")})
                .exit_code == 0);
    for (
        const char* object :
        {R"({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "other"}})",
         R"({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "read-pods"},
                 "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]}]})",
         R"({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "read-pods"},
                 "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "read-pods"},
                 "subjects": [{"kind": "User", "name": "nobody"}]})"}) {
      api.create(parse_json(object));
    }
    Json::Array addresses;
    for (const std::string index : {"0", "1"}) {
      const std::string ip = "192.0.2.1" + index;
      api.create(pod({.name = "replica-" + index,
                      .extra = absl::StrCat(
                          R"({"metadata": {"namespace": "kube-system"}, "spec": {"schedulerName": "none"}, )",
                          R"("status": {"podIP": ")", ip, R"("}})")}));
      addresses.emplace_back(Json::Object{
          {"ip", ip},
          {"targetRef",
           Json::Object{{"kind", "Pod"}, {"namespace", "kube-system"}, {"name", "replica-" + index}}}});
    }
    Json endpoints = parse_json(
        R"({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "muster", "namespace": "kube-system"}})");
    endpoints["subsets"].push_back(Json::Object{
        {"addresses", addresses}, {"ports", parse_json(R"([{"name": "https", "port": 10259}])")}});
    api.create(endpoints);
  }

  Printed run(Command command, const std::string& user = kAdmin) {
    command.insert(command.begin(), {"/usr/bin/env", "KUBECONFIG=" + cluster.kubeconfig(user).string(),
                                     "PATH=" + muster_program().parent_path().string()});
    Process process(command, folder.path() / absl::StrCat("printed-", ++runs));
    const int exit_code = process.wait();
    return {exit_code, process.log()};
  }

  // As someone who may only read the pods of the namespace `default`.
  Printed ask(Command words, const std::string& user = kNobody) {
    words.insert(words.begin(), {tool("kubectl"), "muster"});
    return run(std::move(words), user);
  }

  Json first_step(const std::string& subject) {
    const Printed answer = ask({"explain", subject, "-o", "json"});
    INFO(answer.text);
    REQUIRE(answer.exit_code == 0);
    const Json explanation = parse_json(answer.text);
    return explanation["remedies"].items().at(0)["steps"].items().at(0);
  }

  void configure(const std::string& limit) const {
    folder.write("config.yaml",
                 document("Queue", "vision", absl::StrCat("limit: {nvidia.com/gpu: ", limit, "}")));
  }

  bool all_told(const std::string& prefix, std::string_view reason) {
    return eventually([&] {
      return std::ranges::all_of(find_pods(api, prefix).all,
                                 [&](const PodState& pod) { return pod.reason == reason; });
    });
  }
  bool starts(const std::string& prefix) {
    return eventually([&] { return find_pods(api, prefix).waiting() == 0; });
  }

  ScratchFolder folder;
  int runs = 0;
  std::array<std::atomic<int>, 2> ports;
  test::ScriptedServer tunnel{folder.path() / "tunnel", [this](const test::ScriptedServer::Peer& peer) {
                                const bool second = peer.read_request().contains("192.0.2.11");
                                peer.write("HTTP/1.1 200 Connection established\r\n\r\n");
                                peer.tunnel_to(ports.at(second ? 1 : 0));
                              }};
  std::filesystem::path egress = folder.write("egress.yaml", R"(
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection:
      proxyProtocol: HTTPConnect
      transport:
        uds:
          udsName: )" + (folder.path() / "tunnel").string());
  ControlPlane cluster{{.apiserver_flags = {"--egress-selector-config-file=" + egress.string()}}};
  Client& api = cluster.api();
};

int port_of(const Scheduler& muster) { return std::stoi(muster.url().substr(muster.url().rfind(':') + 1)); }

TEST_CASE_METHOD(BehindService, "a researcher learns what would start a job, and nothing of other namespaces",
                 "[explain]") {
  configure("8");
  api.create_all(nodes(1, {.name = "gpu", .gpus = 8}));
  const SchedulerOptions replica{.config = folder.path() / "config.yaml", .leader_elect = true};
  const Scheduler leader(cluster, replica);
  const Json secret =
      api.create(pod({.name = "secret", .gpus = 16, .extra = R"({"metadata": {"namespace": "other"}})"}));
  api.create_all(gang(
      3,
      {.name = "llama",
       .gpus = 8,
       .queue = "vision",
       .extra = R"({"metadata": {"ownerReferences": [{"apiVersion": "example.com/v1", "kind": "TrainingRun",
                                                     "name": "llama", "uid": "1", "controller": true}]}})"}));
  REQUIRE(all_told("llama", "WaitingForQueue"));
  const Scheduler standby(cluster, replica);
  ports[0] = port_of(standby);
  ports[1] = port_of(leader);

  const Printed text = ask({"explain", "trainingrun/llama"});
  CHECK_THAT(
      text.text,
      ContainsSubstring("16 more GPUs of limit on queue vision (24 in all), and 2 more nodes like gpu-0"));
  CHECK_THAT(text.text, !ContainsSubstring("secret"));
  CHECK_THAT(ask({"queues"}).text, ContainsSubstring("vision") && !ContainsSubstring("secret"));
  CHECK(parse_json(ask({"queues", "--output=json"}).text)["queues"].items().size() == 2);

  // The rights that the API server gives are all there are.
  CHECK_THAT(ask({"explain", "secret", "-n", "other"}).text,
             ContainsSubstring("cannot get resource \"pods\""));
  CHECK_THAT(ask({"explain", "llama", "-A"}).text, ContainsSubstring("cannot get a viewer's token"));
  CHECK_THAT(ask({"status"}).text, ContainsSubstring("cannot get a viewer's token"));
  const std::string own_uid = api.get(pod_path("llama-0"))["metadata"]["uid"].as_string();
  auto status_with = [&](const std::string& path, const std::string& uid) {
    Client direct(
        {.server = leader.url(), .insecure_skip_tls_verify = true, .headers = {{"X-Muster-Pod-Uid", uid}}});
    return direct.send({.path = path}).value().status;
  };
  CHECK(status_with("/explain/default/pod/llama-0", own_uid) == 200);
  CHECK(status_with("/explain/other/pod/secret", secret["metadata"]["uid"].as_string()) == 200);
  for (const char* path : {"/explain/other/pod/secret", "/explain/other/pod/absent", "/status"})
    CHECK(status_with(path, own_uid) == 403);
  for (const char* path : {"/explain/default/pod/llama-0", "/queues"})
    CHECK(status_with(path, "guess") == 403);
  CHECK(leader.get("/status", cluster.token(kNobody)).status == 403);
  CHECK(leader.get("/status", cluster.token(kAdmin)).status == 200);
  CHECK_THAT(ask({"status"}, kAdmin).text, ContainsSubstring("<html") && ContainsSubstring("secret"));

  // The answer follows the running config.
  configure("24");
  REQUIRE(all_told("llama", "Unschedulable"));
  const Json more_nodes = first_step("gang/llama");
  REQUIRE(more_nodes["kind"].as_string() == "addNodes");
  api.create_all(nodes(std::stoi(more_nodes["value"].as_string()), {.name = "new", .gpus = 8}));
  CHECK(starts("llama"));
  // Until muster's own watch shows the Binding, the pod is only planned.
  CHECK(eventually([&] { return ask({"explain", "llama-0"}).text.contains("is on node"); }));
  CHECK_THAT(ask({"explain", "llama-0"}).text, ContainsSubstring("GpuPacking"));

  api.create(node(
      {.name = "kept",
       .gpus = 1,
       .extra = R"({"spec": {"taints": [{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}]}})"}));
  api.create(pod({.name = "small", .gpus = 1}));
  REQUIRE(
      eventually([&] { return find_pods(api, "small").all.at(0).message.contains("untolerated taint"); }));
  const Json tolerate = first_step("small");
  REQUIRE(tolerate["kind"].as_string() == "tolerate");
  Json spec = api.get(pod_path("small"))["spec"];
  spec["tolerations"].push_back(Json::Object{{"key", tolerate["key"]}, {"value", tolerate["value"]}});
  api.patch(pod_path("small"), Json::Object{{"spec", Json::Object{{"tolerations", spec["tolerations"]}}}});
  CHECK(starts("small"));

  api.create(pod({.name = "huge", .gpus = 9}));
  REQUIRE(all_told("huge", "Unschedulable"));
  const Printed lost = ask({"explain", "huge", "--service=kube-system/absent"});
  CHECK(lost.exit_code == 1);
  CHECK_THAT(lost.text,
             ContainsSubstring("pass --service") && ContainsSubstring("Insufficient nvidia.com/gpu"));
  CHECK_THAT(ask({"explain", "huge", "--service=kube-system/absent", "--url=" + leader.url()}).text,
             ContainsSubstring("request at most 8 nvidia.com/gpu a pod"));
  CHECK_THAT(ask({"explain", "job/absent"}).text,
             ContainsSubstring("no pod in namespace \"default\" is or belongs to \"job/absent\""));
}

}  // namespace
}  // namespace muster::launcher
