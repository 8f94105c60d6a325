#include "scheduler/cycle/node_chooser.h"

#include <algorithm>
#include <map>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace muster {
namespace {

// Bounds the cache of rankings to some 20 MiB, at 18 bytes for each node in each.
constexpr size_t kMaxRankedNodes = 1'200'000;
constexpr size_t kMinRankings = 64;
constexpr size_t kMaxRankings = 1024;

Verdict run_tests(const std::vector<NodeTest>& tests, const Node& node) {
  for (const NodeTest& test : tests) {
    if (const Verdict verdict = test(node); !verdict.ok()) return verdict;
  }
  return Verdict::fits();
}

// A gang hears of every change to a node on which it holds room, unless its victims are plainly still
// leaving.
void wake_nominees(const Node& node, News& news) {
  auto overfull = [&](const auto& request) { return node.free(request.first) < 0; };
  auto stays_overfull = [&](const auto& request) {
    return node.free(request.first) + node.leaving[request.first] < 0;
  };
  for (const Pod* pod : node.pods) {
    if (!pod->nominated) continue;
    const Resources& requests = pod->shape->requests;
    if (pod->reserved || !node.shared_gpus.empty() || std::ranges::none_of(requests, overfull) ||
        std::ranges::any_of(requests, stays_overfull))
      news.gangs.push_back(pod->gang->id);
  }
}

}  // namespace

NodeChooser::CachedRanking& NodeChooser::cached(const Pod& pod, const Name& shard) {
  const Key key = key_of(pod, shard);
  auto cached = rankings_.find(key);
  if (cached == rankings_.end()) {
    const size_t limit =
        std::clamp(kMaxRankedNodes / (cluster_.nodes().slots() + 1), kMinRankings, kMaxRankings);
    while (rankings_.size() >= limit) {
      rankings_.erase(
          std::ranges::min_element(rankings_, {}, [](const auto& entry) { return entry.second.last_use; }));
    }
    cached =
        rankings_
            .try_emplace(key, std::make_unique<Ranking>(pod.shape, shard, *std::get<const Profile*>(key)))
            .first;
  }
  cached->second.last_use = ++uses_;
  return cached->second;
}

const Ranking& NodeChooser::ranking(const Pod& pod, const Name& shard) {
  Ranking& ranking = *cached(pod, shard).ranking;
  ranking.refresh(cluster_, states_);
  return ranking;
}

Pools NodeChooser::home_of(const Pod& pod) {
  const NodeTable& nodes = cluster_.nodes();
  Pools home;
  if (nodes.pools().empty()) return home;
  Topics unused;  // Whatever the pod comes to wait for, it watches the nodes.
  const Name shard = shard_for(pod, unused);
  CachedRanking& entry = cached(pod, shard);
  if (std::exchange(entry.nodes_version, nodes.version()) != nodes.version()) {
    entry.ranking->refresh(cluster_, states_);
    std::optional<Pools> common;
    for (const Node* node : nodes.by_name()) {
      if (entry.ranking->could_fit(node->id)) common = common.value_or(node->pools).common_with(node->pools);
    }
    entry.narrowest = common.value_or(Pools()).narrowest();
  }
  home.add(nodes.pool_of({Pool::Kind::kShard, shard}));
  if (!home.contains(entry.narrowest)) home.add(entry.narrowest);
  return home;
}

// Every new pod is asked about before any is placed, so a ranking made for this might be gone by its turn.
bool NodeChooser::could_ever_fit(const Pod& pod, const Name& shard) {
  constexpr NodeId kGlances = 32;
  const NodeTable& nodes = cluster_.nodes();
  const Key key = key_of(pod, shard);
  const NodeId glances = rankings_.contains(key) ? 0 : std::min(kGlances, nodes.slots());
  for (NodeId glance = 0; glance < glances; ++glance) {
    const Node& node = nodes[glance * nodes.slots() / glances];
    const Profile& profile = *std::get<const Profile*>(key);
    if (node.exists && judge(profile, shard, *pod.shape, node).verdict.kind != Verdict::Kind::kNever)
      return true;
  }
  return ranking(pod, shard).count(Verdict::Kind::kNever) < nodes.count();
}

Name NodeChooser::shard_for(const Pod& pod, Topics& read) {
  if (!pod.shard_name.empty()) return pod.shard_name;
  if (cluster_.policy().shards.empty()) return kDefaultShard;
  read.add(cluster_.nodes_changed());
  if (could_ever_fit(pod, kDefaultShard)) return kDefaultShard;
  const Name* first = nullptr;
  for (const ShardSpec& shard : cluster_.policy().shards) {
    if ((first == nullptr || shard.name < *first) && could_ever_fit(pod, shard.name)) first = &shard.name;
  }
  return first != nullptr ? *first : kDefaultShard;
}

