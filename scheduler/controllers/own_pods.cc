#include "scheduler/controllers/own_pods.h"

#include <algorithm>
#include <utility>

#include <absl/crc/crc32c.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace muster {

using kube::Json;

std::string digest_of(std::string_view text) {
  return absl::StrCat(absl::Hex(static_cast<uint32_t>(absl::ComputeCrc32c(text)), absl::kZeroPad8));
}

std::string slug_of(std::string_view text, size_t longest) {
  std::string slug = absl::AsciiStrToLower(text.substr(0, longest));
  std::ranges::replace_if(slug, [](char c) { return !absl::ascii_isalnum(c); }, '-');
  if (slug.starts_with('-')) slug.front() = 'x';
  return slug;
}

Maker::Maker(std::vector<Name> shards) : shards_(std::move(shards)) {
  std::ranges::sort(shards_);
  shards_.erase(std::ranges::unique(shards_).begin(), shards_.end());
}

void Maker::rename(const Name& scheduler) {
  scheduler_ = scheduler;
  mark_ = Name(absl::StrCat(slug_of(scheduler.text(), 50), "-",
                            digest_of(absl::StrCat(scheduler, "/", absl::StrJoin(shards_, ",")))));
  schedulers_by_mark_[mark_] = scheduler;
}

Name Maker::name_on(const PodInfo& pod) const {
  const auto found = schedulers_by_mark_.find(pod.labels.value(kMadeByLabel));
  return found == schedulers_by_mark_.end() ? Name() : found->second;
}

Json own_container(std::string_view name, std::string_view image, int64_t gpus) {
  Json container = Json::Object{{"name", name}, {"image", image}};
  container["resources"]["limits"][kSharedGpu.text()] = absl::StrCat(gpus);
  container["securityContext"] = Json::Object{{"allowPrivilegeEscalation", false},
                                              {"readOnlyRootFilesystem", true},
                                              {"capabilities", Json::Object{{"drop", Json::Array{"ALL"}}}}};
  return container;
}

Json own_pod(const Maker& maker, std::string_view name) {
  Json pod = Json::Object{{"apiVersion", "v1"}, {"kind", "Pod"}};
  pod["metadata"]["name"] = name;
  pod["metadata"]["labels"][kMadeByLabel.text()] = maker.mark().text();
  pod["spec"] = Json::Object{{"schedulerName", kNoScheduler},
                             {"automountServiceAccountToken", false},
                             {"enableServiceLinks", false}};
  pod["spec"]["securityContext"] =
      Json::Object{{"runAsNonRoot", true}, {"seccompProfile", Json::Object{{"type", "RuntimeDefault"}}}};
  return pod;
}

std::string pods_path(const Name& ns) {
  return absl::StrCat("/api/v1/namespaces/", kube::url_escape(ns.text()), "/pods");
}

std::string path_to(const Name& ns, std::string_view pod_name) {
  return absl::StrCat(pods_path(ns), "/", kube::url_escape(pod_name));
}

kube::Request creation_of(const Name& ns, const Json& pod) {
  return {.method = "POST", .path = pods_path(ns), .body = pod.dump()};
}

kube::Request deletion_of(const PodRef& pod) {
  Json options;
  options["preconditions"]["uid"] = pod.uid;
  return {.method = "DELETE", .path = path_to(pod.ns, pod.name), .body = options.dump()};
}

bool lacks_permission(const absl::StatusOr<kube::Response>& result) {
  return result.ok() && result->status == 403 && kube::refusal(*result).message.contains("forbidden: User ");
}

}  // namespace muster
