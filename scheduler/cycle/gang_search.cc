#include "scheduler/cycle/gang_search.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include "scheduler/cycle/topology.h"

namespace muster {
namespace {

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
  Search(const Workbench& bench, Transaction& transaction, Roster& roster, int needed, Shortfall* shortfall)
      : bench_(bench),
        transaction_(transaction),
        roster_(roster),
        read_(roster.read),
        needed_(needed),
        shortfall_(shortfall) {}

  bool run(std::span<const Member> members) {
    picks_ = std::ssize(members) > needed_;
    if (!picks_ && (shortfall_ == nullptr || needed_ == 1) && fits_nowhere(members.front())) return false;
    // Members that are otherwise alike go in order of rank, so that neighbours end up side by side.
    const bool topological = roster_.topology != Topology();
    auto rank_of = [&](const Member& m) {
      return topological ? std::pair(m.pod->role.text(), m.pod->ordinal.value_or(0))
                         : std::pair(std::string_view(), 0);
    };
    auto size_of = [&](const Member& m) {
      return dominant_share(m.pod->load(), bench_.cluster.nodes().capacity());
    };
    smallest_first_ = sorted_by(members, [&](const Member& m) { return std::pair(size_of(m), rank_of(m)); });
    if (!admitted(picks_ ? required_first(roster_, pods_of(smallest_first_)) : pods_of(members)))
      return false;

    // A pod whose binding was refused goes last, so that an elastic gang can start without it.
    hardest_first_ = sorted_by(members, [&](const Member& m) {
      const int fitting = bench_.chooser.ranking(m).count(Verdict::Kind::kFits);
      return std::tuple(m.pod->refusals, fitting, -size_of(m), rank_of(m));
    });
    if (!topological && roster_.lanes.empty()) return attempt_area();
    return std::ranges::any_of(areas_for(bench_, roster_, members, needed_), [&](const Area& area) {
      area_ = &area;
      return attempt_area();
    });
  }

 private:
  bool admitted(std::span<Pod* const> pods) {
    const std::optional<Wait> wait = admit(bench_, pods, read_);
    if (wait && shortfall_ != nullptr) shortfall_->refusal = wait;
    return !wait;
  }

  bool fits_nowhere(const Member& member) {
    const Ranking& ranking = bench_.chooser.ranking(member);
    if (ranking.fits(ranking.best())) return false;
    // An elastic member's queue may have filled up since the roll was called.
    if (shortfall_ != nullptr && admitted({&member.pod, 1}))
      *shortfall_ = {0, bench_.chooser.explain(member)};
    return true;
  }

  bool attempt_area() {
    return attempt(hardest_first_) ||
           (picks_ && !std::ranges::equal(hardest_first_, smallest_first_, {}, &Member::pod, &Member::pod) &&
            attempt(smallest_first_)) ||
           attempt_each_domain(hardest_first_);
  }

  bool in_area(const Node* node) const {
    return area_ == nullptr ||
           std::ranges::any_of(*area_, [&](const auto& nodes) { return std::ranges::contains(nodes, node); });
  }

  Node* choose(const Member& member) {
    if (tied_.contains(member.pod)) return bench_.chooser.choose(member, domain_, read_);
    // The room that was cleared for it, so that it takes nobody else's.
    if (const Node* only = promised_node(bench_, roster_, *member.pod); only != nullptr && in_area(only)) {
      if (Node* node = bench_.chooser.choose(member, std::span(&only, 1), read_)) return node;
    }
    if (!roster_.pins.empty()) return nullptr;
    if (area_ == nullptr) return choose_anywhere(member);
    // A list that was full for the member before is full for one like it.
    if (std::exchange(last_shape_, member.pod->shape.get()) != member.pod->shape.get()) list_ = 0;
    for (; list_ < area_->size(); ++list_) {
      if (Node* node = bench_.chooser.choose(member, (*area_)[list_], read_)) return node;
    }
    last_shape_ = nullptr;
    return nullptr;
  }

  Node* choose_anywhere(const Member& member) {
    if (const std::vector<Name>& failed = member.pod->failed_on; !failed.empty()) {
      std::vector<const Node*> others(std::from_range, bench_.cluster.nodes().by_name());
      std::erase_if(others, [&](const Node* node) { return std::ranges::contains(failed, node->name); });
      if (Node* node = bench_.chooser.choose(member, others, read_)) return node;
    }
    return bench_.chooser.choose(member, std::nullopt, read_);
  }

