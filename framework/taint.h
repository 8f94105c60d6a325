// Taints on nodes, and the tolerations of pods.
#pragma once

#include <algorithm>
#include <span>

#include "framework/name.h"

namespace muster {

enum class Effect { kAny, kNoSchedule, kPreferNoSchedule, kNoExecute };  // Only a toleration has kAny.

struct Taint {
  Name key;
  Name value;
  Effect effect = Effect::kNoSchedule;

  bool operator==(const Taint&) const = default;
};

struct Toleration {
  Name key;  // Empty for every key.
  Name value;
  bool any_value = false;  // The operator `Exists`.
  Effect effect = Effect::kAny;

  bool covers(const Taint& taint) const {
    return (effect == Effect::kAny || effect == taint.effect) && (key.empty() || key == taint.key) &&
           (any_value || value == taint.value);
  }

  bool operator==(const Toleration&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Toleration& t) {
    return Hash::combine(std::move(hash), t.key, t.value, t.any_value, t.effect);
  }
};

inline bool tolerates(std::span<const Toleration> tolerations, const Taint& taint) {
  return std::ranges::any_of(tolerations, [&](const Toleration& t) { return t.covers(taint); });
}

// Whether the tolerations cover every taint that forbids scheduling.
inline bool tolerates_hard_taints(std::span<const Toleration> tolerations, std::span<const Taint> taints) {
  return std::ranges::all_of(taints, [&](const Taint& taint) {
    return taint.effect == Effect::kPreferNoSchedule || tolerates(tolerations, taint);
  });
}

}  // namespace muster
