#include "scheduler/cache/decode.h"

#include <string>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <catch2/catch_test_macros.hpp>

namespace muster {
namespace {

template <class Wire>
Wire read(const std::string& json) {
  absl::StatusOr<Wire> wire = kube::decode_json<Wire>(json);
  INFO(json << ": " << wire.status().message());
  REQUIRE(wire.ok());
  return *std::move(wire);
}

// Each argument is the inside of a JSON object.
PodInfo pod(std::string_view spec, std::string_view status = "", std::string_view metadata = "") {
  return decode_pod(read<wire::Pod>(
      absl::StrCat(R"({"metadata":{)", metadata, R"(},"spec":{)", spec, R"(},"status":{)", status, "}}")));
}

PodInfo keyed(std::string_view labels, std::string_view annotations, std::string_view spec = "") {
  return pod(spec, "", absl::StrCat(R"("labels":{)", labels, R"(},"annotations":{)", annotations, "}"));
}

std::string container(std::string_view requests, std::string_view more = "") {
  return absl::StrCat(R"({"name":"c","resources":{"requests":{)", requests, "}}", more, "}");
}
std::string cpu(std::string_view amount) { return container(absl::StrCat(R"("cpu":")", amount, "\"")); }
std::string sidecar(std::string_view amount) {
  return container(absl::StrCat(R"("cpu":")", amount, "\""), R"(,"restartPolicy":"Always")");
}
std::string spec(const std::vector<std::string>& init, const std::vector<std::string>& containers,
                 std::string_view more = "") {
  return absl::StrCat(R"("initContainers":[)", absl::StrJoin(init, ","), R"(],"containers":[)",
                      absl::StrJoin(containers, ","), "]", more);
}

std::string text(const Resources& resources) {
  return absl::StrJoin(resources, " ", [](std::string* out, const Resources::Entry& entry) {
    absl::StrAppend(out, entry.first, "=", format_amount(entry.first, entry.second));
  });
}

