// The volume plugins, in an Engine. Nodes a and b are in the zones east and west.

#include <functional>

#include <catch2/catch_test_macros.hpp>

#include "test/engine/world.h"

namespace muster::testing {
namespace {

using Object = std::variant<VolumeInfo, VolumeClaimInfo, StorageClassInfo, CsiNodeInfo, CsiDriverInfo,
                            StorageCapacityInfo, VolumeAttachmentInfo, PodInfo>;
using Objects = std::vector<Object>;

const Name kDriver("disk.example.com");

Name key(std::string_view claim) { return Name(absl::StrCat("default/", claim)); }

Reach where(std::string_view text) { return NodeSelector{{{.labels = selector(text)}}}; }

template <typename Info>
Info with(Info info, const std::type_identity_t<std::function<void(Info&)>>& edit) {
  edit(info);
  return info;
}

// Of the class `local`, and free. With no zone it reaches all nodes.
VolumeInfo volume(std::string_view name, int64_t bytes = 10, std::string_view zone = "") {
  return {.name = Name(name),
          .uid = Name(name),
          .offers = {Name("local"), bytes, VolumeTraits::kReadWriteOnce},
          .reach = zone.empty() ? Reach() : where(absl::StrCat("zone=", zone)),
          .csi = {kDriver, Name(name)},
          .available = true};
}

VolumeClaimInfo claim(std::string_view name, std::string_view storage_class = "local", int64_t bytes = 10) {
  return {.name = key(name),
          .uid = Name(name),
          .asks = {Name(storage_class), bytes, VolumeTraits::kReadWriteOnce}};
}

// Bound to the volume of its own name.
VolumeClaimInfo bound_claim(std::string_view name) {
  VolumeClaimInfo info = claim(name);
  info.volume = Name(name);
  info.bind_completed = true;
  return info;
}

PodBuilder user(std::string_view name, std::string_view claims, std::string_view requests = "") {
  PodBuilder built = pod(name, requests);
  for (const std::string_view each : absl::StrSplit(claims, ',')) built.volumes.claims.push_back({key(each)});
  return built;
}

PodBuilder mounting(std::string_view name, bool read_only) {
  return pod(name).with([&](PodInfo& p) { p.volumes.disks = {{Name("disk"), read_only}}; });
}

CsiNodeInfo limit(std::string_view node, int count) { return {Name(node), {{kDriver, count}}}; }

StorageCapacityInfo capacity(int64_t bytes, std::string_view zone) {
  return {Name(zone), Name("dynamic"), bytes, where(absl::StrCat("zone=", zone))};
}

struct StorageWorld : World {
  explicit StorageWorld(std::string_view unreadable = "") {
    add(node("a").label("zone=east,topology.kubernetes.io/zone=east"),
        node("b").label("zone=west,topology.kubernetes.io/zone=west"));
    list_if([&](std::string_view kind) { return kind != unreadable; });
  }

  void list_if(const std::function<bool(std::string_view)>& wanted) {
    const auto list = [&](std::string_view kind, StorageChange all) {
      if (wanted(kind)) engine.apply(std::move(all));
    };
    list("persistentvolumes", Replace<VolumeInfo>());
    list("persistentvolumeclaims", Replace<VolumeClaimInfo>());
    list("storageclasses", Replace<StorageClassInfo>{{{.name = Name("local"), .waits_for_consumer = true},
                                                      {Name("dynamic"), kDriver, kDriver, true},
                                                      {Name("at-once"), kDriver, kDriver, false}}});
    list("csinodes", Replace<CsiNodeInfo>());
    list("csidrivers", Replace<CsiDriverInfo>());
    list("csistoragecapacities", Replace<StorageCapacityInfo>());
    list("volumeattachments", Replace<VolumeAttachmentInfo>());
  }

  void change(const Objects& objects, bool gone = false) {
    const auto one = [&]<typename Info>(const Info& info) {
      if constexpr (std::same_as<Info, PodInfo>) {
        gone ? remove(info.ref.uid) : add(info);
      } else {
        engine.apply(gone ? StorageChange(Remove<Info>{info}) : StorageChange(Set<Info>{info}));
      }
    };
    for (const Object& object : objects) std::visit(one, object);
  }

