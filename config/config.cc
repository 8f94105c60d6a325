#include "config/config.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "config/documents.h"
#include "config/field.h"
#include "config/kube_scheduler.h"
#include "config/kubernetes_fields.h"
#include "config/messages.h"
#include "config/queues.h"

namespace muster {
namespace {

constexpr std::array<std::string_view, 1> kApiVersions = {"muster.scheduler/v1"};
constexpr std::array<std::string_view, 5> kKinds = {"SchedulerConfig", "Queue", "SchedulingShard",
                                                    "KubeSchedulerConfiguration", "List"};
constexpr std::string_view kGpuSharing = "GpuSharing";
constexpr int kMaxPluginWeight = 1'000'000;

enum class Scope { kScheduler, kShard };

PluginSettings read_plugin(const Field& field, const PluginTraits& plugin) {
  field.allow_only({"enabled", "weight", "strategy"});
  const Field enabled = field["enabled"];
  const Field weight = field["weight"];
  const Field strategy = field["strategy"];
  if (enabled.boolean() == false && plugin.guards && !plugin.scores) {
    enabled.fail(absl::StrCat(plugin.name, " cannot be disabled: it enforces a constraint, and without it ",
                              "pods would be bound where they must not run"));
  }
  if (weight.is_set() && !plugin.scores) {
    weight.fail(absl::StrCat(plugin.name, " does not score nodes, so it takes no weight"));
  }
  if (strategy.is_set() && plugin.strategies.empty()) {
    strategy.fail(absl::StrCat(plugin.name, " takes no strategy"));
  }
  return {.enabled = enabled.boolean(),
          .weight = weight.integer(0, kMaxPluginWeight),
          .strategy = std::optional<std::string>(strategy.one_of("strategy", plugin.strategies))};
}

std::string unknown_plugin(std::string_view name, std::span<const PluginTraits> plugins) {
  std::vector<std::string_view> names(plugins.size());
  std::ranges::transform(plugins, names.begin(), &PluginTraits::name);
  return absl::StrCat("unknown plugin; ", suggestion(name, names));
}

PluginSettingsByName read_plugins(const Field& field, std::span<const PluginTraits> plugins, Scope scope) {
  PluginSettingsByName settings;
  for (const Field& entry : field.entries()) {
    const auto plugin = std::ranges::find(plugins, entry.key(), &PluginTraits::name);
    if (plugin == plugins.end()) {
      entry.fail(unknown_plugin(entry.key(), plugins));
      break;
    }
    if (scope == Scope::kShard && (!plugin->per_shard || plugin->name == kGpuSharing)) {
      entry.fail(absl::StrCat("a shard cannot override ", plugin->name,
                              ", which acts on all shards at once; set it in the SchedulerConfig"));
    }
    if (plugin->name != kGpuSharing) settings.emplace(plugin->name, read_plugin(entry, *plugin));
  }
  return settings;
}

// To name the plugin is to switch it on, even with no settings.
GpuSharingPolicy read_gpu_sharing(const Field& plugins) {
  using enum GpuSharingPolicy::Mode;
  GpuSharingPolicy policy;
  if (!std::ranges::contains(plugins.entries(), kGpuSharing, &Field::key)) return policy;
  const Field field = plugins[kGpuSharing];
  field.allow_only(
      {"enabled", "reservation", "namespace", "image", "runtimeClassName", "admission", "standInPods"});
  constexpr std::array<std::string_view, 2> kModes = {"pod", "none"};
  const bool numbers_only = field["reservation"].one_of("value", kModes) == "none";
  if (field["namespace"].is_set()) policy.ns = read_label_safe_name(field["namespace"]);
  policy.image = field["image"].text().value_or("");
  policy.runtime_class = Name(field["runtimeClassName"].text().value_or(""));
  const bool on = field["enabled"].boolean().value_or(true);
  policy.admission = field["admission"].boolean().value_or(false) && on;
  policy.stand_ins = field["standInPods"].boolean().value_or(false) && on;
  policy.mode = !on ? kOff : numbers_only ? kNumbersOnly : kReservationPods;
  return policy;
}

std::optional<EvictionPolicy::Scope> read_eviction_scope(const Field& field) {
  using enum EvictionPolicy::Scope;
  constexpr std::array<std::string_view, 3> kScopes = {"own", "all", "none"};
  const std::optional<std::string_view> scope = field.one_of("value", kScopes);
  if (!scope) return std::nullopt;
  return scope == "own" ? kOwn : scope == "all" ? kAll : kNone;
}

ShardConfig read_shard(const Field& name, const Field& spec, std::span<const PluginTraits> plugins) {
  spec.allow_only({"nodeSelector", "plugins"});
  const Field selector = spec["nodeSelector"];
  ShardConfig shard{.spec = {.name = read_label_safe_name(name), .nodes = read_selector(selector)},
                    .plugins = read_plugins(spec["plugins"], plugins, Scope::kShard)};
  if (shard.spec.name == kDefaultShard && selector.is_set()) {
    selector.fail(
        "the shard \"default\" holds the nodes that no other shard matches, so it takes no selector");
  }
  return shard;
}

// Gathers a file's documents, and checks what concerns more than one of them.
class ConfigReader {
 public:
  explicit ConfigReader(const ConfigContext& context) : context_(context) {}

