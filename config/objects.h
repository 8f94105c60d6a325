// muster's kinds as cluster objects, laid over the config file. Unlike a file, a bad object refuses only
// itself.
#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>

#include "config/config.h"
#include "config/yaml_tree.h"

namespace muster {

inline constexpr std::string_view kObjectGroup = "muster.scheduler";

enum class ObjectKind { kQueue, kShard, kScheduler };
inline constexpr std::array kObjectKinds = {ObjectKind::kQueue, ObjectKind::kShard, ObjectKind::kScheduler};

std::string_view kind_name(ObjectKind kind);
std::string plural_name(ObjectKind kind);
std::string collection_path(ObjectKind kind);

using ConfigKey = std::pair<ObjectKind, Name>;

struct ConfigObject {
  // Holds the one queue or shard, or the scheduler's settings. With a fault, the last good ones, or else as
  // much of a queue or shard as is safe.
  Config terms;
  bool was_good = false;  // Now or earlier.
  std::string fault;
};
using ConfigObjects = std::map<ConfigKey, ConfigObject>;

// `before` is what an earlier generation gave, if any. A fault starts with the field's path.
ConfigObject read_object(const ConfigKey& key, const YamlEntry& root, std::span<const PluginTraits> plugins,
                         const ConfigObject* before = nullptr);

// Which SchedulerConfig object applies: that of the first of `served` to have one. Null if none has.
const ConfigObjects::value_type* scheduler_object(const ConfigObjects& objects, std::span<const Name> served);

// `file` with each object in place of its namesake. A queue or shard carries its fault, to which the Cluster
// adds those of missing parents and cycles.
Config with_objects(Config file, const ConfigObjects& objects, std::span<const Name> served);

}  // namespace muster
