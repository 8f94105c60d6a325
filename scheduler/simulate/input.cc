#include "scheduler/simulate/input.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "config/messages.h"
#include "config/objects.h"
#include "scheduler/simulate/files.h"
#include "scheduler/simulate/tree.h"

namespace muster::simulate {
namespace {

// An object that a cluster has stored refuses only itself, as it does there. One that is only a manifest so
// far gets the error, with its line.
absl::StatusOr<ConfigObjects> read_objects(std::span<const ConfigDocument> documents,
                                           const ConfigContext& context, std::span<const Name> served) {
  ConfigObjects objects;
  for (const auto& [file_name, root] : documents) {
    const YamlEntry& metadata = member(root, "metadata");
    const auto* kind = std::ranges::find(kObjectKinds, text_of(root, "kind"), kind_name);
    if (kind == kObjectKinds.end()) continue;
    const std::string_view name = text_of(metadata, "name");
    const ConfigKey key{*kind, name.empty() && *kind == ObjectKind::kScheduler ? served.front() : Name(name)};
    if (*kind == ObjectKind::kScheduler && !std::ranges::contains(served, key.second)) continue;
    ConfigObject& object = objects[key] = read_object(key, root, context.plugins);
    if (object.fault.empty()) continue;
    if (text_of(metadata, "uid").empty())
      return read_config(std::array{ConfigDocument{file_name, root}}, context).status();
    object.terms.notices.push_back(
        absl::StrCat(kind_name(*kind), " ", printable(name), " is refused: ", object.fault));
  }
  return objects;
}

// Manifests are checked against each other as a file's documents are, unless a cluster has stored some.
absl::Status check_together(std::span<const ConfigDocument> file, std::span<const ConfigDocument> manifests,
                            const ConfigContext& context) {
  auto key_of = [](const ConfigDocument& document) {
    return std::pair(text_of(document.root, "kind"), text_of(member(document.root, "metadata"), "name"));
  };
  auto is_stored = [](const ConfigDocument& document) {
    return !text_of(member(document.root, "metadata"), "uid").empty();
  };
  if (manifests.empty() || std::ranges::any_of(manifests, is_stored)) return absl::OkStatus();
  std::vector<ConfigDocument> all(std::from_range, file);
  std::erase_if(all, [&](const ConfigDocument& document) {
    return std::ranges::contains(manifests, key_of(document), key_of);
  });
  all.append_range(manifests);
  std::erase_if(all, [&](const ConfigDocument& document) {
    return key_of(document).first.contains("SchedulerConfig");
  });
  return read_config(all, context).status();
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
  absl::StatusOr<Config> config = read_config(documents, context);
  if (!config.ok()) return config;
  const std::vector<Name> served =
      policy_of(*config, {context.scheduler_names.begin(), context.scheduler_names.end()}).scheduler_names;
  const absl::StatusOr<ConfigObjects> objects = read_objects(input.config_objects, context, served);
  if (!objects.ok()) return objects.status();
  if (absl::Status status = check_together(documents, input.config_objects, context); !status.ok())
    return status;
  config = with_objects(*std::move(config), *objects, served);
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