std::vector<NodeTest> NodeChooser::prepare_tests(const Member& member, Topics& read) const {
  std::vector<NodeTest> tests;
  for (const ClusterFilter* filter : profiles_.of(member.pod->scheduler, member.shard).cluster_filters) {
    if (NodeTest test = filter->prepare(cluster_, *member.pod, read)) tests.push_back(std::move(test));
  }
  return tests;
}

bool NodeChooser::reads_other_nodes(const Member& member) const {
  Topics unused;
  return !prepare_tests(member, unused).empty();
}

const std::map<Name, NodeId>& NodeChooser::openings(const Member& member) {
  const Profile& profile = profiles_.of(member.pod->scheduler, member.shard);
  const Shape& shape = *member.pod->shape;
  return cached(*member.pod, member.shard).openings.refresh(cluster_.nodes(), [&](const Node& node) {
    return !node.leaving.empty() && copies_that_fit(shape, node, node.leaving) > 0 &&
           fits_without(profile, member.shard, shape, node, [](const Pod& pod) { return pod.departing(); });
  });
}

const std::map<Name, NodeId>& NodeChooser::held_nodes(const Member& member) {
  const Profile& profile = profiles_.of(member.pod->scheduler, member.shard);
  auto held = [&](const Node& node) { return is_held(profile, member.shard, *member.pod->shape, node); };
  return cached(*member.pod, member.shard).held.refresh(cluster_.nodes(), held);
}

bool NodeChooser::any_node_held(const Member& member) {
  if (cluster_.nominated().empty()) return false;
  const Profile& profile = profiles_.of(member.pod->scheduler, member.shard);
  auto held = [&](const Node& node) { return is_held(profile, member.shard, *member.pod->shape, node); };
  return cached(*member.pod, member.shard).held.any(cluster_.nodes(), held);
}

Node* NodeChooser::choose(const Member& member, Scope scope, Topics& read) {
  const NodeTable& nodes = cluster_.nodes();
  const Ranking& ranked = ranking(member);
  if (!ranked.fits(ranked.best())) return nullptr;
  const std::vector<NodeTest> tests = prepare_tests(member, read);
  auto passes = [&](NodeId node) { return tests.empty() || run_tests(tests, nodes[node]).ok(); };
  auto visit_fitting = [&](auto visit) {
    if (scope) {
      for (const Node* node : *scope) {
        if (ranked.fits(node->id)) visit(node->id);
      }
      return;
    }
    for (NodeId node = 0; node < nodes.slots(); ++node) {
      if (ranked.fits(node)) visit(node);
    }
  };

  std::vector<Profile::Weighted<ClusterScore>> scorers;
  for (const auto& weighted : profiles_.of(member.pod->scheduler, member.shard).cluster_scores) {
    if (weighted.scorer->applies(cluster_, *member.pod)) scorers.push_back(weighted);
  }
  if (scorers.empty()) {
    if (!scope && passes(ranked.best())) return &nodes[ranked.best()];
    Node* best = nullptr;
    visit_fitting([&](NodeId node) {
      if ((best == nullptr || ranked.better(node, best->id)) && passes(node)) best = &nodes[node];
    });
    return best;
  }

  std::vector<const Node*> feasible;
  std::vector<int64_t> totals;
  feasible.reserve(scope ? scope->size() : nodes.slots());
  totals.reserve(feasible.capacity());
  visit_fitting([&](NodeId node) {
    if (!passes(node)) return;
    feasible.push_back(&nodes[node]);
    totals.push_back(ranked.score(node));
  });
  if (feasible.empty()) return nullptr;
  for (const auto& [scorer, weight] : scorers) {
    const std::vector<int64_t> scores = scorer->score_all(cluster_, *member.pod, feasible);
    for (size_t i = 0; i < totals.size(); ++i) totals[i] += weight * scores[i] * kPoint;
  }
  const std::span<const uint32_t> ranks = nodes.name_ranks();
  size_t best = 0;
  for (size_t i = 1; i < totals.size(); ++i) {
    if (totals[i] > totals[best] ||
        (totals[i] == totals[best] && ranks[feasible[i]->id] < ranks[feasible[best]->id])) {
      best = i;
    }
  }
  return &nodes[feasible[best]->id];
}

std::string NodeChooser::explain(const Member& member, const Name& topology_key) {
  const Ranking& ranked = ranking(member);
  CachedRanking& entry = cached(*member.pod, member.shard);
  if (ranked.fits(ranked.best()) || entry.explained.empty() ||
      !std::ranges::equal(ranked.groups(), entry.explained)) {
    entry.explained.assign_range(ranked.groups());
    entry.explanation = count_reasons(member, topology_key);
  }
  return absl::StrCat(entry.explanation,
                      any_node_held(member) ? " Room that it could use is reserved for another gang." : "");
}

