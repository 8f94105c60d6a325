#include "scheduler/cycle/consolidation.h"

#include <algorithm>
#include <deque>
#include <ranges>

#include <absl/strings/str_cat.h>

#include "scheduler/cycle/victims.h"

namespace muster {
namespace {

// Pods that have room one by one may have none together. The search then starts over without the one at
// fault.
constexpr int kMaxMoveRounds = 16;

int sharers_beside(const Pod& pod) {
  return static_cast<int>(std::ranges::count_if(pod.node->pods, [&](const Pod* other) {
    return !other->keeps_gpu && !other->held_gpus().empty() &&
           other->held_gpus().front().is_same_device(pod.held_gpus().front());
  }));
}

// How much of what the shape lacks on the pod's node its going would bring.
double relief(const Shape& shape, const Pod& pod) {
  const Node& node = *pod.node;
  double total = 0;
  for (const auto& [resource, amount] : shape.requests) {
    const auto lacking = static_cast<double>(amount - node.free(resource));
    const double frees = resource == kSharedGpu && pod.gpu_share > 0
                             ? 1.0 / sharers_beside(pod)
                             : static_cast<double>(pod.shape->requests[resource]);
    if (lacking > 0) total += std::min(frees / lacking, 1.0);
  }
  return total + (shape.share.devices > 0 ? static_cast<double>(pod.load()[kSharedGpu]) : 0);
}

class MoveSearch {
 public:
  MoveSearch(const Workbench& bench, Transaction& transaction, Roster& roster, const Contender& contender)
      : bench_(bench),
        transaction_(transaction),
        roster_(roster),
        priority_(contender.priority),
        rules_(bench, roster, contender) {}

  std::optional<Clearance> run() {
    for (int round = 0; round < kMaxMoveRounds; ++round) {
      const std::vector<Pod*> pods = candidates();
      std::deque<VictimGroup> groups;
      auto next = pods.begin();
      auto next_unit = [&]() -> std::optional<VictimUnit> {
        next = std::find_if(next, pods.end(), [&](Pod* pod) { return has_another_node(*pod); });
        if (next == pods.end()) return std::nullopt;
        const VictimGroup& group =
            groups.emplace_back(VictimGroup{.seats = {Seat::of(**next++)}, .may_go_whole = true});
        return VictimUnit{&group, group.seats};
      };
      std::optional<Vacancy> vacancy = find_vacancy(bench_, transaction_, roster_, next_unit);
      if (!vacancy) break;
      if (std::optional<Clearance> clearance = relocate(*std::move(vacancy))) return clearance;
    }
    return std::nullopt;
  }

 private:
  // A gang's member cannot move without a restart of its fellows, nor a claim's user without its devices.
  bool may_move(Pod& pod) {
    if (pod.gang == nullptr || !pod.gang_name.empty() || pod.nominated || pod.leaving() ||
        pod.priority > priority_ || pod.controller.uid.empty() || is_tied_to_node(pod) ||
        advisers_of(bench_.cluster.policy().extenders, pod.shape->requests) != 0 || !pod.claims.empty() ||
        !pod.invalid.empty() || stays_.contains(&pod) || rules_.is_shielded(pod, Ground::kPriority)) {
      return false;
    }
    const Member member = member_of(pod);
    if (!bench_.served_shards.empty() && !std::ranges::contains(bench_.served_shards, member.shard))
      return false;
    const Ranking& ranking = bench_.chooser.ranking(member);
    const bool stays_put = ranking.fits(pod.node->id) && pod.gpu_share == 0;  // A sharer may change devices.
    return ranking.count(Verdict::Kind::kFits) > (stays_put ? 1 : 0);
  }

  Member member_of(Pod& pod) { return {&pod, bench_.chooser.shard_for(pod, roster_.read)}; }

  // Whether rules that read beyond one node leave it another. That costs a pass over the nodes.
  bool has_another_node(Pod& pod) {
    const Member member = member_of(pod);
    if (!bench_.chooser.reads_other_nodes(member)) return true;
    std::vector<const Node*> others(std::from_range, bench_.cluster.nodes().by_name());
    if (pod.gpu_share == 0) std::erase(others, pod.node);
    const Transaction::Mark before = transaction_.mark();
    transaction_.lift(pod);
    const bool found = bench_.chooser.choose(member, others, roster_.read) != nullptr;
    transaction_.roll_back(before);
    if (!found) stays_.insert(&pod);
    return found;
  }

