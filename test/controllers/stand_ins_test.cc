// How waiting sharers are packed into stand-in pods, and how few requests keep those.

#include "scheduler/controllers/stand_ins.h"

#include <absl/strings/str_join.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "test/engine/builders.h"
#include "test/support/fake_transport.h"
#include "test/support/manual_clock.h"

namespace muster {
namespace {

constexpr int64_t kGibibyte = int64_t{1} << 30;

const Policy kWithStandIns{.scheduler_names = {Name("muster")},
                           .gpu_sharing = {.mode = GpuSharingPolicy::Mode::kNumbersOnly, .stand_ins = true}};

testing::PodBuilder waits_for(GpuShare share, std::string_view requests = "") {
  testing::PodBuilder pod = testing::pod("p", requests).with_shape([&](Shape& s) { s.share = share; });
  pod.revision.condition = Wait{Wait::Reason::kUnschedulable};
  return pod;
}

testing::PodBuilder percent(int64_t part, std::string_view requests = "", int32_t devices = 1) {
  return waits_for({.fraction = part * kWholeGpu / 100, .devices = devices}, requests);
}

// Each as GPUs/cores.
std::vector<std::string> packed(std::vector<PodInfo> pods, const std::vector<NodeInfo>& nodes = {}) {
  Cluster cluster(kWithStandIns);
  for (const NodeInfo& node : nodes) cluster.apply(Set<NodeInfo>{node});
  std::vector<std::string> uids;
  for (PodInfo& pod : pods) {
    pod.ref.name = pod.ref.uid = uids.emplace_back(absl::StrCat("p", uids.size()));
    cluster.apply(Set<PodInfo>{pod});
  }
  std::vector<std::string> sizes;
  for (const StandIn& stand_in : stand_ins_for(cluster, uids, true))
    sizes.push_back(absl::StrCat(stand_in.gpus, "/", stand_in.cpu / 1000));
  return sizes;
}

TEST_CASE("waiting sharers are packed into whole GPUs") {
  const std::vector<PodInfo> by_memory = waits_for({.bytes = 8 * kGibibyte, .devices = 1}).times(5);
  const NodeInfo large = testing::node("large", "gpu=8").label("nvidia.com/gpu.memory=40960");
  const NodeInfo small = testing::node("small", "gpu=8").label("nvidia.com/gpu.memory=4096");
  PodInfo held_by_queue = percent(50);
  held_by_queue.revision.condition = Wait{Wait::Reason::kWaitingForQueue};
  PodInfo nominated = percent(50);
  nominated.revision.condition = Wait{.nominated_node = Name("n")};
  const struct {
    const char* name;
    std::vector<PodInfo> pods;
    std::vector<NodeInfo> nodes;
    const char* stand_ins;
  } rows[] = {
      {"largest first", {percent(40), percent(40), percent(60), percent(60)}, {}, "1/0 1/0"},
      {"not by their sum", percent(60).times(3), {}, "1/0 1/0 1/0"},
      {"by selector", {percent(10), percent(10).select("a=b"), percent(10).select("a=b")}, {}, "1/0 1/0"},
      {"several devices", {percent(50, "cpu=1"), percent(50, "cpu=1", 2), percent(50, "cpu=1")}, {}, "2/3"},
      {"memory of an assumed device", by_memory, {}, "1/0 1/0 1/0"},
      {"memory of the smallest device that fits", by_memory, {large, small}, "1/0"},
      {"no more cpu than a node has", percent(10, "cpu=12").times(3), {large}, "1/24 1/12"},
      {"no more cpu than is assumed", percent(10, "cpu=12").times(2), {}, "1/12 1/12"},
      {"a node would not help", {held_by_queue, nominated}, {}, ""},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    CHECK(absl::StrJoin(packed(row.pods, row.nodes), " ") == row.stand_ins);
  }
  CHECK(packed(percent(90).times(500)).size() == kMaxStandIns);
}

struct Standing {
  explicit Standing(const Policy& policy = kWithStandIns) {
    controller.configure(policy);
    controller.hear(Replace<PodInfo>{{percent(50)}});
    controller.start();
  }

  void pass(const std::vector<StandIn>& wanted) {
    const int before = surveys;
    controller.hear(Set<PodInfo>{percent(50)});
    clock.advance(absl::Seconds(5));
    REQUIRE(surveys == before + 1);
    controller.want(wanted);
  }

  test::ManualClock clock;
  test::FakeTransport transport{clock};
  int surveys = 0;
  StandIns controller{
      transport, clock, {}, [this](const std::vector<std::string>&) { ++surveys; }, [] { return true; }};
};

TEST_CASE("a stand-in is replaced only when it asks for too little or far too much") {
  for (const auto& [cpu, requests] : {std::pair(4000, 0), {2000, 0}, {1000, 2}, {5000, 2}}) {
    Standing test;
    Maker maker({});
    maker.rename(Name("muster"));
    PodInfo existing = testing::pod("s", "gpu=1,cpu=4").in("kube-system");
    existing.scheduler = Name(kNoScheduler);
    existing.labels = {{kMadeByLabel.text(), maker.mark().text()}, {kStandInLabel.text(), digest_of("{}")}};
    existing.revision.condition = Wait{Wait::Reason::kUnschedulable};
    test.controller.hear(Set<PodInfo>{existing});
    test.transport.server = [](test::FakeTransport::Call& call) { call.reply(409); };
    test.pass({{.placement = kube::Json::Object(), .gpus = 1, .cpu = cpu}});
    test.clock.advance(absl::Seconds(1));
    CHECK(test.transport.count() == requests);
  }
}

TEST_CASE("stand-ins are made slowly, and a missing permission costs one request a pass") {
  Standing test;
  const bool allowed = GENERATE(true, false);
  test.transport.server = [&](test::FakeTransport::Call& call) {
    call.reply(allowed ? 409 : 403,
               R"({"kind": "Status", "message": "pods is forbidden: User \"m\" cannot create"})");
  };
  test.pass(std::vector<StandIn>(50, {.gpus = 1}));
  test.clock.advance(absl::Milliseconds(950));
  CHECK(test.transport.count("POST") == (allowed ? 10 : 1));
}

TEST_CASE("with stand-ins off, nothing is surveyed or sent") {
  Standing test({.scheduler_names = {Name("muster")}});
  test.clock.advance(absl::Hours(1));
  CHECK(test.surveys == 0);
  CHECK(test.transport.calls.empty());
}

}  // namespace
}  // namespace muster