std::string NodeChooser::count_reasons(const Member& member, const Name& topology_key) {
  const NodeTable& nodes = cluster_.nodes();
  const Ranking& ranked = ranking(member);
  std::map<std::string, int, std::less<>> counts;
  for (const auto& [judgement, count] : ranked.groups()) {
    if (count == 0 || judgement.verdict.ok()) continue;
    if (judgement.filter == nullptr) {
      counts[absl::StrCat(judgement.verdict.reason, " \"", member.shard, "\"")] += count;
      continue;
    }
    for (const std::string& phrase : judgement.filter->describe(judgement.verdict, *member.pod->shape)) {
      counts[phrase] += count;
    }
  }
  if (ranked.fits(ranked.best())) {
    Topics unused;
    const std::vector<NodeTest> tests = prepare_tests(member, unused);
    absl::flat_hash_map<std::string_view, int> failures;
    int elsewhere = 0;
    int unlabelled = 0;
    for (const Node* node : nodes.by_name()) {
      const Verdict verdict = ranked.fits(node->id) ? run_tests(tests, *node) : Verdict::fits();
      if (!verdict.ok()) ++failures[verdict.reason];
      if (!verdict.ok() || !ranked.fits(node->id) || topology_key.empty()) continue;
      ++(node->labels.find(topology_key) != nullptr ? elsewhere : unlabelled);
    }
    for (const auto& [reason, count] : failures) counts[std::string(reason)] += count;
    if (elsewhere > 0)
      counts[absl::StrCat("node(s) had another value of \"", topology_key, "\"")] = elsewhere;
    if (unlabelled > 0) counts[absl::StrCat("node(s) had no label \"", topology_key, "\"")] = unlabelled;
  }
  std::vector<std::string> entries;
  entries.reserve(counts.size());
  for (const auto& [phrase, count] : counts) entries.push_back(absl::StrCat(count, " ", phrase));
  std::ranges::sort(entries);
  return absl::StrCat("0/", nodes.count(), " nodes are available", entries.empty() ? "" : ": ",
                      absl::StrJoin(entries, ", "), ".");
}

void NodeChooser::watch_for_room(const Member& member, Topics& read) {
  read.add(rooms_[key_of(*member.pod, member.shard)].fits);
  read.add(cluster_.nodes_changed());
}

void NodeChooser::watch_for_reasons(const Member& member, Topics& read) {
  watch_for_room(member, read);
  const Ranking& ranked = ranking(member);
  Room& room = rooms_[key_of(*member.pod, member.shard)];
  room.reported.clear();
  for (const auto& [judgement, count] : ranked.groups()) {
    if (count > 0) room.reported.push_back(judgement);
  }
  room.reported_reserved = any_node_held(member);
  read.add(room.new_reason);
  if (room.reported_reserved) read.add(cluster_.last_hold_ended());
}

void NodeChooser::watch_for_held_room(const Member& member, Topics& read) {
  watch_for_room(member, read);
  read.add(rooms_[key_of(*member.pod, member.shard)].held);
}

void NodeChooser::watch_for_victims(const Member& member, const Prey& prey, Topics& read) {
  read.add(rooms_[key_of(*member.pod, member.shard)].by_evicting[prey]);
  read.add(cluster_.nodes_changed());
}

void NodeChooser::announce_room(News& news) {
  if (news.freed.empty()) return;
  std::ranges::sort(news.freed);
  news.freed.erase(std::ranges::unique(news.freed).begin(), news.freed.end());
  std::vector<const Node*> freed;
  for (NodeId id : news.freed) {
    const Node& node = cluster_.nodes()[id];
    if (node.exists) freed.push_back(&node);
    if (node.nominated > 0) wake_nominees(node, news);
  }
  absl::erase_if(rooms_, [](auto& entry) {
    std::erase_if(entry.second.by_evicting, [](const auto& rank) { return !rank.second.watched(); });
    return !entry.second.fits.watched() && entry.second.by_evicting.empty();
  });
  for (const auto& [key, room] : rooms_) announce_room(key, room, freed, news);
}

void NodeChooser::announce_room(const Key& key, const Room& room, std::span<const Node* const> freed,
                                News& news) {
  const auto& [shape, shard, profile] = key;
  auto held = [&](const Node* node) { return is_held(*profile, shard, *shape, *node); };
  bool fits = false;
  bool new_reason = false;
  for (const Node* node : freed) {
    const Judgement judgement = judge(*profile, shard, *shape, *node);
    fits = judgement.verdict.ok();
    if (fits) break;
    new_reason = new_reason || !std::ranges::contains(room.reported, judgement) ||
                 (!room.reported_reserved && held(node));
  }
  if (fits) news.announce(room.fits);
  if (new_reason) news.announce(room.new_reason);
  if (room.held.watched() && std::ranges::any_of(freed, held)) news.announce(room.held);
  for (const auto& [prey, topic] : room.by_evicting) {
    auto could_go = [&](const Pod& pod) { return prey.includes(pod); };
    if (fits || std::ranges::any_of(freed, [&](const Node* node) {
          return fits_without(*profile, shard, *shape, *node, could_go);
        })) {
      news.announce(topic);
    }
  }
}

}  // namespace muster
