// The storage of a Scene: classes, drivers and their limits, volumes, and claims in every state.

#include <map>
#include <utility>

#include <absl/strings/str_cat.h>

#include "test/parity/scene.h"

namespace muster::parity {
namespace {

using absl::StrCat;

constexpr const char* kStorageApi = "storage.k8s.io/v1";
constexpr const char* kPlainDriver = "plain.csi.example.com";
constexpr const char* kPooledDriver = "pooled.csi.example.com";  // It publishes its capacity.
constexpr const char* kEbsDriver = "ebs.csi.aws.com";            // It also serves in-tree EBS volumes.

class VolumeGenerator {
 public:
  VolumeGenerator(Scene& scene, Dice& dice, const std::vector<std::string>& nodes)
      : scene_(scene), dice_(dice), nodes_(nodes) {}

  void run() {
    add_classes();
    for (const std::string& node : nodes_) add_node_objects(node);
    for (int count = 0; count < 24; ++count) add(free_volume());
    for (Json& pod : scene_.pods) {
      if (dice_.percent(is_bound(pod) ? 55 : 35)) {
        for (int count = dice_.percent(60) ? 1 : dice_.between(2, 3); count > 0; --count) mount_claim(pod);
      }
      if (dice_.percent(is_bound(pod) ? 25 : 12)) mount(pod, inline_disk());
    }
  }

 private:
  void add(Json made) { scene_.objects.push_back(std::move(made)); }
  std::string fresh(std::string_view stem) { return StrCat(stem, "-", ++names_); }
  std::string driver() { return dice_.one_of({kPlainDriver, kPlainDriver, kPooledDriver}); }

  void add_classes() {
    for (const auto& [name, provisioner] : {std::pair{"immediate", kPlainDriver},
                                            {"local", "kubernetes.io/no-provisioner"},
                                            {"anywhere", kPlainDriver},
                                            {"zonal", kPlainDriver},
                                            {"pooled", kPooledDriver},
                                            {"in-tree", "kubernetes.io/aws-ebs"}}) {
      Json made = object(kStorageApi, "StorageClass", name);
      made["provisioner"] = provisioner;
      if (name != std::string_view("immediate")) made["volumeBindingMode"] = "WaitForFirstConsumer";
      if (name == std::string_view("zonal")) {
        made["allowedTopologies"] = json(
            R"([{"matchLabelExpressions": [{"key": "$0", "values": ["$1"]}]},
                {"matchLabelExpressions": [{"key": "$0", "values": ["$2"]}, {"key": "disk", "values": ["ssd"]}]}])",
            kZone, dice_.zone(), dice_.zone());
      }
      add(made);
    }
    for (const std::string_view name : {kPlainDriver, kPooledDriver}) {
      Json made = object(kStorageApi, "CSIDriver", name);
      made["spec"]["storageCapacity"] = name == kPooledDriver;
      add(made);
    }
    for (int count = 0; count < 6; ++count) {
      Json capacity = object(kStorageApi, "CSIStorageCapacity", fresh("capacity"));
      capacity["storageClassName"] = dice_.percent(85) ? "pooled" : "anywhere";
      if (dice_.percent(50)) {
        capacity["nodeTopology"]["matchLabels"][kZone] = dice_.zone();
      } else if (dice_.percent(80)) {
        capacity["nodeTopology"]["matchLabels"][kHost] = dice_.among(nodes_);
      }
      if (dice_.percent(90)) capacity["capacity"] = dice_.one_of({"2Gi", "5Gi", "10Gi", "1Ti"});
      if (dice_.percent(30)) capacity["maximumVolumeSize"] = dice_.one_of({"1Gi", "5Gi", "10Gi"});
      add(capacity);
    }
  }

  void add_node_objects(const std::string& node) {
    if (dice_.percent(15)) return;
    Json limits = object(kStorageApi, "CSINode", node);
    if (dice_.percent(70))
      limits["metadata"]["annotations"]["storage.alpha.kubernetes.io/migrated-plugins"] =
          "kubernetes.io/aws-ebs";
    for (const char* name : {kPlainDriver, kPooledDriver, kEbsDriver}) {
      if (dice_.percent(10)) continue;
      Json entry = Json::Object{{"name", name}, {"nodeID", node}};
      if (dice_.percent(70)) entry["allocatable"]["count"] = dice_.between(0, name == kPlainDriver ? 5 : 3);
      limits["spec"]["drivers"].push_back(entry);
    }
    add(limits);
    if (dice_.percent(30)) {
      const Json left_behind = volume("anywhere");
      add(left_behind);
      attach(left_behind, node);
    }
  }

