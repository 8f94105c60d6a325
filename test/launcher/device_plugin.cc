#include "test/launcher/device_plugin.h"

#include <algorithm>
#include <format>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include "scheduler/kube/reflector.h"
#include "test/launcher/objects.h"
#include "test/launcher/scheduler.h"

namespace muster::launcher {
namespace {

constexpr std::string_view kVisibleDevices = "NVIDIA_VISIBLE_DEVICES";

struct PodOnNode {
  struct Status {
    std::string phase;

    void fields(auto& f) { f("phase", 1, phase); }
  };

  kube::ObjectMeta metadata;
  Status status;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("status", 3, status);
  }
};

int gpu_count(const Json& amounts) {
  int count = 0;
  return absl::SimpleAtoi(amounts[kGpu].as_string(), &count) ? count : 0;
}

// Containers reuse the devices of init containers.
int gpus_requested(const Json& spec) {
  int count = 0;
  for (const Json& container : spec["containers"].items())
    count += gpu_count(container["resources"]["limits"]);
  for (const Json& container : spec["initContainers"].items())
    count = std::max(count, gpu_count(container["resources"]["limits"]));
  return count;
}

std::string resolve_env(const Json& pod, const Json& entry) {
  for (const auto& [key, value] : pod["metadata"]["annotations"].members()) {
    if (entry["valueFrom"]["fieldRef"]["fieldPath"].as_string() ==
        std::format("metadata.annotations['{}']", key))
      return value.as_string();
  }
  return entry["value"].as_string();
}

}  // namespace

class DevicePlugin::Worker {
 public:
  explicit Worker(ControlPlane& cluster)
      : api_(cluster.api()),
        transport_(connect(loop_, cluster.settings())),
        reflector_(*transport_, loop_, {.path = "/api/v1/pods", .field_selector = "spec.nodeName!="},
                   {.replace = [this](const std::vector<PodOnNode>& pods) { observe_all(pods); },
                    .upsert = [this](const PodOnNode& pod) { observe(pod); },
                    .remove = [this](const kube::ObjectMeta& pod) { release(pod.uid); }}),
        thread_([this] { loop_.run(); }) {}

  ~Worker() {
    loop_.stop();
    thread_.join();
  }

  std::string visible_devices(const std::string& pod_name) {
    const Json pod = fetch(pod_path(pod_name));
    if (pod["spec"]["nodeName"].is_null()) return "";
    if (gpus_requested(pod["spec"]) > 0) {
      const std::scoped_lock lock(mutex_);
      const auto held = held_.find(pod["metadata"]["uid"].as_string());
      return held == held_.end() ? "" : absl::StrJoin(held->second, ",");
    }
    for (const Json& container : pod["spec"]["containers"].items()) {
      for (const Json& entry : container["env"].items()) {
        if (entry["name"].as_string() == kVisibleDevices) return resolve_env(pod, entry);
      }
    }
    return "";
  }

  std::vector<std::string> rejected() {
    const std::scoped_lock lock(mutex_);
    return rejected_;
  }

  void set_healthy(const std::string& id, bool healthy) {
    const std::scoped_lock lock(mutex_);
    unhealthy_.erase(id);
    if (!healthy) unhealthy_.insert(id);
  }

 private:
  // Null if it is not there.
  Json fetch(const std::string& path) {
    const auto reply = api_.send({.path = path});
    return reply.ok() && reply->ok() ? parse_json(reply->body) : Json();
  }

  void observe_all(const std::vector<PodOnNode>& pods) {
    {
      const std::scoped_lock lock(mutex_);
      std::erase_if(held_, [&](const auto& entry) {
        return !std::ranges::contains(pods, entry.first,
                                      [](const PodOnNode& pod) { return pod.metadata.uid; });
      });
    }
    for (const PodOnNode& pod : pods) observe(pod);
  }

