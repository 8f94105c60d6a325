#include "config/kube_scheduler.h"

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>

#include <absl/strings/str_cat.h>

#include "config/kubernetes_fields.h"
#include "config/messages.h"

namespace muster {
namespace {

constexpr int kMaxInt = std::numeric_limits<int32_t>::max();
constexpr size_t kMaxProfiles = 64;
constexpr std::string_view kDefaultProfile = "default-scheduler";
constexpr std::string_view kPreemption = "DefaultPreemption";
constexpr std::string_view kScoresAllNodes = "muster scores every node that fits";

using Names = std::vector<std::string_view>;
using Weights = std::map<std::string_view, int>;  // By plugin.

struct KnownPlugin {
  std::string_view name;
  Names needed_at;    // The extension points from which it cannot be taken.
  Names optional_at;  // Its other ones.
  int weight = 1;
  bool is_default = true;  // In kube-scheduler's own `multiPoint`.

  bool extends(std::string_view point) const {
    return std::ranges::contains(needed_at, point) || std::ranges::contains(optional_at, point);
  }
};

// kube-scheduler 1.34's plugins, and then the scorers that only muster has.
std::vector<KnownPlugin> known_plugins(std::span<const PluginTraits> registered) {
  const Names filters = {"filter", "preFilter"};
  const Names scores = {"preScore", "score"};
  std::vector<KnownPlugin> known = {
      {"SchedulingGates", {"preEnqueue"}, {}},
      {"PrioritySort", {"queueSort"}, {}},
      {"NodeUnschedulable", {"filter"}, {}},
      {"NodeName", {"filter"}, {}},
      {"TaintToleration", {"filter"}, scores, 3},
      {"NodeAffinity", filters, scores, 2},
      {"NodePorts", filters, {}},
      {"NodeResourcesFit", filters, scores},
      {"VolumeRestrictions", filters, {}},
      {"NodeVolumeLimits", filters, {}},
      {"VolumeBinding", {"filter", "preFilter", "reserve", "preBind"}, scores},
      {"VolumeZone", filters, {}},
      {"PodTopologySpread", filters, scores, 2},
      {"InterPodAffinity", filters, scores, 2},
      {"DynamicResources", {"filter", "preFilter", "reserve", "preBind"}, {"preEnqueue", "postFilter"}},
      {kPreemption, {}, {"preEnqueue", "postFilter"}},
      {"NodeResourcesBalancedAllocation", {}, scores},
      {"ImageLocality", {}, {"score"}},
      {"DefaultBinder", {"bind"}, {}},
  };
  for (const PluginTraits& plugin : registered) {
    if (plugin.scores && !std::ranges::contains(known, plugin.name, &KnownPlugin::name)) {
      known.push_back({.name = plugin.name, .optional_at = scores, .is_default = false});
    }
  }
  return known;
}

// Reads one profile's `plugins` and `pluginConfig`, by kube-scheduler's rules for merging them.
class ProfileReader {
 public:
  explicit ProfileReader(std::span<const PluginTraits> registered)
      : registered_(registered), known_(known_plugins(registered)) {}

  ProfileConfig read(const Field& profile) const {
    profile.allow_only({"schedulerName", "percentageOfNodesToScore", "plugins", "pluginConfig"});
    const Field percentage = profile["percentageOfNodesToScore"];
    note_ignored(percentage, percentage.integer(0, 100), 0, kScoresAllNodes);

    const std::map<std::string_view, Weights> at = read_points(profile["plugins"]);
    ProfileConfig result{.preempts = at.at("postFilter").contains(kPreemption)};
    std::map<std::string_view, PluginSettings> configured = read_plugin_config(profile["pluginConfig"]);
    const Weights& scorers = at.at("score");
    for (const KnownPlugin& plugin : known_) {
      const auto weight = scorers.find(plugin.name);
      if (!plugin.extends("score") || (!plugin.is_default && weight == scorers.end())) continue;
      const auto written = configured.find(plugin.name);
      PluginSettings settings = written != configured.end()
                                    ? std::move(written->second)
                                    : read_plugin_arguments(plugin.name, profile.absent());
      settings.enabled = weight != scorers.end();
      if (weight != scorers.end()) settings.weight = weight->second;
      result.plugins.emplace(plugin.name, std::move(settings));
    }
    return result;
  }

 private:
  // The plugins at each extension point.
  std::map<std::string_view, Weights> read_points(const Field& plugins) const {
    const std::initializer_list<std::string_view> keys = {
        "multiPoint", "preEnqueue", "queueSort", "preFilter", "filter", "postFilter", "preScore",
        "score",      "reserve",    "permit",    "preBind",   "bind",   "postBind"};
    plugins.allow_only(keys);
    Weights defaults;
    for (const KnownPlugin& plugin : known_) {
      if (plugin.is_default) defaults[plugin.name] = plugin.weight;
    }
    const Weights everywhere = merge(defaults, plugins["multiPoint"], "");

    std::map<std::string_view, Weights> at;
    for (const std::string_view point : keys | std::views::drop(1)) {
      const Weights& present = at[point] = merge(everywhere, plugins[point], point);
      for (const KnownPlugin& plugin : known_) {
        if (present.contains(plugin.name) || !std::ranges::contains(plugin.needed_at, point)) continue;
        plugins[everywhere.contains(plugin.name) ? point : "multiPoint"]["disabled"].fail(absl::StrCat(
            plugin.name, " cannot be disabled: muster always runs it at ", point,
            plugin.extends("score") ? "; to drop only its score, disable it under plugins.score" : ""));
      }
    }
    return at;
  }

