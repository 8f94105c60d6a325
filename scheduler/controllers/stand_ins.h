// Autoscalers cannot see a share of a GPU. This keeps pending pods that ask for whole GPUs in the sharers'
// stead.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "scheduler/controllers/own_pods.h"
#include "scheduler/controllers/stand_in_demand.h"

namespace muster {

inline const Name kStandInLabel{"muster.scheduler/stand-in"};

// Lives on the clock's thread. It works in passes, and has one request in flight at most.
class StandIns {
 public:
  static constexpr absl::Duration kPassPause = absl::Seconds(2);
  static constexpr absl::Duration kRequestPause = absl::Milliseconds(100);

  // Has stand_ins_for() run on the sharers with these UIDs, and passes the result to want(), later.
  using Survey = std::function<void(std::vector<std::string>)>;

  StandIns(kube::Transport& transport, kube::Clock& clock, std::vector<Name> served_shards, Survey survey,
           std::function<bool()> may_write);
  StandIns(const StandIns&) = delete;

  void configure(const Policy& policy);
  // Takes every Change of the informers.
  void hear(const Change& change);
  // The engine has been given the whole cluster.
  void start();
  void want(const std::vector<StandIn>& wanted);

 private:
  using Result = absl::StatusOr<kube::Response>;

  struct Existing {
    PodRef pod;
    Name placement;  // Its digest.
    Resources requests;
    bool pending = false;
    bool marked = false;  // As Unschedulable.
  };

  void set_pod(const PodInfo& pod);
  void remove_pod(const std::string& uid);
  void note_change();
  void begin_pass();
  kube::Json pod_for(const StandIn& stand_in, const std::string& name) const;
  kube::Request marking_of(const PodRef& pod) const;
  void work();
  void conclude(const kube::Request& request, const Result& result);

  kube::Transport& transport_;
  kube::Clock& clock_;
  Survey survey_;
  std::function<bool()> may_write_;
  Maker maker_;
  GpuSharingPolicy policy_;

  absl::flat_hash_set<std::string> unbound_sharers_;  // By UID, like the next.
  std::map<std::string, Existing> existing_;

  bool changed_ = false;  // Since the last pass began.
  bool busy_ = true;      // Until start(), and from the pause before a pass to that pass's end.
  std::deque<kube::Request> chores_;
  std::set<std::string> logged_;
  kube::Handle step_;
};

}  // namespace muster
