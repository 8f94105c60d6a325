#include "scheduler/cycle/ranking.h"

#include <algorithm>
#include <memory>

namespace muster {
namespace {

// For one pass over the nodes.
class Twins {
 public:
  Twins(const Cluster& cluster, NodeStates& states, bool wanted) : states_(states) {
    if (!wanted) return;
    states.refresh(cluster);
    firsts_.assign(states.count(), kNone);
  }

  bool has_met_like(NodeId node) const {
    return !firsts_.empty() && states_.of(node) != NodeStates::kUnique && firsts_[states_.of(node)] != kNone;
  }
  // The first node in the same state that it was called with, which may be this one.
  NodeId first_like(NodeId node) {
    if (firsts_.empty() || states_.of(node) == NodeStates::kUnique) return node;
    NodeId& first = firsts_[states_.of(node)];
    if (first == kNone) first = node;
    return first;
  }

 private:
  static constexpr NodeId kNone = UINT32_MAX;

  const NodeStates& states_;
  std::vector<NodeId> firsts_;
};

void prefetch_bytes(const void* begin, const void* end) {
  constexpr int kCacheLine = 64;
  for (const char* at = static_cast<const char*>(begin); at < end; at += kCacheLine) __builtin_prefetch(at);
}

// A pass over the nodes would mostly wait for memory. A node's labels can be asked for once the node is
// there.
void fetch_ahead(const NodeTable& nodes, NodeId at, const Twins& twins, bool reads_labels) {
  constexpr NodeId kLead = 6;
  if (at + 2 * kLead >= nodes.slots()) return;
  const Node& far = nodes[at + 2 * kLead];
  if (!twins.has_met_like(at + 2 * kLead)) prefetch_bytes(&far, &far.pools);
  if (!reads_labels) return;
  prefetch_bytes(&far, &far.pods);
  const Labels& near = nodes[at + kLead].labels;
  prefetch_bytes(std::to_address(near.begin()), std::to_address(near.end()));
}

}  // namespace

Judgement judge(const Profile& profile, const Name& shard, const Shape& shape, const Node& node) {
  if (node.shard != shard) return {.verdict = Verdict::never("node(s) were outside shard")};
  Judgement first;
  for (const Filter* filter : profile.filters) {
    const Verdict verdict = filter->check(shape, node);
    if (verdict.ok()) continue;
    if (first.verdict.ok()) first = {filter, verdict};
    if (verdict.kind == Verdict::Kind::kNever) {
      first.verdict.kind = Verdict::Kind::kNever;
      break;
    }
  }
  return first;
}

int64_t copies_that_fit(const Shape& shape, const Node& node, const Usage& freed) {
  Int128 copies = shape.share.devices > 0 ? shares_that_fit(shape.share, node, freed[kSharedGpu]) : INT32_MAX;
  for (const auto& [resource, amount] : shape.requests) {
    // A node that could take the shape, and offers too little of a resource, is not judged by that one.
    const int64_t offered = node.allocatable[resource];
    if (offered >= amount)
      copies = std::min(copies, (offered - node.requested[resource] + freed[resource]) / amount);
  }
  return static_cast<int64_t>(std::max<Int128>(copies, 0));
}

Ranking::Ranking(std::shared_ptr<const Shape> shape, Name shard, const Profile& profile)
    : shape_(std::move(shape)), shard_(std::move(shard)), profile_(profile) {}

void Ranking::refresh(const Cluster& cluster, NodeStates& states) {
  const NodeTable& nodes = cluster.nodes();
  name_ranks_ = nodes.name_ranks();
  const bool replayed = nodes.slots() <= scores_.size() && nodes.journal().replay(seen_, [&](NodeId node) {
    evaluate(cluster.demand(), nodes[node]);
    for (size_t match = (scores_.size() + node) / 2; match > 0; match /= 2) {
      const NodeId before = winners_[match];
      play(match);
      if (before != node && winners_[match] == before) break;
    }
  });
  const bool stale = std::exchange(demand_version_, cluster.demand_version()) != cluster.demand_version();
  if (!replayed) {
    rebuild(cluster, states);
  } else if (stale && !profile_.demand_scores.empty()) {
    rescore(cluster, states);
  }
  seen_ = nodes.journal().end();
}

void Ranking::rebuild(const Cluster& cluster, NodeStates& states) {
  const NodeTable& nodes = cluster.nodes();
  const size_t size = nodes.slots() + nodes.slots() / 8 + 2;
  scores_.assign(size, kUnfit);
  group_of_.assign(size, kAbsent);
  groups_.clear();
  std::vector<const Filter*> particular = profile_.filters;
  std::erase_if(particular, [&](const Filter* filter) { return filter->reads_only_state(*shape_); });
  Twins twins(cluster, states, scores_by_state());
  for (NodeId node = 0; node < nodes.slots(); ++node) {
    fetch_ahead(nodes, node, twins, !particular.empty());
    auto passes = [&](const Filter* filter) {
      return nodes[node].exists && filter->check(*shape_, nodes[node]).ok();
    };
    const NodeId twin = std::ranges::all_of(particular, passes) ? twins.first_like(node) : node;
    if (twin == node) {
      evaluate(cluster.demand(), nodes[node]);
    } else {
      ++groups_[group_of_[node] = group_of_[twin]].nodes;
      scores_[node] = scores_[twin];
    }
  }
  winners_.resize(size);
  for (size_t match = size - 1; match > 0; --match) play(match);
}

void Ranking::rescore(const Cluster& cluster, NodeStates& states) {
  const NodeTable& nodes = cluster.nodes();
  Twins twins(cluster, states, scores_by_state());
  for (NodeId node = 0; node < nodes.slots(); ++node) {
    if (!fits(node)) continue;
    const NodeId twin = twins.first_like(node);
    scores_[node] = twin == node ? total_score(cluster.demand(), nodes[node]) : scores_[twin];
  }
  for (size_t match = scores_.size() - 1; match > 0; --match) play(match);
}

bool Ranking::scores_by_state() const {
  return std::ranges::all_of(
      profile_.scores, [&](const auto& weighted) { return weighted.scorer->reads_only_state(*shape_); });
}

void Ranking::evaluate(const Demand& demand, const Node& node) {
  if (group_of_[node.id] != kAbsent) --groups_[group_of_[node.id]].nodes;
  group_of_[node.id] = kAbsent;
  scores_[node.id] = kUnfit;
  if (!node.exists) return;

  const Judgement judgement = judge(profile_, shard_, *shape_, node);
  auto group = std::ranges::find(groups_, judgement, &Group::judgement);
  if (group == groups_.end()) group = groups_.insert(group, {judgement});
  ++group->nodes;
  group_of_[node.id] = group - groups_.begin();
  if (judgement.verdict.ok()) scores_[node.id] = total_score(demand, node);
}

int64_t Ranking::total_score(const Demand& demand, const Node& node) const {
  int64_t total = 0;
  visit_scores(profile_, demand, *shape_, node,
               [&](const Score* /*scorer*/, int64_t score, int64_t weight) { total += weight * score; });
  return total;
}

void Ranking::play(size_t match) {
  auto winner = [&, size = winners_.size()](size_t of) { return of < size ? winners_[of] : of - size; };
  const NodeId left = winner(2 * match);
  const NodeId right = winner(2 * match + 1);
  winners_[match] = better(right, left) ? right : left;
}

bool Ranking::could_fit(NodeId node) const {
  return group_of_[node] != kAbsent &&
         groups_[group_of_[node]].judgement.verdict.kind != Verdict::Kind::kNever;
}

int Ranking::count(Verdict::Kind kind) const {
  int nodes = 0;
  for (const Group& group : groups_) {
    if (group.judgement.verdict.kind == kind) nodes += group.nodes;
  }
  return nodes;
}

}  // namespace muster
