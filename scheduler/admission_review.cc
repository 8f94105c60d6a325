#include "scheduler/admission_review.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "scheduler/cache/gpu_keys.h"
#include "scheduler/cache/requests.h"
#include "scheduler/cache/sharing_container.h"
#include "scheduler/kube/json.h"

namespace muster {
namespace {

using kube::Json;

struct WireReview {
  struct Resource {
    std::string group;
    std::string resource;

    void fields(auto& f) {
      f("group", 0, group);
      f("resource", 0, resource);
    }
  };
  struct Request {
    std::string uid;
    std::string operation;
    Resource resource;
    std::string subresource;
    wire::Pod pod;  // Empty unless one is being created.

    void fields(auto& f) {
      f("uid", 0, uid);
      f("operation", 0, operation);
      f("resource", 0, resource);
      f("subResource", 0, subresource);
      if (operation == "CREATE" && resource.group.empty() && resource.resource == "pods" &&
          subresource.empty())
        f("object", 0, pod);
    }
  };

  Request request;

  void fields(auto& f) { f("request", 0, request); }
};

// The parser would build all of it first, and anyone may call.
bool nests_too_deep(std::string_view json) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < json.size() && depth <= Json::kMaxDepth; ++i) {
    const char c = json[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      ++depth;
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
  return depth > Json::kMaxDepth;
}

// A JSON patch after which the container's only entry of that name is the reference. An entry is replaced
// where it stands, since those after it may expand it.
Json::Array reference_patch(const wire::SharingSpec& spec, cache::ContainerPlace place) {
  const std::vector<wire::DeviceVariable>& env =
      (place.init ? spec.init_containers : spec.containers)[place.index].env;
  const std::string path =
      absl::StrCat("/spec/", place.init ? "initContainers/" : "containers/", place.index, "/env");
  Json reference = Json::Object{{"name", wire::kDeviceVariable}};
  reference["valueFrom"]["fieldRef"] =
      Json::Object{{"apiVersion", "v1"}, {"fieldPath", wire::kDeviceFieldPath}};
  const auto step = [](const char* op, const std::string& where, const Json& value) {
    return Json(Json::Object{{"op", op}, {"path", where}, {"value", value}});
  };

  Json::Array patch;
  const size_t first =
      std::ranges::find(env, wire::kDeviceVariable, &wire::DeviceVariable::name) - env.begin();
  if (env.empty()) {
    patch.push_back(step("add", path, Json::Array(1, reference)));
  } else if (first == env.size()) {
    patch.push_back(step("add", path + "/-", reference));
  } else if (!env[first].is_reference()) {
    patch.push_back(step("replace", absl::StrCat(path, "/", first), reference));
  }
  for (size_t i = env.size(); i > first + 1; --i) {
    if (env[i - 1].name != wire::kDeviceVariable) continue;
    patch.emplace_back(Json::Object{{"op", "remove"}, {"path", absl::StrCat(path, "/", i - 1)}});
  }
  return patch;
}

struct AdmissionVerdict {
  std::string problem;
  Json::Array patch;
};

AdmissionVerdict judge_sharer(const wire::Pod& pod, const AdmissionRules& rules) {
  AdmissionVerdict verdict;
  if (!std::ranges::contains(rules.scheduler_names, pod.spec.scheduler_name) ||
      !wire::asks_for_share(pod.metadata)) {
    return verdict;
  }
  const cache::Keys keys(pod.metadata, verdict.problem);
  Shape shape;
  shape.requests = cache::pod_requests(pod).requests;
  PodInfo unused;
  cache::read_gpu_keys(pod.metadata, keys, shape, unused);
  const std::optional<cache::ContainerPlace> place = cache::sharing_container(pod.spec, keys);
  if (verdict.problem.empty() && place && rules.adds_reference)
    verdict.patch = reference_patch(pod.sharing, *place);
  return verdict;
}

}  // namespace

absl::StatusOr<std::string> review_admission(std::string_view body, const AdmissionRules& rules) {
  if (nests_too_deep(body)) {
    return absl::InvalidArgumentError(absl::StrCat("nested more than ", Json::kMaxDepth, " deep"));
  }
  const absl::StatusOr<WireReview> review = kube::decode_json<WireReview>(body);
  if (!review.ok()) return review.status();
  const WireReview::Request& request = review->request;
  if (request.uid.empty()) return absl::InvalidArgumentError("not an AdmissionReview: it has no request.uid");

  const AdmissionVerdict verdict = judge_sharer(request.pod, rules);
  Json response = Json::Object{{"uid", request.uid}, {"allowed", verdict.problem.empty()}};
  std::string_view outcome = "passed";
  if (!verdict.problem.empty()) {
    outcome = "rejected";
    response["status"] = Json::Object{{"code", 400}, {"reason", "BadRequest"}, {"message", verdict.problem}};
  } else if (!verdict.patch.empty()) {
    outcome = "gave the device reference to";
    response["patchType"] = "JSONPatch";
    response["patch"] = absl::Base64Escape(Json(verdict.patch).dump());
  }
  const kube::ObjectMeta& pod = request.pod.metadata;
  VLOG(1) << "Admission " << outcome << " pod "
          << absl::CEscape(absl::StrCat(pod.namespace_name, "/", pod.name).substr(0, 320));
  return Json(Json::Object{{"apiVersion", "admission.k8s.io/v1"},
                           {"kind", "AdmissionReview"},
                           {"response", std::move(response)}})
      .dump();
}

}  // namespace muster
