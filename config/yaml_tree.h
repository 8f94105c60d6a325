// YAML or JSON text as plain trees that know their lines, with aliases and merge keys resolved.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace muster {

inline constexpr size_t kMaxYamlBytes = 1 << 20;  // What a ConfigMap can hold.
inline constexpr size_t kMaxYamlDepth = 64;
// What all of a file's aliases may stand for, counting each key and value as its text and one byte.
inline constexpr size_t kMaxYamlAliasBytes = 1 << 20;

struct YamlNode;

// One use of a node: as a document, a list's item or a map's value. An alias is a further use.
struct YamlEntry {
  std::string key;  // Empty outside a map.
  int line = 1;     // In a map, the key's.
  std::shared_ptr<const YamlNode> node;
};

struct YamlNode {
  enum class Type { kNull, kScalar, kList, kMap };

  Type type = Type::kNull;
  std::string text;                // A scalar's, whether it was quoted or not.
  std::vector<YamlEntry> entries;  // A map's keys are unique.
  bool quoted = false;             // The scalar is text, even if it looks like a number.
};

struct YamlOptions {
  size_t max_bytes = kMaxYamlBytes;
  size_t max_alias_bytes = kMaxYamlAliasBytes;
  // Is offered each of a document's `items` as soon as it is read. One that it takes stays out of the
  // tree, so that a long list need not fit in memory.
  std::function<bool(const YamlEntry&)> take_item;
};

// The documents that are not empty. Refuses bad syntax, duplicate keys and text past a limit.
absl::StatusOr<std::vector<YamlEntry>> parse_yaml(std::string_view text, std::string_view file_name,
                                                  const YamlOptions& options = {});

}  // namespace muster
