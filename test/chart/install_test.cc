// Releases of the chart on a real control plane: every feature under the chart's permissions, and no trace
// after.

#include <csignal>

#include <absl/log/initialize.h>
#include <absl/strings/ascii.h>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/chart/site.h"
#include "test/launcher/device_plugin.h"

namespace muster::launcher {
namespace {

using Catch::Matchers::ContainsSubstring;

const std::string kFullValues = R"(
image: {repository: registry.example.com/muster, pullSecrets: [registry]}
config: {usageHalfLife: 2s, plugins: {GpuSharing: {admission: true, standInPods: true}}}
gpuNamespace: {name: held-gpus}
gpuPolicy: {enabled: true, namespaces: [tenant, held-gpus]}
tenantPolicy: {enabled: true, namespaces: [tenant, held-gpus]}
rbac: {viewers: [{kind: User, name: operator}]}
monitoring: {serviceMonitor: {enabled: true}, alerts: {enabled: true}, dashboard: {enabled: true}}
)";
const std::string kHeldPods = "/api/v1/namespaces/held-gpus/pods";
const std::string kWebhooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

struct Installing {
  // Starting a control plane takes seconds, so the cases share one.
  static Site& shared_site() {
    [[maybe_unused]] static const bool quiet = (absl::InitializeLog(), true);
    static Site site;
    return site;
  }

  void define_kind(const std::string& group, const std::string& version, const std::string& kind) {
    site.apply(absl::StrReplaceAll(R"(
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: PLURAL.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: KIND, plural: PLURAL}
  versions: [{name: VERSION, served: true, storage: true, subresources: {status: {}},
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
)",
                                   {{"GROUP", group},
                                    {"VERSION", version},
                                    {"KIND", kind},
                                    {"PLURAL", absl::AsciiStrToLower(kind) + "s"}}));
    REQUIRE(shows(std::format("/apis/{}/{}", group, version), std::format(R"("kind":"{}")", kind)));
  }

  bool binds(const std::string& prefix, int count = 1) {
    return eventually([&] { return find_pods(api, prefix).bound() == count; });
  }
  bool waits(const std::string& name, const std::string& reason) {
    return eventually([&] { return find_pods(api, name).all.at(0).reason == reason; });
  }
  bool shows(const std::string& path, const std::string& text) {
    return eventually([&] { return api.send({.path = path}).value().body.contains(text); });
  }
  bool is_gone(const std::string& path) {
    return eventually([&] { return api.send({.path = path}).value().status == 404; });
  }
  kube::Response try_out(const Json& object, const std::string& ns = "default") {
    return api
        .send({.method = "POST",
               .path = "/api/v1/namespaces/" + ns + "/pods?dryRun=All",
               .body = object.dump()})
        .value();
  }
  static Json sharer(const std::string& name, const std::string& fraction, const std::string& extra = "") {
    return pod({.name = name, .annotations = {{"muster.scheduler/gpu-fraction", fraction}}, .extra = extra});
  }
  bool admits_sharers() { return try_out(sharer("probe", "0.5")).body.contains("NVIDIA_VISIBLE_DEVICES"); }
  std::string ask(Command words) {
    words.insert(words.begin(), muster_program());
    return Site::succeeds(site.terminal.run(std::move(words)));
  }

  void check_gangs_and_preemption() {
    api.create_all(gang(2, {.name = "train", .gpus = 4, .queue = "vision"}));
    REQUIRE(binds("train", 2));
    CHECK(shows("/api/v1/namespaces/default/events", "Scheduled"));
    CHECK(shows("/api/v1/namespaces/sched/configmaps/muster-usage", "vision"));
    api.create(pod({.name = "urgent",
                    .gpus = 4,
                    .queue = "vision",
                    .extra = R"({"spec": {"priorityClassName": "urgent"}})"}));
    CHECK(binds("urgent"));
    CHECK(binds("train", 0));
  }

