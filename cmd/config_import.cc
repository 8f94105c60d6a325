#include "cmd/config_import.h"

#include <cmath>
#include <deque>
#include <map>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "config/kube_import.h"
#include "config/messages.h"
#include "config/writer.h"
#include "scheduler/cache/dialect_kai.h"
#include "scheduler/cache/dialect_volcano.h"
#include "scheduler/simulate/tree.h"

namespace muster {
namespace {

struct ImportedQueue {
  QueueSpec spec;
  Field name;
  Field parent;
  std::string place;  // FILE:LINE.
};

// What the config's reader has against `queue`, if anything.
std::optional<std::string> objection_to(const QueueSpec& queue) {
  const absl::Status status = parse_config(queue_document(queue), "queue", {}).status();
  if (status.ok()) return std::nullopt;
  const std::vector<std::string> place_path_problem =
      absl::StrSplit(status.message(), absl::MaxSplits(": ", 2));
  return place_path_problem.back();
}

void note_others(const Field& map, std::initializer_list<std::string_view> carried) {
  for (const Field& entry : map.entries()) {
    if (std::ranges::contains(carried, entry.key())) continue;
    const std::string hint = suggestion(entry.key(), carried);
    note_not_carried(entry, "a muster Queue has no such field" + (hint.ends_with('?') ? "; " + hint : ""));
  }
}

// The rest of the metadata, and the status, are the cluster's bookkeeping.
void note_envelope(const Field& object) {
  object.allow_only({"apiVersion", "kind", "metadata", "spec", "status"});
  for (const std::string_view list : {"labels", "annotations"}) {
    for (const Field& entry : object["metadata"][list].entries()) {
      if (entry.key() == "kubectl.kubernetes.io/last-applied-configuration") continue;
      note_not_carried(entry, absl::StrCat("muster reads no ", list, " on a Queue"));
    }
  }
}

void import_kai_share(const Field& share, const Name& resource, double unit, QueueSpec& queue) {
  note_others(share, {"quota", "limit", "overQuotaWeight"});
  for (const Field& amount : {share["quota"], share["limit"]}) {
    const double value = amount.number().value_or(0);
    if (value < 0 && value != -1) amount.fail_expecting("0 or more, or -1 for unlimited");
    if (value * unit != std::floor(value * unit)) amount.note("changed: rounded down to a whole amount");
  }
  if (!share["limit"].is_set()) {
    share["limit"].note("kept: to KAI a missing limit is 0, so the queue may use none of this resource");
  }
  const Field weight = share["overQuotaWeight"];
  if (weight.number().value_or(0) < 0) weight.fail_expecting("0 or more");
  if (weight.number().value_or(queue.weight) != queue.weight) {
    note_not_carried(weight, absl::StrCat("a queue has one weight for all resources, here ", queue.weight));
  }
  if (queue.quota[resource] != kUncountable) return;
  constexpr int64_t kPeta = 1'000'000'000'000'000;
  const bool limited = queue.limit.lists(resource) && queue.limit[resource] != kUncountable;
  const int64_t beyond_any_cluster = resource == kCpu || resource == kMemory ? 1000 * kPeta : kPeta;
  queue.quota.set(resource, limited ? queue.limit[resource] : beyond_any_cluster);
  share["quota"].note(absl::StrCat("changed: a quota cannot be unlimited, so it is ",
                                   limited ? "the limit" : "more than any cluster has"));
}

ImportedQueue import_kai_queue(const cache::kai::Queue& wire, const Field& object) {
  QueueSpec queue = cache::kai::queue_spec(wire);
  const Field spec = object["spec"];
  note_others(spec, {"parentQueue", "resources", "priority", "preemptMinRuntime", "reclaimMinRuntime"});
  const Field resources = spec["resources"];
  note_others(resources, {"gpu", "cpu", "memory"});
  import_kai_share(resources["gpu"], kGpuResources.front(), 1, queue);
  import_kai_share(resources["cpu"], kCpu, 1, queue);
  import_kai_share(resources["memory"], kMemory, 1e6, queue);
  for (const Field& runtime : {spec["preemptMinRuntime"], spec["reclaimMinRuntime"]}) {
    const std::optional<absl::Duration> given = runtime.text() == "" ? std::nullopt : runtime.duration();
    if (!queue.min_runtime || given == queue.min_runtime) continue;
    runtime.note(absl::StrCat("changed: one minRuntime holds against both preemption and reclaim, here ",
                              absl::FormatDuration(*queue.min_runtime)));
  }
  return {std::move(queue), object["metadata"]["name"], spec["parentQueue"]};
}

void note_volcano_amounts(const Field& amounts) {
  for (const Field& entry : amounts.entries()) {
    const Name resource(entry.key());
    const Quantity quantity = Quantity::parse(entry.text().value_or("0")).value_or(Quantity());
    const int64_t amount = amount_of(resource, quantity);
    if (const auto objection = objection_to({.name = Name("any"), .limit = {{resource, amount}}})) {
      note_not_carried(entry, *objection);
    } else if (Quantity::parse(format_amount(resource, amount)) != quantity) {
      entry.note(absl::StrCat("changed: rounded up to ", format_amount(resource, amount)));
    }
  }
}

ImportedQueue import_volcano_queue(const cache::volcano::Queue& wire, const Field& object) {
  QueueSpec queue = cache::volcano::queue_spec(wire);
  const Field spec = object["spec"];
  note_others(spec, {"parent", "deserved", "guarantee", "capability", "weight", "priority", "reclaimable",
                     "affinity"});
  note_others(spec["guarantee"], {"resource"});
  const Field guarantee = spec["guarantee"]["resource"];
  for (const Field& amounts : {spec["deserved"], guarantee, spec["capability"]})
    note_volcano_amounts(amounts);
  if (!guarantee.entries().empty()) {
    guarantee.note("changed: the quota is the larger of this and spec.deserved, and is lent while idle");
  }
  if (wire.spec.weight < 0) spec["weight"].fail_expecting("1 or more");
  for (const Field& affinity : spec["affinity"].entries()) {
    note_not_carried(affinity, "muster has no node groups; give the pods a node selector");
  }
  // The daemon, too, holds back such a queue's pods, which would otherwise run anywhere.
  if (!wire.spec.affinity.within.required.empty() || !wire.spec.affinity.outside.required.empty()) {
    spec["affinity"].note("changed: the affinity is required, so the queue has `paused: true`");
    queue.paused = true;
    queue.fault.clear();
  }
  return {std::move(queue), object["metadata"]["name"], spec["parent"]};
}

Resources nameable_amounts(const Resources& amounts) {
  Resources kept;
  for (const auto& [resource, amount] : amounts) {
    if (!objection_to({.name = Name("any"), .limit = {{resource, amount}}})) kept.set(resource, amount);
  }
  return kept;
}

class Importer {
 public:
  explicit Importer(const ConfigContext& context) : context_(context) {}