  // `inherited`, less what `set` disables, with what it enables. `point` is empty for `multiPoint`.
  Weights merge(Weights inherited, const Field& set, std::string_view point) const {
    set.allow_only({"enabled", "disabled"});
    for (const Field& entry : set["disabled"].items()) {
      entry.allow_only({"name", "weight"});
      entry["weight"].integer(0, kMaxInt);
      const std::string_view name = entry["name"].required().text().value_or("");
      if (name == "*") {
        inherited.clear();
      } else if (std::ranges::contains(known_, name, &KnownPlugin::name)) {
        inherited.erase(name);
      } else if (!refuse_if_builtin(entry["name"])) {
        entry["name"].note(absl::StrCat("ignored: there is no plugin ", in_quotes(name), " to disable"));
      }
    }
    Weights enabled;
    for (const Field& entry : set["enabled"].items()) {
      entry.allow_only({"name", "weight"});
      const KnownPlugin* plugin = find(entry["name"]);
      if (plugin == nullptr) break;
      if (!point.empty() && !plugin->extends(point)) {
        entry["name"].fail(absl::StrCat(plugin->name, " is not a ", point, " plugin"));
      }
      // No weight, or 0, means 1 and not the plugin's default.
      if (!enabled.emplace(plugin->name, std::max(entry["weight"].integer(0, kMaxInt).value_or(1), 1))
               .second) {
        entry["name"].fail(absl::StrCat(plugin->name, " is enabled twice"));
      }
    }
    enabled.merge(inherited);
    return enabled;
  }

  std::map<std::string_view, PluginSettings> read_plugin_config(const Field& list) const {
    std::map<std::string_view, PluginSettings> configured;
    for (const Field& entry : list.items()) {
      entry.allow_only({"name", "args"});
      const KnownPlugin* plugin = find(entry["name"]);
      if (plugin == nullptr) break;
      if (!plugin->is_default && !entry["args"].entries().empty()) {
        entry["args"].fail(absl::StrCat("set ", plugin->name, "'s strategy in a SchedulerConfig document"));
      }
      if (!configured.emplace(plugin->name, read_plugin_arguments(plugin->name, entry["args"])).second) {
        entry["name"].fail(absl::StrCat(plugin->name, " is configured twice"));
      }
    }
    return configured;
  }

  // Fails the field, and returns null, unless it names a known plugin.
  const KnownPlugin* find(const Field& name) const {
    const std::string_view text = name.required().text().value_or("");
    const auto found = std::ranges::find(known_, text, &KnownPlugin::name);
    if (found != known_.end()) return &*found;
    if (!refuse_if_builtin(name)) {
      const auto names = known_ | std::views::transform(&KnownPlugin::name) | std::ranges::to<Names>();
      name.fail(absl::StrCat("unknown plugin ", in_quotes(text), ", and muster loads no out-of-tree ones; ",
                             suggestion(text, names)));
    }
    return nullptr;
  }

  // For what muster has beside scorers, such as FairShare.
  bool refuse_if_builtin(const Field& name) const {
    const std::string_view text = name.text().value_or("");
    if (!std::ranges::contains(registered_, text, &PluginTraits::name)) return false;
    name.fail(
        absl::StrCat(text, " is no part of a profile; its settings belong in a SchedulerConfig document"));
    return true;
  }