  void check_objects() {
    site.apply(
        "{apiVersion: muster.scheduler/v1, kind: Queue, metadata: {name: speech}, spec: {limit: {cpu: 1}}}");
    CHECK(shows("/apis/muster.scheduler/v1/queues/speech", "Accepted"));
    api.create(pod({.name = "listen", .cpu = "1", .queue = "speech"}));
    CHECK(binds("listen"));
    site.apply(
        "{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: ash}, spec: "
        "{minMember: 1}}");
    api.create(pod({.name = "erupt", .annotations = {{"scheduling.k8s.io/group-name", "ash"}}}));
    CHECK(shows("/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups/ash",
                R"("phase":"Running")"));
  }

  void check_claims() {
    site.apply(R"(
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local},
 provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {storageClassName: local,
 capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: disk.example.com, volumeHandle: a}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: local,
 accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
)");
    api.create(pod(
        {.name = "store",
         .extra =
             R"({"spec": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}})"}));
    CHECK(binds("store"));
    if (!api.send({.path = "/apis/resource.k8s.io/v1"}).value().ok()) return;  // Before Kubernetes 1.34.
    site.apply(R"(
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: any}, spec: {}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: cards}, spec: {driver: card.example.com,
 nodeName: gpu-0, pool: {name: cards, generation: 1, resourceSliceCount: 1}, devices: [{name: one}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: card},
 spec: {devices: {requests: [{name: r, exactly: {deviceClassName: any}}]}}}
)");
    api.create(
        pod({.name = "device",
             .extra = R"({"spec": {"resourceClaims": [{"name": "c", "resourceClaimName": "card"}]}})"}));
    CHECK(binds("device"));
  }

  void check_policy() {
    const auto other = [](const std::string& more = "") {
      return R"({"spec": {"schedulerName": "default-scheduler")" + more + "}}";
    };
    const auto init = [&](const std::string& limits) {
      return pod(
          {.name = "p",
           .extra = other(R"(, "initContainers": [{"name": "i", "image": "i", "resources": {"limits": )" +
                          limits + "}}]")});
    };
    const std::string needs_name = "needs schedulerName: muster";
    const struct {
      const char* name;
      Json object;
      std::string refusal;
      const char* ns = "tenant";
    } rows[] = {
        {"whole GPUs", pod({.name = "p", .gpus = 1, .extra = other()}), needs_name},
        {"a fraction", sharer("p", "0.5", other()), needs_name},
        {"KAI's key", pod({.name = "p", .annotations = {{"gpu-memory", "100"}}, .extra = other()}),
         needs_name},
        {"an init container", init(R"({"amd.com/gpu": 1})"), needs_name},
        {"MIG", init(R"({"nvidia.com/mig-1g.5gb": 1})"), needs_name},
        {"a node of its own choice", pod({.name = "p", .gpus = 1, .node = "gpu-0"}), "may not set nodeName"},
        {"a reservation pod", pod({.name = "p", .labels = {{"muster.scheduler/reserved-gpu", "0"}}}),
         "only muster makes"},
        {"a made-up DaemonSet",
         pod({.name = "p",
              .extra =
                  R"({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d"}]}})"}),
         "only the DaemonSet controller"},
        {"zero GPUs", init(R"({"nvidia.com/gpu": 0, "cpu": 1})"), ""},
        {"no GPUs", pod({.name = "p", .extra = other()}), ""},
        {"naming muster", pod({.name = "p", .gpus = 1}), ""},
        {"another namespace", pod({.name = "p", .gpus = 1, .extra = other()}), "", "default"},
    };
    for (const auto& row : rows) {
      const kube::Response reply = try_out(row.object, row.ns);
      INFO(row.name << ": " << reply.body);
      CHECK(reply.ok() == row.refusal.empty());
      CHECK(reply.body.contains(row.refusal));
    }
    Json::Array policies;
    REQUIRE(eventually([&] {
      policies = api.list("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies");
      return std::ranges::all_of(policies, [](const Json& policy) {
        return policy["status"]["observedGeneration"] == policy["metadata"]["generation"];
      });
    }));
    for (const Json& policy : policies) CHECK(policy["status"]["typeChecking"].dump() == "{}");
    check_edits();
  }

  void check_edits() {
    for (const char* node : {"", "gpu-0"}) {
      api.create(pod({.name = std::string("edited") + node,
                      .queue = "undeclared",
                      .node = node,
                      .extra = R"({"metadata": {"namespace": "tenant"}})"}));
    }
    const auto may = [&](const std::string& name, const char* metadata) {
      const auto reply = api.send({.method = "PATCH",
                                   .path = "/api/v1/namespaces/tenant/pods/" + name + "?dryRun=All",
                                   .content_type = kube::kMergePatch,
                                   .body = std::format(R"({{"metadata": {}}})", metadata)});
      CHECK((reply.value().ok() || reply->body.contains("may not change once it has a node")));
      return reply->ok();
    };
    for (const char* edit : {R"({"labels": {"muster.scheduler/queue": "other"}})", R"({"labels": null})",
                             R"({"labels": {"muster.scheduler/preemptible": "false"}})",
                             R"({"annotations": {"muster.scheduler/gpu-ids": "GPU-1"}})",
                             R"({"annotations": {"gas-container-cards": "card0"}})"}) {
      INFO(edit);
      CHECK(may("edited", edit));
      CHECK(!may("editedgpu-0", edit));
    }
    CHECK(may("editedgpu-0", R"({"labels": {"app": "new"}, "annotations": {"note": "new"}})"));
    for (const char* name : {"edited", "editedgpu-0"})
      api.remove_now(std::string("/api/v1/namespaces/tenant/pods/") + name);
  }

  // The policy covers the namespace of muster's own pods too.
  void check_sharing() {
    DevicePlugin plugin(site.cluster);
    REQUIRE(eventually([&] { return admits_sharers(); }));
    api.create(sharer("half", "0.5"));
    REQUIRE(eventually([&] { return plugin.visible_devices("half").starts_with("GPU-"); }));
    const Json reservation = api.list(kHeldPods).at(0)["spec"];
    CHECK(reservation["containers"].items().at(0)["image"].as_string().starts_with(
        "registry.example.com/muster:"));
    CHECK(reservation["imagePullSecrets"].dump() == R"([{"name":"registry"}])");
    api.create(sharer("brief", "0.9"));
    REQUIRE(binds("brief"));
    api.remove_now(pod_path("brief"));
    CHECK(eventually([&] { return api.list(kHeldPods).size() == 1; }));
    api.create(sharer("stranded", "0.5", R"({"spec": {"nodeSelector": {"pool": "absent"}}})"));
    CHECK(shows(kHeldPods + "?labelSelector=muster.scheduler/stand-in", "Unschedulable"));
    CHECK(shows("/api/v1/namespaces/held-gpus", R"("pod-security.kubernetes.io/enforce":"restricted")"));
  }

  void check_questions(const Replica& leader) {
    api.create(pod({.name = "huge", .gpus = 9}));
    REQUIRE(waits("huge", "Unschedulable"));
    // `urgent` fills one node, and a reservation pod holds a GPU of the other.
    CHECK_THAT(ask({"explain", "huge", "--service=sched/muster"}), ContainsSubstring("request at most 3"));
    CHECK_THAT(ask({"queues", "--service=sched/muster"}), ContainsSubstring("vision"));
    CHECK_THAT(ask({"status", "--service=sched/muster"}), ContainsSubstring("huge"));
    CHECK(site.kubectl({"get", "--as=anyone",
                        "--raw=/api/v1/namespaces/sched/services/https:muster:https/proxy/healthz"})
              .exit_code == 0);
    for (const std::string user : {"operator", "anyone"})
      CHECK((site.kubectl({"create", "token", "muster-viewer", "-n", "sched", "--as=" + user}).exit_code ==
             0) == (user == "operator"));

    const Json monitor = api.get("/apis/monitoring.coreos.com/v1/namespaces/sched/servicemonitors/muster");
    const Json secret = api.get(
        "/api/v1/namespaces/sched/secrets/" +
        monitor["spec"]["endpoints"].items().at(0)["authorization"]["credentials"]["name"].as_string());
    const std::string account =
        secret["metadata"]["annotations"]["kubernetes.io/service-account.name"].as_string();
    CHECK(leader.get("/metrics", site.token_of("sched", account)).body.contains("scheduler_pending_pods"));
    CHECK(leader.get("/metrics").status / 100 == 4);
  }

  void check_flow_schemas() {
    const std::string metrics = api.send({.path = "/metrics"}).value().body;
    const Json::Array schemas = api.list(
        "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas?labelSelector=app.kubernetes.io/name%3Dmuster");
    CHECK(schemas.size() == 2);
    for (const Json& schema : schemas) {
      const std::string& name = schema["metadata"]["name"].as_string();
      CHECK(metrics.contains(
          std::format(R"(dispatched_requests_total{{flow_schema="{}",priority_level="{}"}})", name,
                      name.ends_with("-leader") ? "leader-election" : "workload-high")));
    }
  }

  // It has the first one's release name, and a Deployment for each of two groups of shards.
  void check_second_release() {
    site.add_restricted_namespace("second");
    const auto values = [](const char* admission) {
      return std::format(R"(
schedulerName: second
config: {{plugins: {{GpuSharing: {{reservation: none, admission: {}}}}}}}
rbac: {{admission: true}}
shardGroups: {{general: {{shards: [default]}}, fast: {{shards: [h100]}}}}
)",
                         admission);
    };
    site.install("second", "muster", values("true"));
    api.create(node({.name = "h100", .labels = {{"pool", "h100"}}}));
    site.apply(
        "{apiVersion: muster.scheduler/v1, kind: SchedulingShard, metadata: {name: h100}, spec: "
        "{nodeSelector: {matchLabels: {pool: h100}}}}");
    const std::array replicas = {site.start("second", "muster"), site.start("second", "muster-fast")};
    const std::string second = R"({"spec": {"schedulerName": "second"}})";
    api.create(pod({.name = "plain", .extra = second}));
    api.create(pod({.name = "quick", .labels = {{"muster.scheduler/shard", "h100"}}, .extra = second}));
    CHECK(binds("plain"));
    CHECK(binds("quick"));
    CHECK(find_pods(api, "quick").nodes() == std::set<std::string>{"h100"});
    CHECK_THAT(ask({"explain", "quick", "-A", "--service=second/muster-fast"}), ContainsSubstring("h100"));
    CHECK(eventually([&] { return try_out(sharer("p", "x", second)).status == 400; }));
    CHECK(admits_sharers());

    // With the permission but not the setting, the release's object stays, empty.
    site.install("second", "muster", values("false"));
    for (const Replica& replica : replicas) site.refresh_mount(replica);
    CHECK(eventually([&] { return try_out(sharer("p", "x", second)).ok(); }));
    CHECK(api.list(kWebhooks).size() == 2);
    site.check_nothing_forbidden("second", "muster");
    site.uninstall("second", "muster");
  }

  std::string left_behind() {
    const std::string kinds =
        "deployments,services,serviceaccounts,configmaps,secrets,poddisruptionbudgets,roles,rolebindings,"
        "clusterroles,clusterrolebindings,priorityclasses,flowschemas,validatingadmissionpolicies,"
        "validatingadmissionpolicybindings";
    return Site::succeeds(site.kubectl(
        {"get", "--all-namespaces", "--output=name", "--selector=app.kubernetes.io/name=muster", kinds}));
  }

  Site& site = shared_site();
  Client& api = site.api;
};

