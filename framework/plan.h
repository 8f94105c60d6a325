// What a cycle decided, for the binder to carry out, and what the binder answers. Values only: a
// Plan points into no Cluster.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framework/extender.h"
#include "framework/news.h"
#include "framework/pod.h"

namespace muster {

struct Placement {
  PodRef pod;
  Name node;
  Reservation reservation;
};

// Placements that stand or fall together: the members that start a gang, or one elastic member.
struct Start {
  Name gang;  // Empty for a lone pod.
  std::vector<Placement> placements;
  bool repair = false;  // The gang is half-bound, so these go before any other.
};

// A pod's status should say why it waits.
struct Report {
  PodRef pod;
  PodRevision revision;  // The pod as the cycle saw it.
  Wait wait;
};

struct Eviction {
  PodRef pod;
  Owner owner;
  std::string message;  // For whom and why.
  bool moves = false;   // Room is held for its replacement.
};

// Room for one gang. Its pods are nominated first, and then all victims are evicted, or none.
struct Preemption {
  std::vector<Placement> nominations;
  std::vector<Eviction> evictions;
};

// Takes back a pod's Placement, or the Preemption that it was nominated in, as far as that is not too late.
struct Recall {
  PodRef pod;
  std::string message;  // For a Placement: why, in words for the pod's status.
};

// What each queue has lately used beyond its quota: a mean in which older use fades.
struct RecentUse {
  absl::Time at;
  std::map<Name, Amounts<double>> by_queue;

  bool operator==(const RecentUse&) const = default;
};

// A question for a pod's extenders: which of these nodes may it have, and which is best? Each gets one
// ExtenderAnswer.
struct Consultation {
  GangId gang = 0;
  uint64_t round = 0;
  PodRef pod;
  ExtenderSet extenders = 0;
  std::shared_ptr<const std::vector<Name>> nodes;
  // Or else: may it have the one node, once these victims have left it?
  bool evicts = false;
  std::vector<PodRef> victims;
  ExtenderSet relieved = 0;  // Those that manage a resource which the victims would free.
};

struct ExtenderAnswer {
  GangId gang = 0;
  uint64_t round = 0;
  std::string uid;
  bool evicts = false;
  Advice advice;

  static ExtenderAnswer to(const Consultation& question, Advice advice) {
    return {question.gang, question.round, question.pod.uid, question.evicts, std::move(advice)};
  }
};

struct Plan {
  std::vector<Start> starts;
  std::vector<Report> reports;
  std::vector<ClaimRelease> claim_releases;
  std::vector<Preemption> preemptions;
  std::optional<RecentUse> recent_use;  // To keep for the next leader.
  std::vector<Consultation> consultations;
  std::vector<Recall> recalls;  // Of earlier cycles' decisions, which may be among `starts`.

  bool empty() const {
    return starts.empty() && reports.empty() && claim_releases.empty() && preemptions.empty() &&
           !recent_use && consultations.empty() && recalls.empty();
  }
};

// Every Placement of a Start, and every Eviction, gets exactly one Outcome, unless the process is stopping.
struct Outcome {
  enum class Kind {
    kBound,      // The pod is on the node. It stays planned until the watch shows it.
    kOvertaken,  // The pod is gone, going or bound elsewhere. The watch will show which.
    kRefused,    // The pod is surely not bound: it gives its room back, and its gang backs off.
    kWithdrawn,  // Never sent, because it was recalled or its Start failed. Treated as refused.

    kEvicted,  // The pod is going or gone.
    kEvictionRefused,
    kEvictionWithdrawn,  // Never sent, because the Preemption failed or is no longer needed.
  };

  PodRef pod;
  Kind kind = Kind::kBound;
  std::string message;    // For a refusal or a withdrawal: why, in words for the pod's status.
  bool may_land = false;  // For an eviction that was given up: one of its requests got no answer.
};

}  // namespace muster
