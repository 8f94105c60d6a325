// What one change costs while many gangs wait.
#pragma once

namespace muster::testing {

void print_backlog_rows();

}  // namespace muster::testing
