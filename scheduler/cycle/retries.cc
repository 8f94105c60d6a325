#include "scheduler/cycle/retries.h"

#include <algorithm>
#include <utility>

namespace muster {
namespace {

constexpr int kTimePerEffort = 10;
constexpr int kManyFailures = 4;
constexpr absl::Duration kEffortOfTurn = absl::Microseconds(25);

}  // namespace

absl::Duration Retries::debt() const {
  return rested_at_ > now_ ? (rested_at_ - now_) / kTimePerEffort : absl::ZeroDuration();
}

void Retries::charge(absl::Duration effort) {
  rested_at_ = std::max(rested_at_, now_) + kTimePerEffort * effort;
}

absl::Time Retries::due() const {
  if (line_.empty()) return absl::InfiniteFuture();
  if (line_.begin()->second->failures == 0 || ration_ == absl::InfiniteDuration())
    return absl::InfinitePast();
  return rested_at_ - kTimePerEffort * ration_ + absl::Milliseconds(1);
}

void Retries::hear(News& news, absl::Time now) {
  now_ = now;
  wasted_ = absl::ZeroDuration();
  if (++calls_since_sweep_ > entries_.size() / 2) sweep();
  for (const Topic& topic : news.topics) {
    const auto watchers = watchers_.extract(topic);
    if (watchers.empty()) continue;
    for (Entry* entry : watchers.mapped()) {
      entry->stale = true;
      stop_watching(*entry);
      enqueue(*entry);
    }
  }

  absl::Duration expected;
  while (!line_.empty()) {
    Entry& entry = *line_.begin()->second;
    if (expected + (entry.failures > 0 ? debt() : absl::ZeroDuration()) >= ration_) break;
    dequeue(entry);
    entry.has_turn = true;
    // A first search that had to be postponed may cost anything.
    expected += entry.failures == 0 && entry.resumed.watched() ? ration_ : entry.effort;
    auto wake = [&](const Topic& topic) {
      if (entry.failures > 0) charge(topic.watchers() * kEffortOfTurn);
      news.announce(topic);
    };
    wake(entry.resumed);
    if (!std::exchange(entry.stale, false)) continue;
    stop_watching(entry);
    wake(entry.changed);
  }
}

bool Retries::postpones(const Seeker& seeker, int32_t priority, Topics& read) {
  const auto known = entries_.find(seeker);
  const bool is_repeat = known != entries_.end() && known->second.failures > 0 && !known->second.has_turn;
  if (wasted_ < ration_ && (!is_repeat || (line_.empty() && debt() < ration_))) return false;
  Entry& entry = entries_[seeker];
  entry.priority = priority;
  read.add(entry.resumed);
  enqueue(entry);
  return true;
}

void Retries::succeeded(const Seeker& seeker) {
  const auto known = entries_.find(seeker);
  if (known == entries_.end()) return;
  known->second.failures = 0;
  if (dequeue(known->second)) enqueue(known->second);
}

void Retries::failed(const Seeker& seeker, absl::Duration effort) {
  Entry& entry = entries_[seeker];
  wasted_ += effort;
  if (entry.failures > 0) charge(effort);
  entry.failures = std::min(entry.failures + 1, kManyFailures);
  entry.has_turn = false;
  entry.effort = effort;
  entry.ticket = ++last_ticket_;
  if (dequeue(entry)) enqueue(entry);
}

void Retries::watch(const Seeker& seeker, int32_t priority, const Topics& until, Topics& read) {
  ++calls_since_sweep_;
  Entry& entry = entries_[seeker];
  entry.priority = priority;
  entry.forsaken = false;
  if (entry.ticket == 0) entry.ticket = ++last_ticket_;
  for (const Topic& topic : until) {
    entry.watched.add(topic);
    watchers_[topic].insert(&entry);
  }
  read.add(entry.changed);
}

void Retries::enqueue(Entry& entry) {
  if (entry.place) return;
  if (entry.ticket == 0) entry.ticket = ++last_ticket_;
  entry.place =
      Place(entry.failures, entry.failures < kManyFailures ? -int64_t{entry.priority} : 0, entry.ticket);
  line_.emplace(*entry.place, &entry);
}

// Returns whether it stood in line.
bool Retries::dequeue(Entry& entry) {
  const std::optional<Place> place = std::exchange(entry.place, std::nullopt);
  return place && line_.erase(*place) > 0;
}

void Retries::stop_watching(Entry& entry) {
  for (const Topic& topic : std::exchange(entry.watched, {})) {
    const auto watchers = watchers_.find(topic);
    if (watchers == watchers_.end()) continue;
    watchers->second.erase(&entry);
    if (watchers->second.empty()) watchers_.erase(watchers);
  }
}

// Gangs that stand in line watch nothing, so an entry outlasts one sweep.
void Retries::sweep() {
  calls_since_sweep_ = 0;
  absl::erase_if(entries_, [&](auto& seeker_and_entry) {
    Entry& entry = seeker_and_entry.second;
    if (entry.changed.watched() || entry.resumed.watched()) {
      entry.forsaken = false;
      return false;
    }
    stop_watching(entry);
    dequeue(entry);
    return std::exchange(entry.forsaken, true);
  });
}

}  // namespace muster
