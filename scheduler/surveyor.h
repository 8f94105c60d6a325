// Decides when the Cluster is surveyed for the metrics: only after a change, and the less often the more
// there was to read.
#pragma once

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include <absl/time/clock.h>

#include "scheduler/engine_thread.h"
#include "scheduler/kube/clock.h"
#include "scheduler/metrics.h"
#include "scheduler/survey.h"

namespace muster {

// Lives on the loop's thread, and must outlive the engine's.
class Surveyor {
 public:
  Surveyor(kube::Clock& clock, Metrics& metrics, std::vector<Name> served_shards)
      : clock_(clock), metrics_(metrics), served_shards_(std::move(served_shards)) {}

  // Call it once the Cluster is filled.
  void start(EngineThread& engine) {
    engine_ = &engine;
    tick_later();
  }
  // The engine has changed, or has been sent a change. Any thread may call it.
  void note_change() { stale_ = true; }

 private:
  // In nodes and pods.
  static constexpr size_t kSlice = 5000;
  static constexpr size_t kEffortPerSecond = 5000;
  static constexpr size_t kLongestRest = 59;
  static constexpr int kUnderWay = -1;

  void tick_later() {
    tick_ = clock_.after(absl::Seconds(1), [this] {
      if (rest_ > 0) {
        --rest_;
      } else if (rest_ == 0 && stale_.exchange(false)) {
        rest_ = kUnderWay;
        engine_->post(
            [this](Engine& engine) { go_on(engine, Survey(metrics_.gangs_to_survey(), served_shards_)); });
      }
      tick_later();
    });
  }

  // On the engine's thread. A cycle that is due runs between two slices.
  void go_on(const Engine& engine, Survey survey) {
    if (!survey.advance(engine.cluster(), kSlice)) {
      return engine_->post(
          [this, survey = std::move(survey)](Engine& later) mutable { go_on(later, std::move(survey)); });
    }
    Findings findings = survey.conclude(engine.cluster());
    // A queue or a series costs about as much as ten pods.
    const size_t effort = survey.effort() + 10 * (findings.queues.size() + findings.uses.size());
    metrics_.surveyed(std::move(findings), absl::Now());
    rest_ = static_cast<int>(std::min(effort / kEffortPerSecond, kLongestRest));
  }

  kube::Clock& clock_;
  Metrics& metrics_;
  const std::vector<Name> served_shards_;
  EngineThread* engine_ = nullptr;
  std::atomic<bool> stale_ = true;
  std::atomic<int> rest_ = 0;  // Ticks to pass over.
  kube::Handle tick_;
};

}  // namespace muster
