#include "config/schema.h"

#include <algorithm>
#include <limits>

#include <absl/log/check.h>
#include <absl/strings/str_cat.h>

#include "config/extenders.h"
#include "config/kubernetes_fields.h"
#include "config/telemetry.h"

namespace muster {
namespace {

// The API server prices each rule by the largest value that it could meet, so an object's lists have
// bounds. A file is bounded only by its size.
constexpr int64_t kMostPools = 64;
constexpr int64_t kMostSelectorTerms = 64;
constexpr int64_t kMostListedValues = 10'000;

constexpr std::string_view kWordPattern = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
constexpr std::string_view kDnsLabelPattern = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
constexpr std::string_view kDurationPattern = R"(0|([0-9.]+d)?([0-9.]+(ns|us|ms|s|m|h))+|[0-9.]+d)";

std::string whole_text(std::string_view pattern) { return absl::StrCat("^(", pattern, ")$"); }

Schema label_value_schema() { return Schema::text(63, whole_text(absl::StrCat("|", kWordPattern))); }
Schema namespace_schema() { return Schema::text(63, whole_text(kDnsLabelPattern)); }

Schema label_key_schema() {
  return Schema::text(
      317, whole_text(absl::StrCat("(", kDnsLabelPattern, "([.]", kDnsLabelPattern, ")*/)?", kWordPattern)));
}

Schema positive_duration_schema() {
  return duration_schema().where("self.matches('[1-9]')",
                                 "must be more than 0; for none, leave the field out");
}

Schema amounts_schema() {
  const Schema amount{
      .type = Schema::Type::kQuantity,
      .least = 0,
      .pattern = R"(^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$)"};
  return Schema::map(amount, kMaxListedResources)
      .where(
          "self.all(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pods'] || "
          "name.startsWith('hugepages-') || name.contains('/') && !name.startsWith('requests.') && "
          "!name.startsWith('limits.'))",
          "must name resources as pods ask for them, such as cpu, memory or nvidia.com/gpu");
}

Schema weight_schema() { return {.type = Schema::Type::kNumber, .least = 0}; }

Schema priority_schema() {
  return Schema::integer(std::numeric_limits<int32_t>::min(), std::numeric_limits<int32_t>::max());
}

Schema pools_schema() {
  return Schema::map(Schema::object({amounts_schema().as("quota", "Holds beside the queue's total."),
                                     amounts_schema().as("limit", "Holds beside the queue's total."),
                                     weight_schema().as("weight", "Replaces the queue's own here."),
                                     priority_schema().as("priority", "Replaces the queue's own here.")}),
                     kMostPools);
}

Schema selector_schema() {
  Schema expression =
      Schema::object(
          {label_key_schema().as("key").needed(),
           Schema::one_of(std::span(kSelectorOperators).first(kLabelOperators)).as("operator").needed(),
           Schema::list(label_value_schema(), kMostListedValues).as("values")})
          .where("(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                 "In and NotIn need values, and Exists and DoesNotExist take none");
  return Schema::object({Schema::map(label_value_schema(), kMostSelectorTerms).as("matchLabels"),
                         Schema::list(std::move(expression), kMostSelectorTerms).as("matchExpressions")});
}

Schema gpu_sharing_schema() {
  return Schema::object(
      {Schema::boolean().as("enabled", "To name the plugin switches it on, unless this is false."),
       Schema::one_of(kGpuReservationModes)
           .as("reservation", "With none, muster only assigns device numbers."),
       namespace_schema().as("namespace", "For reservation and stand-in pods. Default: kube-system."),
       Schema::text(1024).as("image", "Of those pods. Default: muster's own."),
       Schema::text(253).as("runtimeClassName", "Of reservation pods."),
       Schema::boolean().as("admission", "Runs the webhook that gives sharers their device reference."),
       Schema::boolean().as("standInPods", "Shows waiting sharers to autoscalers.")});
}

Schema plugin_schema(const PluginTraits& plugin) {
  Schema enabled = Schema::boolean().as("enabled");
  if (plugin.guards && !plugin.scores)
    enabled = std::move(enabled).where("self", "this plugin enforces a constraint, and cannot be disabled");
  Schema schema = Schema::object({std::move(enabled)});
  if (plugin.scores) schema.parts.push_back(Schema::integer(0, kMaxPluginWeight).as("weight"));
  if (!plugin.strategies.empty()) schema.parts.push_back(Schema::one_of(plugin.strategies).as("strategy"));
  return schema;
}

Schema plugins_schema(std::span<const PluginTraits> plugins, bool for_shard) {
  Schema schema;
  for (const PluginTraits& plugin : plugins) {
    const bool is_sharing = plugin.name == kGpuSharing;
    if (for_shard && (!plugin.per_shard || is_sharing)) continue;
    schema.parts.push_back(
        (is_sharing ? gpu_sharing_schema() : plugin_schema(plugin)).as(std::string(plugin.name)));
    schema.parts.back().nullable = true;  // Or a plugin that is only named would be dropped.
  }
  return schema;
}

}  // namespace

const Schema& Schema::operator[](std::string_view field) const {
  const auto found = std::ranges::find(parts, field, &Schema::name);
  CHECK(found != parts.end()) << "no field " << field;
  return *found;
}

Schema Schema::as(std::string field, std::string description) && {
  name = std::move(field);
  about = std::move(description);
  return std::move(*this);
}

Schema Schema::where(std::string expression, std::string message) && {
  rules.emplace_back(std::move(expression), std::move(message));
  return std::move(*this);
}

Schema Schema::needed() && {
  required = true;
  return std::move(*this);
}

Schema Schema::text(int64_t most, std::string pattern) {
  return {.type = Type::kText, .most = most, .pattern = std::move(pattern)};
}

Schema Schema::one_of(std::span<const std::string_view> choices) {
  return {.type = Type::kText, .choices = {choices.begin(), choices.end()}};
}

void allow_only(const Field& field, const Schema& object) {
  std::vector<std::string_view> keys;
  keys.reserve(object.parts.size());
  for (const Schema& part : object.parts) keys.emplace_back(part.name);
  field.allow_only(keys);
}

Schema duration_schema(std::string_view or_else) {
  return Schema::text(64, whole_text(absl::StrCat(kDurationPattern, or_else)));
}

const Schema& queue_schema() {
  static const Schema kSchema = Schema::object({
      amounts_schema().as("quota", "Guaranteed, and lent while idle."),
      amounts_schema().as("limit", "Never exceeded. A resource that is not listed is unlimited."),
      weight_schema().as("weight", "The queue's share of what is left after quotas. Default: 1."),
      Schema::text(63).as("parent", "The Queue above this one."),
      priority_schema().as("priority", "Higher tiers take the surplus first. Default: 0."),
      pools_schema().as("shards", "Terms by shard."),
      pools_schema().as("gpuModels", "Terms by value of the node label that gpuModelLabel names."),
      Schema::list(namespace_schema(), kMostListedValues)
          .where("size(self) > 0", "leave the field out to admit anyone, or set paused to admit nobody")
          .as("namespaces", "Who may use the queue and its children. Default: anyone."),
      Schema::boolean().as("paused", "New pods of the queue and its children wait."),
      Schema::boolean().as("reclaimable",
                           "With false, what the queue borrows stays its own until the pods end."),
      duration_schema().as("minRuntime", "How long new work is protected from eviction, such as 30m."),
      positive_duration_schema().as("defaultMaxRuntime", "The run time of a pod that declares none."),
      positive_duration_schema().as("maxRuntimeLimit", "A pod that declares a longer run time waits."),
      label_key_schema().as("userLabel", "Pods with different values of this label take turns."),
  });
  return kSchema;
}

Schema shard_schema(std::span<const PluginTraits> plugins) {
  return Schema::object(
      {selector_schema().as("nodeSelector", "A node belongs to the first shard by name that matches it."),
       plugins_schema(plugins, true).as("plugins", "Overrides of the SchedulerConfig's, field by field.")});
}

Schema scheduler_schema(std::span<const PluginTraits> plugins) {
  return Schema::object({
      plugins_schema(plugins, false).as("plugins", "Settings by plugin name."),
      Schema::one_of(kEvictionScopes).as("evict", "Whose pods preemption may evict."),
      duration_schema().as("gangGracePeriod",
                           "How long a started gang may stay below its minimum. Default: 10m."),
      duration_schema("|[Nn]ever")
          .as("reserveAfter", "How long a gang waits before room is held. Default: never."),
      Schema::integer(1, kMostReservations)
          .as("maxReservations", "How many gangs may hold room. Default: 4."),
      Schema::boolean().as("requireDeclaredQueue", "Pods outside the declared queues wait."),
      label_key_schema().as("gpuModelLabel", "The node label whose values a queue's gpuModels names."),
      positive_duration_schema().as("usageHalfLife",
                                    "A queue's past use counts, and fades by half in this time."),
      Schema::boolean().as("consolidate", "Preemptible pods are moved so that a waiting gang fits."),
      duration_schema().as("reclaimDelay",
                           "How long reclaim waits after a Queue object changes. Default: 5s."),
      telemetry_schema().as("telemetry", "Keeps pods off nodes, ranks nodes and labels them, by metrics."),
      Schema::boolean().as("intelGpus", "Fits requests for gpu.intel.com resources card by card."),
      extenders_schema().as("extenders", "As in a KubeSchedulerConfiguration."),
  });
}

}  // namespace muster
