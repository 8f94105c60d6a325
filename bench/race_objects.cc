#include "bench/race_objects.h"

#include <format>

namespace muster::launcher {

Json race_node(int index) {
  Json object = node({.name = std::format("node-{}", index),
                      .gpus = index % 5 == 4 ? 0 : kGpusOfNode,
                      .cpu = index % 5 == 4 ? "64" : "96",
                      .memory = "768Gi",
                      .labels = {{"topology.kubernetes.io/zone", std::format("zone-{}", index % 4)},
                                 {"kubernetes.io/os", "linux"},
                                 {"example.com/rack", std::format("rack-{}", index / 32)}}});
  for (int image = index % 10; image < index % 10 + 16; ++image) {
    const std::string name = std::format("registry.example.com/team/model-{}", image);
    object["status"]["images"].push_back(
        Json::Object{{"names", Json::Array{std::format("{}@sha256:{:064}", name, image), name + ":v1"}},
                     {"sizeBytes", int64_t{image + 1} << 28}});
  }
  return object;
}

Json race_pod(const Course& course, const std::string& name, const std::string& job, int members, int gpus) {
  const bool as_gang = course.workload == "gang";
  Json object = pod({.name = name,
                     .gpus = gpus,
                     .cpu = std::to_string(2 + 5 * gpus),
                     .memory = std::format("{}Gi", 8 + 40 * gpus),
                     .gang = as_gang ? job : "",
                     .min_members = as_gang ? members : 0,
                     .labels = {{"job", job}, {"app", "trainer"}, {"team", "vision"}}});
  Json& spec = object["spec"];
  Json container = spec["containers"].items().at(0);
  container["image"] = std::format("registry.example.com/team/model-{}:v1", 4 * gpus);
  container["command"] = Json::Array{"python", "-m", "trainer", "--run=" + job};
  for (int i = 0; i < 25; ++i)
    container["env"].push_back(Json::Object{{"name", std::format("RUN_SETTING_{}", i)},
                                            {"value", std::format("s3://checkpoints/{}/{}", job, i)}});
  for (const char* volume : {"scratch", "cache", "logs", "output"}) {
    spec["volumes"].push_back(Json::Object{{"name", volume}, {"emptyDir", Json::Object()}});
    container["volumeMounts"].push_back(
        Json::Object{{"name", volume}, {"mountPath", std::format("/{}", volume)}});
  }
  spec["containers"] = Json::Array{container};
  spec["tolerations"].push_back(Json::Object{{"key", kGpu}, {"operator", "Exists"}});
  if (course.workload != "spread") return object;
  Json fellows;
  fellows["matchLabels"]["job"] = job;
  spec["topologySpreadConstraints"].push_back(Json::Object{{"labelSelector", fellows},
                                                           {"topologyKey", "topology.kubernetes.io/zone"},
                                                           {"maxSkew", 1},
                                                           {"whenUnsatisfiable", "DoNotSchedule"}});
  spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].push_back(
      Json::Object{{"labelSelector", fellows}, {"topologyKey", "kubernetes.io/hostname"}});
  return object;
}

}  // namespace muster::launcher
