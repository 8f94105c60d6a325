#include "config/kube_import.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "config/kube_scheduler.h"
#include "config/kubernetes_fields.h"
#include "config/messages.h"
#include "config/writer.h"

namespace muster {
namespace {

constexpr int kHeaviestPlugin = 1'000'000;
constexpr size_t kMostPluginEntries = 256;

// The entries of a profile's `plugins` that muster supports. The daemon's reader is the judge: it is
// offered one more at a time, and what it objects to stays out.
class SupportedPlugins {
 public:
  SupportedPlugins(const Field& plugins, std::span<const PluginTraits> registered)
      : context_{.plugins = registered} {
    plugins.allow_only({"multiPoint", "preEnqueue", "queueSort", "preFilter", "filter", "postFilter",
                        "preScore", "score", "reserve", "permit", "preBind", "bind", "postBind"});
    size_t offered = 0;
    // In this order, since `*` may disable a needed plugin that the profile enables again.
    for (const std::string_view list : {"enabled", "disabled"}) {
      for (const Field& point : plugins.entries()) {
        point.allow_only({"enabled", "disabled"});
        for (const Field& entry : point[list].items()) {
          if (++offered > kMostPluginEntries) {
            plugins.fail(absl::StrCat("lists more than the limit of ", kMostPluginEntries, " entries"));
            return;
          }
          offer(entry, accepted_[point.key()][list]);
        }
      }
    }
  }

  absl::StatusOr<Config> read() const {
    std::string text = absl::StrCat("{apiVersion: ", kKubeSchedulerApiVersions.front(),
                                    ", kind: KubeSchedulerConfiguration, profiles: [{plugins: {");
    for (const auto& [point, lists] : accepted_) {
      absl::StrAppend(&text, yaml_text(point), ": {");
      for (const auto& [list, entries] : lists) {
        absl::StrAppend(&text, list, ": [", absl::StrJoin(entries, ", "), "], ");
      }
      text += "}, ";
    }
    return parse_config(text + "}}]}", "profile", context_);
  }

 private:
  void offer(const Field& entry, std::vector<std::string>& list) {
    entry.allow_only({"name", "weight"});
    const int weight = entry["weight"].integer(0, std::numeric_limits<int32_t>::max()).value_or(0);
    if (weight > kHeaviestPlugin) {
      entry["weight"].note(absl::StrCat("changed: lowered to the limit of ", kHeaviestPlugin));
    }
    list.push_back(absl::StrCat("{name: ", yaml_text(entry["name"].required().text().value_or("")),
                                ", weight: ", std::min(weight, kHeaviestPlugin), "}"));
    const absl::StatusOr<Config> config = read();
    if (config.ok() && config->notices.empty()) return;
    list.pop_back();
    const std::string_view objection = config.ok() ? config->notices.front() : config.status().message();
    const std::vector<std::string_view> place_path_problem =
        absl::StrSplit(objection, absl::MaxSplits(": ", 2));
    note_not_carried(entry, place_path_problem.back());
  }

