#include "scheduler/simulate/manifests.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "config/messages.h"
#include "scheduler/cache/decode.h"
#include "scheduler/cache/informers.h"
#include "scheduler/simulate/admission.h"
#include "scheduler/simulate/files.h"
#include "scheduler/simulate/snapshot.h"

namespace muster::simulate {
namespace {

constexpr const char* kPodsPath = "/api/v1/pods";
constexpr const char* kNodesPath = "/api/v1/nodes";
constexpr const char* kNamespacesPath = "/api/v1/namespaces";
constexpr const char* kVolumesPath = "/api/v1/persistentvolumes";
constexpr const char* kBudgetsPath = "/apis/policy/v1/poddisruptionbudgets";
constexpr const char* kPriorityClassesPath = "/apis/scheduling.k8s.io/v1/priorityclasses";
constexpr const char* kRuntimeClassesPath = "/apis/node.k8s.io/v1/runtimeclasses";
constexpr std::string_view kOwnGroup = "/apis/muster.scheduler/";
constexpr const char* kNamespaceLabel = "kubernetes.io/metadata.name";

constexpr auto kClusterScoped = std::to_array<std::string_view>(
    {"csidrivers", "csinodes", "deviceclasses", "namespaces", "nodes", "persistentvolumes", "priorityclasses",
     "queues", "resourceslices", "runtimeclasses", "schedulerconfigs", "schedulingshards", "storageclasses",
     "volumeattachments"});
constexpr auto kMakesPods = std::to_array<std::string_view>(
    {"CronJob", "DaemonSet", "Deployment", "Job", "JobSet", "LeaderWorkerSet", "MPIJob", "PyTorchJob",
     "RayCluster", "RayJob", "ReplicaSet", "ReplicationController", "StatefulSet", "TFJob", "TrainJob"});

std::string plural_of(std::string_view kind) {
  std::string plural = absl::AsciiStrToLower(kind);
  if (plural.ends_with('y')) return plural.replace(plural.size() - 1, 1, "ies");
  return plural + (plural.ends_with('s') ? "es" : "s");
}

struct MetadataOnly {
  kube::ObjectMeta metadata;

  void fields(auto& f) { f("metadata", 1, metadata); }
};

struct SnapshotHead {
  std::optional<absl::Time> taken_at;
  kube::StringMap collections;

  void fields(auto& f) {
    f("takenAt", 0, taken_at);
    f("collections", 0, collections);
  }
};

class ManifestReader {
 public:
  ManifestReader() {
    for (const auto& [collection, make_listener] : kinds_.all) read_paths_.insert(collection.path);
  }

  absl::Status read(const std::string& path) {
    const absl::StatusOr<File> file = load_file(path, kMaxManifestBytes);
    if (!file.ok()) return file.status();
    file_names_.push_back(file->name);
    const int64_t before = objects_read_;
    const std::set<std::string> earlier_workloads = workloads_;
    bool holds_snapshot = false;
    absl::Status status = for_each_object(
        *file, [&](const YamlEntry& object) { return add(object); },
        [&](const YamlEntry& snapshot) {
          holds_snapshot = true;
          return add_snapshot_head(snapshot);
        });
    // In a real cluster, a workload with no pods is no oversight.
    if (holds_snapshot) workloads_ = earlier_workloads;
    if (objects_read_ == before) input_.notices.push_back(absl::StrCat(file->name, " holds no objects"));
    return status;
  }

  absl::StatusOr<Input> finish() && {
    input_.start = latest_.value_or(kEpoch) + absl::Microseconds(objects_read_ + 1);
    for (auto step : {&ManifestReader::finish_pods, &ManifestReader::finish_others}) {
      if (absl::Status status = (this->*step)(); !status.ok()) return status;
    }
    add_notices();
    return std::move(input_);
  }

 private:
  struct Object {
    size_t file = 0;
    int line = 0;
    int64_t order = 0;
    YamlEntry tree;  // A pod has a draft instead, which is far smaller.
    std::unique_ptr<DraftPod> draft;
  };