  void read(const Field& object) {
    const Field kind = object["kind"];
    if (kind.text() == "List") return read_list(object);
    if (kind.text() == "KubeSchedulerConfiguration") return read_kube_scheduler(object);
    // In this order, a foreign object is refused for its kind, and a misspelt `kind` gets a suggestion.
    const std::optional<std::string_view> known_kind = kind.one_of("kind", kKinds);
    object.allow_only({"apiVersion", "kind", "metadata", "spec", "status"});
    kind.required();
    object["apiVersion"].required().one_of("API version", kApiVersions);
    if (known_kind) read_object(*known_kind, name_in_metadata(object["metadata"]), object["spec"]);
  }

  Config finish() && {
    if (const SchedulerDocument* chosen = choose_scheduler()) {
      config_.plugins = chosen->plugins;
      config_.evict = chosen->evict;
      config_.gang_grace_period = chosen->gang_grace_period;
      config_.sharing = chosen->sharing;
      config_.gpu_sharing = chosen->gpu_sharing;
      config_.consolidate = chosen->consolidate;
    }
    check_queues(queues_, config_.shards);
    for (QueueDocument& document : queues_) config_.queues.push_back(std::move(document.queue));
    return std::move(config_);
  }

 private:
  struct SchedulerDocument {
    Field name;
    PluginSettingsByName plugins;
    std::optional<EvictionPolicy::Scope> evict;
    std::optional<absl::Duration> gang_grace_period;
    SharingPolicy sharing;
    GpuSharingPolicy gpu_sharing;
    bool consolidate = false;
  };

  void read_list(const Field& list) {
    list.allow_only({"apiVersion", "kind", "metadata", "items"});
    for (const Field& item : list["items"].items()) {
      if (item.is_set()) read(item);
    }
  }

  void read_kube_scheduler(const Field& object) {
    if (kube_scheduler_line_ != 0) {
      return object["kind"].fail(absl::StrCat(
          "a file holds one KubeSchedulerConfiguration, and there is one on line ", kube_scheduler_line_));
    }
    kube_scheduler_line_ = object["kind"].line();
    read_kube_scheduler_configuration(object, context_, config_);
  }

  void read_object(std::string_view kind, const Field& name, const Field& spec) {
    if (const std::string_view text = name.text().value_or(""); !text.empty()) {
      const auto [first, is_new] = name_lines_.emplace(std::pair(kind, text), name.line());
      if (!is_new) {
        name.fail(absl::StrCat("duplicate ", kind, " ", in_quotes(text), ", first declared on line ",
                               first->second));
      }
    }
    if (kind == "Queue") {
      queues_.push_back(read_queue(name, spec));
    } else if (kind == "SchedulingShard") {
      config_.shards.push_back(read_shard(name, spec, context_.plugins));
    } else {
      spec.allow_only({"plugins", "evict", "gangGracePeriod", "reserveAfter", "maxReservations",
                       "requireDeclaredQueue", "gpuModelLabel", "usageHalfLife", "consolidate"});
      schedulers_.push_back({.name = name,
                             .plugins = read_plugins(spec["plugins"], context_.plugins, Scope::kScheduler),
                             .evict = read_eviction_scope(spec["evict"]),
                             .gang_grace_period = spec["gangGracePeriod"].duration(),
                             .sharing = read_sharing(spec),
                             .gpu_sharing = read_gpu_sharing(spec["plugins"]),
                             .consolidate = spec["consolidate"].boolean().value_or(false)});
    }
  }

