// The API's ResourceSlice, DeviceClass and ResourceClaim, as far as muster reads them. See
// scheduler/kube/wire.h.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/cache/wire_selectors.h"
#include "scheduler/kube/json.h"
#include "scheduler/kube/wire.h"

namespace muster::wire {

struct DeviceAttribute {
  std::optional<int64_t> number;
  std::optional<bool> flag;
  std::optional<std::string> text;
  std::optional<std::string> version;

  void fields(auto& f) {
    f("int", 2, number);
    f("bool", 3, flag);
    f("string", 4, text);
    f("version", 5, version);
  }
};

struct DeviceCapacity {
  kube::QuantityText value;

  void fields(auto& f) { f("value", 1, value); }
};

struct Device {
  std::string name;
  std::map<std::string, DeviceAttribute> attributes;
  std::map<std::string, DeviceCapacity> capacity;
  std::vector<Present> consumes_counters;
  std::string node_name;
  std::optional<NodeSelector> node_selector;
  bool all_nodes = false;
  std::vector<Present> taints;
  bool binds_to_node = false;
  std::vector<std::string> binding_conditions;
  bool allow_multiple_allocations = false;

  void fields(auto& f) {
    f("name", 1, name);
    f("attributes", 2, attributes);
    f("capacity", 3, capacity);
    f("consumesCounters", 4, consumes_counters);
    f("nodeName", 5, node_name);
    f("nodeSelector", 6, node_selector);
    f("allNodes", 7, all_nodes);
    f("taints", 8, taints);
    f("bindsToNode", 9, binds_to_node);
    f("bindingConditions", 10, binding_conditions);
    f("allowMultipleAllocations", 12, allow_multiple_allocations);
  }
};

struct ResourceSlice {
  struct Pool {
    std::string name;
    int64_t generation = 0;
    int64_t slice_count = 0;

    void fields(auto& f) {
      f("name", 1, name);
      f("generation", 2, generation);
      f("resourceSliceCount", 3, slice_count);
    }
  };
  struct Spec {
    std::string driver;
    Pool pool;
    std::string node_name;
    std::optional<NodeSelector> node_selector;
    bool all_nodes = false;
    std::vector<Device> devices;
    std::vector<Present> shared_counters;

    void fields(auto& f) {
      f("driver", 1, driver);
      f("pool", 2, pool);
      f("nodeName", 3, node_name);
      f("nodeSelector", 4, node_selector);
      f("allNodes", 5, all_nodes);
      f("devices", 6, devices);
      f("sharedCounters", 8, shared_counters);
    }
  };

  kube::ObjectMeta metadata;
  Spec spec;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
  }
};

struct DeviceSelector {
  struct Cel {
    std::string expression;

    void fields(auto& f) { f("expression", 1, expression); }
  };

  std::optional<Cel> cel;

  void fields(auto& f) { f("cel", 1, cel); }
};

struct DeviceConfiguration {
  struct Opaque {
    std::string driver;
    kube::Json parameters;

    void fields(auto& f) {
      f("driver", 1, driver);
      f("parameters", 2, parameters);
    }
  };

  std::optional<Opaque> opaque;

  void fields(auto& f) { f("opaque", 1, opaque); }
};

struct DeviceClass {
  struct Config {
    DeviceConfiguration configuration;

    void fields(auto& f) { f.inlined(1, configuration); }
  };
  struct Spec {
    std::vector<DeviceSelector> selectors;
    std::vector<Config> config;

    void fields(auto& f) {
      f("selectors", 1, selectors);
      f("config", 2, config);
    }
  };

  kube::ObjectMeta metadata;
  Spec spec;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
  }
};

// What an ExactDeviceRequest and a DeviceSubRequest share, under different numbers.
struct DeviceDemand {
  std::string device_class;
  std::vector<DeviceSelector> selectors;
  std::string mode;
  int64_t count = 1;
  std::vector<Present> tolerations;
  std::optional<Present> capacity;
};

struct ExactDeviceRequest : DeviceDemand {
  bool admin_access = false;

  void fields(auto& f) {
    f("deviceClassName", 1, device_class);
    f("selectors", 2, selectors);
    f("allocationMode", 3, mode);
    f("count", 4, count);
    f("adminAccess", 5, admin_access);
    f("tolerations", 6, tolerations);
    f("capacity", 7, capacity);
  }
};

struct DeviceSubRequest : DeviceDemand {
  std::string name;

  void fields(auto& f) {
    f("name", 1, name);
    f("deviceClassName", 2, device_class);
    f("selectors", 3, selectors);
    f("allocationMode", 4, mode);
    f("count", 5, count);
    f("tolerations", 6, tolerations);
    f("capacity", 7, capacity);
  }
};

struct DeviceClaim {
  struct Request {
    std::string name;
    std::optional<ExactDeviceRequest> exactly;
    std::vector<DeviceSubRequest> first_available;

    void fields(auto& f) {
      f("name", 1, name);
      f("exactly", 2, exactly);
      f("firstAvailable", 3, first_available);
    }
  };
  struct Constraint {
    std::vector<std::string> requests;
    std::string match_attribute;
    std::string distinct_attribute;

    void fields(auto& f) {
      f("requests", 1, requests);
      f("matchAttribute", 2, match_attribute);
      f("distinctAttribute", 3, distinct_attribute);
    }
  };
  struct Config {
    std::vector<std::string> requests;
    DeviceConfiguration configuration;

    void fields(auto& f) {
      f("requests", 1, requests);
      f.inlined(2, configuration);
    }
  };

  std::vector<Request> requests;
  std::vector<Constraint> constraints;
  std::vector<Config> config;

  void fields(auto& f) {
    f("requests", 1, requests);
    f("constraints", 2, constraints);
    f("config", 3, config);
  }
};

struct AllocationResult {
  struct Result {
    std::string request;
    std::string driver;
    std::string pool;
    std::string device;
    bool admin_access = false;
    std::vector<std::string> binding_conditions;

    void fields(auto& f) {
      f("request", 1, request);
      f("driver", 2, driver);
      f("pool", 3, pool);
      f("device", 4, device);
      f("adminAccess", 5, admin_access);
      f("bindingConditions", 7, binding_conditions);
    }
  };
  struct Devices {
    std::vector<Result> results;

    void fields(auto& f) { f("results", 1, results); }
  };

  Devices devices;
  std::optional<NodeSelector> node_selector;

  void fields(auto& f) {
    f("devices", 1, devices);
    f("nodeSelector", 3, node_selector);
  }
};

struct ResourceClaim {
  struct Spec {
    DeviceClaim devices;

    void fields(auto& f) { f("devices", 1, devices); }
  };
  struct Consumer {
    std::string uid;

    void fields(auto& f) { f("uid", 5, uid); }
  };
  struct Status {
    std::optional<AllocationResult> allocation;
    std::vector<Consumer> reserved_for;

    void fields(auto& f) {
      f("allocation", 1, allocation);
      f("reservedFor", 2, reserved_for);
    }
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

}  // namespace muster::wire
