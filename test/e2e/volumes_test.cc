// Volumes, under kube-scheduler's roles. The tests stand in for the volume controller and the provisioner.

#include <format>

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

constexpr const char* kSelected = "volume.kubernetes.io/selected-node";
const std::string kVolumeClaims = "/api/v1/namespaces/default/persistentvolumeclaims";
const std::string kVolumes = "/api/v1/persistentvolumes";
const std::string kStorage = "/apis/storage.k8s.io/v1/";

std::string in_zone(std::string_view zone, std::string_view key = "zone") {
  return std::format(R"("nodeAffinity": {{"required": {{"nodeSelectorTerms": [{{"matchExpressions": [
      {{"key": "{}", "operator": "In", "values": ["{}"]}}]}}]}}}})",
                     key, zone);
}

std::string csi(std::string_view handle, std::string_view driver = "disk.example.com") {
  return std::format(R"("csi": {{"driver": "{}", "volumeHandle": "{}"}})", driver, handle);
}

std::string claimed(std::string_view name) {
  return std::format(R"("persistentVolumeClaim": {{"claimName": "{}"}})", name);
}

struct VolumeScenario : Scenario {
  VolumeScenario() {
    api.create(node({.name = "east", .labels = {{"zone", "east"}}}));
    api.create(
        node({.name = "west", .labels = {{"zone", "west"}, {"topology.ebs.csi.aws.com/zone", "west"}}}));
  }
  ~VolumeScenario() {
    kill_all();
    for (const std::string& path : made) {
      api.patch(path, parse_json(R"({"metadata": {"finalizers": null}})"));
      api.remove_now(path);
    }
  }

  void make(std::string_view kind, std::string_view name, std::string_view fields,
            std::string_view metadata = "") {
    const char* group = kind.starts_with("Persistent") ? "v1" : "storage.k8s.io/v1";
    const Json object =
        parse_json(std::format(R"({{"apiVersion": "{}", "kind": "{}", "metadata": {{{} "name": "{}"}}, {}}})",
                               group, kind, metadata, name, fields));
    api.create(object);
    made.push_back(api.path_of(object));
  }
  void make_class(std::string_view name, std::string_view provisioner, std::string_view more = "") {
    make("StorageClass", name,
         std::format(R"({} "provisioner": "{}", "volumeBindingMode": "WaitForFirstConsumer")", more,
                     provisioner));
  }
  void make_volume(const std::string& name, std::string_view spec, std::string_view metadata = "") {
    make("PersistentVolume", name,
         std::format(R"("spec": {{"capacity": {{"storage": "5Gi"}}, "accessModes": ["ReadWriteOnce"], {}}})",
                     spec),
         metadata);
    api.patch(kVolumes + "/" + name + "/status", parse_json(R"({"status": {"phase": "Available"}})"));
  }
  void make_claim(std::string_view name, std::string_view storage_class, std::string_view more = "") {
    make("PersistentVolumeClaim", name,
         std::format(R"("spec": {{{} "storageClassName": "{}", "accessModes": ["ReadWriteOnce"],
                        "resources": {{"requests": {{"storage": "5Gi"}}}}}})",
                     more, storage_class));
  }
  void make_pod(PodSketch sketch, std::string_view source) {
    sketch.extra = std::format(R"({{"spec": {{"volumes": [{{"name": "v", {}}}]}}}})", source);
    api.create(pod(sketch));
  }
  void bind_claim(const std::string& claim, std::string_view volume) {
    api.patch(kVolumeClaims + "/" + claim, parse_json(std::format(R"({{"spec": {{"volumeName": "{}"}},
        "metadata": {{"annotations": {{"pv.kubernetes.io/bind-completed": "yes"}}}}}})",
                                                                  volume)));
  }
  void await_selected(const std::string& claim, std::string_view node) {
    await("a selected node", [&] {
      return api.get(kVolumeClaims + "/" + claim)["metadata"]["annotations"][kSelected].as_string() == node;
    });
  }

  std::vector<std::string> made;
};

TEST_CASE_METHOD(VolumeScenario,
                 "no member of a gang is bound before all its volumes are, across a restart") {
  make_class("local", "kubernetes.io/no-provisioner");
  make_class("dynamic", "disk.example.com",
             R"("allowedTopologies": [{"matchLabelExpressions": [{"key": "zone", "values": ["west"]}]}],)");
  make("CSIDriver", "disk.example.com", R"("spec": {"storageCapacity": true})");
  const std::string local = R"("storageClassName": "local", "local": {"path": "/disk"}, )" + in_zone("east");
  const std::string fast = R"("labels": {"speed": "fast"},)";
  make_volume("a-block", local + R"(, "volumeMode": "Block")", fast);
  make_volume("a-slow", local);
  make_volume("disk", local, fast);
  make_claim("scratch", "local", R"("selector": {"matchLabels": {"speed": "fast"}},)");
  make_claim("model", "dynamic");
  make_pod({.name = "train-reader", .gang = "train", .min_members = 2}, claimed("scratch"));
  make_pod({.name = "train-writer", .gang = "train", .min_members = 2}, claimed("model"));
  make("CSIStorageCapacity", "pool",
       R"("storageClassName": "dynamic", "nodeTopology": {}, "capacity": "1Ti", "maximumVolumeSize": "4Gi")");
  start({.user = kKubeScheduler});
  expect({{.pods = "train", .waiting = 2, .says = {"enough free storage"}}});

  make(
      "CSIStorageCapacity", "larger-pool",
      R"("storageClassName": "dynamic", "nodeTopology": {"matchLabels": {"zone": "west"}}, "capacity": "5Gi")");
  await_selected("model", "west");
  await("a claimRef",
        [&] { return api.get(kVolumes + "/disk")["spec"]["claimRef"]["name"].as_string() == "scratch"; });
  kill_all();
  start({.user = kKubeScheduler});
  bind_claim("scratch", "disk");
  expect({{.pods = "train", .waiting = 2}});

  // The provisioner gives up once.
  api.patch(kVolumeClaims + "/model", parse_json(R"({"metadata": {"annotations": null}})"));
  await_selected("model", "west");
  make_volume("made", csi("made") + "," + in_zone("west"));
  bind_claim("model", "made");
  expect({{.pods = "train-reader", .bound = 1, .on = "east"},
          {.pods = "train-writer", .bound = 1, .on = "west"}});
}

