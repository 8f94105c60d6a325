// Follows every change to pods, past the proxy, and so sees even a node that is overfull only for a moment.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "scheduler/kube/reflector.h"
#include "test/launcher/control_plane.h"

namespace muster::launcher {

// Each pod takes one GPU.
class Witness {
 public:
  Witness(const ControlPlane& cluster, int gpus_of_node)
      : gpus_of_node_(gpus_of_node),
        transport_(connect(loop_, cluster.settings())),
        reflector_(*transport_, loop_, {.path = "/api/v1/pods"},
                   {.replace = [this](const std::vector<WatchedPod>& all) { replace(all); },
                    .upsert = [this](const WatchedPod& pod) { observe(pod); },
                    .remove =
                        [this](const kube::ObjectMeta& pod) {
                          const std::scoped_lock lock(mutex_);
                          bound_.erase(pod.uid);
                        }}) {}
  ~Witness() { loop_.stop(); }

  // How many pods have been bound or begun to terminate.
  int moves() const {
    const std::scoped_lock lock(mutex_);
    return moves_;
  }
  // Returns at once, so that the caller can strike while the next write is on its way.
  bool await_moves(int count) {
    std::unique_lock lock(mutex_);
    return moved_.wait_for(lock, kPatience, [&] { return moves_ >= count; });
  }
  bool last_move_was_eviction() const {
    const std::scoped_lock lock(mutex_);
    return evicting_;
  }
  std::set<std::string> overfull_nodes() const {
    const std::scoped_lock lock(mutex_);
    return overfull_;
  }

 private:
  struct WatchedPod {
    struct Spec {
      std::string node;

      void fields(auto& f) { f("nodeName", 10, node); }
    };

    kube::ObjectMeta metadata;
    Spec spec;

    void fields(auto& f) {
      f("metadata", 1, metadata);
      f("spec", 2, spec);
    }
  };
  using Place = std::pair<std::string, bool>;  // The node, and whether the pod is terminating.

  void replace(const std::vector<WatchedPod>& all) {
    {
      const std::scoped_lock lock(mutex_);
      std::erase_if(bound_, [&](const auto& known) {
        return std::ranges::none_of(all,
                                    [&](const WatchedPod& pod) { return pod.metadata.uid == known.first; });
      });
    }
    for (const WatchedPod& pod : all) observe(pod);
  }

  void observe(const WatchedPod& pod) {
    if (pod.spec.node.empty()) return;
    const std::scoped_lock lock(mutex_);
    const Place place(pod.spec.node, pod.metadata.deletion_timestamp.has_value());
    if (std::exchange(bound_[pod.metadata.uid], place) == place) return;
    auto is_there = [&](const auto& other) { return other.second.first == place.first; };
    if (std::ranges::count_if(bound_, is_there) > gpus_of_node_) overfull_.insert(place.first);
    evicting_ = place.second;
    ++moves_;
    moved_.notify_all();
  }

  const int gpus_of_node_;
  mutable std::mutex mutex_;
  std::condition_variable moved_;
  std::map<std::string, Place> bound_;  // By UID.
  std::set<std::string> overfull_;
  int moves_ = 0;
  bool evicting_ = false;

  kube::EventLoop loop_;
  std::unique_ptr<kube::Transport> transport_;
  kube::TypedReflector<WatchedPod> reflector_;
  std::jthread thread_{[this] { loop_.run(); }};
};

}  // namespace muster::launcher
