// What it costs the engine to take a full cluster back from a borrower, beside what it cost to fill it.
#pragma once

namespace muster::testing {

void print_reclaim_rows();

}  // namespace muster::testing
