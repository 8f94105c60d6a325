// What the engine knows of scheduler extenders: whose pods they manage, and what they have said.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "framework/resources.h"

namespace muster {

// A bit for each extender, by its place in the Policy.
using ExtenderSet = uint32_t;
inline constexpr size_t kMaxExtenders = 32;

struct ExtenderSpec {
  Name url;
  std::vector<Name> managed;  // It manages the pods that request one of these, or all if there are none.
  bool advises = false;       // It filters, scores or vets victims.
  bool binds = false;

  bool manages_some_of(const Resources& requests) const {
    return std::ranges::any_of(managed, [&](const Name& resource) { return requests.lists(resource); });
  }
  bool manages(const Resources& requests) const { return managed.empty() || manages_some_of(requests); }

  bool operator==(const ExtenderSpec&) const = default;
};

ExtenderSet extenders_where(std::span<const ExtenderSpec> extenders, auto wanted) {
  ExtenderSet set = 0;
  for (size_t i = 0; i < extenders.size(); ++i) set |= wanted(extenders[i]) ? ExtenderSet{1} << i : 0;
  return set;
}

inline ExtenderSet advisers_of(std::span<const ExtenderSpec> extenders, const Resources& requests) {
  return extenders_where(extenders, [&](const ExtenderSpec& e) { return e.advises && e.manages(requests); });
}

// What all of a pod's extenders say of the nodes that they were asked about.
struct Advice {
  absl::flat_hash_map<Name, int64_t> accepted;  // With the points to add to the node's score.
  absl::flat_hash_map<Name, Name> rejected;     // With a phrase that follows a count of nodes.
  bool strict = true;                           // A pod may start only on an accepted node.
  std::string error;                            // Why there is no advice.

  bool operator==(const Advice&) const = default;
};

}  // namespace muster
