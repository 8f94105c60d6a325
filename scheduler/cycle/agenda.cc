#include "scheduler/cycle/agenda.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <tuple>

#include "scheduler/cycle/roster.h"

namespace muster {

bool Agenda::Before::operator()(const Standing& a, const Turn& a_turn, const Standing& b,
                                const Turn& b_turn) const {
  if (a_turn.half_bound != b_turn.half_bound) return a_turn.half_bound;
  for (const Order* plugin : profile->orders) {
    if (const std::weak_ordering order = plugin->compare(a, b); std::is_neq(order)) return std::is_lt(order);
  }
  auto age = [](const Turn& turn) {
    return std::tie(turn.elastic, turn.created, turn.ns, turn.pod, turn.gang);
  };
  return age(a_turn) < age(b_turn);
}

Agenda::Agenda(const Cluster& cluster, const Profile& profile) : cluster_(cluster), before_{&profile} {}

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
  const bool holds_room = !turn.elastic && std::ranges::any_of(census.waiting, [](const Pod* pod) {
    return !last_nomination(*pod).empty();
  });
  if (!turn.half_bound && !holds_room) {
    turn.standing.queue = oldest.queue->name;
    turn.standing.queue_declared = oldest.queue->declared;
  }
  for (const Pod* pod : census.waiting | std::views::take(std::max(census.missing(), 1))) {
    turn.ask.add(pod->shape->requests);
    turn.ask.add(cluster_.devices().gpus_wanted(*pod));
  }
  std::unique_ptr<Line>& line = lines_[turn.standing.queue];
  if (!line) line = std::make_unique<Line>(before_);
  entry->turn = line->insert(std::move(turn)).first;
}

void Agenda::line_up_again(GangId gang, const Pod& next_member) {
  Entry& entry = entries_.at(gang);
  if (!(*entry.turn)->elastic) return line_up(gang);
  // It has grown by one, and a census for each would make a large gang quadratic.
  --entry.waiting;
  --pending_.in_line;
  Line& line = *lines_.at((*entry.turn)->standing.queue);
  auto turn = line.extract(*entry.turn);
  turn.value().created = next_member.created;
  turn.value().pod = next_member.ref.name;
  entry.turn = line.insert(std::move(turn)).position;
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
  if (entry.turn) {
    const auto line = lines_.find((*entry.turn)->standing.queue);
    line->second->erase(*entry.turn);
    if (line->second->empty()) lines_.erase(line);
  }
  for (const Topic& topic : entry.topics) {
    const auto sleepers = sleepers_.find(topic);
    if (sleepers == sleepers_.end()) continue;
    sleepers->second.erase(gang);
    if (sleepers->second.empty()) sleepers_.erase(sleepers);
  }
  alarms_.erase({entry.alarm, gang});
  entries_.erase(found);
}

void Agenda::begin_round() {
  capacity_ = cluster_.nodes().capacity();
  capacity_.add(cluster_.devices().capacity());
  heads_ = {};
  last_queue_ = Name();
  // A heap's layout depends on the order of pushes, but what it yields does not.
  for (const auto& [queue, line] : lines_) push_head(queue);
}

void Agenda::push_head(const Name& name) {
  const auto line = lines_.find(name);
  if (name.empty() || line == lines_.end()) return;
  const Queue& queue = *cluster_.find_queue(name);
  const Turn& first = *line->second->begin();
  Head head{first.standing, &first};
  head.standing.within_quota = queue.within_quota(first.ask);
  head.standing.weighted_share = queue.weighted_share(capacity_);
  std::vector<Head>& heap = heads_[queue.declared ? 1 : 0];
  heap.push_back(std::move(head));
  std::ranges::push_heap(heap, std::bind_front(&Agenda::after, this));
}

const Gang* Agenda::next() {
  // Of all queues, only the one that just had its turn stands differently.
  push_head(std::exchange(last_queue_, Name()));
  if (const auto repairs = lines_.find(Name()); repairs != lines_.end()) {
    repaired_ = true;
    return cluster_.find_gang(repairs->second->begin()->gang);
  }
  if (std::exchange(repaired_, false)) begin_round();
  auto& [undeclared, declared] = heads_;
  if (undeclared.empty() && declared.empty()) return nullptr;
  std::vector<Head>& heap =
      undeclared.empty() || (!declared.empty() && after(undeclared.front(), declared.front())) ? declared
                                                                                               : undeclared;
  std::ranges::pop_heap(heap, std::bind_front(&Agenda::after, this));
  const Turn& turn = *heap.back().turn;
  heap.pop_back();
  last_queue_ = turn.standing.queue;
  return cluster_.find_gang(turn.gang);
}

}  // namespace muster
