// The volumes in the API's Pod. See scheduler/kube/wire.h.
#pragma once

#include "scheduler/cache/wire_selectors.h"

namespace muster::wire {

struct ClaimVolume {
  std::string claim_name;

  void fields(auto& f) { f("claimName", 1, claim_name); }
};

struct GceDisk {
  std::string name;
  bool read_only = false;

  void fields(auto& f) {
    f("pdName", 1, name);
    f("readOnly", 4, read_only);
  }
};

// An EBS, Cinder or Portworx volume.
struct DiskWithId {
  std::string id;

  void fields(auto& f) { f("volumeID", 1, id); }
};

struct AzureDisk {
  std::string uri;

  void fields(auto& f) { f("diskURI", 2, uri); }
};

struct IscsiDisk {
  std::string iqn;
  bool read_only = false;

  void fields(auto& f) {
    f("iqn", 2, iqn);
    f("readOnly", 6, read_only);
  }
};

struct RbdDisk {
  std::vector<std::string> monitors;
  std::string image;
  std::string pool;
  bool read_only = false;

  void fields(auto& f) {
    f("monitors", 1, monitors);
    f("image", 2, image);
    f("pool", 4, pool);
    f("readOnly", 8, read_only);
  }
};

// The in-tree disks that count toward a CSI driver's limit. Pods and volumes number them differently.
struct MigratedDisks {
  std::optional<GceDisk> gce;
  std::optional<DiskWithId> ebs;
  std::optional<DiskWithId> cinder;
  std::optional<AzureDisk> azure;
  std::optional<DiskWithId> portworx;
};

// Only the kinds of source that limit where a pod can go.
struct VolumeSource : MigratedDisks {
  std::optional<ClaimVolume> claim;
  std::optional<Present> ephemeral;
  std::optional<IscsiDisk> iscsi;
  std::optional<RbdDisk> rbd;

  void fields(auto& f) {
    f("gcePersistentDisk", 3, gce);
    f("awsElasticBlockStore", 4, ebs);
    f("iscsi", 8, iscsi);
    f("persistentVolumeClaim", 10, claim);
    f("rbd", 11, rbd);
    f("cinder", 13, cinder);
    f("azureDisk", 22, azure);
    f("portworxVolume", 24, portworx);
    f("ephemeral", 29, ephemeral);
  }
};

struct Volume {
  std::string name;
  VolumeSource source;

  void fields(auto& f) {
    f("name", 1, name);
    f.inlined(2, source);
  }
};

}  // namespace muster::wire
