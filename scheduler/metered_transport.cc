#include "scheduler/metered_transport.h"

#include <span>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

namespace muster {
namespace {

struct ApiTarget {
  std::string resource;  // As kubectl spells it: `pods/binding`, `leases.coordination.k8s.io`.
  bool is_collection = false;
};

ApiTarget target_of(std::string_view path) {
  const std::vector<std::string_view> parts = absl::StrSplit(path, '/', absl::SkipEmpty());
  if (parts.empty() || (parts[0] != "api" && parts[0] != "apis")) return {"health"};
  const bool grouped = parts[0] == "apis";
  const size_t root = grouped ? 3 : 2;
  if (parts.size() <= root) return {"discovery"};
  std::span rest = std::span(parts).subspan(root);
  if (rest.size() > 2 && rest[0] == "namespaces") rest = rest.subspan(2);
  ApiTarget target{std::string(rest[0]), rest.size() == 1};
  if (grouped) absl::StrAppend(&target.resource, ".", parts[1]);
  if (rest.size() > 2) absl::StrAppend(&target.resource, "/", rest[2]);
  return target;
}

std::string_view verb_of(std::string_view method, bool is_collection, std::string_view query) {
  if (method == "POST") return "create";
  if (method == "PUT") return "update";
  if (method == "PATCH") return "patch";
  if (method == "DELETE") return "delete";
  if (!is_collection) return "get";
  return query.starts_with("watch=") || query.contains("&watch=") ? "watch" : "list";
}

std::string code_of(const absl::StatusOr<kube::Response>& result) {
  if (result.ok()) return absl::StrCat(result->status);
  if (kube::never_sent(result.status())) return "unreachable";
  return absl::IsDeadlineExceeded(result.status()) ? "timeout" : "lost";
}

bool is_routine(int status, std::string_view verb, std::string_view resource) {
  switch (status) {
    case 403:  // muster keeps asking for optional kinds and workloads' owners, so as to notice a new
               // permission.
      if (verb == "get") return resource.contains('.') && !resource.contains(".k8s.io");
      return verb == "list" && resource != "pods" && resource != "nodes";
    case 404:  // An optional API is absent, or an object has just gone.
    case 409:  // Another writer came first.
    case 410:  // A watch has to list again.
      return true;
    case 429:  // A disruption budget.
      return resource == "pods/eviction";
    default:
      return status < 400;
  }
}

}  // namespace

kube::Handle MeteredTransport::send(kube::Request request, kube::OnResponse on_response) {
  on_response = counting(request, std::move(on_response));
  return inner_->send(std::move(request), std::move(on_response));
}

kube::Handle MeteredTransport::stream(kube::Request request, kube::OnData on_data, kube::OnResponse on_end) {
  on_end = counting(request, std::move(on_end));
  return inner_->stream(std::move(request), std::move(on_data), std::move(on_end));
}

kube::OnResponse MeteredTransport::counting(const kube::Request& request, kube::OnResponse on_response) {
  const std::pair<std::string_view, std::string_view> url = absl::StrSplit(request.path, '?');
  const ApiTarget target = target_of(url.first);
  return [this, verb = verb_of(request.method, target.is_collection, url.second),
          resource = resources_.admit(Name(target.resource), kMostResources),
          on_response = std::move(on_response)](absl::StatusOr<kube::Response> result) mutable {
    metrics_.api_request_ended(verb, resource.text(), code_of(result),
                               !result.ok() || !is_routine(result->status, verb, resource.text()));
    on_response(std::move(result));
  };
}

}  // namespace muster
