// The resource claims in the API's Pod. See scheduler/kube/wire.h.
#pragma once

#include <string>

namespace muster::wire {

struct PodResourceClaim {
  std::string name;
  std::string claim_name;  // Empty if the entry names a template.

  void fields(auto& f) {
    f("name", 1, name);
    f("resourceClaimName", 3, claim_name);
  }
};

struct PodResourceClaimStatus {
  std::string name;
  std::string claim_name;  // Empty if the entry needs no claim.

  void fields(auto& f) {
    f("name", 1, name);
    f("resourceClaimName", 2, claim_name);
  }
};

}  // namespace muster::wire
