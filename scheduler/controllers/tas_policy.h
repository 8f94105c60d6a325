// Intel's TASPolicy objects.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/telemetry.h"
#include "scheduler/kube/wire.h"

namespace muster {

inline constexpr const char* kTasPolicies = "/apis/telemetry.intel.com/v1alpha1/taspolicies";

struct TasPolicyObject {
  struct Rule {
    std::string metric;
    std::string op;
    double target = 0;
    std::vector<std::string> labels;

    void fields(auto& f) {
      f("metricname", 0, metric);
      f("operator", 0, op);
      f("target", 0, target);
      f("labels", 0, labels);
    }
  };
  struct Strategy {
    std::string logical_operator;
    std::vector<Rule> rules;

    void fields(auto& f) {
      f("logicalOperator", 0, logical_operator);
      f("rules", 0, rules);
    }
  };
  struct Spec {
    std::map<std::string, Strategy> strategies;

    void fields(auto& f) { f("strategies", 0, strategies); }
  };

  kube::ObjectMeta metadata;
  Spec spec;

  void fields(auto& f) {
    f("metadata", 0, metadata);
    f("spec", 0, spec);
  }
};

// One that is malformed has a fault, and no rules.
TelemetryPolicy policy_in(const TasPolicyObject& object);

}  // namespace muster
