#include "test/cache/dialect_rows.h"

namespace muster::dialect_rows {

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

}  // namespace muster::dialect_rows