  // Where the pod is and what was chosen for it, as in `a disk @a`, or else why it waits.
  std::string fate(const std::string& name) {
    if (node_of(name).empty()) return why(name);
    std::string text = node_of(name);
    for (const VolumeChoice& choice : engine.cluster().find_pod(name)->reservation.volumes) {
      absl::StrAppend(&text, choice.volume.empty() ? " @" : " ", choice.volume, choice.selected_node);
    }
    return text;
  }
};

TEST_CASE("a claim takes the smallest volume that suits it, or has one made") {
  const auto small_but = [](const std::function<void(VolumeInfo&)>& edit) {
    return Objects{claim("c"), with(volume("small"), edit), volume("large", 20)};
  };
  const auto dynamic = [](VolumeInfo& v) { v.offers.storage_class = Name("dynamic"); };
  const struct {
    const char* name;
    Objects objects;
    const char* fate;
  } rows[] = {
      {"smallest", small_but([](auto&) {}), "a small"},
      {"too small", small_but([](auto& v) { v.offers.bytes = 9; }), "a large"},
      {"other class", small_but(dynamic), "a large"},
      {"other access", small_but([](auto& v) { v.offers.access = VolumeTraits::kReadOnlyMany; }), "a large"},
      {"block", small_but([](auto& v) { v.offers.block = true; }), "a large"},
      {"other attributes", small_but([](auto& v) { v.offers.attributes_class = Name("gold"); }), "a large"},
      {"not available", small_but([](auto& v) { v.available = false; }), "a large"},
      {"being deleted", small_but([](auto& v) { v.deleting = true; }), "a large"},
      {"another's", small_but([](auto& v) { v.claim = key("d"); }), "a large"},
      {"a namesake's", small_but([](auto& v) { v.claim = v.claim_uid = key("c"); }), "a large"},
      {"smallest of two shelves", {claim("c"), volume("any", 30), volume("near", 20, "east")}, "a near"},
      {"pre-bound wins",
       {claim("c"), volume("small"), with(volume("mine", 99, "west"), [](auto& v) { v.claim = key("c"); })},
       "b mine"},
      {"selector",
       {with(claim("c"), [](auto& c) { c.selector = selector("ssd=y"); }), volume("slow"),
        with(volume("fast", 20), [](auto& v) { v.labels = labels("ssd=y"); })},
       "a fast"},
      {"a volume before a provisioner", {claim("c", "dynamic"), with(volume("v"), dynamic)}, "a v"},
      {"provisioned", {claim("c", "dynamic")}, "a @a"},
      {"allowed topologies",
       {claim("c", "dynamic"), StorageClassInfo{Name("dynamic"), kDriver, kDriver, true, where("zone=west")}},
       "b @b"},
      {"selected node", {with(claim("c", "dynamic"), [](auto& c) { c.selected_node = Name("b"); })}, "b @b"},
      {"capacity",
       {claim("c", "dynamic"), CsiDriverInfo{kDriver, true}, capacity(9, "east"), capacity(10, "west")},
       "b @b"},
      {"bound", {bound_claim("c"), volume("c", 10, "west")}, "b"},
      {"beta zone label",
       {bound_claim("c"),
        with(volume("c"),
             [](auto& v) { v.labels = labels("failure-domain.beta.kubernetes.io/zone=north__west"); })},
       "b"},
      {"migrated node",
       {bound_claim("c"), CsiNodeInfo{.name = Name("b"), .migrated_plugins = {Name("old")}},
        with(volume("c", 10, "north"),
             [](auto& v) {
               v.csi.plugin = Name("old");
               v.migrated_reach = NodeSelector{{{.name = {Requirement()}}}};
             })},
       "b"},
      {"shares what is attached",
       {bound_claim("c"), volume("c"), limit("a", 0), limit("b", 1), user("other", "c").on("b")},
       "b"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    StorageWorld world;
    world.change(row.objects);
    world.add(user("p", "c"));
    world.run();
    CHECK(world.fate("p") == row.fate);
  }
}

TEST_CASE("a pod says what its volumes lack, and wakes when that is put right") {
  const VolumeClaimInfo solo =
      with(bound_claim("c"), [](auto& c) { c.asks.access = VolumeTraits::kReadWriteOncePod; });
  const VolumeAttachmentInfo attachment{Name("va"), Name("a"), kDriver, Name("d")};
  const PodBuilder rival = user("rival", "d");
  const auto full = [](const Object& filler) {
    return Objects{bound_claim("c"), volume("c"), bound_claim("d"), volume("d"), limit("a", 1),
                   limit("b", 0),    filler};
  };
  const struct {
    const char* says;
    Objects objects;
    Objects added;
    Objects removed;
    PodInfo pod = user("p", "c");
  } rows[] = {
      {R"(InvalidRequest: persistentvolumeclaim "c" not found)", {}, {claim("c", "dynamic")}},
      {"is being deleted", {with(claim("c"), [](auto& c) { c.deleting = true; })}, {claim("c", "dynamic")}},
      {"non-existent",
       {volume("c"), with(bound_claim("c"), [](auto& c) { c.lost = true; })},
       {bound_claim("c")}},
      {R"(non-existent persistentvolume "c")", {bound_claim("c")}, {volume("c")}},
      {"unbound immediate", {claim("c", "at-once"), volume("c")}, {bound_claim("c")}},
      {"unbound immediate",
       {volume("c"), with(bound_claim("c"), [](auto& c) { c.bind_completed = false; })},
       {bound_claim("c")}},
      {R"(storageclass "new")", {claim("c", "new")}, {StorageClassInfo{Name("new"), kDriver, kDriver, true}}},
      {"pod is not owner",
       {claim("c", "dynamic")},
       {with(claim("c", "dynamic"), [](auto& c) { c.controller_uid = Name("p"); })},
       {},
       user("p", "c").with([](PodInfo& p) { p.volumes.claims[0].ephemeral = true; })},
      {"2 node(s) didn't match PersistentVolume's node affinity",
       {bound_claim("c"), volume("c", 10, "north")},
       {volume("c")}},
      {"2 node(s) had no available volume zone",
       {bound_claim("c"),
        with(volume("c"), [](auto& v) { v.labels = labels("topology.kubernetes.io/region=r"); })},
       {volume("c")}},
      {"Unschedulable: 0/2 nodes are available: 2 node(s) didn't find", {claim("c")}, {volume("v")}},
      {"didn't find", {claim("c"), claim("d"), volume("v")}, {volume("w")}, {}, user("p", "c,d")},
      {"didn't find", {claim("c"), claim("d"), volume("v"), rival}, {}, {rival}},
      {"didn't find", {claim("c"), claim("d"), volume("v"), rival}, {bound_claim("d")}},
      {"enough free storage", {claim("c", "dynamic"), CsiDriverInfo{kDriver, true}}, {capacity(10, "east")}},
      {"enough free storage",
       {claim("c", "dynamic"), CsiDriverInfo{kDriver, true}},
       {},
       {CsiDriverInfo{kDriver}}},
      {"ReadWriteOncePod", {solo, volume("c"), user("rival", "c").on("a")}, {}, {rival}},
      {"no available disk",
       {mounting("reader", true).on("a"), mounting("writer", false).on("b")},
       {},
       {mounting("reader", true)},
       mounting("p", false)},
      {"no available disk",
       {mounting("reader", false).on("a"), mounting("writer", false).on("b")},
       {mounting("reader", true).on("a")},
       {},
       mounting("p", true)},
      {"2 node(s) exceed max volume count", full(rival), {}, {rival}},
      {"max volume count", full(rival), {limit("b", 1)}},
      {"max volume count", full(rival), {with(volume("d"), [](auto& v) { v.csi = {}; })}},
      {"max volume count", full(attachment), {}, {attachment}},
      {"max volume count", {claim("c", "dynamic"), limit("a", 0), limit("b", 0)}, {}, {limit("b", 0)}},
  };
  for (const auto& row : rows) {
    StorageWorld world;
    world.change(row.objects);
    world.add(row.pod);
    world.run();
    INFO("row " << &row - rows << ": " << world.fate("p"));
    CHECK(world.why("p").contains(row.says));
    world.change(row.added);
    world.change(row.removed, true);
    world.run();
    CHECK(world.bound("p") == 1);
  }
}

TEST_CASE("a pod waits for each kind that its volumes need, and for no other") {
  for (const std::string kind : {"persistentvolumes", "persistentvolumeclaims", "storageclasses", "csinodes",
                                 "csidrivers", "csistoragecapacities", "volumeattachments"}) {
    INFO(kind);
    const Objects objects = {claim("c", "dynamic"),        limit("a", 5),
                             CsiDriverInfo{kDriver, true}, capacity(10, "east"),
                             bound_claim("nfs"),           with(volume("nfs"), [](auto& v) { v.csi = {}; })};
    StorageWorld world(kind);
    world.change(objects);
    world.add(user("p", "c"), user("simple", "nfs"), pod("plain"));
    world.run();
    CHECK(world.why("p").ends_with("may not list " + kind + "."));
    CHECK(world.bound("simple") == (kind.starts_with("persistent") ? 0 : 1));
    CHECK(world.bound("plain") == 1);
    world.list_if([&](std::string_view each) { return each == kind; });
    world.change(objects);
    world.run();
    CHECK(world.fate("p") == "a @a");
  }
}

TEST_CASE("a gang's members see each other's volumes") {
  const VolumeClaimInfo shared =
      with(claim("c", "dynamic"), [](auto& c) { c.asks.access = VolumeTraits::kReadWriteMany; });
  const struct {
    const char* name;
    Objects objects;
    const char* second_claim;
    const char* requests;
    const char* first;  // Null if the gang does not fit.
    const char* second;
  } rows[] = {
      {"a volume each", {claim("c"), claim("d"), volume("v"), volume("w")}, "d", "", "a v", "a w"},
      {"one volume for two", {claim("c"), claim("d"), volume("v")}, "d"},
      {"a shared claim", {claim("c"), volume("v"), volume("w")}, "c", "cpu=32", "a v", "b v"},
      {"a shared volume out of reach",
       {claim("c"), volume("v", 10, "east"), volume("w", 10, "west")},
       "c",
       "cpu=32"},
      {"one node's claim", {claim("c", "dynamic")}, "c", "cpu=32"},
      {"many nodes' claim", {shared}, "c", "cpu=32", "a @a", "b @a"},
      {"attach limit",
       {claim("c", "dynamic"), claim("d", "dynamic"), limit("a", 1)},
       "d",
       "",
       "a @a",
       "b @b"},
      {"ReadWriteOncePod",
       {with(claim("c", "dynamic"), [](auto& c) { c.asks.access = VolumeTraits::kReadWriteOncePod; })},
       "c"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    StorageWorld world;
    world.change(row.objects);
    const char* requests = row.requests != nullptr ? row.requests : "";
    world.add(user("m0", "c", requests).gang("g", 2), user("m1", row.second_claim, requests).gang("g", 2));
    world.run();
    if (row.first != nullptr) {
      CHECK(world.fate("m0") == row.first);
      CHECK(world.fate("m1") == row.second);
      continue;
    }
    CHECK(world.why("m0").contains("1 of 2 members fit"));
    // The attempt left no trace.
    CHECK(world.engine.cluster().storage().use_of(Name("a")) == nullptr);
    world.add(user("lone", "c"));
    CHECK(world.run() == std::vector<std::string>{"lone"});
  }
}

TEST_CASE("a pod whose volume was begun goes first") {
  const auto prebound = [](bool by_scheduler) {
    return with(volume("v"), [=](auto& v) {
      v.claim = key("c");
      v.bound_by_controller = by_scheduler;
    });
  };
  const auto selected = [](VolumeClaimInfo& c) { c.selected_node = Name("a"); };
  const struct {
    const char* name;
    Objects objects;
    const char* first;
  } rows[] = {
      {"selected node", {with(claim("c", "dynamic"), selected)}, "young"},
      {"pre-bound by a scheduler", {claim("c"), prebound(true)}, "young"},
      {"pre-bound by a user", {claim("c"), prebound(false)}, "old"},
      {"bound", {with(bound_claim("c"), selected), volume("c")}, "old"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    StorageWorld world;
    world.add(pod("old"), user("young", "c"));
    world.change(row.objects);
    CHECK(world.run().at(0) == row.first);
  }
}

}  // namespace
}  // namespace muster::testing
