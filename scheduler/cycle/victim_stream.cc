#include "scheduler/cycle/victim_stream.h"

#include <algorithm>
#include <tuple>

namespace muster {
namespace {

// As EvictionOrder, for a pod that stands for its unit.
auto cost_of(const Pod& pod, bool whole) {
  return std::tuple(!pod.nominated, pod.priority, whole, absl::UnixEpoch() - pod.created, pod.ref.ns.text(),
                    std::string_view(pod.ref.name), std::string_view(pod.ref.uid));
}

}  // namespace

VictimStream::VictimStream(const Cluster& cluster, VictimRules& rules, int32_t priority)
    : rules_(rules), priority_(priority) {
  rules.reset_allowance();
  auto open = [&](const Queue& queue) {
    for (const EvictionLine* line : {&queue.guarded, &queue.unguarded}) {
      if (line->empty()) continue;
      const bool reclaims = rules.may_reclaim(queue, line == &queue.guarded);
      if (reclaims || rules.may_preempt(queue)) push(line->begin(), *line, !reclaims);
    }
  };
  for (const auto& [name, queue] : cluster.queues()) open(*queue);
  open(cluster.queue_tree().outsiders());
  for (Pod* pod : rules.forfeits()) cursors_.push_back({pod});
  std::ranges::make_heap(cursors_, is_later);
}

bool VictimStream::reaches(const Queue& queue) const {
  return std::ranges::any_of(cursors_, [&](const Cursor& cursor) {
    return cursor.pod->queue != nullptr && common_depth(queue, *cursor.pod->queue) == queue.depth;
  });
}

bool VictimStream::is_dearer(const Pending& a, const Pending& b) {
  return cost_of(*a.unit.seats.back().pod, a.whole) > cost_of(*b.unit.seats.back().pod, b.whole);
}

void VictimStream::push(EvictionLine::const_iterator at, const EvictionLine& line, bool by_priority_only) {
  auto outranked = [&] { return at == line.end() || !by_priority_only || (*at)->priority < priority_; };
  if (!outranked() && (*at)->nominated) at = line.lower_bound(EvictionOrder::FirstRunning{});
  if (at == line.end() || !outranked()) return;
  cursors_.push_back({*at, &line, by_priority_only});
  std::ranges::push_heap(cursors_, is_later);
}

void VictimStream::read_one_pod() {
  ++pods_read_;
  std::ranges::pop_heap(cursors_, is_later);
  const auto [pod, line, by_priority_only] = cursors_.back();
  cursors_.pop_back();
  if (line != nullptr) push(line->upper_bound(pod), *line, by_priority_only);

  const std::tuple key(pod->gang != nullptr ? static_cast<const void*>(pod->gang) : pod, pod->nominated,
                       rules_.part_of(*pod));
  const VictimGroup* group = grouped_.contains(key) ? nullptr : rules_.group_of(*pod);
  if (group == nullptr) return;
  grouped_.insert(key);
  if (group->surplus == 0 && !group->may_go_whole) return;
  const std::span<const Seat> seats = group->seats;
  auto add = [&](std::span<const Seat> part, bool whole) {
    pending_.push_back({{group, part}, whole});
    std::ranges::push_heap(pending_, is_dearer);
  };
  for (int i = 0; i < group->surplus; ++i) add(seats.subspan(i, 1), false);
  if (group->surplus < std::ssize(seats)) add(seats.subspan(group->surplus), true);
}

std::optional<VictimUnit> VictimStream::next_in_order() {
  auto may_be_cheaper = [&](const Pod& pod) {
    return pending_.empty() || cost_of(pod, !pod.spare) <
                                   cost_of(*pending_.front().unit.seats.back().pod, pending_.front().whole);
  };
  while (!cursors_.empty() && may_be_cheaper(*cursors_.front().pod)) read_one_pod();
  if (pending_.empty()) return std::nullopt;
  std::ranges::pop_heap(pending_, is_dearer);
  const VictimUnit unit = pending_.back().unit;
  pending_.pop_back();
  return unit;
}

std::optional<VictimUnit> VictimStream::next() {
  while (const std::optional<VictimUnit> unit = next_in_order()) {
    if (rules_.accept(unit->seats)) return unit;
    if (rules_.could_go_alone(*unit)) beyond_allowance_.push_back(*unit);
  }
  if (beyond_allowance_.empty()) return std::nullopt;
  const VictimUnit unit = beyond_allowance_.front();
  beyond_allowance_.pop_front();
  return unit;
}

}  // namespace muster
