#include "scheduler/cache/dialects.h"

#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <catch2/catch_test_macros.hpp>

#include "framework/cluster.h"
#include "scheduler/cache/decode.h"
#include "scheduler/cache/informers.h"
#include "scheduler/kube/json.h"
#include "test/launcher/client.h"

namespace muster {
namespace {

using kube::Json;

// From the inside of a JSON object, written with single quotes.
Json fields(std::string text) {
  std::ranges::replace(text, '\'', '"');
  return launcher::parse_json("{" + text + "}");
}

struct MemberSketch {
  std::string labels;
  std::string annotations;
  std::string owner;  // `apiVersion kind`. It is named x, and its UID is u.
  std::string spec;
  std::string phase;
  bool controller = true;
};

// It is named x, and its UID is u.
struct ObjectSketch {
  std::string path;  // The end of its collection's path.
  std::string spec;
  std::string metadata;
  std::string status;
};

PodInfo member(const MemberSketch& sketch, const std::string& uid = "p") {
  Json pod = Json::Object{{"spec", fields(sketch.spec)}, {"status", Json::Object{{"phase", sketch.phase}}}};
  Json& metadata = pod["metadata"] = Json::Object{{"namespace", "ml"},
                                                  {"uid", uid},
                                                  {"labels", fields(sketch.labels)},
                                                  {"annotations", fields(sketch.annotations)}};
  if (const size_t space = sketch.owner.find(' '); space != std::string::npos) {
    metadata["ownerReferences"].push_back(Json::Object{{"apiVersion", sketch.owner.substr(0, space)},
                                                       {"kind", sketch.owner.substr(space + 1)},
                                                       {"name", "x"},
                                                       {"uid", "u"},
                                                       {"controller", sketch.controller}});
  }
  return decode_pod(kube::decode_json<wire::Pod>(pod.dump()).value());
}

// What the informer of the object's kind makes of it.
DeclarationChange declare(const ObjectSketch& sketch) {
  Json object = Json::Object{{"spec", fields(sketch.spec)}, {"status", fields(sketch.status)}};
  object["metadata"] = fields("'name':'x','uid':'u','namespace':'ml'" + sketch.metadata);
  DeclarationChange result;
  const std::function<void(Change)> keep = [&](Change change) {
    result = std::get<DeclarationChange>(change);
  };
  for (const cache::Kinds kinds = watched_kinds(false); const auto& [collection, make_listener] : kinds.all) {
    if (!collection.path.ends_with(sketch.path)) continue;
    const auto upsert = [&](const kube::Source& source) {
      make_listener(keep, [] {})->upsert(source);
      return absl::OkStatus();
    };
    REQUIRE(kube::parse_body(kube::kJson, object.dump(), upsert).ok());
  }
  REQUIRE_FALSE(result.objects.empty());
  return result;
}

std::string summary(const PodInfo& pod) {
  if (!pod.invalid.empty()) return "invalid: " + pod.invalid;
  if (!pod.undeclared.empty()) return "waits: " + pod.undeclared;
  std::string text = pod.gang_name.empty() ? "alone" : absl::StrCat(pod.gang_name, " ", pod.min_members);
  const auto add = [&](const char* what, const Name& value) {
    if (!value.empty()) absl::StrAppend(&text, " ", what, value);
  };
  add("run=", pod.gang_run);
  for (const auto& [role, members] : pod.role_minimums) absl::StrAppend(&text, " ", role, ":", members);
  if (!pod.role_minimums.empty()) add("role=", pod.role);
  add("within=", pod.topology.required);
  add("near=", pod.topology.preferred);
  add(pod.queue_is_default ? "default=" : "queue=", pod.queue_name);
  return pod.preemptible ? text : text + " protected";
}

struct DialectRow {
  const char* name;
  MemberSketch pod;
  ObjectSketch object;   // Without a path, nothing can be read.
  std::string expected;  // Of a message, only the start.
};

void check_rows(const std::vector<DialectRow>& rows) {
  for (const DialectRow& row : rows) {
    INFO(row.name);
    Declarations declarations;
    if (!row.object.path.empty()) declarations.apply(declare(row.object));
    PodInfo pod = member(row.pod);
    if (pod.membership) declarations.resolve(pod);
    const bool is_message = row.expected.contains(": ");
    CHECK(summary(pod).substr(0, is_message ? row.expected.size() : std::string::npos) == row.expected);
  }
}

const std::string kAllMembers = "'muster.scheduler/min-members':'all'";
const std::string kThreeMembers = "'muster.scheduler/min-members':'3'";
const std::string kOwnGang = "'muster.scheduler/gang':'g'";
const std::string kCoscheduled = "'scheduling.x-k8s.io/pod-group':'x'";
const std::string kCoschedulingGroups = "x-k8s.io/v1alpha1/podgroups";

std::string variable(std::string_view name, std::string_view value) {
  return absl::StrCat("'containers':[{'env':[{'name':'", name, "','value':'", value, "'}]}]");
}

TEST_CASE("Jobs and StatefulSets are gangs only on request") {
  const MemberSketch plain{.owner = "batch/v1 Job"};
  const MemberSketch all{.annotations = kAllMembers, .owner = "batch/v1 Job"};
  const MemberSketch of_set{.annotations = kAllMembers, .owner = "apps/v1 StatefulSet"};
  const std::string wide = "'parallelism':4,'completions':6";
  check_rows({
      {"a Deployment's pod", {.owner = "apps/v1 ReplicaSet"}, {}, "alone"},
      {"not asked", plain, {"/jobs", wide}, "alone"},
      {"the owner's queue",
       plain,
       {"/jobs", wide, ",'labels':{'muster.scheduler/queue':'q'}"},
       "alone queue=q"},
      {"all", all, {"/jobs", wide}, "job/x 4 run=u"},
      {"fewer completions", all, {"/jobs", "'parallelism':4,'completions':2"}, "job/x 2 run=u"},
      {"the last wave", all, {"/jobs", wide, "", "'succeeded':4"}, "job/x 2 run=u"},
      {"indexes given up on", all, {"/jobs", wide, "", "'failedIndexes':'0,2-3'"}, "job/x 3 run=u"},
      {"a work queue that is draining",
       all,
       {"/jobs", "'parallelism':4", "", "'succeeded':1"},
       "job/x 1 run=u"},
      {"a success is not counted twice",
       {"", kAllMembers, "batch/v1 Job", "", "Succeeded"},
       {"/jobs", wide, "", "'succeeded':4"},
       "alone"},
      {"all, unreadable", all, {}, "waits: Job \"x\" cannot be read"},
      {"a number needs no owner", {"", kThreeMembers, "batch/v1 Job"}, {}, "job/x 3 run=u"},
      {"all under muster's label", {kOwnGang, kAllMembers, "batch/v1 Job"}, {"/jobs", wide}, "g 4"},
      {"muster's label alone", {kOwnGang, "", "batch/v1 Job"}, {"/jobs", wide}, "g 0"},
      {"KAI's annotation",
       plain,
       {"/jobs", wide, ",'annotations':{'kai.scheduler/batch-min-member':'2'}"},
       "job/x 2 run=u"},
      {"Volcano's annotation",
       plain,
       {"/jobs", wide, ",'annotations':{'scheduling.volcano.sh/group-min-member':'x'}"},
       "invalid: Job \"x\": annotation scheduling.volcano.sh/group-min-member is"},
      {"its own policy",
       plain,
       {"/jobs", wide + ",'scheduling':{'schedulingPolicy':{'gang':{'minCount':3}}}"},
       "job/x 3 run=u"},
      {"another group's Job", {"", kAllMembers, "batch.volcano.sh/v1alpha1 Job"}, {}, "invalid: annotation"},
      {"parallel",
       of_set,
       {"/statefulsets", "'replicas':5,'podManagementPolicy':'Parallel'"},
       "statefulset/x 5 run=u"},
      {"in order", of_set, {"/statefulsets", "'replicas':5"}, "alone"},
  });
}

TEST_CASE("JobSets, TrainJobs and LeaderWorkerSets") {
  const std::string labels =
      "'jobset.sigs.k8s.io/jobset-name':'x','jobset.sigs.k8s.io/jobset-uid':'u','jobset.sigs.k8s.io/"
      "restart-attempt':'2','jobset.sigs.k8s.io/replicatedjob-name':'b'";
  const std::string jobs =
      "'replicatedJobs':[{'name':'a'},{'name':'b','replicas':2,'template':{'spec':{'parallelism':3}}";
  const std::string exclusive = "'alpha.jobset.sigs.k8s.io/exclusive-topology':'rack'";
  const ObjectSketch racked{"/jobsets", jobs + "}]", ",'annotations':{" + exclusive + "}"};
  const auto index = [&](const char* n) {
    return absl::StrCat(exclusive, ",'batch.kubernetes.io/job-completion-index':'", n, "'");
  };
  const std::string group =
      "'leaderworkerset.sigs.k8s.io/name':'x','leaderworkerset.sigs.k8s.io/"
      "group-index':'1','leaderworkerset.sigs.k8s.io/worker-index':";
  const std::string four = "'leaderworkerset.sigs.k8s.io/size':'4'";
  const ObjectSketch leader_ready{"/leaderworkersets",
                                  "'startupPolicy':'LeaderReady','leaderWorkerTemplate':{'size':5}"};
  check_rows({
      {"all Jobs together", {labels}, {"/jobsets", jobs + "}]"}, "jobset/x 7 run=u/2"},
      {"in order",
       {labels},
       {"/jobsets", jobs + "}],'startupPolicy':{'startupPolicyOrder':'InOrder'}"},
       "jobset/x/b 6 run=u/2"},
      {"dependent", {labels}, {"/jobsets", jobs + ",'dependsOn':[{'name':'a'}]}]"}, "jobset/x/b 6 run=u/2"},
      {"leaders wait only for leaders", {labels, index("0")}, racked, "jobset/x 3 run=u/2"},
      {"followers wait for all", {labels, index("1")}, racked, "jobset/x 7 run=u/2"},
      {"unreadable", {labels}, {}, "alone"},
      {"a TrainJob's pod alone",
       {labels, "", "", variable("PET_NNODES", "2")},
       {"/trainjobs", "", ",'labels':{'muster.scheduler/queue':'q'}"},
       "jobset/x/b 2 run=u/2 queue=q"},
      {"a leader alone", {group + "'0'", four}, {}, "leaderworkerset/x/1 4"},
      {"an exclusive leader",
       {group + "'0'", four + ",'leaderworkerset.sigs.k8s.io/exclusive-topology':'rack'"},
       {},
       "leaderworkerset/x/1 1"},
      {"a leader that goes first", {group + "'0'", four}, leader_ready, "leaderworkerset/x/1 1"},
      {"its worker", {group + "'2'", four}, leader_ready, "leaderworkerset/x/1 4"},
      {"a worker with no size", {group + "'2'"}, leader_ready, "leaderworkerset/x/1 5"},
  });
}

TEST_CASE("Kubeflow's jobs and Ray") {
  const std::string labels =
      "'training.kubeflow.org/job-name':'x','training.kubeflow.org/replica-type':'worker'";
  const MemberSketch torch{labels, "", "kubeflow.org/v1 PyTorchJob", variable("PET_NNODES", "2:8")};
  const std::string replicas = "'pytorchReplicaSpecs':{'Master':{},'Worker':{'replicas':7}}";
  const ObjectSketch mpi{"v2beta1/mpijobs",
                         "'launcherCreationPolicy':'WaitForWorkersReady','mpiReplicaSpecs':{'Launcher':{},'"
                         "Worker':{'replicas':2}}"};
  const std::string ray = "'ray.io/cluster':'x','ray.io/group':'gpu'";
  const ObjectSketch cluster{
      "/rayclusters",
      "'workerGroupSpecs':[{'groupName':'gpu','minReplicas':2,'replicas':5,'numOfHosts':2},{'groupName':'cpu'"
      ",'replicas':3},{'groupName':'off','replicas':9,'suspend':true}]"};
  check_rows({
      {"PyTorch, from the pod", torch, {}, "pytorchjob/x 2 run=u"},
      {"PyTorch, from the owner", torch, {"/pytorchjobs", replicas}, "pytorchjob/x 8 run=u"},
      {"elastic",
       torch,
       {"/pytorchjobs", replicas + ",'elasticPolicy':{'minReplicas':3}"},
       "pytorchjob/x 3 run=u master:1 role=worker"},
      {"a policy",
       torch,
       {"/pytorchjobs", replicas + ",'runPolicy':{'schedulingPolicy':{'minAvailable':99,'queue':'q'}}"},
       "pytorchjob/x 8 run=u queue=q"},
      {"an earlier job's pod", torch, {"/pytorchjobs", replicas, ",'uid':'new'"}, "pytorchjob/x 2 run=u"},
      {"WORLD_SIZE counts processes", {labels, "", torch.owner, variable("WORLD_SIZE", "64")}, {}, "alone"},
      {"no such owner",
       {labels, "", torch.owner},
       {"/pytorchjobs", replicas, ",'name':'y'"},
       "waits: PyTorchJob \"x\" was not found. Create it, or give every member the label"},
      {"muster's number",
       {labels, kThreeMembers, torch.owner},
       {"/pytorchjobs", replicas},
       "pytorchjob/x 3 run=u"},
      {"muster's gang",
       {labels + "," + kOwnGang, kThreeMembers, torch.owner},
       {"/pytorchjobs", replicas},
       "g 3"},
      {"opted out",
       {labels, "'kai.scheduler/skip-podgrouper':'true'", torch.owner},
       {"/pytorchjobs", replicas},
       "alone"},
      {"an unreadable owner",
       torch,
       {"/pytorchjobs", "'runPolicy':7"},
       "invalid: PyTorchJob \"x\": muster cannot read it: .spec.runPolicy"},
      {"TensorFlow, from the pod",
       {labels, "", "", variable("TF_CONFIG", R"({\"cluster\":{\"ps\":[\"a\"],\"worker\":[\"b\",\"c\"]}})")},
       {},
       "tfjob/x 3"},
      {"an MPI worker", {labels, "", "kubeflow.org/v2beta1 MPIJob"}, mpi, "mpijob/x 2 run=u"},
      {"its launcher",
       {"'training.kubeflow.org/job-name':'x','training.kubeflow.org/job-role':'launcher'", "",
        "batch/v1 Job"},
       mpi,
       "mpijob/x 3 run=u"},
      {"a Ray worker",
       {ray + ",'ray.io/node-type':'worker'"},
       cluster,
       "raycluster/x 8 headgroup:1 gpu:4 cpu:3 role=gpu"},
      {"a Ray submitter", {ray, "", "batch/v1 Job"}, cluster, "alone"},
  });
}

TEST_CASE("coscheduling, Koordinator, Kueue and Volcano") {
  const std::string koordinator =
      "'gang.scheduling.koordinator.sh/name':'k','gang.scheduling.koordinator.sh/min-available':'2'";
  const std::string kueue = "'kueue.x-k8s.io/pod-group-name':'k','kueue.x-k8s.io/queue-name':'local'";
  const std::string racked =
      "'kueue.x-k8s.io/pod-group-total-count':'5','kueue.x-k8s.io/podset-required-topology':'rack'";
  const MemberSketch volcano{"", "'scheduling.k8s.io/group-name':'x','volcano.sh/task-spec':'ps'"};
  const std::string groups = "volcano.sh/v1beta1/podgroups";
  const std::string tasks = "'minTaskMember':{'ps':1,'worker':2}";
  check_rows({
      {"a PodGroup", {kCoscheduled}, {kCoschedulingGroups, "'minMember':4"}, "coscheduling/x 4"},
      {"no such API",
       {kCoscheduled},
       {},
       "waits: PodGroup \"x\" cannot be read. Install podgroups.scheduling.x-k8s.io"},
      {"it beats the owner",
       {kCoscheduled, "", "kubeflow.org/v1 PyTorchJob"},
       {kCoschedulingGroups, "'minMember':4"},
       "coscheduling/x 4"},
      {"muster's keys need none", {kCoscheduled + "," + kOwnGang, kThreeMembers}, {}, "g 3"},
      {"labels only",
       {"'pod-group.scheduling.sigs.k8s.io/name':'k','pod-group.scheduling.sigs.k8s.io/min-available':'6'"},
       {},
       "coscheduling/k 6"},
      {"Koordinator", {"", koordinator}, {}, "coscheduling/k 2"},
      {"tied gangs",
       {"", koordinator + R"(,'gang.scheduling.koordinator.sh/groups':'[\"ml/k\",\"ml/l\"]')"},
       {},
       "invalid: annotation gang.scheduling.koordinator.sh/groups is not supported"},
      {"Kueue", {kueue, racked}, {}, "kueue/k 5 within=rack"},
      {"placed by Kueue", {kueue, racked + ",'kueue.x-k8s.io/workload':'w'"}, {}, "kueue/k 5"},
      {"one at a time", {kueue, "'kueue.x-k8s.io/pod-group-fast-admission':'true'"}, {}, "alone"},
      {"slices",
       {"", "'kueue.x-k8s.io/podset-slice-required-topology':'rack'"},
       {},
       "invalid: annotation kueue"},
      {"Volcano",
       volcano,
       {groups, "'minMember':4,'queue':'q'," + tasks},
       "volcano/x 4 ps:1 worker:2 role=ps queue=q"},
      {"fewer than the tasks", volcano, {groups, "'minMember':2," + tasks}, "volcano/x 2 default=default"},
      {"muster's queue",
       {"'muster.scheduler/queue':'m'", volcano.annotations},
       {groups, "'queue':'q'"},
       "volcano/x 1 queue=m"},
      {"protected",
       volcano,
       {groups, "'networkTopology':{'mode':'soft'}", ",'labels':{'volcano.sh/preemptable':'false'}"},
       "volcano/x 1 default=default protected"},
      {"hard topology",
       volcano,
       {groups, "'networkTopology':{'highestTierAllowed':1}"},
       "invalid: PodGroup \"x\": a hard spec.networkTopology"},
      {"subgroups",
       volcano,
       {groups, "'subGroupPolicy':[{'name':'a'}]"},
       "invalid: PodGroup \"x\": spec.subGroupPolicy"},
  });
}

TEST_CASE("KAI") {
  const std::string queue = "'kai.scheduler/queue':'q'";
  const MemberSketch grouped{"'kai.scheduler/subgroup-name':'a'", "'pod-group-name':'x'", "",
                             "'priority':100"};
  const std::string groups = "v2alpha2/podgroups";
  const std::string tree =
      "'preemptibility':'preemptible','subGroups':[{'name':'top','minMember':2},{'name':'a','parent':'top','"
      "minMember':3},{'name':'b','parent':'top'}]";
  check_rows({
      {"only a queue", {queue, "", "", "'priority':99"}, {}, "alone queue=q"},
      {"a high priority", {queue, "", "", "'priority':100"}, {}, "alone queue=q protected"},
      {"outside the dialect", {.spec = "'priority':100"}, {}, "alone"},
      {"overridden",
       {queue + ",'kai.scheduler/preemptibility':'preemptible'", "", "", "'priority':125"},
       {},
       "alone queue=q"},
      {"by scheduler name", {.spec = "'schedulerName':'kai-scheduler'"}, {}, "alone default=default-queue"},
      {"the owner's queue",
       {"", "", "batch/v1 Job", "'priority':100"},
       {"/jobs", "", ",'labels':{" + queue + "}"},
       "alone queue=q protected"},
      {"topology",
       {"",
        "'kai.scheduler/topology-required-placement':'zone','kai.scheduler/"
        "topology-preferred-placement':'rack'"},
       {},
       "alone within=zone near=rack"},
      {"segments",
       {"", "'kai.scheduler/segment-topology-required-placement':'rack'"},
       {},
       "invalid: annotation kai"},
      {"a PodGroup",
       grouped,
       {groups, "'minMember':2,'queue':'q','topologyConstraint':{'requiredTopologyLevel':'rack'}"},
       "kai/x 2 within=rack queue=q protected"},
      {"subgroups",
       grouped,
       {groups, tree + ",'minSubGroup':1"},
       "kai/x 3 a:3 b:0 role=a default=default-queue"},
      {"some subgroups",
       grouped,
       {groups, "'minSubGroup':1,'subGroups':[{'name':'a'},{'name':'b'}]"},
       "invalid: PodGroup \"x\": a minSubGroup"},
      {"a subgroup's topology",
       grouped,
       {groups, "'subGroups':[{'name':'a','topologyConstraint':{'requiredTopologyLevel':'rack'}}]"},
       "invalid: PodGroup \"x\": a subgroup's own"},
  });
}

TEST_CASE("Kubernetes' Workload and PodGroup") {
  const auto in_group = [](const char* rest) {
    return MemberSketch{.spec = absl::StrCat("'workloadRef':{'name':'x','podGroup':", rest, "}")};
  };
  const ObjectSketch workload{
      "v1alpha1/workloads",
      "'podGroups':[{'name':'a','policy':{'gang':{'minCount':3}}},{'name':'b','policy':{'basic':{}}}]"};
  const MemberSketch pod{.spec = "'schedulingGroup':{'podGroupName':'x'}"};
  const std::string gang = "'schedulingPolicy':{'gang':{'minCount':4}}";
  const std::string basic = "'schedulingPolicy':{'basic':{}}";
  const std::string racked = ",'schedulingConstraints':{'topology':[{'key':'rack'}]}";
  const std::string beta = "scheduling.k8s.io/v1beta1/podgroups";
  check_rows({
      {"1.35", in_group("'a','podGroupReplicaKey':'0'"), workload, "workload/x/a/0 3"},
      {"1.35, basic", in_group("'b'"), workload, "alone"},
      {"1.35, unknown", in_group("'c'"), workload, "invalid: Workload \"x\" has no pod group"},
      {"1.36",
       pod,
       {"k8s.io/v1alpha2/podgroups", gang + racked + ",'disruptionMode':'PodGroup'"},
       "podgroup/x 4 within=rack"},
      {"1.37", pod, {beta, gang + ",'disruptionMode':{'all':{}}"}, "podgroup/x 4"},
      {"basic", pod, {beta, basic}, "alone"},
      {"basic, in one rack", pod, {beta, basic + racked}, "podgroup/x 1 within=rack"},
      {"basic, disrupted whole",
       pod,
       {beta, basic + ",'disruptionMode':{'all':{}}"},
       "invalid: PodGroup \"x\": disrupting"},
      {"claims",
       pod,
       {beta, gang + ",'resourceClaims':[{}]"},
       "invalid: PodGroup \"x\": spec.resourceClaims"},
      {"composite",
       pod,
       {"v1alpha3/podgroups", gang + ",'parentCompositePodGroupName':'y'"},
       "invalid: PodGroup \"x\": spec.parent"},
  });
}

TEST_CASE("pods that carry only their owner's labels") {
  const std::string job = "'training.kubeflow.org/job-name':'x',";
  const std::string typed = job + "'training.kubeflow.org/replica-type':'worker'";
  const std::string with_role = job + "'training.kubeflow.org/job-role':'worker'";
  const ObjectSketch torch{"/pytorchjobs", "'pytorchReplicaSpecs':{'Master':{},'Worker':{'replicas':3}}"};
  const ObjectSketch mpi{"v2beta1/mpijobs", "'mpiReplicaSpecs':{'Launcher':{},'Worker':{'replicas':2}}"};
  const std::string in_set = "'jobset.sigs.k8s.io/replicatedjob-name':'a','jobset.sigs.k8s.io/jobset-uid':";
  const std::string of_job = in_set + "'v','batch.kubernetes.io/job-name':'x-a-0'";
  const ObjectSketch set{"/jobsets", "'replicatedJobs':[{'name':'a','replicas':3}]"};
  const std::string uid = "'batch.kubernetes.io/controller-uid':'u'";
  const ObjectSketch wide{"/jobs", "'parallelism':4"};
  check_rows({
      {"PyTorch", {typed}, torch, "pytorchjob/x 4 run=u"},
      {"PyTorch, by role", {with_role}, torch, "pytorchjob/x 4 run=u"},
      {"TensorFlow", {typed}, {"/tfjobs", "'tfReplicaSpecs':{'PS':{},'Worker':{}}"}, "tfjob/x 2 run=u"},
      {"MPI", {typed}, mpi, "mpijob/x 3 run=u"},
      {"MPI, by role", {with_role}, mpi, "mpijob/x 3 run=u"},
      {"all, of any kind", {typed, kAllMembers}, torch, "pytorchjob/x 4 run=u"},
      {"no kind has it", {typed}, {mpi.path, mpi.spec, ",'name':'y'"}, "alone"},
      {"no such MPIJob", {with_role}, {mpi.path, mpi.spec, ",'name':'y'"}, "waits: MPIJob"},
      {"a number, of no kind", {typed, kThreeMembers}, {}, "kubeflow/x 3"},
      {"an owner that does not control",
       {typed, kThreeMembers, "kubeflow.org/v1 TFJob", "", "", false},
       {},
       "tfjob/x 3 run=u"},
      {"a JobSet by UID", {in_set + "'u'"}, set, "jobset/x 3 run=u/"},
      {"a JobSet by its Job", {of_job}, set, "jobset/x 3 run=v/"},
      {"no such JobSet", {in_set + "'v'"}, set, "waits: JobSet"},
      {"a UID and a size", {in_set + "'v'", "", "", variable("PET_NNODES", "2")}, {}, "jobset/v/a 2 run=v/"},
      {"a Job's labels", {uid + ",'job-name':'x'", kThreeMembers}, {}, "job/x 3 run=u"},
      {"only its UID", {uid, kThreeMembers}, {}, "job/u 3 run=u"},
      {"a Job by UID", {uid, kAllMembers}, wide, "job/x 4 run=u"},
      {"not asked", {uid}, wide, "alone"},
      {"another controller", {uid, kThreeMembers, "apps/v1 ReplicaSet"}, wide, "invalid: annotation"},
  });
}

TEST_CASE("a size counts only the pods and roles that can join the gang") {
  const std::string ours = "'template':{'spec':{'schedulerName':'muster'}}";
  const std::string theirs = "'template':{'spec':{'schedulerName':'default-scheduler'}}";
  const std::string head = "'ray.io/cluster':'x','ray.io/node-type':'head'";
  const std::string worker = "'ray.io/cluster':'x','ray.io/node-type':'worker','ray.io/group':'gpu'";
  const auto ray = [](const std::string& of_head, const std::string& of_workers) {
    return ObjectSketch{"/rayclusters", absl::StrCat("'headGroupSpec':{", of_head,
                                                     "},'workerGroupSpecs':[{'groupName':'gpu','replicas':2,",
                                                     of_workers, "}]")};
  };
  const std::string grouped = kAllMembers + ",'scheduling.k8s.io/group-name':'g'";
  const std::string in_group =
      "'leaderworkerset.sigs.k8s.io/name':'x','leaderworkerset.sigs.k8s.io/group-index':'1'";
  check_rows({
      {"one scheduler", {worker}, ray(ours, ours), "raycluster/x 3 headgroup:1 gpu:2 role=gpu"},
      {"a head with none", {worker}, ray("", ours), "raycluster/x 2 gpu:2 role=gpu"},
      {"workers elsewhere", {head}, ray(ours, theirs), "raycluster/x 1 headgroup:1 role=headgroup"},
      {"the default, by name", {worker}, ray("", theirs), "raycluster/x 3 headgroup:1 gpu:2 role=gpu"},
      {"a launcher elsewhere",
       {"'training.kubeflow.org/job-name':'x','training.kubeflow.org/job-role':'worker'"},
       {"v2beta1/mpijobs", "'mpiReplicaSpecs':{'Launcher':{},'Worker':{'replicas':2," + ours + "}}"},
       "mpijob/x 2 run=u"},
      {"a replicated job elsewhere",
       {"'jobset.sigs.k8s.io/jobset-name':'x','jobset.sigs.k8s.io/replicatedjob-name':'b'"},
       {"/jobsets",
        "'replicatedJobs':[{'name':'a'},{'name':'b','replicas':2,'template':{'spec':{" + ours + "}}}]"},
       "jobset/x 2 run=/"},
      {"a leader elsewhere",
       {in_group, "'leaderworkerset.sigs.k8s.io/size':'4'"},
       {"/leaderworkersets",
        "'leaderWorkerTemplate':{'size':4,'leaderTemplate':{},'workerTemplate':{'spec':{'schedulerName':'"
        "muster'}}}"},
       "leaderworkerset/x/1 3"},
      {"a group with no name",
       {worker},
       {"/rayclusters", "'workerGroupSpecs':[{'replicas':2}]"},
       "raycluster/x 3 headgroup:1 role=gpu"},
      {"a PodGroup with no roles",
       {worker, grouped},
       ray(ours, ours),
       "volcano/g 3 headgroup:1 gpu:2 role=gpu"},
      {"a PodGroup with its own",
       {worker, grouped + ",'volcano.sh/task-spec':'w'"},
       ray(ours, ours),
       "volcano/g 3"},
  });
  CHECK(member({head, kThreeMembers}).role.text() == "headgroup");
}

TEST_CASE("a required topology makes a gang, and an owner can opt out of one") {
  const std::string of_kueue = "'kueue.x-k8s.io/podset-required-topology':'rack'";
  const std::string of_kai = ",'annotations':{'kai.scheduler/topology-required-placement':'rack'}";
  const std::string job = "batch/v1 Job";
  const std::string head = "'ray.io/cluster':'x','ray.io/node-type':'head'";
  const ObjectSketch skipped{"/rayclusters", "", ",'annotations':{'kai.scheduler/skip-podgrouper':'true'}"};
  check_rows({
      {"on the Job", {.owner = job}, {"/jobs", "'parallelism':4", of_kai}, "job/x 1 run=u within=rack"},
      {"on its pods", {"", of_kueue, job}, {}, "job/x 1 run=u within=rack"},
      {"with a minimum of 1",
       {"", of_kueue + ",'muster.scheduler/min-members':'1'", job},
       {},
       "job/x 1 run=u within=rack"},
      {"a minimum of 1 alone", {"", "'muster.scheduler/min-members':'1'", job}, {}, "alone"},
      {"in order",
       {"", kThreeMembers, "apps/v1 StatefulSet"},
       {"/statefulsets", "'replicas':3", of_kai},
       "statefulset/x 1 run=u within=rack"},
      {"skipped", {head}, skipped, "alone"},
      {"skipped, but asked for", {head, kThreeMembers}, skipped, "raycluster/x 3"},
  });
}

TEST_CASE("Kueue's queue label counts while a queue of that name is declared") {
  const std::string label = "'kueue.x-k8s.io/queue-name':'x'";
  Cluster cluster(Policy{.scheduler_names = {Name("muster")}});
  const std::string spec = "'schedulerName':'muster'";
  cluster.apply(declare({"/jobs", "", ",'labels':{" + label + "}"}));
  cluster.apply(Set<PodInfo>{member({label, "", "", spec}, "own")});
  cluster.apply(Set<PodInfo>{member({"", "", "batch/v1 Job", spec}, "owned")});
  cluster.apply(Set<PodInfo>{member({label + ",'muster.scheduler/queue':'m'", "", "", spec}, "named")});
  const auto queues = [&] {
    std::string names;
    for (const char* uid : {"own", "owned", "named"})
      absl::StrAppend(&names, cluster.find_pod(uid)->queue->name, " ");
    return names;
  };
  CHECK(queues() == "ml ml m ");
  DeclarationChange queue = declare({"v1beta1/queues"});
  cluster.apply(queue);
  CHECK(queues() == "x x m ");
  queue.action = DeclarationChange::Action::kRemove;
  cluster.apply(queue);
  CHECK(queues() == "ml ml m ");
}

TEST_CASE("KAI's and Volcano's queues") {
  const auto queue = [](const ObjectSketch& sketch) {
    return declare(sketch).objects.front().queue.value_or(QueueSpec{});
  };
  const Name gpu("nvidia.com/gpu");
  CHECK(
      queue(
          {"v2/queues",
           "'parentQueue':'org','preemptMinRuntime':'1m','reclaimMinRuntime':'5m','resources':{'gpu':{'quota'"
           ":2.5,'limit':-1,'overQuotaWeight':3},'cpu':{'quota':-1,'limit':1500},'memory':{'quota':2}}"}) ==
      QueueSpec{.name = Name("x"),
                .quota = {{gpu, 2}, {kCpu, kUncountable}, {kMemory, 2'000'000}},
                .limit = {{kCpu, 1500}, {kMemory, 0}},
                .weight = 3,
                .parent = Name("org"),
                .min_runtime = absl::Minutes(5)});
  CHECK(queue({"v2/queues", "'priority':150"}).priority == 50);
  CHECK(queue({"v1beta1/queues",
               "'parent':'root','weight':2,'priority':5,'reclaimable':false,'deserved':{'cpu':'2'},'"
               "guarantee':{'resource':{'cpu':1,'nvidia.com/gpu':4}},'capability':{'cpu':0,'memory':'1Ki'}",
               "", "'state':'Closed'"}) == QueueSpec{.name = Name("x"),
                                                     .quota = {{kCpu, 2000}, {gpu, 4}},
                                                     .limit = {{kMemory, 1024}},
                                                     .weight = 2,
                                                     .priority = 5,
                                                     .paused = true,
                                                     .reclaimable = false});
  CHECK(queue({"v1beta1/queues", "", ",'name':'root'"}).name.empty());

  CHECK(queue({"v2/queues", "'resources':{'gpu':{'quota':-2}}"}).fault.contains("spec.resources.gpu"));
  CHECK(queue({"v2/queues", "'resources':{'gpu':{'quota':'8'}}"}).fault.contains("spec.resources.gpu.quota"));
  CHECK(queue({"v2/queues", "'reclaimMinRuntime':'soon'"}).fault.contains("spec.reclaimMinRuntime"));
  CHECK(queue({"v1beta1/queues", "'capability':{'cpu':'many'}"}).fault.contains("spec.capability"));
}

TEST_CASE("only a change of spec changes the queues") {
  Declarations declarations;
  CHECK(declarations.apply(declare({"v1beta1/queues", "'weight':2"})).queues_changed);
  CHECK_FALSE(
      declarations.apply(declare({"v1beta1/queues", "'weight':2", "", "'running':7"})).queues_changed);
  DeclarationChange other = declare({"v2/queues", "'priority':101"});
  CHECK(declarations.apply(other).queues_changed);
  REQUIRE(declarations.queues().size() == 1);
  CHECK(declarations.queues().front().priority == 1);

  other.action = DeclarationChange::Action::kReplace;
  other.objects.clear();
  CHECK(declarations.apply(other).queues_changed);
  CHECK(declarations.queues().at(0).weight == 2);
}

TEST_CASE("a change to an owner touches only the pods whose terms change") {
  Declarations declarations;
  for (PodInfo pod :
       {member({.owner = "batch/v1 Job"}, "plain"), member({"", kAllMembers, "batch/v1 Job"}, "all")}) {
    declarations.resolve(pod);
    declarations.track(pod, 1);
  }
  const std::vector<std::string> opted_in{"all"};
  CHECK(declarations.apply(declare({"/jobs", "'parallelism':4"})).pods == opted_in);
  CHECK(declarations.apply(declare({"/jobs", "'parallelism':4", "", "'active':4"})).pods.empty());
  CHECK(declarations.apply(declare({"/jobs", "'parallelism':2"})).pods == opted_in);

  PodInfo first = member({kCoscheduled});
  PodInfo again = member({kCoscheduled});
  declarations.resolve(first);
  declarations.resolve(again);
  CHECK(first.membership == again.membership);
  CHECK(member({.owner = "apps/v1 ReplicaSet"}).membership == nullptr);
}

TEST_CASE("members keep their gang when its object is deleted, and it is forgotten after them") {
  Cluster cluster(Policy{});
  const PodInfo pod = member({kCoscheduled});
  DeclarationChange group = declare({kCoschedulingGroups, "'minMember':4"});
  cluster.apply(Set<PodInfo>{pod});
  cluster.apply(group);
  CHECK(summary(*cluster.find_pod("p")) == "coscheduling/x 4");

  group.action = DeclarationChange::Action::kRemove;
  for (int update = 0; update < 2; ++update) {
    cluster.apply(group);
    cluster.apply(Set<PodInfo>{pod});
    CHECK(cluster.find_pod("p")->min_members == 4);
    CHECK(cluster.find_pod("p")->undeclared.contains("was not found"));
  }
  cluster.apply(Remove<PodInfo>{pod});
  cluster.apply(declare({"/jobs"}));
  cluster.apply(Set<PodInfo>{pod});
  CHECK(cluster.find_pod("p")->min_members == 0);
}

}  // namespace
}  // namespace muster
