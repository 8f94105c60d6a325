#include "scheduler/cycle/gang_search.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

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
std::vector<Member> sorted_by(std::span<const Member> members, auto key_of) {
  std::vector<std::pair<decltype(key_of(members[0])), size_t>> keys;
  keys.reserve(members.size());
  for (size_t i = 0; i < members.size(); ++i) keys.emplace_back(key_of(members[i]), i);
  std::ranges::sort(keys);
  std::vector<Member> sorted;
  sorted.reserve(members.size());
  for (const auto& [key, index] : keys) sorted.push_back(members[index]);
  return sorted;
}

// Why a search failed.
struct Shortfall {
  // Of the attempt that came closest. -1 if none lacked nodes, and then `refusal` is set.
  int most_placed = -1;
  std::string explanation;
  std::optional<Wait> refusal;
};

class Search {
 public:
  // `shortfall` is null if nobody asks why.
  Search(const Workbench& bench, Transaction& transaction, Topics& read, int needed, Shortfall* shortfall)
      : bench_(bench), transaction_(transaction), read_(read), needed_(needed), shortfall_(shortfall) {}

  bool run(std::span<const Member> members) {
    const Usage& capacity = bench_.cluster.nodes().capacity();
    const std::vector<Member> smallest_first =
        sorted_by(members, [&](const Member& m) { return size_of(*m.pod, capacity); });
    const auto least = smallest_first | std::views::take(needed_) | std::views::transform(&Member::pod) |
                       std::ranges::to<std::vector>();
    if (!admitted(least)) return false;

    // A pod whose binding was refused goes last, so that an elastic gang can start without it.
    const std::vector<Member> hardest_first = sorted_by(members, [&](const Member& m) {
      const int fitting = bench_.chooser.ranking(m).count(Verdict::Kind::kFits);
      return std::tuple(m.pod->refusals, fitting, -size_of(*m.pod, capacity));
    });
    const bool may_pick = std::ssize(members) > needed_ &&
                          !std::ranges::equal(hardest_first, smallest_first, {}, &Member::pod, &Member::pod);
    return attempt(hardest_first) || (may_pick && attempt(smallest_first)) ||
           attempt_each_domain(hardest_first);
  }

 private:
  bool admitted(std::span<Pod* const> pods) {
    const std::optional<Wait> wait = admit(bench_, pods, read_);
    if (wait && shortfall_ != nullptr) shortfall_->refusal = wait;
    return !wait;
  }

  Node* choose(const Member& member) {
    if (tied_.contains(member.pod)) return bench_.chooser.choose(member, domain_, read_);
    // The room that was cleared for it, so that it takes nobody else's.
    if (const Name& nominated = last_nomination(*member.pod); !nominated.empty()) {
      const Node* only = bench_.cluster.nodes().find(nominated);
      if (Node* node = only != nullptr ? bench_.chooser.choose(member, std::span(&only, 1), read_) : nullptr)
        return node;
    }
    return bench_.chooser.choose(member, std::nullopt, read_);
  }

  bool try_place(const Member& member) {
    Node* node = choose(member);
    if (node == nullptr) return false;
    Reservation reservation;
    for (const Reserve* plugin : bench_.profiles.of(member.pod->scheduler, member.shard).reserves) {
      plugin->reserve(bench_.cluster, *member.pod, *node, reservation);
    }
    transaction_.place(*member.pod, *node, std::move(reservation));
    return true;
  }

  bool attempt(std::vector<Member> left) {
    const Transaction::Mark start = transaction_.mark();
    std::vector<Pod*> placed;
    // A member that fails is retried after the rest: its affinity may be to one of them.
    for (ptrdiff_t before = -1; std::ssize(placed) > before && std::ssize(placed) < needed_;) {
      before = std::ssize(placed);
      std::vector<Member> failed;
      for (const Member& member : left) {
        if (std::ssize(placed) == needed_) break;
        if (try_place(member)) {
          placed.push_back(member.pod);
        } else {
          failed.push_back(member);
        }
      }
      left = std::move(failed);
    }
    if (std::ssize(placed) == needed_) {
      if (admitted(placed)) return true;
    } else if (shortfall_ != nullptr && std::ssize(placed) > shortfall_->most_placed) {
      shortfall_->most_placed = static_cast<int>(placed.size());
      shortfall_->explanation = bench_.chooser.explain(left.front());
    }
    transaction_.roll_back(start);
    return false;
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

  const Workbench& bench_;
  Transaction& transaction_;
  Topics& read_;
  const int needed_;
  Shortfall* shortfall_;
  absl::flat_hash_set<const Pod*> tied_;
  Scope domain_;
};

}  // namespace

bool try_members(const Workbench& bench, Transaction& transaction, Topics& read,
                 std::span<const Member> members, int needed) {
  return Search(bench, transaction, read, needed, nullptr).run(members);
}

std::optional<Wait> place_members(const Workbench& bench, Transaction& transaction, Roster& roster,
                                  std::span<const Member> members, int needed) {
  Shortfall shortfall;
  const bool placed = Search(bench, transaction, roster.read, needed, &shortfall).run(members);
  bench.observer.phase_ended(Observer::Phase::kSearch, *members.front().pod, placed);
  if (placed) return std::nullopt;

  for (const Member& member : members) bench.chooser.watch_for_reasons(member, roster.read);
  if (shortfall.most_placed < 0)
    return Wait{shortfall.refusal->reason, roster.about_gang(shortfall.refusal->message)};
  std::string view;
  if (roster.missing == 0) {
    view = absl::StrCat("this member is above the minimum of ", roster.minimum, ". ");
  } else if (!roster.gang->name.empty()) {
    view = absl::StrCat(roster.minimum - needed + shortfall.most_placed, " of ", roster.minimum,
                        " members fit. ");
  }
  return Wait{Wait::Reason::kUnschedulable, roster.about_gang(view + shortfall.explanation)};
}

}  // namespace muster
