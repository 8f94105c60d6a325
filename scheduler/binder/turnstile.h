// Lets calls for one node go one at a time, in the order in which they came.
#pragma once

#include <functional>
#include <list>
#include <map>

#include "framework/name.h"
#include "scheduler/kube/clock.h"

namespace muster::binder {

class Turnstile {
 public:
  // Returns whether it is the caller's turn now. Otherwise `on_turn` runs when it is. `place` holds the turn,
  // or the place in line.
  bool enter(const Name& node, kube::Handle& place, std::function<void()> on_turn) {
    auto& line = lines_[node];
    const auto entry = line.insert(line.end(), std::move(on_turn));
    place = kube::Handle([this, node, &line, entry] {
      const bool had_turn = entry == line.begin();
      line.erase(entry);
      if (line.empty()) {
        lines_.erase(node);
      } else if (had_turn) {
        line.front()();
      }
    });
    return line.size() == 1;
  }

 private:
  std::map<Name, std::list<std::function<void()>>> lines_;
};

}  // namespace muster::binder
