#include "scheduler/cache/informers.h"

#include <algorithm>
#include <array>
#include <optional>

#include <catch2/catch_test_macros.hpp>

#include "test/launcher/control_plane.h"
#include "test/launcher/objects.h"
#include "test/support/fake_transport.h"
#include "test/support/manual_clock.h"

namespace muster {
namespace {

struct Recorder {
  Recorder(kube::Transport& transport, kube::Clock& clock)
      : informers(
            transport, clock, [this](Change change) { changes.push_back(std::move(change)); },
            [this] { ++syncs; }) {}

  template <class Message>
  const Message* last() const {
    for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
      if (const auto* message = std::get_if<Message>(&*change)) return message;
    }
    return nullptr;
  }

  std::vector<Change> changes;
  int syncs = 0;
  Informers informers;
};

struct OnFakes {
  // Kinds that no test here speaks of are absent.
  OnFakes() {
    constexpr std::array kNamed = {"/pods?", "/nodes?", "/namespaces?", "/runtimeclasses?"};
    for (test::FakeTransport::Call* call : transport.open_calls()) {
      const auto is_asked_for = [&](const char* kind) { return call->request.path.contains(kind); };
      if (std::ranges::none_of(kNamed, is_asked_for)) call->reply(404);
    }
  }

  void list(const std::string& resource, const std::string& items = "") {
    transport.open("GET", "/" + resource + "?limit")
        .reply(200, R"({"metadata":{"resourceVersion":"1"},"items":[)" + items + "]}");
  }
  void event(const std::string& resource, const std::string& type, const std::string& object) {
    transport.open("GET", "/" + resource + "?watch")
        .write(R"({"type":")" + type + R"(","object":)" + object + "}\n");
  }

  test::ManualClock clock;
  test::FakeTransport transport{clock};
  Recorder seen{transport, clock};
};

TEST_CASE_METHOD(OnFakes, "syncing waits for pods and nodes however long they take") {
  list("pods");
  list("namespaces");
  list("runtimeclasses");
  clock.advance(absl::Seconds(20));
  CHECK(seen.syncs == 0);
  list("nodes");
  CHECK(seen.syncs == 1);
  CHECK(seen.changes.size() == 4);
}

TEST_CASE_METHOD(OnFakes, "an absent kind gets no Replace until it appears") {
  list("pods");
  list("nodes");
  list("namespaces");
  CHECK(seen.syncs == 0);
  transport.open("GET", "/runtimeclasses").reply(404);
  CHECK(seen.informers.synced());
  CHECK(seen.last<Replace<RuntimeClassInfo>>() == nullptr);

  clock.advance(absl::Seconds(5));
  list("runtimeclasses", R"({"metadata":{"name":"gvisor"},"scheduling":{"nodeSelector":{"a":"b"}}})");
  REQUIRE(seen.last<Replace<RuntimeClassInfo>>() != nullptr);
  CHECK(seen.last<Replace<RuntimeClassInfo>>()->all ==
        std::vector<RuntimeClassInfo>{{Name("gvisor"), {{"a", "b"}}}});
  CHECK(seen.syncs == 1);
}

TEST_CASE_METHOD(OnFakes, "an optional kind that never answers delays syncing by a few seconds") {
  list("pods");
  list("nodes");
  clock.advance(absl::Seconds(4));
  CHECK(seen.syncs == 0);
  clock.advance(absl::Seconds(2));
  CHECK(seen.syncs == 1);
  list("namespaces");
  list("runtimeclasses");
  CHECK(seen.syncs == 1);
}

TEST_CASE_METHOD(OnFakes, "Services and controllers are watched only on request") {
  using Services = Replace<WorkloadInfo<WorkloadKind::kService>>;
  CHECK(transport.count("GET", "/services") == 0);
  seen.informers.follow_workloads(true);
  seen.informers.follow_workloads(true);
  CHECK(transport.count("GET", "/replicasets") == 1);

  list("services", R"({"metadata":{"namespace":"a","name":"web"},"spec":{"selector":{"app":"web"}}})");
  REQUIRE(seen.last<WorkloadChange>() != nullptr);
  CHECK(std::get<Services>(*seen.last<WorkloadChange>()).all.at(0).pods ==
        Selector{{{.key = Name("app"), .values = {Name("web")}}}});

  seen.informers.follow_workloads(false);
  CHECK(transport.open_calls("GET", "/services").empty());
}

TEST_CASE_METHOD(OnFakes, "one request looks for all the APIs that most clusters lack") {
  int status = 200;
  std::string groups;
  transport.server = [&](test::FakeTransport::Call& call) {
    if (call.request.path == "/apis") call.reply(status, R"({"groups":[)" + groups + "]}");
    if (call.request.path == "/apis/kubeflow.org/v1") call.reply(200, R"({"resources":[{"name":"tfjobs"}]})");
  };
  clock.advance(absl::Minutes(1));
  CHECK(transport.count("GET", "volcano") + transport.count("GET", "kubeflow") == 0);

  groups = R"({"versions":[{"groupVersion":"kubeflow.org/v1"}]})";
  status = 503;
  clock.advance(absl::Seconds(5));
  CHECK(transport.count("GET", "kubeflow") == 0);
  status = 200;
  clock.advance(absl::Seconds(3));
  list("tfjobs");
  REQUIRE(seen.last<DeclarationChange>() != nullptr);
  CHECK(seen.last<DeclarationChange>()->resource.text() == "tfjobs.kubeflow.org");
  clock.advance(absl::Seconds(10));
  CHECK(transport.count("GET", "/tfjobs?limit") == 1);
  CHECK(transport.count("GET", "/pytorchjobs") == 0);
}

TEST_CASE_METHOD(OnFakes, "a removal carries the last state") {
  list("pods");
  event("pods", "DELETED", R"({"metadata":{"uid":"u"},"status":{"phase":"Succeeded"}})");
  REQUIRE(seen.last<Remove<PodInfo>>() != nullptr);
  CHECK(seen.last<Remove<PodInfo>>()->info.ref.uid == "u");
  CHECK(seen.last<Remove<PodInfo>>()->info.phase == PodInfo::Phase::kSucceeded);
}

TEST_CASE_METHOD(OnFakes, "an unreadable pod keeps its room, and an unreadable node takes no pods") {
  list("pods", R"({"metadata":{"uid":"u"},"spec":{"nodeName":"n","tolerations":7,
                   "containers":[{"resources":{"requests":{"cpu":"2"}}}]}},{"metadata":{"uid":"v"}})");
  const std::vector<PodInfo> pods = seen.last<Replace<PodInfo>>()->all;
  REQUIRE(pods.size() == 2);
  CHECK(pods[0].bound_node.text() == "n");
  CHECK(pods[0].shape->requests[kCpu] == 2000);
  CHECK(pods[0].invalid.contains("tolerations"));
  CHECK(pods[1].invalid.empty());

  list("nodes", R"({"metadata":{"name":"n"}})");
  event("nodes", "MODIFIED", R"({"metadata":{"name":"n"},"spec":{"taints":7}})");
  REQUIRE(seen.last<Remove<NodeInfo>>() != nullptr);
  CHECK(seen.last<Remove<NodeInfo>>()->info.name.text() == "n");
}

