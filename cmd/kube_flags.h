// kube-scheduler's flags and feature gates that muster has no use for: which it ignores and which it refuses.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/status.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

namespace muster {

struct UnusedFlags {
  std::string_view why;
  std::string_view with_value;  // Names, with spaces between them.
  std::string_view switches;    // These may stand without a value.
};

// Each one that is given costs a log line.
inline constexpr std::array kIgnoredFlags = std::to_array<UnusedFlags>({
    {"muster limits its requests in flight, not their rate", "kube-api-qps kube-api-burst", ""},
    {"muster chooses the encoding itself", "kube-api-content-type", ""},
    {"muster serves no profiler", "", "profiling contention-profiling"},
    {"muster retries a waiting pod when the cluster changes", "pod-max-in-unschedulable-pods-duration", ""},
    {"muster has no feature gates", "feature-gates emulated-version", ""},
    {"muster knows callers by their bearer tokens alone",
     "client-ca-file requestheader-allowed-names requestheader-client-ca-file "
     "requestheader-extra-headers-prefix requestheader-group-headers requestheader-uid-headers "
     "requestheader-username-headers",
     "authentication-skip-lookup authentication-tolerate-lookup-failure"},
    {"how long muster trusts the API server's answer is fixed",
     "authentication-token-webhook-cache-ttl authorization-webhook-cache-authorized-ttl "
     "authorization-webhook-cache-unauthorized-ttl",
     ""},
    {"muster's HTTPS server has no such setting",
     "cert-dir http2-max-streams-per-connection tls-cipher-suites tls-min-version tls-sni-cert-key",
     "disable-http2-serving permit-address-sharing permit-port-sharing"},
    {"muster serves no plain HTTP", "address port", ""},
    {"muster's set of metrics is fixed",
     "allow-metric-labels allow-metric-labels-manifest disabled-metrics show-hidden-metrics-for-version", ""},
    {"muster logs text to standard error",
     "logging-format log-flush-frequency log-json-info-buffer-size log-text-info-buffer-size vmodule "
     "stderrthreshold",
     "log-json-split-stream log-text-split-stream logtostderr alsologtostderr"},
});

inline constexpr std::array kRefusedFlags = std::to_array<UnusedFlags>({
    {"scheduler policies are not supported; give --config a KubeSchedulerConfiguration instead",
     "policy-config-file policy-configmap policy-configmap-namespace algorithm-provider",
     "use-legacy-policy-config"},
    {"muster writes no config file; run it with --config alone", "write-config-to", ""},
});

// The gates that decide where pods go, each in the state that muster behaves as.
inline constexpr std::array kPlacementGates = std::to_array<std::pair<std::string_view, bool>>({
    {"AllAlpha", false},
    {"AllBeta", true},
    {"DRAAdminAccess", true},
    {"DRAConsumableCapacity", false},
    {"DRADeviceBindingConditions", false},
    {"DRADeviceTaints", false},
    {"DRAExtendedResource", false},
    {"DRAPartitionableDevices", false},
    {"DRAPrioritizedList", true},
    {"DynamicResourceAllocation", true},
    {"GangScheduling", false},
    {"InPlacePodLevelResourcesVerticalScaling", false},
    {"InPlacePodVerticalScaling", true},
    {"MatchLabelKeysInPodTopologySpread", true},
    {"NodeDeclaredFeatures", false},
    {"NodeInclusionPolicyInPodTopologySpread", true},
    {"PodLevelResources", true},
    {"SidecarContainers", true},
    {"StorageCapacityScoring", false},
    {"TaintTolerationComparisonOperators", false},
    {"VolumeCapacityPriority", false},
});

// `list` is a value of --feature-gates, such as `A=true,kube:B=false`.
inline absl::Status check_feature_gates(std::string_view list) {
  for (const std::string_view entry : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(entry, absl::MaxSplits('=', 1));
    const std::string_view name = absl::StripPrefix(absl::StripAsciiWhitespace(parts.first), "kube:");
    bool on = false;
    if (!absl::SimpleAtob(absl::StripAsciiWhitespace(parts.second), &on)) {
      return absl::InvalidArgumentError(
          absl::StrCat("\"", absl::Utf8SafeCEscape(entry), "\" is not NAME=true or NAME=false"));
    }
    if (std::ranges::contains(kPlacementGates, std::pair(name, !on))) {
      return absl::InvalidArgumentError(absl::StrCat(
          name, "=", on ? "true" : "false", " would change where pods go, and muster does not support it"));
    }
  }
  return absl::OkStatus();
}

}  // namespace muster
