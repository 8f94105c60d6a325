// Reads the files of a simulation: their text, and the API objects in YAML or JSON.
#pragma once

#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "config/yaml_tree.h"

namespace muster::simulate {

inline constexpr size_t kMaxManifestBytes = size_t{4096} << 20;

struct File {
  std::string name;  // For messages.
  std::string text;  // Without a byte order mark.
};

// The path `-` stands for standard input.
absl::StatusOr<File> load_file(const std::string& path, size_t max_bytes);

// Visits each document, and in place of a list its items. Those of a typed list are given their kind.
// A Snapshot is such a list. The rest of it goes to `visit_snapshot`, before or after its items.
using VisitObject = absl::FunctionRef<absl::Status(const YamlEntry&)>;
absl::Status for_each_object(const File& file, VisitObject visit, VisitObject visit_snapshot);

}  // namespace muster::simulate
