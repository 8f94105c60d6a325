#include "bench/race.h"

#include <algorithm>
#include <condition_variable>
#include <filesystem>
#include <format>
#include <list>
#include <stdexcept>

#include <absl/time/clock.h>
#include <time.h>  // NOLINT(modernize-deprecated-headers): POSIX declares the clocks here.

#include "bench/race_objects.h"
#include "scheduler/kube/limited_transport.h"
#include "scheduler/kube/reflector.h"
#include "test/launcher/scheduler.h"

namespace muster::launcher {
namespace {

constexpr int kCeilingRequests = 32;
constexpr int kProbes = 101;
constexpr int kStuckPods = 200;
constexpr absl::Duration kIdleTime = absl::Seconds(5);
constexpr std::array kGpusOfJobs = {0, 1, 1, 0, 2, 0, 4, 0};

struct SeenPod {
  struct Metadata {
    std::string name;

    void fields(auto& f) { f("name", 1, name); }
  } metadata;
  struct Spec {
    std::string node;

    void fields(auto& f) { f("nodeName", 10, node); }
  } spec;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("spec", 2, spec);
  }
};

// Follows pods on a thread of its own.
class PodWatch {
 public:
  using OnPod = std::function<void(kube::Transport&, const SeenPod&)>;

  PodWatch(ControlPlane& cluster, const std::string& selector, const OnPod& on_pod)
      : transport_(connect(loop_, cluster.settings())),
        reflector_(*transport_, loop_,
                   {.path = "/api/v1/pods", .field_selector = selector, .takes_protobuf = true},
                   {.replace =
                        [this, on_pod](const std::vector<SeenPod>& all) {
                          for (const SeenPod& pod : all) on_pod(limited_, pod);
                        },
                    .upsert = [this, on_pod](const SeenPod& pod) { on_pod(limited_, pod); },
                    .remove = [](const kube::ObjectMeta&) {}}) {}
  ~PodWatch() { loop_.stop(); }

 private:
  kube::EventLoop loop_;
  std::unique_ptr<kube::Transport> transport_;
  kube::LimitedTransport limited_{*transport_, kCeilingRequests};
  kube::TypedReflector<SeenPod> reflector_;
  std::jthread thread_{[this] { loop_.run(); }};
};

class Race {
 public:
  Race(Subject subject, const Course& course) : subject_(subject), course_(course) {
    std::vector<Json> objects;
    objects.reserve(course.nodes + course.pods);
    for (int i = 0; i < course.nodes; ++i) objects.push_back(race_node(i));
    for (int i = 0; i < course.pods; ++i) {
      const std::string name = std::format("pod-{}", i);
      gpus_of_[name] = kGpusOfJobs.at(i / kJobSize % kGpusOfJobs.size());
      objects.push_back(
          race_pod(course, name, std::format("job-{}", i / kJobSize), kJobSize, gpus_of_[name]));
    }
    cluster_.api().create_all(objects);
  }

  Figures run() && {
    Figures figures{};
    const PodWatch observer(cluster_,
                            "spec.nodeName!=", [this](auto&, const SeenPod& pod) { note_bound(pod); });
    const absl::Time began = absl::Now();
    start();
    const absl::Time first = time_of_bind(1);
    figures[kFirstBindSeconds] = absl::ToDoubleSeconds(first - began);
    figures[kPodsPerSecond] = (course_.pods - 1) / absl::ToDoubleSeconds(time_of_bind(course_.pods) - first);
    if (process_) {
      check_gpus();
      await_last_write();
      figures[kCpuMsPerPod] = absl::ToDoubleMilliseconds(cpu()) / course_.pods;
      const std::string status = read_file(std::format("/proc/{}/status", process_->pid()));
      figures[kPeakMiB] = std::stod(status.substr(status.find("VmHWM:") + 6)) / 1024;
    }
    figures[kLatencyMs] = median_latency();
    if (process_) figures[kIdlePercent] = idle_percent();
    return figures;
  }

 private:
  void start() {
    if (subject_ == kCeiling) {
      ceiling_.emplace(cluster_, "", [this](kube::Transport& api, const SeenPod& pod) { bind(api, pod); });
      return;
    }
    const std::string kubeconfig = cluster_.kubeconfig();
    const auto config = cluster_.folder().write(
        "kube-scheduler.yaml",
        std::format(
            "---\n{{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, "
            "profiles: [{{schedulerName: muster}}], clientConnection: {{kubeconfig: '{}', qps: -1}}}}",
            kubeconfig));
    Command command = subject_ == kMuster ? Command{muster_program(), "--kubeconfig=" + kubeconfig}
                                          : Command{tool("kube-scheduler"), "--config=" + config.string()};
    command.insert(command.end(), {"--leader-elect=false", "--bind-address=127.0.0.1",
                                   std::format("--secure-port={}", free_port())});
    process_ = cluster_.spawn("subject", command);
  }

