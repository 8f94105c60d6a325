// Calls scheduler extenders: answers the engine's Consultations, and has pods bound by the one that binds.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "config/extenders.h"
#include "framework/plan.h"
#include "scheduler/kube/event_loop.h"
#include "scheduler/kube/transport.h"

namespace muster {

// Lives on the loop's thread.
class Extenders {
 public:
  Extenders(kube::EventLoop& loop, kube::Transport& api, std::function<void(ExtenderAnswer)> on_answer);
  ~Extenders();

  // If they have changed, the questions that are open get no answer: the engine starts over too.
  void configure(const std::vector<ExtenderConfig>& configs);
  void consult(Consultation question);
  // The error is kUnavailable if the request never left, and kAborted if the extender has said no. After any
  // other, the pod may yet be bound.
  kube::Handle bind(const Placement& placement, std::function<void(absl::Status)> on_done);

 private:
  class Panel;
  struct Binding;

  kube::EventLoop& loop_;
  kube::Transport& api_;
  std::function<void(ExtenderAnswer)> on_answer_;
  std::vector<ExtenderConfig> configs_;
  std::unique_ptr<Panel> panel_;
  std::map<Name, std::shared_ptr<Binding>> binders_;  // By URL. A call under way keeps its own.
};

}  // namespace muster
