#include "scheduler/cycle/dispatch.h"

namespace muster {

void Dispatch::add(GangId gang, Start start, bool required) {
  outstanding_ += start.placements.size();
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
      for (Placement& placement : start.placements) dropped.push_back(std::move(placement.pod));
    } else {
      add(gang, std::move(start), is_required);
    }
  }
  return dropped;
}

}  // namespace muster