  // The pods that may leave the node, those that help the member most first, and how many of them open it to
  // the member. None if all would not.
  std::pair<std::vector<Pod*>, size_t> way_into(const Node& node, const Member& member) {
    const Shape& shape = *member.pod->shape;
    std::vector<Pod*> pods;
    std::ranges::copy_if(node.pods, std::back_inserter(pods), [&](Pod* pod) { return may_move(*pod); });
    std::ranges::sort(pods, EvictionOrder());
    std::ranges::stable_sort(pods, {}, [&](const Pod* pod) {
      return std::tuple(-relief(shape, *pod), pod->gpu_share > 0 ? pod->held_gpus().front().number : 0,
                        dominant_share(pod->load(), bench_.cluster.nodes().capacity()));
    });
    auto opens = [&](size_t count) {
      auto gone = [&](const Pod& pod) {
        return pod.departing() || std::ranges::contains(std::span(pods).first(count), &pod);
      };
      return judge(bench_.profiles.of(member.pod->scheduler, member.shard), member.shard, shape,
                   without(node, gone))
          .verdict.ok();
    };
    if (pods.empty() || !opens(pods.size())) return {};
    const size_t needed =
        *std::ranges::partition_point(std::views::iota(size_t{0}, pods.size() + 1), std::not_fn(opens));
    return {std::move(pods), needed};
  }

  // Node by node, those that open it to some member, fewest first. Then the rest, for further members.
  std::vector<Pod*> candidates() {
    std::vector<std::vector<Pod*>> openers;
    std::vector<Pod*> rest;
    absl::flat_hash_set<const Shape*> shapes;
    for (const Member& member : roster_.ready) {
      if (!shapes.insert(member.pod->shape.get()).second) continue;
      for (const Node* node : bench_.cluster.nodes().by_name()) {
        if (!bench_.chooser.ranking(member).could_fit(node->id)) continue;
        const auto [pods, needed] = way_into(*node, member);
        openers.emplace_back(std::from_range, std::span(pods).first(needed));
        rest.append_range(std::span(pods).subspan(needed));
      }
    }
    std::ranges::stable_sort(openers, {}, &std::vector<Pod*>::size);
    openers.push_back(std::move(rest));
    std::vector<Pod*> all;
    absl::flat_hash_set<const Pod*> seen;
    std::ranges::copy_if(openers | std::views::join, std::back_inserter(all),
                         [&](const Pod* pod) { return seen.insert(pod).second; });
    return all;
  }

  // Null if a pod has no new place or is past its budget. That pod stays from now on.
  std::optional<Clearance> relocate(Vacancy vacancy) {
    Clearance clearance{std::move(vacancy.seats)};
    std::vector<Pod*> pods;
    pods.reserve(vacancy.losses.size());
    for (const Vacancy::Loss& loss : vacancy.losses) pods.push_back(loss.seats.front().pod);
    if (const std::vector<Pod*> over = rules_.over_budget(pods); !over.empty()) {
      stays_.insert(over.begin(), over.end());
      return std::nullopt;
    }
    const Usage& capacity = bench_.cluster.nodes().capacity();
    std::ranges::stable_sort(pods, std::greater(),
                             [&](const Pod* pod) { return dominant_share(pod->load(), capacity); });

    const Transaction::Mark before = transaction_.mark();
    for (Pod* pod : pods) transaction_.lift(*pod);
    for (const Seat& seat : clearance.seats) transaction_.seat(seat);
    for (Pod*& pod : pods) {
      const Member member = member_of(*pod);
      Node* node = bench_.chooser.choose(member, std::nullopt, roster_.read);
      if (node != nullptr) transaction_.seat({pod, node, reserve(bench_, member, *node)});
      if (node == nullptr || admit(bench_, {&pod, 1}, roster_.read)) {
        stays_.insert(pod);
        break;
      }
      clearance.victims.emplace_back(pod, why(*pod, *node), Seat::of(*pod));
    }
    transaction_.roll_back(before);
    if (clearance.victims.size() < pods.size()) return std::nullopt;
    return clearance;
  }

  std::string why(const Pod& pod, const Node& destination) const {
    return absl::StrCat("Moved from node ", pod.bound_node, " for ", roster_.title(),
                        ". Its replacement has room on node ", destination.name, ".");
  }

  const Workbench& bench_;
  Transaction& transaction_;
  Roster& roster_;
  const int32_t priority_;
  VictimRules rules_;
  absl::flat_hash_set<const Pod*> stays_;
};

}  // namespace

std::optional<Clearance> find_moves(const Workbench& bench, Transaction& transaction, Roster& roster) {
  const std::optional<Contender> contender = contender_for(bench, roster);
  // No move makes room under a limit.
  if (!contender || !bench.cluster.budgets().readable() || is_limited(bench, roster)) return std::nullopt;
  return MoveSearch(bench, transaction, roster, *contender).run();
}

}  // namespace muster
