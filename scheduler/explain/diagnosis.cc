#include "scheduler/explain/diagnosis.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "scheduler/cycle/gang_search.h"

namespace muster::explain {
namespace {

constexpr size_t kNearMisses = 3;
constexpr size_t kScoredNodes = 3;

struct Failure {
  std::string_view plugin;
  std::string reason;
};

// Every rule of one member, where the cycle stops at the first that fails.
class Examiner {
 public:
  Examiner(const Workbench& bench, const Member& member)
      : member_(member), profile_(bench.profiles.of(member.pod->scheduler, member.shard)) {
    Topics unused;
    for (const ClusterFilter* filter : profile_.cluster_filters) {
      if (NodeTest test = filter->prepare(bench.cluster, *member.pod, unused))
        tests_.emplace_back(profile_.names.at(filter), std::move(test));
    }
    if (member.pod->gang == nullptr) return;
    topology_key_ = call_roll(bench, *member.pod->gang).topology.required;
    for (const Pod* fellow : member.pod->gang->members) {
      if (fellow->node != nullptr && !fellow->leaving()) domain_ = fellow->node->labels.find(topology_key_);
    }
  }

  std::vector<Failure> failures(const Node& node) const {
    std::vector<Failure> found;
    const Shape& shape = *member_.pod->shape;
    if (node.shard != member_.shard)
      found.emplace_back("Shard", absl::StrCat("node(s) were outside shard \"", member_.shard, "\""));
    for (const Filter* filter : profile_.filters) {
      if (const Verdict verdict = filter->check(shape, node); !verdict.ok())
        found.emplace_back(profile_.names.at(filter), absl::StrJoin(filter->describe(verdict, shape), ", "));
    }
    // A ClusterFilter is asked only about nodes that pass every Filter.
    for (const auto& [plugin, test] : std::span(tests_).first(found.empty() ? tests_.size() : 0)) {
      if (const Verdict verdict = test(node); !verdict.ok())
        found.emplace_back(plugin, std::string(verdict.reason));
    }
    if (topology_key_.empty()) return found;
    const Name* value = node.labels.find(topology_key_);
    if (value == nullptr || (domain_ != nullptr && *value != *domain_)) {
      found.emplace_back(
          "Topology", absl::StrCat("node(s) had ", value == nullptr ? "no label" : "another value of", " \"",
                                   topology_key_, "\""));
    }
    return found;
  }

  const Profile& profile() const { return profile_; }

