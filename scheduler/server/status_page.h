// The status page: nodes and their GPUs by queue, queues against their shares, and waiting gangs.
#pragma once

#include <string>

#include "scheduler/explain/overview.h"

namespace muster {

// One HTML document, which has no script and loads nothing.
std::string status_page(const Overview& overview);

}  // namespace muster
