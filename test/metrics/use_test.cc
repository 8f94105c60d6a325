// What the metrics say of an engine's queues, GPUs, waits and evictions, on a virtual clock.

#include <format>

#include <catch2/catch_test_macros.hpp>

#include "scheduler/metered_transport.h"
#include "scheduler/use_metrics.h"
#include "test/engine/world.h"
#include "test/support/fake_transport.h"
#include "test/support/manual_clock.h"

namespace muster::testing {
namespace {

struct Watched {
  void declare(std::vector<QueueSpec> queues) {
    config.queues = std::move(queues);
    world.configure(config);
  }

  // In slices of one, as if a cycle could come between any two.
  void survey(std::vector<Name> shards = {}) {
    world.run();
    Survey reading(metrics.gangs_to_survey(), std::move(shards));
    while (!reading.advance(world.engine.cluster(), 1)) {
    }
    metrics.surveyed(reading.conclude(world.engine.cluster()), world.now);
    for (int i = 0; i < UseMetrics::kScrapesAtZero; ++i) metrics.render(world.now);
  }

  std::vector<std::string> samples(std::string_view start) const {
    std::vector<std::string> lines = absl::StrSplit(metrics.render(world.now), '\n');
    std::erase_if(lines, [&](const std::string& line) { return !line.starts_with(start); });
    return lines;
  }
  // -1 if there is no such series.
  double value(const std::string& series) const {
    const std::vector<std::string> lines = samples(series + " ");
    return lines.empty() ? -1 : std::stod(lines.front().substr(series.size()));
  }
  double gpus_of(std::string_view metric, std::string_view queue_name) const {
    return value(
        std::format(R"(muster_queue_{}{{queue="{}",resource="nvidia.com/gpu"}})", metric, queue_name));
  }
  double gpu_seconds(std::string_view queue_name, std::string_view ns, std::string_view source,
                     std::string_view model = "(none)") const {
    return value(
        std::format(R"(muster_gpu_seconds_total{{queue="{}",namespace="{}",model="{}",source="{}"}})",
                    queue_name, ns, model, source));
  }

