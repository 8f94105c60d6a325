// The commit that this program was built from. package/commit.cmake writes the definition.
#pragma once

namespace muster {

// Its hash, followed by "-dirty" if the tree had changes, or "unknown".
const char* built_commit();

}  // namespace muster
