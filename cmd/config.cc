// `muster config`: prints the defaults, checks config files, and imports other schedulers' settings.

#include <iostream>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "cmd/config_import.h"
#include "cmd/safe_edit.h"
#include "cmd/subcommand.h"
#include "config/messages.h"
#include "config/writer.h"
#include "plugins/registry.h"
#include "scheduler/simulate/files.h"
#include "scheduler/simulate/tree.h"

namespace muster {
namespace {

constexpr const char* kConfigExamples = R"(Examples:

  muster config defaults > config.yaml
  kubectl get queues.scheduling.run.ai -o yaml | muster config import -f - --write config.yaml --yes
  muster config check config.yaml

docs/configuration.md describes every field.)";

// A dump is many times larger than the config that it gives.
constexpr size_t kMaxImportBytes = size_t{32} << 20;

struct ConfigOptions {
  std::vector<std::string> files;
  std::vector<std::string> flagged_files;
  std::vector<std::string> scheduler_names;
  std::optional<std::string> target;
  bool yes = false;

  ConfigContext context() const {
    const bool given = !scheduler_names.empty();
    return {.plugins = plugin_traits(),
            .scheduler_names = given ? scheduler_names : std::vector<std::string>{"muster"},
            .names_given = given};
  }
};

void print_notes(std::span<const std::string> notes) {
  for (const std::string& note : notes) std::cerr << "muster: " << note << "\n";
}

// Read off a real profile in which every other scorer is disabled. 0 if the plugin does not score there.
int weight_in_force(std::string_view name, bool named) {
  Config config;
  for (const PluginTraits& other : plugin_traits()) {
    if (other.scores && (named || other.name != name)) {
      config.plugins.emplace(other.name, PluginSettings{.enabled = other.name == name});
    }
  }
  const Profile profile = make_profiles(config).base;
  if (!profile.scores.empty()) return static_cast<int>(profile.scores.front().weight);
  return profile.cluster_scores.empty() ? 0 : static_cast<int>(profile.cluster_scores.front().weight);
}

std::string defaults_in_force() {
  PluginSettingsByName defaults;
  for (const PluginTraits& plugin : plugin_traits()) {
    PluginSettings& settings = defaults[std::string(plugin.name)];
    settings.enabled = !plugin.scores || weight_in_force(plugin.name, false) > 0;
    if (plugin.scores) settings.weight = weight_in_force(plugin.name, true);
    if (!plugin.strategies.empty()) settings.strategy = plugin.strategies.front();
  }
  return defaults_document(plugin_traits(), defaults);
}

// Of a snapshot, only the items matter here.
absl::Status each_object_in(const simulate::File& file, simulate::VisitObject visit) {
  return simulate::for_each_object(file, visit, [](const YamlEntry&) { return absl::OkStatus(); });
}

// The names of the objects of one kind in a config's text.
absl::StatusOr<std::set<std::string>> names_of_kind(std::string_view kind, const simulate::File& file) {
  std::set<std::string> names;
  absl::Status status = each_object_in(file, [&](const YamlEntry& object) {
    if (simulate::text_of(object, "kind") == kind) {
      names.emplace(simulate::text_of(simulate::member(object, "metadata"), "name"));
    }
    return absl::OkStatus();
  });
  if (!status.ok()) return status;
  return names;
}

// `text` with `documents` in it, provided that the daemon would accept that.
absl::StatusOr<std::string> checked_merge(std::string_view text, const std::string& name,
                                          std::span<const std::string> documents,
                                          const ConfigContext& context) {
  absl::StatusOr<std::string> merged = with_documents(text, name, documents);
  if (!merged.ok()) return merged;
  const absl::Status status = parse_config(*merged, name, context).status();
  if (status.ok()) return merged;
  return absl::InvalidArgumentError(
      absl::StrCat("nothing was written, since the result would not be valid: ", status.message()));
}

absl::Status run_config_defaults(const ConfigOptions& options) {
  const std::string defaults = defaults_in_force();
  if (!options.target) return print(defaults);
  const std::string& path = *options.target;
  return edit_file(
      path, options.yes, kMaxYamlBytes, [&](std::string_view text) -> absl::StatusOr<std::string> {
        const absl::StatusOr<Config> config = parse_config(text, path, options.context());
        if (!config.ok()) return config.status();
        const auto present = names_of_kind("SchedulerConfig", {path, std::string(text)});
        if (!present.ok()) return present.status();
        if (!present->empty()) {
          std::cerr << "muster: " << path << " has a SchedulerConfig already, which is kept\n";
          return std::string(text);
        }
        if (!config->profiles.empty()) {
          return absl::FailedPreconditionError(
              path + " was not changed: muster's defaults would override its KubeSchedulerConfiguration");
        }
        return checked_merge(text, path, std::span(&defaults, 1), options.context());
      });
}

absl::StatusOr<std::string> check_config_file(const std::string& path, const ConfigContext& context) {
  const absl::StatusOr<simulate::File> file = simulate::load_file(path, kMaxYamlBytes);
  if (!file.ok()) return file.status();
  const absl::StatusOr<Config> config = parse_config(file->text, file->name, context);
  if (!config.ok()) return config.status();
  print_notes(config->notices);
  if (const auto documents = parse_yaml(file->text, file->name); documents.ok() && documents->empty()) {
    return file->name + ": valid, but it holds no documents, so the defaults apply\n";
  }
  const auto count = [](size_t number, std::string_view noun) {
    return absl::StrCat(number, " ", noun, number == 1 ? "" : "s");
  };
  std::vector<std::string> parts = {count(config->queues.size(), "queue"),
                                    count(config->shards.size(), "shard"),
                                    count(config->plugins.size(), "plugin setting")};
  if (!config->profiles.empty()) parts.push_back(count(config->profiles.size(), "kube-scheduler profile"));
  if (!config->notices.empty()) parts.push_back(count(config->notices.size(), "notice"));
  return absl::StrCat(file->name, ": valid: ", absl::StrJoin(parts, ", "), "\n");
}

absl::Status run_config_check(const ConfigOptions& options) {
  if (options.files.empty())
    return absl::InvalidArgumentError("config check needs a FILE, or - for standard input");
  size_t invalid = 0;
  for (const std::string& path : options.files) {
    const absl::StatusOr<std::string> summary = check_config_file(path, options.context());
    if (summary.ok()) {
      if (absl::Status status = print(*summary); !status.ok()) return status;
      continue;
    }
    if (options.files.size() == 1) return summary.status();
    std::cerr << "muster: " << summary.status().message() << "\n";
    ++invalid;
  }
  if (invalid == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(invalid, " of ", options.files.size(), " files did not pass"));
}

// An import replaces a whole document, and so drops what only muster's own kinds can say.
void note_dropped_fields(const simulate::File& before, const simulate::File& after) {
  auto fields_of = [](const simulate::File& file) {
    std::set<std::string> fields;
    each_object_in(file, [&](const YamlEntry& object) {
      const std::string_view kind = simulate::text_of(object, "kind");
      const std::string name =
          kind == "Queue" ? " " + in_quotes(simulate::text_of(simulate::member(object, "metadata"), "name"))
                          : "";
      for (const YamlEntry& field : simulate::entries_of(object, "spec"))
        fields.insert(absl::StrCat(kind, name, " loses spec.", printable(field.key)));
      return absl::OkStatus();
    }).IgnoreError();  // Both have been read already.
    return fields;
  };
  std::vector<std::string> dropped;
  std::ranges::set_difference(fields_of(before), fields_of(after), std::back_inserter(dropped));
  print_notes(dropped);
}

absl::Status run_config_import(const ConfigOptions& options) {
  if (options.files.empty()) {
    return absl::InvalidArgumentError("config import needs -f FILE, or -f - for standard input");
  }
  if (options.scheduler_names.size() > 1) {
    return absl::InvalidArgumentError("config import takes one --scheduler-name");
  }
  std::vector<ConfigDocument> objects;
  for (const std::string& path : options.files) {
    const absl::StatusOr<simulate::File> file = simulate::load_file(path, kMaxImportBytes);
    if (!file.ok()) return file.status();
    absl::Status status = each_object_in(*file, [&](const YamlEntry& object) {
      objects.push_back({file->name, object});
      return absl::OkStatus();
    });
    if (!status.ok()) return status;
  }
  const std::string name = options.target.value_or("<output>");
  const auto import_into = [&](std::string_view text) -> absl::StatusOr<std::string> {
    const auto queues = names_of_kind("Queue", {name, std::string(text)});
    if (!queues.ok()) return queues.status();
    const absl::StatusOr<Import> imported = import_objects(objects, *queues, options.context());
    if (!imported.ok()) return imported.status();
    print_notes(imported->notes);
    if (imported->documents.empty()) {
      return absl::InvalidArgumentError(
          "found nothing to import: give a KubeSchedulerConfiguration, or Queues of KAI or Volcano");
    }
    absl::StatusOr<std::string> merged = checked_merge(text, name, imported->documents, options.context());
    if (merged.ok()) note_dropped_fields({name, std::string(text)}, {name, *merged});
    return merged;
  };
  if (options.target) return edit_file(name, options.yes, kMaxYamlBytes, import_into);
  const absl::StatusOr<std::string> text = import_into("");
  return text.ok() ? print(*text) : text.status();
}

void add_write_flags(CLI::App& command, ConfigOptions& options, const std::string& help) {
  CLI::Option* write =
      command
          .add_option_function<std::string>(
              "--write,--into", [&options](const std::string& path) { options.target = path; }, help)
          ->check(
              [](const std::string& path) { return path.empty() || path == "-" ? "must name a file" : ""; })
          ->type_name("FILE");
  command.add_flag("-y,--yes", options.yes, "Write without asking")->needs(write);
}

}  // namespace

