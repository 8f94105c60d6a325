// A parsed manifest as the cache's decoders read it, with errors that name the line and the field.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "config/yaml_tree.h"
#include "scheduler/kube/wire.h"

namespace muster::simulate {

inline bool is_set(const YamlEntry& entry) { return entry.node && entry.node->type != YamlNode::Type::kNull; }
// These give an entry with no node, no text or no entries for what is absent or of another type.
const YamlEntry& member(const YamlEntry& map, std::string_view key);
std::string_view text_of(const YamlEntry& map, std::string_view key);
std::span<const YamlEntry> entries_of(const YamlEntry& map, std::string_view key);

// A copy that has `text` at `path`, unless it has some other text there already.
YamlEntry with_default(const YamlEntry& map, std::initializer_list<std::string_view> path,
                       std::string_view text);

// Fails if any read of the Source did, even one that `visit` passed over.
absl::Status read_tree(std::string_view file_name, const YamlEntry& object, kube::Source::Visitor visit);

template <class Wire>
absl::Status read_tree_into(std::string_view file_name, const YamlEntry& object, Wire& wire) {
  return read_tree(file_name, object,
                   [&](const kube::Source& source) { return kube::read_into(source, wire); });
}

}  // namespace muster::simulate
