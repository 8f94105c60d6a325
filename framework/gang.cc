#include "framework/gang.h"

#include <algorithm>
#include <tuple>

#include <absl/container/flat_hash_set.h>

namespace muster {

namespace {

void count_member(const Pod& pod, Headcount& count) {
  if (pod.phase == Pod::Phase::kSucceeded) {
    ++count.succeeded;
    return;
  }
  if (pod.node != nullptr && !pod.nominated) ++count.placed;
  if (pod.planned()) ++count.planned;
  if (pod.gated) ++count.gated;
  if (pod.gated || pod.waiting()) ++count.unplaced;
}

}  // namespace

int Census::missing() const {
  int of_roles = 0;
  for (const auto& [role, count] : roles) of_roles += count.lacking();
  return std::max(lacking(), of_roles);
}

Census take_census(const Gang& gang) {
  Census census{{.minimum = gang.name.empty() ? 1 : 0}};
  auto is_live = [](const Pod* pod) { return pod->phase == Pod::Phase::kLive && !pod->leaving(); };
  absl::flat_hash_set<Name> live_controllers;
  if (std::ranges::contains(gang.members, Pod::Phase::kSucceeded, &Pod::phase)) {
    for (const Pod* pod : gang.members) {
      if (is_live(pod)) live_controllers.insert(pod->controller.uid);
    }
  }
  for (Pod* pod : gang.members) {
    // Yesterday's run under the same gang name has another controller, and is no part of today's.
    const bool done = pod->phase == Pod::Phase::kSucceeded && !pod->terminating &&
                      (!gang.run.empty() || live_controllers.contains(pod->controller.uid));
    if (!done && !is_live(pod)) continue;
    census.minimum = std::max(census.minimum, pod->min_members);
    count_member(*pod, census);
    if (pod->waiting()) census.waiting.push_back(pod);
    if (gang.name.empty()) continue;
    if (!pod->role.empty()) count_member(*pod, census.roles[pod->role]);
    for (const auto& [role, members] : pod->role_minimums)
      census.roles[role].minimum = std::max(census.roles[role].minimum, members);
  }
  std::erase_if(census.roles, [](const auto& role) { return role.second.minimum == 0; });
  int64_t of_roles = 0;
  for (auto& [role, count] : census.roles) {
    count.minimum = static_cast<int>(std::min<int64_t>(count.minimum, INT32_MAX - of_roles));
    of_roles += count.minimum;
  }
  census.minimum = std::max(census.minimum, static_cast<int>(of_roles));
  std::ranges::sort(census.waiting, {},
                    [](const Pod* pod) { return std::tie(pod->created, pod->ref.name, pod->ref.uid); });
  return census;
}

}  // namespace muster
