#include "test/parity/judges.h"

#include <mutex>
#include <stdexcept>
#include <system_error>
#include <thread>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <boost/core/demangle.hpp>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "plugins/registry.h"
#include "scheduler/cache/informers.h"
#include "scheduler/cycle/roster.h"
#include "test/launcher/objects.h"
#include "test/parity/scene.h"

namespace muster::parity {
namespace {

// A scheduler extender. kube-scheduler sends it the nodes that passed every filter, and it notes them
// and rejects them all.
class Extender {
 public:
  Extender() {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (bind(listener_, generic, size) != 0 || listen(listener_, SOMAXCONN) != 0 ||
        getsockname(listener_, generic, &size) != 0) {
      throw std::system_error(errno, std::generic_category(), "the extender cannot listen");
    }
    port_ = ntohs(address.sin_port);
    thread_ = std::thread([this] {
      for (int client = 0; (client = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0; close(client))
        serve(client);
    });
  }

  ~Extender() {
    shutdown(listener_, SHUT_RDWR);
    thread_.join();
    close(listener_);
  }

  uint16_t port() const { return port_; }

  Answers answers() {
    const std::scoped_lock lock(mutex_);
    return answers_;
  }

 private:
  // A request is complete when its body is.
  static Json read_body(int client) {
    std::string request;
    char buffer[16384];
    for (ssize_t size = 0; (size = read(client, buffer, sizeof buffer)) > 0;) {
      request.append(buffer, size);
      const size_t body = request.find("\r\n\r\n");
      if (body == std::string::npos) continue;
      if (absl::StatusOr<Json> parsed = Json::parse(request.substr(body)); parsed.ok()) return *parsed;
    }
    return nullptr;
  }

  void serve(int client) {
    const Json call = read_body(client);
    Json result = Json::Object{{"NodeNames", Json::Array{}}};
    for (const std::scoped_lock lock(mutex_); const Json& node : call["NodeNames"].items()) {
      answers_[call["Pod"]["metadata"]["name"].as_string()].nodes.insert(node.as_string());
      result["FailedAndUnresolvableNodes"][node.as_string()] = "fit";
    }
    const std::string reply = "HTTP/1.0 200 OK\r\n\r\n" + result.dump();
    send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
  }

  const int listener_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  uint16_t port_ = 0;
  std::mutex mutex_;
  Answers answers_;
  std::thread thread_;
};

// With no postFilter, nothing is preempted and no claim is deallocated.
constexpr const char* kKubeSchedulerConfig = R"(
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: "$0", qps: -1}
leaderElection: {leaderElect: false}
percentageOfNodesToScore: 100
podInitialBackoffSeconds: 3600
podMaxBackoffSeconds: 3600
profiles:
- schedulerName: $1
  plugins: {postFilter: {disabled: [{name: "*"}]}}
extenders:
- {urlPrefix: "http://127.0.0.1:$2", filterVerb: filter, nodeCacheCapable: true, httpTimeout: 60s}
)";

// kube-scheduler takes pods one at a time and by priority, so once it has written the status of this
// one, it has dealt with all the others.
Json create_last_pod(launcher::Client& api) {
  Json last = launcher::pod({.name = "last"});
  last["spec"]["schedulerName"] = kSchedulerName;
  last["spec"]["priorityClassName"] = kLowestPriority;
  return api.create(last);
}

std::string name_of(const Plugin& plugin) {
  const std::string type = boost::core::demangle(typeid(plugin).name());
  return type.substr(type.rfind(':') + 1);
}

// Asks each plugin by itself about each node, to explain an answer and to see which plugins it rests on.
Answer cross_examine(const Workbench& bench, const Member& member, Tally& tally) {
  const Profile& profile = bench.profiles.of(member.pod->scheduler, member.shard);
  Topics read;
  std::map<std::string, NodeTest> tests;
  for (const Filter* filter : profile.filters)
    tests[name_of(*filter)] = [&, filter](const Node& node) {
      return filter->check(*member.pod->shape, node);
    };
  for (const ClusterFilter* filter : profile.cluster_filters) {
    if (NodeTest test = filter->prepare(bench.cluster, *member.pod, read))
      tests[name_of(*filter)] = std::move(test);
  }

  Answer answer;
  for (const Node* node : bench.cluster.nodes().by_name()) {
    std::map<std::string, std::string> objections;
    for (const auto& [plugin, test] : tests) {
      if (const Verdict verdict = test(*node); !verdict.ok()) objections[plugin] = verdict.reason;
    }
    if (objections.empty()) continue;
    for (const auto& [plugin, reason] : objections) {
      answer.objectors[absl::StrCat(node->name)].insert(plugin);
      ++tally[plugin].all;
      if (objections.size() == 1) ++tally[plugin].alone;
    }
    absl::StrAppend(&answer.reasons, "\n    ", node->name, " ",
                    absl::StrJoin(objections, "; ", absl::PairFormatter(": ")));
  }
  return answer;
}

Answer answer_for(const Workbench& bench, const Pod& pod, Tally& tally) {
  Roster roster = call_roll(bench, *pod.gang);
  if (roster.ready.empty()) {
    tally["(pod not admitted)"].all += bench.cluster.nodes().count();
    return {.reasons = roster.held.at(0).wait.message};
  }
  const Member& member = roster.ready.front();
  Answer answer = cross_examine(bench, member, tally);
  for (const Node* node : bench.cluster.nodes().by_name()) {
    if (bench.chooser.choose(member, std::span(&node, 1), roster.read) != nullptr)
      answer.nodes.insert(absl::StrCat(node->name));
  }
  return answer;
}

PodInfo with_all_namespaces(PodInfo pod) {
  for (PodTerm& term : pod.relations.terms) {
    std::optional<Selector>& selector = term.pods.namespace_selector;
    if (selector && selector->matches({})) selector = Selector{};
  }
  return pod;
}

}  // namespace

