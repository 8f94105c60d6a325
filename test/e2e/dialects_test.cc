// Other projects' kinds are stood in for by definitions that accept any fields, and their pods are written
// as their controllers would write them.
#include <algorithm>
#include <format>

#include <absl/strings/ascii.h>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

using KeyMap = std::map<std::string, std::string>;

// JSON, written with single quotes.
std::string requote(std::string text) {
  std::ranges::replace(text, '\'', '"');
  return text;
}

struct ForeignObject {
  std::string api_version;
  std::string kind;
  std::string spec;
  std::string metadata;  // What follows the name.
};

class WithStandIns : public Scenario {
 public:
  WithStandIns() = default;
  WithStandIns(const WithStandIns&) = delete;
  ~WithStandIns() {
    kill_all();
    for (const std::string& path : made_) api.send({.method = "DELETE", .path = path}).IgnoreError();
  }

  // Definitions stay for the other scenarios, since removing one takes seconds.
  void define(const ForeignObject& object) {
    const size_t slash = object.api_version.find('/');
    const std::string group = object.api_version.substr(0, slash);
    if (!group.contains('.')) return;
    const std::string plural = absl::AsciiStrToLower(object.kind) + "s";
    const auto reply = api.send(
        {.method = "POST",
         .path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
         .body = requote(std::format(R"({{
        'metadata': {{'name': '{0}.{1}', 'annotations': {{'api-approved.kubernetes.io': 'unapproved'}}}},
        'spec': {{'group': '{1}', 'scope': '{2}', 'names': {{'kind': '{3}', 'plural': '{0}'}},
                  'versions': [{{'name': '{4}', 'served': true, 'storage': true, 'subresources': {{'status': {{}}}},
                    'schema': {{'openAPIV3Schema': {{'type': 'object', 'x-kubernetes-preserve-unknown-fields': true}}}}}}]}}}})",
                                     plural, group, object.kind == "Queue" ? "Cluster" : "Namespaced",
                                     object.kind, object.api_version.substr(slash + 1)))});
    REQUIRE((reply.ok() && (reply->ok() || reply->status == 409)));
  }

  Json make(const std::string& name, const ForeignObject& object) {
    Json made = api.create(parse_json(
        requote(std::format("{{'apiVersion':'{}','kind':'{}','metadata':{{'name':'{}'{}}},'spec':{{{}}}}}",
                            object.api_version, object.kind, name, object.metadata, object.spec))));
    made_.push_back(api.path_of(made) + "?propagationPolicy=Background");
    return made;
  }

 private:
  std::vector<std::string> made_;
};

struct GangRow {
  std::string name;  // Of the object, the pods and their nodes.
  std::string gang;
  ForeignObject object;  // If the pods need one.
  bool owns = false;
  KeyMap labels;
  KeyMap annotations;
  KeyMap first_labels;  // Of the first pod, in place of the others'.
  std::string variables;
};

const std::string kPodTemplate =
    "'template':{'metadata':{'labels':{'a':'b'}},'spec':{'containers':[{'name':'c','image':'i'}]";
const std::string kJobOfThree =
    "'parallelism':3,'completions':9," + kPodTemplate + ",'restartPolicy':'Never'}}";
const ForeignObject kCoschedulingGroup{"scheduling.x-k8s.io/v1alpha1", "PodGroup", "'minMember':3"};