  absl::Status add_snapshot_head(const YamlEntry& snapshot) {
    const std::string& file = file_names_.back();
    SnapshotHead head;
    if (absl::Status status = read_tree_into(file, snapshot, head); !status.ok()) return status;
    if (!head.taken_at) return located_error(file, snapshot.line, "takenAt", "is required");
    latest_ = std::max(*head.taken_at, latest_.value_or(*head.taken_at));
    for (const auto& [path, state] : head.collections) saved_states_[path] = state;
    input_.saved_config.clear();
    for (const YamlEntry& document : entries_of(snapshot, "config"))
      input_.saved_config.push_back({file, document});
    return absl::OkStatus();
  }

  // Whether the daemon would have a list of this kind. It treats an empty one otherwise than none.
  bool is_listed(const kube::Collection& collection) {
    if (!objects_[collection.path].empty()) return true;
    const auto saved = saved_states_.find(collection.path);
    return saved != saved_states_.end() ? saved->second == kKindListed : !collection.often_absent;
  }

  absl::Status add(YamlEntry tree) {
    const std::string& file = file_names_.back();
    ++objects_read_;
    MetadataOnly read;
    if (absl::Status status = read_tree_into(file, tree, read); !status.ok()) return status;
    for (const char* field : {"kind", "apiVersion"}) {
      if (text_of(tree, field).empty()) return located_error(file, tree.line, field, "is required");
    }
    const std::string kind(text_of(tree, "kind"));
    const std::string version(text_of(tree, "apiVersion"));
    const std::string plural = plural_of(kind);
    const std::string path = absl::StrCat(version.contains('/') ? "/apis/" : "/api/", version, "/", plural);
    auto& metadata = read.metadata;
    if (std::ranges::contains(kClusterScoped, plural)) {
      metadata.namespace_name.clear();
    } else if (metadata.namespace_name.empty()) {
      metadata.namespace_name = "default";
      tree = with_default(tree, {"metadata", "namespace"}, metadata.namespace_name);
    }
    const std::string_view prefix = text_of(member(tree, "metadata"), "generateName");
    if (metadata.name.empty() && !prefix.empty()) {
      metadata.name = absl::StrCat(prefix, objects_read_);
      tree = with_default(tree, {"metadata", "name"}, metadata.name);
    }
    note_ownership(kind, metadata);

    if (!read_paths_.contains(path) && !path.starts_with(kOwnGroup)) {
      ++skipped_[absl::StrCat(printable(kind), " (", printable(version), ")")];
      return absl::OkStatus();
    }
    if (metadata.name.empty() && kind != "SchedulerConfig")
      return located_error(file, tree.line, "metadata.name", "is required");
    note_times(tree);
    if (!metadata.namespace_name.empty()) namespaces_.insert(metadata.namespace_name);
    return keep(path, absl::StrCat(metadata.namespace_name, "/", metadata.name), std::move(tree));
  }

  absl::Status keep(const std::string& path, const std::string& key, YamlEntry tree) {
    const std::string& file = file_names_.back();
    const auto [slot, is_new] = objects_[path].try_emplace(key);
    Object& object = slot->second;
    if (!is_new && object.file == file_names_.size() - 1) {
      return located_error(
          file, tree.line, "metadata.name",
          absl::StrCat("duplicate ", printable(text_of(tree, "kind")), " ",
                       in_quotes(key.substr(key.find('/') + 1)), ", first given on line ", object.line));
    }
    replaced_ += is_new ? 0 : 1;
    object = {.file = file_names_.size() - 1, .line = tree.line, .order = objects_read_};
    if (path != kPodsPath) {
      object.tree = std::move(tree);
      return absl::OkStatus();
    }
    absl::StatusOr<DraftPod> draft = read_draft(file, tree);
    if (!draft.ok()) return draft.status();
    object.draft = std::make_unique<DraftPod>(*std::move(draft));
    return absl::OkStatus();
  }

  void note_ownership(const std::string& kind, const kube::ObjectMeta& metadata) {
    const auto key = [&](std::string_view of_kind, std::string_view name) {
      return absl::StrCat(of_kind, " ", metadata.namespace_name, "/", name);
    };
    for (const kube::OwnerReference& owner : metadata.owner_references)
      owner_uids_.emplace(key(owner.kind, owner.name), owner.uid);
    // An old ReplicaSet has no pods either, but its Deployment speaks for it.
    if (std::ranges::contains(kMakesPods, kind) &&
        (kind != "ReplicaSet" || metadata.owner_references.empty())) {
      workloads_.insert(key(kind, metadata.name));
    }
  }

