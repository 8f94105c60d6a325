// Two pods on a node cannot take the same host port with the same protocol and address.
#pragma once

#include "framework/plugin.h"

namespace muster {

struct NodePorts final : Filter {
  bool reads_only_state(const Shape& shape) const override { return shape.host_ports.empty(); }

  Verdict check(const Shape& shape, const Node& node) const override {
    for (const HostPort& wanted : shape.host_ports) {
      for (const Pod* neighbour : node.pods) {
        for (const HostPort& taken : neighbour->shape->host_ports) {
          if (clash(wanted, taken))
            return Verdict::not_now("node(s) didn't have free ports for the requested pod ports");
        }
      }
    }
    return Verdict::fits();
  }

  static bool clash(const HostPort& a, const HostPort& b) {
    return a.port == b.port && a.protocol == b.protocol &&
           (a.address.empty() || b.address.empty() || a.address == b.address);
  }
};

}  // namespace muster