TEST_CASE("requests follow Kubernetes' arithmetic") {
  const std::string five_exbi = container(R"("memory":"5Ei")");
  const struct {
    const char* name;
    std::string spec;
    const char* requests;
  } rows[] = {
      {"nothing", spec({}, {container("")}), "pods=1"},
      {"zero is left out", spec({}, {cpu("0")}), "pods=1"},
      {"containers add", spec({}, {cpu("1"), cpu("500m")}), "cpu=1500m pods=1"},
      {"the largest init container", spec({cpu("3"), cpu("2")}, {cpu("1")}), "cpu=3 pods=1"},
      {"each resource has its own peak", spec({container(R"("memory":"1Gi")")}, {cpu("1")}),
       "cpu=1 memory=1Gi pods=1"},
      {"a sidecar adds", spec({sidecar("1")}, {cpu("2")}), "cpu=3 pods=1"},
      {"a sidecar before an init container", spec({sidecar("1"), cpu("4")}, {cpu("2")}), "cpu=5 pods=1"},
      {"a sidecar after an init container", spec({cpu("4"), sidecar("1")}, {cpu("2")}), "cpu=4 pods=1"},
      {"overhead tops the peak", spec({cpu("4")}, {cpu("1")}, R"(,"overhead":{"cpu":"250m"})"),
       "cpu=4250m pods=1"},
      {"pod level replaces only what it names",
       spec({}, {container(R"("cpu":"1","memory":"1Gi")")},
            R"(,"resources":{"requests":{"cpu":"3","hugepages-2Mi":"4Mi"}},"overhead":{"cpu":"1"})"),
       "cpu=4 hugepages-2Mi=4Mi memory=1Gi pods=1"},
      {"pod level cannot replace GPUs",
       spec({}, {container(R"("nvidia.com/gpu":2)")}, R"(,"resources":{"requests":{"nvidia.com/gpu":"1"}})"),
       "nvidia.com/gpu=2 pods=1"},
      {"only the sum is rounded",
       spec({}, {container(R"("memory":"500m")"), container(R"("memory":"1200m")"),
                 container(R"("memory":"200m")")}),
       "memory=2 pods=1"},
      {"a sum saturates", spec({}, {five_exbi, five_exbi}), "memory=9223372036854775807 pods=1"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    const PodInfo info = pod(row.spec);
    CHECK(text(info.shape->requests) == row.requests);
    CHECK(info.invalid.empty());
  }
}

TEST_CASE("a pod being resized holds the larger size") {
  const std::string bound = R"(,"nodeName":"n")";
  const auto status = [](const char* list, const char* actual, const char* allocated, const char* reason) {
    return absl::StrCat("\"", list, R"(":[{"name":"c","resources":{"requests":{"cpu":")", actual,
                        R"("}},"allocatedResources":{"cpu":")", allocated,
                        R"("}}],"conditions":[{"type":"PodResizePending","reason":")", reason, "\"}]");
  };
  const struct {
    const char* name;
    std::string spec;
    std::string status;
    int64_t millicores;
  } rows[] = {
      {"growing", spec({}, {cpu("4")}, bound), status("containerStatuses", "1", "2", "Deferred"), 4000},
      {"shrinking", spec({}, {cpu("1")}, bound), status("containerStatuses", "3", "1", ""), 3000},
      {"allocated", spec({}, {cpu("1")}, bound), status("containerStatuses", "1", "2", ""), 2000},
      {"infeasible", spec({}, {cpu("64")}, bound), status("containerStatuses", "1", "2", "Infeasible"), 2000},
      {"sidecar", spec({sidecar("1")}, {}, bound), status("initContainerStatuses", "3", "1", ""), 3000},
      {"init container", spec({cpu("1")}, {}, bound), status("initContainerStatuses", "3", "1", ""), 1000},
      {"on no node", spec({}, {cpu("1")}), status("containerStatuses", "3", "3", ""), 1000},
      {"status without resources", spec({}, {cpu("1")}, bound),
       R"("containerStatuses":[{"name":"c","allocatedResources":{"cpu":"3"}}])", 1000},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    CHECK(pod(row.spec, row.status).shape->requests[kCpu] == row.millicores);
  }
}

TEST_CASE("scorers count a default for each container that asks for nothing") {
  const struct {
    std::string spec;
    const char* scored;
  } rows[] = {
      {spec({}, {container(R"("nvidia.com/gpu":"1")")}), "cpu=100m memory=200Mi"},
      {spec({}, {cpu("1"), container("")}), "cpu=1100m memory=400Mi"},
      {spec({}, {cpu("0")}), "memory=200Mi"},
      {spec({container("")}, {cpu("10m")}), "cpu=100m memory=200Mi"},
      {spec({}, {container("")}, R"(,"resources":{"requests":{"cpu":"2"}})"), "cpu=2 memory=200Mi"},
      {spec({}, {cpu("1"), container("")}, R"(,"resources":{"requests":{"memory":"1Gi"}})"),
       "cpu=1 memory=1Gi"},
  };
  for (const auto& row : rows) {
    INFO(row.spec);
    CHECK(text(pod(row.spec).shape->scoring_requests) == row.scored);
  }
}

TEST_CASE("a pod's identity and state") {
  const PodInfo info = pod(
      R"("schedulerName":"muster","nodeName":"n","priority":-5,"schedulingGates":[{"name":"g"}],
         "runtimeClassName":"gvisor","nodeSelector":{"zone":"a"})",
      R"("phase":"Succeeded")",
      R"("namespace":"ml","name":"p","uid":"u","resourceVersion":"7","labels":{"app":"x"},
         "creationTimestamp":"1970-01-01T00:01:00Z","deletionTimestamp":"2026-01-01T00:00:00Z",
         "ownerReferences":[{"uid":"other"},{"uid":"job","controller":true}])");
  CHECK(info.ref == PodRef{Name("ml"), "p", "u"});
  CHECK(info.revision == PodRevision{"7"});
  CHECK(info.scheduler.text() == "muster");
  CHECK(info.bound_node.text() == "n");
  CHECK(info.priority == -5);
  CHECK(info.gated);
  CHECK(info.terminating);
  CHECK(info.phase == PodInfo::Phase::kSucceeded);
  CHECK(info.created == absl::FromUnixSeconds(60));
  CHECK(info.controller.uid.text() == "job");
  CHECK(info.labels == Labels{{"app", "x"}});
  CHECK(info.shape->runtime_class.text() == "gvisor");
  CHECK(info.shape->node_selector == Labels{{"zone", "a"}});
  CHECK(pod("", R"("phase":"Failed")").phase == PodInfo::Phase::kFailed);
  CHECK(pod("", R"("phase":"Unknown")").phase == PodInfo::Phase::kLive);
}

TEST_CASE("only a false PodScheduled with one of muster's reasons is a condition") {
  const auto condition = [](const char* type, const char* status, const char* reason) {
    return pod("", absl::StrCat(R"("conditions":[{"message":"m","type":")", type, R"(","status":")", status,
                                R"(","reason":")", reason, "\"}]"))
        .revision.condition;
  };
  CHECK(condition("PodScheduled", "False", "WaitingForQueue") == Wait{Wait::Reason::kWaitingForQueue, "m"});
  CHECK_FALSE(condition("PodScheduled", "False", "SchedulingGated"));
  CHECK_FALSE(condition("PodScheduled", "True", "Unschedulable"));
  CHECK_FALSE(condition("Ready", "False", "Unschedulable"));
}

TEST_CASE("tolerations, host ports and images") {
  const PodInfo info = pod(R"(
      "tolerations":[{"key":"a","value":"1"},{"operator":"Exists","effect":"NoExecute","tolerationSeconds":9},
                     {"key":"b","operator":"Gt","value":"1"},{"key":"c","effect":"NoNothing"}],
      "initContainers":[{"image":"init","ports":[{"hostPort":1}]},
                        {"image":"registry:5000/side","restartPolicy":"Always",
                         "ports":[{"hostPort":2,"hostIP":"0.0.0.0"}]}],
      "containers":[{"image":"app:1","ports":[{"containerPort":80},
                                              {"hostPort":3,"protocol":"UDP","hostIP":"10.0.0.1"}]},
                    {"image":"a/b@sha256:00"}])");
  CHECK(info.shape->tolerations ==
        std::vector<Toleration>{{Name("a"), Name("1")}, {.any_value = true, .effect = Effect::kNoExecute}});
  CHECK(info.shape->host_ports ==
        std::vector<HostPort>{{Name("TCP"), Name(), 2}, {Name("UDP"), Name("10.0.0.1"), 3}});
  CHECK(info.images == std::vector{Name("init:latest"), Name("registry:5000/side:latest"), Name("app:1"),
                                   Name("a/b@sha256:00")});
}

TEST_CASE("required node affinity") {
  const std::string in_zone = R"({"key":"zone","operator":"In","values":["a"]})";
  const std::string unknown = R"({"key":"zone","operator":"Like","values":["a"]})";
  const struct {
    std::string terms;
    bool selects;
  } rows[] = {
      {"", false},
      {"{}", false},
      {R"({"matchExpressions":[)" + in_zone + "]}", true},
      {R"({"matchExpressions":[)" + in_zone + "," + unknown + "]}", false},
      {R"({"matchExpressions":[)" + unknown + R"(]},{"matchExpressions":[)" + in_zone + "]}", true},
      {R"({"matchFields":[{"key":"metadata.name","operator":"In","values":["n"]}]})", true},
      {R"({"matchFields":[{"key":"metadata.name","operator":"NotIn","values":["n"]}]})", false},
      {R"({"matchFields":[{"key":"metadata.uid","operator":"In","values":["n"]}]})", false},
  };
  for (const auto& row : rows) {
    INFO(row.terms);
    const PodInfo info = pod(R"("affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":
                                {"nodeSelectorTerms":[)" +
                             row.terms + "]}}}");
    CHECK(info.shape->selects(Name("n"), {{"zone", "a"}}) == row.selects);
  }
  CHECK_FALSE(pod(R"("affinity":{"nodeAffinity":{}})").shape->node_affinity);
}

TEST_CASE("preferences, pod affinity and spread") {
  const PodInfo info = pod(R"(
      "affinity":{
        "nodeAffinity":{"preferredDuringSchedulingIgnoredDuringExecution":
          [{"weight":7,"preference":{"matchExpressions":[{"key":"app","operator":"In","values":["x"]}]}}]},
        "podAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":
          [{"topologyKey":"zone","labelSelector":{"matchLabels":{"app":"x"}}}]},
        "podAntiAffinity":{
          "requiredDuringSchedulingIgnoredDuringExecution":[{"topologyKey":"host","namespaces":["web"]}],
          "preferredDuringSchedulingIgnoredDuringExecution":
            [{"weight":3,"podAffinityTerm":{"topologyKey":"rack","labelSelector":{},"namespaceSelector":{}}}]}},
      "topologySpreadConstraints":[
        {"maxSkew":2,"topologyKey":"zone","whenUnsatisfiable":"DoNotSchedule","minDomains":3,
         "labelSelector":{},"matchLabelKeys":["app","absent"]},
        {"maxSkew":1,"topologyKey":"host","whenUnsatisfiable":"ScheduleAnyway","matchLabelKeys":["app"],
         "nodeAffinityPolicy":"Ignore","nodeTaintsPolicy":"Honor"}])",
                           "", R"("namespace":"ml","labels":{"app":"x"})");
  const Selector app{{{Name("app"), Requirement::Operator::kIn, {Name("x")}}}};
  const PodMatcher own_app{.namespaces = {Name("ml")}, .labels = app};
  CHECK(info.relations.node_preferences == std::vector<NodePreference>{{{.labels = app}, 7}});
  CHECK(info.relations.terms ==
        std::vector<PodTerm>{
            {own_app, Name("zone"), false, 0},
            {{.namespaces = {Name("web")}}, Name("host"), true, 0},
            {{.namespace_selector = Selector{}, .labels = Selector{}}, Name("rack"), true, 3}});
  CHECK(info.relations.spread == std::vector<SpreadConstraint>{
                                     {own_app, Name("zone"), 2, 3, true, true, false},
                                     {{.namespaces = {Name("ml")}}, Name("host"), 1, 1, false, false, true}});
}