  // The last thing that is known to have happened tells when a dump was taken.
  void note_times(const YamlEntry& tree) {
    const auto note = [&](std::string_view text) {
      absl::Time time;
      if (absl::ParseTime(absl::RFC3339_full, text, &time, nullptr) && time < absl::InfiniteFuture()) {
        latest_ = std::max(time, latest_.value_or(time));
      }
    };
    const YamlEntry& status = member(tree, "status");
    note(text_of(member(tree, "metadata"), "creationTimestamp"));
    note(text_of(status, "startTime"));
    for (const YamlEntry& condition : entries_of(status, "conditions")) {
      for (const char* field : {"lastTransitionTime", "lastHeartbeatTime"}) note(text_of(condition, field));
    }
  }

  absl::Status finish_pods() {
    Admission admission;
    for (const auto& [path, add_class] : {std::pair(kPriorityClassesPath, &Admission::add_priority_class),
                                          std::pair(kRuntimeClassesPath, &Admission::add_runtime_class)}) {
      for (const auto& [key, object] : objects_[path]) {
        if (absl::Status status = (admission.*add_class)(file_names_[object.file], object.tree); !status.ok())
          return status;
      }
    }
    std::set<std::string> uids;
    for (auto& [key, object] : objects_[kPodsPath]) {
      const std::unique_ptr<DraftPod> draft = std::move(object.draft);
      if (absl::Status status = admission.admit(file_names_[object.file], *draft); !status.ok())
        return status;
      kube::ObjectMeta& metadata = draft->pod.metadata;
      const auto owned = owner_uids_.find(absl::StrCat("Pod ", key));
      if (metadata.uid.empty() && owned != owner_uids_.end()) metadata.uid = owned->second;
      // A pod copied from a dump and renamed is another pod.
      if (metadata.uid.empty() || !uids.insert(metadata.uid).second) metadata.uid = absl::StrCat("Pod ", key);
      if (metadata.creation_timestamp == absl::Time()) {
        metadata.creation_timestamp = latest_.value_or(kEpoch) + absl::Microseconds(object.order);
      }
      input_.pods.push_back(decode_pod(draft->pod));
    }
    objects_.erase(kPodsPath);
    return absl::OkStatus();
  }

  absl::StatusOr<YamlEntry> completed(const std::string& path, const std::string& key, const Object& object) {
    const std::string identity = absl::StrCat(text_of(object.tree, "kind"), " ", key);
    const auto owned = owner_uids_.find(identity);
    YamlEntry tree =
        with_default(object.tree, {"metadata", "uid"}, owned != owner_uids_.end() ? owned->second : identity);
    const YamlEntry& status = member(object.tree, "status");
    if (path == kNodesPath && entries_of(status, "allocatable").empty()) {
      for (const YamlEntry& amount : entries_of(status, "capacity")) {
        kube::QuantityText quantity;
        if (const absl::Status read = read_tree_into(file_names_[object.file], amount, quantity);
            !read.ok()) {
          return located_error(file_names_[object.file], amount.line, path_to("status.capacity", amount.key),
                               "must be a quantity of 0 or more, such as 500m or 8Gi");
        }
        tree = with_default(tree, {"status", "allocatable", amount.key}, quantity.text);
      }
    }
    if (path == kNodesPath && text_of(member(member(tree, "status"), "allocatable"), "pods").empty())
      ++podless_nodes_;
    if (path == kNamespacesPath)
      return with_default(tree, {"metadata", "labels", kNamespaceLabel}, key.substr(1));
    if (path == kVolumesPath) return with_default(tree, {"status", "phase"}, "Available");
    // `kubectl create pdb --dry-run` writes a status of zeros that nobody has counted.
    const bool uncounted =
        text_of(status, "expectedPods") == "0" && text_of(member(object.tree, "metadata"), "uid").empty();
    if (path == kBudgetsPath && (uncounted || !is_set(member(status, "disruptionsAllowed")))) {
      YamlNode written = *tree.node;
      std::erase_if(written.entries, [](const YamlEntry& entry) { return entry.key == "status"; });
      tree.node = std::make_shared<YamlNode>(std::move(written));
      return with_budget_status(file_names_[object.file], tree, input_.pods);
    }
    return tree;
  }

