// A seeded cluster, queue tree and workload, small enough for brute force.
#pragma once

#include <random>

#include "config/config.h"
#include "test/engine/builders.h"

namespace muster::testing {

inline const Name kModelLabel{"nvidia.com/gpu.product"};
inline const Name kRackLabel{"rack"};
inline constexpr absl::Duration kGracePeriod = absl::Seconds(30);

// A lone pod, or a gang of like members.
struct Job {
  std::string name;
  PodInfo member;
  int size = 1;
  int minimum = 1;
  absl::Duration arrives;
  absl::Duration lasts = absl::InfiniteDuration();  // Never more than its pods declare.
  absl::Duration leaves_in;                         // After an eviction.
};

class Story {
 public:
  Story(unsigned seed, bool reservations) : random_(seed) {
    const int node_count = 2 + below(4);
    for (int i = 0; i < node_count; ++i) add_node(i);
    with_models_ = one_in(3);
    const int queue_count = 1 + below(7);
    for (int i = 0; i < queue_count; ++i) add_queue(i);
    if (reservations) config.sharing.reserve_after = absl::Minutes(below(3));
    const int job_count = 8 + below(20);
    for (int i = 0; i < job_count; ++i) add_job(i, reservations);
  }

  Config config;
  std::vector<NodeInfo> nodes;
  std::vector<Job> jobs;

 private:
  int below(int bound) { return static_cast<int>(random_() % bound); }
  bool one_in(int odds) { return below(odds) == 0; }
  std::string any_model() { return one_in(2) ? "A" : "B"; }

  void add_node(int index) {
    const int gpus = one_in(4) ? 8 : 2 + 2 * below(2);
    gpus_ += gpus;
    NodeBuilder built = node(absl::StrCat("n", index), absl::StrCat("gpu=", gpus, ",cpu=", 8 + 8 * below(2)));
    built.labels.set(kModelLabel, Name(any_model()));
    nodes.push_back(built.label(absl::StrCat("rack=r", below(2))));
  }

  // Quotas may add up to more than the parent's, or than the cluster has.
  void add_queue(int index) {
    QueueBuilder built = queue(absl::StrCat("q", index));
    const int parent = index > 0 && !one_in(3) ? index - 1 - below(std::min(index, 2)) : -1;
    const bool nested = parent >= 0 && depths_[parent] < 4;
    depths_.push_back(nested ? depths_[parent] + 1 : 1);
    if (nested) built.parent = config.queues[parent].name;
    if (!one_in(3)) built.quota.set(kGpu, below(gpus_ / 2 + 1));
    if (one_in(5)) built.quota.set(kCpu, int64_t{1000} * below(16));
    if (one_in(4)) built.limit.set(kGpu, built.quota[kGpu] + 1 + below(gpus_ / 2));
    if (one_in(8)) built.limit.set(kCpu, built.quota[kCpu] + int64_t{1000} * (2 + below(16)));
    if (one_in(2)) built.weight = below(4);
    if (one_in(5)) built.priority = 1;
    if (one_in(6)) built.min_runtime = absl::Minutes(1 + below(10));
    if (with_models_ && one_in(2)) {
      PoolTerms& terms = built.pools.emplace_back(Pool{Pool::Kind::kGpuModel, Name(any_model())});
      if (!one_in(3)) terms.quota.set(kGpu, below(5));
      if (one_in(2)) terms.limit.set(kGpu, terms.quota[kGpu] + below(4));
    }
    config.queues.push_back(built);
  }

  void add_job(int index, bool mostly_timed) {
    Job job{.name = absl::StrCat("j", index)};
    std::string asks = absl::StrCat("cpu=", one_in(4) ? 4 : 1);
    if (!one_in(8)) absl::StrAppend(&asks, ",gpu=", one_in(2) ? 1 : 1 << below(3));
    PodBuilder member = pod(job.name, asks);
    member.queue_name = config.queues[below(static_cast<int>(config.queues.size()))].name;
    if (one_in(3)) {
      job.minimum = 1 + below(4);
      job.size = job.minimum + (one_in(3) ? 1 + below(3) : 0);
      member.gang(job.name, job.minimum);
      if (one_in(3)) member.within(kRackLabel.text());
    }
    if (one_in(3)) member.rank(below(3));
    if (one_in(10)) member.pinned();
    if (with_models_ && one_in(3)) member.select(absl::StrCat(kModelLabel, "=", any_model()));
    if (mostly_timed ? !one_in(8) : one_in(3)) {
      job.lasts = absl::Minutes(1 + below(30));
      member.runs_for(job.lasts + absl::Minutes(one_in(2) ? 0 : below(10)));
    }
    member.grace_period = kGracePeriod;
    job.member = member;
    job.leaves_in = absl::Seconds(10 * below(4));
    // Some come together, and some while victims are leaving.
    if (!one_in(3)) clock_ += one_in(3) ? absl::Seconds(10) : absl::Minutes(1 + below(4));
    job.arrives = clock_;
    jobs.push_back(std::move(job));
  }

  std::mt19937 random_;
  int gpus_ = 0;
  bool with_models_ = false;
  std::vector<int> depths_;
  absl::Duration clock_;
};

}  // namespace muster::testing
