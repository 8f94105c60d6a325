#include "test/cache/dialect_rows.h"

namespace muster::dialect_rows {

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

}  // namespace muster::dialect_rows