constexpr const char* kInGang = R"("muster.scheduler/gang":"g")";

TEST_CASE("muster's keys") {
  const PodInfo info = keyed(R"("muster.scheduler/gang":"g","muster.scheduler/queue":"q",
                                "muster.scheduler/shard":"s","muster.scheduler/preemptible":"False")",
                             R"("muster.scheduler/min-members":" 4\r\n","muster.scheduler/max-runtime":"1h",
                                "muster.scheduler/prefer-topology":"rack","muster.scheduler/gpu-devices":"0")");
  CHECK(info.invalid.empty());
  CHECK(info.gang_name.text() == "g");
  CHECK(info.queue_name.text() == "q");
  CHECK(info.shard_name.text() == "s");
  CHECK(info.min_members == 4);
  CHECK_FALSE(info.preemptible);
  CHECK(keyed(R"("muster.scheduler/preemptible":"true")", "").preemptible);
}

TEST_CASE("roles and topology") {
  const PodInfo info = keyed(R"("muster.scheduler/gang":"g","muster.scheduler/role":"worker")",
                             R"("muster.scheduler/role-min-members":"0",
                                "muster.scheduler/require-topology":"example.com/block\n",
                                "muster.scheduler/prefer-topology":"rack")");
  CHECK(info.invalid.empty());
  CHECK(info.role_minimums == std::vector<RoleMinimum>{{Name("worker"), 0}});
  CHECK(info.topology == Topology{Name("example.com/block"), Name("rack")});
}

