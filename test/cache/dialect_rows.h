// Pods and objects in other projects' words, and what muster makes of them together.
#pragma once

#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <catch2/catch_test_macros.hpp>

#include "framework/cluster.h"
#include "scheduler/cache/decode.h"
#include "scheduler/cache/dialects.h"
#include "scheduler/cache/informers.h"
#include "scheduler/kube/json.h"
#include "test/launcher/client.h"

namespace muster::dialect_rows {

using kube::Json;

// From the inside of a JSON object, written with single quotes.
inline Json fields(std::string text) {
  std::ranges::replace(text, '\'', '"');
  return launcher::parse_json("{" + text + "}");
}

struct MemberSketch {
  std::string labels;
  std::string annotations;
  std::string owner;  // `apiVersion kind`. It is named x, and its UID is u.
  std::string spec;
  std::string phase;
  bool controller = true;
};

// It is named x, and its UID is u.
struct ObjectSketch {
  std::string path;  // The end of its collection's path.
  std::string spec;
  std::string metadata;
  std::string status;
};

inline PodInfo member(const MemberSketch& sketch, const std::string& uid = "p") {
  Json pod = Json::Object{{"spec", fields(sketch.spec)}, {"status", Json::Object{{"phase", sketch.phase}}}};
  Json& metadata = pod["metadata"] = Json::Object{{"namespace", "ml"},
                                                  {"uid", uid},
                                                  {"labels", fields(sketch.labels)},
                                                  {"annotations", fields(sketch.annotations)}};
  if (const size_t space = sketch.owner.find(' '); space != std::string::npos) {
    metadata["ownerReferences"].push_back(Json::Object{{"apiVersion", sketch.owner.substr(0, space)},
                                                       {"kind", sketch.owner.substr(space + 1)},
                                                       {"name", "x"},
                                                       {"uid", "u"},
                                                       {"controller", sketch.controller}});
  }
  return decode_pod(kube::decode_json<wire::Pod>(pod.dump()).value());
}

// What the informer of the object's kind makes of it.
inline DeclarationChange declare(const ObjectSketch& sketch) {
  Json object = Json::Object{{"spec", fields(sketch.spec)}, {"status", fields(sketch.status)}};
  object["metadata"] = fields("'name':'x','uid':'u','namespace':'ml'" + sketch.metadata);
  DeclarationChange result;
  const std::function<void(Change)> keep = [&](Change change) {
    result = std::get<DeclarationChange>(change);
  };
  for (const cache::Kinds kinds = watched_kinds(false); const auto& [collection, make_listener] : kinds.all) {
    if (!collection.path.ends_with(sketch.path)) continue;
    const auto upsert = [&](const kube::Source& source) {
      make_listener(keep, [] {})->upsert(source);
      return absl::OkStatus();
    };
    REQUIRE(kube::parse_body(kube::kJson, object.dump(), upsert).ok());
  }
  REQUIRE_FALSE(result.objects.empty());
  return result;
}

inline std::string summary(const PodInfo& pod) {
  if (!pod.invalid.empty()) return "invalid: " + pod.invalid;
  if (!pod.undeclared.empty()) return "waits: " + pod.undeclared;
  std::string text = pod.gang_name.empty() ? "alone" : absl::StrCat(pod.gang_name, " ", pod.min_members);
  const auto add = [&](const char* what, const Name& value) {
    if (!value.empty()) absl::StrAppend(&text, " ", what, value);
  };
  add("run=", pod.gang_run);
  for (const auto& [role, members] : pod.role_minimums) absl::StrAppend(&text, " ", role, ":", members);
  if (!pod.role_minimums.empty()) add("role=", pod.role);
  add("within=", pod.topology.required);
  add("near=", pod.topology.preferred);
  add(pod.queue_is_default ? "default=" : "queue=", pod.queue_name);
  return pod.preemptible ? text : text + " protected";
}

struct DialectRow {
  const char* name;
  MemberSketch pod;
  ObjectSketch object;   // Without a path, nothing can be read.
  std::string expected;  // Of a message, only the start.
};

inline void check_rows(const std::vector<DialectRow>& rows) {
  for (const DialectRow& row : rows) {
    INFO(row.name);
    Declarations declarations;
    if (!row.object.path.empty()) declarations.apply(declare(row.object));
    PodInfo pod = member(row.pod);
    if (pod.membership) declarations.resolve(pod);
    const bool is_message = row.expected.contains(": ");
    CHECK(summary(pod).substr(0, is_message ? row.expected.size() : std::string::npos) == row.expected);
  }
}

const std::string kAllMembers = "'muster.scheduler/min-members':'all'";
const std::string kThreeMembers = "'muster.scheduler/min-members':'3'";
const std::string kOwnGang = "'muster.scheduler/gang':'g'";
const std::string kCoscheduled = "'scheduling.x-k8s.io/pod-group':'x'";
const std::string kCoschedulingGroups = "x-k8s.io/v1alpha1/podgroups";

inline std::string variable(std::string_view name, std::string_view value) {
  return absl::StrCat("'containers':[{'env':[{'name':'", name, "','value':'", value, "'}]}]");
}

}  // namespace muster::dialect_rows
