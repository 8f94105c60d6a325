// Sorts a gang's waiting pods into those that may be placed and those that something else holds back.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "framework/gang.h"
#include "scheduler/cycle/node_chooser.h"
#include "scheduler/cycle/observer.h"

namespace muster {

// What the actions of a cycle work with.
struct Workbench {
  Cluster& cluster;
  const Profiles& profiles;
  NodeChooser& chooser;
  std::span<const Name> served_shards;  // Empty for all.
  absl::Time now;
  bool any_gang_lapsed = false;
  Observer& observer = unobserved;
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
  // What the gang sleeps on afterwards.
  Topics read;
  absl::Time alarm = absl::InfiniteFuture();

  void wake_at(absl::Time time) { alarm = std::min(alarm, time); }
  void watch_too(const Roster& other) {
    for (const Topic& topic : other.read) read.add(topic);
    wake_at(other.alarm);
  }
  // `message` with the gang's name in front, unless this is a lone pod.
  std::string about_gang(std::string_view message) const;
};

// kDeferred counts a pod as ready if only the use of its declared queue holds it back.
enum class QueueRules { kApplied, kDeferred };

Roster call_roll(const Workbench& bench, const Gang& gang, QueueRules queue_rules = QueueRules::kApplied);

// Where room was last held for the pod, by this process or the one before.
inline const Name& last_nomination(const Pod& pod) {
  return pod.reported ? pod.reported->nominated_node : pod.revision.nominated_node;
}

// Asks each Admit plugin in turn.
std::optional<Wait> admit(const Workbench& bench, std::span<Pod* const> pods, Topics& read);

}  // namespace muster
