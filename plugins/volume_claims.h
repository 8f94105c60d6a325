// What the volume plugins share: a pod's claims, and the wait for a kind that cannot be read.
#pragma once

#include <absl/strings/str_cat.h>

#include "framework/plugin.h"

namespace muster {

// Those that exist. VolumeBinding admits no pod with one that does not.
inline std::vector<const VolumeClaimInfo*> volume_claims_of(const Storage& storage, const Pod& pod,
                                                            Topics& read) {
  std::vector<const VolumeClaimInfo*> claims;
  for (const ClaimUse& used : pod.volumes.claims) {
    read.add(storage.claim_changed(used.claim));
    if (const auto* claim = storage.find<VolumeClaimInfo>(used.claim)) claims.push_back(claim);
  }
  return claims;
}

// Null if the claim names no volume, or one that does not exist.
inline const VolumeInfo* volume_of(const Storage& storage, const VolumeClaimInfo& claim, Topics& read) {
  if (claim.volume.empty()) return nullptr;
  read.add(storage.volume_changed(claim.volume));
  return storage.find<VolumeInfo>(claim.volume);
}

inline Wait may_not_list(const Storage& storage, std::string_view resource, Topics& read) {
  read.add(storage.setup_changed());
  return {Wait::Reason::kInvalidRequest,
          absl::StrCat("the pod's volumes cannot be checked, because muster may not list ", resource, ".")};
}

}  // namespace muster
