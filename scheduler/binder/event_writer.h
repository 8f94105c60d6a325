// Writes Events about pods, as far as there is time: they are the first thing to be dropped.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>

#include "framework/plan.h"
#include "scheduler/binder/replies.h"

namespace muster::binder {

class EventWriter {
 public:
  static constexpr size_t kMaxQueued = 10'000;

  // `on_change` runs when a request ends or send_next() may have something new to send.
  EventWriter(kube::Transport& transport, kube::Clock& clock, std::string_view controller,
              std::string_view instance, std::function<void()> on_change);
  EventWriter(const EventWriter&) = delete;

  void scheduled(const Placement& placement);
  void failed_scheduling(const PodRef& pod, std::string_view message);
  // On the pod and on its owner, which outlasts it. These go first, and are not dropped for lack of time.
  void preempted(const Eviction& eviction);

  // Whether the next had better not wait for a burst of binds to end.
  bool is_pressing() const;
  // Starts one request. False if there is none to start.
  bool send_next();

  int in_flight() const { return static_cast<int>(requests_.size()); }
  uint64_t written() const { return written_; }
  uint64_t dropped() const { return dropped_; }

 private:
  struct Kind;
  struct Event {
    const Kind* kind;
    PodRef pod;  // Or its owner.
    std::string note;
    absl::Time time;
    int64_t serial = 0;  // Ends the Event's name, so that resending it makes no second one.
    int failures = 0;
    Name api_version{"v1"};
    Name object_kind{"Pod"};
  };

  Event make(const Kind& kind, const PodRef& pod, std::string_view note);
  void add(const Kind& kind, const PodRef& pod, std::string_view note);
  std::string body(const Event& event) const;
  void on_reply(Event event, const Result& result);
  void retry(Event event, const Result& result);
  void pause(absl::Duration time);
  void mute(const Result& result);

  kube::Transport& transport_;
  kube::Clock& clock_;
  std::string controller_;
  std::string instance_;
  std::function<void()> on_change_;

  std::deque<Event> queue_;
  std::map<int64_t, kube::Handle> requests_;  // By serial.
  int64_t last_serial_ = 0;
  bool paused_ = false;
  kube::Handle pause_;
  bool forbidden_ = false;  // It has been logged, and no Event has been written since.
  absl::Duration muted_until_ = -absl::InfiniteDuration();
  uint64_t written_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace muster::binder
