#include "framework/demand_tally.h"

#include <cmath>
#include <numbers>
#include <tuple>

namespace muster {
namespace {

constexpr double kHalfLife = 4096;  // In arrivals.
constexpr size_t kMostShapes = 1024;
constexpr double kForgottenBelow = 0.01;
constexpr int kLeastPeriod = 512;
// Turnover is 1 once this share of the pods seen has ended.
constexpr double kFullTurnover = 0.125;
constexpr double kNotableResize = 0.125;

// A DaemonSet's pod says nothing of what will need a place.
bool tells_of_demand(const Pod& pod) {
  return pod.phase == Pod::Phase::kLive && !is_tied_to_node(pod) && !pod.keeps_gpu;
}

double gpu_capacity(const NodeTable& nodes) { return static_cast<double>(gpus_in(nodes.capacity())); }

}  // namespace

void DemandTally::Counts::add(const std::shared_ptr<const Shape>& shape, double pods) {
  const auto [entry, is_new] = index.try_emplace(shape.get(), sightings.size());
  if (is_new) sightings.push_back({shape});
  sightings[entry->second].pods += pods;
  total += pods;
  recent += pods;
}

void DemandTally::Counts::sort() { std::ranges::stable_sort(sightings, std::greater(), &Sighting::pods); }

double DemandTally::Counts::fade() {
  // However large a batch is, it leaves as much as a steady stream would.
  const double arrivals = std::exchange(recent, 0);
  const double factor = kHalfLife / (kHalfLife + std::numbers::ln2 * arrivals);
  while (!sightings.empty() &&
         (sightings.size() > kMostShapes || sightings.back().pods * factor < kForgottenBelow))
    sightings.pop_back();
  total *= factor;
  index.clear();
  for (size_t i = 0; i < sightings.size(); ++i) {
    sightings[i].pods *= factor;
    index[sightings[i].shape.get()] = i;
  }
  return factor;
}

void DemandTally::start(const std::vector<const Pod*>& pods) {
  started_ = true;
  auto name_of = [](const Pod* pod) { return std::tie(pod->ref.name, pod->ref.ns, pod->ref.uid); };
  struct Group {
    const Pod* first = nullptr;  // By name.
    int pods = 0;
  };
  absl::flat_hash_map<const Shape*, Group> by_shape;
  for (const Pod* pod : pods) {
    if (!tells_of_demand(*pod)) continue;
    Group& group = by_shape[pod->shape.get()];
    if (group.pods++ == 0 || name_of(pod) < name_of(group.first)) group.first = pod;
  }
  std::vector<Group> groups;
  groups.reserve(by_shape.size());
  for (const auto& [shape, group] : by_shape) groups.push_back(group);
  std::ranges::sort(groups, {}, [&](const Group& group) { return name_of(group.first); });
  for (const auto& [first, count] : groups) counts_for(*first->shape).add(first->shape, count);
}

void DemandTally::count_arrival(const Pod& pod) {
  if (started_ && tells_of_demand(pod)) counts_for(*pod.shape).add(pod.shape, 1);
}

// An eviction is muster's own doing, and when it shows depends on the API server.
void DemandTally::count_ending(const Pod& pod) {
  if (started_ && !pod.condemned && !pod.bound_node.empty() && tells_of_demand(pod) && wants_gpus(*pod.shape))
    ++recent_endings_;
}

bool DemandTally::due(const NodeTable& nodes) const {
  const double gpu_events = with_gpus_.recent + recent_endings_;
  return gpu_events + without_.recent >= std::max(kLeastPeriod, nodes.count()) ||
         gpu_events > (with_gpus_.total - with_gpus_.recent) / 2 ||
         std::abs(gpu_capacity(nodes) - capacity_) > kNotableResize * capacity_;
}

Demand DemandTally::conclude(const NodeTable& nodes) {
  capacity_ = gpu_capacity(nodes);
  endings_ += std::exchange(recent_endings_, 0);
  with_gpus_.sort();
  without_.sort();
  const double turnover = std::min(endings_ / (kFullTurnover * with_gpus_.total + 1), 1.0);
  Demand demand(with_gpus_.sightings, without_.sightings, turnover, nodes);
  endings_ *= with_gpus_.fade();
  without_.fade();
  return demand;
}

}  // namespace muster