  absl::Status read(const ConfigDocument& document) {
    YamlFile& file = files_.emplace_back(std::vector{document.root}, document.file_name);
    const Field object = file.documents().front();
    const std::string_view kind = object["kind"].required().text().value_or("");
    const std::string_view version = object["apiVersion"].required().text().value_or("");
    const std::string_view group = version.substr(0, version.find('/'));
    // A slip in a kind's case must not pass for an object that is not to be imported.
    for (const std::string_view known : {"KubeSchedulerConfiguration", "Queue"}) {
      if (absl::EqualsIgnoreCase(kind, known)) object["kind"].one_of("kind", std::span(&known, 1));
    }
    if (!file.status().ok()) return file.status();
    absl::Status status;
    if (kind == "KubeSchedulerConfiguration") {
      status = read_scheduler(document, object);
    } else if (kind == "Queue" && group == cache::kai::kQueue.group()) {
      status = read_foreign_queue(document, object, import_kai_queue);
    } else if (kind == "Queue" && group == cache::volcano::kQueue.group()) {
      if (object["metadata"]["name"].text() == cache::volcano::kRootQueue) {
        note_not_carried(object, "Volcano's queue \"root\" stands for the whole cluster, and needs no Queue");
      } else {
        status = read_foreign_queue(document, object, import_volcano_queue);
      }
    } else {
      note_not_carried(object["kind"],
                       absl::StrCat(in_quotes(kind), " of ", in_quotes(version),
                                    " is no KubeSchedulerConfiguration, nor a Queue of KAI or Volcano"));
    }
    return status.ok() ? file.status() : status;
  }

