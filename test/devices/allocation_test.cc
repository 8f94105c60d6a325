// Which devices a claim gets.

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/devices/site.h"

namespace muster::testing::devices {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("a selector that fails on a node parks the pod only if no other filter rejects that node") {
  Site site;
  site.set(slice("a", "{'name':'bare'}"), slice("b", gpus("0")), claim("c", exactly("r", 1, numa_is(0))));
  site.add(user("p", "c", "cpu=1"));
  CHECK_THAT(site.result("p"), ContainsSubstring("a CEL selector fails"));
  site.add(pod("filler", "cpu=32").on("a"));
  CHECK(site.result("p") == "b: r=d0");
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

}  // namespace muster::testing::devices
