// The tree of queues, as JSON and as a table to read.
#pragma once

#include <span>
#include <string>

#include "scheduler/explain/overview.h"
#include "scheduler/kube/json.h"

namespace muster {

inline kube::Json text_or_null(std::string_view text) {
  return text.empty() ? kube::Json() : kube::Json(text);
}

// `{"queues": [...]}`, in the order of `rows`. Each has all of these keys:
//
//   name, parent, fault                      Text. `parent` and `fault` are null if there is none.
//   depth                                    1 at the top.
//   declared, paused                         True or false.
//   weight                                   A number.
//   quota, limit, share, used, waiting       Numbers by resource, in cores, bytes and devices.
//   runningPods, waitingPods, waitingGangs   Counts.
//
// A parent's amounts and counts include its children's.
kube::Json queues_json(std::span<const QueueRow> rows);

// An indented tree, with a line for each resource that matters to a queue.
std::string queues_table(std::span<const QueueRow> rows);

}  // namespace muster
