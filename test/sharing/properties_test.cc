// Plays seeded Stories on a virtual clock, and holds each Plan and each calm moment against the Oracle.
// MUSTER_SEEDS sets how many, and MUSTER_FIRST_SEED the first. A failure prints its seed, and if that
// is the only one, its history.
#include <cstdlib>
#include <iostream>

#include <absl/strings/numbers.h>
#include <catch2/catch_test_macros.hpp>

#include "test/engine/world.h"
#include "test/sharing/oracle.h"

namespace muster::testing {
namespace {

using Tally = std::map<std::string, int>;

constexpr unsigned kSeeds = 50;
constexpr int kMaxCyclesAtOnce = 200;
constexpr int kMaxEvictionsWithNoNews = 150;
constexpr absl::Duration kQuietAfter = absl::Minutes(30);

std::string text_of(const Resources& amounts) {
  std::string text;
  for (const auto& [resource, amount] : amounts) {
    if (resource == kGpu || resource == kCpu)
      absl::StrAppend(&text, resource == kGpu ? " gpu" : " mcpu", "=", amount);
  }
  return text;
}

class Performance {
 public:
  Performance(const Story& story, Tally& tally) : story_(story), oracle_(story), tally_(tally) {
    for (const NodeInfo& node : story.nodes) {
      world_.add(node);
      log(node.name, text_of(node.allocatable), " ", Oracle::model_of(node), " ",
          node.labels.value(kRackLabel));
    }
    for (const QueueSpec& queue : story.config.queues) {
      log(queue.name, " under '", queue.parent, "' quota", text_of(queue.quota), " limit",
          text_of(queue.limit), " weight ", queue.weight, " priority ", queue.priority, " min runtime ",
          queue.min_runtime.value_or(absl::ZeroDuration()));
      for (const PoolTerms& terms : queue.pools)
        log("  on ", terms.pool.name, " quota", text_of(terms.quota), " limit", text_of(terms.limit));
    }
  }

  // Until the cluster is quiet, or a property fails.
  void play() {
    while (fault.empty()) {
      run_controllers();
      run_cycles();
      check_promises();
      const bool calm = leaving_.empty() && std::exchange(stirred_, false);
      if (calm && holders_.empty()) check_quotas_are_served();
      if (calm && !story_.config.sharing.reserve_after) check_fresh_engine_agrees();
      const absl::Time next = next_event();
      if (next == absl::InfiniteFuture() && world_.engine.due() > last_change_ + kQuietAfter) break;
      world_.now = std::min(next, world_.engine.due());
    }
    if (fault.empty() && !world_.evicted.empty()) ++tally_["3: quiet after evictions"];
  }

  std::string fault;
  std::string history;

 private:
  // That a job starts by some time.
  struct Promise {
    absl::Time by;
    bool passed = false;  // By a gang that may have had a better claim.
  };

  void log(const auto&... parts) { absl::StrAppend(&history, world_.now - began_, " ", parts..., "\n"); }
  void expect(bool holds, const auto&... parts) {
    if (!holds && fault.empty()) log("FAULT ", fault = absl::StrCat(parts...));
  }
  void stir() {
    stirred_ = true;
    last_change_ = world_.now;
  }

  const Job& job_of(const std::string& uid) const { return *owners_.at(uid); }
  Tenant tenant_of(const std::string& uid, const Name& node) const {
    return {&job_of(uid), &*std::ranges::find(story_.nodes, node, &NodeInfo::name),
            world_.pods.at(uid).bound_at};
  }
  Tenants tenants(bool with_leaving = false) const {
    Tenants found;
    for (const auto& [uid, pod] : world_.pods) {
      if (!pod.bound_node.empty() && (with_leaving || !pod.terminating))
        found.push_back(tenant_of(uid, pod.bound_node));
    }
    return found;
  }

  void create_pod(const Job& job) {
    PodInfo pod = job.member;
    pod.ref.uid = pod.ref.name = absl::StrCat(job.name, "-", owners_.size());
    owners_[pod.ref.uid] = &job;
    world_.add(pod);
    stir();
  }

  void arrive(const Job& job) {
    const PodInfo& pod = job.member;
    log(job.name, " arrives in ", pod.queue_name, ": ", job.minimum, " of ", job.size,
        text_of(pod.shape->requests), " priority ", pod.priority, pod.preemptible ? " " : " pinned ",
        pod.topology.required, " ", pod.shape->node_selector.value(kModelLabel), " for ",
        pod.max_runtime.value_or(absl::InfiniteDuration()));
    live_.insert(&job);
    for (int i = 0; i < job.size; ++i) create_pod(job);
    evictions_with_no_news_ = 0;
  }