  bool try_place(const Member& member) {
    Node* node = choose(member);
    if (node == nullptr) return false;
    transaction_.place(*member.pod, *node, reserve(bench_, member, *node));
    return true;
  }

  bool attempt(std::vector<Member> left) {
    const Transaction::Mark start = transaction_.mark();
    last_shape_ = nullptr;
    std::vector<RoleMinimum> owed = picks_ ? roster_.missing_of_roles : std::vector<RoleMinimum>();
    std::vector<Pod*> placed;
    // A member that fails is retried after the rest: its affinity may be to one of them. Members that no
    // role's minimum needs wait until every role has its own.
    Member failed;
    for (ptrdiff_t before = -1; std::ssize(placed) > before && std::ssize(placed) < needed_;) {
      before = std::ssize(placed);
      std::vector<Member> later;
      failed = {};
      for (const Member& member : left) {
        if (std::ssize(placed) == needed_) break;
        const auto role = std::ranges::find(owed, member.pod->role, &RoleMinimum::role);
        if (!owed.empty() && role == owed.end()) {
          later.push_back(member);
        } else if (try_place(member)) {
          placed.push_back(member.pod);
          if (role != owed.end() && --role->members == 0) owed.erase(role);
        } else {
          later.push_back(member);
          if (failed.pod == nullptr) failed = member;
        }
      }
      left = std::move(later);
    }
    if (std::ssize(placed) == needed_) {
      if (admitted(placed)) return true;
    } else if (shortfall_ != nullptr && std::ssize(placed) > shortfall_->most_placed) {
      shortfall_->most_placed = static_cast<int>(placed.size());
      shortfall_->explanation = bench_.chooser.explain(failed, roster_.topology.required);
    }
    transaction_.roll_back(start);
    return false;
  }

  // Affinity among the members ties the gang to the domain of whichever is placed first. The best node
  // for that one may lie in a domain too small for the rest.
  bool attempt_each_domain(const std::vector<Member>& members) {
    const PodTerm* tie = needed_ > 1 && roster_.pins.empty() ? find_tie(members) : nullptr;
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
    auto sort_in = [&](const Node* node) {
      if (domains.of_node[node->id] != Domains::kNone) nodes_in[domains.of_node[node->id]].push_back(node);
    };
    if (area_ == nullptr) {
      std::ranges::for_each(nodes.by_name(), sort_in);
    } else {
      std::ranges::for_each(*area_ | std::views::join, sort_in);
    }
    const bool placed = std::ranges::any_of(nodes_in, [&](const std::vector<const Node*>& domain) {
      domain_ = domain;
      return !domain.empty() && attempt(members);
    });
    tied_.clear();
    return placed;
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
  const Roster& roster_;
  Topics& read_;
  const int needed_;
  Shortfall* shortfall_;
  bool picks_ = false;  // There are more members than are needed.
  std::vector<Member> smallest_first_;
  std::vector<Member> hardest_first_;
  const Area* area_ = nullptr;  // Null for all nodes.
  size_t list_ = 0;
  const Shape* last_shape_ = nullptr;
  absl::flat_hash_set<const Pod*> tied_;
  Scope domain_;
};

}  // namespace

bool try_members(const Workbench& bench, Transaction& transaction, Roster& roster,
                 std::span<const Member> members, int needed) {
  return Search(bench, transaction, roster, needed, nullptr).run(members);
}

std::optional<Wait> place_members(const Workbench& bench, Transaction& transaction, Roster& roster,
                                  std::span<const Member> members, int needed) {
  Shortfall shortfall;
  const bool placed = Search(bench, transaction, roster, needed, &shortfall).run(members);
  bench.observer.phase_ended(Observer::Phase::kSearch, *members.front().pod, placed);
  if (placed) return std::nullopt;

  if (shortfall.most_placed < 0)
    return Wait{shortfall.refusal->reason, roster.about_gang(shortfall.refusal->message)};
  const Name& key = roster.topology.required;
  const std::string within = key.empty() ? "" : absl::StrCat(" within one value of \"", key, "\"");
  std::string view;
  if (roster.missing == 0) {
    view = absl::StrCat("this member is above the minimum of ", roster.minimum, ". ");
  } else if (!roster.gang->name.empty()) {
    view = absl::StrCat(roster.minimum - needed + shortfall.most_placed, " of ", roster.minimum,
                        " members fit", within, ". ");
  }
  return Wait{Wait::Reason::kUnschedulable, roster.about_gang(view + shortfall.explanation)};
}

}  // namespace muster
