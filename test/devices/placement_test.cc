// Device claims, from the API's JSON through the decoders to the Engine's Plans.

#include <format>

#include <absl/strings/str_join.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "scheduler/cache/device_kinds.h"
#include "scheduler/cache/wire_devices.h"
#include "test/engine/world.h"

namespace muster::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Text = std::string_view;

// JSON is written with ' for ", and ` for a quote inside CEL.
template <class Wire>
Wire read(std::string text) {
  std::ranges::replace(text, '\'', '"');
  std::ranges::replace(text, '`', '\'');
  return kube::decode_json<Wire>(text).value();
}

// Devices d0, d1 and so on, each with the attribute `numa` from one digit of `numa`.
std::string gpus(Text numa, Text extra = "") {
  std::vector<std::string> all;
  for (const char digit : numa) {
    all.push_back(
        std::format("{{'name':'d{}','attributes':{{'numa':{{'int':{}}}}}{}}}", all.size(), digit, extra));
  }
  return absl::StrJoin(all, ",");
}

// Later members of `spec` replace earlier ones.
SliceInfo slice(Text name, Text devices, Text spec = "") {
  return cache::decode_slice(read<wire::ResourceSlice>(
      std::format("{{'metadata':{{'name':'{0}'}},'spec':{{'driver':'gpu.nvidia.com','nodeName':'{0}',"
                  "'pool':{{'name':'{0}','generation':1,'resourceSliceCount':1}},'devices':[{1}]{2}}}}}",
                  name, devices, spec)));
}

std::string cel(Text expression) {
  return std::format(",'selectors':[{{'cel':{{'expression':'{}'}}}}]", expression);
}
std::string numa_is(int numa) {
  return cel(std::format("device.attributes[`gpu.nvidia.com`].numa == {}", numa));
}

DeviceClassInfo device_class(Text name, Text spec) {
  return cache::decode_device_class(
      read<wire::DeviceClass>(std::format("{{'metadata':{{'name':'{}'}},'spec':{{'x':0{}}}}}", name, spec)));
}

std::string exactly(Text name, int count, Text extra = "") {
  return std::format("{{'name':'{}','exactly':{{'deviceClassName':'gpu','count':{}{}}}}}", name, count,
                     extra);
}

const std::string kAll = ",'allocationMode':'All'";
const std::string kSameNuma = ",'constraints':[{'matchAttribute':'gpu.nvidia.com/numa'}]";
const std::string kFourOrOne =
    "{'name':'r','firstAvailable':[{'name':'four','deviceClassName':'gpu','count':4},"
    "{'name':'one','deviceClassName':'gpu'}]}";

ClaimInfo claim(Text name, Text requests = exactly("r", 1), Text extra = "") {
  return cache::decode_resource_claim(
      read<wire::ResourceClaim>(std::format("{{'metadata':{{'namespace':'default','name':'{0}','uid':'{0}'}},"
                                            "'spec':{{'devices':{{'requests':[{1}]{2}}}}}}}",
                                            name, requests, extra)));
}

// As the watch shows a claim that has device d0 of `node`.
ClaimInfo allocated(Text name, Text node, std::vector<std::string> reserved_for = {}) {
  ClaimInfo info = claim(name);
  const NodeTerm term{.name = {{.key = Name("metadata.name"), .values = {Name(node)}}}};
  info.allocation = std::make_shared<Allocation>(Allocation{
      .devices = {{Name("r"), {kGpuDrivers[0], Name(node), Name("d0")}}}, .nodes = NodeSelector{{term}}});
  info.reserved_for = std::move(reserved_for);
  return info;
}

PodBuilder user(Text name, Text claim, Text requests = "") {
  return pod(name, requests).with([&](PodInfo& p) { p.claims = {{Name("entry"), Name(claim)}}; });
}

// Nodes a and b, and the class `gpu`. The watch never shows what is allocated unless a test does.
struct Site : World {
  explicit Site(const Config& config = {}) : World(config) {
    engine.apply(Replace<SliceInfo>{});
    engine.apply(Replace<ClaimInfo>{});
    engine.apply(Replace<DeviceClassInfo>{{device_class("gpu", cel("device.driver == `gpu.nvidia.com`"))}});
    add(node("a").label("rack=1"), node("b").label("rack=2"));
  }

