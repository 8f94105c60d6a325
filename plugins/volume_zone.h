// Each zone or region label on a bound volume must include the node's value. A node with none of these
// labels is taken to be in a cluster of one zone, and passes.
#pragma once

#include <algorithm>
#include <array>

#include <absl/strings/str_split.h>

#include "plugins/volume_claims.h"

namespace muster {

class VolumeZone final : public ClusterFilter {
 public:
  NodeTest prepare(const Cluster& cluster, const Pod& pod, Topics& read) const override {
    std::vector<Rule> rules;
    for (const VolumeClaimInfo* claim : volume_claims_of(cluster.storage(), pod, read)) {
      const VolumeInfo* volume = volume_of(cluster.storage(), *claim, read);
      if (volume == nullptr) continue;
      for (const Key& key : keys_) {
        const Name label = volume->labels.value(key.name);
        if (label.empty()) continue;
        Rule rule{&key};
        for (const std::string_view zone : absl::StrSplit(label.text(), "__")) {
          rule.values.emplace_back(zone);
        }
        // A label with an empty part says nothing.
        if (std::ranges::none_of(rule.values, &Name::empty)) rules.push_back(std::move(rule));
      }
    }
    if (rules.empty()) return nullptr;
    return [this, rules = std::move(rules)](const Node& node) {
      const auto labelled = [&](const Key& key) { return node.labels.find(key.name) != nullptr; };
      const auto holds = [&](const Rule& rule) {
        const Name value = node.labels.value(labelled(*rule.key) ? rule.key->name : rule.key->successor);
        return std::ranges::contains(rule.values, value);
      };
      if (std::ranges::none_of(keys_, labelled) || std::ranges::all_of(rules, holds)) return Verdict::fits();
      return Verdict::never("node(s) had no available volume zone");
    };
  }

 private:
  struct Key {
    Name name;
    Name successor;  // Stands in on a node that lacks a beta label.
  };
  struct Rule {
    const Key* key;
    std::vector<Name> values;
  };

  Name zone_{"topology.kubernetes.io/zone"};
  Name region_{"topology.kubernetes.io/region"};
  std::array<Key, 4> keys_ = {{{zone_, zone_},
                               {region_, region_},
                               {Name("failure-domain.beta.kubernetes.io/zone"), zone_},
                               {Name("failure-domain.beta.kubernetes.io/region"), region_}}};
};

}  // namespace muster
