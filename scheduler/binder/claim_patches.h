// Reads a ResourceClaim's JSON, and makes the merge patches that allocate, reserve and release it.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <utility>

#include "framework/pod.h"
#include "scheduler/kube/json.h"

namespace muster::binder::claims {

using kube::Json;

inline constexpr const char* kFinalizer = "resource.kubernetes.io/delete-protection";

inline bool allocated(const Json& claim) { return !claim["status"]["allocation"].is_null(); }
inline const Json::Array& consumers(const Json& claim) { return claim["status"]["reservedFor"].items(); }
inline const Json::Array& finalizers(const Json& claim) { return claim["metadata"]["finalizers"].items(); }
inline bool is_protected(const Json& claim) {
  return std::ranges::contains(finalizers(claim), Json(kFinalizer));
}

inline bool reserved_for(const Json& claim, const std::string& uid) {
  return std::ranges::any_of(consumers(claim),
                             [&](const Json& one) { return one["uid"].as_string() == uid; });
}

inline std::vector<AllocatedDevice> devices_of(const Json& claim) {
  std::vector<AllocatedDevice> devices;
  for (const Json& result : claim["status"]["allocation"]["devices"]["results"].items()) {
    const auto name = [&](std::string_view key) { return Name(result[key].as_string()); };
    devices.push_back(
        {name("request"), {name("driver"), name("pool"), name("device")}, result["adminAccess"].as_bool()});
  }
  return devices;
}

inline Json::Array to_json(const std::vector<Name>& names) {
  Json::Array texts;
  for (const Name& name : names) texts.emplace_back(name.text());
  return texts;
}

inline Json::Array to_json(const std::vector<Requirement>& requirements) {
  // In the order of Requirement::Operator.
  constexpr std::array kOperators = {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"};
  Json::Array all;
  for (const auto& [key, op, values] : requirements) {
    all.emplace_back(Json::Object{{"key", key.text()},
                                  {"operator", kOperators.at(std::to_underlying(op))},
                                  {"values", to_json(values)}});
  }
  return all;
}

inline Json to_json(const Allocation& allocation) {
  Json json;
  Json& results = json["devices"]["results"] = Json::Array();
  for (const auto& [request, id, admin_access] : allocation.devices) {
    Json result = Json::Object{{"request", request.text()},
                               {"driver", id.driver.text()},
                               {"pool", id.pool.text()},
                               {"device", id.device.text()}};
    if (admin_access) result["adminAccess"] = true;
    results.push_back(std::move(result));
  }
  for (const DeviceConfig& config : allocation.config) {
    const Json opaque = Json::Object{{"driver", config.driver.text()},
                                     {"parameters", Json::parse(config.parameters).value_or(Json())}};
    json["devices"]["config"].push_back(
        Json::Object{{"source", config.from_class ? "FromClass" : "FromClaim"},
                     {"requests", to_json(config.requests)},
                     {"opaque", opaque}});
  }
  if (!allocation.nodes) return json;
  for (const NodeTerm& term : allocation.nodes->terms) {
    json["nodeSelector"]["nodeSelectorTerms"].push_back(Json::Object{
        {"matchExpressions", to_json(term.labels.requirements)}, {"matchFields", to_json(term.name)}});
  }
  return json;
}

inline Json set_protection(const Json& claim, bool wanted) {
  Json::Array all = finalizers(claim);
  std::erase(all, Json(kFinalizer));
  if (wanted) all.emplace_back(kFinalizer);
  Json patch;
  patch["metadata"]["finalizers"] = std::move(all);
  return patch;
}

// Allocates the claim too, unless it is allocated.
inline Json reserve(const Json& claim, std::span<const PodRef> pods, const Allocation& allocation) {
  Json patch;
  Json& reserved = patch["status"]["reservedFor"] = consumers(claim);
  for (const PodRef& pod : pods) {
    reserved.push_back(Json::Object{{"resource", "pods"}, {"name", pod.name}, {"uid", pod.uid}});
  }
  if (!allocated(claim)) patch["status"]["allocation"] = to_json(allocation);
  return patch;
}

// The next step in taking these pods out of the claim, or null after the last. With `clear`, a claim that
// is left with no consumer loses its allocation, and then its finalizer.
inline Json release(const Json& claim, std::span<const std::string> uids, bool clear) {
  if (!allocated(claim)) return clear && is_protected(claim) ? set_protection(claim, false) : Json();
  Json::Array others = consumers(claim);
  const size_t removed = std::erase_if(
      others, [&](const Json& one) { return std::ranges::contains(uids, one["uid"].as_string()); });
  Json patch;
  if (clear && others.empty()) {
    patch["status"] = Json::Object{{"allocation", nullptr}, {"reservedFor", nullptr}, {"devices", nullptr}};
  } else if (removed > 0) {
    patch["status"]["reservedFor"] = std::move(others);
  }
  return patch;
}

}  // namespace muster::binder::claims
