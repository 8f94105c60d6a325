#include "config/objects.h"

#include "test/config/fixtures.h"

namespace muster {
namespace {

void put(ConfigObjects& objects, ObjectKind kind, std::string_view name, std::string_view spec) {
  const ConfigKey key{kind, Name(name)};
  const auto before = objects.find(key);
  const YamlEntry root = parse_yaml(document(kind_name(kind), name, spec), "f").value().front();
  objects[key] =
      read_object(key, root, context().plugins, before != objects.end() ? &before->second : nullptr);
}

Config laid_over(std::string_view file, const ConfigObjects& objects) {
  return with_objects(parsed(file), objects, std::array{Name("muster"), Name("batch")});
}

}  // namespace

TEST_CASE("an object that turns bad keeps its last good terms") {
  ConfigObjects objects;
  put(objects, ObjectKind::kQueue, "q", "quota: {cpu: 2}");
  put(objects, ObjectKind::kShard, "s", "nodeSelector: {matchLabels: {a: b}}");
  put(objects, ObjectKind::kScheduler, "muster", "maxReservations: 7");
  Config expected = laid_over("", objects);
  for (int generation = 2; generation <= 3; ++generation) {
    put(objects, ObjectKind::kQueue, "q", "quota: {cpu: lots}");
    put(objects, ObjectKind::kShard, "s", "selector: {}");
    put(objects, ObjectKind::kScheduler, "muster", "maxReservations: 0");
  }
  expected.queues.at(0).fault = R"(spec.quota.cpu: must be a quantity such as 8, 500m or 64Gi, not "lots")";
  expected.shards.at(0).spec.fault = R"(spec.selector: unknown field; did you mean "nodeSelector"?)";
  CHECK(expected.sharing.max_reservations == 7);
  CHECK(laid_over("", objects) == expected);
}

TEST_CASE("a shard that was never good takes nodes only if its selector could be read") {
  const Labels labels = {{"a", "b"}};
  for (const auto& [spec, takes] :
       {std::pair("nodeSelector: {matchLabels: {a: b}}, plugins: {Nope: {}}", true),
        {"nodeSelector: {matchLabel: {a: b}}", false},
        {"selector: {matchLabels: {a: b}}", false}}) {
    INFO(spec);
    ConfigObjects objects;
    put(objects, ObjectKind::kShard, "s", spec);
    const ShardSpec read = laid_over("", objects).shards.at(0).spec;
    CHECK_FALSE(read.fault.empty());
    CHECK(read.nodes.matches(labels) == takes);
  }
}

TEST_CASE(
    "the SchedulerConfig object of the first name served replaces the file's, unless it was never good") {
  const std::string file = scheduler("maxReservations: 2, consolidate: true");
  ConfigObjects objects;
  put(objects, ObjectKind::kScheduler, "another", "maxReservations: 3");
  CHECK(laid_over(file, objects) == parsed(file));
  put(objects, ObjectKind::kScheduler, "batch", "maxReservations: 5");
  CHECK(laid_over(file, objects) == parsed(scheduler("maxReservations: 5")));
  put(objects, ObjectKind::kScheduler, "muster", "evict: some");
  CHECK(laid_over(file, objects) == parsed(file));
}

TEST_CASE("a SchedulerConfig object keeps the file's namespace for reservation pods, unless it names one") {
  const std::string file = scheduler("plugins: {GpuSharing: {enabled: false, namespace: held}}");
  for (const auto& [settings, ns] : {std::pair("{}", "held"), {"{namespace: kube-system}", "kube-system"}}) {
    ConfigObjects objects;
    put(objects, ObjectKind::kScheduler, "muster", absl::StrCat("plugins: {GpuSharing: ", settings, "}"));
    CHECK(laid_over(file, objects).gpu_sharing.ns.text() == ns);
  }
}

TEST_CASE("a Queue object is checked against the file's queues and shards") {
  const std::string file = document("Queue", "top", "maxRuntimeLimit: 1h") + shard("");
  for (const auto& [spec, fault] :
       {std::pair("parent: top, defaultMaxRuntime: 1h, shards: {s: {}, default: {}}", ""),
        {"parent: top, defaultMaxRuntime: 2h",
         R"(spec.defaultMaxRuntime: must not be above the maxRuntimeLimit of queue "top")"},
        {"shards: {t: {}}", R"(spec.shards: no SchedulingShard is named "t")"}}) {
    ConfigObjects objects;
    put(objects, ObjectKind::kQueue, "q", spec);
    CHECK(laid_over(file, objects).queues.at(1).fault == fault);
  }
}

}  // namespace muster
