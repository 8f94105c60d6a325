// Why a gang waits and what would start it, or why a pod is where it is. Values only.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/explain/sandbox.h"

namespace muster::explain {

// One change. docs/explain.md says what the fields hold for each kind.
struct Step {
  std::string kind;
  std::string object;
  std::string key;
  std::string value;
  std::string text;

  bool operator==(const Step&) const = default;
};

// Steps that start the gang together. None can be left out or made smaller.
struct Remedy {
  std::vector<Step> steps;
  int evictions = 0;
  bool with_rivals = true;  // False if it was tried only without the other gangs that wait.
};

struct Rejection {
  std::string plugin;
  std::string reason;
  int nodes = 0;
};

struct NearMiss {
  Name node;
  std::vector<std::string> reasons;
};

// How the nodes stand to the first member that finds none, with as many placed as fit.
struct Diagnosis {
  std::string pod;
  int members_that_fit = 0;
  int nodes = 0;
  int nodes_that_fit = 0;
  std::vector<Rejection> rejections;  // Each node is under the first rule that it fails.
  std::vector<NearMiss> misses;
};

struct NodeScores {
  struct Part {
    std::string plugin;
    int64_t score = 0;
    int64_t weight = 0;
  };

  Name node;
  std::vector<Part> parts;
  int64_t total = 0;
};

struct GangsAhead {
  Name queue;
  int count = 0;
  std::vector<std::string> names;  // Of the first few that the caller may see.
};

struct BudgetInTheWay {
  Name ns;  // These two are empty if the caller may not see them.
  Name name;
  Name node;  // Of one pod that it covers.
  int allows = 0;
  int needed = 0;
  bool overlaps = false;  // Another budget covers the same pod, which can then never be evicted.
};

struct Explanation {
  enum class State { kWaiting, kStarting, kBound, kEnded };

  PodRef pod;
  Name gang;
  int other_gangs = 0;
  State state = State::kWaiting;
  Name node;
  bool planned = false;  // Its binding has not been seen.
  absl::Duration age;
  std::optional<Wait> wait;
  Headcount members;

  std::vector<QueueRow> queues;  // From the top down to its own.
  std::vector<GangsAhead> ahead;
  std::optional<Diagnosis> diagnosis;
  std::vector<BudgetInTheWay> budgets;
  std::vector<Remedy> remedies;  // The least drastic first.
  bool complete = true;          // False if the time ran out before all remedies were tried.

  std::vector<NodeScores> scores;  // Of a bound pod's node, and then of the best others.
};

struct Inquiry {
  Sandbox::MakeProfiles make_profiles;
  bool sees_all_namespaces = false;  // Otherwise nothing is named that is in another than the pod's.
  std::function<bool()> out_of_time = [] { return false; };
};

Explanation explain(Facts facts, const Inquiry& inquiry);

}  // namespace muster::explain
