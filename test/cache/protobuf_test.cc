// A field's protobuf number is right only if the real API server agrees, so each is used here at least once.

#include <algorithm>

#include <catch2/catch_test_macros.hpp>

#include "scheduler/cache/decode.h"
#include "test/launcher/control_plane.h"
#include "test/launcher/objects.h"

namespace muster {
namespace {

constexpr const char* kPodWithEverything = R"({"apiVersion": "v1", "kind": "Pod",
"metadata": {"name": "all", "finalizers": ["a.io/b"], "labels": {"a": "", "training.kubeflow.org/job-name": "j"},
  "annotations": {"muster.scheduler/gpu-fraction": "0.5"},
  "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "u", "controller": true}]},
"spec": {"nodeName": "n", "schedulerName": "muster", "runtimeClassName": "box", "priorityClassName": "low",
  "terminationGracePeriodSeconds": 7, "activeDeadlineSeconds": 99, "nodeSelector": {"k": "v"},
  "resources": {"requests": {"memory": "1Gi"}}, "resourceClaims": [{"name": "c", "resourceClaimName": "one"}],
  "initContainers": [{"name": "side", "image": "s", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}}],
  "containers": [{"name": "main", "image": "m:1", "resources": {"requests": {"cpu": "250m"}},
    "ports": [{"containerPort": 1, "hostPort": 2, "protocol": "UDP", "hostIP": "192.0.2.1"}],
    "env": [{"name": "PET_NNODES", "value": "3"}, {"name": "NVIDIA_VISIBLE_DEVICES",
      "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['muster.scheduler/gpu-ids']"}}}]}],
  "tolerations": [{"key": "t", "operator": "Equal", "value": "v", "effect": "NoExecute"}],
  "topologySpreadConstraints": [{"maxSkew": 2, "topologyKey": "z", "whenUnsatisfiable": "DoNotSchedule", "minDomains": 3,
    "labelSelector": {}, "nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor", "matchLabelKeys": ["a"]}],
  "affinity": {"nodeAffinity": {
      "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{
        "matchExpressions": [{"key": "k", "operator": "In", "values": ["v", "w"]}],
        "matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}]},
      "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 4, "preference": {"matchExpressions": [{"key": "p", "operator": "Exists"}]}}]},
    "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "z", "namespaces": ["x"],
      "labelSelector": {"matchLabels": {"a": "b"}}, "namespaceSelector": {}}]},
    "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 5, "podAffinityTerm": {"topologyKey": "h",
      "labelSelector": {"matchExpressions": [{"key": "a", "operator": "Exists"}]}}}]}},
  "volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}},
    {"name": "b", "gcePersistentDisk": {"pdName": "g", "readOnly": true}}, {"name": "c", "awsElasticBlockStore": {"volumeID": "e"}},
    {"name": "d", "iscsi": {"targetPortal": "p", "iqn": "iqn.2001-04.com.example:a", "lun": 0, "readOnly": true}},
    {"name": "e", "rbd": {"monitors": ["m"], "image": "i", "pool": "p", "readOnly": true}}, {"name": "f", "cinder": {"volumeID": "c"}},
    {"name": "g", "azureDisk": {"diskName": "z", "diskURI": "https://example.com/z"}}, {"name": "h", "portworxVolume": {"volumeID": "w"}},
    {"name": "i", "ephemeral": {"volumeClaimTemplate": {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}}}]},
"status": {"phase": "Running", "startTime": "2026-01-01T00:00:00Z",
  "conditions": [{"type": "PodScheduled", "status": "True"}],
  "resourceClaimStatuses": [{"name": "c", "resourceClaimName": "one"}],
  "containerStatuses": [{"name": "main", "allocatedResources": {"cpu": "3"}, "resources": {"requests": {"cpu": "2"}}}],
  "initContainerStatuses": [{"name": "side", "resources": {"requests": {"cpu": "5"}}}]}})";

template <class Wire>
auto read_both_ways(launcher::Client& api, const std::string& path, auto decode) {
  auto read = [&](bool as_protobuf) {
    const kube::Response response = api.send({.path = path, .takes_protobuf = as_protobuf}).value();
    REQUIRE(response.content_type.contains(as_protobuf ? "protobuf" : "json"));
    return decode(kube::decode<Wire>(response).value());
  };
  return std::pair(read(false), read(true));
}

TEST_CASE("pods and nodes read the same in protobuf as in JSON") {
  launcher::ControlPlane cluster({.kubelets = false});
  launcher::Client& api = cluster.api();
  auto create = [&](const char* text) { return api.path_of(api.create(launcher::parse_json(text))); };
  create(
      R"({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "low"}, "value": -5, "preemptionPolicy": "Never"})");
  create(
      R"({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "box"}, "handler": "h", "overhead": {"podFixed": {"cpu": "10m"}}})");
  REQUIRE(launcher::eventually([&] {
    return api
        .send({.method = "POST",
               .path = "/api/v1/namespaces/default/pods?dryRun=All",
               .body = kPodWithEverything})
        .value()
        .ok();
  }));
  const std::string bound = create(kPodWithEverything);
  api.remove(bound);
  const std::string waiting = create(R"({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "waiting"},
      "spec": {"containers": [{"name": "c", "image": "i"}], "schedulingGates": [{"name": "g"}]},
      "status": {"nominatedNodeName": "n", "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "m"}]}})");
  for (const std::string& path : {bound, waiting}) {
    auto [from_json, from_protobuf] = read_both_ways<wire::Pod>(api, path, decode_pod);
    CAPTURE(path);
    CHECK((*from_json.shape == *from_protobuf.shape));
    REQUIRE((from_json.membership == nullptr) == (from_protobuf.membership == nullptr));
    if (from_json.membership) CHECK((*from_json.membership == *from_protobuf.membership));
    from_json.shape = from_protobuf.shape;
    from_json.membership = from_protobuf.membership;
    CHECK((from_json == from_protobuf));
    CHECK(from_protobuf.shape->requests[kCpu] == (path == bound ? 8010 : 0));
  }

  const std::string node =
      create(R"({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": {"k": "v"}},
      "spec": {"unschedulable": true, "taints": [{"key": "t", "value": "v", "effect": "NoExecute"}]},
      "status": {"allocatable": {"cpu": "1500m"}, "images": [{"names": ["a", "b"], "sizeBytes": 5000000000}]}})");
  const auto [from_json, from_protobuf] = read_both_ways<wire::Node>(api, node, decode_node);
  CHECK((from_json == from_protobuf));
  CHECK(from_protobuf.images.size() == 2);
}

}  // namespace
}  // namespace muster