  // In the watch's order, so a pod that is bound before a device's holder has gone finds it taken.
  void observe(const PodOnNode& seen) {
    const kube::ObjectMeta& metadata = seen.metadata;
    if (seen.status.phase == "Succeeded" || seen.status.phase == "Failed") return release(metadata.uid);
    if (!admitted_.insert(metadata.uid).second) return;
    const std::string path =
        std::format("/api/v1/namespaces/{}/pods/{}", metadata.namespace_name, metadata.name);
    const Json pod = fetch(path);
    const int count = gpus_requested(pod["spec"]);
    if (count == 0 || pod["metadata"]["uid"].as_string() != metadata.uid) return;

    Json patch;
    patch["metadata"]["uid"] = metadata.uid;
    const std::vector<std::string> ids = allocate(metadata, pod["spec"]["nodeName"].as_string(), count);
    if (ids.empty()) {
      patch["status"] =
          Json::Object{{"phase", "Failed"},
                       {"reason", "UnexpectedAdmissionError"},
                       {"message", "Pod was rejected: too few nvidia.com/gpu devices are free"}};
    }
    for (const Json& container : pod["spec"]["initContainers"].items()) {
      const Json::Array& args = container["args"].items();
      if (!ids.empty() && !args.empty() && args.front() == "report-gpu")
        patch["status"]["initContainerStatuses"].push_back(run(container, ids));
    }
    if (patch["status"].is_null()) return;
    // The pod may have gone since.
    std::ignore = api_.send({.method = "PATCH",
                             .path = path + "/status",
                             .content_type = kube::kMergePatch,
                             .body = patch.dump()});
  }

  // Empty if too few are free.
  std::vector<std::string> allocate(const kube::ObjectMeta& pod, const std::string& node, int count) {
    const Json object = fetch(node_path(node));
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> ids;
    for (int index = gpu_count(object["status"]["allocatable"]) - 1; index >= 0 && std::ssize(ids) < count;
         --index) {
      const std::string id = id_of(node, index);
      const auto holds_it = [&](const auto& entry) { return std::ranges::contains(entry.second, id); };
      if (!unhealthy_.contains(id) && std::ranges::none_of(held_, holds_it)) ids.push_back(id);
    }
    if (std::ssize(ids) == count) return held_[pod.uid] = ids;
    rejected_.push_back(pod.name);
    return {};
  }

  void release(const std::string& uid) {
    const std::scoped_lock lock(mutex_);
    held_.erase(uid);
  }

  // Returns the container's status. There is no mount namespace, so a flag moves its termination log.
  Json run(const Json& container, const std::vector<std::string>& ids) {
    const std::filesystem::path message = folder_.write("termination-log", "");
    Command command = {"/usr/bin/env", std::format("{}={}", kVisibleDevices, absl::StrJoin(ids, ",")),
                       muster_program()};
    for (const Json& word : container["args"].items()) command.push_back(word.as_string());
    command.push_back("--to=" + message.string());
    Process process(command, folder_.write("container.log", ""));
    const int code = process.wait();
    Json status = Json::Object{{"name", container["name"]}, {"image", container["image"]}};
    status["state"]["terminated"] =
        Json::Object{{"exitCode", code}, {"message", code == 0 ? read_file(message) : process.log()}};
    return status;
  }

  Client& api_;
  ScratchFolder folder_;
  std::set<std::string> admitted_;  // By UID.

  std::mutex mutex_;                                      // For these three.
  std::map<std::string, std::vector<std::string>> held_;  // By UID.
  std::set<std::string> unhealthy_;
  std::vector<std::string> rejected_;

  kube::EventLoop loop_;
  std::unique_ptr<kube::Transport> transport_;
  kube::TypedReflector<PodOnNode> reflector_;
  std::thread thread_;
};

DevicePlugin::DevicePlugin(ControlPlane& cluster) : worker_(std::make_unique<Worker>(cluster)) {}

DevicePlugin::~DevicePlugin() = default;

std::string DevicePlugin::visible_devices(const std::string& pod_name) {
  return worker_->visible_devices(pod_name);
}

std::vector<std::string> DevicePlugin::rejected() { return worker_->rejected(); }

std::string DevicePlugin::id_of(const std::string& node, int index) {
  return std::format("GPU-{:08x}-0000-4000-8000-{:012x}",
                     static_cast<uint32_t>(std::hash<std::string>()(node)), index);
}

void DevicePlugin::set_healthy(const std::string& id, bool healthy) { worker_->set_healthy(id, healthy); }

}  // namespace muster::launcher