TEST_CASE("informers follow a real API server with only kube-scheduler's permissions") {
  launcher::ControlPlane cluster({.kubelets = false});
  cluster.api().create(launcher::node({.name = "n", .gpus = 8}));
  kube::EventLoop loop;
  const auto transport = launcher::connect(loop, cluster.settings(launcher::kKubeScheduler));
  const Recorder seen(*transport, loop);
  const auto run_until = [&](const std::function<bool()>& condition) {
    return launcher::eventually([&] {
      const kube::Handle stop = loop.after(absl::Milliseconds(50), [&] { loop.stop(); });
      loop.run();
      return condition();
    });
  };

  REQUIRE(run_until([&] { return seen.syncs == 1 && seen.last<Replace<NamespaceInfo>>() != nullptr; }));
  CHECK(gpus_in(seen.last<Replace<NodeInfo>>()->all.at(0).allocatable) == 8);
  CHECK(
      std::ranges::contains(seen.last<Replace<NamespaceInfo>>()->all, Name("default"), &NamespaceInfo::name));
  CHECK(seen.last<Replace<RuntimeClassInfo>>() == nullptr);

  cluster.api().create(
      launcher::pod({.name = "p", .gpus = 2, .memory = "1.1Mi", .gang = "g", .min_members = 3}));
  REQUIRE(run_until([&] { return seen.last<Set<PodInfo>>() != nullptr; }));
  const PodInfo pod = seen.last<Set<PodInfo>>()->info;
  CHECK(pod.invalid.empty());
  CHECK(pod.min_members == 3);
  CHECK(gpus_in(pod.shape->requests) == 2);
  CHECK(pod.shape->requests[kMemory] == 1153434);

  cluster.api().remove_now(launcher::pod_path("p"));
  REQUIRE(run_until([&] { return seen.last<Remove<PodInfo>>() != nullptr; }));
  CHECK(seen.last<Remove<PodInfo>>()->info.ref == pod.ref);
}

}  // namespace
}  // namespace muster
