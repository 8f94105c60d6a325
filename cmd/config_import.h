// Turns other schedulers' objects into muster's documents, and lists what does not carry over.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "config/documents.h"

namespace muster {

struct Import {
  std::vector<std::string> documents;
  std::vector<std::string> notes;  // Each as `FILE:LINE: field.path: remark`.
};

// `other_queues` are declared beside the result, and so may be parents.
absl::StatusOr<Import> import_objects(std::span<const ConfigDocument> objects,
                                      const std::set<std::string>& other_queues,
                                      const ConfigContext& context);

}  // namespace muster
