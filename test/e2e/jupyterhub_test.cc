// muster in the place of JupyterHub's user-scheduler, with the command, configuration, role, probes and
// security context that the Helm chart gives to kube-scheduler.

#include <algorithm>
#include <csignal>
#include <format>
#include <map>

#include <absl/strings/str_split.h>
#include <absl/strings/substitute.h>
#include <catch2/catch_test_macros.hpp>
#include <unistd.h>

#include "test/launcher/objects.h"
#include "test/launcher/scheduler.h"

namespace muster::launcher {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSchedulerName = "jupyterhub-user-scheduler";
constexpr int kSeatsPerNode = 4;

// Only `clientConnection` is not the chart's: outside a pod, no service account is mounted.
constexpr const char* kConfig = R"(
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: $0
leaderElection:
  resourceLock: leases
  resourceName: user-scheduler-lock
  resourceNamespace: default
profiles:
  - schedulerName: $1
    plugins:
      score:
        disabled:
          - name: NodeResourcesBalancedAllocation
          - name: NodeAffinity
          - name: InterPodAffinity
          - name: NodeResourcesFit
          - name: ImageLocality
        enabled:
          - {name: NodeAffinity, weight: 14631}
          - {name: InterPodAffinity, weight: 1331}
          - {name: NodeResourcesFit, weight: 121}
          - {name: ImageLocality, weight: 11}
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
            resources:
              - {name: cpu, weight: 1}
              - {name: memory, weight: 1}
)";

Json words(std::string_view text) {
  Json list = Json::Array{};
  for (const std::string_view word : absl::StrSplit(text, ' ')) list.push_back(word);
  return list;
}

Json chart_role() {
  constexpr const char* kRead = "get list watch";
  const struct {
    const char* group;
    const char* resources;
    const char* verbs;
    const char* only_name;
  } rules[] = {
      {"", "nodes pods namespaces services replicationcontrollers persistentvolumes persistentvolumeclaims",
       kRead},
      {"apps", "replicasets statefulsets", kRead},
      {"policy", "poddisruptionbudgets", kRead},
      {"storage.k8s.io", "storageclasses csinodes csidrivers csistoragecapacities volumeattachments", kRead},
      {"resource.k8s.io", "deviceclasses resourceslices resourceclaims resourceclaims/status", kRead},
      {"", "pods", "delete"},
      {"", "bindings pods/binding", "create"},
      {"authentication.k8s.io", "tokenreviews", "create"},
      {"authorization.k8s.io", "subjectaccessreviews", "create"},
      {"", "pods/status persistentvolumes persistentvolumeclaims", "patch update"},
      {"resource.k8s.io", "resourceclaims resourceclaims/status resourceclaims/binding", "patch update"},
      {"", "pods/finalizers", "update"},
      {"", "events", "create patch update"},
      {"events.k8s.io", "events", "create patch update"},
      {"coordination.k8s.io", "leases", "create"},
      {"coordination.k8s.io", "leases", "get list update watch", "user-scheduler-lock"},
      {"coordination.k8s.io", "leasecandidates",
       "create delete deletecollection get list patch update watch"},
  };
  Json role = parse_json(
      R"({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "user-scheduler"}})");
  for (const auto& [group, resources, verbs, only_name] : rules) {
    Json rule =
        Json::Object{{"apiGroups", words(group)}, {"resources", words(resources)}, {"verbs", words(verbs)}};
    if (only_name != nullptr) rule["resourceNames"] = words(only_name);
    role["rules"].push_back(rule);
  }
  return role;
}

// Makes the service account, binds it to the chart's role and to no other, and returns a token for it.
std::string grant_role(Client& api) {
  api.create(chart_role());
  api.create(parse_json(R"({
    "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "user-scheduler"},
    "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "user-scheduler"},
    "subjects": [{"kind": "ServiceAccount", "name": "user-scheduler", "namespace": "default"}]})"));
  const Json account = api.create(parse_json(
      R"({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "user-scheduler"}})"));
  const auto reply =
      api.send({.method = "POST", .path = api.path_of(account) + "/token", .body = R"({"spec": {}})"});
  REQUIRE((reply.ok() && reply->ok()));
  return parse_json(reply->body)["status"]["token"].as_string();
}

