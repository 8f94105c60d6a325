#include "scheduler/controllers/reservation_pod.h"

#include <algorithm>
#include <optional>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "scheduler/controllers/gpu_identity.h"
#include "scheduler/kube/kubeconfig.h"
#include "scheduler/kube/read_file.h"

namespace muster {
namespace {

constexpr std::string_view kReporter = "report-gpu";

struct WireOwnPod {
  struct Named {
    std::string name;

    void fields(auto& f) { f("name", 1, name); }
  };
  struct Container {
    std::string name;
    std::string image;

    void fields(auto& f) {
      f("name", 1, name);
      f("image", 2, image);
    }
  };
  struct Spec {
    std::vector<Container> containers;
    std::string node_name;
    std::vector<Named> pull_secrets;

    void fields(auto& f) {
      f("containers", 2, containers);
      f("nodeName", 10, node_name);
      f("imagePullSecrets", 15, pull_secrets);
    }
  };
  struct Waiting {
    std::string reason;
    std::string message;

    void fields(auto& f) {
      f("reason", 1, reason);
      f("message", 2, message);
    }
  };
  struct Terminated {
    int32_t exit_code = 0;
    std::string message;

    void fields(auto& f) {
      f("exitCode", 1, exit_code);
      f("message", 4, message);
    }
  };
  struct State {
    std::optional<Waiting> waiting;
    std::optional<Terminated> terminated;

    void fields(auto& f) {
      f("waiting", 1, waiting);
      f("terminated", 3, terminated);
    }
  };
  struct ContainerStatus {
    std::string name;
    State state;
    State last_state;

    void fields(auto& f) {
      f("name", 1, name);
      f("state", 2, state);
      f("lastState", 3, last_state);
    }
  };
  struct Status {
    std::string phase;
    std::string message;
    std::string reason;
    std::vector<ContainerStatus> init_containers;

