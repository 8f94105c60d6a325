// Asks kube-scheduler and muster which nodes fit each waiting pod. Neither binds anything.
#pragma once

#include <map>
#include <set>
#include <string>

#include "test/launcher/control_plane.h"

namespace muster::parity {

struct Answer {
  std::set<std::string> nodes;
  std::string reasons;                                     // Why the other nodes do not fit.
  std::map<std::string, std::set<std::string>> objectors;  // muster's plugins, by the node that they reject.
};

using Answers = std::map<std::string, Answer>;  // By the pod's name.

// A pod that kube-scheduler does not even try has no entry.
Answers ask_kube_scheduler(launcher::ControlPlane& cluster);

// Counts of pod-node pairs.
struct Rejections {
  int all = 0;
  int alone = 0;  // No other plugin objected, so this one decided the verdict.
};

using Tally = std::map<std::string, Rejections>;  // By plugin.

struct MusterAnswers {
  Answers plain;
  // kube-scheduler 1.34 reads a namespaceSelector that an unlabelled namespace would match as if it were
  // `{}`. These are the answers for the pods that have one, after rewriting it so.
  Answers with_all_namespaces;
};

MusterAnswers ask_muster(const kube::ConnectionSettings& settings, Tally& tally);

}  // namespace muster::parity
