#include "scheduler/binder/event_writer.h"

#include <algorithm>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/str_cat.h>

#include "scheduler/kube/json.h"

namespace muster::binder {
namespace {

using kube::Json;

constexpr int kUnknownRetries = 2;
constexpr absl::Duration kMutePeriod = absl::Seconds(5);
// The server first tells the kubelet of the binding, and Events that go together cost less.
constexpr absl::Duration kGatherPeriod = absl::Milliseconds(250);
constexpr absl::Duration kLongestYield = absl::Seconds(10);

// The server's limits, in bytes.
constexpr size_t kMaxNote = 1024;
constexpr size_t kMaxName = 253;
constexpr size_t kMaxController = 63;
constexpr size_t kMaxInstance = 128;

std::string_view cut_text(std::string_view text, size_t limit) {
  if (text.size() <= limit) return text;
  const auto continues_character = [](char c) { return (static_cast<unsigned char>(c) & 0xC0U) == 0x80U; };
  while (limit > 0 && continues_character(text[limit])) --limit;
  return text.substr(0, limit);
}

// Each part of a name must end in a letter or a digit.
std::string_view cut_name(std::string_view name, size_t limit) {
  name = name.substr(0, limit);
  return name.substr(0, name.find_last_not_of(".-") + 1);
}

}  // namespace

struct EventWriter::Kind {
  const char* type;
  const char* reason;
  const char* action;
};

EventWriter::EventWriter(kube::Transport& transport, kube::Clock& clock, std::string_view controller,
                         std::string_view instance, std::function<void()> on_change)
    : transport_(transport),
      clock_(clock),
      controller_(cut_name(controller, kMaxController)),
      instance_(cut_text(instance, kMaxInstance)),
      on_change_(std::move(on_change)) {}

void EventWriter::scheduled(const Placement& placement) {
  static constexpr Kind kScheduled{"Normal", "Scheduled", "Binding"};
  if (queue_.empty() && !paused_) pause(kGatherPeriod);
  add(kScheduled, placement.pod,
      absl::StrCat("Successfully assigned ", full_name(placement.pod), " to ", placement.node));
}

void EventWriter::failed_scheduling(const PodRef& pod, std::string_view message) {
  static constexpr Kind kFailed{"Warning", "FailedScheduling", "Scheduling"};
  add(kFailed, pod, message);
}

void EventWriter::preempted(const Eviction& eviction) {
  static constexpr Kind kPreempted{"Normal", "Preempted", "Preempting"};
  const auto& [pod, owner, message, moves] = eviction;
  queue_.push_front(make(kPreempted, pod, message));
  if (owner.uid.empty()) return;
  queue_.push_front(make(kPreempted, {pod.ns, owner.name.str(), owner.uid.str()},
                         absl::StrCat("Pod ", pod.name, ": ", message)));
  queue_.front().api_version = owner.api_version;
  queue_.front().object_kind = owner.kind;
}

void EventWriter::add(const Kind& kind, const PodRef& pod, std::string_view note) {
  if (queue_.size() >= kMaxQueued || clock_.elapsed() < muted_until_) {
    ++dropped_;
    return;
  }
  queue_.push_back(make(kind, pod, note));
}

EventWriter::Event EventWriter::make(const Kind& kind, const PodRef& pod, std::string_view note) {
  const absl::Time now = clock_.now();
  last_serial_ = std::max(last_serial_ + 1, absl::ToUnixNanos(now));
  return {&kind, pod, std::string(cut_text(note, kMaxNote)), now, last_serial_};
}

std::string EventWriter::body(const Event& event) const {
  const std::string suffix = absl::StrCat(".", absl::Hex(event.serial));
  const std::string name = absl::StrCat(cut_name(event.pod.name, kMaxName - suffix.size()), suffix);
  return Json(Json::Object{{"apiVersion", "events.k8s.io/v1"},
                           {"kind", "Event"},
                           {"metadata", Json::Object{{"name", name}}},
                           {"eventTime", kube::format_micro_time(event.time)},
                           {"reportingController", controller_},
                           {"reportingInstance", instance_},
                           {"type", event.kind->type},
                           {"reason", event.kind->reason},
                           {"action", event.kind->action},
                           {"note", event.note},
                           {"regarding", Json::Object{{"apiVersion", event.api_version.text()},
                                                      {"kind", event.object_kind.text()},
                                                      {"namespace", event.pod.ns.text()},
                                                      {"name", event.pod.name},
                                                      {"uid", event.pod.uid}}}})
      .dump();
}

bool EventWriter::is_pressing() const {
  return !queue_.empty() &&
         (queue_.size() > kMaxQueued / 2 || clock_.now() - queue_.front().time > kLongestYield);
}

bool EventWriter::send_next() {
  if (paused_ || queue_.empty()) return false;
  Event event = std::move(queue_.front());
  queue_.pop_front();
  kube::Request request{.method = "POST",
                        .path = absl::StrCat("/apis/events.k8s.io/v1/namespaces/",
                                             kube::url_escape(event.pod.ns.text()), "/events"),
                        .body = body(event),
                        .timeout = absl::Seconds(10)};
  kube::Handle& handle = requests_[event.serial];
  handle = transport_.send(std::move(request), [this, event = std::move(event)](const Result& result) {
    on_reply(event, result);
  });
  return true;
}

void EventWriter::on_reply(Event event, const Result& result) {
  requests_.erase(event.serial);
  const Reply reply = classify(result);
  // A conflict means that an earlier attempt arrived.
  if (reply == Reply::kAccepted || (reply == Reply::kStale && result->status == 409)) {
    ++written_;
    forbidden_ = false;
  } else if (reply == Reply::kAway || (reply == Reply::kUnknown && event.failures < kUnknownRetries) ||
             (reply == Reply::kForbidden && !forbidden_ && event.failures < kForbiddenRetries)) {
    retry(std::move(event), result);
  } else {
    ++dropped_;
    VLOG(1) << "Dropped an Event about " << full_name(event.pod) << ": " << kube::describe(result);
    if (reply == Reply::kForbidden) mute(result);
  }
  on_change_();
}

void EventWriter::retry(Event event, const Result& result) {
  pause(pause_after(result, event.failures++));
  queue_.push_front(std::move(event));
}

void EventWriter::pause(absl::Duration time) {
  paused_ = true;
  pause_ = clock_.after(time, [this] {
    paused_ = false;
    on_change_();
  });
}

void EventWriter::mute(const Result& result) {
  if (!std::exchange(forbidden_, true)) {
    LOG(WARNING) << "Events are off until muster may create events in the API group events.k8s.io: "
                 << kube::describe(result);
  }
  dropped_ += queue_.size();
  queue_.clear();
  muted_until_ = clock_.elapsed() + kMutePeriod;
}

}  // namespace muster::binder
