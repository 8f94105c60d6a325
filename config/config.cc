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
#include "config/specs.h"

namespace muster {
namespace {

constexpr std::array<std::string_view, 1> kApiVersions = {"muster.scheduler/v1"};
constexpr std::array<std::string_view, 5> kKinds = {"SchedulerConfig", "Queue", "SchedulingShard",
                                                    "KubeSchedulerConfiguration", "List"};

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
    if (const SchedulerDocument* chosen = choose_scheduler())
      take_scheduler_settings(config_, chosen->settings);
    check_queues(queues_, config_.shards);
    for (QueueDocument& document : queues_) config_.queues.push_back(std::move(document.queue));
    return std::move(config_);
  }

 private:
  struct SchedulerDocument {
    Field name;
    Config settings;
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
      schedulers_.emplace_back(name, read_scheduler(spec, context_.plugins));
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

std::vector<ExtenderConfig> extenders_of(const Config& config) {
  std::vector<ExtenderConfig> all = config.profile_extenders;
  all.append_range(config.extenders);
  return all;
}

Policy policy_of(const Config& config, std::vector<Name> scheduler_names) {
  Policy policy{.scheduler_names = std::move(scheduler_names),
                .queues = config.queues,
                .sharing = config.sharing,
                .gpu_sharing = config.gpu_sharing,
                .intel_gpus = config.intel_gpus};
  for (const ExtenderConfig& extender : extenders_of(config)) policy.extenders.push_back(extender.spec());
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
