// What a pod asks of a single node. Pods with equal shapes share one copy, and with it every cached
// verdict and score, so a shape holds nothing that tells one replica from another.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "framework/gpu_cards.h"
#include "framework/gpu_share.h"
#include "framework/labels.h"
#include "framework/resources.h"
#include "framework/taint.h"

namespace muster {

struct HostPort {
  Name protocol;
  Name address;  // Empty for all of the node's addresses.
  int32_t port = 0;

  bool operator==(const HostPort&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const HostPort& p) {
    return Hash::combine(std::move(hash), p.protocol, p.address, p.port);
  }
};

struct Shape {
  // Only amounts above 0, and always one of `pods`.
  Resources requests;
  // Cpu and memory as scorers count them: 100m and 200Mi for a container that asks for none.
  Resources scoring_requests;
  Labels node_selector;
  std::optional<NodeSelector> node_affinity;  // The required part.
  std::vector<Toleration> tolerations;
  std::vector<HostPort> host_ports;
  Name runtime_class;
  // The live RuntimeClass's node selector. The Cluster fills it in.
  Labels runtime_class_selector;
  GpuShare share;  // A pod that has one requests no whole GPU.
  std::optional<CardRequest> cards;

  // Whether the pod counts in its node's ledger of shared devices.
  bool shares_devices() const { return share.devices > 0 || cards; }
  bool selects(const Name& node_name, const Labels& node_labels) const {
    return node_labels.includes(node_selector) &&
           (!node_affinity || node_affinity->matches(node_name, node_labels));
  }

  bool operator==(const Shape&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Shape& s) {
    return Hash::combine(std::move(hash), s.requests, s.scoring_requests, s.node_selector, s.node_affinity,
                         s.tolerations, s.host_ports, s.runtime_class, s.runtime_class_selector, s.share,
                         s.cards);
  }
};

}  // namespace muster