  void end(const Job& job) {
    log(job.name, " ends");
    live_.erase(&job);
    ends_.erase(&job);
    for (const auto& [uid, owner] : owners_) {
      if (owner == &job && world_.pods.contains(uid) && !leaving_.contains(uid)) world_.remove(uid);
    }
    evictions_with_no_news_ = 0;
    stir();
  }

  void run_controllers() {
    for (const auto& [job, time] : std::map(ends_)) {
      if (time <= world_.now) end(*job);
    }
    for (const auto& [uid, time] : std::map(leaving_)) {
      if (time > world_.now) continue;
      log(uid, " is gone");
      leaving_.erase(uid);
      world_.remove(uid);
      stir();
      if (live_.contains(&job_of(uid))) create_pod(job_of(uid));
    }
    while (arrived_ < story_.jobs.size() && began_ + story_.jobs[arrived_].arrives <= world_.now)
      arrive(story_.jobs[arrived_++]);
  }

  absl::Time next_event() const {
    absl::Time next =
        arrived_ < story_.jobs.size() ? began_ + story_.jobs[arrived_].arrives : absl::InfiniteFuture();
    for (const auto& [job, time] : ends_) next = std::min(next, time);
    for (const auto& [uid, time] : leaving_) next = std::min(next, time);
    for (const auto* promises : {&cleared_for_, &expected_}) {
      for (const auto& [job, promise] : *promises) {
        if (promise.by > world_.now) next = std::min(next, promise.by);
      }
    }
    return next;
  }

  void run_cycles() {
    for (int cycles = 0; world_.engine.due() <= world_.now && fault.empty(); ++cycles) {
      expect(cycles < kMaxCyclesAtOnce, "3: the engine never rests");
      const Plan plan = world_.engine.run(world_.now);
      for (const Preemption& preemption : plan.preemptions) evict(preemption, plan);
      for (const Report& report : plan.reports) hear(report);
      for (const Start& start : plan.starts) bind(start);
      const Tenants running = tenants();
      for (const Job* job : live_) {
        const int members = Oracle::count(running, *job);
        expect(members == 0 || members >= job->minimum, "2: a gang runs in part: ", job->name);
        if (members == 0) ends_.erase(job);
      }
    }
  }

  void bind(const Start& start) {
    const Job& job = job_of(start.placements.front().pod.uid);
    note_rival(job, job.member.max_runtime.value_or(absl::InfiniteDuration()));
    for (const Placement& placement : start.placements) log(placement.pod.uid, " binds to ", placement.node);
    world_.carry_out(start);
    const Name overfilled = oracle_.overfilled(tenants(true));
    expect(overfilled.empty(), "1: overfilled: ", overfilled);
    if (job.lasts != absl::InfiniteDuration()) ends_.try_emplace(&job, world_.now + job.lasts);
    tally_["2: starts in cleared room"] += static_cast<int>(cleared_for_.erase(&job));
    tally_["5: holders on time"] += static_cast<int>(expected_.erase(&job));
    if (std::erase(holders_, &job) == 0 && !expected_.empty() && job.member.max_runtime)
      ++tally_["5: starts while room is held"];
    stir();
  }

  void evict(const Preemption& preemption, const Plan& plan) {
    expect(!preemption.nominations.empty(), "2: evictions for nobody");
    if (!fault.empty()) return;
    const Job& job = job_of(preemption.nominations.front().pod.uid);
    note_rival(job, absl::InfiniteDuration());
    for (const auto& [pod, owner, message, moves] : preemption.evictions) {
      log(pod.uid, ": ", message);
      const Tenant victim = tenant_of(pod.uid, world_.pods.at(pod.uid).bound_node);
      expect(!oracle_.is_protected(victim, world_.now), "2: a protected victim: ", pod.uid);
      leaving_[pod.uid] = world_.now + victim.job->leaves_in;
    }
    world_.carry_out(preemption);
    Tenants after = tenants();
    for (const Placement& seat : preemption.nominations) {
      log(seat.pod.uid, " is nominated to ", seat.node);
      after.push_back(tenant_of(seat.pod.uid, seat.node));
    }
    expect(Oracle::count(after, job) >= job.minimum && oracle_.overfilled(after).empty(),
           "2: evictions that do not place ", job.name);
    for (const Eviction& eviction : preemption.evictions) check_ground(eviction, job, plan);
    cleared_for_[&job] = {world_.now + kGracePeriod};
    evictions_with_no_news_ += static_cast<int>(preemption.evictions.size());
    expect(evictions_with_no_news_ < kMaxEvictionsWithNoNews, "3: evictions never stop");
    stir();
  }

