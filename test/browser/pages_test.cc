// The status page and a simulation's report, as a real browser shows them.

#include "scheduler/server/status_page.h"
#include "scheduler/simulate/report.h"
#include "test/browser/browser.h"
#include "test/engine/world.h"

namespace muster::testing {
namespace {

using Mode = simulate::Input::Mode;

std::string page_of(World& world) {
  world.run();
  return status_page(overview_of(world.engine.cluster(), world.now));
}

TEST_CASE("the status page shows names with markup as text") {
  const std::string team = with_markup("queue");
  const std::string host = with_markup("node");
  Config config{.queues = {queue(team, "gpu=4"), queue("lost").under(with_markup("parent"))},
                .shards = {{.spec = {Name(with_markup("shard")), selector("pool=a")}}}};
  config.queues.front().limit.set(Name(with_markup("resource")), 1);
  World world(config);
  NodeBuilder named = node("n", "gpu=8").label("pool=a");
  named.name = Name(host);
  world.add(named, node("off", "gpu=4").cordon(), node("small"));
  world.add(pod("run", "gpu=2").queue(team).on(host), pod("alien", "gpu=4").foreign().on(host));
  world.add(pod("w", "gpu=8").in(with_markup("ns")).gang(with_markup("gang"), 2).queue(team).times(2));
  world.add(pod(with_markup("pod"), "gpu=1").queue(with_markup("unknown")));
  world.wait(absl::Minutes(90) + absl::Seconds(1));

  const kube::Json page = render({page_of(world)}).front();
  check_self_contained(page);
  const std::string& text = page["text"].as_string();
  for (const char* name : {"queue", "parent", "shard", "resource", "ns", "gang", "pod", "unknown"})
    CHECK_THAT(text, ContainsSubstring(with_markup(name)));
  CHECK_THAT(text, ContainsSubstring("50.0%\n6 of 12") && ContainsSubstring("1h 30m") &&
                       ContainsSubstring(world.waits.at("w-0").message));

  // By shard, and then by name.
  const kube::Json::Array& nodes = page["nodes"].items();
  REQUIRE(nodes.size() == 3);
  CHECK(nodes[0]["title"].as_string() == "off (cordoned)\n0 pods, 4 GPUs");
  CHECK(nodes[2]["title"].as_string() == absl::StrCat(host, "\n2 pods, 8 GPUs\nother: 4\n", team, ": 2"));
  CHECK(nodes[2]["width"].as_int() == 2 * nodes[0]["width"].as_int());
  CHECK_THAT(nodes[2]["fill"].as_string(),
             ContainsSubstring(page["legend"]["other (no queue)"].as_string() + " 50%") &&
                 ContainsSubstring(page["legend"][team].as_string() + " 75%"));
}

TEST_CASE("the status page copes with an empty cluster, and with more queues and gangs than it shows") {
  World empty;
  World crowded;
  for (int i = 0; i < 14; ++i) {
    const std::string name = absl::StrCat("team-", i);
    crowded.add(node(name, "gpu=16"), pod(name, absl::StrCat("gpu=", i + 1)).in(name).on(name));
  }
  crowded.add(pod("huge", "gpu=17").times(310));

  const kube::Json::Array pages = render({page_of(empty), page_of(crowded)});
  for (const kube::Json& page : pages) check_self_contained(page);
  CHECK_THAT(pages[0]["text"].as_string(),
             ContainsSubstring("The cluster has no nodes.") && ContainsSubstring("Nothing is waiting."));
  CHECK_THAT(pages[1]["text"].as_string(), ContainsSubstring("the oldest 300 of 310"));
  const kube::Json& legend = pages[1]["legend"];
  std::set<std::string> colours = {legend["4 smaller queues"].as_string(), legend["free"].as_string()};
  for (int i = 4; i < 14; ++i) colours.insert(legend[absl::StrCat("team-", i)].as_string());
  CHECK(colours.size() == 12);
  CHECK_FALSE(colours.contains(""));
}

std::string report_on(Mode mode) {
  simulate::Input input{.mode = mode, .objects = {Set<NodeInfo>{node("n", "gpu=4")}, Replace<BudgetInfo>{}}};
  input.pods = {pod("a", "gpu=2").in(with_markup("queue")), pod("b", "gpu=2").in("other"),
                pod("c", "gpu=2").in("other"), pod(with_markup("pod"), "gpu=5").in("other")};
  for (PodInfo& info : input.pods) info.created = input.start - absl::Minutes(mode == Mode::kSettle ? 5 : 0);
  input.durations.assign(input.pods.size(), absl::Hours(1));
  std::vector<simulate::Result> results;
  for (const Config& config : {Config(), Config{.queues = {queue("other", "", "gpu=2")}}}) {
    results.push_back(
        simulate::run(input, policy_of(config, {kScheduler}), make_profiles(config), [](size_t, size_t) {}));
  }
  return simulate::as_report(results, std::array{with_markup("first"), with_markup("second")}, mode,
                             with_markup("source"));
}

TEST_CASE("a report shows names with markup as text, and plots each config") {
  const std::string by_queue = "Use by queue: " + with_markup("second");
  const std::vector<std::string> plots[] = {
      {"Ages of the pods left waiting"},
      {"GPUs allocated", "Pods dropped", by_queue},
      {"GPUs allocated", "Pods waiting", "Waits of the pods that were placed", by_queue},
  };
  const kube::Json::Array pages =
      render({report_on(Mode::kSettle), report_on(Mode::kFill), report_on(Mode::kReplay)});
  for (size_t i = 0; i < pages.size(); ++i) {
    CAPTURE(i);
    check_self_contained(pages[i]);
    const std::string& text = pages[i]["text"].as_string();
    for (const char* name : {"queue", "pod", "first", "second", "source"})
      CHECK_THAT(text, ContainsSubstring(with_markup(name)));
    for (const char* figure : {"GPUs allocated", "Evicted", "Fairness", "Use against fair share"})
      CHECK_THAT(text, ContainsSubstring(figure));
    for (const std::string& plot : plots[i]) {
      CAPTURE(plot);
      CHECK(pages[i]["plots"][plot].as_int() == 2);
    }
  }
}

}  // namespace
}  // namespace muster::testing
