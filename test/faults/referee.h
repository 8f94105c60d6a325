// Judges what one leader decides and sends, by what it has seen and sent before. See docs/guarantees.md.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "config/config.h"
#include "framework/cluster.h"
#include "framework/plan.h"
#include "scheduler/cycle/observer.h"
#include "test/faults/network.h"

namespace muster::faults {

struct View {
  Objects objects;
  std::shared_ptr<const Config> config;
};

// In thousandths of a GPU, and INT_MAX if the queue has none.
int limit_of(const Config& config, const std::string& queue);

class Referee final : public Observer {
 public:
  explicit Referee(Stage& stage) : stage_(stage) {}

  // The Cluster is read only for the room that is planned or held at the moment of each decision to evict.
  void follow(const Cluster& cluster) { cluster_ = &cluster; }
  void evicting(size_t victims) override;

  // These two are told on the engine's side.
  void decided(const Plan& plan, const View& view);
  void settled(const Outcome& outcome);
  bool awaits_outcomes() const { return !placed_.empty() || !condemned_.empty(); }
  // `view` is that of the last cycle to have reached the binder.
  void sends(std::shared_ptr<const SentWrite> write, const View& view);

 private:
  struct Tenant {
    const ModelPod* pod;
    std::string node;
    std::string device;
  };
  struct Promise {
    PodRef pod;
    std::string node;
    std::string device;
  };
  struct Purge {
    Preemption preemption;
    std::vector<std::shared_ptr<const SentWrite>> evictions;
  };

  // The pods that the view shows on nodes, and those that Bindings have put there or may yet.
  std::vector<Tenant> tenants(const View& view) const;
  void check_binding(const SentWrite& write, const View& view);
  void check_eviction(const std::shared_ptr<const SentWrite>& write, const View& view);
  void check_need(const Preemption& preemption, const View& view, std::span<const Promise> promises);
  void check_budget(const Preemption& preemption, const View& view);

  Stage& stage_;
  const Cluster* cluster_ = nullptr;
  std::vector<std::vector<Promise>> promises_;  // For each Preemption of the cycle.
  std::vector<std::shared_ptr<const SentWrite>> sent_;
  std::set<std::string> placed_;  // These two have the UIDs of pods with no Outcome yet.
  std::set<std::string> condemned_;
  std::map<std::string, std::shared_ptr<Purge>> purges_;  // The latest for each victim.
};

}  // namespace muster::faults
