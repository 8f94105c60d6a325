// A field is saved only if a decoder asks for it. The few of those that hold free text are then cut down.
#include "scheduler/simulate/snapshot.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <set>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>

#include "framework/storage_objects.h"
#include "scheduler/cache/informers.h"
#include "scheduler/cache/wire_pod_sharing.h"
#include "scheduler/simulate/admission.h"
#include "scheduler/simulate/recorder.h"

namespace muster::simulate {
namespace {

using kube::Json;

constexpr int kSnapshotPageSize = 500;
constexpr absl::Duration kSnapshotPageTimeout = absl::Seconds(65);  // The server gives up at 60 s.
constexpr int kMaxThrottledTries = 5;
constexpr std::string_view kTlsSettings = "tlsConfig";  // They may hold a private key.

// Beside these, all under `muster.scheduler/` are kept.
constexpr auto kSchedulingAnnotations = std::to_array<std::string_view>({
    "alpha.jobset.sigs.k8s.io/exclusive-topology",
    "alpha.jobset.sigs.k8s.io/node-selector",
    "batch.kubernetes.io/job-completion-index",
    "gang.scheduling.koordinator.sh/groups",
    "gang.scheduling.koordinator.sh/min-available",
    "gang.scheduling.koordinator.sh/name",
    "gang.scheduling.koordinator.sh/total-number",
    "gas-allocate-single-numa",
    "gas-allocate-xelink",
    "gas-allow",
    "gas-container-cards",
    "gas-container-tiles",
    "gas-deny",
    "gas-same-gpu",
    "gpu-fraction",
    "gpu-fraction-container-name",
    "gpu-fraction-num-devices",
    "gpu-memory",
    "kai.scheduler/batch-min-member",
    "kai.scheduler/segment-topology-required-placement",
    "kai.scheduler/skip-podgrouper",
    "kai.scheduler/topology-preferred-placement",
    "kai.scheduler/topology-required-placement",
    "kubernetes.io/config.mirror",
    "kueue.x-k8s.io/pod-group-fast-admission",
    "kueue.x-k8s.io/pod-group-name",
    "kueue.x-k8s.io/pod-group-total-count",
    "kueue.x-k8s.io/podset-preferred-topology",
    "kueue.x-k8s.io/podset-required-topology",
    "kueue.x-k8s.io/podset-slice-required-topology",
    "kueue.x-k8s.io/workload",
    "leaderworkerset.sigs.k8s.io/exclusive-topology",
    "leaderworkerset.sigs.k8s.io/size",
    "pod-group-name",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-min-member",
    "scheduling.volcano.sh/group-name",
    "scheduling.volcano.sh/queue-name",
    "storage.alpha.kubernetes.io/migrated-plugins",
    "volcano.sh/network-topology-mode",
    "volcano.sh/preemptable",
    "volcano.sh/queue-name",
    "volcano.sh/task-spec",
    "volume.beta.kubernetes.io/storage-class",
    kBindCompletedAnnotation,
    kBoundByControllerAnnotation,
    kSelectedNodeAnnotation,
});

// The device reference is kept whole. Of another entry of its name, which may override it, only the name is.
Json device_variable(const Json& variable) {
  Json kept = Json::Object{{"name", wire::kDeviceVariable}};
  if (variable["valueFrom"]["fieldRef"]["fieldPath"].as_string() == wire::kDeviceFieldPath)
    kept["valueFrom"]["fieldRef"]["fieldPath"] = wire::kDeviceFieldPath;
  return kept;
}

// Two variables tell a training job's size. Each is replaced by a value that tells only that.
Json scheduling_variables(const Json& env) {
  Json::Array kept;
  for (const Json& variable : env.items()) {
    const std::string& name = variable["name"].as_string();
    if (name == wire::kDeviceVariable) kept.push_back(device_variable(variable));
    const std::string& value = variable["value"].as_string();
    std::string size;
    if (name == "PET_NNODES") {
      int32_t least = 0;
      size = absl::StrCat(absl::SimpleAtoi(value.substr(0, value.find(':')), &least) ? least : 0);
    } else if (name == "TF_CONFIG") {
      const Json config = Json::parse(value).value_or(nullptr);
      size_t hosts = 0;
      for (const auto& [type, addresses] : config["cluster"].members()) hosts += addresses.items().size();
      size = Json(Json::Object{{"cluster", Json::Object{{"hosts", Json::Array(hosts, Json(0))}}}}).dump();
    } else {
      continue;
    }
    kept.emplace_back(Json::Object{{"name", name}, {"value", value.empty() ? "" : size}});
  }
  return kept;
}

// The keys of these maps are users' own, and mean nothing here.
bool is_map_of_names(std::string_view field) {
  return field == "labels" || field == "matchLabels" || field == "nodeSelector" || field == "selector" ||
         field == "attributes";
}

// `field` is the name under which `value`, or the list that holds it, stands.
Json without_free_text(const Json& value, std::string_view field) {
  if (is_map_of_names(field)) return value;
  if (std::holds_alternative<Json::Array>(value.value())) {
    if (field == "env") return scheduling_variables(value);
    Json::Array items;
    for (const Json& item : value.items()) items.push_back(without_free_text(item, field));
    return items;
  }
  if (value.members().empty()) return value;
  Json::Object members;
  for (const auto& [key, member] : value.members()) {
    const bool dropped = (field == "annotations" && !is_scheduling_annotation(key)) ||
                         (field == "conditions" && key == "message") ||
                         (field == "opaque" && key == "parameters") || key == kTlsSettings;
    if (!dropped) members.emplace(key, without_free_text(member, key));
  }
  return members;
}

// A config reads each scalar as text, so `1.10` has to stay as it is written.
Json json_as_written(const YamlNode& node) {
  Json json;
  if (node.type == YamlNode::Type::kMap) {
    json = Json::Object();
    for (const YamlEntry& entry : node.entries) {
      if (entry.key != kTlsSettings) json[entry.key] = json_as_written(*entry.node);
    }
  } else if (node.type == YamlNode::Type::kList) {
    json = Json::Array();
    for (const YamlEntry& entry : node.entries) json.push_back(json_as_written(*entry.node));
  } else if (node.type == YamlNode::Type::kScalar) {
    json = node.text;
  }
  return json;
}

// Of a config's metadata only the name has an effect, and no connection is made in a simulation.
Json saved_document(const ConfigDocument& document) {
  Json::Object members = json_as_written(*document.root.node).members();
  for (const char* field : {"metadata", "status", "clientConnection"}) members.erase(field);
  const std::string_view name = text_of(member(document.root, "metadata"), "name");
  if (!name.empty()) members["metadata"]["name"] = name;
  return members;
}

struct OwnObject {
  kube::ObjectMeta metadata;
  Json spec;