TEST_CASE("the run time is the shortest that the pod declares") {
  const char* const kueues = R"("kueue.x-k8s.io/max-exec-time-seconds":"600")";
  const struct {
    const char* labels;
    const char* annotations;
    const char* spec;
    std::optional<absl::Duration> runtime;
  } rows[] = {
      {"", "", "", std::nullopt},
      {"", R"("muster.scheduler/max-runtime":"1h30m")", "", absl::Minutes(90)},
      {"", R"("muster.scheduler/max-runtime":"2d")", "", absl::Hours(48)},
      {"", R"("muster.scheduler/max-runtime":" 1.5d1h ")", "", absl::Hours(37)},
      {"", R"("muster.scheduler/max-runtime":"1h")", R"("activeDeadlineSeconds":60)", absl::Minutes(1)},
      {kueues, "", R"("activeDeadlineSeconds":6000)", absl::Minutes(10)},
      {kueues, R"("muster.scheduler/max-runtime":"5m")", "", absl::Minutes(5)},
  };
  for (const auto& row : rows) {
    INFO(row.labels << row.annotations << row.spec);
    CHECK(keyed(row.labels, row.annotations, row.spec).max_runtime == row.runtime);
  }
  CHECK(pod("").grace_period == absl::Seconds(30));
  CHECK(pod(R"("terminationGracePeriodSeconds":0)").grace_period == absl::ZeroDuration());
}

