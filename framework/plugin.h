// The interfaces that a plugin implements, one or several. A plugin keeps no state but its settings.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "framework/cluster.h"

namespace muster {

inline constexpr int kMaxScore = 100;

// Whether a pod fits a node. `reason` is static text, so that a verdict costs no allocation.
struct Verdict {
  enum class Kind : uint8_t {
    kFits,
    kNotNow,  // It might, if pods left the node.
    kNever,   // It would not fit the empty node either.
  };

  Kind kind = Kind::kFits;
  uint32_t detail = 0;  // For the filter's own describe().
  std::string_view reason;

  static Verdict fits() { return {}; }
  static Verdict not_now(std::string_view reason, uint32_t detail = 0) {
    return {Kind::kNotNow, detail, reason};
  }
  static Verdict never(std::string_view reason, uint32_t detail = 0) {
    return {Kind::kNever, detail, reason};
  }
  bool ok() const { return kind == Kind::kFits; }

  bool operator==(const Verdict&) const = default;
};

struct Plugin {
  virtual ~Plugin() = default;
  // For a Filter or Score: whether, for this shape, it reads nothing of a node but its taints, its cordon,
  // what it offers, the sums of what is requested of it, and the Demand's terms. Like nodes then share one
  // answer.
  virtual bool reads_only_state(const Shape& /*shape*/) const { return false; }
};

// Judges one node for one shape. The answer is cached until the node or a pod on it changes, so it
// may depend on nothing else.
struct Filter : virtual Plugin {
  virtual Verdict check(const Shape& shape, const Node& node) const = 0;
  // The phrases that follow a count of nodes in a waiting pod's message.
  virtual std::vector<std::string> describe(const Verdict& verdict, const Shape& /*shape*/) const {
    return {std::string(verdict.reason)};
  }
};

// Rates a node that the shape fits, from 0 to kMaxScore. Cached like a Filter's verdict.
struct Score : virtual Plugin {
  virtual int score(const Shape& shape, const Node& node) const = 0;
};

// A Score that can do better once it knows what pods to expect. Cached until the Demand changes too.
struct DemandScore : Score {
  // False if its settings leave everything to score().
  virtual bool reads_demand() const = 0;
  // From 0 to kMaxScore, and fractions count. It replaces score() on nodes with GPUs while `demand` is ready.
  virtual double score_for(const Demand& demand, const Shape& shape, const Node& node) const = 0;
};

// Valid until the Cluster changes. Empty if the rule has nothing to say about the pod. Its verdicts
// may point to text that it owns.
using NodeTest = std::function<Verdict(const Node&)>;

// A filter that reads beyond one node. It is prepared anew for each placement, with the gang's
// tentative members in place, and asked only about nodes that pass every Filter.
struct ClusterFilter : virtual Plugin {
  // Adds to `read` whatever the answer depends on beside the pod and the nodes, or the pod will sleep
  // through the change that lets it in.
  virtual NodeTest prepare(const Cluster& cluster, const Pod& pod, Topics& read) const = 0;
};

// A score that compares nodes, or reads beyond one. It costs a pass over the nodes that fit.
struct ClusterScore : virtual Plugin {
  // False if every node would score the same. Asked for each placement, so it must be quick.
  virtual bool applies(const Cluster& cluster, const Pod& pod) const = 0;
  // One score from 0 to kMaxScore for each of `nodes`.
  virtual std::vector<int64_t> score_all(const Cluster& cluster, const Pod& pod,
                                         std::span<const Node* const> nodes) const = 0;
};

// A gang that waits for its turn.
struct Standing {
  Name queue;
  bool queue_declared = false;
  int32_t priority = 0;
  // These are filled in only to compare the first gangs of queues with one parent, or of a queue's users.
  bool within_quota = false;
  double weighted_share = 0;
  int32_t queue_priority = 0;
};

// Says which gang goes first. The first plugin with an opinion decides, and then age does.
struct Order : virtual Plugin {
  virtual std::weak_ordering compare(const Standing& a, const Standing& b) const = 0;
};

// Says whether pods may start together, wherever they would go. It is asked about each waiting pod
// alone, and then about those that would start their gang, which may already be placed tentatively.
struct Admit : virtual Plugin {
  // Null to admit them. `pods` is not empty, and they share a queue. `read` is as for a ClusterFilter.
  virtual std::optional<Wait> admit(const Cluster& cluster, std::span<Pod* const> pods,
                                    Topics& read) const = 0;
};

// Chooses what else a pod gets on the node that was picked for it. The Transaction records the
// Reservation with the placement, and undoes both together.
struct Reserve : virtual Plugin {
  virtual void reserve(const Cluster& cluster, const Pod& pod, const Node& node,
                       Reservation& reservation) const = 0;
};

}  // namespace muster