TEST_CASE_METHOD(VolumeScenario,
                 "inline and in-tree disks clash, and count toward their CSI driver's limit") {
  api.patch(node_path("east"), parse_json(R"({"spec": {"unschedulable": true}})"));
  std::string drivers;
  for (const char* driver : {"ebs.csi.aws.com", "pd.csi.storage.gke.io", "cinder.csi.openstack.org",
                             "disk.csi.azure.com", "pxd.portworx.com", "disk.example.com"}) {
    drivers += std::format(R"({}{{"name": "{}", "nodeID": "west", "allocatable": {{"count": 1}}}})",
                           drivers.empty() ? "" : ",", driver);
  }
  make("CSINode", "west", std::format(R"("spec": {{"drivers": [{}]}})", drivers),
       R"("annotations": {"storage.alpha.kubernetes.io/migrated-plugins":
                          "kubernetes.io/aws-ebs,kubernetes.io/portworx-volume"},)");
  // Each source names its disk with an @.
  const struct {
    std::string name;
    std::string source;
    bool limited;
    bool clashes;
  } rows[] = {
      {"ebs", R"("awsElasticBlockStore": {"volumeID": "aws://west/vol-@"})", true, true},
      {"gce", R"("gcePersistentDisk": {"pdName": "@", "readOnly": true})", true, false},
      {"cinder", R"("cinder": {"volumeID": "@"})", true, false},
      {"azure", R"("azureDisk": {"diskName": "d", "diskURI": "https://example.com/@"})", true, false},
      {"portworx", R"("portworxVolume": {"volumeID": "@"})", true, false},
      {"iscsi", R"("iscsi": {"targetPortal": "t", "iqn": "iqn.2001-04.com.example:@", "lun": 0})", false,
       true},
      {"rbd", R"("rbd": {"monitors": ["m"], "image": "@"})", false, true},
      {"csi", R"("csi": {"driver": "disk.example.com", "volumeAttributes": {"id": "@"}})", false, false},
  };
  std::vector<Expectation> expected;
  const auto add = [&](const std::string& name, std::string_view source, const char* refusal) {
    make_pod({.name = name}, source);
    expected.push_back(refusal == nullptr ? Expectation{.pods = name, .bound = 1}
                                          : Expectation{.pods = name, .waiting = 1, .says = {refusal}});
  };
  const auto add_bound = [&](const std::string& name, std::string_view spec, const char* refusal) {
    make_volume(name, spec);
    make_claim(name, "");
    bind_claim(name, name);
    add(name, claimed(name), refusal);
  };
  for (const auto& row : rows) {
    const auto disk = [&](const char* id) {
      return std::string(row.source).replace(row.source.find('@'), 1, id);
    };
    make_pod({.name = "running-" + row.name, .node = "west"}, disk("one"));
    add("same-" + row.name, disk("one"), row.clashes ? "no available disk" : nullptr);
    add("other-" + row.name, disk("two"), row.limited ? "max volume count" : nullptr);
    if (row.limited) add_bound("in-tree-" + row.name, disk("three"), "max volume count");
  }
  add_bound("as-csi", csi("vol-one", "ebs.csi.aws.com"), nullptr);
  // Only the driver's own label says that the node is in this zone.
  add_bound(
      "migrated",
      R"("awsElasticBlockStore": {"volumeID": "vol-one"}, )" + in_zone("west", "topology.kubernetes.io/zone"),
      nullptr);
  make_volume("leaving", csi("leaving"));
  make(
      "VolumeAttachment", "leaving",
      R"("spec": {"attacher": "disk.example.com", "nodeName": "west", "source": {"persistentVolumeName": "leaving"}})");
  add_bound("behind-attachment", csi("next"), "max volume count");
  add("ephemeral", R"("ephemeral": {"volumeClaimTemplate": {"spec": {"accessModes": ["ReadWriteOnce"],
      "resources": {"requests": {"storage": "1Gi"}}}}})",
      "ephemeral-v");
  start({.user = kKubeScheduler});
  expect(expected);

  std::erase(made, kStorage + "volumeattachments/leaving");
  api.remove_now(kStorage + "volumeattachments/leaving");
  expect({{.pods = "behind-attachment", .bound = 1}});
}

}  // namespace
}  // namespace muster::launcher
