// The `args` of kube-scheduler's plugins, with its defaults and its validation.

#include <algorithm>
#include <limits>

#include <absl/strings/str_cat.h>

#include "config/kube_scheduler.h"
#include "config/kubernetes_fields.h"
#include "config/messages.h"

namespace muster {
namespace {

constexpr int kMaxArgument = std::numeric_limits<int32_t>::max();
constexpr std::string_view kRatio = "RequestedToCapacityRatio";

// Every placement walks these lists, so they are kept short.
std::vector<Field> few_items(const Field& list) {
  std::vector<Field> items = list.items();
  if (items.size() <= kMaxListedResources) return items;
  list.fail(absl::StrCat("lists more than the limit of ", kMaxListedResources, " entries"));
  return {};
}

void read_scored_resources(const Field& list, int max_weight, PluginArguments& arguments) {
  std::vector<PluginArguments::ScoredResource> resources;
  for (const Field& item : few_items(list)) {
    item.allow_only({"name", "weight"});
    const Name name = read_qualified_name(item["name"], "resource name");
    const std::string_view text = name.text();
    if (name != kCpu && name != kMemory && text != "ephemeral-storage" && !text.contains('/') &&
        !text.starts_with("hugepages-")) {
      item["name"].note(
          absl::StrCat("ignored: ", in_quotes(text), " is not a resource that nodes are scored by"));
    }
    resources.push_back({name, std::max(item["weight"].integer(0, max_weight).value_or(1), 1)});
  }
  if (!resources.empty()) arguments.resources = std::move(resources);
}

std::vector<PluginArguments::RatioPoint> read_ratio_shape(const Field& ratio) {
  ratio.allow_only({"shape"});
  std::vector<PluginArguments::RatioPoint> shape;
  for (const Field& item : ratio["shape"].items()) {
    item.allow_only({"utilization", "score"});
    const int utilization = item["utilization"].integer(0, 100).value_or(0);
    if (!shape.empty() && utilization <= shape.back().utilization) {
      item["utilization"].fail("must be above the utilization of the point before it");
    }
    shape.push_back({utilization, item["score"].integer(0, 10).value_or(0)});
  }
  if (shape.empty()) ratio["shape"].fail("at least one point is required");
  return shape;
}

// Returns the strategy.
std::string read_fit(const Field& args, PluginArguments& arguments) {
  constexpr std::array<std::string_view, 3> kTypes = {"LeastAllocated", "MostAllocated", kRatio};
  args.allow_only({"apiVersion", "kind", "scoringStrategy", "ignoredResources", "ignoredResourceGroups"});
  for (const Field& item : few_items(args["ignoredResources"])) {
    arguments.ignored_resources.push_back(read_qualified_name(item, "resource name"));
  }
  for (const Field& item : few_items(args["ignoredResourceGroups"])) {
    if (item.text().value_or("").contains('/')) item.fail("a group is the part of a name before the '/'");
    arguments.ignored_resource_groups.push_back(read_qualified_name(item, "resource group"));
  }

  const Field strategy = args["scoringStrategy"];
  strategy.allow_only({"type", "resources", "requestedToCapacityRatio"});
  if (strategy.is_set()) strategy["type"].required();
  const std::string_view type = strategy["type"].one_of("strategy", kTypes).value_or(kTypes[0]);
  read_scored_resources(strategy["resources"], 100, arguments);
  const Field ratio = strategy["requestedToCapacityRatio"];
  if (type == kRatio || ratio.is_set()) arguments.ratio_shape = read_ratio_shape(ratio);
  if (type != kRatio && ratio.is_set()) ratio.note(absl::StrCat("ignored: the type is ", type));
  return std::string(type);
}

void read_balanced_allocation(const Field& args, PluginArguments& arguments) {
  args.allow_only({"apiVersion", "kind", "resources"});
  read_scored_resources(args["resources"], 1, arguments);
  for (const auto& resource : arguments.resources) {
    if (std::ranges::count(arguments.resources, resource) > 1) {
      args["resources"].fail(absl::StrCat("lists ", in_quotes(resource.name.text()), " twice"));
    }
  }
}

void read_node_affinity(const Field& args, PluginArguments& arguments) {
  constexpr std::string_view kRequired = "requiredDuringSchedulingIgnoredDuringExecution";
  constexpr std::string_view kPreferred = "preferredDuringSchedulingIgnoredDuringExecution";
  args.allow_only({"apiVersion", "kind", "addedAffinity"});
  const Field added = args["addedAffinity"];
  added.allow_only({kRequired, kPreferred});
  if (const Field required = added[kRequired]; required.is_set()) {
    required.allow_only({"nodeSelectorTerms"});
    NodeSelector& selector = arguments.added_affinity.emplace();
    for (const Field& term : few_items(required["nodeSelectorTerms"]))
      selector.terms.push_back(read_node_term(term));
    if (selector.terms.empty()) required["nodeSelectorTerms"].fail("at least one term is required");
  }
  for (const Field& item : few_items(added[kPreferred])) {
    item.allow_only({"weight", "preference"});
    arguments.added_preferences.push_back(
        {read_node_term(item["preference"]), item["weight"].integer(0, kMaxArgument).value_or(0)});
  }
}

void read_inter_pod_affinity(const Field& args, PluginArguments& arguments) {
  args.allow_only({"apiVersion", "kind", "hardPodAffinityWeight", "ignorePreferredTermsOfExistingPods"});
  arguments.hard_pod_affinity_weight = args["hardPodAffinityWeight"].integer(0, 100).value_or(1);
  arguments.ignore_preferred_terms_of_existing_pods =
      args["ignorePreferredTermsOfExistingPods"].boolean().value_or(false);
}

SpreadConstraint read_default_constraint(const Field& field) {
  constexpr std::array<std::string_view, 2> kActions = {"DoNotSchedule", "ScheduleAnyway"};
  constexpr std::array<std::string_view, 2> kPolicies = {"Honor", "Ignore"};
  field.allow_only({"maxSkew", "topologyKey", "whenUnsatisfiable", "labelSelector", "minDomains",
                    "nodeAffinityPolicy", "nodeTaintsPolicy", "matchLabelKeys"});
  constexpr std::string_view kSelector = "each pod's Services and controller give the selector";
  if (field["labelSelector"].is_set())
    field["labelSelector"].fail(absl::StrCat("must not be set: ", kSelector));
  if (!field["matchLabelKeys"].items().empty())
    field["matchLabelKeys"].note(absl::StrCat("ignored: ", kSelector));
  return {.topology_key = read_qualified_name(field["topologyKey"], "label key"),
          .max_skew = field["maxSkew"].required().integer(1, kMaxArgument).value_or(1),
          .min_domains = field["minDomains"].integer(1, kMaxArgument).value_or(1),
          .required = field["whenUnsatisfiable"].required().one_of("value", kActions) == "DoNotSchedule",
          .honor_node_affinity = field["nodeAffinityPolicy"].one_of("policy", kPolicies) != "Ignore",
          .honor_taints = field["nodeTaintsPolicy"].one_of("policy", kPolicies) == "Honor"};
}

void read_spread(const Field& args, PluginArguments& arguments) {
  constexpr std::array<std::string_view, 2> kTypes = {"System", "List"};
  args.allow_only({"apiVersion", "kind", "defaultingType", "defaultConstraints"});
  arguments.system_defaults = args["defaultingType"].one_of("defaulting type", kTypes) != "List";
  std::vector<SpreadConstraint>& constraints = arguments.default_constraints;
  for (const Field& item : few_items(args["defaultConstraints"])) {
    if (arguments.system_defaults) args["defaultConstraints"].fail("needs `defaultingType: List` beside it");
    SpreadConstraint constraint = read_default_constraint(item);
    const auto repeats = [&](const SpreadConstraint& other) {
      return other.topology_key == constraint.topology_key && other.required == constraint.required;
    };
    if (std::ranges::any_of(constraints, repeats)) {
      item.fail("repeats the topologyKey and whenUnsatisfiable of an earlier constraint");
    }
    constraints.push_back(std::move(constraint));
  }
  if (arguments.system_defaults) {
    constraints = {{.topology_key = Name("kubernetes.io/hostname"), .max_skew = 3, .required = false},
                   {.topology_key = Name("topology.kubernetes.io/zone"), .max_skew = 5, .required = false}};
  }
}

void note_preemption(const Field& args) {
  args.allow_only({"apiVersion", "kind", "minCandidateNodesPercentage", "minCandidateNodesAbsolute"});
  constexpr std::string_view kWhy = "muster does not sample nodes for victims";
  const Field percentage = args["minCandidateNodesPercentage"];
  const Field absolute = args["minCandidateNodesAbsolute"];
  note_ignored(percentage, percentage.integer(0, 100), 10, kWhy);
  note_ignored(absolute, absolute.integer(0, kMaxArgument), 100, kWhy);
}

void note_volume_binding(const Field& args) {
  args.allow_only({"apiVersion", "kind", "bindTimeoutSeconds", "shape"});
  const Field timeout = args["bindTimeoutSeconds"];
  note_ignored(timeout, timeout.integer(0, kMaxArgument), 600, "muster's wait for volumes is fixed");
  if (!args["shape"].items().empty()) args["shape"].fail("muster does not score nodes by storage capacity");
}

void note_dynamic_resources(const Field& args) {
  args.allow_only({"apiVersion", "kind", "filterTimeout"});
  const Field timeout = args["filterTimeout"];
  note_ignored(timeout, timeout.duration(), absl::Seconds(10), "muster does not time its search for devices");
}

}  // namespace

PluginSettings read_plugin_arguments(std::string_view plugin, const Field& args) {
  const std::string kind = absl::StrCat(plugin, "Args");
  args["apiVersion"].one_of("API version", kKubeSchedulerApiVersions);
  args["kind"].one_of("kind", std::array<std::string_view, 1>{kind});

  PluginSettings settings;
  PluginArguments& arguments = settings.arguments.emplace();
  if (plugin == "NodeResourcesFit") {
    settings.strategy = read_fit(args, arguments);
  } else if (plugin == "NodeResourcesBalancedAllocation") {
    read_balanced_allocation(args, arguments);
  } else if (plugin == "NodeAffinity") {
    read_node_affinity(args, arguments);
  } else if (plugin == "InterPodAffinity") {
    read_inter_pod_affinity(args, arguments);
  } else if (plugin == "PodTopologySpread") {
    read_spread(args, arguments);
  } else if (plugin == "DefaultPreemption") {
    note_preemption(args);
  } else if (plugin == "VolumeBinding") {
    note_volume_binding(args);
  } else if (plugin == "DynamicResources") {
    note_dynamic_resources(args);
  } else if (!args.entries().empty()) {
    args.note(absl::StrCat("ignored: ", plugin, " takes no arguments"));
  }
  return settings;
}

}  // namespace muster