TEST_CASE_METHOD(
    Installing,
    "a release runs every feature with nothing forbidden, beside another, and uninstalls cleanly") {
  site.add_restricted_namespace("sched");
  site.apply(
      "{apiVersion: v1, kind: Namespace, metadata: {name: tenant}}\n---\n"
      "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 100}");
  define_kind("monitoring.coreos.com", "v1", "ServiceMonitor");
  define_kind("monitoring.coreos.com", "v1", "PrometheusRule");
  define_kind("scheduling.volcano.sh", "v1beta1", "PodGroup");
  api.create_all(nodes(2, {.name = "gpu", .gpus = 4}));
  site.install("sched", "muster", kFullValues + "queues: {vision: {}}");
  const Replica leader = site.start("sched", "muster");
  REQUIRE(shows("/apis/coordination.k8s.io/v1/namespaces/sched/leases/muster", "holderIdentity"));
  const Replica standby = site.start("sched", "muster");

  check_gangs_and_preemption();
  check_objects();
  check_claims();
  check_sharing();
  check_policy();
  check_questions(leader);
  check_flow_schemas();

  // An upgrade that changes the config restarts nothing, and leaves the webhook as muster wrote it.
  api.create(pod({.name = "early", .queue = "later"}));
  REQUIRE(waits("early", "WaitingForQueue"));
  const Json webhooks = api.list(kWebhooks).at(0);
  site.install("sched", "muster", kFullValues + "queues: {vision: {}, later: {}}");
  site.refresh_mount(leader);
  CHECK(binds("early"));
  CHECK(api.get("/apis/apps/v1/namespaces/sched/deployments/muster")["metadata"]["generation"].as_int() == 1);
  CHECK(api.list(kWebhooks).at(0)["webhooks"] == webhooks["webhooks"]);

  check_second_release();
  CHECK(admits_sharers());
  site.check_nothing_forbidden("sched", "muster");

  // muster outlives the uninstall, as a terminating pod does, and must put nothing back.
  site.uninstall("sched", "muster");
  CHECK(eventually([&] { return api.list(kHeldPods).empty(); }));
  CHECK(api.list(kWebhooks).empty());
  CHECK(left_behind().empty());
  CHECK(eventually([&] { return try_out(pod({.name = "p", .gpus = 1, .node = "gpu-0"}), "tenant").ok(); }));
  CHECK(api.get("/apis/muster.scheduler/v1/queues/speech")["spec"]["limit"]["cpu"].as_int() == 1);
  CHECK(binds("urgent"));
}

