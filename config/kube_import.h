// Turns one profile of a KubeSchedulerConfiguration into a SchedulerConfig.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/documents.h"
#include "config/field.h"

namespace muster {

struct ImportedDocument {
  std::string text;
  std::vector<std::string> notes;  // What it lacks or changes, each as `FILE:LINE: field.path: remark`.
};

// Notes that `field` is left out, if it is set.
void note_not_carried(const Field& field, std::string_view why);

// Takes the first profile, unless the context was given a name. What the daemon would refuse as
// unsupported, such as an extender, is only noted.
absl::StatusOr<ImportedDocument> import_kube_scheduler(const ConfigDocument& document,
                                                       const ConfigContext& context);

}  // namespace muster
