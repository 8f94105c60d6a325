// Lists and watches every kind that scheduling reads, and turns what it sees into Changes.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "framework/change.h"
#include "scheduler/cache/kinds.h"
#include "scheduler/kube/clock.h"
#include "scheduler/kube/discovery.h"
#include "scheduler/kube/transport.h"

namespace muster {

// Every kind that Informers watch, with or without those of follow_workloads(). A path can come twice,
// with listeners that read different parts of its objects.
cache::Kinds watched_kinds(bool with_workloads);

// Lives on the clock's thread. A new one lists afresh. Neither callback may destroy it.
class Informers {
 public:
  // `on_synced` runs once, after the Replace of pods and of nodes, and when each optional kind has been
  // listed, has proved absent or forbidden, or has had a few seconds more to do so.
  Informers(kube::Transport& transport, kube::Clock& clock, std::function<void(Change)> on_change,
            std::function<void()> on_synced);
  Informers(const Informers&) = delete;
  ~Informers();

  bool synced() const { return synced_; }
  // Starts or stops watching Services and controllers, which only default spread constraints need.
  void follow_workloads(bool follow);

 private:
  struct Kind;

  void add(kube::Collection collection, const cache::MakeListener& make_listener);
  void discovered(const std::string& path, bool served);
  void answered(Kind& kind);
  void finish_sync();

  kube::Transport& transport_;
  kube::Clock& clock_;
  std::function<void(Change)> on_change_;
  std::function<void()> on_synced_;
  std::vector<std::unique_ptr<Kind>> kinds_;
  size_t standing_kinds_ = 0;  // Those of workloads come after this many.
  std::optional<kube::Discovery> discovery_;
  kube::Handle patience_;
  bool synced_ = false;
};

}  // namespace muster
