#include "scheduler/simulate/input.h"

#include <algorithm>
#include <set>

#include "scheduler/simulate/files.h"
#include "scheduler/simulate/tree.h"

namespace muster::simulate {
namespace {

// A SchedulerConfig that applies has the empty name, whatever it is called.
std::pair<std::string_view, std::string_view> config_key(const YamlEntry& object) {
  const std::string_view kind = text_of(object, "kind");
  return {kind, kind == "SchedulerConfig" ? "" : text_of(member(object, "metadata"), "name")};
}

}  // namespace

absl::StatusOr<std::vector<ConfigDocument>> load_config(const std::string& path) {
  std::vector<ConfigDocument> documents;
  const absl::StatusOr<File> file = load_file(path, kMaxYamlBytes);
  if (!file.ok()) return file.status();
  const absl::StatusOr<std::vector<YamlEntry>> roots = parse_yaml(file->text, file->name);
  if (!roots.ok()) return roots.status();
  for (const YamlEntry& root : *roots) {
    const bool is_list = text_of(root, "kind") == "List" && !entries_of(root, "items").empty();
    for (const YamlEntry& object : is_list ? entries_of(root, "items") : std::span(&root, 1)) {
      if (is_set(object)) documents.push_back({file->name, object});
    }
  }
  return documents;
}

absl::StatusOr<Config> configure(const Input& input, std::vector<ConfigDocument> documents,
                                 const ConfigContext& context) {
  if (documents.empty()) documents = input.saved_config;
  std::vector<ConfigDocument> objects;
  std::set<std::pair<std::string_view, std::string_view>> replaced;
  for (const ConfigDocument& object : input.config_objects) {
    const std::string_view name = text_of(member(object.root, "metadata"), "name");
    const bool for_another_scheduler = text_of(object.root, "kind") == "SchedulerConfig" && !name.empty() &&
                                       !std::ranges::contains(context.scheduler_names, name);
    if (for_another_scheduler) continue;
    objects.push_back(object);
    replaced.insert(config_key(object.root));
  }
  std::erase_if(documents,
                [&](const ConfigDocument& document) { return replaced.contains(config_key(document.root)); });
  documents.append_range(objects);

  absl::StatusOr<Config> config = read_config(documents, context);
  if (!config.ok()) return config;
  if (input.mode == Input::Mode::kFill) config->evict = EvictionPolicy::Scope::kNone;
  if (input.shares_gpus) config->gpu_sharing = {.mode = GpuSharingPolicy::Mode::kNumbersOnly};
  if (config->sharing.require_declared_queue) return config;
  for (const Name& queue : input.implied_queues) {
    if (!std::ranges::contains(config->queues, queue, &QueueSpec::name))
      config->queues.push_back({.name = queue});
  }
  return config;
}

}  // namespace muster::simulate