  void attach(const Json& volume, const std::string& node) {
    const std::string& attacher = volume["spec"]["csi"]["driver"].as_string();
    if (attacher.empty()) return;
    Json attachment = object(kStorageApi, "VolumeAttachment", fresh("attachment"));
    attachment["spec"] =
        json(R"({"attacher": "$0", "nodeName": "$1", "source": {"persistentVolumeName": "$2"}})", attacher,
             node, volume["metadata"]["name"].as_string());
    add(attachment);
  }

  Json volume(std::string_view storage_class) {
    const std::string name = fresh("volume");
    Json made = object("v1", "PersistentVolume", name);
    made["spec"] =
        json(R"({"storageClassName": "$0", "capacity": {"storage": "$1"}, "accessModes": ["ReadWriteOnce"]})",
             storage_class, dice_.one_of({"1Gi", "5Gi", "10Gi", "10G", "20Gi"}));
    if (storage_class == "in-tree") {
      made["spec"]["awsElasticBlockStore"]["volumeID"] = StrCat("vol-", names_);
    } else if (dice_.percent(10)) {
      made["spec"]["nfs"] = json(R"({"server": "files.example.com", "path": "/"})");
    } else {
      made["spec"]["csi"] = Json::Object{{"driver", driver()}, {"volumeHandle", name}};
    }
    return made;
  }

  Json free_volume() {
    Json made = volume(dice_.one_of({"local", "local", "local", "local", "zonal", "pooled"}));
    Json& spec = made["spec"];
    if (dice_.percent(97)) {
      spec["nodeAffinity"]["required"] =
          dice_.percent(85) ? nodes_with(kHost, dice_.among(nodes_)) : nodes_with(kZone, dice_.zone());
    }
    if (dice_.percent(40)) spec["accessModes"].push_back("ReadWriteMany");
    if (dice_.percent(15)) spec["volumeMode"] = "Block";
    if (!std::as_const(spec)["csi"].is_null() && dice_.percent(12))
      spec["volumeAttributesClassName"] = "gold";
    if (dice_.percent(8)) spec["claimRef"] = json(R"({"namespace": "red", "name": "another"})");
    if (dice_.percent(50)) made["metadata"]["labels"]["speed"] = dice_.one_of({"fast", "slow"});
    if (dice_.percent(8)) made["metadata"]["finalizers"].push_back(kTerminating);
    made["status"]["phase"] = dice_.percent(90) ? "Available" : "Released";
    return made;
  }

  static Json reference_to(const Json& claim) {
    return Json::Object{{"namespace", claim["metadata"]["namespace"]}, {"name", claim["metadata"]["name"]}};
  }

  void bind(Json& claim, const Json& pod) {
    Json made = volume(dice_.percent(10) ? "in-tree" : "anywhere");
    made["spec"]["claimRef"] = reference_to(claim);
    if (dice_.percent(25)) made["spec"]["nodeAffinity"]["required"] = nodes_with(kZone, dice_.zone());
    if (dice_.percent(30)) {
      const std::string zones = dice_.percent(50) ? dice_.zone() : dice_.one_of({"a__b", "b__c", "c__a"});
      made["metadata"]["labels"][dice_.one_of({kZone, kZone, kOldZone})] = zones;
    }
    if (dice_.percent(10)) made["metadata"]["labels"][kRegion] = dice_.one_of({"east", "west"});
    if (dice_.percent(12)) claim["spec"]["accessModes"] = Json::Array{"ReadWriteOncePod"};
    claim["spec"]["storageClassName"] = made["spec"]["storageClassName"];
    claim["spec"]["volumeName"] = made["metadata"]["name"];
    if (dice_.percent(98)) claim["metadata"]["annotations"]["pv.kubernetes.io/bind-completed"] = "yes";
    if (dice_.percent(2)) claim["status"]["phase"] = "Lost";
    if (dice_.percent(2)) return;  // The volume is gone.
    add(made);
    if (is_bound(pod) && dice_.percent(50)) attach(made, pod["spec"]["nodeName"].as_string());
  }