  const SchedulerDocument* choose_scheduler() const {
    if (schedulers_.empty()) return nullptr;
    if (schedulers_.size() == 1) return &schedulers_.front();
    std::vector<std::string> served = context_.scheduler_names;
    if (!config_.profiles.empty()) served.clear();
    for (const ProfileConfig& profile : config_.profiles) served.push_back(profile.scheduler.str());
    const SchedulerDocument* chosen = nullptr;
    for (const SchedulerDocument& document : schedulers_) {
      const std::string_view name = document.name.text().value_or("");
      if (!name.empty() && !std::ranges::contains(served, name)) continue;
      if (chosen != nullptr) {
        document.name.fail(absl::StrCat("this SchedulerConfig and the one on line ", chosen->name.line(),
                                        " both apply; keep one"));
      }
      chosen = &document;
    }
    if (chosen == nullptr) {
      schedulers_.front().name.fail(absl::StrCat("none of the ", schedulers_.size(),
                                                 " SchedulerConfigs is named after this scheduler (",
                                                 absl::StrJoin(served, ", "), ")"));
    }
    return chosen;
  }

  const ConfigContext& context_;
  Config config_;
  int kube_scheduler_line_ = 0;
  std::vector<QueueDocument> queues_;
  std::vector<SchedulerDocument> schedulers_;
  std::map<std::pair<std::string_view, std::string_view>, int> name_lines_;  // By kind and name.
};

}  // namespace

bool reads_workloads(const Config& config) {
  for (const ProfileConfig& profile : config.profiles) {
    for (const auto& [name, settings] : profile.plugins) {
      if (settings.arguments && !settings.arguments->default_constraints.empty()) return true;
    }
  }
  return false;
}

Policy policy_of(const Config& config, std::vector<Name> scheduler_names) {
  Policy policy{.scheduler_names = std::move(scheduler_names),
                .queues = config.queues,
                .sharing = config.sharing,
                .gpu_sharing = config.gpu_sharing};
  for (const ShardConfig& shard : config.shards) policy.shards.push_back(shard.spec);
  EvictionPolicy& eviction = policy.eviction;
  if (!config.profiles.empty()) {
    policy.scheduler_names.clear();
    eviction.scope = EvictionPolicy::Scope::kAll;
  }
  for (const ProfileConfig& profile : config.profiles) {
    policy.scheduler_names.push_back(profile.scheduler);
    if (!profile.preempts) eviction.never_for.push_back(profile.scheduler);
  }
  eviction.scope = config.evict.value_or(eviction.scope);
  eviction.consolidates = config.consolidate;
  eviction.gang_grace_period = config.gang_grace_period.value_or(eviction.gang_grace_period);
  return policy;
}

absl::StatusOr<Config> read_config(std::span<const ConfigDocument> documents, const ConfigContext& context) {
  std::deque<YamlFile> files;
  ConfigReader reader(context);
  for (const auto& [file_name, root] : documents) {
    YamlFile& file = files.emplace_back(std::vector{root}, file_name);
    reader.read(file.documents().front());
    if (!file.status().ok()) return file.status();
  }
  Config config = std::move(reader).finish();
  for (const YamlFile& file : files) {
    if (!file.status().ok()) return file.status();
    config.notices.append_range(file.notices());
  }
  return config;
}

absl::StatusOr<Config> parse_config(std::string_view text, std::string_view file_name,
                                    const ConfigContext& context) {
  YamlFile file(text, file_name);
  ConfigReader reader(context);
  for (const Field& document : file.documents()) {
    reader.read(document);
    if (!file.status().ok()) break;
  }
  Config config = std::move(reader).finish();
  if (!file.status().ok()) return file.status();
  config.notices = file.notices();
  return config;
}

}  // namespace muster