  ConfigContext context_;
  std::map<std::string_view, std::map<std::string_view, std::vector<std::string>>> accepted_;
};

// Of all arguments, a SchedulerConfig has a place only for NodeResourcesFit's strategy.
void import_fit_strategy(const Field& strategy, const PluginSettings& given, PluginSettings& settings) {
  settings.strategy = given.strategy;
  if (given.arguments->resources != PluginArguments().resources) {
    note_not_carried(strategy["resources"], "a SchedulerConfig scores cpu and memory, with equal weights");
  }
  note_not_carried(strategy["requestedToCapacityRatio"], "a SchedulerConfig takes no shape");
  const auto& shape = given.arguments->ratio_shape;
  if (given.strategy != "RequestedToCapacityRatio" || shape.empty()) return;
  settings.strategy = shape.back().score > shape.front().score ? "MostAllocated" : "LeastAllocated";
  strategy["type"].note(
      absl::StrCat("changed: became ", *settings.strategy, ", which is nearest to the shape"));
}

void import_arguments(const Field& profile, PluginSettingsByName& scorers) {
  constexpr std::string_view kNoArguments = "a SchedulerConfig takes no plugin arguments";
  bool spreads_by_default = true;
  std::set<std::string_view> configured;
  for (const Field& entry : profile["pluginConfig"].items()) {
    entry.allow_only({"name", "args"});
    const std::string_view name = entry["name"].required().text().value_or("");
    if (!configured.insert(name).second) entry["name"].fail(printable(name) + " is configured twice");
    const Field args = entry["args"];
    const auto scorer = scorers.find(name);
    std::optional<PluginSettings> given;
    if (scorer != scorers.end()) given = read_plugin_arguments(name, args);
    if (name == "PodTopologySpread" && given) spreads_by_default = given->arguments->system_defaults;
    for (const Field& argument : args.entries()) {
      if (argument.key() == "apiVersion" || argument.key() == "kind") continue;
      if (given && name == "NodeResourcesFit" && argument.key() == "scoringStrategy") {
        import_fit_strategy(argument, *given, scorer->second);
      } else if (!given || given->arguments != PluginArguments()) {
        note_not_carried(argument, absl::StrCat(kNoArguments, " for ", printable(name)));
      }
    }
  }
  if (const auto spread = scorers.find("PodTopologySpread");
      spreads_by_default && spread != scorers.end() && spread->second.enabled == true) {
    profile["pluginConfig"].note(
        "not carried over: kube-scheduler's default spreading of pods that have no spread constraints");
  }
}

Field choose_profile(const Field& list, const ConfigContext& context) {
  const std::vector<Field> profiles = list.items();
  if (profiles.size() <= 1) return profiles.empty() ? list.absent() : profiles.front();
  const auto name_of = [](const Field& profile) { return read_scheduler_name(profile["schedulerName"]); };
  auto chosen = profiles.begin();
  if (context.names_given)
    chosen = std::ranges::find(profiles, Name(context.scheduler_names.front()), name_of);
  if (chosen == profiles.end()) {
    list.fail(absl::StrCat("no profile is named ", in_quotes(context.scheduler_names.front())));
    return list.absent();
  }
  for (const Field& profile : profiles) {
    if (&profile == &*chosen) continue;
    note_not_carried(profile, absl::StrCat("one SchedulerConfig applies at a time; --scheduler-name=",
                                           printable(name_of(profile).text()), " imports this profile"));
  }
  return *chosen;
}

void note_process_settings(const Field& root) {
  static const std::map<std::string_view, std::string_view> kFlags = {
      {"leaderElect", "--leader-elect"},
      {"leaseDuration", "--leader-elect-lease-duration"},
      {"renewDeadline", "--leader-elect-renew-deadline"},
      {"retryPeriod", "--leader-elect-retry-period"},
      {"resourceName", "--leader-elect-resource-name"},
      {"resourceNamespace", "--leader-elect-resource-namespace"},
      {"kubeconfig", "--kubeconfig"}};
  constexpr std::string_view kNoSetting = "muster has no such setting";
  for (const Field& field : root.entries()) {
    const std::string_view key = field.key();
    if (key == "leaderElection" || key == "clientConnection") {
      for (const Field& setting : field.entries()) {
        const auto flag = kFlags.find(setting.key());
        note_not_carried(setting, flag == kFlags.end() ? std::string(kNoSetting)
                                                       : absl::StrCat("give muster the flag ", flag->second));
      }
    } else if (key != "apiVersion" && key != "kind" && key != "profiles" && key != "extenders") {
      note_not_carried(field, kNoSetting);
    }
  }
}

// A wrong version or a misspelt field is an error here as it is to the daemon.
absl::Status check_outside_profiles(ConfigDocument document, const ConfigContext& context) {
  YamlNode rest = *document.root.node;
  std::erase_if(rest.entries, [](const YamlEntry& entry) {
    return entry.key == "profiles" || entry.key == "leaderElection";
  });
  document.root.node = std::make_shared<YamlNode>(std::move(rest));
  return read_config(std::span(&document, 1), context).status();
}

}  // namespace

void note_not_carried(const Field& field, std::string_view why) {
  if (field.is_set()) field.note(absl::StrCat("not carried over: ", why));
}

absl::StatusOr<ImportedDocument> import_kube_scheduler(const ConfigDocument& document,
                                                       const ConfigContext& context) {
  if (absl::Status status = check_outside_profiles(document, context); !status.ok()) return status;
  YamlFile file(std::vector{document.root}, document.file_name);
  const Field root = file.documents().front();
  note_process_settings(root);
  const Field profile = choose_profile(root["profiles"], context);
  profile.allow_only({"schedulerName", "percentageOfNodesToScore", "plugins", "pluginConfig"});
  note_not_carried(profile["percentageOfNodesToScore"], "muster scores every node that fits");
  const absl::StatusOr<Config> supported = SupportedPlugins(profile["plugins"], context.plugins).read();
  if (!file.status().ok()) return file.status();
  if (!supported.ok()) return supported.status();
  const ProfileConfig& read = supported->profiles.front();

  const Field given_name = profile["schedulerName"];
  Name name = given_name.is_set() ? read_scheduler_name(given_name) : read.scheduler;
  if (context.names_given) name = Name(context.scheduler_names.front());
  given_name.note(absl::StrCat("not carried over: a SchedulerConfig chooses no pods; give muster the flag ",
                               "--scheduler-name=", printable(name.text())));

  // Every scorer is named, since muster's defaults are not kube-scheduler's.
  PluginSettingsByName scorers;
  for (const PluginTraits& plugin : context.plugins) {
    if (!plugin.scores) continue;
    const auto found = read.plugins.find(plugin.name);
    scorers.emplace(plugin.name,
                    found != read.plugins.end() ? found->second : PluginSettings{.enabled = false});
  }
  import_arguments(profile, scorers);
  const std::vector<ExtenderConfig> extenders = read_extenders(root["extenders"]);
  if (!file.status().ok()) return file.status();
  using enum EvictionPolicy::Scope;
  return ImportedDocument{scheduler_document(name.text(), scorers, read.preempts ? kAll : kNone, extenders),
                          file.notices()};
}

}  // namespace muster
