#include "scheduler/binder/replies.h"

#include <algorithm>
#include <vector>

#include <absl/strings/str_cat.h>

#include "scheduler/kube/wire.h"

namespace muster::binder {
namespace {

struct WirePod {
  struct Spec {
    std::string node_name;

    void fields(auto& f) { f("nodeName", 10, node_name); }
  };
  struct Condition {
    std::string type;
    std::string status;
    std::string reason;
    std::string message;

    void fields(auto& f) {
      f("type", 1, type);
      f("status", 2, status);
      f("reason", 5, reason);
      f("message", 6, message);
    }
  };
  struct Status {
    std::vector<Condition> conditions;
    std::string nominated_node_name;

    void fields(auto& f) {
      f("conditions", 2, conditions);
      f("nominatedNodeName", 11, nominated_node_name);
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

}  // namespace

Reply classify(const Result& result) {
  if (!result.ok()) return kube::never_sent(result.status()) ? Reply::kAway : Reply::kUnknown;
  if (result->ok()) return Reply::kAccepted;
  // A webhook picks its own status code, so only the words tell it from the server. Admission runs
  // before the write, which makes even its 500 definite.
  const std::string message = kube::refusal(*result).message;
  if (message.contains("admission webhook") || message.contains("failed calling webhook")) {
    return Reply::kDenied;
  }
  switch (result->status) {
    case 401:
    case 429:
      return Reply::kAway;
    case 403:
      return message.contains("forbidden: User ") || message.contains("not yet ready") ? Reply::kForbidden
                                                                                       : Reply::kDenied;
    case 404:
    case 409:
      return Reply::kStale;
    case 408:
      return Reply::kUnknown;
    default:
      return result->status >= 500 ? Reply::kUnknown : Reply::kDenied;
  }
}

absl::Duration pause_after(const Result& result, int earlier_failures, absl::Duration longest) {
  const absl::Duration pause =
      std::min(absl::Milliseconds(100) * (1 << std::min(earlier_failures, 16)), longest);
  if (!result.ok() || !result->retry_after) return pause;
  // The server asks for 32 s at most. A proxy that asks for hours must not freeze a gang.
  return std::max(pause, std::min(*result->retry_after, absl::Minutes(1)));
}

std::string pod_path(const PodRef& pod) {
  return absl::StrCat("/api/v1/namespaces/", kube::url_escape(pod.ns.text()), "/pods/",
                      kube::url_escape(pod.name));
}

std::string full_name(const PodRef& pod) { return absl::StrCat(pod.ns, "/", pod.name); }

std::optional<LivePod> read_pod(const PodRef& pod, const Result& result) {
  if (!result.ok()) return std::nullopt;
  // A proxy's 404 carries no Status, and proves nothing.
  if (result->status == 404 && kube::refusal(*result).reason == "NotFound") return LivePod{.gone = true};
  if (!result->ok()) return std::nullopt;
  const absl::StatusOr<WirePod> wire = kube::decode<WirePod>(*result);
  if (!wire.ok() || wire->metadata.uid.empty()) return std::nullopt;
  if (wire->metadata.uid != pod.uid) return LivePod{.gone = true};

  LivePod live{.terminating = wire->metadata.deletion_timestamp.has_value(),
               .node = wire->spec.node_name,
               .revision = {.resource_version = wire->metadata.resource_version,
                            .nominated_node = Name(wire->status.nominated_node_name)}};
  for (const WirePod::Condition& condition : wire->status.conditions) {
    if (condition.type != "PodScheduled" || condition.status != "False") continue;
    if (const auto reason = parse_reason(condition.reason)) {
      live.revision.condition = Wait{*reason, condition.message, live.revision.nominated_node};
    }
  }
  return live;
}

}  // namespace muster::binder
