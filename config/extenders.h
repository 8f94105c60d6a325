// `extenders`, which has the same form in a KubeSchedulerConfiguration and in a SchedulerConfig.
#pragma once

#include <string>
#include <vector>

#include "config/peer.h"
#include "framework/extender.h"

namespace muster {

struct ExtenderConfig {
  PeerAddress peer;
  // Each is empty if the extender lacks it.
  std::string filter_verb;
  std::string prioritize_verb;
  std::string bind_verb;
  std::string preempt_verb;
  int weight = 0;
  absl::Duration timeout = absl::Seconds(5);
  bool caches_nodes = false;  // It is sent names and UIDs in place of objects.
  bool ignorable = false;
  std::vector<Name> managed_resources;
  std::vector<Name> ignored_resources;  // Among those.

  ExtenderSpec spec() const;

  bool operator==(const ExtenderConfig&) const = default;
};

Schema extenders_schema();
std::vector<ExtenderConfig> read_extenders(const Field& list);

}  // namespace muster