Answers ask_kube_scheduler(launcher::ControlPlane& cluster) {
  launcher::Client& api = cluster.api();
  const std::string last = api.path_of(create_last_pod(api));
  Extender extender;
  const auto config = cluster.folder().write(
      "kube-scheduler.yaml",
      absl::Substitute(kKubeSchedulerConfig, cluster.kubeconfig().string(), kSchedulerName, extender.port()));
  const auto scheduler =
      cluster.spawn("kube-scheduler", {launcher::tool("kube-scheduler"), "--config=" + config.string(),
                                       "--secure-port=0", "--feature-gates=SchedulerAsyncAPICalls=false"});
  const auto finished = [&] { return !api.get(last)["status"]["conditions"].is_null(); };
  if (!launcher::eventually([&] { return scheduler->exit_code() || finished(); }) || !finished())
    throw std::runtime_error("kube-scheduler did not finish:\n" + scheduler->log_tail());
  api.remove_now(last);

  Answers answers = extender.answers();
  for (const launcher::PodState& pod : launcher::find_pods(api).all) {
    if (!pod.reason.empty()) answers[pod.name].reasons = absl::StrCat(pod.reason, ": ", pod.message);
  }
  return answers;
}

MusterAnswers ask_muster(const kube::ConnectionSettings& settings, Tally& tally) {
  const Config config;
  const Profiles profiles = make_profiles(config);
  Cluster cluster(policy_of(config, {Name(kSchedulerName)}));
  {
    kube::EventLoop loop;
    const std::unique_ptr<kube::Transport> transport = launcher::connect(loop, settings);
    const Informers informers(
        *transport, loop, [&](Change change) { cluster.apply(std::move(change)); }, [&] { loop.stop(); });
    const kube::Handle deadline = loop.after(absl::FromChrono(launcher::kPatience), [&] { loop.stop(); });
    loop.run();
    if (!informers.synced()) throw std::runtime_error("muster could not list the cluster");
  }

  NodeChooser chooser(cluster, profiles);
  Entitlements entitlements(cluster);
  const std::set<GangId> lapsed;
  const Workbench bench{.cluster = cluster,
                        .profiles = profiles,
                        .chooser = chooser,
                        .entitlements = entitlements,
                        .lapsed = lapsed};
  MusterAnswers answers;
  std::vector<PodInfo> rewritten;
  for (const auto& [uid, pod] : cluster.pods()) {
    if (!pod->ref.name.starts_with(kWaitingPod)) continue;
    answers.plain[pod->ref.name] = answer_for(bench, *pod, tally);
    if (PodInfo info = with_all_namespaces(*pod); info.relations != pod->relations)
      rewritten.push_back(std::move(info));
  }
  for (const PodInfo& info : rewritten) {
    cluster.apply(Set<PodInfo>{info});
    Tally unused;
    answers.with_all_namespaces[info.ref.name] = answer_for(bench, *cluster.find_pod(info.ref.uid), unused);
  }
  return answers;
}

}  // namespace muster::parity
