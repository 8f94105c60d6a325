// The nodes that one shape would fit if pods that are only passing through were not there.
// Keeping it current costs only the nodes that changed.
#pragma once

#include <map>
#include <vector>

#include "scheduler/cycle/ranking.h"

namespace muster {

// Whether the shape would fit if the pods that `gone` accepts had left. False if it accepts none.
bool fits_without(const Profile& profile, const Name& shard, const Shape& shape, const Node& node,
                  auto gone) {
  return node.exists && node.shard == shard &&
         std::ranges::any_of(node.pods, [&](const Pod* pod) { return gone(*pod); }) &&
         judge(profile, shard, shape, without(node, gone)).verdict.ok();
}

// Whether the room that the shape lacks on this node is, or will be, held for a nominated pod.
inline bool is_held(const Profile& profile, const Name& shard, const Shape& shape, const Node& node) {
  return node.nominated > 0 && !judge(profile, shard, shape, node).verdict.ok() &&
         fits_without(profile, shard, shape, node,
                      [](const Pod& pod) { return pod.nominated || pod.leaving(); });
}

// The nodes that pass a test, by name.
class Outlook {
 public:
  const std::map<Name, NodeId>& refresh(const NodeTable& nodes, auto passes) {
    listed_as_.resize(nodes.slots());
    auto evaluate = [&](NodeId id) {
      const Node& node = nodes[id];
      const bool wanted = node.exists && passes(node);
      Name& name = listed_as_[id];
      if (wanted ? name == node.name : name.empty()) return;
      // The name may have passed to another id.
      if (const auto old = nodes_.find(name); old != nodes_.end() && old->second == id) nodes_.erase(old);
      name = wanted ? node.name : Name();
      if (wanted) nodes_[name] = id;
    };
    if (!nodes.journal().replay(seen_, evaluate)) {
      for (NodeId id = 0; id < nodes.slots(); ++id) evaluate(id);
    }
    seen_ = nodes.journal().end();
    return nodes_;
  }

  // While the first node still passes, the others need no refresh.
  bool any(const NodeTable& nodes, auto passes) {
    const Journal::Position since = std::exchange(first_seen_, nodes.journal().end());
    if (!nodes_.empty()) {
      const Node& first = nodes[nodes_.begin()->second];
      if (!nodes.journal().changed_since(first.id, since) || passes(first)) return true;
    }
    return !refresh(nodes, passes).empty();
  }

 private:
  Journal::Position seen_ = 0;
  Journal::Position first_seen_ = 0;
  std::vector<Name> listed_as_;  // By NodeId.
  std::map<Name, NodeId> nodes_;
};

}  // namespace muster
