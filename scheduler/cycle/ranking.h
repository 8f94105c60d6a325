// Every node's verdict and score for one shape in one shard. Keeping it current costs only the nodes
// that changed, and the best node is the root of a tournament tree.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "framework/gpu_ledger.h"
#include "framework/profile.h"
#include "scheduler/cycle/node_states.h"

namespace muster {

// The first Filter that a node fails. It is kNever if that or any later Filter says so.
struct Judgement {
  const Filter* filter = nullptr;  // Null if the node fits, or lies outside the shard.
  Verdict verdict;

  bool operator==(const Judgement&) const = default;
};

Judgement judge(const Profile& profile, const Name& shard, const Shape& shape, const Node& node);

// At least as many pods of this shape as fit, if `freed` were free too. Only resources are counted.
int64_t copies_that_fit(const Shape& shape, const Node& node, const Usage& freed = {});

// What a Filter would see of the node if the pods that `gone` accepts had left it.
Node without(const Node& node, auto gone) {
  Node cleared{{node.name, node.labels, node.taints, node.unschedulable, node.allocatable},
               node.id,
               node.exists,
               node.shard};
  cleared.pods.reserve(node.pods.size());
  cleared.requested = node.requested;
  for (Pod* pod : node.pods) {
    if (gone(*pod)) {
      cleared.requested.add(pod->shape->requests, -1);
    } else {
      cleared.pods.push_back(pod);
    }
  }
  cleared.gpu_memory = node.gpu_memory;
  cleared.shared_gpus = node.shared_gpus;
  if (!node.shared_gpus.empty() || !node.shared_cards.empty()) recount_shared_gpus(cleared);
  return cleared;
}

// One point of a score, in the unit that scores are summed in.
inline constexpr int64_t kPoint = 1'000'000'000;

// Calls `visit` with each Score of the profile, its answer in that unit, and its weight.
void visit_scores(const Profile& profile, const Demand& demand, const Shape& shape, const Node& node,
                  auto visit) {
  const bool informed = demand.ready() && !profile.demand_scores.empty() && gpus_in(node.allocatable) > 0;
  for (const auto& [scorer, weight] : profile.scores) {
    const auto learner =
        informed ? std::ranges::find(profile.demand_scores, scorer) : profile.demand_scores.end();
    if (learner != profile.demand_scores.end()) {
      const double points = std::clamp<double>((*learner)->score_for(demand, shape, node), 0, kMaxScore);
      visit(scorer, static_cast<int64_t>(std::llround(points * kPoint)), weight);
    } else {
      const int64_t unit = informed && scorer == profile.tie_breaker ? 1 : kPoint;
      visit(scorer, unit * std::clamp(scorer->score(shape, node), 0, kMaxScore), weight);
    }
  }
}

class Ranking {
 public:
  struct Group {
    Judgement judgement;
    int nodes = 0;

    bool operator==(const Group&) const = default;
  };

  Ranking(std::shared_ptr<const Shape> shape, Name shard, const Profile& profile);

  void refresh(const Cluster& cluster, NodeStates& states);

  bool fits(NodeId node) const { return scores_[node] != kUnfit; }
  // Whether the node would fit if its pods left.
  bool could_fit(NodeId node) const;
  // A point is kPoint.
  int64_t score(NodeId node) const { return scores_[node]; }
  // Of nodes that score the same, the first by name is the better.
  bool better(NodeId a, NodeId b) const {
    return scores_[a] != scores_[b] ? scores_[a] > scores_[b] : fits(a) && name_ranks_[a] < name_ranks_[b];
  }
  // It fits unless none does.
  NodeId best() const { return winners_[1]; }

  // The nodes that exist, by judgement. A group may be empty.
  std::span<const Group> groups() const { return groups_; }
  int count(Verdict::Kind kind) const;

 private:
  static constexpr int64_t kUnfit = -1;
  static constexpr uint32_t kAbsent = UINT32_MAX;

  void rebuild(const Cluster& cluster, NodeStates& states);
  void rescore(const Cluster& cluster, NodeStates& states);
  bool scores_by_state() const;
  void evaluate(const Demand& demand, const Node& node);
  int64_t total_score(const Demand& demand, const Node& node) const;
  void play(size_t match);

  std::shared_ptr<const Shape> shape_;
  Name shard_;
  const Profile& profile_;
  Journal::Position seen_ = 0;
  uint64_t demand_version_ = 0;
  std::span<const uint32_t> name_ranks_;

  // By NodeId, with room for more nodes.
  std::vector<int64_t> scores_;
  std::vector<uint32_t> group_of_;
  std::vector<Group> groups_;
  // Match i is between the winners of 2i and 2i + 1. After the last match come the nodes themselves.
  std::vector<NodeId> winners_;
};

}  // namespace muster