// What a container would hold: the program, its libraries and its mounted files. They are copies, since
// the originals may lie in a home folder that another user cannot enter.
class Image {
 public:
  Image(ControlPlane& cluster, const std::string& token) {
    fs::copy_file(muster_program(), root() / "kube-scheduler");
    const std::string loaded = folder_.run({"/usr/bin/env", "LD_TRACE_LOADED_OBJECTS=1", muster_program()});
    for (const std::string_view line : absl::StrSplit(loaded, '\n')) {
      const size_t arrow = line.find(" => /");  // As in `libz.so.1 => /lib/libz.so.1 (0x7f00)`.
      if (arrow == std::string_view::npos) continue;
      const fs::path library = line.substr(0, line.rfind(" (")).substr(arrow + 4);
      fs::copy_file(library, root() / library.filename());
    }

    const fs::path authority = folder_.write("ca.crt", read_file(cluster.authority().certificate()));
    const fs::path kubeconfig =
        folder_.write("kubeconfig", absl::Substitute(R"({
      "apiVersion": "v1", "kind": "Config", "current-context": "hub",
      "clusters": [{"name": "hub", "cluster": {"server": "$0", "certificate-authority": "$1"}}],
      "users": [{"name": "hub", "user": {"token": "$2"}}],
      "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": "hub"}}]})",
                                                     cluster.url(), authority.string(), token));
    folder_.write("config.yaml", absl::Substitute(kConfig, kubeconfig.string(), kSchedulerName));

    if (geteuid() != 0) return;
    const auto hand_over = [](const fs::path& path) {
      return chown(path.c_str(), kUnprivilegedId, kUnprivilegedId) == 0;
    };
    REQUIRE(std::ranges::all_of(fs::directory_iterator(root()), hand_over));
    REQUIRE(hand_over(root()));
  }

  const fs::path& root() const { return folder_.path(); }

 private:
  ScratchFolder folder_;
};

class Replica {
 public:
  Replica(const Image& image, fs::path log_file)
      : process({"/usr/bin/env", "-i", "LD_LIBRARY_PATH=" + image.root().string(),
                 image.root() / "kube-scheduler", "--config=" + (image.root() / "config.yaml").string(),
                 "--authentication-skip-lookup=true", "--v=4", "--bind-address=127.0.0.1",
                 std::format("--secure-port={}", port)},
                std::move(log_file), Privileges::kNone) {}

  // Like the kubelet, this does not verify the certificate.
  kube::Response get(const std::string& path, const std::string& token = "") const {
    Client client({.server = std::format("https://127.0.0.1:{}", port),
                   .insecure_skip_tls_verify = true,
                   .token = token});
    return client.send({.path = path, .timeout = absl::Seconds(10)}).value_or(kube::Response{});
  }

  bool passes_probe() const { return get("/healthz").status == 200; }

  const uint16_t port = free_port();
  Process process;
};

void check_unprivileged(const Process& process) {
  const std::string status = read_file(std::format("/proc/{}/status", process.pid()));
  INFO(status);
  const bool was_root = geteuid() == 0;
  CHECK(status.contains(std::format("\nUid:\t{0}\t{0}\t{0}\t{0}\n", was_root ? kUnprivilegedId : geteuid())));
  CHECK(status.contains(std::format("\nGid:\t{0}\t{0}\t{0}\t{0}\n", was_root ? kUnprivilegedId : getegid())));
  CHECK(status.contains("\nCapPrm:\t0000000000000000\n"));
  CHECK(status.contains("\nNoNewPrivs:\t1\n"));
}

// A pod that takes one of a node's seats.
Json seat(const std::string& name, const std::string& node = "") {
  Json made = pod({.name = name, .cpu = "500m", .memory = "4Gi", .node = node});
  made["spec"]["schedulerName"] = kSchedulerName;
  return made;
}

Json placeholders(int count) {
  Json set =
      parse_json(R"({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "placeholder"},
    "spec": {"podManagementPolicy": "Parallel", "serviceName": "placeholder",
             "selector": {"matchLabels": {"component": "user-placeholder"}},
             "template": {"metadata": {"labels": {"component": "user-placeholder"}}}}})");
  set["spec"]["replicas"] = count;
  Json& spec = set["spec"]["template"]["spec"] = seat("")["spec"];
  spec["priorityClassName"] = "user-placeholder";
  spec["terminationGracePeriodSeconds"] = 0;
  return set;
}

// A user whose home can only be on `node`, and is bound on first use.
void add_user_with_home(Client& api, const std::string& name, const std::string& node) {
  const Json storage = parse_json(absl::Substitute(R"([
    {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "homes"},
     "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"},
    {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "home"},
     "spec": {"storageClassName": "homes", "capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"],
              "local": {"path": "/homes/0"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [
                {"key": "kubernetes.io/hostname", "operator": "In", "values": ["$0"]}]}]}}}},
    {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "home"},
     "spec": {"storageClassName": "homes", "accessModes": ["ReadWriteOnce"],
              "resources": {"requests": {"storage": "10Gi"}}}}])",
                                                   node));
  for (const Json& object : storage.items()) api.create(object);
  Json user = seat(name);
  user["spec"]["volumes"] =
      parse_json(R"([{"name": "home", "persistentVolumeClaim": {"claimName": "home"}}])");
  api.create(user);
}

