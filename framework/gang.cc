#include "framework/gang.h"

#include <algorithm>
#include <tuple>

#include <absl/container/flat_hash_set.h>

namespace muster {

Census take_census(const Gang& gang) {
  Census census{.minimum = gang.name.empty() ? 1 : 0};
  absl::flat_hash_set<Name> live_controllers;
  for (Pod* pod : gang.members) {
    if (pod->phase != Pod::Phase::kLive || pod->leaving()) continue;
    live_controllers.insert(pod->controller.uid);
    census.minimum = std::max(census.minimum, pod->min_members);
    if (pod->node != nullptr && !pod->nominated) ++census.placed;
    if (pod->planned()) ++census.planned;
    if (pod->gated) ++census.gated;
    if (pod->waiting()) census.waiting.push_back(pod);
  }
  // Yesterday's run under the same gang name has another controller, and is no part of today's.
  for (const Pod* pod : gang.members) {
    if (pod->phase != Pod::Phase::kSucceeded || pod->terminating ||
        (gang.run.empty() && !live_controllers.contains(pod->controller.uid)))
      continue;
    ++census.succeeded;
    census.minimum = std::max(census.minimum, pod->min_members);
  }
  std::ranges::sort(census.waiting, {},
                    [](const Pod* pod) { return std::tie(pod->created, pod->ref.name, pod->ref.uid); });
  return census;
}

}  // namespace muster