  absl::Status finish_others() {
    const std::function<void(Change)> keep_change = [&](Change change) {
      input_.objects.push_back(std::move(change));
    };
    for (const auto& [collection, make_listener] : kinds_.all) {
      const auto& objects = objects_[collection.path];
      if (collection.path == kPodsPath || collection.path.starts_with(kOwnGroup) || !is_listed(collection))
        continue;
      const auto listener = make_listener(keep_change, [] {});
      const auto stage = [&](const kube::Source& source) {
        listener->stage(source);
        return absl::OkStatus();
      };
      listener->begin_list();
      for (const auto& [key, object] : objects) {
        const absl::StatusOr<YamlEntry> tree = completed(collection.path, key, object);
        if (!tree.ok()) return tree.status();
        absl::Status status = read_tree(file_names_[object.file], *tree, stage);
        // The listener has dealt with a cluster's malformed object as it does in the daemon.
        if (!status.ok() && !is_set(member(*tree, kUnreadableField))) return status;
      }
      listener->replace();
    }
    if (!is_listed({.path = kNamespacesPath})) namespaces_.clear();
    for (const std::string& name : namespaces_) {
      if (objects_[kNamespacesPath].contains("/" + name)) continue;
      keep_change(
          Set<NamespaceInfo>{decode_namespace({{.name = name, .labels = {{kNamespaceLabel, name}}}})});
    }
    for (const auto& [path, objects] : objects_) {
      if (!path.starts_with(kOwnGroup)) continue;
      for (const auto& [key, object] : objects)
        input_.config_objects.push_back({file_names_[object.file], object.tree});
    }
    return absl::OkStatus();
  }

  void add_notices() {
    const auto notice = [&](bool applies, const auto&... parts) {
      if (applies) input_.notices.push_back(absl::StrCat(parts...));
    };
    const auto count_first = [](std::string* out, const auto& entry) {
      absl::StrAppend(out, entry.second, " ", entry.first);
    };
    notice(!skipped_.empty(),
           "skipped what scheduling does not read: ", absl::StrJoin(skipped_, ", ", count_first));
    notice(replaced_ > 0, replaced_, " object(s) replaced one of the same name in an earlier file");
    std::set<std::string> unread;
    for (const auto& [path, state] : saved_states_) {
      if (state != kKindListed && state != kKindAbsent && objects_[path].empty())
        unread.insert(printable(path.substr(path.rfind('/') + 1)));
    }
    notice(!unread.empty(), "the snapshot lacks what could not be listed: ", absl::StrJoin(unread, ", "));
    notice(objects_[kNodesPath].empty(), "the input has no nodes");
    notice(podless_nodes_ > 0, podless_nodes_,
           " node(s) take no pod, because status.allocatable gives no number of `pods`");
    std::erase_if(workloads_, [&](const std::string& workload) { return owner_uids_.contains(workload); });
    if (workloads_.empty()) return;
    notice(true, workloads_.size(), " workload(s), such as ", printable(*workloads_.begin()),
           ", own no pod in the input; simulate runs no controllers, so give it the pods");
  }

  const cache::Kinds kinds_ = watched_kinds(true);
  std::set<std::string> read_paths_ = {kPriorityClassesPath};
  std::vector<std::string> file_names_;
  // By collection, and then by `namespace/name`, which is the order in which the API server lists them.
  std::map<std::string, std::map<std::string, Object>> objects_;
  kube::StringMap saved_states_;  // What snapshots say of each collection.
  std::set<std::string> namespaces_;
  std::map<std::string, std::string> owner_uids_;  // These two are by `Kind namespace/name`.
  std::set<std::string> workloads_;
  std::map<std::string, int> skipped_;
  std::optional<absl::Time> latest_;
  int64_t objects_read_ = 0;
  int replaced_ = 0;
  int podless_nodes_ = 0;
  Input input_;
};

}  // namespace

absl::StatusOr<Input> read_manifests(std::span<const std::string> paths) {
  ManifestReader reader;
  for (const std::string& path : paths) {
    if (absl::Status status = reader.read(path); !status.ok()) return status;
  }
  return std::move(reader).finish();
}

}  // namespace muster::simulate
