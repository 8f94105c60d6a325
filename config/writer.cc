#include "config/writer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <ranges>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "config/messages.h"
#include "config/text_diff.h"
#include "config/yaml_tree.h"

namespace muster {
namespace {

std::string document_head(std::string_view kind, std::string_view name) {
  return absl::StrCat("apiVersion: muster.scheduler/v1\nkind: ", kind, "\n",
                      name.empty() ? "" : absl::StrCat("metadata:\n  name: ", yaml_text(name), "\n"));
}

std::string_view yaml_flag(bool value) { return value ? "true" : "false"; }

// The shortest text that reads back as the same number.
std::string yaml_number(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

std::string yaml_amount(const Name& resource, int64_t amount) {
  std::string text = format_amount(resource, amount);
  for (const char suffix : std::string_view("EPTGM")) {
    const size_t zeros = 3 * (std::string_view("kMGTPE").find(suffix) + 1);
    const std::string whole = absl::StrCat(resource == kCpu ? amount / 1000 : amount);
    if (text.ends_with('m') || !whole.ends_with(std::string(zeros, '0'))) continue;
    if (whole.size() - zeros < text.size()) return whole.substr(0, whole.size() - zeros) + suffix;
  }
  return text;
}

std::string yaml_amounts(std::string_view indent, std::string_view key, const Resources& amounts) {
  std::string out = amounts.empty() ? "" : absl::StrCat(indent, key, ":\n");
  for (const auto& [resource, amount] : amounts) {
    absl::StrAppend(&out, indent, "  ", yaml_text(resource.text()), ": ", yaml_amount(resource, amount),
                    "\n");
  }
  return out;
}

std::string yaml_pools(std::string_view key, Pool::Kind kind, std::span<const PoolTerms> pools) {
  std::string out;
  for (const PoolTerms& terms : pools) {
    if (terms.pool.kind != kind) continue;
    absl::StrAppend(&out, "    ", yaml_text(terms.pool.name.text()), ":\n",
                    yaml_amounts("      ", "quota", terms.quota),
                    yaml_amounts("      ", "limit", terms.limit));
    if (terms.weight) absl::StrAppend(&out, "      weight: ", yaml_number(*terms.weight), "\n");
    if (terms.priority) absl::StrAppend(&out, "      priority: ", *terms.priority, "\n");
  }
  return out.empty() ? "" : absl::StrCat("  ", key, ":\n", out);
}

std::string yaml_plugin(std::string_view name, const PluginSettings& settings) {
  std::vector<std::string> fields;
  if (settings.enabled) fields.push_back(absl::StrCat("enabled: ", yaml_flag(*settings.enabled)));
  if (settings.weight) fields.push_back(absl::StrCat("weight: ", *settings.weight));
  if (settings.strategy) fields.push_back("strategy: " + yaml_text(*settings.strategy));
  return absl::StrCat("    ", yaml_text(name), ": {", absl::StrJoin(fields, ", "), "}");
}

std::string yaml_extender(const ExtenderConfig& extender) {
  const PeerAddress& peer = extender.peer;
  std::string out = absl::StrCat("    - urlPrefix: ", yaml_text(peer.url), "\n");
  const auto line = [&](bool applies, const auto&... parts) {
    if (applies) absl::StrAppend(&out, "      ", parts..., "\n");
  };
  const auto text = [&](std::string_view key, const std::string& value) {
    line(!value.empty(), key, ": ", yaml_text(value));
  };
  text("filterVerb", extender.filter_verb);
  text("prioritizeVerb", extender.prioritize_verb);
  text("bindVerb", extender.bind_verb);
  text("preemptVerb", extender.preempt_verb);
  line(extender.weight != 0, "weight: ", extender.weight);
  line(extender.timeout != ExtenderConfig().timeout, "httpTimeout: ", absl::FormatDuration(extender.timeout));
  line(extender.caches_nodes, "nodeCacheCapable: true");
  line(extender.ignorable, "ignorable: true");
  line(!extender.managed_resources.empty(), "managedResources:");
  for (const Name& resource : extender.managed_resources) {
    line(true, "  - {name: ", yaml_text(resource.text()),
         std::ranges::contains(extender.ignored_resources, resource) ? ", ignoredByScheduler: true}" : "}");
  }
  line(peer != PeerAddress{.url = peer.url}, "tlsConfig:");
  line(peer.insecure, "  insecure: true");
  text("  serverName", peer.server_name);
  text("  caFile", peer.ca_file);
  text("  certFile", peer.certificate_file);
  text("  keyFile", peer.key_file);
  text("  caData", absl::Base64Escape(peer.ca));
  text("  certData", absl::Base64Escape(peer.certificate));
  text("  keyData", absl::Base64Escape(peer.key));
  return out;
}

std::string_view scope_word(EvictionPolicy::Scope scope) {
  using enum EvictionPolicy::Scope;
  return scope == kOwn ? "own" : scope == kAll ? "all" : "none";
}

const YamlEntry* entry_at(const YamlEntry* map, std::string_view key) {
  if (map == nullptr) return nullptr;
  const auto found = std::ranges::find(map->node->entries, key, &YamlEntry::key);
  return found == map->node->entries.end() ? nullptr : &*found;
}

using KindAndName = std::pair<std::string, std::string>;

KindAndName kind_and_name(const YamlEntry& document) {
  const auto text = [](const YamlEntry* entry) { return entry == nullptr ? "" : entry->node->text; };
  return {text(entry_at(&document, "kind")), text(entry_at(entry_at(&document, "metadata"), "name"))};
}

// A map's keys may stand in any order.
bool same_values(const YamlEntry* one, const YamlEntry* other) {
  if (one == nullptr || other == nullptr) return one == other;
  const YamlNode& left = *one->node;
  const YamlNode& right = *other->node;
  if (left.type != right.type || left.text != right.text || left.entries.size() != right.entries.size()) {
    return false;
  }
  for (size_t i = 0; i < left.entries.size(); ++i) {
    const YamlEntry& entry = left.entries[i];
    const bool by_key = left.type == YamlNode::Type::kMap;
    if (!same_values(&entry, by_key ? entry_at(other, entry.key) : &right.entries[i])) return false;
  }
  return true;
}

struct PresentDocument {
  const YamlEntry* root;
  bool in_list;
};

void index_documents(std::span<const YamlEntry> roots, bool in_list,
                     std::map<KindAndName, PresentDocument>& index) {
  for (const YamlEntry& root : roots) {
    KindAndName identity = kind_and_name(root);
    const YamlEntry* items = entry_at(&root, "items");
    if (identity.first == "List" && items != nullptr) index_documents(items->node->entries, true, index);
    index.emplace(std::move(identity), PresentDocument{&root, in_list});
  }
}

bool is_document_marker(std::string_view line) {
  return (absl::ConsumePrefix(&line, "---") || absl::ConsumePrefix(&line, "...")) &&
         (line.empty() || absl::ascii_isspace(line.front()));
}

// The comments and blank lines around a document are no part of it.
void replace_document(std::span<std::string> lines, size_t first, const std::string& document) {
  size_t end = first + 1;
  for (size_t i = end; i < lines.size() && !is_document_marker(lines[i]); ++i) {
    const std::string_view content = absl::StripAsciiWhitespace(lines[i]);
    if (!content.empty() && !content.starts_with('#')) end = i + 1;
  }
  const bool on_marker = is_document_marker(lines[first]);
  std::ranges::fill(lines.subspan(first, end - first), "");
  lines[first] = absl::StrCat(on_marker ? "---\n" : "", document);
}

}  // namespace

std::string yaml_text(std::string_view text) {
  constexpr std::array<std::string_view, 9> kWords = {"true", "false", "yes", "no",  "on",
                                                      "off",  "y",     "n",   "null"};
  const auto harmless = [](char c) { return absl::ascii_isalnum(c) || std::string_view("-_./").contains(c); };
  if (!text.empty() && absl::ascii_isalpha(text.front()) && std::ranges::all_of(text, harmless) &&
      !std::ranges::contains(kWords, absl::AsciiStrToLower(text))) {
    return std::string(text);
  }
  std::string out = "\"";
  for (const char c : text) {
    if (absl::ascii_iscntrl(c)) {
      absl::StrAppend(&out, "\\x", absl::Hex(c, absl::kZeroPad2));
      continue;
    }
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  return out + '"';
}

std::string queue_document(const QueueSpec& queue) {
  const QueueSpec usual;
  std::string spec;
  const auto field = [&](std::string_view key, const absl::AlphaNum& value) {
    absl::StrAppend(&spec, "  ", key, ": ", value, "\n");
  };
  const auto duration = [&](std::string_view key, const std::optional<absl::Duration>& value) {
    if (value) field(key, absl::FormatDuration(*value));
  };
  if (!queue.parent.empty()) field("parent", yaml_text(queue.parent.text()));
  absl::StrAppend(&spec, yaml_amounts("  ", "quota", queue.quota), yaml_amounts("  ", "limit", queue.limit));
  if (queue.weight != usual.weight) field("weight", yaml_number(queue.weight));
  if (queue.priority != usual.priority) field("priority", queue.priority);
  absl::StrAppend(&spec, yaml_pools("shards", Pool::Kind::kShard, queue.pools),
                  yaml_pools("gpuModels", Pool::Kind::kGpuModel, queue.pools));
  if (queue.namespaces) {
    const auto append = [](std::string* out, const Name& name) { *out += yaml_text(name.text()); };
    field("namespaces", absl::StrCat("[", absl::StrJoin(*queue.namespaces, ", ", append), "]"));
  }
  if (queue.paused != usual.paused) field("paused", yaml_flag(queue.paused));
  if (queue.reclaimable != usual.reclaimable) field("reclaimable", yaml_flag(queue.reclaimable));
  duration("minRuntime", queue.min_runtime);
  duration("defaultMaxRuntime", queue.default_max_runtime);
  duration("maxRuntimeLimit", queue.max_runtime_cap);
  if (!queue.user_label.empty()) field("userLabel", yaml_text(queue.user_label.text()));
  return absl::StrCat(document_head("Queue", queue.name.text()), spec.empty() ? "spec: {}\n" : "spec:\n",
                      spec);
}

std::string scheduler_document(std::string_view name, const PluginSettingsByName& plugins,
                               EvictionPolicy::Scope evict, std::span<const ExtenderConfig> extenders) {
  std::string out = absl::StrCat(document_head("SchedulerConfig", name),
                                 "spec:\n  evict: ", scope_word(evict), "\n  plugins:\n");
  for (const auto& [plugin, settings] : plugins) absl::StrAppend(&out, yaml_plugin(plugin, settings), "\n");
  if (!extenders.empty()) out += "  extenders:\n";
  for (const ExtenderConfig& extender : extenders) out += yaml_extender(extender);
  return out;
}

std::string defaults_document(std::span<const PluginTraits> plugins, const PluginSettingsByName& defaults) {
  const Policy policy = policy_of(Config(), {});
  const SharingPolicy& sharing = policy.sharing;
  std::string out = absl::StrCat("# What muster does with no config. Any field may be left out.\n",
                                 document_head("SchedulerConfig", ""), "spec:\n");
  const auto field = [&](std::string_view key, const absl::AlphaNum& value, std::string_view comment) {
    absl::StrAppend(&out, "  # ", comment, "\n  ", key, ": ", value, "\n");
  };
  field("evict", scope_word(policy.eviction.scope),
        "Whose pods preemption may evict: own (those that name this scheduler), all or none.");
  field("gangGracePeriod", absl::FormatDuration(policy.eviction.gang_grace_period),
        "How long a started gang may stay below its minimum before it loses its protection.");
  field("consolidate", yaml_flag(policy.eviction.consolidates),
        "With true, preemptible pods are moved so that a waiting gang fits.");
  field("reserveAfter", sharing.reserve_after ? absl::FormatDuration(*sharing.reserve_after) : "never",
        "How long a gang waits before room is held for it: a duration such as 15m, or never.");
  field("maxReservations", sharing.max_reservations, "How many gangs may hold room at once.");
  field("requireDeclaredQueue", yaml_flag(sharing.require_declared_queue),
        "With true, pods outside the declared queues wait.");
  field("gpuModelLabel", yaml_text(sharing.gpu_model_label.text()),
        "The node label whose values a queue's gpuModels names.");
  field("usageHalfLife", sharing.usage_half_life ? absl::FormatDuration(*sharing.usage_half_life) : "null",
        "A duration in which a queue's past use fades by half. With null, past use does not count.");
  field("reclaimDelay", absl::FormatDuration(sharing.reclaim_delay),
        "How long reclaim waits after a Queue object changes, for the changes that may follow.");
  field("telemetry", "null", "Rules that keep pods off nodes, rank nodes and label them, by metrics.");
  field("intelGpus", yaml_flag(policy.intel_gpus),
        "With true, requests for Intel GPUs are fitted card by card.");
  field("extenders", "[]", "Scheduler extenders, as in a KubeSchedulerConfiguration.");
  out +=
      "  # A guard enforces a constraint, and is always on. A score ranks the nodes that pass, in "
      "proportion\n"
      "  # to its weight. On a guard that also scores, `enabled: false` drops only the score.\n"
      "  plugins:\n";
  for (const PluginTraits& plugin : plugins) {
    if (plugin.name == "GpuSharing") {
      absl::StrAppend(&out,
                      "    GpuSharing: {enabled: false, reservation: pod, namespace: ", policy.gpu_sharing.ns,
                      ", admission: false, standInPods: false}  # Also takes image and runtimeClassName.\n");
      continue;
    }
    std::vector<std::string> facts;
    if (plugin.guards || plugin.scores) {
      facts.emplace_back(!plugin.scores ? "Guard." : plugin.guards ? "Guard and score." : "Score.");
    }
    if (!plugin.per_shard) facts.emplace_back("Acts on all shards at once.");
    if (!plugin.strategies.empty()) {
      facts.push_back(absl::StrCat("Strategies: ", absl::StrJoin(plugin.strategies, ", "), "."));
    }
    absl::StrAppend(&out, yaml_plugin(plugin.name, defaults.find(plugin.name)->second),
                    facts.empty() ? "" : "  # ", absl::StrJoin(facts, " "), "\n");
  }
  return out;
}

absl::StatusOr<std::string> with_documents(std::string_view text, std::string_view file_name,
                                           std::span<const std::string> documents) {
  const absl::StatusOr<std::vector<YamlEntry>> roots = parse_yaml(text, file_name);
  if (!roots.ok()) return roots.status();
  std::map<KindAndName, PresentDocument> present;
  index_documents(*roots, false, present);
  const std::vector<std::string_view> old_lines = lines_with_ends(text);
  std::vector<std::string> lines(old_lines.begin(), old_lines.end());

  std::vector<std::string_view> added;
  for (const std::string& document : documents) {
    const absl::StatusOr<std::vector<YamlEntry>> parsed = parse_yaml(document, "<new document>");
    if (!parsed.ok()) return parsed.status();
    const YamlEntry& root = parsed->front();
    const auto [kind, name] = kind_and_name(root);
    auto old = present.find({kind, name});
    if (old == present.end() && kind == "SchedulerConfig") old = present.find({kind, ""});
    if (old == present.end()) {
      added.push_back(document);
      continue;
    }
    const auto [old_root, in_list] = old->second;
    if (same_values(entry_at(old_root, "spec"), entry_at(&root, "spec"))) continue;
    if (in_list) {
      return located_error(file_name, old_root->line, "",
                           absl::StrCat("cannot replace the ", kind, " ", in_quotes(name),
                                        " inside a List; remove it, or make it a document of its own"));
    }
    replace_document(lines, old_root->line - 1, document);
  }

  std::string out = absl::StrJoin(lines, "");
  if (added.empty()) return out;
  if (!out.empty() && !out.ends_with('\n')) out += '\n';
  if (!roots->empty() && !out.ends_with("\n---\n")) out += "---\n";
  return out + absl::StrJoin(added, "---\n");
}

}  // namespace muster