  void fields(auto& f) {
    f("metadata", 0, metadata);
    f("spec", 0, spec);
  }
};

// What simulate's admission needs for the pods that are added to a snapshot.
template <class Class>
struct ClassObject {
  kube::ObjectMeta metadata;
  Class terms;

  void fields(auto& f) {
    f("metadata", 0, metadata);
    f.inlined(0, terms);
  }
};

struct SavedCollection {
  bool optional = true;
  std::vector<std::function<absl::Status(const kube::Source&)>> readers;
};

// By path.
std::map<std::string, SavedCollection> saved_collections() {
  static const std::function<void(Change)> kIgnore = [](const Change&) {};
  std::map<std::string, SavedCollection> collections;
  for (const cache::Kinds kinds = watched_kinds(true); const auto& [collection, make_listener] : kinds.all) {
    SavedCollection& saved = collections[collection.path];
    saved.optional &= collection.optional;
    const std::shared_ptr<kube::Reflector::Listener> listener = make_listener(kIgnore, [] {});
    saved.readers.emplace_back([listener](const kube::Source& object) {
      listener->upsert(object);
      return absl::OkStatus();
    });
  }
  const auto also = [&]<class Wire>(const std::string& path, const Wire&) {
    collections[path].readers.emplace_back(
        [](const kube::Source& object) { return kube::decode<Wire>(object).status(); });
  };
  also("/apis/scheduling.k8s.io/v1/priorityclasses", ClassObject<Admission::PriorityClass>());
  also("/apis/node.k8s.io/v1/runtimeclasses", ClassObject<Admission::RuntimeClass>());
  for (const char* plural : {"queues", "schedulingshards", "schedulerconfigs"})
    also(absl::StrCat("/apis/muster.scheduler/v1/", plural), OwnObject());
  return collections;
}

struct PageHead {
  struct Metadata {
    std::string resource_version;
    std::string next;

    void fields(auto& f) {
      f("resourceVersion", 0, resource_version);
      f("continue", 0, next);
    }
  };

  std::string api_version;
  std::string kind;
  Metadata metadata;

  void fields(auto& f) {
    f("apiVersion", 0, api_version);
    f("kind", 0, kind);
    f("metadata", 0, metadata);
  }
};

class SnapshotTaker {
 public:
  SnapshotTaker(const SendRequest& send, const std::function<void(size_t)>& on_progress)
      : send_(send), on_progress_(on_progress) {}