    void fields(auto& f) {
      f("phase", 1, phase);
      f("message", 3, message);
      f("reason", 4, reason);
      f("initContainerStatuses", 10, init_containers);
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

// A node's words go into another tenant's status, and into the log.
std::string excerpt(std::string_view text) {
  return absl::Utf8SafeCEscape(absl::StripAsciiWhitespace(text).substr(0, 300));
}

std::string cause(std::string_view reason, std::string_view message) {
  return excerpt(absl::StrCat(reason, reason.empty() || message.empty() ? "" : ": ", message));
}

}  // namespace

OwnPod OwnPod::from_environment() {
  kube::Environment environment = kube::Environment::of_process();
  const auto variable = [&](const char* name, const std::string& otherwise = "") {
    return environment.variables[name].empty() ? otherwise : environment.variables[name];
  };
  const std::string file = environment.service_account_folder + "/namespace";
  const std::string ns = variable("POD_NAMESPACE", kube::read_file(file).value_or(""));
  return {.image = variable("MUSTER_IMAGE"),
          .ns = Name(absl::StripAsciiWhitespace(ns)),
          .name = variable("POD_NAME", variable("HOSTNAME")),
          .given_pull_secrets = absl::StrSplit(variable("MUSTER_PULL_SECRETS"), ',', absl::SkipEmpty())};
}

void OwnPod::learn(const kube::Response& response) {
  const WireOwnPod::Spec spec = kube::decode<WireOwnPod>(response).value_or(WireOwnPod()).spec;
  for (const WireOwnPod::Named& secret : spec.pull_secrets) pull_secrets.push_back(secret.name);
  for (const WireOwnPod::Container& container : spec.containers) {
    if (image.empty() && (spec.containers.size() == 1 || container.name == "muster")) image = container.image;
  }
}

std::string reservation_name(const Name& scheduler, const NodeGpu& gpu) {
  return absl::StrCat(slug_of(scheduler.text(), 50), "-gpu-", slug_of(gpu.node.text(), 150), "-", gpu.number,
                      "-", digest_of(absl::StrCat(scheduler, "/", gpu.node)));
}

// The kubelet gives an init container's device to the next container that asks for one, so the pod takes one
// GPU in all. It asks for no cpu or memory, which the plan did not leave room for.
kube::Json reservation_pod(const Maker& maker, const NodeGpu& gpu, const GpuSharingPolicy& policy,
                           const OwnPod& own) {
  kube::Json pod = own_pod(maker, reservation_name(maker.scheduler(), gpu));
  pod["metadata"]["labels"][kReservedGpuLabel] = absl::StrCat(gpu.number);
  kube::Json& spec = pod["spec"];
  for (const auto& [list, command] : {std::pair("initContainers", kReporter), {"containers", "hold-gpu"}}) {
    kube::Json container = own_container(command, policy.image.empty() ? own.image : policy.image, 1);
    container["args"].push_back(command);
    container["terminationMessagePolicy"] = "FallbackToLogsOnError";
    spec[list].push_back(std::move(container));
  }
  spec["nodeName"] = gpu.node.text();
  spec["tolerations"].push_back(kube::Json::Object{{"operator", "Exists"}});
  spec["terminationGracePeriodSeconds"] = 5;
  if (!policy.runtime_class.empty()) spec["runtimeClassName"] = policy.runtime_class.text();
  const bool uses_own = own.given_pull_secrets.empty() && policy.ns == own.ns;
  for (const std::string& secret : uses_own ? own.pull_secrets : own.given_pull_secrets)
    spec["imagePullSecrets"].push_back(kube::Json::Object{{"name", secret}});
  return pod;
}

ReservationState read_reservation(const kube::Response& response, const NodeGpu& gpu) {
  using enum ReservationState::Kind;
  const absl::StatusOr<WireOwnPod> pod = kube::decode<WireOwnPod>(response);
  if (!pod.ok()) return {kFailed, "", absl::StrCat("cannot be read: ", excerpt(pod.status().message()))};
  const std::string& uid = pod->metadata.uid;
  const WireOwnPod::Status& status = pod->status;
  if (pod->spec.node_name != gpu.node.text()) return {kFailed, uid, "is not on that node"};
  if (status.phase == "Failed" || status.phase == "Succeeded") {
    const std::string why = cause(status.reason, status.message);
    return {kFailed, uid, why.empty() ? "has ended" : absl::StrCat("failed (", why, ")")};
  }
  if (pod->metadata.deletion_timestamp) return {kTerminating, uid, "is terminating"};

  const auto reporter =
      std::ranges::find(status.init_containers, kReporter, &WireOwnPod::ContainerStatus::name);
  if (reporter == status.init_containers.end())
    return {kStarting, uid, "has not been started by the kubelet"};
  const WireOwnPod::State& state = reporter->state;
  const std::optional<WireOwnPod::Terminated>& end =
      state.terminated ? state.terminated : reporter->last_state.terminated;
  if (end && end->exit_code != 0) {
    return {
        kFailed, uid,
        absl::StrCat("could not tell its GPU (exit code ", end->exit_code, ": ", excerpt(end->message), ")")};
  }
  if (state.terminated) {
    const std::string id(absl::StripAsciiWhitespace(state.terminated->message));
    if (is_gpu_id(id)) return {kReported, uid, id};
    return {kFailed, uid, absl::StrCat("reported \"", excerpt(id), "\", which is not the ID of one GPU")};
  }
  if (!state.waiting) return {kStarting, uid, "has not reported its GPU"};
  return {kStarting, uid,
          absl::StrCat("has not started (", cause(state.waiting->reason, state.waiting->message), ")")};
}

std::string read_given_id(const kube::Response& response, const std::string& uid, int32_t number) {
  kube::ObjectMeta metadata = kube::decode<WireOwnPod>(response).value_or(WireOwnPod()).metadata;
  const auto list = [&](std::string_view key) -> std::vector<std::string> {
    return absl::StrSplit(metadata.annotations[std::string(key)], ',');
  };
  const std::vector<std::string> numbers = list(kGpuDevicesAnnotation);
  const std::vector<std::string> ids = list(kGpuIdsAnnotation);
  const auto index = static_cast<size_t>(std::ranges::find(numbers, absl::StrCat(number)) - numbers.begin());
  return metadata.uid == uid && index < ids.size() && is_gpu_id(ids[index]) ? ids[index] : "";
}

}  // namespace muster
