#include "scheduler/use_metrics.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include <prometheus/metric_family.h>

namespace muster {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

void add_gauge(MetricFamily& family, std::vector<ClientMetric::Label> labels, double value) {
  family.metric.push_back({.label = std::move(labels), .gauge = {value}});
}

void write_queue_amounts(const Findings& shown, std::vector<MetricFamily>& out) {
  auto write = [&](const char* name, const char* help, bool only_listed, auto part) {
    MetricFamily& family = out.emplace_back(name, help, MetricType::Gauge);
    for (const QueueFigures& queue : shown.queues) {
      const Amounts<double>& amounts = std::invoke(part, queue);
      for (const Name& resource : shown.resources) {
        if (only_listed && !amounts.lists(resource)) continue;
        add_gauge(family, {{"queue", queue.name.str()}, {"resource", resource.str()}},
                  amounts[resource] / (resource == kCpu ? 1000 : 1));
      }
    }
  };
  write("muster_queue_used", "What counts against the queue's quota and share.", false, &QueueFigures::used);
  write("muster_queue_quota", "The queue's quota.", true, &QueueFigures::quota);
  write("muster_queue_limit", "The queue's limit.", true, &QueueFigures::limit);
  write("muster_queue_share", "The queue's fair share.", false, &QueueFigures::share);
  write("muster_queue_waiting", "What the queue's waiting pods ask for.", false,
        [](const QueueFigures& queue) -> const auto& { return queue.waiting.asked; });
}

void write_queue_lines(const Findings& shown, absl::Time now, std::vector<MetricFamily>& out) {
  MetricFamily info{"muster_queue_info", "1 for each queue.", MetricType::Gauge};
  MetricFamily pods{"muster_queue_waiting_pods", "Pods that wait in the queue.", MetricType::Gauge};
  MetricFamily gangs{"muster_queue_waiting_gangs", "Gangs and lone pods that wait in the queue.",
                     MetricType::Gauge};
  MetricFamily oldest{"muster_queue_oldest_wait_seconds", "The age of the queue's oldest waiting pod.",
                      MetricType::Gauge};
  for (const QueueFigures& queue : shown.queues) {
    const ClientMetric::Label label{"queue", queue.name.str()};
    add_gauge(info, {label, {"parent", queue.parent.str()}}, 1);
    add_gauge(pods, {label}, queue.waiting.pods);
    add_gauge(gangs, {label}, queue.waiting.gangs);
    add_gauge(oldest, {label}, std::max(absl::ToDoubleSeconds(now - queue.waiting.since), 0.0));
  }
  for (MetricFamily* family : {&info, &pods, &gangs, &oldest}) out.push_back(std::move(*family));
}

void write_gpu_stock(const Findings& shown, std::vector<MetricFamily>& out) {
  constexpr std::array<const char*, GpuStock::kStrandings> kReasons = {"cordoned", "not_ready", "remnant",
                                                                       "pods",     "cpu",       "memory"};
  MetricFamily total{"muster_gpus", "GPUs that nodes offer.", MetricType::Gauge};
  MetricFamily allocated{"muster_gpus_allocated", "GPUs that pods hold.", MetricType::Gauge};
  MetricFamily idle{"muster_gpus_idle", "GPUs that no pod holds.", MetricType::Gauge};
  MetricFamily stranded{"muster_gpus_stranded", "Idle GPUs that no pod could take whole.", MetricType::Gauge};
  for (const auto& [model, stock] : shown.stock) {
    const ClientMetric::Label label{"model", model.str()};
    add_gauge(total, {label}, stock.total);
    add_gauge(allocated, {label}, stock.allocated);
    add_gauge(idle, {label}, stock.total - stock.allocated);
    for (const auto& [reason, gpus] : std::views::zip(kReasons, stock.stranded))
      add_gauge(stranded, {label, {"reason", reason}}, gpus);
  }
  for (MetricFamily* family : {&total, &allocated, &idle, &stranded}) out.push_back(std::move(*family));
}

}  // namespace

void UseMetrics::take(Findings findings, absl::Time now) {
  if (findings.resources.size() > kMostResources) findings.resources.resize(kMostResources);
  const std::scoped_lock lock(mutex_);
  run_meters(now);
  label_queues(findings.queues, now);
  label_gpus(findings, now);
  shown_ = std::make_shared<const Findings>(std::move(findings));
}

// Also drops what has lingered long enough.
void UseMetrics::run_meters(absl::Time now) {
  if (now <= metered_until_) return;
  const double elapsed = absl::ToDoubleSeconds(now - std::exchange(metered_until_, now));
  for (Meter& meter : meters_ | std::views::values) {
    for (const auto& [seconds, gpus] : std::views::zip(meter.seconds, meter.gpus)) seconds += gpus * elapsed;
  }
  std::erase_if(meters_, [&](const auto& entry) { return entry.second.idle_since + kLinger <= now; });
  std::erase_if(waits_, [&](const auto& entry) {
    const bool expired = entry.second.gone_since + kLinger <= now;
    if (expired) queues_.forget(entry.first);
    return expired;
  });
}

