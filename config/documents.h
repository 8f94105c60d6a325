// A config made of documents that are already parsed, and may come from several files.
#pragma once

#include <span>
#include <string>

#include "config/config.h"
#include "config/yaml_tree.h"

namespace muster {

struct ConfigDocument {
  std::string file_name;
  YamlEntry root;
};

// As parse_config() reads one file that holds them all.
absl::StatusOr<Config> read_config(std::span<const ConfigDocument> documents, const ConfigContext& context);

}  // namespace muster
