#include "scheduler/metrics.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <ranges>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "scheduler/use_metrics.h"

namespace muster {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;
using Clock = std::chrono::steady_clock;

// kube-scheduler's buckets all double, and dashboards name their bounds.
Histogram::BucketBoundaries doubling(double first, int count) {
  Histogram::BucketBoundaries bounds = {first};
  while (std::ssize(bounds) < count) bounds.push_back(2 * bounds.back());
  return bounds;
}

double seconds_since(Clock::time_point then) {
  return std::chrono::duration<double>(Clock::now() - then).count();
}

}  // namespace

struct Metrics::Series {
  // The series of one scheduler name, looked up once.
  struct OfProfile {
    Counter& scheduled;
    Counter& unschedulable;
    Counter& error;
    Counter& foreign;
    std::array<Histogram*, 2> attempt;               // By whether the pod was placed.
    std::array<std::array<Histogram*, 2>, 3> phase;  // By Phase, and whether it succeeded.
  };

  // A gang whose first members are on their way to being bound.
  struct GangStart {
    Name queue;
    bool declared;
    absl::Time created;
    size_t unbound;
  };

  explicit Series(const std::string& lease_name)
      : leading(gauge("leader_election_master_status", "1 on the leader, 0 on a standby.")
                    .Add({{"name", lease_name}})) {}