 private:
  const Member& member_;
  const Profile& profile_;
  std::vector<std::pair<std::string_view, NodeTest>> tests_;
  Name topology_key_;
  const Name* domain_ = nullptr;  // That its placed fellows are in.
};

// In billionths of one device.
int64_t largest_share_left(const Node& node) {
  int64_t left = node.free(kSharedGpu) > 0 ? kWholeGpu : 0;
  for (const SharedGpu& gpu : node.shared_gpus) left = std::max(left, left_on(gpu, node));
  return left;
}

// The sum, over its requests, of the part that the node lacks.
double shortfall(const Shape& shape, const Node& node) {
  double lacking =
      shape.share.devices > 0 ? 1 - static_cast<double>(largest_share_left(node)) / kWholeGpu : 0;
  for (const auto& [resource, amount] : shape.requests)
    lacking += std::max(1 - static_cast<double>(node.free(resource)) / static_cast<double>(amount), 0.0);
  return lacking;
}

// A failure with the figures or names that are behind it on this node.
std::string in_detail(const Failure& failure, const Cluster& cluster, const Pod& pod, const Node& node) {
  const Shape& shape = *pod.shape;
  std::vector<std::string> parts;
  if (failure.plugin == "NodeResourcesFit") {
    for (const auto& [resource, amount] : shape.requests) {
      if (node.free(resource) >= amount) continue;
      parts.push_back(absl::StrCat("has ", format_amount(resource, std::max<Int128>(node.free(resource), 0)),
                                   " ", resource, " free, and the pod needs ",
                                   format_amount(resource, amount)));
    }
  } else if (failure.plugin == "TaintToleration") {
    for (const Taint& taint : untolerated_taints(shape, node))
      parts.push_back(absl::StrCat("has the taint ", taint_text(taint)));
  } else if (failure.plugin == "NodeAffinity") {
    for (const auto& [key, value] : shape.node_selector) {
      if (const Name* has = node.labels.find(key); has == nullptr || *has != value)
        parts.push_back(absl::StrCat("lacks the label ", key, "=", value));
    }
  } else if (failure.plugin == "GpuSharing" && largest_share_left(node) < size_on(shape.share, node) &&
             !node.shared_gpus.empty()) {
    auto text = [](int64_t part) { return format_amount(kSharedGpu, Exact::billionths(part)); };
    parts.push_back(absl::StrCat("has at most ", text(largest_share_left(node)),
                                 " of a GPU free, and the pod needs ", text(size_on(shape.share, node))));
  } else if (failure.plugin == "NodeUnschedulable") {
    parts.emplace_back("is cordoned");
  } else if (failure.plugin == "Telemetry") {
    parts.push_back(cluster.telemetry()->breach(pod, node.name)->values);
  }
  return parts.empty() ? std::string(absl::StripPrefix(failure.reason, "node(s) "))
                       : absl::StrJoin(parts, "; ");
}

}  // namespace

std::vector<Taint> untolerated_taints(const Shape& shape, const Node& node) {
  std::vector<Taint> taints = node.taints;
  std::erase_if(taints,
                [&](const Taint& taint) { return tolerates_hard_taints(shape.tolerations, {&taint, 1}); });
  return taints;
}

std::string taint_text(const Taint& taint) {
  return absl::StrCat(taint.key, taint.value.empty() ? "" : "=", taint.value,
                      taint.effect == Effect::kNoExecute ? ":NoExecute" : ":NoSchedule");
}

Member place_what_fits(const Workbench& bench, Transaction& transaction, Pod& pod) {
  Topics unused;
  Member left{&pod, bench.chooser.shard_for(pod, unused)};
  if (pod.gang == nullptr) return left;
  for (Pod* member : pod.gang->members) {
    if (member->nominated) transaction.lift(*member);
  }
  // The nodes are in question here, and not how full the queue is.
  const Foresight foresight(bench.cluster, Horizon::kIdle);
  Roster roster = call_roll(bench, *pod.gang);
  if (roster.missing == 0) return left;
  const std::vector<Member> members = roster.ready;
  auto fit = [&](int count) {
    const Transaction::Mark before = transaction.mark();
    const bool placed = try_members(bench, transaction, roster, members, count);
    transaction.roll_back(before);
    return placed;
  };
  const auto counts = std::views::iota(1, std::max(std::min<int>(roster.missing, std::ssize(members)), 1));
  const int most = static_cast<int>(std::ranges::partition_point(counts, fit) - counts.begin());
  if (most > 0) try_members(bench, transaction, roster, members, most);
  auto is_stuck = [&](const Member& member) {
    return member.pod->node == nullptr && bench.chooser.choose(member, std::nullopt, unused) == nullptr;
  };
  auto stuck = std::ranges::find_if(members, is_stuck);
  if (stuck == members.end())
    stuck = std::ranges::find(members, nullptr, [](const Member& m) { return m.pod->node; });
  return stuck != members.end() ? *stuck : left;
}

Diagnosis diagnose(const Workbench& bench, const Member& member, std::vector<const Node*>& nearest) {
  const Examiner examiner(bench, member);
  const Shape& shape = *member.pod->shape;
  Diagnosis diagnosis{.pod = member.pod->ref.name, .nodes = bench.cluster.nodes().count()};
  if (member.pod->gang != nullptr) diagnosis.members_that_fit = take_census(*member.pod->gang).placed;

  std::map<std::pair<std::string_view, std::string>, int> counts;
  std::vector<std::tuple<bool, size_t, double, const Node*>> distances;
  for (const Node* node : bench.cluster.nodes().by_name()) {
    const std::vector<Failure> failures = examiner.failures(*node);
    ++(failures.empty() ? diagnosis.nodes_that_fit
                        : counts[{failures.front().plugin, failures.front().reason}]);
    auto too_large = [&](const auto& request) { return request.second > node->allocatable[request.first]; };
    distances.emplace_back(std::ranges::any_of(shape.requests, too_large), failures.size(),
                           shortfall(shape, *node), node);
  }
  for (const auto& [rule, nodes] : counts)
    diagnosis.rejections.emplace_back(std::string(rule.first), rule.second, nodes);
  std::ranges::stable_sort(diagnosis.rejections, std::greater(), &Rejection::nodes);

  std::ranges::stable_sort(distances, {}, [](const auto& entry) {
    return std::tie(std::get<0>(entry), std::get<1>(entry), std::get<2>(entry));
  });
  nearest.assign_range(distances | std::views::elements<3>);
  if (diagnosis.nodes_that_fit > 0) return diagnosis;
  for (const Node* node : nearest | std::views::take(kNearMisses)) {
    NearMiss& miss = diagnosis.misses.emplace_back(node->name);
    for (const Failure& failure : examiner.failures(*node))
      miss.reasons.push_back(in_detail(failure, bench.cluster, *member.pod, *node));
  }
  return diagnosis;
}

std::vector<NodeScores> score_nodes(const Workbench& bench, Pod& pod) {
  const Node* own = pod.node;
  if (own == nullptr || !own->exists) return {};
  Transaction transaction(bench.cluster);
  transaction.lift(pod);
  const Member member{&pod, own->shard};
  const Examiner examiner(bench, member);
  std::vector<const Node*> nodes = {own};
  std::ranges::copy_if(bench.cluster.nodes().by_name(), std::back_inserter(nodes),
                       [&](const Node* node) { return node != own && examiner.failures(*node).empty(); });

  const Profile& profile = examiner.profile();
  std::vector<NodeScores> scores(nodes.size());
  // Nodes are put in order by their exact totals, and only then are those rounded.
  auto in_points = [](int64_t exact) { return (exact + kPoint / 2) / kPoint; };
  auto add = [&](size_t index, const Plugin* plugin, int64_t score, int64_t weight) {
    scores[index].node = nodes[index]->name;
    scores[index].parts.emplace_back(std::string(profile.names.at(plugin)), in_points(score), weight);
    scores[index].total += score * weight;
  };
  for (size_t i = 0; i < nodes.size(); ++i) {
    visit_scores(profile, bench.cluster.demand(), *pod.shape, *nodes[i],
                 [&](const Score* scorer, int64_t score, int64_t weight) { add(i, scorer, score, weight); });
  }
  for (const auto& [scorer, weight] : profile.cluster_scores) {
    if (!scorer->applies(bench.cluster, pod)) continue;
    const std::vector<int64_t> points = scorer->score_all(bench.cluster, pod, nodes);
    for (size_t i = 0; i < nodes.size(); ++i) add(i, scorer, points[i] * kPoint, weight);
  }
  std::ranges::stable_sort(scores | std::views::drop(1), std::greater(), &NodeScores::total);
  scores.resize(scores.front().parts.empty() ? 0 : std::min(scores.size(), kScoredNodes));
  for (NodeScores& one : scores) one.total = in_points(one.total);
  return scores;
}

}  // namespace muster::explain
