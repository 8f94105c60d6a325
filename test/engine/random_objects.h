// Seeded objects from small pools of names, so that changes collide: pods replace each other, name
// nodes that do not exist, and match each other's selectors.
#pragma once

#include <random>

#include "config/config.h"
#include "test/engine/builders.h"

namespace muster::testing {

class RandomObjects {
 public:
  explicit RandomObjects(unsigned seed) : random_(seed) {}

  int below(int bound) { return static_cast<int>(random_() % bound); }
  bool one_in(int odds) { return below(odds) == 0; }
  std::string pick(std::string_view prefix, int pool) { return absl::StrCat(prefix, below(pool)); }

  NodeInfo any_node() {
    const std::string name = pick("n", 9);
    const std::string cpu = pick("cpu=1", 9);
    NodeBuilder built = node(name, absl::StrCat(cpu, ",pods=6,", pick("gpu=", 5)));
    if (!one_in(5)) built.label(pick("zone=z", 3));
    built.label(pick("pool=p", 3));
    if (one_in(6)) built.taint(one_in(2) ? "team=ml:NoSchedule" : "spot:PreferNoSchedule");
    if (one_in(10)) built.cordon();
    return built;
  }

  PodInfo any_pod() {
    const std::string name = pick("p", 40);
    const std::string cpu = absl::StrCat("cpu=", 1 + 3 * below(3));
    PodBuilder built = pod(name, one_in(2) ? cpu : absl::StrCat(cpu, ",gpu=", 1 + below(2)));
    built.in(pick("ns", 2)).label(pick("app=a", 3)).rank(one_in(4) ? below(3) : 0);
    if (one_in(3)) {
      const int gang = below(3);
      built.gang(absl::StrCat("g", gang), gang + 1);
    } else if (one_in(3)) {
      built.queue(pick("q", 3));
    }
    if (one_in(10)) built.shard(pick("s", 2));
    if (one_in(8)) built.select(pick("pool=p", 3));
    if (one_in(4)) built.tolerate("team");
    if (one_in(10)) built.port(80);
    if (one_in(10)) built.runtime_class(pick("class", 2));
    if (one_in(3)) add_relation(built);
    if (one_in(4)) built.on(pick("n", 10));
    if (one_in(8)) built.foreign();
    if (one_in(12)) built.phase = one_in(2) ? Pod::Phase::kSucceeded : Pod::Phase::kFailed;
    built.terminating = one_in(15);
    built.gated = built.bound_node.empty() && one_in(15);
    return built;
  }

  NamespaceInfo any_namespace() {
    NamespaceInfo info{Name(pick("ns", 2)), labels(pick("tier=t", 2))};
    if (one_in(3)) info.labels.set(kQueueLabel, Name(pick("q", 3)));
    return info;
  }

  RuntimeClassInfo any_runtime_class() { return {Name(pick("class", 2)), labels(pick("zone=z", 3))}; }

  Config any_config() {
    Config config;
    for (const char* name : {"q0", "q1", "ns0"}) {
      if (!one_in(3))
        config.queues.push_back(
            {Name(name), resources(pick("gpu=", 4)), resources(pick("gpu=", 8)), 1.0 + below(2)});
    }
    if (one_in(2))
      config.shards.push_back({{Name("s0"), selector("pool=p0")}, {{"GpuPacking", {.strategy = "Spread"}}}});
    if (one_in(2)) config.plugins["NodeResourcesFit"] = {.weight = 9, .strategy = "LeastAllocated"};
    return config;
  }

 private:
  void add_relation(PodBuilder& built) {
    const std::string app = pick("app=a", 3);
    const char* key = one_in(2) ? "zone" : "kubernetes.io/hostname";
    const int weight = one_in(3) ? 50 : 0;
    if (one_in(3)) {
      built.spread(app, key, weight == 0);
      return;
    }
    one_in(2) ? built.near(app, key, weight) : built.away_from(app, key, weight);
    PodMatcher& matcher = built.relations.terms.back().pods;
    if (one_in(4)) matcher.namespace_selector = selector(pick("tier=t", 2));
    if (one_in(5)) matcher.labels->requirements[0].op = Requirement::Operator::kNotIn;
  }

  std::mt19937 random_;
};

}  // namespace muster::testing
