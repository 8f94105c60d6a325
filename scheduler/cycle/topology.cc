#include "scheduler/cycle/topology.h"

#include <algorithm>
#include <ranges>
#include <tuple>

namespace muster {
namespace {

struct Domain {
  std::vector<const Node*> nodes;
  int64_t room = 0;  // For the largest members.
  int anchors = 0;   // Members that are placed in it.
  int promised = 0;  // Members that it was cleared for.
};

class Survey {
 public:
  Survey(const Workbench& bench, const Roster& roster, std::span<const Member> members, int needed)
      : table_(bench.cluster.nodes()), by_node_(table_.slots()) {
    const Member& largest = *std::ranges::max_element(
        members, {}, [&](const Member& m) { return dominant_share(m.pod->load(), table_.capacity()); });
    wanted_ = std::ranges::count(members, largest.pod->shape, [](const Member& m) { return m.pod->shape; });
    needed_ = std::max<int64_t>(0, wanted_ - (std::ssize(members) - needed));
    const Ranking& ranking = bench.chooser.ranking(largest);
    for (NodeId id = 0; id < table_.slots(); ++id) {
      if (ranking.fits(id))
        by_node_[id].room = std::max<int64_t>(1, copies_that_fit(*largest.pod->shape, table_[id]));
    }
    for (const Pod* pod : roster.gang->members) {
      if (pod->node != nullptr && !pod->leaving()) ++by_node_[pod->node->id].anchors;
    }
    for (const Member& member : members) {
      if (const Node* node = promised_node(bench, roster, *member.pod)) ++by_node_[node->id].promised;
    }
  }

  // Best first. Nodes without the label go to `rest`.
  std::vector<Domain> split(std::span<const Node* const> nodes, const Name& key, Domain& rest) const {
    const Domains& values = table_.domains(key);
    std::map<int32_t, Domain> by_value;
    for (const Node* node : nodes) {
      const int32_t value = values.of_node[node->id];
      Domain& domain = value == Domains::kNone ? rest : by_value[value];
      domain.nodes.push_back(node);
      domain.room += by_node_[node->id].room;
      domain.anchors += by_node_[node->id].anchors;
      domain.promised += by_node_[node->id].promised;
    }
    auto domains = by_value | std::views::values | std::views::as_rvalue | std::ranges::to<std::vector>();
    sort(domains);
    return domains;
  }

  void sort(std::vector<Domain>& domains) const {
    std::ranges::stable_sort(domains, {}, [&](const Domain& domain) {
      const bool holds_all = domain.room >= wanted_;
      return std::tuple(-domain.anchors, -domain.promised, !holds_all,
                        holds_all ? domain.room : -domain.room);
    });
  }

  bool might_hold(const Domain& domain) const { return domain.room >= needed_; }

  // As few domains as will do: the roomiest, and last the tightest that holds what is left.
  Area fill_order(std::vector<Domain> domains, Domain rest) const {
    std::ranges::stable_sort(domains, {}, [](const Domain& d) { return std::pair(-d.anchors, -d.room); });
    int64_t left = wanted_;
    for (auto next = domains.begin(); next != domains.end() && left > 0; left -= next++->room) {
      if (next->anchors > 0 || next->room < left) continue;
      const auto too_small =
          std::find_if(next, domains.end(), [&](const Domain& d) { return d.room < left; });
      const auto tightest = std::ranges::find(next, too_small, std::prev(too_small)->room, &Domain::room);
      std::rotate(next, tightest, std::next(tightest));
    }
    Area area;
    for (Domain& domain : domains) area.push_back(std::move(domain.nodes));
    area.push_back(std::move(rest.nodes));
    return area;
  }

 private:
  struct OnNode {
    int64_t room = 0;
    int anchors = 0;
    int promised = 0;
  };

  const NodeTable& table_;
  std::vector<OnNode> by_node_;
  int64_t wanted_ = 0;  // How many of the largest members there are, and how many must be placed.
  int64_t needed_ = 0;
};

// A started gang stays in the domain that it is in.
std::vector<Domain> required_domains(const Survey& survey, std::vector<const Node*> nodes, const Name& key) {
  if (key.empty()) return {Domain{std::move(nodes)}};
  Domain unlabelled;
  std::vector<Domain> domains = survey.split(nodes, key, unlabelled);
  if (domains.empty()) return {Domain{}};
  auto might_hold = [&](const Domain& domain) { return survey.might_hold(domain); };
  if (domains.front().anchors > 0 || std::ranges::none_of(domains, might_hold)) {
    domains.resize(1);
  } else {
    std::erase_if(domains, std::not_fn(might_hold));
  }
  return domains;
}

}  // namespace

std::vector<Area> areas_for(const Workbench& bench, const Roster& roster, std::span<const Member> members,
                            int needed) {
  const Survey survey(bench, roster, members, needed);
  const auto& [required, preferred] = roster.topology;
  std::vector<const Node*> nodes(std::from_range, bench.cluster.nodes().by_name());
  std::vector<Domain> wholes = required_domains(survey, std::move(nodes), required);
  std::vector<Domain> singles;
  std::vector<Area> spills;
  for (Domain& whole : wholes) {
    std::erase_if(whole.nodes, [&](const Node* node) { return !roster.may_use(*node); });
    if (preferred.empty()) {
      spills.push_back({std::move(whole.nodes)});
      continue;
    }
    Domain unlabelled;
    std::vector<Domain> parts = survey.split(whole.nodes, preferred, unlabelled);
    for (const Domain& part : parts) {
      if (survey.might_hold(part) && part.anchors == parts.front().anchors) singles.push_back(part);
    }
    if (!roster.insists_on_preferred)
      spills.push_back(survey.fill_order(std::move(parts), std::move(unlabelled)));
  }
  survey.sort(singles);
  std::vector<Area> areas;
  areas.reserve(singles.size() + spills.size());
  for (Domain& single : singles) areas.push_back({std::move(single.nodes)});
  areas.append_range(spills | std::views::as_rvalue);
  return areas;
}

}  // namespace muster
