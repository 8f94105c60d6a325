#include "scheduler/controllers/extender_protocol.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "config/messages.h"

namespace muster::extender {
namespace {

using kube::Json;

const Json& member(const Json& object, std::string_view key) {
  for (const auto& [name, value] : object.members()) {
    if (absl::EqualsIgnoreCase(name, key)) return value;
  }
  return object[key];
}

// Go takes null for any type.
template <class Type>
bool may_be(const Json& value) {
  return value.is_null() || std::holds_alternative<Type>(value.value());
}

absl::Status malformed() { return absl::DataLossError("its reply is not of the form that the protocol has"); }

template <class Root>
absl::StatusOr<Json> body_of(const Result& result) {
  if (!result.ok()) return absl::UnavailableError(kube::describe(result));
  if (result->status != 200)
    return absl::UnavailableError(
        absl::StrCat("HTTP ", result->status, ": ", printable(kube::refusal(*result).message)));
  absl::StatusOr<Json> body = Json::parse(result->body);
  if (!body.ok()) return absl::DataLossError("its reply is not JSON");
  const Json& error = member(*body, "Error");
  if (!may_be<Root>(*body) || !may_be<std::string>(error)) return malformed();
  if (!error.as_string().empty()) return absl::AbortedError(printable(error.as_string()));
  return body;
}

}  // namespace

Json as_cached(const Json& object) {
  Json::Object members = object.members();
  Json::Object metadata = object["metadata"].members();
  metadata.erase("managedFields");
  members["metadata"] = std::move(metadata);
  members.erase("kind");
  members.erase("apiVersion");
  return members;
}

std::string node_arguments(const Json& pod, std::span<const Name> nodes, const NodeTexts* objects) {
  std::string list;
  for (const Name& node : nodes) {
    if (!list.empty()) list += ',';
    list += objects != nullptr ? objects->at(node) : Json(node.text()).dump();
  }
  return objects != nullptr
             ? absl::StrCat(R"({"Pod":)", pod.dump(), R"(,"Nodes":{"metadata":{},"items":[)", list,
                            R"(]},"NodeNames":null})")
             : absl::StrCat(R"({"Pod":)", pod.dump(), R"(,"Nodes":null,"NodeNames":[)", list, "]}");
}

std::string preempt_arguments(const Json& pod, const Name& node, std::span<const Json> victims,
                              bool caches_nodes) {
  Json arguments =
      Json::Object{{"Pod", pod}, {"NodeNameToVictims", nullptr}, {"NodeNameToMetaVictims", nullptr}};
  Json& entry = arguments[caches_nodes ? "NodeNameToMetaVictims" : "NodeNameToVictims"][node.text()];
  entry = Json::Object{{"Pods", Json::Array()}, {"NumPDBViolations", 0}};
  for (const Json& victim : victims)
    entry["Pods"].push_back(caches_nodes ? Json::Object{{"UID", victim["metadata"]["uid"]}} : victim);
  return arguments.dump();
}

std::string bind_arguments(const Placement& placement) {
  return Json(Json::Object{{"PodName", placement.pod.name},
                           {"PodNamespace", placement.pod.ns.text()},
                           {"PodUID", placement.pod.uid},
                           {"Node", placement.node.text()}})
      .dump();
}

absl::StatusOr<Filtered> read_filtered(const Result& result, bool caches_nodes) {
  const absl::StatusOr<Json> body = body_of<Json::Object>(result);
  if (!body.ok()) return body.status();
  const Json& names = member(*body, "NodeNames");
  const Json& nodes = member(*body, "Nodes");
  if (!may_be<Json::Array>(names) || !may_be<Json::Object>(nodes)) return malformed();
  Filtered filtered;
  if (caches_nodes && !names.is_null()) {
    for (const Json& name : names.items()) filtered.kept.emplace(name.as_string());
  } else {
    for (const Json& node : member(nodes, "items").items())
      filtered.kept.emplace(member(member(node, "metadata"), "name").as_string());
  }
  for (const bool unresolvable : {false, true}) {
    const Json& failed = member(*body, unresolvable ? "FailedAndUnresolvableNodes" : "FailedNodes");
    if (!may_be<Json::Object>(failed)) return malformed();
    for (const auto& [node, reason] : failed.members())
      filtered.failures[Name(node)] = {printable(reason.as_string()), unresolvable};
  }
  return filtered;
}

absl::StatusOr<absl::flat_hash_map<Name, int64_t>> read_scores(const Result& result) {
  const absl::StatusOr<Json> body = body_of<Json::Array>(result);
  if (!body.ok()) return body.status();
  absl::flat_hash_map<Name, int64_t> scores;
  for (const Json& entry : body->items()) {
    if (!may_be<Json::Object>(entry) || !may_be<int64_t>(member(entry, "Score"))) return malformed();
    scores[Name(member(entry, "Host").as_string())] = member(entry, "Score").as_int();
  }
  return scores;
}

absl::StatusOr<std::optional<std::vector<std::string>>> read_victims(const Result& result, const Name& node) {
  const absl::StatusOr<Json> body = body_of<Json::Object>(result);
  if (!body.ok()) return body.status();
  const Json& by_node = member(*body, "NodeNameToMetaVictims");
  if (!may_be<Json::Object>(by_node)) return malformed();
  if (by_node[node.text()].is_null()) return std::nullopt;
  std::vector<std::string> uids;
  for (const Json& pod : member(by_node[node.text()], "Pods").items())
    uids.push_back(member(pod, "UID").as_string());
  return uids;
}

absl::Status read_bound(const Result& result) { return body_of<Json::Object>(result).status(); }

}  // namespace muster::extender
