// The series that are labelled by queue, namespace or GPU model. They come and go with the Findings of
// surveys, and a scrape reads them without the engine.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include <absl/time/time.h>

#include "scheduler/label_values.h"
#include "scheduler/survey.h"

namespace prometheus {
struct MetricFamily;
}

namespace muster {

// Any thread may call it.
class UseMetrics {
 public:
  // An undeclared queue is named only while few others are, which leaves room for the declared.
  static constexpr size_t kMostQueues = 1000;
  static constexpr size_t kMostQueuesIfUndeclared = 500;
  static constexpr size_t kMostNamespaces = 1000;
  static constexpr size_t kMostModels = 50;
  static constexpr size_t kMostResources = 12;
  static constexpr size_t kMostMeters = 5000;  // Combinations of queue, namespace and model.
  // increase() never counts a series' first value. So a new meter shows 0 to this many scrapes, which is
  // enough for a pair of Prometheus servers and a passer-by, and then all that it has counted.
  static constexpr int kScrapesAtZero = 3;
  // How long counters outlast their use, so that their last value is scraped.
  static constexpr absl::Duration kLinger = absl::Hours(1);
  static constexpr std::array<double, 13> kWaitBounds = {1,    5,    15,    60,    300,    900,    1800,
                                                         3600, 7200, 14400, 43200, 86'400, 604'800};

  void take(Findings findings, absl::Time now);
  void gang_started(const Name& queue, bool declared, absl::Duration waited);
  std::vector<prometheus::MetricFamily> collect(absl::Time now);

 private:
  struct Waits {
    std::array<uint64_t, kWaitBounds.size() + 1> counts{};
    double seconds = 0;
    absl::Time gone_since = absl::InfiniteFuture();  // Of the queue.
  };
  // Each pair is for what is within quota, and for what is borrowed.
  struct Meter {
    std::array<double, 2> gpus{};
    std::array<double, 2> seconds{};
    absl::Time idle_since = absl::InfiniteFuture();
    int scrapes = 0;
  };
  using MeterKey = std::tuple<Name, Name, Name>;  // Queue, namespace and model.
  using Families = std::vector<prometheus::MetricFamily>;

  void run_meters(absl::Time now);
  Name label_of_queue(const Name& name, bool declared);
  void label_queues(std::vector<QueueFigures>& queues, absl::Time now);
  void label_gpus(Findings& findings, absl::Time now);
  static void write_waits(const std::map<Name, Waits>& by_queue, Families& out);
  static void write_meters(const std::map<MeterKey, Meter>& meters, Families& out);

  std::mutex mutex_;
  std::shared_ptr<const Findings> shown_;  // With label values in the place of names.
  LabelValues queues_;
  std::map<Name, Waits> waits_;  // For each value in `queues_`, and the overflow.
  std::map<MeterKey, Meter> meters_;
  absl::Time metered_until_ = absl::InfinitePast();
};

}  // namespace muster
