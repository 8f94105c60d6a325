// Everyone else in the cluster: users and their jobs' controller, kubelets, the budget's controller, another
// scheduler, and nodes that come and go.
#pragma once

#include <deque>

#include "test/faults/api_model.h"

namespace muster::faults {

class Neighbours {
 public:
  Neighbours(Stage& stage, ApiModel& server, bool with_shares);

  // Each does one thing of its kind.
  void submit_job();
  void submit(Job unnamed);
  void end_job();
  void fail_pod();
  void bind_as_rival();
  void replace_node();

  // Those of muster's that have not ended, oldest first.
  const std::vector<const Job*>& jobs() const { return live_; }

 private:
  void tick();
  void tend(const Job& job);
  void run_kubelet(const ModelPod& pod);
  void count_budget();
  void add_node(const std::string& name);
  void create_pod(const Job& job, const std::string& name, const std::string& node = "");
  std::vector<std::shared_ptr<const ModelPod>> pods() const;

  Stage& stage_;
  ApiModel& server_;
  const bool with_shares_;
  std::deque<Job> all_jobs_;
  std::vector<const Job*> live_;
  int pods_made_ = 0;
};

}  // namespace muster::faults
