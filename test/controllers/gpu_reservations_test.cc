// The races of reservation pods, on a fake transport, and what a container can tell of its GPU.

#include "scheduler/controllers/gpu_reservations.h"

#include <filesystem>
#include <fstream>

#include <catch2/catch_test_macros.hpp>
#include <unistd.h>

#include "scheduler/controllers/gpu_identity.h"
#include "test/engine/builders.h"
#include "test/support/fake_transport.h"
#include "test/support/manual_clock.h"

namespace muster {
namespace {

using kube::Json;

const NodeGpu kDevice{Name("n"), 0};

PodInfo sharer(const std::string& name, std::string_view node = "") {
  PodInfo pod =
      testing::pod(name).on(node).with_shape([](Shape& s) { s.share = {.fraction = 1, .devices = 1}; });
  if (!node.empty()) pod.gpus = {{.number = 0}};
  return pod;
}

PodInfo reservation(const std::string& scheduler = "muster", std::vector<Name> shards = {}) {
  Maker maker(std::move(shards));
  maker.rename(Name(scheduler));
  PodInfo pod = testing::pod("r").in("kube-system").on("n");
  pod.ref.name = reservation_name(maker.scheduler(), kDevice);
  pod.labels.set(kMadeByLabel, maker.mark());
  pod.gpus = {{.number = 0}};
  pod.keeps_gpu = true;
  return pod;
}

// `state` is that of the init container.
std::string reservation_body(const std::string& state, const std::string& uid = "r") {
  return absl::StrCat(R"({"metadata": {"uid": ")", uid, R"("}, "spec": {"nodeName": "n"},
      "status": {"initContainerStatuses": [{"name": "report-gpu", "state": )",
                      state, "}]}}");
}

std::string reported(const std::string& id, const std::string& uid = "r") {
  return reservation_body(absl::StrCat(R"({"terminated": {"message": ")", id, R"("}})"), uid);
}

struct Keeping {
  explicit Keeping(const std::vector<PodInfo>& pods = {}, OwnPod own = {.image = "muster:1"})
      : keeper(transport, clock, {}, std::move(own), [] { return true; }) {
    keeper.configure({.scheduler_names = {Name("muster")},
                      .gpu_sharing = {.mode = GpuSharingPolicy::Mode::kReservationPods}});
    hear(Replace<PodInfo>{pods});
  }

  void hear(const Change& change) {
    keeper.hear(change);
    clock.settle();
  }
  void place(const std::string& name) {
    const Placement placement{sharer(name).ref, kDevice.node, {.gpus = {{.number = 0}}, .keeps_gpus = true}};
    keeper.hear(Set<PodInfo>{sharer(name)});
    keeper.expect({.starts = {{.placements = {placement}}}});
    answer.clear();
    question = keeper.identify(placement, {.number = 0}, [this](const absl::StatusOr<std::string>& id) {
      answer = id.value_or(std::string(id.status().message()));
    });
    clock.settle();
  }
  void reply(std::string_view method, int status, std::string body = "") {
    transport.open(method).reply(status, std::move(body));
    clock.settle();
  }
  void settle(const std::string& name, Outcome::Kind kind) {
    keeper.settle({sharer(name).ref, kind});
    clock.settle();
  }
  int deletions() const { return transport.count("DELETE"); }

  test::ManualClock clock;
  test::FakeTransport transport{clock};
  GpuReservations keeper;
  kube::Handle question;
  std::string answer;
};

TEST_CASE("a reservation pod outlives a binding that the watch has yet to show") {
  Keeping test({reservation(), sharer("old", "n")});
  test.place("new");
  test.reply("GET", 200, reported("GPU-a"));
  test.reply("GET", 404);  // The fellow.
  test.reply("GET", 200, reported("GPU-a"));
  CHECK(test.answer == "GPU-a");
  test.settle("new", Outcome::Kind::kBound);
  test.hear(Remove<PodInfo>{sharer("old", "n")});
  test.hear(Replace<PodInfo>{{reservation(), sharer("new")}});
  test.clock.advance(absl::Hours(1));
  CHECK(test.deletions() == 0);
  test.hear(Replace<PodInfo>{{reservation()}});
  CHECK(test.transport.open("DELETE").request.body == R"({"preconditions":{"uid":"r"}})");
}

TEST_CASE("a tenant's edit of its sharer does not free the GPU that it runs on") {
  PodInfo running = sharer("s", "n");
  running.admitted_as = Name("preemptible in q");
  Keeping test({reservation(), running});
  test.hear(Set<PodInfo>{testing::pod("s").on("n")});
  test.clock.advance(absl::Hours(1));
  CHECK(test.deletions() == 0);
  test.hear(Remove<PodInfo>{running});
  CHECK(test.deletions() == 1);
}

TEST_CASE("a pod whose deletion may yet land is given to no sharer") {
  Keeping test({reservation()});
  test.transport.open("DELETE").lose_reply();
  test.place("new");
  test.clock.advance(absl::Seconds(3));
  test.reply("GET", 200, reported("GPU-a"));
  test.reply("DELETE", 200);
  CHECK(test.answer.empty());
  SECTION("and is made again once it has gone") {
    test.hear(Remove<PodInfo>{reservation()});
    test.reply("GET", 404);
    test.reply("POST", 201, reported("GPU-b", "r2"));
    CHECK(test.answer == "GPU-b");
  }
  SECTION("and is not awaited for long") {
    test.clock.advance(GpuReservations::kLeavingLimit);
    CHECK(test.answer.ends_with("is terminating after 20s"));
  }
}

TEST_CASE("a pod whose creation got no reply is found, or deleted if its Start has failed") {
  Keeping test;
  test.place("a");
  test.reply("GET", 404);
  test.transport.open("POST").lose_reply();
  SECTION("found") {
    test.clock.advance(absl::Seconds(1));
    test.reply("GET", 200, reported("GPU-a"));
    CHECK(test.answer == "GPU-a");
    CHECK(test.transport.count("POST") == 1);
  }
  SECTION("deleted") {
    test.question.reset();
    test.settle("a", Outcome::Kind::kWithdrawn);
    test.clock.advance(absl::Minutes(1));
    test.hear(Set<PodInfo>{reservation()});
    CHECK(test.deletions() == 1);
  }
}

TEST_CASE("a reservation pod that gives no usable ID is explained and deleted") {
  const struct {
    std::string body;
    const char* says;
  } rows[] = {
      {reservation_body(R"({"waiting": {"reason": "ImagePullBackOff"}})"),
       "has not started (ImagePullBackOff) after 2m"},
      {reservation_body(R"({"terminated": {"exitCode": 1, "message": "no\nGPU"}})"),
       R"(exit code 1: no\nGPU)"},
      {reported("all"), R"(reported "all", which is not the ID of one GPU)"},
      {reported("GPU-a,GPU-b"), "not the ID of one GPU"},
  };
  for (const auto& row : rows) {
    Keeping test;
    test.transport.server = [&](test::FakeTransport::Call& call) { call.reply(200, row.body); };
    test.place("a");
    test.hear(Set<PodInfo>{reservation()});
    test.clock.advance(GpuReservations::kReportLimit);
    test.settle("a", Outcome::Kind::kRefused);
    INFO(test.answer);
    CHECK(test.answer.contains(row.says));
    CHECK(test.deletions() == 1);
  }
}

TEST_CASE("only this muster's idle reservation pods are deleted") {
  PodInfo relabelled = reservation();
  relabelled.ref.name = "someone-elses";
  PodInfo ended = sharer("a", "n");
  ended.phase = PodInfo::Phase::kFailed;
  PodInfo terminating = sharer("a", "n");
  terminating.terminating = true;
  const struct {
    const char* name;
    std::vector<PodInfo> pods;
    int at_once;
    int after_handover;
  } rows[] = {
      {"idle", {reservation()}, 1, 1},
      {"its sharer has ended", {reservation(), ended}, 1, 1},
      {"its sharer is terminating", {reservation(), terminating}, 0, 0},
      {"its sharer is on another node", {reservation(), sharer("a", "m")}, 1, 1},
      {"the last leader may be binding a sharer", {reservation(), sharer("a")}, 0, 1},
      {"another name", {reservation("other")}, 0, 0},
      {"other shards", {reservation("muster", {Name("a100")})}, 0, 0},
      {"labels alone", {relabelled}, 0, 0},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    Keeping test(row.pods);
    CHECK(test.deletions() == row.at_once);
    if (row.at_once > 0) test.reply("DELETE", 200);
    test.clock.advance(GpuReservations::kLateBindings);
    CHECK(test.deletions() == row.after_handover);
  }
}

TEST_CASE("a reservation pod that is lost under its sharers is replaced") {
  Keeping test({reservation(), sharer("a", "n")});
  CHECK(test.transport.calls.empty());
  test.hear(Remove<PodInfo>{reservation()});
  test.reply("GET", 404);
  CHECK(test.transport.count("POST") == 1);
}

TEST_CASE("a sharer joins the pod that its fellows got under another name, which is replaced if it goes") {
  Keeping test({reservation("old-name"), sharer("a", "n")});
  test.transport.server = [](test::FakeTransport::Call& call) {
    if (call.request.path.contains("/old-name-gpu-")) return call.reply(200, reported("GPU-a"));
    if (call.request.method == "GET") call.reply(404);
  };
  test.place("b");
  CHECK(test.answer == "GPU-a");
  CHECK(test.transport.count("POST") == 0);
  test.hear(Remove<PodInfo>{reservation("old-name")});
  CHECK(test.transport.open("POST").request.body.contains("muster-gpu-n-0"));
}

TEST_CASE("the image is that of muster's own pod, and its absence is explained") {
  Keeping test({}, {.ns = Name("kube-system"), .name = "muster-0"});
  test.place("a");
  test.reply("GET", 404);
  CHECK(test.transport.open("GET").request.path.ends_with("/kube-system/pods/muster-0"));
  SECTION("found") {
    test.reply("GET", 200, R"({"spec": {"imagePullSecrets": [{"name": "key"}],
        "containers": [{"name": "proxy", "image": "p:1"}, {"name": "muster", "image": "m:2"}]}})");
    const Json spec = Json::parse(test.transport.open("POST").request.body).value()["spec"];
    CHECK(spec["initContainers"].items().at(0)["image"].as_string() == "m:2");
    CHECK(spec["imagePullSecrets"].dump() == R"([{"name":"key"}])");
  }
  SECTION("not found") {
    test.reply("GET", 404);
    CHECK(test.answer.contains("MUSTER_IMAGE"));
  }
}

TEST_CASE("a container finds its one GPU under each of the device plugin's strategies") {
  namespace fs = std::filesystem;
  const fs::path root = fs::temp_directory_path() / absl::StrCat("muster-gpu-root-", getpid());
  const auto write = [&](const fs::path& file, const std::string& text) {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  };
  write("var/run/nvidia-container-devices/GPU-mounted", "");
  write("proc/driver/nvidia/gpus/0000:04:00.0/information", "GPU UUID: \t GPU-other\nDevice Minor: \t 0\n");
  write("proc/driver/nvidia/gpus/0000:05:00.0/information", "GPU UUID: \t GPU-own\nDevice Minor: \t 6\n");
  write("dev/nvidia6", "");
  const std::pair<const char*, const char*> rows[] = {
      {"GPU-e3f8-22b9", "GPU-e3f8-22b9"},
      {"3", "3"},
      {"/var/run/nvidia-container-devices", "GPU-mounted"},
      {"void", "k8s.device-plugin.nvidia.com/gpu=GPU-own"},
      {"", "k8s.device-plugin.nvidia.com/gpu=GPU-own"},
      {"all", "refused"},
      {"none", "refused"},
      {"nvidia.com/gpu=all", "refused"},
      {"GPU-a,GPU-b", "refused"},
      {"GPU-a\nb", "refused"},
  };
  for (const auto& [variable, id] : rows) CHECK(find_own_gpu(variable, root).value_or("refused") == id);
  write("dev/nvidia0", "");
  CHECK(find_own_gpu("void", root).status().message().contains("2 GPUs"));
  fs::remove_all(root);
  CHECK_FALSE(find_own_gpu("void", root).ok());
}

}  // namespace
}  // namespace muster