  Import finish(const std::set<std::string>& other_queues) && {
    for (ImportedQueue& queue : queues_) {
      const std::string parent = queue.spec.parent.str();
      if (!parent.empty() && !positions_.contains(parent) && !other_queues.contains(parent)) {
        note_not_carried(queue.parent, absl::StrCat("there is no queue ", in_quotes(parent),
                                                    ", so this one stands at the top; import them together"));
        queue.spec.parent = Name();
      }
      result_.documents.push_back(queue_document(queue.spec));
    }
    for (const YamlFile& file : files_) result_.notes.append_range(file.notices());
    return std::move(result_);
  }

 private:
  absl::Status read_scheduler(const ConfigDocument& document, const Field& object) {
    if (!result_.documents.empty()) {
      object["kind"].fail("this is a second KubeSchedulerConfiguration; import one at a time");
      return absl::OkStatus();
    }
    absl::StatusOr<ImportedDocument> imported = import_kube_scheduler(document, context_);
    if (!imported.ok()) return imported.status();
    result_.documents.push_back(std::move(imported->text));
    result_.notes = std::move(imported->notes);
    return absl::OkStatus();
  }

  template <class Wire>
  absl::Status read_foreign_queue(const ConfigDocument& document, const Field& object,
                                  ImportedQueue (*convert)(const Wire&, const Field&)) {
    note_envelope(object);
    if (object["metadata"]["name"].required().text() == "")
      object["metadata"]["name"].fail("must not be empty");
    Wire wire;
    if (absl::Status status = simulate::read_tree_into(document.file_name, document.root, wire);
        !status.ok()) {
      return status;
    }
    ImportedQueue queue = convert(wire, object);
    if (!queue.spec.fault.empty()) object.fail(queue.spec.fault);
    queue.spec.quota = nameable_amounts(queue.spec.quota);
    queue.spec.limit = nameable_amounts(queue.spec.limit);
    queue.place = absl::StrCat(document.file_name, ":", queue.name.line());
    add(std::move(queue));
    return absl::OkStatus();
  }

  void add(ImportedQueue queue) {
    if (const auto objection = objection_to({.name = queue.spec.name})) {
      return note_not_carried(queue.name, absl::StrCat("the whole queue, since ", *objection));
    }
    const auto [position, is_new] = positions_.emplace(queue.spec.name.str(), queues_.size());
    if (is_new) return queues_.push_back(std::move(queue));
    if (const ImportedQueue& first = queues_[position->second]; first.spec != queue.spec) {
      queue.name.fail(absl::StrCat("a different queue named ", in_quotes(position->first), " is at ",
                                   first.place, "; rename one, or leave it out"));
    }
  }

  const ConfigContext& context_;
  std::deque<YamlFile> files_;  // One for each object.
  std::vector<ImportedQueue> queues_;
  std::map<std::string, size_t> positions_;  // In queues_, by name.
  Import result_;
};

}  // namespace

absl::StatusOr<Import> import_objects(std::span<const ConfigDocument> objects,
                                      const std::set<std::string>& other_queues,
                                      const ConfigContext& context) {
  Importer importer(context);
  for (const ConfigDocument& object : objects) {
    if (absl::Status status = importer.read(object); !status.ok()) return status;
  }
  return std::move(importer).finish(other_queues);
}

}  // namespace muster
