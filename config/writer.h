// Writes muster's documents as YAML, and puts them into the text of an existing file.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "config/config.h"

namespace muster {

// Quoted unless every YAML reader takes it for this very text.
std::string yaml_text(std::string_view text);

// Leaves out what is at its default.
std::string queue_document(const QueueSpec& queue);
// A SchedulerConfig that sets only these.
std::string scheduler_document(std::string_view name, const PluginSettingsByName& plugins,
                               EvictionPolicy::Scope evict, std::span<const ExtenderConfig> extenders);
// A SchedulerConfig with a comment on every field. `defaults` has an entry for each of `plugins`.
std::string defaults_document(std::span<const PluginTraits> plugins, const PluginSettingsByName& defaults);

// `text` with each of `documents` in place of the one of its kind and name, or else at the end. A
// SchedulerConfig with no name stands for every name. All other bytes stay, and so does a document that
// already has the same fields and values.
absl::StatusOr<std::string> with_documents(std::string_view text, std::string_view file_name,
                                           std::span<const std::string> documents);

}  // namespace muster