TEST_CASE("when a pod was bound") {
  const char* const created = R"("creationTimestamp":"1970-01-01T00:00:01Z")";
  const std::string started = R"("startTime":"1970-01-01T00:00:03Z")";
  const std::string scheduled = started + R"(,"conditions":[
      {"type":"PodScheduled","status":"True","lastTransitionTime":"1970-01-01T00:00:02Z"}])";
  CHECK(pod("", scheduled, created).bound_at == absl::InfiniteFuture());
  CHECK(pod(R"("nodeName":"n")", "", created).bound_at == absl::FromUnixSeconds(1));
  CHECK(pod(R"("nodeName":"n")", scheduled, created).bound_at == absl::FromUnixSeconds(2));
  CHECK(pod(R"("nodeName":"n")", started, created).bound_at == absl::FromUnixSeconds(3));
}

TEST_CASE("a member's ordinal") {
  const struct {
    const char* name;
    const char* labels;
    std::optional<int32_t> ordinal;
  } rows[] = {
      {"train-12", "", 12},
      {"train-x7", "", std::nullopt},
      {"train-12", R"(,"batch.kubernetes.io/job-completion-index":"3")", 3},
      {"train", R"(,"training.kubeflow.org/replica-index":"4")", 4},
      {"train", R"(,"apps.kubernetes.io/pod-index":"5","leaderworkerset.sigs.k8s.io/worker-index":"0")", 0},
      {"train", R"(,"jobset.sigs.k8s.io/job-index":"2","batch.kubernetes.io/job-completion-index":"1")",
       200'001},
  };
  for (const auto& row : rows) {
    INFO(row.name << row.labels);
    CHECK(pod("", "", absl::StrCat(R"("name":")", row.name, R"(","labels":{)", kInGang, row.labels, "}"))
              .ordinal == row.ordinal);
  }
  CHECK_FALSE(pod("", "", R"("name":"web-1")").ordinal);
}

TEST_CASE("a pod that muster cannot schedule as written says what to change, and still counts") {
  const struct {
    const char* labels;
    const char* annotations;
    const char* spec;
    const char* says;  // Null if the pod is valid.
  } rows[] = {
      {kInGang, R"("muster.scheduler/min-members":"0")", "", R"(min-members is "0")"},
      {kInGang, R"("muster.scheduler/min-members":"2.5")", "", "whole number"},
      {kInGang, R"("muster.scheduler/min-members":"4294967297")", "", "whole number"},
      {kInGang, R"("muster.scheduler/min-members":"a\nb")", "", R"("a\nb")"},
      {kInGang, R"("muster.scheduler/min-members":"All")", "", "write the number of members"},
      {"", R"("muster.scheduler/min-members":"2")", "", "the label muster.scheduler/gang"},
      {"", R"("muster.scheduler/min-members":"1")", "", nullptr},
      {R"("muster.scheduler/gang":"")", "", "", "gang is empty"},
      {R"("muster.scheduler/preemptible":"no")", "", "", R"(preemptible is "no")"},
      {R"("muster.scheduler/qeue":"q")", "", "", R"(did you mean "queue")"},
      {kInGang, R"("muster.scheduler/minMember":"2")", "", R"(did you mean "min-members")"},
      {kInGang, R"("Muster.Scheduler/min-members":"2")", "", "Muster.Scheduler/min-members"},
      {"", R"("muster.scheduler/gang":"g","muster.scheduler/min-members":"2")", "", "to metadata.labels"},
      {R"("muster.scheduler/min-members":"2")", "", "", "to metadata.annotations"},
      {R"("muster.scheduler/role":"worker")", "", "", nullptr},
      {kInGang, R"("muster.scheduler/role-min-members":"1")", "", "the label muster.scheduler/role"},
      {kInGang, R"("muster.scheduler/role-min-members":"-1")", "", "whole number from 0"},
      {R"("muster.scheduler/role":"a")", R"("muster.scheduler/role-min-members":"2")", "", "in no gang"},
      {"", R"("muster.scheduler/require-topology":"rack=1")", "", "key of one node label"},
      {"", R"("muster.scheduler/require-topology":"")", "", "key of one node label"},
      {"", R"("muster.scheduler/prefer-topology":"a/b/c")", "", "key of one node label"},
      {"", R"("muster.scheduler/max-runtime":"60")", "", "such as 90s"},
      {"", R"("muster.scheduler/max-runtime":"0s")", "", "above zero"},
      {"", R"("muster.scheduler/max-runtime":"inf")", "", "such as 90s"},
      {"", R"("muster.scheduler/max-runtime":"1d-1h")", "", "such as 90s"},
      {"", R"("muster.scheduler/max-runtime":"1h2d")", "", "such as 90s"},
      {"", "", R"(,"overhead":{"gpu.intel.com/i915":"1"})", nullptr},
      {"", "", R"(,"overhead":{"memory":"1K"})", R"("memory" is "1K")"},
      {"", "", R"(,"volumes":[{"projected":{}},{"hostPath":{}},{"nfs":{}},{"csi":{}}])", nullptr},
  };
  for (const auto& row : rows) {
    const PodInfo info = keyed(row.labels, row.annotations, spec({}, {cpu("2")}, row.spec));
    INFO(row.labels << row.annotations << row.spec << " gives: " << info.invalid);
    CHECK((row.says == nullptr ? info.invalid.empty() : info.invalid.contains(row.says)));
    CHECK(info.shape->requests[kCpu] == 2000);
  }
}

TEST_CASE("nodes") {
  const NodeInfo node = decode_node(read<wire::Node>(R"({
      "metadata":{"name":"n","labels":{"zone":"a"}},
      "spec":{"unschedulable":true,"taints":[{"key":"a","value":"1","effect":"PreferNoSchedule"},
                                             {"key":"b","effect":"NoNothing"}]},
      "status":{"capacity":{"cpu":"8"},"allocatable":{"cpu":"7500m","memory":"100Ei","nvidia.com/gpu":"0"},
                "images":[{"names":["z:1","a:1"],"sizeBytes":5},{"names":["m:1","a:1"],"sizeBytes":6}]}})"));
  CHECK(node.name.text() == "n");
  CHECK(node.labels == Labels{{"zone", "a"}});
  CHECK(node.unschedulable);
  CHECK(node.taints == std::vector<Taint>{{Name("a"), Name("1"), Effect::kPreferNoSchedule},
                                          {Name("b"), Name(), Effect::kNoSchedule}});
  CHECK(node.allocatable == Resources{{kCpu, 7500}, {kMemory, kUncountable - 1}});
  CHECK(node.images == std::vector<NodeImage>{{Name("a:1"), 5}, {Name("m:1"), 6}, {Name("z:1"), 5}});
}

}  // namespace
}  // namespace muster