  std::span<const PluginTraits> registered_;
  std::vector<KnownPlugin> known_;
};

std::vector<ProfileConfig> read_profiles(const Field& list, std::span<const PluginTraits> registered) {
  std::vector<Field> items = list.items();
  if (items.size() > kMaxProfiles) {
    list.fail(absl::StrCat("lists more than the limit of ", kMaxProfiles, " profiles"));
    return {};
  }
  if (items.empty()) items.push_back(list.absent());
  const ProfileReader reader(registered);
  std::vector<ProfileConfig> profiles;
  for (const Field& item : items) {
    ProfileConfig profile = reader.read(item);
    const Field name = item["schedulerName"];
    profile.scheduler = name.is_set() ? read_scheduler_name(name) : Name(kDefaultProfile);
    if (items.size() > 1 && !name.is_set()) name.fail("a value is required when there are several profiles");
    if (std::ranges::contains(profiles, profile.scheduler, &ProfileConfig::scheduler)) {
      name.fail(absl::StrCat("duplicate profile ", in_quotes(profile.scheduler.text())));
    }
    profiles.push_back(std::move(profile));
  }
  return profiles;
}

// An only profile serves under each of `names`. Of several, those that are named are kept.
std::vector<ProfileConfig> profiles_named(std::span<const std::string> names,
                                          const std::vector<ProfileConfig>& profiles, const Field& list) {
  std::vector<ProfileConfig> named;
  for (const std::string& text : names) {
    const Name name(text);
    if (std::ranges::contains(named, name, &ProfileConfig::scheduler)) continue;
    const auto profile = profiles.size() == 1 ? profiles.begin()
                                              : std::ranges::find(profiles, name, &ProfileConfig::scheduler);
    if (profile == profiles.end()) {
      list.fail(absl::StrCat("--scheduler-name gives ", in_quotes(text), ", which is none of these ",
                             profiles.size(), " profiles"));
      break;
    }
    named.emplace_back(*profile).scheduler = name;
  }
  return named;
}

// In these two, as in kube-scheduler, an empty or zero value stands for the default.
std::optional<std::string> given_text(const Field& field) {
  const std::string_view text = field.text().value_or("");
  return text.empty() ? std::nullopt : std::optional<std::string>(text);
}
std::optional<absl::Duration> given_duration(const Field& field) {
  const std::optional<absl::Duration> duration = field.duration();
  return duration == absl::ZeroDuration() ? std::nullopt : duration;
}

void read_leader_election(const Field& field, ProcessConfig& process) {
  field.allow_only({"leaderElect", "leaseDuration", "renewDeadline", "retryPeriod", "resourceLock",
                    "resourceName", "resourceNamespace"});
  process.leader_elect = field["leaderElect"].boolean();
  process.lease_name = given_text(field["resourceName"]);
  process.lease_namespace = given_text(field["resourceNamespace"]);
  process.lease_duration = given_duration(field["leaseDuration"]);
  process.renew_deadline = given_duration(field["renewDeadline"]);
  process.retry_period = given_duration(field["retryPeriod"]);
  if (given_text(field["resourceLock"]).value_or("leases") != "leases" && process.leader_elect != false) {
    field["resourceLock"].fail_expecting("\"leases\"");
  }
}

void read_client_connection(const Field& field, ProcessConfig& process) {
  field.allow_only({"kubeconfig", "acceptContentTypes", "contentType", "qps", "burst"});
  process.kubeconfig = given_text(field["kubeconfig"]);
  constexpr std::string_view kNoRateLimit = "muster limits its requests in flight, not their rate";
  note_ignored(field["qps"], field["qps"].number(), 50.0, kNoRateLimit);
  note_ignored(field["burst"], field["burst"].integer(0, kMaxInt), 100, kNoRateLimit);
  for (const Field& type : {field["contentType"], field["acceptContentTypes"]}) {
    note_ignored(type, given_text(type), std::string("application/vnd.kubernetes.protobuf"),
                 "muster chooses the encoding itself");
  }
}

void note_tuning(const Field& document) {
  const auto integer = [&](std::string_view key, int min, int max, int usual, std::string_view why) {
    note_ignored(document[key], document[key].integer(min, max), usual, why);
  };
  const auto boolean = [&](std::string_view key, bool usual, std::string_view why) {
    note_ignored(document[key], document[key].boolean(), usual, why);
  };
  constexpr std::string_view kNoBackoff = "muster retries a waiting pod when the cluster changes";
  constexpr std::string_view kNoProfiler = "muster serves no profiler";
  integer("parallelism", 1, kMaxInt, 16, "muster places pods on one thread");
  integer("percentageOfNodesToScore", 0, 100, 0, kScoresAllNodes);
  integer("podInitialBackoffSeconds", 1, kMaxInt, 1, kNoBackoff);
  integer("podMaxBackoffSeconds", 1, kMaxInt, 10, kNoBackoff);
  boolean("enableProfiling", true, kNoProfiler);
  boolean("enableContentionProfiling", true, kNoProfiler);
  boolean("delayCacheUntilActive", false, "a standby keeps no cache");
}

}  // namespace

void read_kube_scheduler_configuration(const Field& document, const ConfigContext& context, Config& config) {
  document["apiVersion"].required().one_of("API version", kKubeSchedulerApiVersions);
  document.allow_only({"apiVersion", "kind", "profiles", "leaderElection", "clientConnection", "extenders",
                       "parallelism", "percentageOfNodesToScore", "podInitialBackoffSeconds",
                       "podMaxBackoffSeconds", "enableProfiling", "enableContentionProfiling",
                       "delayCacheUntilActive"});
  config.profile_extenders = read_extenders(document["extenders"]);
  note_tuning(document);
  read_leader_election(document["leaderElection"], config.process);
  read_client_connection(document["clientConnection"], config.process);
  config.profiles = read_profiles(document["profiles"], context.plugins);
  if (context.names_given) {
    config.profiles = profiles_named(context.scheduler_names, config.profiles, document["profiles"]);
  }
}

}  // namespace muster
