#include "scheduler/cycle/gang_search.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include "framework/transaction.h"

namespace muster {
namespace {

// The largest share of the cluster that the pod asks for in any resource.
double size_of(const Pod& pod, const Usage& capacity) {
  double size = 0;
  for (const auto& [resource, amount] : pod.shape->requests) {
    if (resource == kPods) continue;
    size = std::max(
        size, static_cast<double>(amount) / static_cast<double>(std::max<Int128>(capacity[resource], 1)));
  }
  return size;
}

// A stable sort that works out each key once.
std::vector<Member> sorted_by(const std::vector<Member>& members, auto key_of) {
  std::vector<std::pair<decltype(key_of(members[0])), size_t>> keys;
  keys.reserve(members.size());
  for (size_t i = 0; i < members.size(); ++i) keys.emplace_back(key_of(members[i]), i);
  std::ranges::sort(keys);
  std::vector<Member> sorted;
  sorted.reserve(members.size());
  for (const auto& [key, index] : keys) sorted.push_back(members[index]);
  return sorted;
}

class Search {
 public:
  Search(const Workbench& bench, Roster& roster, int needed)
      : bench_(bench), roster_(roster), needed_(needed) {}

  std::expected<std::vector<Placement>, Wait> run(const std::vector<Member>& members) {
    const Usage& capacity = bench_.cluster.nodes().capacity();
    const std::vector<Member> smallest_first =
        sorted_by(members, [&](const Member& m) { return size_of(*m.pod, capacity); });
    const auto least = smallest_first | std::views::take(needed_) | std::views::transform(&Member::pod) |
                       std::ranges::to<std::vector>();
    if (!admitted(least)) return std::unexpected(*refusal_);

    // A pod whose binding was refused goes last, so that an elastic gang can start without it.
    const std::vector<Member> hardest_first = sorted_by(members, [&](const Member& m) {
      const int fitting = bench_.chooser.ranking(m).count(Verdict::Kind::kFits);
      return std::tuple(m.pod->refusals, fitting, -size_of(*m.pod, capacity));
    });
    const bool may_pick = std::ssize(members) > needed_ &&
                          !std::ranges::equal(hardest_first, smallest_first, {}, &Member::pod, &Member::pod);
    if (attempt(hardest_first) || (may_pick && attempt(smallest_first)) ||
        attempt_each_domain(hardest_first)) {
      return std::move(placements_);
    }
    for (const Member& member : members) bench_.chooser.watch_for_room(member, roster_.read);
    return std::unexpected(why_not());
  }

 private:
  bool admitted(std::span<Pod* const> pods) {
    std::optional<Wait> wait = admit(bench_, pods, roster_.read);
    if (wait) refusal_ = Wait{wait->reason, roster_.about_gang(wait->message)};
    return !wait;
  }

  bool try_place(Transaction& transaction, const Member& member) {
    Node* node = bench_.chooser.choose(member, tied_.contains(member.pod) ? domain_ : Scope(), roster_.read);
    if (node == nullptr) return false;
    Reservation reservation;
    for (const Reserve* plugin : bench_.profiles.of(member.pod->scheduler, member.shard).reserves) {
      plugin->reserve(bench_.cluster, *member.pod, *node, reservation);
    }
    transaction.place(*member.pod, *node, std::move(reservation));
    return true;
  }

  bool attempt(std::vector<Member> left) {
    Transaction transaction(bench_.cluster);
    auto placed = [&] { return static_cast<int>(transaction.placed().size()); };
    // A member that fails is retried after the rest: its affinity may be to one of them.
    for (int before = -1; placed() > before && placed() < needed_;) {
      before = placed();
      std::vector<Member> failed;
      for (const Member& member : left) {
        if (placed() == needed_) break;
        if (!try_place(transaction, member)) failed.push_back(member);
      }
      left = std::move(failed);
    }
    if (placed() < needed_) {
      if (placed() > most_placed_) {
        most_placed_ = placed();
        explanation_ = bench_.chooser.explain(left.front());
      }
      return false;
    }
    if (!admitted(transaction.placed())) return false;
    placements_ = std::move(transaction).commit();
    return true;
  }

  // Affinity among the members ties the gang to the domain of whichever is placed first. The best node
  // for that one may lie in a domain too small for the rest.
  bool attempt_each_domain(const std::vector<Member>& members) {
    const PodTerm* tie = needed_ > 1 ? find_tie(members) : nullptr;
    if (tie == nullptr) return false;
    for (const auto& [pod, shard] : members) {
      if (std::ranges::contains(pod->relations.terms, *tie) ||
          bench_.cluster.counts().matches(tie->pods, *pod)) {
        tied_.insert(pod);
      }
    }
    const NodeTable& nodes = bench_.cluster.nodes();
    const Domains& domains = nodes.domains(tie->topology_key);
    std::vector<std::vector<const Node*>> nodes_in(domains.count);
    for (const Node* node : nodes.by_name()) {
      if (domains.of_node[node->id] != Domains::kNone) nodes_in[domains.of_node[node->id]].push_back(node);
    }
    return std::ranges::any_of(nodes_in, [&](const std::vector<const Node*>& domain) {
      domain_ = domain;
      return attempt(members);
    });
  }

  // The required affinity to a fellow member whose domains are the smallest.
  const PodTerm* find_tie(const std::vector<Member>& members) const {
    const PodTerm* tie = nullptr;
    auto domain_count = [&](const PodTerm& term) {
      return bench_.cluster.nodes().domains(term.topology_key).count;
    };
    for (const Member& member : members) {
      for (const PodTerm& term : member.pod->relations.terms) {
        if (term.anti || !term.required() || (tie != nullptr && domain_count(term) <= domain_count(*tie)))
          continue;
        auto is_target = [&](const Member& other) {
          return other.pod != member.pod && bench_.cluster.counts().matches(term.pods, *other.pod);
        };
        if (std::ranges::any_of(members, is_target)) tie = &term;
      }
    }
    return tie;
  }

  Wait why_not() const {
    if (most_placed_ < 0) return *refusal_;
    std::string view;
    if (roster_.missing == 0) {
      view = absl::StrCat("this member is above the minimum of ", roster_.minimum, ". ");
    } else if (!roster_.gang->name.empty()) {
      view =
          absl::StrCat(roster_.minimum - needed_ + most_placed_, " of ", roster_.minimum, " members fit. ");
    }
    return {Wait::Reason::kUnschedulable, roster_.about_gang(view + explanation_)};
  }

  const Workbench& bench_;
  Roster& roster_;
  const int needed_;
  absl::flat_hash_set<const Pod*> tied_;
  Scope domain_;

  std::vector<Placement> placements_;
  // Of the attempt that came closest. -1 if each found nodes and was not admitted.
  int most_placed_ = -1;
  std::string explanation_;
  std::optional<Wait> refusal_;
};

}  // namespace

std::expected<std::vector<Placement>, Wait> place_members(const Workbench& bench, Roster& roster,
                                                          std::span<const Member> members, int needed) {
  return Search(bench, roster, needed).run({members.begin(), members.end()});
}

}  // namespace muster
