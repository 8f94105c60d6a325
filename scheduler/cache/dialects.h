// Gangs and queues in other projects' words: every dialect and kind of owner that muster reads.
#pragma once

#include "framework/declarations.h"
#include "scheduler/cache/keys.h"
#include "scheduler/cache/wire_pod.h"

namespace muster::cache {

struct Kinds;

// Completes a Membership that holds the pod's own keys. Gives the pod its owner's or dialect's role, if
// it has none. `from_owner` is for `min-members: all`.
void read_dialects(const wire::Pod& pod, const Keys& keys, bool from_owner, Membership& membership,
                   PodInfo& info);

void watch_declarations(Kinds& kinds);

}  // namespace muster::cache
