// Sorts a gang's waiting pods into those that may be placed and those that something else holds back.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "framework/gang.h"
#include "scheduler/cycle/entitlement.h"
#include "scheduler/cycle/node_chooser.h"
#include "scheduler/cycle/observer.h"

namespace muster {

// What the actions of a cycle work with.
struct Workbench {
  Cluster& cluster;
  const Profiles& profiles;
  NodeChooser& chooser;
  Entitlements& entitlements;
  std::span<const Name> served_shards;  // Empty for all.
  absl::Time now;
  const std::set<GangId>& lapsed;
  Observer& observer = unobserved;
  absl::Time reclaims_from = absl::InfinitePast();
};

struct Roster {
  struct Held {
    Pod* pod;
    Wait wait;
  };

  const Gang* gang = nullptr;
  int minimum = 0;
  int missing = 0;                            // How many more must be placed to reach the minimum.
  std::vector<RoleMinimum> missing_of_roles;  // How many of those must be of each role.
  bool half_bound = false;
  Topology topology;
  std::vector<Member> ready;  // Oldest first.
  std::vector<Held> held;
  // Set if the gang cannot start whatever the nodes: why its ready members wait.
  std::optional<Wait> blocked;
  // What a search for victims may narrow the gang's choice to: one preferred domain, the nodes of some
  // lanes, or one node for each member. Empty is no restriction.
  bool insists_on_preferred = false;
  std::vector<Pools> lanes;
  absl::flat_hash_map<const Pod*, const Node*> pins;
  // What the gang sleeps on afterwards.
  Topics read;
  absl::Time alarm = absl::InfiniteFuture();
  absl::Duration effort;   // Of its search for victims, as an estimate.
  bool postponed = false;  // That search has to wait its turn.

  bool may_use(const Node& node) const { return lanes.empty() || std::ranges::contains(lanes, node.pools); }
  void wake_at(absl::Time time) { alarm = std::min(alarm, time); }
  void watch_too(const Roster& other) {
    for (const Topic& topic : other.read) read.add(topic);
    wake_at(other.alarm);
  }
  // `message` with the gang's name in front, unless this is a lone pod.
  std::string about_gang(std::string_view message) const;
  // `gang NAMESPACE/NAME`, or likewise `pod`. It must have a ready member.
  std::string title() const;
};

// Under a Foresight of kIdle, a pod is ready if only the use of its queue holds it back.
Roster call_roll(const Workbench& bench, const Gang& gang);

std::vector<Pod*> pods_of(std::span<const Member> members);
// The first of `pods` that would make up what the gang and each of its roles miss.
std::vector<Pod*> required_first(const Roster& roster, const std::vector<Pod*>& pods);

// Where room was last held for the pod, by this process or the one before.
inline const Name& last_nomination(const Pod& pod) {
  return pod.reported ? pod.reported->nominated_node : pod.revision.nominated_node;
}

inline bool was_nominated(const Roster& roster) {
  return std::ranges::any_of(roster.ready, [](const Member& m) { return !last_nomination(*m.pod).empty(); });
}

// For a message: rounded up, so that it seldom changes.
std::string at_minute(absl::Time time);

inline constexpr std::string_view kHoldsRoom = " Room is reserved for it";

// Whether room is held for the pod, or its status says that the process before this one held some.
inline bool holds_room(const Pod& pod) {
  const std::optional<Wait>& shown = pod.revision.condition;
  return pod.reserved || !last_nomination(pod).empty() ||
         (!pod.reported && shown && shown->message.contains(kHoldsRoom));
}

// The node that the pod is pinned to or was nominated for. Null if there is none.
const Node* promised_node(const Workbench& bench, const Roster& roster, const Pod& pod);

// What the Reserve plugins choose for the member on this node.
Reservation reserve(const Workbench& bench, const Member& member, const Node& node);

// Asks each Admit plugin in turn.
std::optional<Wait> admit(const Workbench& bench, std::span<Pod* const> pods, Topics& read);

}  // namespace muster
