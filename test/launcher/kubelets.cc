#include "test/launcher/kubelets.h"

#include <map>
#include <set>
#include <string>
#include <thread>

#include <absl/log/log.h>

#include "scheduler/kube/reflector.h"
#include "test/launcher/client.h"

namespace muster::launcher {
namespace {

struct BoundPod {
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

std::string path_of(const kube::ObjectMeta& pod) {
  return "/api/v1/namespaces/" + pod.namespace_name + "/pods/" + pod.name;
}

// The version keeps this from overwriting a phase that a test has set since.
kube::Request start_request(const kube::ObjectMeta& pod, absl::Time now) {
  Json patch;
  patch["metadata"]["resourceVersion"] = pod.resource_version;
  patch["status"]["phase"] = "Running";
  patch["status"]["startTime"] = kube::format_time(now);
  patch["status"]["conditions"].push_back(Json::Object{{"type", "Ready"}, {"status", "True"}});
  return {.method = "PATCH",
          .path = path_of(pod) + "/status",
          .content_type = kube::kStrategicMergePatch,
          .body = patch.dump()};
}

kube::Request removal_request(const kube::ObjectMeta& pod) {
  Json options;
  options["gracePeriodSeconds"] = 0;
  options["preconditions"]["uid"] = pod.uid;
  return {.method = "DELETE", .path = path_of(pod), .body = options.dump()};
}

absl::Duration linger_of(const kube::ObjectMeta& pod) {
  absl::Duration linger;
  const auto entry = pod.annotations.find(kLingerAnnotation);
  if (entry != pod.annotations.end() && !absl::ParseDuration(entry->second, &linger)) {
    LOG(ERROR) << pod.name << ": " << kLingerAnnotation << " is not a duration such as 2s";
  }
  return linger;
}

}  // namespace

class Kubelets::Worker {
 public:
  explicit Worker(const kube::ConnectionSettings& settings)
      : transport_(connect(loop_, settings)),
        reflector_(*transport_, loop_, {.path = "/api/v1/pods", .field_selector = "spec.nodeName!="},
                   {.replace =
                        [this](const std::vector<BoundPod>& pods) {
                          for (const BoundPod& pod : pods) observe(pod);
                        },
                    .upsert = [this](const BoundPod& pod) { observe(pod); },
                    .remove = [this](const kube::ObjectMeta& pod) { forget(pod.uid); }}),
        thread_([this] { loop_.run(); }) {}

  ~Worker() {
    loop_.stop();
    thread_.join();
  }

 private:
  // The one request that a pod still needs.
  struct Chore {
    kube::Request request;
    kube::Handle step;  // A pause or the request itself.
  };

  void observe(const BoundPod& pod) {
    const std::string& uid = pod.metadata.uid;
    if (pod.metadata.deletion_timestamp) {
      if (chores_.contains(uid) && chores_[uid].request.method == "DELETE") return;
      plan(uid, removal_request(pod.metadata), linger_of(pod.metadata));
    } else if (pod.status.phase == "Pending") {
      plan(uid, start_request(pod.metadata, loop_.now()), absl::ZeroDuration());
    } else {
      forget(uid);
    }
  }

  void plan(const std::string& uid, kube::Request request, absl::Duration delay) {
    forget(uid);
    chores_[uid] = {std::move(request), loop_.after(delay, [this, uid] {
                      due_.insert(uid);
                      send_due();
                    })};
  }

  void forget(const std::string& uid) {
    due_.erase(uid);
    in_flight_.erase(uid);
    chores_.erase(uid);
    send_due();
  }

  void send_due() {
    constexpr std::size_t kAtOnce = 8;
    while (!due_.empty() && in_flight_.size() < kAtOnce) {
      const std::string uid = *in_flight_.insert(due_.extract(due_.begin())).position;
      Chore& chore = chores_.at(uid);
      chore.step = transport_->send(chore.request, [this, uid](const absl::StatusOr<kube::Response>& result) {
        conclude(uid, result);
      });
    }
  }

  void conclude(const std::string& uid, const absl::StatusOr<kube::Response>& result) {
    // After 404 or 409, the watch brings what became of the pod.
    if (result.ok() && (result->ok() || result->status == 404 || result->status == 409)) return forget(uid);
    plan(uid, chores_.at(uid).request, absl::Milliseconds(200));
  }

  kube::EventLoop loop_;
  std::unique_ptr<kube::Transport> transport_;
  std::map<std::string, Chore> chores_;  // By UID, like the two sets.
  std::set<std::string> due_;
  std::set<std::string> in_flight_;
  kube::TypedReflector<BoundPod> reflector_;
  std::thread thread_;
};

Kubelets::Kubelets(const kube::ConnectionSettings& settings) : worker_(std::make_unique<Worker>(settings)) {}

Kubelets::~Kubelets() = default;

}  // namespace muster::launcher