  void bind(kube::Transport& api, const SeenPod& pod) {
    if (!pod.spec.node.empty()) return;
    const std::string body = std::format(R"({{"metadata":{{"name":"{}"}},"target":{{"name":"node-{}"}}}})",
                                         pod.metadata.name, binds_.size() % course_.nodes);
    binds_.push_back(
        api.send({.method = "POST", .path = pod_path(pod.metadata.name) + "/binding", .body = body},
                 [](const auto&) {}));
  }

  void note_bound(const SeenPod& pod) {
    const std::scoped_lock lock(mutex_);
    if (node_of_.emplace(pod.metadata.name, pod.spec.node).second) bound_at_.push_back(absl::Now());
    if (bound_at_.size() == awaited_) progress_.notify_one();
  }

  absl::Time time_of_bind(size_t count) {
    std::unique_lock lock(mutex_);
    awaited_ = count;
    for (size_t seen = bound_at_.size(); seen < count; seen = bound_at_.size()) {
      if (!progress_.wait_for(lock, kPatience, [&] { return bound_at_.size() >= count; }) &&
          bound_at_.size() == seen)
        throw std::runtime_error(std::format("only {} of {} pods were bound\n{}", seen, count,
                                             process_ ? process_->log_tail() : ""));
    }
    return bound_at_[count - 1];
  }

  void check_gpus() {
    const std::scoped_lock lock(mutex_);
    std::map<std::string, int> taken;
    for (const auto& [pod, node] : node_of_) {
      taken[node] += gpus_of_[pod];
      if (taken[node] > kGpusOfNode) throw std::runtime_error(node + " is overfilled");
    }
  }

  // Events and statuses are part of a pod's cost. A list of Events tells etcd's own revision.
  void await_last_write() {
    const auto revision = [this] {
      return std::stoll(
          cluster_.api().get("/api/v1/events?limit=1")["metadata"]["resourceVersion"].as_string());
    };
    for (int64_t before = -2, now = revision(); now > before + 1; before = std::exchange(now, revision()))
      absl::SleepFor(absl::Milliseconds(700));
  }

  absl::Duration cpu() const {
    clockid_t clock = 0;
    timespec used{};
    if (clock_getcpuclockid(process_->pid(), &clock) != 0 || clock_gettime(clock, &used) != 0)
      throw std::runtime_error("the scheduler has ended\n" + process_->log_tail());
    return absl::DurationFromTimespec(used);
  }

  double median_latency() {
    std::vector<absl::Duration> waits;
    for (int i = 0; i < kProbes; ++i) {
      const std::string name = std::format("probe-{}", i);
      const kube::Request request{.method = "POST",
                                  .path = "/api/v1/namespaces/default/pods",
                                  .body = race_pod(course_, name, name, 1, 0).dump()};
      absl::SleepFor(absl::Milliseconds(20));
      const absl::Time created = absl::Now();
      cluster_.api().send_all({request});
      waits.push_back(time_of_bind(course_.pods + i + 1) - created);
    }
    std::ranges::sort(waits);
    return absl::ToDoubleMilliseconds(waits[kProbes / 2]);
  }

  double idle_percent() {
    std::vector<Json> stuck;
    stuck.reserve(kStuckPods);
    for (int i = 0; i < kStuckPods; ++i)
      stuck.push_back(race_pod(course_, std::format("stuck-{}", i), std::format("huge-{}", i / kJobSize),
                               kJobSize, 2 * kGpusOfNode));
    cluster_.api().create_all(stuck);
    await_last_write();
    const absl::Duration before = cpu();
    absl::SleepFor(kIdleTime);
    return 100 * absl::FDivDuration(cpu() - before, kIdleTime);
  }

  const Subject subject_;
  const Course course_;
  ControlPlane cluster_{{.kubelets = false}};
  std::map<std::string, int> gpus_of_;
  std::mutex mutex_;
  std::condition_variable progress_;
  size_t awaited_ = 0;
  std::map<std::string, std::string> node_of_;
  std::vector<absl::Time> bound_at_;
  std::unique_ptr<Process> process_;
  std::list<kube::Handle> binds_;
  std::optional<PodWatch> ceiling_;
};

}  // namespace

Figures race(Subject subject, const Course& course) { return Race(subject, course).run(); }

}  // namespace muster::launcher
