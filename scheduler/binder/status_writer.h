// Keeps each waiting pod's PodScheduled condition equal to its latest Report. Every patch names the
// version that it is meant for, so a late one can never mark a bound pod as waiting.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "framework/plan.h"
#include "scheduler/binder/event_writer.h"
#include "scheduler/binder/replies.h"

namespace muster::binder {

class StatusWriter {
 public:
  // `on_change` runs when a request ends or send_next() may have something new to send.
  StatusWriter(kube::Transport& transport, kube::Clock& clock, EventWriter& events,
               std::function<void()> on_change);
  StatusWriter(const StatusWriter&) = delete;

  // Replaces any Report on the same pod that is not yet sent.
  void report(Report report);
  void cancel(const PodRef& pod);

  // Starts one request. False if there is none to start.
  bool send_next();

  int in_flight() const { return in_flight_; }
  int queued() const { return static_cast<int>(entries_.size()) - idle_; }
  uint64_t written() const { return written_; }

 private:
  enum class State {
    kIdle,     // Nothing to write. Kept for a while, because Reports lag behind our own writes.
    kDelayed,  // WaitingForMembers, which the next member's arrival usually overtakes.
    kQueued,
    kSending,  // Counts as in flight, also through a pause while the server is away.
    kResting,
  };
  struct Entry {
    PodRef pod;
    PodRevision revision;               // The newest known.
    std::vector<std::string> outdated;  // Versions known to be older.
    std::optional<Wait> wanted;
    bool must_read = false;  // The server has a newer revision.
    int failures = 0;
    State state = State::kIdle;
    kube::Handle pending;
  };

  void set_state(Entry& entry, State state);
  void schedule(Entry& entry);
  void enqueue(Entry& entry);
  void enqueue_after(Entry& entry, absl::Duration delay);
  void forget(Entry& entry);
  kube::Request patch(const Entry& entry) const;
  void on_reply(Entry& entry, const std::optional<Wait>& patched, const Result& result);
  void on_failure(Entry& entry, const Result& result);

  kube::Transport& transport_;
  kube::Clock& clock_;
  EventWriter& events_;
  std::function<void()> on_change_;

  std::unordered_map<std::string, Entry> entries_;  // By UID. Callbacks rely on stable addresses.
  std::deque<std::string> queue_;                   // UIDs, some of which are no longer kQueued.
  int in_flight_ = 0;
  int idle_ = 0;
  uint64_t written_ = 0;
};

}  // namespace muster::binder