  Config config;
  Metrics metrics{"muster"};
  World world{config, {.observer = &metrics}};
};

TEST_CASE_METHOD(Watched, "a queue shows its use, share and wait, and a parent its children's") {
  declare(
      {queue("lab", "gpu=6"), queue("a", "gpu=2", "gpu=5").under("lab"), queue("b", "gpu=4").under("lab")});
  world.add(node("n", "gpu=8"), pod("run", "gpu=2,cpu=500m").queue("a").times(2),
            pod("big", "gpu=3").queue("b").gang("big", 3).times(3));
  world.wait(absl::Seconds(90));
  survey();
  CHECK(gpus_of("used", "a") == 4);
  CHECK(gpus_of("used", "lab") == 4);
  CHECK(value(R"(muster_queue_used{queue="a",resource="cpu"})") == 1);
  CHECK(gpus_of("quota", "b") == 4);
  CHECK(gpus_of("limit", "a") == 5);
  CHECK(gpus_of("limit", "b") == -1);
  CHECK(gpus_of("share", "a") == 3);  // Its quota, and half of the 2 that no quota claims.
  CHECK(gpus_of("waiting", "lab") == 9);
  CHECK(value(R"(muster_queue_waiting_pods{queue="b"})") == 3);
  CHECK(value(R"(muster_queue_waiting_gangs{queue="lab"})") == 1);
  CHECK(static_cast<int>(value(R"(muster_queue_oldest_wait_seconds{queue="b"})")) == 90);
  CHECK(value(R"(muster_queue_oldest_wait_seconds{queue="a"})") == 0);

  world.add(node("m", "gpu=8"));
  survey();
  CHECK(gpus_of("waiting", "lab") == 0);
  CHECK(value(R"(muster_gang_wait_seconds_bucket{queue="b",le="60"})") == 0);
  CHECK(value(R"(muster_gang_wait_seconds_bucket{queue="b",le="300"})") == 1);
  CHECK(value(R"(muster_gang_wait_seconds_count{queue="a"})") == 2);

  // A member's replacement is no new start.
  world.wait(absl::Seconds(1));
  world.remove("big-0");
  world.add(pod("again", "gpu=3").queue("b").gang("big", 3));
  survey();
  REQUIRE(world.bound("again") == 1);
  CHECK(value(R"(muster_gang_wait_seconds_count{queue="b"})") == 1);
}

TEST_CASE_METHOD(Watched,
                 "GPU-seconds are split by quota, a parent's too, and outlast their pods for an hour") {
  declare({queue("lab", "gpu=5"), queue("a", "gpu=4").under("lab"), queue("b").under("lab"),
           queue("c", "gpu=4")});
  world.add(node("n", "gpu=32"), pod("x", "gpu=6").queue("c").in("x"), pod("y", "gpu=2").queue("c").in("y"),
            pod("a", "gpu=4").queue("a"), pod("b", "gpu=3").queue("b"), pod("free", "gpu=1"),
            pod("other", "gpu=1").foreign().on("n"));
  survey();
  world.wait(absl::Seconds(100));
  CHECK(gpu_seconds("c", "x", "quota") == 300);
  CHECK(gpu_seconds("c", "x", "borrowed") == 300);
  CHECK(gpu_seconds("c", "y", "quota") == 100);
  CHECK(gpu_seconds("a", "default", "borrowed") == 0);
  CHECK(gpu_seconds("b", "default", "quota") == 100);
  CHECK(gpu_seconds("b", "default", "borrowed") == 200);
  CHECK(gpu_seconds("default", "default", "borrowed") == 100);

  world.remove("x");
  survey();
  world.wait(absl::Seconds(100));
  CHECK(gpu_seconds("c", "x", "quota") == 300);
  CHECK(gpu_seconds("c", "y", "quota") == 300);
  world.wait(UseMetrics::kLinger);
  CHECK(gpu_seconds("c", "x", "quota") == -1);
}

TEST_CASE_METHOD(Watched,
                 "a model's quota holds beside the total, and a process meters only its own shards") {
  config.shards = {{.spec = {.name = Name("fast"), .nodes = selector("nvidia.com/gpu.product=h100")}}};
  declare({queue("q", "gpu=8").for_model("h100", "gpu=1")});
  world.add(node("h", "gpu=4").label("nvidia.com/gpu.product=h100"),
            node("l", "gpu=4").label("nvidia.com/gpu.product=l4"), pod("h", "gpu=4").queue("q").on("h"),
            pod("l", "gpu=4").queue("q").on("l"));
  survey({Name("fast")});
  world.wait(absl::Seconds(10));
  CHECK(gpu_seconds("q", "default", "quota", "h100") == 10);
  CHECK(gpu_seconds("q", "default", "borrowed", "h100") == 30);
  CHECK(gpu_seconds("q", "default", "quota", "l4") == -1);
  CHECK(samples("muster_gpus{").size() == 1);
}

TEST_CASE_METHOD(Watched, "idle GPUs are stranded for the first reason that applies") {
  config.gpu_sharing.mode = GpuSharingPolicy::Mode::kNumbersOnly;
  declare({});
  world.add(node("free", "gpu=2"), node("cordoned", "gpu=3").cordon(),
            node("down", "gpu=4").taint("node.kubernetes.io/unreachable:NoSchedule"), node("cpu", "gpu=8"),
            node("shared", "gpu=1"), pod("hog", "cpu=29,gpu=1").on("cpu"),
            pod("part").share("0.25").on("shared").on_gpu(0));
  survey();
  CHECK(value(R"x(muster_gpus{model="(none)"})x") == 18);
  CHECK(value(R"x(muster_gpus_allocated{model="(none)"})x") == 1.25);
  CHECK(value(R"x(muster_gpus_idle{model="(none)"})x") == 16.75);
  for (const auto& [reason, gpus] :
       {std::pair("cordoned", 3.0), {"not_ready", 4}, {"cpu", 4}, {"remnant", 0.75}, {"memory", 0}}) {
    INFO(reason);
    CHECK(value(std::format(R"x(muster_gpus_stranded{{model="(none)",reason="{}"}})x", reason)) == gpus);
  }
}

TEST_CASE_METHOD(Watched, "an eviction counts under its cause once it has happened") {
  declare({queue("owner", "gpu=1"), queue("borrower")});
  world.add(node("n", "gpu=2"), pod("lent", "gpu=1").queue("borrower").times(2));
  world.run();
  world.refused = {"lent-0", "lent-1"};
  world.add(pod("back", "gpu=1").queue("owner"));
  world.run();
  CHECK(value(R"(muster_evicted_pods_total{cause="quota"})") == 0);
  world.refused.clear();
  world.wait(absl::Minutes(1));
  world.finish_evictions();
  world.add(pod("urgent", "gpu=1").queue("borrower").rank(10));
  world.run();
  CHECK(value(R"(muster_evicted_pods_total{cause="quota"})") == 1);
  CHECK(value(R"(muster_evicted_pods_total{cause="priority"})") == 1);
}

TEST_CASE_METHOD(Watched, "users cannot make series without end, nor break the scrape, and no use is lost") {
  declare({queue("late")});
  world.add(node("n", "gpu=5000,pods=5000").label("nvidia.com/gpu.product=a\"b\n\xff"));
  for (int i = 0; i < 1200; ++i)
    world.add(pod(absl::StrCat("p", i), "gpu=1").in(absl::StrCat("ns", i)).on("n"));
  survey();
  world.wait(absl::Seconds(1));
  CHECK(samples("muster_queue_info").size() == UseMetrics::kMostQueuesIfUndeclared + 1);
  CHECK(gpus_of("used", "late") == 0);
  CHECK(gpus_of("used", "(other)") == 1200 - (UseMetrics::kMostQueuesIfUndeclared - 1));
  CHECK(value(R"x(muster_gpus{model="(other)"})x") == 5000);
  double seconds = 0;
  for (const std::string& line : samples("muster_gpu_seconds_total"))
    seconds += std::stod(line.substr(line.rfind(' ')));
  CHECK(seconds == 1200);
}

TEST_CASE_METHOD(Watched, "requests are counted by resource, and routine refusals are no errors") {
  test::ManualClock clock;
  auto owned = std::make_unique<test::FakeTransport>(clock);
  test::FakeTransport& server = *owned;
  MeteredTransport transport(std::move(owned), metrics);
  const struct {
    const char* method;
    const char* path;
    int status;
    const char* labels;
    bool error;
  } rows[] = {
      {"POST", "/api/v1/namespaces/a/pods/b/binding", 500,
       R"(code="500",resource="pods/binding",verb="create")", true},
      {"POST", "/api/v1/namespaces/a/pods/b/eviction", 429,
       R"(code="429",resource="pods/eviction",verb="create")", false},
      {"GET", "/api/v1/pods?limit=5", 403, R"(code="403",resource="pods",verb="list")", true},
      {"GET", "/apis/batch/v1/jobs", 403, R"(code="403",resource="jobs.batch",verb="list")", false},
      {"GET", "/api/v1/nodes?watch=1", 0, R"(code="unreachable",resource="nodes",verb="watch")", true},
      {"GET", "/api/v1/namespaces/a", 200, R"(code="200",resource="namespaces",verb="get")", false},
  };
  for (const auto& row : rows) {
    INFO(row.path);
    const kube::Handle call = transport.send({.method = row.method, .path = row.path}, [](const auto&) {});
    row.status == 0 ? server.open().refuse_connection() : server.open().reply(row.status);
    CHECK(value(std::format("muster_api_requests_total{{{}}}", row.labels)) == 1);
    CHECK(value(std::format("muster_api_errors_total{{{}}}", row.labels)) == (row.error ? 1 : -1));
  }
}

}  // namespace
}  // namespace muster::testing
