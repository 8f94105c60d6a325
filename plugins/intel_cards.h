// A node's Intel cards, as its labels describe them.
#pragma once

#include <vector>

#include "framework/node.h"

namespace muster {

struct IntelCard {
  int32_t number = 0;
  bool disabled = false;
  uint64_t disabled_tiles = 0;
  uint64_t preferred_tiles = 0;
};

// By number, but a preferred card first. Empty if no label lists them.
std::vector<IntelCard> intel_cards_of(const NodeInfo& node);

}  // namespace muster