void add_config(CLI::App& app, const Options& outer, Subcommands& subcommands) {
  const auto values = std::make_shared<ConfigOptions>();
  ConfigOptions& options = *values;
  CLI::App& config = *app.add_subcommand("config", "Print the defaults, check a config, or import one");
  config.footer(kConfigExamples)->require_subcommand(1);
  const auto add = [&](const std::string& name, const std::string& help, auto run) -> CLI::App& {
    CLI::App* command = config.add_subcommand(name, help);
    add_names(*command, "--scheduler-name", options.scheduler_names,
              "As the daemon's: chooses among several SchedulerConfigs or profiles");
    subcommands.emplace_back(command, [values, run, &outer] {
      values->files.insert_range(values->files.begin(), values->flagged_files);
      if (values->scheduler_names.empty()) values->scheduler_names = outer.scheduler_names;
      if (run == run_config_check && !outer.config_file.empty()) values->files.push_back(outer.config_file);
      return run(*values);
    });
    return *command;
  };

  CLI::App& defaults = add("defaults", "Print a SchedulerConfig with every default", run_config_defaults);
  add_write_flags(defaults, options, "Add it to this file, unless that has a SchedulerConfig");

  CLI::App& check = add("check", "Read config files as the daemon would", run_config_check);
  check.add_option("files", options.files, "Config files; - is standard input")->type_name("FILE");
  check.add_option("-f,--filename,--config", options.flagged_files, "The same")->type_name("FILE");

  CLI::App& importing =
      add("import", "Convert a KubeSchedulerConfiguration, or KAI's or Volcano's Queues", run_config_import);
  importing.add_option("files", options.files, "YAML or JSON, or kubectl dumps; - is standard input")
      ->type_name("FILE");
  importing.add_option("-f,--filename", options.flagged_files, "The same")->type_name("FILE");
  add_write_flags(importing, options,
                  "Change this file: replace documents of the same kind and name, add the rest");
}

}  // namespace muster
