// The launcher's own promises, which the other tests and the demo count on.

#include <csignal>
#include <fstream>
#include <future>

#include <catch2/generators/catch_generators.hpp>

#include "test/paths/paths.h"
#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

namespace fs = std::filesystem;

int status_of(const kube::ConnectionSettings& settings, const std::string& path) {
  return Client(settings).send({.path = path}).value_or(kube::Response{}).status;
}

TEST_CASE("a child outlives the thread that started it") {
  const ScratchFolder folder;
  const fs::path go = folder.path() / "go";
  const Command command = {"/bin/sh", "-c", R"(until [ -e "$0" ]; do sleep 0.05; done; echo done; exit 3)",
                           go};
  const auto child = std::async(std::launch::async, [&] {
                       return std::make_unique<Process>(command, folder.path() / "child.log");
                     }).get();
  folder.write(go, "");
  CHECK(child->wait() == 3);
  CHECK(child->log() == "done\n");
}

TEST_CASE_METHOD(Scenario, "each user has only its own grants, by token or by certificate") {
  CHECK(status_of(cluster.settings(kKubeScheduler), "/api/v1/pods") == 200);
  CHECK(status_of(cluster.settings(kKubeScheduler), "/api/v1/secrets") == 403);
  CHECK(status_of(cluster.settings(kNobody), "/api/v1/pods") == 403);

  const KeyPair pair = cluster.authority().issue_for_client("operator", "system:masters");
  kube::ConnectionSettings settings = cluster.settings();
  settings.token.clear();
  settings.client_certificate_file = pair.certificate;
  settings.client_key_file = pair.key;
  CHECK(status_of(settings, "/api/v1/secrets") == 200);
}

TEST_CASE_METHOD(Scenario, "the kubelets run bound pods, and end deleted ones after they linger") {
  api.create(pod({.name = "slow", .node = "box", .annotations = {{kLingerAnnotation, "1h"}}}));
  api.create(pod({.name = "brief", .node = "box", .annotations = {{kLingerAnnotation, "100ms"}}}));
  await("the pod to run", [&] { return find_pods(api, "slow").all.at(0).phase == "Running"; });
  api.remove(pod_path("slow"));
  api.remove(pod_path("brief"));
  await("a pod to go", [&] { return api.list("/api/v1/pods").size() == 1; });
  CHECK(api.list("/api/v1/pods").at(0)["metadata"]["name"].as_string() == "slow");
}

TEST_CASE("with controllers, a Job's pods are scheduled as a gang") {
  ControlPlane cluster;
  cluster.start_controllers();
  cluster.api().create(node({.name = "box", .gpus = 3}));
  Json job = parse_json(R"({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"},
                            "spec": {"parallelism": 3}})");
  job["spec"]["template"] =
      pod({.gpus = 1, .gang = "job", .min_members = 3, .extra = R"({"spec": {"restartPolicy": "Never"}})"});
  cluster.api().create(job);
  const Scheduler muster(cluster, {});
  CHECK(eventually(
      [&] { return cluster.api().get(cluster.api().path_of(job))["status"]["ready"].as_int() == 3; }));
}

TEST_CASE("the demo's cluster serves kubectl, and leaves nothing behind however it ends") {
  const int signal = GENERATE(SIGINT, SIGKILL);
  CAPTURE(signal);
  const ScratchFolder folder;
  const fs::path temporary = folder.path() / "tmp";
  fs::create_directory(temporary);
  Process demo({"/usr/bin/env", "TMPDIR=" + temporary.string(), in_build("muster-demo"), "--stay"},
               folder.path() / "demo.log");
  REQUIRE(eventually([&] { return demo.exit_code() || demo.log().contains("Config, "); }, 3 * kPatience));
  const std::string output = demo.log();
  INFO(output);
  REQUIRE_FALSE(demo.exit_code());
  for (const char* text : {"2/2", "WaitingForQueue", "Unschedulable"}) CHECK(output.contains(text));

  const std::size_t start = output.find("KUBECONFIG=");
  const Command get_pods = {"/usr/bin/env",  output.substr(start, output.find('\n', start) - start),
                            tool("kubectl"), "--cache-dir=" + folder.path().string(),
                            "get",           "pods"};
  CHECK(folder.run(get_pods).contains("Running"));

  const auto has_children = [&] {
    for (const fs::directory_entry& process : fs::directory_iterator("/proc")) {
      std::string arguments;
      std::getline(std::ifstream(process.path() / "cmdline"), arguments);
      if (arguments.contains(temporary.string())) return true;
    }
    return false;
  };
  REQUIRE(has_children());
  demo.signal(signal);
  if (signal == SIGINT) {
    CHECK(demo.wait() == 0);
    CHECK(fs::is_empty(temporary));
  }
  CHECK(eventually([&] { return fs::is_empty(temporary) && !has_children(); }));
}

}  // namespace
}  // namespace muster::launcher