  Family<Gauge>& gauge(const char* name, const char* help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
  }
  Family<Counter>& counter(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  Family<Histogram>& histogram(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
  }

  const OfProfile& of(const Name& scheduler) {
    const std::scoped_lock lock(profiles_mutex);
    if (const auto known = profiles.find(scheduler); known != profiles.end()) return known->second;
    const std::string profile = scheduler.str();
    auto count = [&](const char* result) -> Counter& {
      return attempts.Add({{"profile", profile}, {"result", result}});
    };
    auto attempt = [&](const char* result) {
      return &attempt_seconds.Add({{"profile", profile}, {"result", result}}, doubling(0.001, 15));
    };
    auto point = [&](const char* name) {
      auto with = [&](const char* status) {
        return &phase_seconds.Add({{"extension_point", name}, {"profile", profile}, {"status", status}},
                                  doubling(0.0001, 12));
      };
      return std::array{with("Unschedulable"), with("Success")};
    };
    const OfProfile series{count("scheduled"),
                           count("unschedulable"),
                           count("error"),
                           foreign_bindings.Add({{"profile", profile}}),
                           {attempt("unschedulable"), attempt("scheduled")},
                           {point("PreFilter"), point("Filter"), point("PostFilter")}};
    return profiles.emplace(scheduler, series).first->second;
  }

  prometheus::Registry registry;
  Gauge& leading;
  std::mutex profiles_mutex;
  std::map<Name, OfProfile> profiles;

  Family<Counter>& attempts =
      counter("scheduler_schedule_attempts_total", "Attempts to schedule a pod, by result.");
  Family<Histogram>& attempt_seconds =
      histogram("scheduler_scheduling_attempt_duration_seconds", "Time that the turn of a pod's gang took.");
  Family<Histogram>& phase_seconds =
      histogram("scheduler_framework_extension_point_duration_seconds",
                "Time in a turn's admission (PreFilter), search (Filter) and preemption (PostFilter).");
  Histogram& attempts_per_pod =
      histogram("scheduler_pod_scheduling_attempts", "Attempts that a bound pod needed.")
          .Add({}, doubling(1, 5));
  Family<Histogram>& waited = histogram("scheduler_pod_scheduling_sli_duration_seconds",
                                        "Time from a pod's first attempt to its binding.");
  Counter& preemptions = counter("scheduler_preemption_attempts_total", "Searches for victims.").Add({});
  Histogram& victims =
      histogram("scheduler_preemption_victims", "Pods evicted for one gang.").Add({}, doubling(1, 7));

  Family<Gauge>& pending = gauge("scheduler_pending_pods", "Pods without a node, by what they wait for.");
  Gauge& active = pending.Add({{"queue", "active"}});
  Gauge& backoff = pending.Add({{"queue", "backoff"}});
  Gauge& unschedulable = pending.Add({{"queue", "unschedulable"}});
  Gauge& gated = pending.Add({{"queue", "gated"}});

  Family<Counter>& incoming =
      counter("scheduler_queue_incoming_pods_total", "Pods that began to wait, by what for and why.");
  Counter& added = incoming.Add({{"queue", "active"}, {"event", "UnschedulablePodAdd"}});
  Counter& woken = incoming.Add({{"queue", "active"}, {"event", "ClusterChange"}});
  Counter& parked = incoming.Add({{"queue", "unschedulable"}, {"event", "ScheduleAttemptFailure"}});
  Counter& backed_off = incoming.Add({{"queue", "backoff"}, {"event", "ScheduleAttemptFailure"}});

  Histogram& cycles = histogram("muster_cycle_duration_seconds", "Time that a scheduling cycle took.")
                          .Add({}, Histogram::BucketBoundaries{0.0001, 0.001, 0.01, 0.1, 1, 10});

  Family<Counter>& placements = counter("muster_placements_total", "Placements, by how their binding ended.");
  Family<Counter>& evictions = counter("muster_evictions_total", "Evictions, by how they ended.");
  // In the order of Outcome::Kind.
  std::array<Counter*, 7> outcomes = {
      &placements.Add({{"result", "bound"}}),   &placements.Add({{"result", "overtaken"}}),
      &placements.Add({{"result", "refused"}}), &placements.Add({{"result", "withdrawn"}}),
      &evictions.Add({{"result", "evicted"}}),  &evictions.Add({{"result", "refused"}}),
      &evictions.Add({{"result", "withdrawn"}})};

  Family<Counter>& evicted = counter("muster_evicted_pods_total", "Pods that were evicted, by cause.");
  Counter& moved = evicted.Add({{"cause", "consolidation"}});
  std::map<Ground, Counter*> evicted_for = {
      {Ground::kNone, &evicted.Add({{"cause", "priority"}})},  // As the victim's Event says.
      {Ground::kPriority, &evicted.Add({{"cause", "priority"}})},
      {Ground::kLapsed, &evicted.Add({{"cause", "lapsed_gang"}})},
      {Ground::kOverstay, &evicted.Add({{"cause", "overstay"}})},
      {Ground::kQuota, &evicted.Add({{"cause", "quota"}})},
      {Ground::kShare, &evicted.Add({{"cause", "fair_share"}})}};
  absl::flat_hash_map<std::string, Counter*> causes;  // Of the evictions under way, by UID.

  Family<Counter>& api_requests =
      counter("muster_api_requests_total", "Requests to the API server, by how they ended.");
  Family<Counter>& api_errors =
      counter("muster_api_errors_total", "Requests to the API server that failed, less routine refusals.");

  Family<Counter>& foreign_bindings = counter("muster_foreign_bindings_total",
                                              "Pods that named this scheduler, and that someone else bound.");

  Gauge& config_valid =
      gauge("muster_config_valid", "0 while the config file is refused and the last good one is in force.")
          .Add({});

  Counter& config_errors =
      counter("muster_config_errors_total", "Times that a changed config file was refused.").Add({});
  Family<Gauge>& objects_refused =
      gauge("muster_config_objects_refused", "Objects of muster's kinds that are not accepted.");

  std::vector<Counter*> dry_run_actions;  // In the order of Action.

  UseMetrics use;
  absl::flat_hash_set<GangId> may_wait;
  absl::flat_hash_map<std::string, std::shared_ptr<GangStart>> starts;  // By each member's UID.
};

Metrics::Metrics(const std::string& lease_name, bool dry_run)
    : series_(std::make_unique<Series>(lease_name)), dry_run_(dry_run) {
  config_read(true);
  for (const char* kind : {"Queue", "SchedulingShard", "SchedulerConfig"}) objects_refused(kind, 0);
  // Any outage shows here, and the family has a 0 to start from.
  series_->api_errors.Add({{"verb", "watch"}, {"resource", "pods"}, {"code", "lost"}});
  if (!dry_run) return;
  Family<Counter>& actions =
      series_->counter("muster_dry_run_actions_total", "What a dry run would have done to pods.");
  for (const char* action : {"bind", "evict", "wait"})
    series_->dry_run_actions.push_back(&actions.Add({{"action", action}}));
}

Metrics::~Metrics() = default;

void Metrics::turn_began() { turn_began_ = phase_began_ = Clock::now(); }

void Metrics::phase_ended(Phase phase, const Pod& pod, bool succeeded) {
  series_->of(pod.scheduler)
      .phase.at(std::to_underlying(phase))[succeeded ? 1 : 0]
      ->Observe(seconds_since(phase_began_));
  phase_began_ = Clock::now();
  if (phase == Phase::kPreemption) series_->preemptions.Increment();
}

void Metrics::attempted(const Pod& pod, bool placed) {
  const Series::OfProfile& profile = series_->of(pod.scheduler);
  profile.attempt[placed ? 1 : 0]->Observe(seconds_since(turn_began_));
  (pod.attempts == 1 ? series_->added : series_->woken).Increment();
  if (placed) return;  // The binding decides its result.
  profile.unschedulable.Increment();
  series_->parked.Increment();
}

void Metrics::evicting(size_t victims) {
  if (!dry_run_) series_->victims.Observe(static_cast<double>(victims));
}

void Metrics::answered(const Pod& pod, bool bound, absl::Time now) {
  if (dry_run_) return;
  if (!bound) {
    series_->of(pod.scheduler).error.Increment();
    series_->backed_off.Increment();
    return;
  }
  constexpr int kManyAttempts = 15;
  series_->of(pod.scheduler).scheduled.Increment();
  series_->attempts_per_pod.Observe(pod.attempts);
  series_->waited
      .Add({{"attempts", pod.attempts < kManyAttempts ? std::to_string(pod.attempts) : "15+"}},
           doubling(0.01, 20))
      .Observe(absl::ToDoubleSeconds(now - pod.first_attempt));
}

void Metrics::gangs_changed(std::span<const GangId> gangs) {
  series_->may_wait.insert(gangs.begin(), gangs.end());
}

void Metrics::starting(const Gang& gang, std::span<Pod* const> members) {
  if (dry_run_) return;
  const absl::Time placed_since = std::ranges::min(members, {}, &Pod::created)->created;
  absl::Time created = placed_since;
  for (const Pod* member : gang.members) {
    if (member->phase != Pod::Phase::kLive || member->leaving()) continue;
    // These pods replace members of a gang that had started before.
    if (member->bound_at < placed_since) return;
    created = std::min(created, member->created);
  }
  const Queue& queue = *members.front()->queue;
  const auto start = std::make_shared<Series::GangStart>(queue.name, queue.declared, created, members.size());
  for (const Pod* member : members) series_->starts[member->ref.uid] = start;
}

void Metrics::placement_ended(const PodRef& pod, bool bound, absl::Time now) {
  const auto entry = series_->starts.extract(pod.uid);
  if (entry.empty() || !bound) return;
  auto& [queue, declared, created, unbound] = *entry.mapped();
  if (--unbound == 0) series_->use.gang_started(queue, declared, now - created);
}

void Metrics::condemned(const Pod& victim, Ground ground, bool moves) {
  series_->causes[victim.ref.uid] = moves ? &series_->moved : series_->evicted_for.at(ground);
}

void Metrics::eviction_ended(const PodRef& victim, bool evicted) {
  const auto cause = series_->causes.extract(victim.uid);
  if (evicted && !cause.empty()) cause.mapped()->Increment();
}

std::vector<GangId> Metrics::gangs_to_survey() {
  return {std::from_range, std::exchange(series_->may_wait, {})};
}

void Metrics::surveyed(Findings findings, absl::Time now) {
  gangs_changed(std::exchange(findings.waiting_gangs, {}));
  if (dry_run_) findings.uses.clear();
  series_->use.take(std::move(findings), now);
}

void Metrics::api_request_ended(std::string_view verb, std::string_view resource, std::string code,
                                bool failed) {
  const prometheus::Labels labels = {
      {"verb", std::string(verb)}, {"resource", std::string(resource)}, {"code", std::move(code)}};
  series_->api_requests.Add(labels).Increment();
  if (failed) series_->api_errors.Add(labels).Increment();
}

void Metrics::describe_build(const std::string& version, const std::string& commit) {
  series_->gauge("muster_build_info", "1, labelled with what was built.")
      .Add({{"version", version}, {"commit", commit}})
      .Set(1);
}

void Metrics::cycle_ran(const Engine& engine, absl::Duration took) {
  series_->cycles.Observe(absl::ToDoubleSeconds(took));
  const PendingPods& pending = engine.pending();
  series_->active.Set(pending.in_line);
  series_->backoff.Set(pending.backing_off);
  series_->unschedulable.Set(pending.asleep);
  series_->gated.Set(pending.gated);
}

void Metrics::settled(const Outcome& outcome) {
  series_->outcomes.at(std::to_underlying(outcome.kind))->Increment();
}

void Metrics::would(Action action) { series_->dry_run_actions.at(std::to_underlying(action))->Increment(); }

void Metrics::bound_by_another(const Name& scheduler) { series_->of(scheduler).foreign.Increment(); }

void Metrics::config_read(bool valid) {
  series_->config_valid.Set(valid ? 1 : 0);
  if (!valid) series_->config_errors.Increment();
}

void Metrics::objects_refused(std::string_view kind, int count) {
  series_->objects_refused.Add({{"kind", std::string(kind)}}).Set(count);
}

void Metrics::set_leading(bool leading) { series_->leading.Set(leading ? 1 : 0); }

void Metrics::serve(const Name& scheduler) { series_->of(scheduler); }

std::string Metrics::render(absl::Time now) const {
  std::vector<prometheus::MetricFamily> families = series_->registry.Collect();
  families.append_range(series_->use.collect(now) | std::views::as_rvalue);
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace muster