  void check_ground(const Eviction& eviction, const Job& claimant, const Plan& plan) {
    const Job& victim = job_of(eviction.pod.uid);
    if (eviction.message.contains("its priority")) {
      ++tally_["2: victims of priority"];
      expect(victim.member.queue_name == claimant.member.queue_name &&
                 victim.member.priority < claimant.member.priority,
             "2: not outranked: ", eviction.pod.uid);
      return;
    }
    if (eviction.message.contains("reclaims its quota")) {
      ++tally_["2: victims of quota"];
      return;
    }
    ++tally_["2: victims of fair share"];
    expect(eviction.message.contains("fair share"), "2: no ground to evict ", eviction.pod.uid);
    // A Plan does not say which of its starts and nominations came first, so all of them count.
    Tenants kept = tenants();
    for (const auto& [uid, pod] : world_.pods) {
      if (pod.bound_node.empty() && !pod.revision.nominated_node.empty())
        kept.push_back(tenant_of(uid, pod.revision.nominated_node));
    }
    for (const Report& report : plan.reports) {
      const Name& node = report.wait.nominated_node;
      if (!node.empty() && report.revision.nominated_node.empty())
        kept.push_back(tenant_of(report.pod.uid, node));
    }
    for (const Start& start : plan.starts) {
      for (const Placement& seat : start.placements) kept.push_back(tenant_of(seat.pod.uid, seat.node));
    }
    const Name model =
        Oracle::model_of(*tenant_of(eviction.pod.uid, world_.pods.at(eviction.pod.uid).bound_node).node);
    for (const QueueSpec* queue : oracle_.path_apart(victim, claimant)) {
      auto keeps = [&](const Resources& quota, const Name& where) {
        return std::ranges::all_of(quota, [&](const auto& entry) {
          return Oracle::ask(victim, entry.first) == 0 ||
                 oracle_.use(kept, *queue, entry.first, where) >= entry.second;
        });
      };
      auto keeps_pool = [&](const PoolTerms& terms) {
        return terms.pool.name != model || keeps(terms.quota, model);
      };
      expect(keeps(queue->quota, {}) && std::ranges::all_of(queue->pools, keeps_pool),
             "2: a fair share takes a queue below its quota: ", queue->name);
    }
  }

  void hear(const Report& report) {
    const std::string& uid = report.pod.uid;
    const auto& [reason, message, node] = report.wait;
    const Job& job = job_of(uid);
    if (std::exchange(told_[&job], message) != message) log(uid, " waits: ", message, " ", node);
    if (message.contains("limit")) ++tally_["1: waits for a limit"];
    if (world_.pods.at(uid).revision.nominated_node != node) {
      world_.edit(uid, [&](PodInfo& pod) { pod.revision.nominated_node = node; });
      if (!node.empty()) note_rival(job, absl::InfiniteDuration());
    }
    if (!message.contains("Room is reserved for it")) {
      std::erase(holders_, &job);
      return;
    }
    if (!std::ranges::contains(holders_, &job)) {
      note_rival(job, absl::InfiniteDuration());
      holders_.push_back(&job);
    }
    constexpr std::string_view kLead = "expected to start by ";
    const size_t at = message.find(kLead);
    if (at == std::string::npos || holders_.size() > 1) return;
    absl::Time by;
    expect(absl::ParseTime("%Y-%m-%dT%H:%M:%SZ.", message.substr(at + kLead.size()), &by, nullptr),
           "5: no time in: ", message);
    Promise& promise = expected_.try_emplace(&job, by).first->second;
    promise.by = std::min(promise.by, by);
  }

  // A higher priority in the same queue may pass a gang. So may another queue's quota or share, unless
  // the gang is within a quota of its own wherever it goes.
  bool may_pass(const Job& rival, const Job& job) const {
    if (rival.member.queue_name == job.member.queue_name) return rival.member.priority > job.member.priority;
    Tenants kept = tenants();
    for (const auto& [uid, pod] : world_.pods) {
      if (pod.bound_node.empty() && !pod.revision.nominated_node.empty() && &job_of(uid) != &job)
        kept.push_back(tenant_of(uid, pod.revision.nominated_node));
    }
    const auto selected =
        std::ranges::count_if(story_.nodes, std::bind_front(&Oracle::selects, std::cref(job)));
    return std::ranges::none_of(oracle_.path_apart(job, rival), [&](const QueueSpec* queue) {
      return std::ssize(oracle_.nodes_within_quota(kept, *queue, job)) == selected;
    });
  }

  // The rival takes room for `time`. Backfill, which is gone before the holder is due, is no excuse.
  void note_rival(const Job& rival, absl::Duration time) {
    for (auto& [job, promise] : cleared_for_) promise.passed = promise.passed || may_pass(rival, *job);
    for (auto& [job, promise] : expected_) {
      if (world_.now + time + kGracePeriod > promise.by && may_pass(rival, *job)) promise.passed = true;
    }
  }

