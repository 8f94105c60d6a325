// Sorts a gang's waiting pods into those that may be placed and those that something else holds back.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "framework/gang.h"
#include "scheduler/cycle/node_chooser.h"

namespace muster {

// What the actions of a cycle work with.
struct Workbench {
  Cluster& cluster;
  const Profiles& profiles;
  NodeChooser& chooser;
  std::span<const Name> served_shards;  // Empty for all.
};

struct Roster {
  struct Held {
    Pod* pod;
    Wait wait;
  };

  const Gang* gang = nullptr;
  int minimum = 0;
  int missing = 0;  // How many more must be placed to reach the minimum.
  bool half_bound = false;
  std::vector<Member> ready;  // Oldest first.
  std::vector<Held> held;
  // Set if the gang cannot start whatever the nodes: why its ready members wait.
  std::optional<Wait> blocked;
  Topics read;

  // `message` with the gang's name in front, unless this is a lone pod.
  std::string about_gang(std::string_view message) const;
};

Roster call_roll(const Workbench& bench, const Gang& gang);

// Asks each Admit plugin in turn.
std::optional<Wait> admit(const Workbench& bench, std::span<Pod* const> pods, Topics& read);

}  // namespace muster