  absl::StatusOr<Snapshot> take(std::span<const ConfigDocument> config, absl::Time now) && {
    Json states;
    std::set<std::string> forbidden;
    for (const auto& [path, collection] : saved_collections()) {
      const absl::StatusOr<std::string_view> state = save(path, collection);
      if (!state.ok()) return state.status();
      states[path] = *state;
      if (*state == kKindForbidden) forbidden.insert(kube::resource_name(path));
    }
    if (!forbidden.empty()) {
      snapshot_.notices.push_back(
          absl::StrCat("you may not list ", absl::StrJoin(forbidden, ", "),
                       "; simulate will do without, as a scheduler with your rights would"));
    }
    Json::Array documents;
    for (const ConfigDocument& document : config) documents.push_back(saved_document(document));
    snapshot_.text.insert(
        0, absl::StrCat(R"({"apiVersion":")", kSnapshotVersion, R"(","kind":")", kSnapshotKind,
                        R"(","takenAt":")", kube::format_time(now), "\",\n\"collections\":", states.dump(),
                        ",\n\"config\":", Json(std::move(documents)).dump(), ",\n\"items\":["));
    snapshot_.text += "\n]}\n";
    return std::move(snapshot_);
  }

 private:
  absl::StatusOr<kube::Response> get(const std::string& path) const {
    for (int tries = 1;; ++tries) {
      absl::StatusOr<kube::Response> response = send_({.path = path, .timeout = kSnapshotPageTimeout});
      if (!response.ok() || response->status != 429 || tries == kMaxThrottledTries) return response;
      absl::SleepFor(std::min(response->retry_after.value_or(absl::Seconds(1)), absl::Seconds(10)));
    }
  }

  // The server answers 403 before it looks whether the kind exists.
  bool is_served(std::string_view path) const {
    const size_t slash = path.rfind('/');
    const absl::StatusOr<kube::Response> response = get(std::string(path.substr(0, slash)));
    if (!response.ok() || !response->ok()) return !response.ok() || response->status != 404;
    const Json discovery = Json::parse(response->body).value_or(nullptr);
    return std::ranges::any_of(discovery["resources"].items(), [&](const Json& resource) {
      return resource["name"].as_string() == path.substr(slash + 1);
    });
  }

  // Returns the collection's state.
  absl::StatusOr<std::string_view> save(const std::string& path, const SavedCollection& collection) {
    const auto failure = [&](std::string_view why) {
      return absl::StrCat("cannot list ", kube::resource_name(path), ": ", why);
    };
    std::string next;
    do {
      const absl::StatusOr<kube::Response> response = get(absl::StrCat(
          path, "?limit=", kSnapshotPageSize, next.empty() ? "" : "&continue=", kube::url_escape(next)));
      if (const int status = response.ok() ? response->status : 0; status != 200) {
        const bool dispensable = collection.optional && next.empty();
        if (dispensable && status == 404) return kKindAbsent;
        if (dispensable && status == 403) return is_served(path) ? kKindForbidden : kKindAbsent;
        if (!dispensable || status < 500) return absl::UnavailableError(failure(kube::describe(response)));
        // As when a kind's conversion webhook is down. The scheduler would start without it too.
        snapshot_.notices.push_back(failure(kube::describe(response)) + "; simulate will do without");
        return kKindFailed;
      }
      const absl::Status read =
          kube::parse_body(response->content_type, response->body,
                           [&](const auto& page) { return save_page(page, collection, next); });
      if (!read.ok()) return absl::DataLossError(failure(read.message()));
      on_progress_(snapshot_.objects);
    } while (!next.empty());
    return kKindListed;
  }

  absl::Status save_page(const kube::Source& page, const SavedCollection& collection, std::string& next) {
    const absl::StatusOr<PageHead> head = kube::decode<PageHead>(page);
    if (!head.ok()) return head.status();
    if (head->metadata.resource_version.empty()) return absl::DataLossError("the reply is no list");
    next = head->metadata.next;
    return page.field("items", 0, [&](const kube::Source& items) {
      return items.elements([&](const kube::Source& object) {
        save_item(object, collection, *head);
        return absl::OkStatus();
      });
    });
  }

  void save_item(const kube::Source& object, const SavedCollection& collection, const PageHead& head) {
    Json read;
    bool failed = false;
    for (const auto& reader : collection.readers)
      Recorder::record(object, read, failed, reader).IgnoreError();
    Json item = without_free_text(read, "");
    item["apiVersion"] = head.api_version;
    item["kind"] = absl::StripSuffix(head.kind, "List");
    if (failed) item[kUnreadableField] = true;
    absl::StrAppend(&snapshot_.text, snapshot_.objects++ == 0 ? "\n" : ",\n", item.dump());
  }

  const SendRequest& send_;
  const std::function<void(size_t)>& on_progress_;
  Snapshot snapshot_;
};

}  // namespace

bool is_scheduling_annotation(std::string_view key) {
  // In any letter case, since a pod with such a misspelling waits.
  return absl::StartsWithIgnoreCase(key, "muster.scheduler/") ||
         std::ranges::contains(kSchedulingAnnotations, key);
}

absl::StatusOr<Snapshot> take_snapshot(const SendRequest& send, std::span<const ConfigDocument> config,
                                       absl::Time now, const std::function<void(size_t)>& on_progress) {
  return SnapshotTaker(send, on_progress).take(config, now);
}

}  // namespace muster::simulate