class Hub {
 public:
  ControlPlane cluster;
  Client& api = cluster.api();
  const Image image{cluster, grant_role(api)};
  Replica replicas[2] = {{image, cluster.folder().path() / "replica-0.log"},
                         {image, cluster.folder().path() / "replica-1.log"}};

  void await(std::string_view what, const std::function<bool()>& condition) {
    const bool held = eventually(condition);
    INFO("waiting for " << what << "\n" << find_pods(api).describe());
    INFO(replicas[0].process.log_tail() << "\n" << replicas[1].process.log_tail());
    REQUIRE(held);
  }

  // Waits until this many of the pods are bound and this many are Unschedulable, and checks that no node
  // is past full.
  PodStates await_pods(std::string_view prefix, int bound, int unschedulable = 0) {
    PodStates pods;
    await(std::format("{} of {}* to be bound, and {} Unschedulable", bound, prefix, unschedulable), [&] {
      pods = find_pods(api, prefix);
      return pods.bound() == bound && pods.waiting() == unschedulable &&
             std::ranges::count(pods.all, "Unschedulable", &PodState::reason) == unschedulable;
    });
    std::map<std::string, int> seated;
    for (const Json& pod : api.list("/api/v1/pods?fieldSelector=spec.nodeName!="))
      ++seated[pod["spec"]["nodeName"].as_string()];
    for (const auto& [node, count] : seated) CHECK(count <= kSeatsPerNode);
    return pods;
  }

  void add_users(std::string_view prefix, int count) {
    for (int index = 0; index < count; ++index) api.create(seat(std::format("{}-{}", prefix, index)));
  }

  bool leads(const Replica& replica) {
    const std::string metrics = replica.get("/metrics", cluster.token()).body;
    return metrics.contains("\nleader_election_master_status{name=\"user-scheduler-lock\"} 1\n");
  }

  std::string lock_holder() {
    const Json lock = api.get("/apis/coordination.k8s.io/v1/namespaces/default/leases/user-scheduler-lock");
    return lock["spec"]["holderIdentity"].as_string();
  }
};

TEST_CASE_METHOD(Hub, "muster stands in for JupyterHub's user-scheduler") {
  cluster.start_controllers();
  api.create(parse_json(R"({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
                            "metadata": {"name": "user-placeholder"}, "value": -10})"));
  api.create_all(nodes(3, {.name = "node", .cpu = "4", .memory = "16Gi"}));
  api.create(seat("hub", "node-1"));

  await("both replicas to pass the probe",
        [&] { return std::ranges::all_of(replicas, &Replica::passes_probe); });
  for (const Replica& replica : replicas) check_unprivileged(replica.process);
  await("a leader", [&] { return leads(replicas[0]) || leads(replicas[1]); });
  Replica& leader = replicas[leads(replicas[0]) ? 0 : 1];
  Replica& standby = replicas[&leader == replicas ? 1 : 0];
  const std::string first_holder = lock_holder();
  CHECK(!first_holder.empty());

  // Users fill the fullest node, and then open one more node rather than two.
  add_users("user-early", 3);
  CHECK(await_pods("user-early", 3).nodes() == std::set<std::string>{"node-1"});
  add_users("user-next", 2);
  const std::set<std::string> opened = await_pods("user-next", 2).nodes();
  REQUIRE(opened.size() == 1);

  const std::string empty_node = opened.contains("node-0") ? "node-2" : "node-0";
  add_user_with_home(api, "user-home", empty_node);
  CHECK(await_pods("user-home", 1).nodes() == std::set{empty_node});

  // Placeholders take the five seats that are left. A user takes one back, and the placeholder that
  // replaces the victim is what makes an autoscaler add a node.
  api.create(placeholders(5));
  await_pods("placeholder", 5);
  add_users("user-late", 1);
  await_pods("user-late", 1);
  await_pods("placeholder", 4, 1);

  CHECK(leader.passes_probe());
  CHECK(standby.passes_probe());
  CHECK(standby.get("/metrics", cluster.token()).ok());
  CHECK(!leads(standby));
  CHECK(lock_holder() == first_holder);
  leader.process.signal(SIGTERM);
  CHECK(leader.process.wait() == 0);

  // The standby gives users the last four seats, and puts no user out for the fifth.
  add_users("user-last", 5);
  await_pods("user", 11, 1);
  await_pods("placeholder", 0, 5);
  CHECK(find_pods(api, "user-last").waiting() == 1);
  CHECK(leads(standby));
  CHECK(lock_holder() != first_holder);
  CHECK(standby.passes_probe());
}

}  // namespace
}  // namespace muster::launcher
