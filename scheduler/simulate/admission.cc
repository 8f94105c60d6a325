#include "scheduler/simulate/admission.h"

#include <algorithm>
#include <ranges>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "config/messages.h"
#include "scheduler/cache/budget_kinds.h"

namespace muster::simulate {
namespace {

// The parts of a pod that the cache skips, because the API server has folded them into others.
struct UnfoldedPod {
  struct Limits {
    wire::ResourceList limits;

    void fields(auto& f) { f("limits", 0, limits); }
  };
  struct Port {
    int32_t container_port = 0;

    void fields(auto& f) { f("containerPort", 0, container_port); }
  };
  struct Container {
    Limits resources;
    std::vector<Port> ports;

    void fields(auto& f) {
      f("resources", 0, resources);
      f("ports", 0, ports);
    }
  };
  struct Spec {
    std::vector<Container> containers;
    std::vector<Container> init_containers;
    Limits resources;
    bool host_network = false;

    void fields(auto& f) {
      f("containers", 0, containers);
      f("initContainers", 0, init_containers);
      f("resources", 0, resources);
      f("hostNetwork", 0, host_network);
    }
  };

  Spec spec;

  void fields(auto& f) { f("spec", 0, spec); }
};

void fold_resources(const UnfoldedPod::Spec& written, wire::PodSpec& spec) {
  wire::ResourceList pod_limits = written.resources.limits;
  const auto fold = [&](const auto& written_containers, std::vector<wire::Container>& containers) {
    for (auto [from, to] : std::views::zip(written_containers, containers)) {
      to.resources.requests.insert(from.resources.limits.begin(), from.resources.limits.end());
      // The pod's own limit stands in only for a request that no container makes.
      for (const auto& [resource, amount] : to.resources.requests) pod_limits.erase(resource);
      for (auto [written_port, port] : std::views::zip(from.ports, to.ports)) {
        if (written.host_network && port.host_port == 0) port.host_port = written_port.container_port;
      }
    }
  };
  fold(written.containers, spec.containers);
  fold(written.init_containers, spec.init_containers);
  spec.resources.requests.merge(pod_limits);
}

void fold_label_keys(const YamlEntry& written, const kube::StringMap& labels, wire::PodAffinityTerm& term) {
  if (!term.label_selector) return;
  for (const auto& [field, op] :
       {std::pair("matchLabelKeys", "In"), std::pair("mismatchLabelKeys", "NotIn")}) {
    for (const YamlEntry& key : entries_of(written, field)) {
      const auto label = labels.find(key.node->text);
      if (label != labels.end())
        term.label_selector->match_expressions.push_back({label->first, op, {label->second}});
    }
  }
}

void fold_label_keys(const YamlEntry& written, const kube::StringMap& labels, wire::PodAffinity& affinity) {
  const auto required = entries_of(written, "requiredDuringSchedulingIgnoredDuringExecution");
  for (auto [from, to] : std::views::zip(required, affinity.required)) fold_label_keys(from, labels, to);
  const auto preferred = entries_of(written, "preferredDuringSchedulingIgnoredDuringExecution");
  for (auto [from, to] : std::views::zip(preferred, affinity.preferred)) {
    fold_label_keys(member(from, "podAffinityTerm"), labels, to.term);
  }
}

}  // namespace

absl::StatusOr<DraftPod> read_draft(std::string_view file_name, const YamlEntry& object) {
  const YamlEntry& written = member(object, "spec");
  DraftPod draft{.has_priority = is_set(member(written, "priority")),
                 .priority_class = std::string(text_of(written, "priorityClassName")),
                 .priority_class_line = member(written, "priorityClassName").line};
  UnfoldedPod unfolded;
  absl::Status status = read_tree_into(file_name, object, draft.pod);
  if (status.ok()) status = read_tree_into(file_name, object, unfolded);
  if (!status.ok()) return status;
  wire::PodSpec& spec = draft.pod.spec;
  if (spec.containers.empty())
    return located_error(file_name, object.line, "spec.containers", "a pod needs at least one");
  if (spec.scheduler_name.empty()) spec.scheduler_name = "default-scheduler";
  fold_resources(unfolded.spec, spec);

  draft.admitted = !draft.pod.metadata.uid.empty();
  if (draft.admitted) return draft;
  const YamlEntry& affinity = member(written, "affinity");
  fold_label_keys(member(affinity, "podAffinity"), draft.pod.metadata.labels, spec.affinity.pod);
  fold_label_keys(member(affinity, "podAntiAffinity"), draft.pod.metadata.labels, spec.affinity.pod_anti);
  for (const char* taint : {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}) {
    spec.tolerations.push_back({.key = taint, .op = "Exists", .effect = "NoExecute"});
  }
  return draft;
}

absl::Status Admission::add_priority_class(std::string_view file_name, const YamlEntry& object) {
  PriorityClass read;
  if (absl::Status status = read_tree_into(file_name, object, read); !status.ok()) return status;
  if (read.global_default && (!default_priority_ || read.value < default_priority_->value))
    default_priority_ = read;
  priority_classes_[std::string(text_of(member(object, "metadata"), "name"))] = read;
  return absl::OkStatus();
}

absl::Status Admission::add_runtime_class(std::string_view file_name, const YamlEntry& object) {
  return read_tree_into(file_name, object,
                        runtime_classes_[std::string(text_of(member(object, "metadata"), "name"))]);
}

absl::Status Admission::admit(std::string_view file_name, DraftPod& draft) const {
  wire::PodSpec& spec = draft.pod.spec;
  std::optional<PriorityClass> priority = default_priority_;
  if (const auto named = priority_classes_.find(draft.priority_class); named != priority_classes_.end()) {
    priority = named->second;
  } else if (!draft.priority_class.empty() && !draft.has_priority) {
    return located_error(file_name, draft.priority_class_line, "spec.priorityClassName",
                         absl::StrCat("the input has no PriorityClass ", in_quotes(draft.priority_class),
                                      "; add it, or set spec.priority"));
  }
  if (priority && (!draft.has_priority || priority_classes_.contains(draft.priority_class))) {
    if (!draft.has_priority) spec.priority = priority->value;
    if (spec.preemption_policy.empty()) spec.preemption_policy = priority->preemption_policy;
  }

  // A pod whose RuntimeClass is missing waits, and says so.
  const auto runtime = runtime_classes_.find(spec.runtime_class_name);
  if (draft.admitted || runtime == runtime_classes_.end()) return absl::OkStatus();
  const RuntimeTerms& terms = runtime->second;
  if (spec.overhead.empty()) spec.overhead = terms.overhead;
  spec.node_selector.insert(terms.node_selector.begin(), terms.node_selector.end());
  spec.tolerations.append_range(terms.tolerations);
  return absl::OkStatus();
}

absl::StatusOr<YamlEntry> with_budget_status(std::string_view file_name, const YamlEntry& budget,
                                             std::span<const PodInfo> pods) {
  wire::Budget written;
  if (absl::Status status = read_tree_into(file_name, budget, written); !status.ok()) return status;
  const BudgetInfo info = cache::decode_budget(written);
  int64_t expected = 0;
  int64_t healthy = 0;
  for (const PodInfo& pod : pods) {
    if (pod.ref.ns != info.ns || !info.selector || !info.selector->matches(pod.labels)) continue;
    ++expected;
    if (!pod.bound_node.empty() && pod.phase == PodInfo::Phase::kLive && !pod.terminating) ++healthy;
  }

  int64_t needed = 0;
  for (const std::string_view field : {"minAvailable", "maxUnavailable"}) {
    const YamlEntry& entry = member(member(budget, "spec"), field);
    if (!is_set(entry)) continue;
    std::string_view text = entry.node->text;
    const bool is_percent = absl::ConsumeSuffix(&text, "%");
    int32_t number = 0;
    if (!absl::SimpleAtoi(text, &number) || number < 0) {
      return located_error(file_name, entry.line, path_to("spec", field),
                           "must be a count or a percentage, such as 2 or 50%");
    }
    const int64_t count = is_percent ? (expected * number + 99) / 100 : number;
    needed = field == "minAvailable" ? count : std::max<int64_t>(expected - count, 0);
  }
  const YamlEntry current =
      with_default(budget, {"status", "observedGeneration"}, absl::StrCat(written.metadata.generation));
  return with_default(current, {"status", "disruptionsAllowed"},
                      absl::StrCat(std::max<int64_t>(healthy - needed, 0)));
}

}  // namespace muster::simulate
