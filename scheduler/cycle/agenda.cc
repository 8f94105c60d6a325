#include "scheduler/cycle/agenda.h"

#include <algorithm>
#include <ranges>

#include "scheduler/cycle/roster.h"

namespace muster {

void Agenda::hear(News news, absl::Time now) {
  while (next_alarm() <= now) line_up(alarms_.begin()->second);
  for (const Topic& topic : news.topics) {
    const auto sleepers = sleepers_.find(topic);
    if (sleepers == sleepers_.end()) continue;
    news.gangs.append_range(sleepers->second);
    sleepers_.erase(sleepers);
  }
  std::ranges::sort(news.gangs);
  news.gangs.erase(std::ranges::unique(news.gangs).begin(), news.gangs.end());
  for (GangId gang : news.gangs) wake(gang);
  lines_.reorder();
}

void Agenda::wake(GangId gang) {
  const auto entry = entries_.find(gang);
  if (entry != entries_.end() && entry->second.state == &PendingPods::backing_off) {
    back_off(gang, entry->second.alarm);
  } else {
    line_up(gang);
  }
}

void Agenda::line_up(GangId gang) {
  Entry* entry = enter(gang, &PendingPods::in_line);
  if (entry == nullptr || entry->waiting == 0) return;
  const Census census = take_census(*cluster_.find_gang(gang));
  const Pod& oldest = *census.waiting.front();
  Turn turn{.half_bound = cluster_.half_bound(census),
            .elastic = census.minimum > 0 && census.missing() == 0,
            .created = oldest.created,
            .ns = oldest.ref.ns,
            .pod = oldest.ref.name,
            .gang = gang};
  turn.standing.priority = std::ranges::max(census.waiting, {}, &Pod::priority)->priority;
  for (Pod* pod : census.waiting) cluster_.set_prospects(*pod, chooser_.home_of(*pod), pod->futile);
  const bool holds =
      !turn.elastic && std::ranges::any_of(census.waiting, [](const Pod* pod) { return holds_room(*pod); });
  if (!turn.half_bound && !holds) {
    const Queue& queue = *oldest.queue;
    turn.standing.queue = queue.name;
    turn.standing.queue_declared = queue.declared;
    if (!queue.user_label.empty()) turn.user = oldest.labels.value(queue.user_label);
    for (const Pod* pod : census.waiting | std::views::take(std::max(census.missing(), 1)))
      turn.ask.add(cluster_, *pod);
    for (PoolId pool : turn.ask.home) {
      if (cluster_.queue_tree().has_terms_for(pool)) turn.pool = pool;
    }
  }
  entry->turn = lines_.join(std::move(turn));
}

void Agenda::line_up_again(GangId gang, const Pod& next_member) {
  Entry& entry = entries_.at(gang);
  if (!(*entry.turn)->elastic) return line_up(gang);
  // It has grown by one, and a census for each would make a large gang quadratic.
  --entry.waiting;
  --pending_.in_line;
  Turn turn = lines_.leave(*entry.turn);
  turn.created = next_member.created;
  turn.pod = next_member.ref.name;
  entry.turn = lines_.join(std::move(turn));
}

void Agenda::sleep(GangId gang, Topics until, absl::Time alarm) {
  Entry* entry = enter(gang, &PendingPods::asleep);
  if (entry == nullptr) return;
  entry->topics = std::move(until);
  for (const Topic& topic : entry->topics) sleepers_[topic].insert(gang);
  entry->alarm = alarm;
  if (alarm != absl::InfiniteFuture()) alarms_.emplace(alarm, gang);
}

void Agenda::back_off(GangId gang, absl::Time until) {
  const auto old = entries_.find(gang);
  if (old != entries_.end() && old->second.state == &PendingPods::backing_off)
    until = std::max(until, old->second.alarm);
  Entry* entry = enter(gang, &PendingPods::backing_off);
  if (entry == nullptr) return;
  entry->alarm = until;
  alarms_.emplace(until, gang);
}

Agenda::Entry* Agenda::enter(GangId id, int PendingPods::* state) {
  remove(id);
  const Gang* gang = cluster_.find_gang(id);
  if (gang == nullptr) return nullptr;
  const int waiting = static_cast<int>(std::ranges::count_if(gang->members, &Pod::waiting));
  const int gated = static_cast<int>(std::ranges::count_if(gang->members, &Pod::gated));
  if (waiting + gated == 0) return nullptr;
  pending_.*state += waiting;
  pending_.gated += gated;
  return &(entries_[id] = {.state = state, .waiting = waiting, .gated = gated});
}

void Agenda::remove(GangId gang) {
  const auto found = entries_.find(gang);
  if (found == entries_.end()) return;
  const Entry& entry = found->second;
  pending_.*entry.state -= entry.waiting;
  pending_.gated -= entry.gated;
  if (entry.turn) lines_.leave(*entry.turn);
  for (const Topic& topic : entry.topics) {
    const auto sleepers = sleepers_.find(topic);
    if (sleepers == sleepers_.end()) continue;
    sleepers->second.erase(gang);
    if (sleepers->second.empty()) sleepers_.erase(sleepers);
  }
  alarms_.erase({entry.alarm, gang});
  entries_.erase(found);
}

const Gang* Agenda::next() {
  const Turn* turn = lines_.next();
  return turn != nullptr ? cluster_.find_gang(turn->gang) : nullptr;
}

}  // namespace muster