  void check_promises() {
    auto settle = [&](std::map<const Job*, Promise>& promises, std::string_view broken) {
      std::erase_if(promises, [&](const auto& entry) {
        const auto& [job, promise] = entry;
        // Victims that leave at once are gone before the clock moves.
        if (promise.by > world_.now || next_event() <= world_.now) return false;
        expect(promise.passed, broken, job->name);
        return true;
      });
    };
    // Victims include other gangs': those count twice on a node, beside the pods nominated in their place.
    if (leaving_.empty()) settle(cleared_for_, "2: its victims are gone, and it does not start: ");
    settle(expected_, "5: the first holder is late: ");
  }

  void check_quotas_are_served() {
    const Tenants running = tenants();
    for (const Job* job : live_) {
      if (Oracle::count(running, *job) > 0) continue;
      const auto nodes = oracle_.nodes_within_quota(running, *oracle_.path(*job).front(), *job);
      if (nodes.empty()) continue;
      ++tally_["4: waits within quota"];
      expect(!oracle_.fits_after_reclaim(running, *job, nodes, world_.now),
             "4: it is within quota, and could reclaim its room: ", job->name);
    }
  }

  void check_fresh_engine_agrees() {
    if (world_.pods.size() == tenants().size()) return;
    ++tally_["6: fresh engines"];
    World fresh(story_.config);
    fresh.now = world_.now;
    fresh.add(story_.nodes);
    for (const auto& [uid, pod] : world_.pods) fresh.engine.apply(Set<PodInfo>{pod});
    for (int cycles = 0; fresh.engine.due() <= fresh.now && fault.empty(); ++cycles) {
      expect(cycles < kMaxCyclesAtOnce, "6: a fresh engine never rests");
      const Plan plan = fresh.engine.run(fresh.now);
      for (const Start& start : plan.starts)
        expect(false, "6: a fresh engine binds ", start.placements.front().pod.uid);
      for (const Preemption& preemption : plan.preemptions)
        expect(false, "6: a fresh engine evicts: ", preemption.evictions.front().message);
    }
  }

  const Story& story_;
  const Oracle oracle_;
  Tally& tally_;
  World world_{story_.config};
  const absl::Time began_ = world_.now;
  absl::Time last_change_ = began_;
  bool stirred_ = false;
  size_t arrived_ = 0;
  int evictions_with_no_news_ = 0;
  std::map<std::string, const Job*> owners_;   // By UID, of every pod that there has been.
  std::map<std::string, absl::Time> leaving_;  // When each victim is gone.
  // Jobs lie in one vector, so these are in order of arrival.
  std::set<const Job*> live_;
  std::map<const Job*, absl::Time> ends_;
  std::map<const Job*, std::string> told_;
  std::map<const Job*, Promise> cleared_for_;
  std::map<const Job*, Promise> expected_;
  std::vector<const Job*> holders_;
};

unsigned setting(const char* name, unsigned otherwise) {
  const char* text = std::getenv(name);
  if (text != nullptr) REQUIRE(absl::SimpleAtoi(text, &otherwise));
  return otherwise;
}

void play_stories(bool reservations, std::initializer_list<const char*> exercised) {
  const unsigned first = setting("MUSTER_FIRST_SEED", 1);
  const unsigned seeds = setting("MUSTER_SEEDS", kSeeds);
  Tally tally;
  for (unsigned seed = first; seed < first + seeds; ++seed) {
    const Story story(seed, reservations);
    Performance performance(story, tally);
    performance.play();
    if (performance.fault.empty()) continue;
    if (seeds == 1) std::cout << performance.history;
    FAIL_CHECK("seed " << seed << ": " << performance.fault);
  }
  for (const auto& [what, times] : tally) std::cout << what << ": " << times << "\n";
  if (seeds < kSeeds) return;
  for (const char* what : exercised) {
    INFO(what);
    CHECK(tally[what] > 0);
  }
}

}  // namespace

TEST_CASE("random trees keep their limits, serve their quotas, waste no eviction and come to rest") {
  play_stories(false, {"1: waits for a limit", "2: starts in cleared room", "2: victims of priority",
                       "2: victims of quota", "2: victims of fair share", "3: quiet after evictions",
                       "4: waits within quota", "6: fresh engines"});
}

TEST_CASE("with reservations they do too, and backfill delays no holder") {
  play_stories(true, {"3: quiet after evictions", "5: holders on time", "5: starts while room is held"});
}

}  // namespace muster::testing
