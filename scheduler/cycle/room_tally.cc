#include "scheduler/cycle/room_tally.h"

#include <algorithm>

namespace muster {
namespace {

int64_t room_now(const Ranking& ranking, const Shape& shape, const Node& node) {
  return ranking.fits(node.id) ? std::max<int64_t>(1, copies_that_fit(shape, node)) : 0;
}

}  // namespace

RoomTally::RoomTally(const Workbench& bench, const Roster& roster) : bench_(bench), roster_(roster) {
  for (const Member& member : roster.ready) {
    entangled_ = entangled_ || bench.chooser.reads_other_nodes(member);
    auto kind = std::ranges::find_if(kinds_, [&](const Kind& known) {
      return known.member.pod->shape == member.pod->shape && known.member.shard == member.shard;
    });
    if (kind == kinds_.end()) kind = kinds_.insert(kind, {member});
    ++kind->members;
  }
  const NodeTable& nodes = bench.cluster.nodes();
  for (Kind& kind : kinds_) {
    const Ranking& ranking = bench.chooser.ranking(kind.member);
    for (NodeId id = 0; id < nodes.slots() && ranking.fits(ranking.best()); ++id) {
      if (roster.may_use(nodes[id])) kind.room += room_now(ranking, *kind.member.pod->shape, nodes[id]);
    }
    kind.scarce = kind.room < kind.members;
  }
  for (const Member& member : roster.ready) {
    if (const Node* node = promised_node(bench, roster, *member.pod)) add(*node);
  }
  for (NodeId id = 0; id < nodes.slots() && entangled_; ++id) {
    if (!nodes[id].leaving.empty()) add(nodes[id]);
  }
}

bool RoomTally::add_opening() {
  for (Kind& kind : kinds_) {
    const std::map<Name, NodeId>& openings = bench_.chooser.openings(kind.member);
    const auto next = openings.upper_bound(kind.last_opening);
    if (next == openings.end()) continue;
    kind.last_opening = next->first;
    add(bench_.cluster.nodes()[next->second]);
    return true;
  }
  return false;
}

RoomTally::Site& RoomTally::site_of(const Node& node) {
  const auto [entry, added] = sites_.try_emplace(&node);
  Site& site = entry->second;
  if (!added) return site;
  for (const Kind& kind : kinds_) {
    const Ranking& ranking = bench_.chooser.ranking(kind.member);
    const bool usable = ranking.could_fit(node.id) && roster_.may_use(node);
    site.room.push_back(usable ? room_now(ranking, *kind.member.pod->shape, node) : -1);
  }
  site.freed = node.leaving;
  if (!node.leaving.empty()) draining_.push_back(&node);
  return site;
}

void RoomTally::add(const Node& node, const Pod* gone) {
  Site& site = site_of(node);
  if (gone != nullptr) gone->add_footprint(site.freed);
  for (size_t i = 0; i < kinds_.size(); ++i) {
    if (site.room[i] < 0) continue;
    const int64_t room =
        std::max(site.room[i], copies_that_fit(*kinds_[i].member.pod->shape, node, site.freed));
    kinds_[i].room += room - std::exchange(site.room[i], room);
  }
}

bool RoomTally::suffices() const {
  int64_t room = 0;
  for (const Kind& kind : kinds_) room += std::min(kind.room, kind.members);
  return room >= roster_.missing;
}

bool RoomTally::has_room(const Node& node, bool scarce) const {
  const Site& site = sites_.at(&node);
  for (size_t i = 0; i < kinds_.size(); ++i) {
    if (site.room[i] > 0 && (kinds_[i].scarce || !scarce)) return true;
  }
  return false;
}

}  // namespace muster
