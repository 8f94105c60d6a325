#include "scheduler/cycle/rings.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "scheduler/cycle/victims.h"

namespace muster {
namespace {

constexpr absl::Duration kRoundRememberedFor = absl::Hours(1);
// The first two losses may be bad luck. The pauses then go from 4 minutes to 17 hours.
constexpr int kFreeLosses = 2;
constexpr int kMostQuadruplings = 5;

}  // namespace

Rings::Job Rings::job_of(const Pod& pod) {
  const Name& name = pod.gang_name.empty() ? pod.controller.uid : pod.gang_name;
  return {pod.ref.ns, name.empty() ? pod.ref.name : name.str()};
}

bool Rings::Record::stale(absl::Time now) const {
  return std::max(took_at, evicts_from) + kRoundRememberedFor < now;
}

void Rings::took(const Pod& pod, absl::Time now) {
  if (records_.size() >= sweep_at_) {
    absl::erase_if(records_, [&](const auto& entry) { return entry.second.stale(now); });
    sweep_at_ = 2 * records_.size() + 64;
  }
  Record& record = records_[job_of(pod)];
  record.took_at = now;
  record.has_room = true;
}

void Rings::lost(const Pod& pod, absl::Time now) {
  const auto found = records_.find(job_of(pod));
  if (found == records_.end() || found->second.stale(now)) return;
  Record& record = found->second;
  if (!std::exchange(record.has_room, false)) return;
  if (std::max(std::exchange(record.lost_at, now), record.evicts_from) + kRoundRememberedFor < now)
    record.losses = 0;
  if (++record.losses <= kFreeLosses) return;
  record.evicts_from =
      now + absl::Minutes(1 << (2 * std::min(record.losses - kFreeLosses, kMostQuadruplings)));
}

std::string Rings::objection(const Workbench& bench, Roster& roster) const {
  if (records_.empty() || roster.half_bound) return "";
  const Pod& first = *roster.ready.front().pod;
  const auto found = records_.find(job_of(first));
  if (found == records_.end() || found->second.evicts_from <= bench.now) return "";
  const std::optional<Contender> contender = contender_for(bench, roster);
  if (!contender || contender->entitlement.quota_depth > 0) return "";
  roster.wake_at(found->second.evicts_from);
  bench.entitlements.watch(*first.queue, contender->ask, roster.read);
  return absl::StrCat(kSitsOut, ", so it evicts nobody until ", at_minute(found->second.evicts_from),
                      " unless its quota covers it.");
}

}  // namespace muster