// Each is a gang of three.
std::vector<GangRow> gang_rows() {
  const KeyMap all{{"muster.scheduler/min-members", "all"}};
  const std::string training = "training.kubeflow.org/job-name";
  const std::string job_set = "jobset.sigs.k8s.io/";
  const std::string group = "leaderworkerset.sigs.k8s.io/";
  return {
      {"batch", "job/batch", {"batch/v1", "Job", kJobOfThree}, true, {}, all},
      {"asked",
       "job/asked",
       {"batch/v1", "Job", kJobOfThree, ",'annotations':{'kai.scheduler/batch-min-member':'3'}"},
       true},
      {"stateful",
       "statefulset/stateful",
       {"apps/v1", "StatefulSet",
        "'replicas':3,'podManagementPolicy':'Parallel','selector':{'matchLabels':{'a':'b'}}," + kPodTemplate +
            "}}"},
       true,
       {},
       all},
      {"jobset",
       "jobset/jobset",
       {"jobset.x-k8s.io/v1alpha2", "JobSet", "'replicatedJobs':[{'name':'a','replicas':3}]"},
       false,
       {{job_set + "jobset-name", "jobset"}, {job_set + "replicatedjob-name", "a"}}},
      {.name = "train",
       .gang = "jobset/train/node",
       .object = {"trainer.kubeflow.org/v1alpha1", "TrainJob"},
       .labels = {{job_set + "jobset-name", "train"}, {job_set + "replicatedjob-name", "node"}},
       .variables = "{'name':'PET_NNODES','value':'3'}"},
      {"serve",
       "leaderworkerset/serve/0",
       {"leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "'leaderWorkerTemplate':{'size':3}"},
       false,
       {{group + "name", "serve"}, {group + "group-index", "0"}},
       {},
       {{group + "worker-index", "0"}}},
      {"torch",
       "pytorchjob/torch",
       {"kubeflow.org/v1", "PyTorchJob", "'pytorchReplicaSpecs':{'Master':{},'Worker':{'replicas':2}}"},
       true,
       {{training, "torch"}}},
      {"bare",
       "pytorchjob/bare",
       {"kubeflow.org/v1", "PyTorchJob", "'pytorchReplicaSpecs':{'Worker':{'replicas':3}}"},
       false,
       {{training, "bare"}, {"training.kubeflow.org/replica-type", "worker"}}},
      {"tensor",
       "tfjob/tensor",
       {"kubeflow.org/v1", "TFJob", "'tfReplicaSpecs':{'PS':{},'Worker':{'replicas':2}}"},
       true,
       {{training, "tensor"}}},
      {"mpi",
       "mpijob/mpi",
       {"kubeflow.org/v2beta1", "MPIJob",
        "'launcherCreationPolicy':'WaitForWorkersReady','mpiReplicaSpecs':{'Launcher':{},'Worker':{'replicas'"
        ":3}}"},
       true,
       {{training, "mpi"}}},
      {"ray",
       "raycluster/ray",
       {"ray.io/v1", "RayCluster", "'workerGroupSpecs':[{'groupName':'gpu','minReplicas':2,'replicas':8}]"},
       true,
       {{"ray.io/cluster", "ray"}, {"ray.io/node-type", "worker"}, {"ray.io/group", "gpu"}},
       {},
       {{"ray.io/node-type", "head"}}},
      {"plugin",
       "coscheduling/plugin",
       kCoschedulingGroup,
       false,
       {{"scheduling.x-k8s.io/pod-group", "plugin"}}},
      {"labels",
       "coscheduling/labels",
       {},
       false,
       {{"pod-group.scheduling.sigs.k8s.io/name", "labels"},
        {"pod-group.scheduling.sigs.k8s.io/min-available", "3"}}},
      {"koord",
       "coscheduling/koord",
       {},
       false,
       {},
       {{"gang.scheduling.koordinator.sh/name", "koord"},
        {"gang.scheduling.koordinator.sh/min-available", "3"}}},
      {"volcano",
       "volcano/volcano",
       {"scheduling.volcano.sh/v1beta1", "PodGroup", "'minMember':3,'queue':'default'"},
       false,
       {},
       {{"scheduling.k8s.io/group-name", "volcano"}}},
      {"kai",
       "kai/kai",
       {"scheduling.run.ai/v2alpha2", "PodGroup", "'minMember':3"},
       false,
       {},
       {{"pod-group-name", "kai"}}},
      {"kueue",
       "kueue/kueue",
       {},
       false,
       {{"kueue.x-k8s.io/pod-group-name", "kueue"}, {"kueue.x-k8s.io/queue-name", "local"}},
       {{"kueue.x-k8s.io/pod-group-total-count", "3"}}},
  };
}

Json member_of(const GangRow& row, int index, const Json& object) {
  PodSketch sketch{.name = std::format("{}-{}", row.name, index),
                   .gpus = 1,
                   .labels = index == 0 ? row.first_labels : KeyMap(),
                   .annotations = row.annotations};
  sketch.labels.insert(row.labels.begin(), row.labels.end());
  Json member = pod(sketch);
  member["spec"]["nodeSelector"]["row"] = row.name;
  Json container = member["spec"]["containers"].items().front();
  container["env"] = parse_json(requote("[" + row.variables + "]"));
  member["spec"]["containers"] = Json::Array{container};
  if (row.owns) {
    member["metadata"]["ownerReferences"].push_back(Json::Object{{"apiVersion", row.object.api_version},
                                                                 {"kind", row.object.kind},
                                                                 {"name", row.name},
                                                                 {"uid", object["metadata"]["uid"]},
                                                                 {"controller", true}});
  }
  return member;
}

TEST_CASE_METHOD(WithStandIns, "each owner's and dialect's gang starts whole or not at all") {
  const std::vector<GangRow> rows = gang_rows();
  for (const GangRow& row : rows) define(row.object);
  std::vector<Json> objects;
  std::vector<Json> more_nodes;
  std::vector<Expectation> waiting;
  std::vector<Expectation> bound;
  for (const GangRow& row : rows) {
    const Json object = row.object.kind.empty() ? Json() : make(row.name, row.object);
    for (int index = 0; index < 3; ++index) objects.push_back(member_of(row, index, object));
    objects.push_back(node({.name = row.name + "-a", .gpus = 2, .labels = {{"row", row.name}}}));
    more_nodes.push_back(node({.name = row.name + "-b", .gpus = 1, .labels = {{"row", row.name}}}));
    waiting.push_back(
        {.pods = row.name, .waiting = 3, .reason = "Unschedulable", .says = {"gang " + row.gang + ": "}});
    bound.push_back({.pods = row.name, .bound = 3});
  }
  api.create_all(objects);
  start();
  expect(waiting);
  api.create_all(more_nodes);
  expect(bound);
}

TEST_CASE_METHOD(WithStandIns, "pods wait for their PodGroup, whose API may come later") {
  api.create(node({.name = "box", .gpus = 8}));
  api.create_all(pods(3, {.name = "late", .gpus = 1, .labels = {{"scheduling.x-k8s.io/pod-group", "late"}}}));
  start();
  expect({{.pods = "late", .waiting = 3, .reason = "WaitingForMembers", .says = {"PodGroup \"late\""}}});
  define(kCoschedulingGroup);
  expect({{.pods = "late", .waiting = 3, .says = {"was not found"}}});
  make("late", kCoschedulingGroup);
  expect({{.pods = "late", .bound = 3}});
}

TEST_CASE_METHOD(WithStandIns,
                 "KAI's and Volcano's queues limit their pods, unless muster has one of the name") {
  const ForeignObject of_kai{"scheduling.run.ai/v2", "Queue",
                             "'resources':{'gpu':{'quota':1,'limit':2,'overQuotaWeight':1},'cpu':{'quota':-1,"
                             "'limit':-1},'memory':{'quota':-1,'limit':-1}}"};
  const ForeignObject of_volcano{"scheduling.volcano.sh/v1beta1", "Queue",
                                 "'parent':'root','capability':{'nvidia.com/gpu':1}"};
  define(of_kai);
  define(of_volcano);
  make("vision", of_kai);
  make("shadowed", of_kai);
  const Json speech = make("speech", of_volcano);
  configure(document("Queue", "shadowed", "limit: {nvidia.com/gpu: 3}"));
  api.create(node({.name = "box", .gpus = 16}));
  api.create_all(pods(4, {.name = "vision", .gpus = 1, .labels = {{"kai.scheduler/queue", "vision"}}}));
  api.create_all(pods(4, {.name = "shadowed", .gpus = 1, .labels = {{"kai.scheduler/queue", "shadowed"}}}));
  api.create_all(pods(
      4, {.name = "speech", .gpus = 1, .annotations = {{"scheduling.volcano.sh/queue-name", "speech"}}}));
  start();
  expect({{.pods = "vision", .bound = 2, .waiting = 2, .reason = "WaitingForQueue", .says = {"limit"}},
          {.pods = "shadowed", .bound = 3, .waiting = 1},
          {.pods = "speech", .bound = 1, .waiting = 3}});
  api.patch(api.path_of(speech), parse_json(R"({"spec":{"capability":{"nvidia.com/gpu":4}}})"));
  expect({{.pods = "speech", .bound = 4}});
}

TEST_CASE_METHOD(WithStandIns, "with kube-scheduler's permissions, pods that tell their size are a gang") {
  const GangRow torch{.name = "torch",
                      .labels = {{"training.kubeflow.org/job-name", "torch"}},
                      .variables = "{'name':'PET_NNODES','value':'3'}"};
  const GangRow ray{.name = "ray", .labels = {{"ray.io/cluster", "ray"}, {"ray.io/node-type", "worker"}}};
  define({"kubeflow.org/v1", "PyTorchJob"});
  for (const GangRow& row : {torch, ray}) {
    api.create(node({.name = row.name, .gpus = 2, .labels = {{"row", row.name}}}));
    for (int index = 0; index < 3; ++index) api.create(member_of(row, index, {}));
  }
  start({.user = kKubeScheduler});
  expect({{.pods = "torch", .waiting = 3, .says = {"gang pytorchjob/torch: "}},
          {.pods = "ray", .bound = 2, .waiting = 1}});
}

}  // namespace
}  // namespace muster::launcher
