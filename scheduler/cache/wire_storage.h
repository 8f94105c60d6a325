// The API's volumes, claims and storage.k8s.io kinds, as far as muster reads them. See
// scheduler/kube/wire.h.
#pragma once

#include "scheduler/cache/wire_pod_volumes.h"

namespace muster::wire {

using StorageAmounts = std::map<std::string, kube::QuantityText>;

struct PersistentVolume {
  struct Csi {
    std::string driver;
    std::string handle;

    void fields(auto& f) {
      f("driver", 1, driver);
      f("volumeHandle", 2, handle);
    }
  };
  struct Source : MigratedDisks {
    std::optional<Csi> csi;

    void fields(auto& f) {
      f("gcePersistentDisk", 1, gce);
      f("awsElasticBlockStore", 2, ebs);
      f("cinder", 8, cinder);
      f("azureDisk", 16, azure);
      f("portworxVolume", 18, portworx);
      f("csi", 22, csi);
    }
  };
  struct ClaimRef {
    std::string ns;
    std::string name;
    std::string uid;

    void fields(auto& f) {
      f("namespace", 2, ns);
      f("name", 3, name);
      f("uid", 4, uid);
    }
  };
  struct Affinity {
    std::optional<NodeSelector> required;

    void fields(auto& f) { f("required", 1, required); }
  };
  struct Spec {
    StorageAmounts capacity;
    Source source;
    std::vector<std::string> access_modes;
    std::optional<ClaimRef> claim_ref;
    std::string storage_class;
    std::string volume_mode;
    Affinity node_affinity;
    std::string attributes_class;

    void fields(auto& f) {
      f("capacity", 1, capacity);
      f.inlined(2, source);
      f("accessModes", 3, access_modes);
      f("claimRef", 4, claim_ref);
      f("storageClassName", 6, storage_class);
      f("volumeMode", 8, volume_mode);
      f("nodeAffinity", 9, node_affinity);
      f("volumeAttributesClassName", 10, attributes_class);
    }
  };
  struct Status {
    std::string phase;

    void fields(auto& f) { f("phase", 1, phase); }
  };

  kube::ObjectMeta metadata;
  Spec spec;
  Status status;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
    f("status", 3, status);
  }
};

struct PersistentVolumeClaim {
  struct Resources {
    StorageAmounts requests;

    void fields(auto& f) { f("requests", 2, requests); }
  };
  struct Spec {
    std::vector<std::string> access_modes;
    Resources resources;
    std::string volume_name;
    std::optional<LabelSelector> selector;
    std::string storage_class;
    std::string volume_mode;
    std::string attributes_class;

    void fields(auto& f) {
      f("accessModes", 1, access_modes);
      f("resources", 2, resources);
      f("volumeName", 3, volume_name);
      f("selector", 4, selector);
      f("storageClassName", 5, storage_class);
      f("volumeMode", 6, volume_mode);
      f("volumeAttributesClassName", 9, attributes_class);
    }
  };

  kube::ObjectMeta metadata;
  Spec spec;
  PersistentVolume::Status status;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
    f("status", 3, status);
  }
};

struct StorageClass {
  struct LabelValues {
    std::string key;
    std::vector<std::string> values;

    void fields(auto& f) {
      f("key", 1, key);
      f("values", 2, values);
    }
  };
  struct Topology {
    std::vector<LabelValues> labels;

    void fields(auto& f) { f("matchLabelExpressions", 1, labels); }
  };

  kube::ObjectMeta metadata;
  std::string provisioner;
  std::string binding_mode;
  std::vector<Topology> allowed_topologies;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("provisioner", 2, provisioner);
    f("volumeBindingMode", 7, binding_mode);
    f("allowedTopologies", 8, allowed_topologies);
  }
};

struct CsiNode {
  struct Allocatable {
    std::optional<int32_t> count;

    void fields(auto& f) { f("count", 1, count); }
  };
  struct Driver {
    std::string name;
    Allocatable allocatable;

    void fields(auto& f) {
      f("name", 1, name);
      f("allocatable", 4, allocatable);
    }
  };
  struct Spec {
    std::vector<Driver> drivers;

    void fields(auto& f) { f("drivers", 1, drivers); }
  };

  kube::ObjectMeta metadata;
  Spec spec;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
  }
};

struct CsiDriver {
  struct Spec {
    bool storage_capacity = false;

    void fields(auto& f) { f("storageCapacity", 4, storage_capacity); }
  };

  kube::ObjectMeta metadata;
  Spec spec;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
  }
};

struct CsiStorageCapacity {
  kube::ObjectMeta metadata;
  std::optional<LabelSelector> node_topology;
  std::string storage_class;
  std::optional<kube::QuantityText> capacity;
  std::optional<kube::QuantityText> maximum_volume_size;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("nodeTopology", 2, node_topology);
    f("storageClassName", 3, storage_class);
    f("capacity", 4, capacity);
    f("maximumVolumeSize", 5, maximum_volume_size);
  }
};

struct VolumeAttachment {
  struct Source {
    std::string volume_name;

    void fields(auto& f) { f("persistentVolumeName", 1, volume_name); }
  };
  struct Spec {
    std::string attacher;
    Source source;
    std::string node_name;

    void fields(auto& f) {
      f("attacher", 1, attacher);
      f("source", 2, source);
      f("nodeName", 3, node_name);
    }
  };

  kube::ObjectMeta metadata;
  Spec spec;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
  }
};

}  // namespace muster::wire
