#include "scheduler/cycle/dispatch.h"

namespace muster {

void Dispatch::add(GangId gang, Start start, bool required) {
  outstanding_ += start.placements.size();
  for (const Placement& placement : start.placements) {
    if (!placement.reservation.bound_by.empty()) delegated_.insert(placement.pod.uid);
  }
  if (const auto flight = flights_.find(gang); flight != flights_.end()) {
    flight->second.kept_back.emplace_back(std::move(start), required);
    return;
  }
  if (required && !start.gang.empty()) {
    flights_[gang].unsettled = start.placements.size();
    for (const Placement& placement : start.placements) required_[placement.pod.uid] = gang;
  }
  ready_.push_back(std::move(start));
}

std::vector<PodRef> Dispatch::settle(const Outcome& outcome) {
  --outstanding_;
  if (!delegated_.empty()) delegated_.erase(outcome.pod.uid);
  const auto required = required_.extract(outcome.pod.uid);
  if (required.empty()) return {};
  const GangId gang = required.mapped();
  Flight& flight = flights_.at(gang);
  flight.failed |= outcome.kind != Outcome::Kind::kBound;
  if (--flight.unsettled > 0) return {};

  Flight landed = std::move(flights_.extract(gang).mapped());
  std::vector<PodRef> dropped;
  for (auto& [start, is_required] : landed.kept_back) {
    outstanding_ -= start.placements.size();
    if (landed.failed) {
      for (Placement& placement : start.placements)
        delegated_.erase(dropped.emplace_back(std::move(placement.pod)).uid);
    } else {
      add(gang, std::move(start), is_required);
    }
  }
  return dropped;
}

}  // namespace muster
