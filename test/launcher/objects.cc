#include "test/launcher/objects.h"

#include <algorithm>
#include <format>
#include <utility>

namespace muster::launcher {
namespace {

constexpr const char* kGangLabel = "muster.scheduler/gang";

void merge(Json& target, const Json& changes) {
  if (changes.members().empty()) {
    target = changes;
    return;
  }
  for (const auto& [key, value] : changes.members()) merge(target[key], value);
}

Json with_extra(Json object, const std::string& extra) {
  if (!extra.empty()) merge(object, parse_json(extra));
  return object;
}

void set_unless_empty(Json& object, std::string_view key, const std::string& value) {
  if (!value.empty()) object[key] = value;
}

std::string count_text(int count) { return count == 0 ? "" : std::to_string(count); }

template <typename Sketch>
std::vector<Json> numbered(int count, const Sketch& sketch, Json (*make)(const Sketch&)) {
  std::vector<Json> objects;
  for (int index = 0; index < count; ++index) {
    Sketch copy = sketch;
    copy.name += std::format("-{}", index);
    objects.push_back(make(copy));
  }
  return objects;
}

PodState state_of(const Json& pod) {
  PodState state{.name = pod["metadata"]["name"].as_string(),
                 .gang = pod["metadata"]["labels"][kGangLabel].as_string(),
                 .node = pod["spec"]["nodeName"].as_string(),
                 .phase = pod["status"]["phase"].as_string()};
  for (const Json& condition : pod["status"]["conditions"].items()) {
    if (condition["type"].as_string() != "PodScheduled" || condition["status"].as_string() != "False")
      continue;
    state.reason = condition["reason"].as_string();
    state.message = condition["message"].as_string();
  }
  return state;
}

}  // namespace

Json node(const NodeSketch& sketch) {
  Json object = Json::Object{{"apiVersion", "v1"}, {"kind", "Node"}};
  object["metadata"]["name"] = sketch.name;
  Json& labels = object["metadata"]["labels"];
  labels["kubernetes.io/hostname"] = sketch.name;
  for (const auto& [key, value] : sketch.labels) labels[key] = value;

  Json room = Json::Object{{"cpu", sketch.cpu}, {"memory", sketch.memory}, {"pods", "110"}};
  set_unless_empty(room, kGpu, count_text(sketch.gpus));
  object["status"] = Json::Object{{"capacity", room}, {"allocatable", room}};
  object["status"]["conditions"].push_back(Json::Object{{"type", "Ready"}, {"status", "True"}});
  return with_extra(std::move(object), sketch.extra);
}

Json pod(const PodSketch& sketch) {
  Json labels = Json::Object(sketch.labels.begin(), sketch.labels.end());
  set_unless_empty(labels, "muster.scheduler/queue", sketch.queue);
  set_unless_empty(labels, kGangLabel, sketch.gang);
  Json annotations = Json::Object(sketch.annotations.begin(), sketch.annotations.end());
  set_unless_empty(annotations, "muster.scheduler/min-members", count_text(sketch.min_members));

  Json container = Json::Object{{"name", "main"}, {"image", "example.com/work:1"}};
  set_unless_empty(container["resources"]["requests"], "cpu", sketch.cpu);
  set_unless_empty(container["resources"]["requests"], "memory", sketch.memory);
  set_unless_empty(container["resources"]["limits"], kGpu, count_text(sketch.gpus));

  Json object = Json::Object{{"apiVersion", "v1"}, {"kind", "Pod"}};
  object["metadata"] = Json::Object{{"name", sketch.name}, {"labels", labels}, {"annotations", annotations}};
  object["spec"]["schedulerName"] = "muster";
  object["spec"]["containers"].push_back(container);
  set_unless_empty(object["spec"], "nodeName", sketch.node);
  return with_extra(std::move(object), sketch.extra);
}

std::vector<Json> nodes(int count, const NodeSketch& sketch) { return numbered(count, sketch, node); }

std::vector<Json> pods(int count, const PodSketch& sketch) { return numbered(count, sketch, pod); }

std::vector<Json> gang(int count, PodSketch sketch) {
  if (sketch.gang.empty()) sketch.gang = sketch.name;
  if (sketch.min_members == 0) sketch.min_members = count;
  return pods(count, sketch);
}

std::string node_path(std::string_view name) { return "/api/v1/nodes/" + kube::url_escape(name); }

std::string pod_path(std::string_view name) {
  return "/api/v1/namespaces/default/pods/" + kube::url_escape(name);
}

int PodStates::bound() const { return std::ssize(all) - waiting(); }

int PodStates::waiting() const { return std::ranges::count(all, "", &PodState::node); }

std::set<std::string> PodStates::nodes() const {
  std::set<std::string> names;
  for (const PodState& pod : all) {
    if (!pod.node.empty()) names.insert(pod.node);
  }
  return names;
}

std::string PodStates::describe() const {
  std::string text;
  for (const PodState& pod : all) {
    text += pod.node.empty() ? std::format("{} waits ({}) {}\n", pod.name, pod.reason, pod.message)
                             : std::format("{} is {} on {}\n", pod.name, pod.phase, pod.node);
  }
  return text;
}

PodStates find_pods(Client& api, std::string_view prefix) {
  PodStates states;
  for (const Json list = api.get("/api/v1/pods"); const Json& pod : list["items"].items()) {
    const Json& metadata = pod["metadata"];
    if (metadata["name"].as_string().starts_with(prefix) && metadata["deletionTimestamp"].is_null()) {
      states.all.push_back(state_of(pod));
    }
  }
  return states;
}

}  // namespace muster::launcher
