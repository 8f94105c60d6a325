#include "config/objects.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "config/field.h"
#include "config/kubernetes_fields.h"
#include "config/messages.h"
#include "config/queues.h"
#include "config/specs.h"

namespace muster {
namespace {

Selector selector_of_nothing() { return {{{.key = Name("none"), .op = Requirement::Operator::kIn}}}; }

std::string undeclared_shard_of(const QueueSpec& queue, std::span<const ShardConfig> shards) {
  for (const PoolTerms& terms : queue.pools) {
    const auto& [kind, name] = terms.pool;
    const auto is_named = [&](const ShardConfig& shard) { return shard.spec.name == name; };
    if (kind == Pool::Kind::kShard && name != kDefaultShard && std::ranges::none_of(shards, is_named))
      return absl::StrCat("spec.shards: no SchedulingShard is named ", in_quotes(name.text()));
  }
  return "";
}

using QueuesByName = absl::flat_hash_map<Name, const QueueSpec*>;

std::string default_runtime_above_cap(const QueueSpec& queue, const QueuesByName& queues) {
  const QueueSpec* level = queue.default_max_runtime ? &queue : nullptr;
  for (size_t steps = 0; level != nullptr && steps < queues.size(); ++steps) {  // The parents may be a cycle.
    if (level->max_runtime_cap && queue.default_max_runtime > level->max_runtime_cap) {
      return absl::StrCat("spec.defaultMaxRuntime: must not be above the maxRuntimeLimit of queue ",
                          in_quotes(level->name.text()));
    }
    const auto parent = queues.find(level->parent);
    level = parent != queues.end() ? parent->second : nullptr;
  }
  return "";
}

// What a file is refused for is here a fault of one queue.
void find_faults_among(Config& config) {
  QueuesByName queues;
  for (const QueueSpec& queue : config.queues) queues[queue.name] = &queue;
  for (QueueSpec& queue : config.queues) {
    if (queue.fault.empty()) queue.fault = undeclared_shard_of(queue, config.shards);
    if (queue.fault.empty()) queue.fault = default_runtime_above_cap(queue, queues);
  }
}

}  // namespace

std::string_view kind_name(ObjectKind kind) {
  return std::array{"Queue", "SchedulingShard", "SchedulerConfig"}[std::to_underlying(kind)];
}

std::string plural_name(ObjectKind kind) { return absl::AsciiStrToLower(kind_name(kind)) + "s"; }

std::string collection_path(ObjectKind kind) {
  return absl::StrCat("/apis/", kObjectGroup, "/v1/", plural_name(kind));
}

ConfigObject read_object(const ConfigKey& key, const YamlEntry& root, std::span<const PluginTraits> plugins,
                         const ConfigObject* before) {
  YamlFile file(std::vector{root}, "");
  const Field document = file.documents().front();
  document.allow_only({"apiVersion", "kind", "metadata", "spec", "status"});
  const Field name = name_in_metadata(document["metadata"]);
  ConfigObject object;
  if (key.first == ObjectKind::kQueue) {
    object.terms.queues = {read_queue(name, document["spec"]).queue};
  } else if (key.first == ObjectKind::kShard) {
    object.terms.shards = {read_shard(name, document["spec"], plugins)};
  } else {
    object.terms = read_scheduler(document["spec"], plugins);
  }
  for (const std::string& notice : file.notices())
    object.terms.notices.push_back(absl::StrCat(kind_name(key.first), " ", key.second, ": ", notice));
  object.fault = file.status().message();
  object.was_good = object.fault.empty();
  if (object.was_good) return object;
  if (before != nullptr && before->was_good) return {before->terms, true, object.fault};

  for (ShardConfig& shard : object.terms.shards) {
    shard.plugins.clear();
    // The selector is read before the plugins. Half of one could take every node from the other shards.
    if (!object.fault.starts_with("spec.plugins")) shard.spec.nodes = selector_of_nothing();
  }
  for (QueueSpec& queue : object.terms.queues) {
    queue = {.name = key.second,
             .quota = queue.quota,
             .parent = queue.parent,
             .min_runtime = queue.min_runtime,
             .reclaimable = queue.reclaimable};
    for (const auto& [resource, amount] : Resources(queue.quota)) {
      if (amount < 0) queue.quota.set(resource, 0);
    }
  }
  return object;
}

const ConfigObjects::value_type* scheduler_object(const ConfigObjects& objects,
                                                  std::span<const Name> served) {
  for (const Name& name : served) {
    if (const auto found = objects.find({ObjectKind::kScheduler, name}); found != objects.end())
      return &*found;
  }
  return nullptr;
}

Config with_objects(Config file, const ConfigObjects& objects, std::span<const Name> served) {
  Config config = std::move(file);
  std::erase_if(config.queues,
                [&](const QueueSpec& queue) { return objects.contains({ObjectKind::kQueue, queue.name}); });
  std::erase_if(config.shards, [&](const ShardConfig& shard) {
    return objects.contains({ObjectKind::kShard, shard.spec.name});
  });
  for (const auto& [key, object] : objects) {
    if (key.first == ObjectKind::kScheduler && !std::ranges::contains(served, key.second)) continue;
    for (const QueueSpec& queue : object.terms.queues) config.queues.emplace_back(queue).fault = object.fault;
    for (const ShardConfig& shard : object.terms.shards)
      config.shards.emplace_back(shard).spec.fault = object.fault;
    config.notices.append_range(object.terms.notices);
  }
  find_faults_among(config);
  if (const auto* scheduler = scheduler_object(objects, served);
      scheduler != nullptr && scheduler->second.was_good) {
    take_scheduler_settings(config, scheduler->second.terms);
  }
  return config;
}

}  // namespace muster