  void leave_unbound(Json& claim) {
    Json& spec = claim["spec"];
    const std::string storage_class =
        dice_.percent(6)
            ? dice_.one_of({"immediate", "absent", ""})
            : dice_.one_of({"local", "local", "local", "anywhere", "zonal", "pooled", "pooled", "in-tree"});
    spec["storageClassName"] = storage_class;
    if (dice_.percent(15)) spec["accessModes"] = Json::Array{"ReadWriteMany"};
    if (dice_.percent(8)) spec["volumeMode"] = "Block";
    if (dice_.percent(8)) spec["volumeAttributesClassName"] = "gold";
    if (dice_.percent(15)) spec["selector"]["matchLabels"]["speed"] = dice_.one_of({"fast", "slow"});
    if (dice_.percent(8))
      claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] = dice_.among(nodes_);
    if (dice_.percent(10)) {
      Json promised = free_volume();
      promised["spec"]["storageClassName"] = storage_class;
      promised["spec"]["claimRef"] = reference_to(claim);
      add(promised);
    }
  }

  void mount_claim(Json& pod) {
    const std::string ns = pod["metadata"]["namespace"].as_string();
    std::vector<std::string>& in_use = claims_in_use_[ns];
    if (!in_use.empty() && dice_.percent(is_bound(pod) ? 10 : 25)) {
      mount(pod, json(R"({"persistentVolumeClaim": {"claimName": "$0"}})", dice_.among(in_use)));
      return;
    }

    Json claim = object("v1", "PersistentVolumeClaim", fresh("claim"));
    claim["metadata"]["namespace"] = ns;
    claim["spec"] =
        json(R"({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "$0"}}})",
             dice_.one_of({"1Gi", "2Gi", "5Gi", "10Gi"}));
    if (dice_.percent(12)) {
      const std::string name =
          mount(pod, json(R"({"ephemeral": {"volumeClaimTemplate": {"spec": $0}}})", claim["spec"].dump()));
      claim["metadata"] = owned_by(pod, StrCat(pod["metadata"]["name"].as_string(), "-", name));
      if (dice_.percent(is_bound(pod) ? 1 : 10)) claim["metadata"]["ownerReferences"] = nullptr;
    } else {
      const std::string name = claim["metadata"]["name"].as_string();
      mount(pod, json(R"({"persistentVolumeClaim": {"claimName": "$0"}})", name));
      if (is_bound(pod)) in_use.push_back(name);
    }
    if (dice_.percent(2)) return;  // Nobody has made the claim.
    dice_.percent(is_bound(pod) ? 90 : 40) ? bind(claim, pod) : leave_unbound(claim);
    if (dice_.percent(2)) claim["metadata"]["finalizers"].push_back(kTerminating);
    add(claim);
  }

  Json inline_disk() {
    return json(
        dice_.one_of({
            R"({"gcePersistentDisk": {"pdName": "disk-$0", "readOnly": $1}})",
            R"({"awsElasticBlockStore": {"volumeID": "vol-a$0", "readOnly": $1}})",
            R"({"iscsi": {"targetPortal": "192.0.2.$2", "iqn": "iqn.2001-04.com.example:$0", "lun": $2,
                                  "readOnly": $1}})",
            R"({"rbd": {"monitors": ["192.0.2.$2", "192.0.2.$3"], "image": "disk-$0", "readOnly": $1}})",
        }),
        dice_.percent(80) ? 0 : 1, dice_.percent(40), dice_.between(1, 2), dice_.between(2, 4));
  }

  // Returns the name that the volume has within the pod.
  std::string mount(Json& pod, Json source) {
    const std::string name = fresh("v");
    source["name"] = name;
    pod["spec"]["volumes"].push_back(std::move(source));
    return name;
  }

  Scene& scene_;
  Dice& dice_;
  const std::vector<std::string>& nodes_;
  int names_ = 0;
  std::map<std::string, std::vector<std::string>> claims_in_use_;  // By namespace.
};

}  // namespace

void add_volumes(Scene& scene, Dice& dice, const std::vector<std::string>& nodes) {
  VolumeGenerator(scene, dice, nodes).run();
}

}  // namespace muster::parity
