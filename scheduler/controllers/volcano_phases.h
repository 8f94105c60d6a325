// Writes the phase of Volcano's PodGroups. Operators create no pods for a group until it is `Inqueue`.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "framework/change.h"
#include "scheduler/kube/transport.h"

namespace muster {

// Lives on the clock's thread. It writes only to groups that muster answers for.
class VolcanoPhases {
 public:
  VolcanoPhases(kube::Transport& transport, kube::Clock& clock, std::function<bool()> still_leading);
  ~VolcanoPhases();

  void serve(std::vector<Name> scheduler_names);
  // Takes every Change of the informers. Nothing is written before the pods have been listed.
  void hear(const Change& change);

 private:
  class Writer;
  std::unique_ptr<Writer> writer_;
};

}  // namespace muster