  template <class... Infos>
  void set(Infos... infos) {
    (engine.apply(Set<Infos>{std::move(infos)}), ...);
  }
  const Allocation& allocation_of(const std::string& pod) const {
    return *engine.cluster().find_pod(pod)->reservation.devices.at(0).allocation;
  }
  // `NODE: REQUEST=DEVICE ...`, or why the pod waits.
  std::string result(const std::string& pod) {
    run();
    if (node_of(pod).empty()) return why(pod);
    std::string text = node_of(pod) + ":";
    for (const AllocatedDevice& one : allocation_of(pod).devices)
      absl::StrAppend(&text, " ", one.request, "=", one.id.device);
    return text;
  }
  int gpus_used(Text queue) const {
    return static_cast<int>(engine.cluster().find_queue(Name(queue))->used[kGpu]);
  }
};

TEST_CASE("a selector that fails on a node parks the pod only if no other filter rejects that node") {
  Site site;
  site.set(slice("a", "{'name':'bare'}"), slice("b", gpus("0")), claim("c", exactly("r", 1, numa_is(0))));
  site.add(user("p", "c", "cpu=1"));
  CHECK_THAT(site.result("p"), ContainsSubstring("a CEL selector fails"));
  site.add(pod("filler", "cpu=32").on("a"));
  CHECK(site.result("p") == "b: r=d0");
}

TEST_CASE("a pod with a claim that preempts under its queue's limit then sleeps") {
  Site site({.queues = {queue("team", "", "cpu=1")}});
  site.set(slice("a", gpus("0")), claim("c"));
  site.add(pod("low", "cpu=1").queue("team").on("b"), user("p", "c", "cpu=1").queue("team").rank(1));
  for (int cycle = 0; cycle < 10; ++cycle) {
    for (const Preemption& preemption : site.engine.run(site.now).preemptions) site.carry_out(preemption);
  }
  REQUIRE(site.engine.due() > site.now);
  site.finish_evictions();
  CHECK(site.result("p") == "a: r=d0");
}

TEST_CASE("nominated pods that share a claim choose again if another claim takes their device") {
  Site site;
  site.set(slice("a", gpus("00")), claim("c"));
  site.add(pod("low", "cpu=32").on("a"), user("p", "c", "cpu=1").rank(1).times(2));
  site.run();
  REQUIRE(site.allocation_of("p-1").devices.at(0).id.device == Name("d0"));
  site.set(allocated("rival", "a", {"someone"}));
  site.finish_evictions();
  CHECK(site.result("p-0") == "a: r=d1");
  CHECK(site.result("p-1") == "a: r=d1");
}