TEST_CASE_METHOD(Installing,
                 "the plain manifest runs, answers with no flags, and is removed without its CRDs") {
  const std::string manifest = in_sources("deploy/muster.yaml");
  Site::succeeds(site.kubectl({"apply", "--server-side", "--force-conflicts", "-f", manifest}));
  const Replica replica = site.start("kube-system", "muster");
  api.create(pod({.name = "vast", .cpu = "1000"}));
  REQUIRE(waits("vast", "Unschedulable"));
  CHECK_THAT(ask({"explain", "vast", "-A"}), ContainsSubstring("the pod needs 1000"));
  replica.process->signal(SIGTERM);
  CHECK(replica.process->wait() == 0);
  site.check_nothing_forbidden("kube-system", "muster");
  Site::succeeds(site.kubectl({"delete", "-f", manifest, "-l", "app.kubernetes.io/instance=muster"}));
  CHECK(left_behind().empty());
  CHECK(api.send({.path = "/apis/muster.scheduler/v1/queues"}).value().ok());
}

TEST_CASE_METHOD(Installing,
                 "a kubelet can set the labels that docs/node-labels.md calls unsafe, and no others") {
  Site::succeeds(site.kubectl(
      {"create", "clusterrolebinding", "nodes", "--clusterrole=system:node", "--group=system:nodes"}));
  Client kubelet([&] {
    kube::ConnectionSettings settings = site.cluster.settings();
    settings.headers = {{"Impersonate-User", "system:node:system"}, {"Impersonate-Group", "system:nodes"}};
    return settings;
  }());
  const auto may_patch = [&](const std::string& patch) {
    return kubelet
        .send({.method = "PATCH",
               .path = node_path("system") + "?dryRun=All",
               .content_type = kube::kMergePatch,
               .body = patch})
        .value()
        .ok();
  };
  const auto may_set = [&](const char* key) {
    return may_patch(std::format(R"({{"metadata": {{"labels": {{"{}": "x"}}}}}})", key));
  };
  REQUIRE(eventually([&] { return may_set("pool"); }));
  for (const char* key :
       {"example.com/pool", "nvidia.com/gpu.product", "kubernetes.io/hostname", "topology.kubernetes.io/zone",
        "node.kubernetes.io/instance-type", "feature.node.kubernetes.io/a", "kubelet.kubernetes.io/a"}) {
    INFO(key);
    CHECK(may_set(key));
  }
  for (const char* key : {"node-restriction.kubernetes.io/pool",
                          "example.com.node-restriction.kubernetes.io/pool", "node-role.kubernetes.io/gpu"}) {
    INFO(key);
    CHECK_FALSE(may_set(key));
  }
  CHECK_FALSE(may_patch(R"({"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}})"));
}

}  // namespace
}  // namespace muster::launcher
