// Finds the best node for one pod, or says why there is none.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "framework/profile.h"
#include "scheduler/cycle/outlook.h"

namespace muster {

// A waiting pod, and the shard that it belongs to.
struct Member {
  Pod* pod = nullptr;
  Name shard;
};

// The nodes that a search is held to. Null for all.
using Scope = std::optional<std::span<const Node* const>>;

// The pods that a gang might be able to evict: more than it may, which costs only a needless try.
struct Prey {
  int32_t below_priority = 0;
  bool by_reclaim = false;
  std::vector<Name> spared_queues;  // By reclaim, that is.

  bool includes(const Pod& pod) const {
    return pod.priority < below_priority || pod.departing() || pod.reserved ||
           (pod.gang != nullptr && pod.gang->lapsed) ||
           (by_reclaim && (pod.queue == nullptr || !std::ranges::contains(spared_queues, pod.queue->name)));
  }

  auto operator<=>(const Prey&) const = default;
};

class NodeChooser {
 public:
  NodeChooser(const Cluster& cluster, const Profiles& profiles) : cluster_(cluster), profiles_(profiles) {}

  // The shard that the pod names, else the default one, unless only others could ever take it.
  Name shard_for(const Pod& pod, Topics& read);

  // Whether some node of the shard would take the pod if it were empty.
  bool could_ever_fit(const Pod& pod, const Name& shard);

  // The pools that hold every node that could take the pod.
  Pools home_of(const Pod& pod);

  // Null if no node fits.
  Node* choose(const Member& member, Scope scope, Topics& read);
  // In kube-scheduler's form: `0/4 nodes are available: 4 Insufficient cpu.` Nodes that the member fits
  // are put down to `topology_key`, if there is one.
  std::string explain(const Member& member, const Name& topology_key = {});

  // What the ClusterFilters have to say about the member.
  std::vector<NodeTest> prepare_tests(const Member& member, Topics& read) const;
  // Whether any has.
  bool reads_other_nodes(const Member& member) const;

  // Up to date, and valid until the next call to any method.
  const Ranking& ranking(const Member& member) { return ranking(*member.pod, member.shard); }
  // Likewise: the nodes with departing pods that it will fit once those have gone.
  const std::map<Name, NodeId>& openings(const Member& member);
  // Likewise: those where room that it could use is, or will be, held for a nominated pod.
  const std::map<Name, NodeId>& held_nodes(const Member& member);
  bool any_node_held(const Member& member);

  // Adds to `read` the Topics of any change to nodes that could let the member in.
  void watch_for_room(const Member& member, Topics& read);
  // The same, and of any that would give it a new reason to wait.
  void watch_for_reasons(const Member& member, Topics& read);
  // The same, for a change after which it could fit in room that is held.
  void watch_for_held_room(const Member& member, Topics& read);
  // The same, for a change after which it could fit by evicting.
  void watch_for_victims(const Member& member, const Prey& prey, Topics& read);
  // Announces those Topics for the nodes that `news` says were freed.
  void announce_room(News& news);

 private:
  using Key = std::tuple<std::shared_ptr<const Shape>, Name, const Profile*>;

  struct CachedRanking {
    std::unique_ptr<Ranking> ranking;
    uint64_t last_use = 0;
    Outlook openings;
    Outlook held;
    // The last message for a shape that no node fits. Thousands of pods can ask for the same.
    std::vector<Ranking::Group> explained;
    std::string explanation;
    PoolId narrowest = kWholeCluster;  // That holds all nodes that could take the shape, at this version.
    uint64_t nodes_version = 0;
  };

  // Stands for all pods of one shape and shard that wait for room.
  struct Room {
    Topic fits;
    Topic new_reason;
    Topic held;
    std::vector<Judgement> reported;  // Any other is a new reason.
    bool reported_reserved = false;
    std::map<Prey, Topic> by_evicting;
  };

  Key key_of(const Pod& pod, const Name& shard) const {
    return {pod.shape, shard, &profiles_.of(pod.scheduler, shard)};
  }
  std::string count_reasons(const Member& member, const Name& topology_key);
  CachedRanking& cached(const Pod& pod, const Name& shard);
  const Ranking& ranking(const Pod& pod, const Name& shard);
  static void announce_room(const Key& key, const Room& room, std::span<const Node* const> freed, News& news);

  const Cluster& cluster_;
  const Profiles& profiles_;
  absl::flat_hash_map<Key, CachedRanking> rankings_;
  uint64_t uses_ = 0;
  NodeStates states_;
  absl::flat_hash_map<Key, Room> rooms_;
};

}  // namespace muster
