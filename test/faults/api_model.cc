#include "test/faults/api_model.h"

#include <ranges>
#include <utility>

#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <absl/strings/substitute.h>

namespace muster::faults {
namespace {

using kube::Json;

constexpr std::string_view kPodPrefix = "/api/v1/namespaces/default/pods/";

ApiModel::Answer failure(int status, const char* reason, const char* message, const char* cause = "") {
  return {status,
          absl::Substitute(
              R"({"kind":"Status","reason":"$0","message":"$1","details":{"causes":[{"reason":"$2"}]}})",
              reason, message, cause)};
}

std::string pod_named_in(std::string_view path) {
  return absl::ConsumePrefix(&path, kPodPrefix) ? std::string(path.substr(0, path.find('/'))) : "";
}

}  // namespace

std::string resource_in(std::string_view path) {
  path = path.substr(0, path.find('?'));
  return std::string(path.substr(path.rfind('/') + 1));
}

std::optional<Write> Write::in(const kube::Request& request) {
  const std::string resource = resource_in(request.path);
  if (request.method != "DELETE" && resource != "binding" && resource != "eviction") return std::nullopt;
  const Json body = Json::parse(request.body).value();
  if (resource == "binding") {
    return Write{true,
                 request.path.contains("dryRun"),
                 pod_named_in(request.path),
                 body["metadata"]["uid"].as_string(),
                 body["target"]["name"].as_string(),
                 body["metadata"]["annotations"]["muster.scheduler/gpu-devices"].as_string()};
  }
  const Json& options = resource == "eviction" ? body["deleteOptions"] : body;
  return Write{false, !options["dryRun"].is_null(), pod_named_in(request.path),
               options["preconditions"]["uid"].as_string()};
}

void ApiModel::record(const std::string& resource, const char* type, const std::string& json, Sight sight) {
  sight(objects_);
  if (resource == "pods") last_pod_change = stage_.clock.elapsed();
  histories_[resource].push_back({version_, stage_.clock.elapsed(),
                                  absl::StrCat(R"({"type":")", type, R"(","object":)", json, "}\n"),
                                  std::move(sight)});
  if (on_event) on_event();
}

void ApiModel::put(ModelPod pod) {
  pod.version = ++version_;
  stage_.log("  pod ", pod.uid, " on '", pod.node, "' ", pod.device, " ", pod.phase,
             pod.grace_ends ? " terminating" : "", " nominated '", pod.nominated, "' ", pod.message);
  const auto kept = std::make_shared<const ModelPod>(std::move(pod));
  record("pods", "MODIFIED", json_of(*kept), [kept](Objects& objects) { objects.pods[kept->name] = kept; });
}

void ApiModel::put(ModelNode node) {
  node.version = ++version_;
  stage_.log("  node ", node.name, " cpus ", node.cpus, " gpus ", node.gpus);
  const auto kept = std::make_shared<const ModelNode>(std::move(node));
  record("nodes", "MODIFIED", json_of(*kept), [kept](Objects& objects) { objects.nodes[kept->name] = kept; });
}

void ApiModel::put(ModelBudget budget) {
  budget.version = ++version_;
  stage_.log("  budget needs ", budget.min_available, " of ", absl::StrJoin(budget.healthy, " "));
  const auto kept = std::make_shared<const ModelBudget>(std::move(budget));
  record("poddisruptionbudgets", "MODIFIED", json_of(*kept),
         [kept](Objects& objects) { objects.budget = kept; });
}

void ApiModel::erase(const ModelPod& pod) {
  ModelPod last = pod;
  last.version = ++version_;
  stage_.log("  pod ", pod.uid, " is gone");
  record("pods", "DELETED", json_of(last),
         [name = last.name](Objects& objects) { objects.pods.erase(name); });
}

void ApiModel::erase(const ModelNode& node) {
  ModelNode last = node;
  last.version = ++version_;
  stage_.log("  node ", node.name, " is gone");
  record("nodes", "DELETED", json_of(last),
         [name = last.name](Objects& objects) { objects.nodes.erase(name); });
}

void ApiModel::delete_pod(const ModelPod& pod) {
  if (pod.node.empty() || !pod.live()) return erase(pod);
  if (pod.grace_ends) return;
  ModelPod leaving = pod;
  leaving.grace_ends = stage_.clock.now() + absl::Seconds(10);
  put(std::move(leaving));
}

ApiModel::Answer ApiModel::answer(const kube::Request& request) {
  if (const std::string pod = pod_named_in(request.path); !pod.empty()) return answer_for_pod(request, pod);
  if (request.path.contains("/leases")) return answer_for_lease(request);
  if (request.method == "POST") return {201, "{}"};  // An Event.
  if (request.path == "/apis") return {200, "{}"};
  return list(resource_in(request.path), !request.path.ends_with("?limit=1"));
}

ApiModel::Answer ApiModel::list(const std::string& resource, bool whole) const {
  std::vector<std::string> items;
  Sight sight;
  if (whole && resource == "pods") {
    for (const auto& pod : objects_.pods | std::views::values) items.push_back(json_of(*pod));
    sight = [pods = objects_.pods](Objects& objects) { objects.pods = pods; };
  } else if (whole && resource == "nodes") {
    for (const auto& node : objects_.nodes | std::views::values) items.push_back(json_of(*node));
    sight = [nodes = objects_.nodes](Objects& objects) { objects.nodes = nodes; };
  } else if (whole && resource == "poddisruptionbudgets") {
    items.push_back(json_of(*objects_.budget));
    sight = [budget = objects_.budget](Objects& objects) { objects.budget = budget; };
  } else if (resource == "namespaces") {
    items.emplace_back(R"({"metadata":{"name":"default"}})");
  }
  return {200,
          absl::StrCat(R"({"metadata":{"resourceVersion":")", version_, R"("},"items":[)",
                       absl::StrJoin(items, ","), "]}"),
          std::move(sight)};
}

ApiModel::Answer ApiModel::answer_for_pod(const kube::Request& request, const std::string& name) {
  const bool is_eviction = resource_in(request.path) == "eviction";
  if (is_eviction && !allows_eviction_)
    return failure(403, "Forbidden", "it is forbidden: User muster may not");
  const auto found = objects_.pods.find(name);
  if (found == objects_.pods.end()) return failure(404, "NotFound", "no such pod");
  const std::shared_ptr<const ModelPod> pod = found->second;
  if (request.method == "GET") return {200, json_of(*pod)};
  const std::optional<Write> write = Write::in(request);
  if (!write) return patch_status(*pod, Json::parse(request.body).value());
  if (write->uid != pod->uid) return failure(409, "Conflict", "Precondition failed: UID in precondition");
  return write->binds ? bind(*pod, *write) : evict(*pod, *write, is_eviction);
}

ApiModel::Answer ApiModel::bind(const ModelPod& pod, const Write& write) {
  if (!pod.node.empty()) return failure(409, "Conflict", "the pod is already assigned");
  if (write.dry_run) return {201, "{}"};
  ModelPod bound = pod;
  bound.node = write.node;
  bound.device = write.device;
  bound.bound_at = stage_.clock.now();
  bound.reason = bound.message = "";
  put(std::move(bound));
  return {201, "{}"};
}

ApiModel::Answer ApiModel::evict(const ModelPod& pod, const Write& write, bool heeds_budget) {
  if (heeds_budget && pod.job->budgeted && pod.phase == "Running" && !pod.grace_ends) {
    ModelBudget budget = *objects_.budget;
    if (budget.allowed() == 0)
      return failure(429, "TooManyRequests", "it would break a budget", "DisruptionBudget");
    // The status loses one pod, even if it has yet to count this one.
    if (budget.healthy.erase(pod.uid) == 0) budget.healthy.erase(budget.healthy.begin());
    budget.disrupted.insert(pod.name);
    if (!write.dry_run) put(std::move(budget));
  }
  if (!write.dry_run) delete_pod(pod);
  return {201, "{}"};
}

ApiModel::Answer ApiModel::patch_status(const ModelPod& pod, const Json& patch) {
  const std::string& uid = patch["metadata"]["uid"].as_string();
  const std::string& version = patch["metadata"]["resourceVersion"].as_string();
  if (!version.empty() && version != absl::StrCat(pod.version))
    return failure(409, "Conflict", "it has changed");
  if (!uid.empty() && uid != pod.uid) return failure(422, "Invalid", "metadata.uid is immutable");
  ModelPod patched = pod;
  const Json& status = patch["status"];
  if (status.members().contains("nominatedNodeName"))
    patched.nominated = status["nominatedNodeName"].as_string();
  for (const Json& condition : status["conditions"].items()) {
    if (condition["type"].as_string() != "PodScheduled") continue;
    stage_.expect(pod.node.empty(), "a bound pod was marked as waiting: ", pod.uid);
    patched.reason = condition["reason"].as_string();
    patched.message = condition["message"].as_string();
  }
  if (json_of(patched) != json_of(pod)) put(patched);
  return {200, json_of(*objects_.pods.at(patched.name))};
}

ApiModel::Answer ApiModel::answer_for_lease(const kube::Request& request) {
  if (request.method == "GET")
    return lease_.is_null() ? failure(404, "NotFound", "no such lease") : Answer{200, lease_.dump()};
  Json lease = Json::parse(request.body).value();
  if (std::as_const(lease)["metadata"]["resourceVersion"] !=
      std::as_const(lease_)["metadata"]["resourceVersion"])
    return failure(409, "Conflict", "it has changed");
  lease["metadata"]["resourceVersion"] = absl::StrCat(++version_);
  lease_ = std::move(lease);
  return {200, lease_.dump()};
}

}  // namespace muster::faults