TEST_CASE("a claim gets the devices that its requests and constraints allow, or its pod says why not") {
  const std::string no_room = "Unschedulable: 0/2 nodes are available: 2 cannot allocate all claims.";
  const std::string two_slices = ",'pool':{'name':'p','generation':2,'resourceSliceCount':2}";
  const std::string unknown = cel("device.attributes[`gpu.nvidia.com`].numa == 0");
  const struct {
    const char* name;
    std::vector<SliceInfo> slices;
    ClaimInfo claim;
    std::string result;
  } rows[] = {
      {"count",
       {slice("a", gpus("0")), slice("b", gpus("000"))},
       claim("c", exactly("r", 2)),
       "b: r=d0 r=d1"},
      {"too few", {slice("a", gpus("0")), slice("b", gpus("0"))}, claim("c", exactly("r", 2)), no_room},
      {"selector", {slice("a", gpus("01"))}, claim("c", exactly("r", 1, numa_is(1))), "a: r=d1"},
      {"other driver", {slice("a", gpus("0"), ",'driver':'npu.example.com'")}, claim("c"), no_room},
      {"all", {slice("a", gpus("101"))}, claim("c", exactly("r", 0, kAll + numa_is(1))), "a: r=d0 r=d2"},
      {"all of none", {slice("a", gpus("0"))}, claim("c", exactly("r", 0, kAll + numa_is(1))), no_room},
      {"all past the limit",
       {slice("a", gpus(std::string(33, '0')))},
       claim("c", exactly("r", 0, kAll)),
       no_room},
      {"first alternative", {slice("a", gpus("0000"))}, claim("c", kFourOrOne), "a: r/four=d0 r/four=d1"},
      {"second alternative", {slice("a", gpus("000"))}, claim("c", kFourOrOne), "a: r/one=d0"},
      {"an alternative yields to a later request",
       {slice("a", gpus("0000"))},
       claim("c", kFourOrOne + "," + exactly("s", 1)),
       "a: r/one=d0 s=d1"},
      {"a device yields to a later request",
       {slice("a", gpus("01"))},
       claim("c", exactly("r", 1) + "," + exactly("s", 1, numa_is(0))),
       "a: r=d1 s=d0"},
      {"sixteen yield",
       {slice("a", gpus(std::string(16, '0') + std::string(16, '1')))},
       claim("c", exactly("r", 16) + "," + exactly("s", 16, numa_is(0))),
       "s=d15"},
      {"matchAttribute",
       {slice("a", gpus("0121"))},
       claim("c", exactly("r", 1) + "," + exactly("s", 1), kSameNuma),
       "a: r=d1 s=d3"},
      {"matchAttribute unmet", {slice("a", gpus("012"))}, claim("c", exactly("r", 2), kSameNuma), no_room},
      {"matchAttribute absent",
       {slice("a", "{'name':'d0'}")},
       claim("c", exactly("r", 1), kSameNuma),
       no_room},
      {"matchAttribute on one request",
       {slice("a", gpus("011"))},
       claim("c", exactly("r", 1) + "," + exactly("s", 2),
             ",'constraints':[{'requests':['s'],'matchAttribute':'gpu.nvidia.com/numa'}]"),
       "a: r=d0 s=d1 s=d2"},
      {"old generation",
       {slice("a", gpus("0"), ",'pool':{'name':'p','generation':1,'resourceSliceCount':1}"),
        slice("b", gpus("0"), ",'pool':{'name':'p','generation':2,'resourceSliceCount':1}")},
       claim("c"),
       "b: r=d0"},
      {"incomplete pool", {slice("a", gpus("0"), two_slices)}, claim("c"), "a: r=d0"},
      {"all of an incomplete pool",
       {slice("a", gpus("0"), two_slices)},
       claim("c", exactly("r", 0, kAll)),
       "is incomplete"},
      {"invalid pool",
       {slice("a", gpus("0"), two_slices), slice("b", gpus("0"), two_slices)},
       claim("c"),
       "lists a device twice"},
      {"per-device nodes",
       {slice("x", gpus("0", ",'nodeName':'b'"), ",'nodeName':''")},
       claim("c"),
       "b: r=d0"},
      {"taints", {slice("a", gpus("0", ",'taints':[{}]"))}, claim("c"), "uses taints, which muster"},
      {"counters", {slice("a", gpus("0", ",'consumesCounters':[{}]"))}, claim("c"), "uses consumesCounters"},
      {"shared counters",
       {slice("a", gpus("0"), ",'sharedCounters':[{}]")},
       claim("c"),
       "uses sharedCounters"},
      {"sharing",
       {slice("a", gpus("0", ",'allowMultipleAllocations':true"))},
       claim("c"),
       "uses allowMultiple"},
      {"conditions",
       {slice("a", gpus("0", ",'bindingConditions':['x']"))},
       claim("c"),
       "uses bindingConditions"},
      {"a taint that is beside the point",
       {slice("a", gpus("0", ",'taints':[{}]"))},
       claim("c", exactly("r", 2)),
       no_room},
      {"tolerations",
       {},
       claim("c", exactly("r", 1, ",'tolerations':[{}]")),
       "InvalidRequest: resourceclaim \"c\" uses tolerations"},
      {"capacity", {}, claim("c", exactly("r", 1, ",'capacity':{}")), "uses capacity requests"},
      {"mode", {}, claim("c", exactly("r", 1, ",'allocationMode':'Most'")), "uses allocationMode Most"},
      {"distinct",
       {},
       claim("c", exactly("r", 1), ",'constraints':[{'distinctAttribute':'a/b'}]"),
       "uses distinctAttribute"},
      {"too many", {}, claim("c", exactly("r", 33)), "more than the 32 devices"},
      {"no class",
       {},
       claim("c", exactly("r", 1, ",'deviceClassName':'x'")),
       "class \"x\", which does not exist"},
      {"no claim", {}, claim("other"), "InvalidRequest: resourceclaim \"c\" not found."},
      {"bad syntax",
       {},
       claim("c", exactly("r", 1, cel("1 +"))),
       "InvalidRequest: resourceclaim \"c\" has a CEL"},
      {"a selector fails on one node",
       {slice("a", gpus("0")), slice("b", "{'name':'d0'}")},
       claim("c", exactly("r", 1, unknown)),
       "InvalidRequest: resourceclaim \"c\", request \"r\": a CEL selector fails"},
      {"it would fail after the match",
       {slice("a", gpus("0") + ",{'name':'d1'}")},
       claim("c", exactly("r", 1, unknown)),
       "a: r=d0"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    Site site;
    site.add(user("p", "c"));
    site.run();
    site.set(row.claim);
    site.run();
    for (const SliceInfo& one : row.slices) site.set(one);
    CHECK_THAT(site.result("p"), ContainsSubstring(row.result));
  }
}

TEST_CASE("a hopeless search is cut short") {
  std::vector<std::string> requests;
  std::vector<std::string> constraints;
  for (int i = 0; i < 11; ++i) {
    requests.push_back(exactly(std::format("r{}", i), 1));
    constraints.push_back(std::format("{{'requests':['r{}'],'matchAttribute':'gpu.nvidia.com/numa'}}", i));
  }
  Site site;
  site.set(slice("a", gpus("0123456789")), claim("c", absl::StrJoin(requests, ","),
                                                 ",'constraints':[" + absl::StrJoin(constraints, ",") + "]"));
  site.add(user("p", "c"));
  CHECK_THAT(site.result("p"), ContainsSubstring("gave up"));
}

TEST_CASE("a pod waits until its claim can be read, exists and is its own") {
  World world;
  world.add(node("a"), user("p", "").with([](PodInfo& p) { p.claims[0].from_template = true; }));
  const auto then = [&](Change change) {
    world.engine.apply(std::move(change));
    world.run();
    return world.why("p");
  };
  CHECK_THAT(then(Replace<SliceInfo>{{slice("a", gpus("0"))}}),
             ContainsSubstring("cannot list resourceclaims"));
  ClaimInfo made = claim("c");
  CHECK_THAT(then(Replace<ClaimInfo>{{made}}), ContainsSubstring("\"entry\" has not been created"));
  world.edit("p", [](PodInfo& p) { p.claims[0].claim = Name("c"); });
  CHECK_THAT(then(Set<ClaimInfo>{made}), ContainsSubstring("was not created for this pod"));
  made.terminating = true;
  CHECK_THAT(then(Set<ClaimInfo>{made}), ContainsSubstring("is being deleted"));
  made.terminating = false;
  made.owner_uid = Name("p");
  CHECK_THAT(then(Set<ClaimInfo>{made}), ContainsSubstring("cannot list deviceclasses"));
  CHECK_THAT(then(Replace<DeviceClassInfo>{}), ContainsSubstring("does not exist"));
  CHECK(then(Set<DeviceClassInfo>{device_class("gpu", "")}).empty());
  CHECK(world.node_of("p") == "a");
}

TEST_CASE_METHOD(Site, "a device is free only once neither a pod nor the watch holds it") {
  set(slice("a", gpus("0")), claim("c1"), claim("c2"),
      claim("watch", exactly("r", 1, ",'adminAccess':true")));
  add(user("p1", "c1"), user("p2", "c2"), user("monitor", "watch"));
  CHECK(result("p1") == "a: r=d0");
  CHECK(result("monitor") == "a: r=d0");
  CHECK(gpus_used("default") == 1);
  set(allocated("c1", "a", {"p1"}));
  remove("p1");
  CHECK_THAT(result("p2"), ContainsSubstring("cannot allocate"));
  set(claim("c1"));
  CHECK(result("p2") == "a: r=d0");
}

TEST_CASE_METHOD(Site, "a gang that falls short leaves its devices free") {
  set(slice("a", gpus("0")), claim("c1"), claim("c2"), claim("c3"));
  add(user("g-1", "c1").gang("g", 2), user("g-2", "c2").gang("g", 2));
  CHECK_THAT(result("g-1"), ContainsSubstring("1 of 2 members fit"));
  CHECK(gpus_used("default") == 0);
  add(user("lone", "c3"));
  CHECK(result("lone") == "a: r=d0");
  set(slice("b", gpus("00")));
  CHECK(result("g-1") == "b: r=d0");
  CHECK(result("g-2") == "b: r=d1");
}

TEST_CASE_METHOD(Site, "members that share a claim share its devices, on a node with room for all") {
  set(slice("a", gpus("00")), slice("b", gpus("00")), claim("c"));
  add(pod("filler", "cpu=20").on("a"), user("g", "c", "cpu=8").gang("g", 3).times(3));
  for (const char* member : {"g-0", "g-1", "g-2"}) CHECK(result(member) == "b: r=d0");
  CHECK(gpus_used("default") == 1);
  add(user("late", "c", "cpu=10"));
  CHECK_THAT(result("late"), ContainsSubstring("1 resourceclaim not available on the node"));
}

TEST_CASE_METHOD(Site, "a claim takes only so many pods") {
  std::vector<std::string> others;
  for (int i = 1; i < kMaxPodsPerClaim; ++i) others.push_back(std::to_string(i));
  set(allocated("c", "b", others));
  add(user("last", "c"), user("extra", "c"));
  CHECK(result("last") == "b: r=d0");
  CHECK_THAT(result("extra"), ContainsSubstring("in use by 256 pods"));
  others.pop_back();
  set(allocated("c", "b", others));
  CHECK(result("extra") == "b: r=d0");
}

TEST_CASE_METHOD(Site, "an allocation has the config that applies, and the nodes that reach its devices") {
  const auto opaque = [](int id) {
    return std::format("'opaque':{{'driver':'d','parameters':{{'id':{}}}}}", id);
  };
  set(device_class("gpu", ",'config':[{" + opaque(1) + "}]"),
      slice("x", gpus("0"),
            ",'nodeName':'','nodeSelector':{'nodeSelectorTerms':[{'matchExpressions':"
            "[{'key':'rack','operator':'In','values':['2']}]}]}"),
      claim(
          "c", kFourOrOne,
          ",'config':[{'requests':['r/four']," + opaque(2) + "},{'requests':['r/one']," + opaque(3) + "}]"));
  add(user("p", "c"));
  REQUIRE(result("p") == "b: r/one=d0");
  CHECK(allocation_of("p").config ==
        std::vector<DeviceConfig>{{true, {}, Name("d"), R"({"id":1})"},
                                  {false, {Name("r/one")}, Name("d"), R"({"id":3})"}});
  CHECK(allocation_of("p").nodes == NodeSelector{{NodeTerm{.labels = selector("rack=2")}}});

  set(slice("y", gpus("0"), ",'nodeName':'','allNodes':true"), claim("anywhere"));
  add(user("q", "anywhere"));
  run();
  CHECK_FALSE(allocation_of("q").nodes);
}

TEST_CASE("GPUs from claims never take a queue past its limit") {
  Config config;
  config.queues = {queue("default", "gpu=2", "gpu=2")};
  Site site(config);
  SECTION("a count is known before any device is") {
    site.set(claim("c", exactly("r", 3)));
    site.add(user("p", "c"));
    CHECK_THAT(site.result("p"), ContainsSubstring("WaitingForQueue: 3 more nvidia.com/gpu"));
  }
  SECTION("`All` is known only on a node") {
    site.set(slice("a", gpus("000")), claim("c", exactly("r", 0, kAll)));
    site.add(user("p", "c"));
    CHECK_THAT(site.result("p"), ContainsSubstring("past its limit of 2"));
    CHECK(site.gpus_used("default") == 0);
  }
  SECTION("a shared claim counts once, through a new configuration, until its last pod goes") {
    site.set(slice("a", gpus("000")), claim("c", exactly("r", 2)), claim("next"));
    site.add(user("g", "c").gang("g", 2).with([](PodInfo& p) { p.preemptible = false; }).times(2));
    site.run();
    site.add(user("third", "c"), user("p", "next"));
    CHECK(site.result("third") == "a: r=d0 r=d1");
    site.configure(config);
    for (const char* pod : {"g-0", "g-1", "third"}) {
      CHECK_THAT(site.result("p"), ContainsSubstring("limit"));
      CHECK(site.gpus_used("default") == 2);
      site.remove(pod);
    }
    CHECK(site.result("p") == "a: r=d0");
  }
  SECTION("a running pod's claim counts, whichever arrives first") {
    site.add(user("running", "c").on("a"));
    site.set(allocated("c", "a", {"running"}));
    CHECK(site.gpus_used("default") == 1);
    site.engine.apply(Replace<ClaimInfo>{});
    CHECK(site.gpus_used("default") == 0);
  }
}

TEST_CASE("a waiting pod gives back what its claim holds for it") {
  const struct {
    const char* name;
    ClaimInfo claim;
    int minimum;
    bool released;
  } rows[] = {
      {"reserved for it", allocated("c", "a", {"p"}), 2, true},
      {"unallocated", claim("c"), 2, false},
      {"allocated ahead", allocated("c", "a"), 2, false},
      {"allocated on no node", allocated("c", "gone"), 1, true},
      {"in another pod's use", allocated("c", "gone", {"other"}), 1, false},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    Site site;
    site.set(row.claim);
    site.add(user("p", "c").gang("g", row.minimum));
    CHECK(site.engine.run(site.now).claim_releases.size() == (row.released ? 1 : 0));
  }
}

TEST_CASE_METHOD(Site, "a gang with a reserved claim is half-bound") {
  set(allocated("c", "b", {"p"}));
  add(user("p", "c"));
  CHECK(engine.run(now).starts.at(0).repair);
}

}  // namespace
}  // namespace muster::testing