Name UseMetrics::label_of_queue(const Name& name, bool declared) {
  return queues_.admit(name, declared ? kMostQueues : kMostQueuesIfUndeclared);
}

void UseMetrics::label_queues(std::vector<QueueFigures>& queues, absl::Time now) {
  for (Waits& waits : waits_ | std::views::values) waits.gone_since = std::min(waits.gone_since, now);
  std::vector<QueueFigures> named;
  std::optional<QueueFigures> others;
  for (QueueFigures& queue : queues) {
    queue.name = label_of_queue(queue.name, queue.declared);
    waits_[queue.name].gone_since = absl::InfiniteFuture();
    if (!queue.parent.empty()) queue.parent = label_of_queue(queue.parent, true);
    if (queue.name != kOtherValue) {
      named.push_back(std::move(queue));
    } else if (queue.parent != kOtherValue) {  // Or else its parent's figures include it.
      if (!others) others = {.name = kOtherValue};
      others->used.add(queue.used);
      others->share.add(queue.share);
      others->waiting.add(queue.waiting);
    }
  }
  if (others) named.push_back(*std::move(others));
  queues = std::move(named);
}

void UseMetrics::label_gpus(Findings& findings, absl::Time now) {
  LabelValues namespaces;
  LabelValues models;
  for (auto& [key, meter] : meters_) {
    namespaces.keep(std::get<1>(key));
    models.keep(std::get<2>(key));
    meter.gpus = {};
    meter.idle_since = std::min(meter.idle_since, now);
  }
  for (const auto& [model, stock] : std::exchange(findings.stock, {}))
    findings.stock[models.admit(model, kMostModels)].add(stock);
  for (const GpuUse& use : std::exchange(findings.uses, {})) {
    MeterKey key(waits_.contains(use.queue) ? use.queue : kOtherValue,
                 namespaces.admit(use.ns, kMostNamespaces), models.admit(use.model, kMostModels));
    if (meters_.size() >= kMostMeters && !meters_.contains(key))
      key = {std::get<0>(key), kOtherValue, kOtherValue};
    Meter& meter = meters_[key];
    meter.gpus[0] += use.within_quota;
    meter.gpus[1] += use.borrowed;
    meter.idle_since = absl::InfiniteFuture();
  }
}

void UseMetrics::gang_started(const Name& queue, bool declared, absl::Duration waited) {
  const double seconds = std::max(absl::ToDoubleSeconds(waited), 0.0);
  const std::scoped_lock lock(mutex_);
  Waits& waits = waits_[label_of_queue(queue, declared)];
  ++waits.counts.at(std::ranges::lower_bound(kWaitBounds, seconds) - kWaitBounds.begin());
  waits.seconds += seconds;
  waits.gone_since = absl::InfiniteFuture();
}

std::vector<MetricFamily> UseMetrics::collect(absl::Time now) {
  std::unique_lock lock(mutex_);
  run_meters(now);
  const std::shared_ptr<const Findings> shown = shown_;
  const std::map<Name, Waits> waits = waits_;
  const std::map<MeterKey, Meter> meters = meters_;
  for (Meter& meter : meters_ | std::views::values)
    meter.scrapes = std::min(meter.scrapes + 1, kScrapesAtZero);
  lock.unlock();

  Families out;
  if (shown != nullptr) {
    write_queue_amounts(*shown, out);
    write_queue_lines(*shown, now, out);
    write_gpu_stock(*shown, out);
  }
  write_waits(waits, out);
  write_meters(meters, out);
  return out;
}

void UseMetrics::write_waits(const std::map<Name, Waits>& by_queue, Families& out) {
  MetricFamily& family = out.emplace_back(
      "muster_gang_wait_seconds", "Time from a gang's creation until it had started.", MetricType::Histogram);
  for (const auto& [queue, waits] : by_queue) {
    ClientMetric::Histogram histogram{.sample_sum = waits.seconds};
    for (size_t i = 0; i < waits.counts.size(); ++i) {
      histogram.sample_count += waits.counts.at(i);
      histogram.bucket.push_back({histogram.sample_count, i < kWaitBounds.size()
                                                              ? kWaitBounds.at(i)
                                                              : std::numeric_limits<double>::infinity()});
    }
    family.metric.push_back({.label = {{"queue", queue.str()}}, .histogram = std::move(histogram)});
  }
}

void UseMetrics::write_meters(const std::map<MeterKey, Meter>& meters, Families& out) {
  constexpr std::array kSources = {"quota", "borrowed"};
  MetricFamily& family = out.emplace_back(
      "muster_gpu_seconds_total", "GPUs that pods have held, times for how long.", MetricType::Counter);
  for (const auto& [key, meter] : meters) {
    const auto& [queue, ns, model] = key;
    for (const auto& [source, seconds] : std::views::zip(kSources, meter.seconds)) {
      family.metric.push_back({.label = {{"queue", queue.str()},
                                         {"namespace", ns.str()},
                                         {"model", model.str()},
                                         {"source", source}},
                               .counter = {meter.scrapes < kScrapesAtZero ? 0 : seconds}});
    }
  }
}

}  // namespace muster
