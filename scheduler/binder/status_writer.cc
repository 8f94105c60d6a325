#include "scheduler/binder/status_writer.h"

#include <algorithm>
#include <utility>

#include <absl/log/log.h>

#include "scheduler/kube/json.h"

namespace muster::binder {
namespace {

using kube::Json;

constexpr absl::Duration kMembersDelay = absl::Milliseconds(500);
constexpr absl::Duration kIdleLifetime = absl::Seconds(10);
constexpr absl::Duration kTimeout = absl::Seconds(10);
constexpr absl::Duration kLongestRest = absl::Seconds(30);
constexpr size_t kMaxOutdated = 16;

void add_outdated(std::vector<std::string>& outdated, const std::string& version) {
  if (std::ranges::contains(outdated, version)) return;
  if (outdated.size() == kMaxOutdated) outdated.erase(outdated.begin());
  outdated.push_back(version);
}

}  // namespace

StatusWriter::StatusWriter(kube::Transport& transport, kube::Clock& clock, EventWriter& events,
                           std::function<void()> on_change)
    : transport_(transport), clock_(clock), events_(events), on_change_(std::move(on_change)) {}

void StatusWriter::report(Report report) {
  if (!entries_.contains(report.pod.uid) && report.revision.condition == report.wait) return;
  const auto [found, added] = entries_.try_emplace(report.pod.uid);
  if (added) ++idle_;
  Entry& entry = found->second;
  entry.pod = std::move(report.pod);
  if (!std::ranges::contains(entry.outdated, report.revision.resource_version)) {
    // Versions have no order, so only the server can say which of two conditions is the newer.
    if (!added && entry.revision.condition != report.revision.condition) entry.must_read = true;
    entry.revision = std::move(report.revision);
  }
  entry.wanted = std::move(report.wait);
  if (entry.state != State::kSending && entry.state != State::kResting) schedule(entry);
}

void StatusWriter::cancel(const PodRef& pod) {
  const auto found = entries_.find(pod.uid);
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  entry.wanted.reset();
  // A patch in flight is harmless, and cancelling it would cost the connection.
  if (entry.state != State::kSending) schedule(entry);
}

void StatusWriter::set_state(Entry& entry, State state) {
  const auto gain = [&](State counted) { return int{state == counted} - int{entry.state == counted}; };
  in_flight_ += gain(State::kSending);
  idle_ += gain(State::kIdle);
  entry.state = state;
}

void StatusWriter::schedule(Entry& entry) {
  if (!entry.wanted || (!entry.must_read && entry.wanted == entry.revision.condition)) {
    set_state(entry, State::kIdle);
    entry.failures = 0;
    entry.pending = clock_.after(kIdleLifetime, [this, &entry] { forget(entry); });
  } else if (entry.state == State::kQueued) {
    return;
  } else if (entry.wanted->reason != Wait::Reason::kWaitingForMembers || entry.must_read) {
    enqueue(entry);
  } else if (entry.state != State::kDelayed) {
    set_state(entry, State::kDelayed);
    enqueue_after(entry, kMembersDelay);
  }
}

void StatusWriter::enqueue(Entry& entry) {
  set_state(entry, State::kQueued);
  entry.pending.reset();
  queue_.push_back(entry.pod.uid);
}

void StatusWriter::enqueue_after(Entry& entry, absl::Duration delay) {
  entry.pending = clock_.after(delay, [this, &entry] {
    enqueue(entry);
    on_change_();
  });
}

void StatusWriter::forget(Entry& entry) {
  set_state(entry, State::kResting);  // Which neither count includes.
  entries_.erase(entries_.find(entry.pod.uid));
}

kube::Request StatusWriter::patch(const Entry& entry) const {
  Json condition = Json::Object{{"type", "PodScheduled"},
                                {"status", "False"},
                                {"reason", reason_name(entry.wanted->reason)},
                                {"message", entry.wanted->message}};
  // A new reason is no transition, and the merge keeps the time that is there.
  if (!entry.revision.condition) condition["lastTransitionTime"] = kube::format_time(clock_.now());
  Json body;
  body["metadata"]["resourceVersion"] = entry.revision.resource_version;
  body["status"]["conditions"].push_back(std::move(condition));
  if (const Name& node = entry.wanted->nominated_node; node != entry.revision.nominated_node) {
    body["status"]["nominatedNodeName"] = node.empty() ? Json() : Json(node.text());
  }
  return {.method = "PATCH",
          .path = pod_path(entry.pod) + "/status",
          .content_type = kube::kStrategicMergePatch,
          .body = body.dump(),
          .timeout = kTimeout};
}

bool StatusWriter::send_next() {
  while (!queue_.empty()) {
    const auto found = entries_.find(queue_.front());
    queue_.pop_front();
    if (found == entries_.end() || found->second.state != State::kQueued) continue;
    Entry& entry = found->second;
    if (!entry.wanted) {
      schedule(entry);
      continue;
    }
    set_state(entry, State::kSending);
    entry.pending = transport_.send(
        entry.must_read ? kube::Request{.path = pod_path(entry.pod), .timeout = kTimeout} : patch(entry),
        [this, &entry, patched = entry.must_read ? std::nullopt : entry.wanted](const Result& result) {
          on_reply(entry, patched, result);
          on_change_();
        });
    return true;
  }
  return false;
}

void StatusWriter::on_reply(Entry& entry, const std::optional<Wait>& patched, const Result& result) {
  std::optional<LivePod> pod = read_pod(entry.pod, result);
  if (!pod) return on_failure(entry, result);
  if (pod->gone || !pod->node.empty()) return forget(entry);

  // A Preemption's nomination may have landed after this patch, and been reported before its reply.
  const bool renominated =
      patched && entry.must_read && entry.revision.nominated_node != pod->revision.nominated_node;
  if (pod->revision.resource_version != entry.revision.resource_version) {
    add_outdated(entry.outdated, entry.revision.resource_version);
  }
  entry.revision = std::move(pod->revision);
  entry.must_read = renominated;
  if (patched) {
    ++written_;
    events_.failed_scheduling(entry.pod, patched->message);
    entry.failures = 0;
    // If admission rewrote the condition, writing it again would never end.
    if (entry.wanted == patched && !renominated) entry.wanted.reset();
  } else if (entry.wanted && entry.wanted != entry.revision.condition) {
    // First in line, before this revision goes stale too.
    set_state(entry, State::kQueued);
    queue_.push_front(entry.pod.uid);
    return;
  }
  schedule(entry);
}

void StatusWriter::on_failure(Entry& entry, const Result& result) {
  const Reply reply = classify(result);
  const bool conflict = reply == Reply::kStale && result->status == 409;
  // After a lost reply, what the condition says is as unknown as after a conflict.
  if (conflict || reply == Reply::kUnknown) entry.must_read = true;
  if (conflict && entry.failures == 0) {
    ++entry.failures;
    return schedule(entry);
  }
  if (!conflict) {
    LOG_EVERY_N_SEC(WARNING, 10) << "Cannot write the status of " << full_name(entry.pod) << ": "
                                 << kube::describe(result);
  }
  if (reply == Reply::kDenied && result->status < 500) return forget(entry);
  if (reply == Reply::kAway) return enqueue_after(entry, pause_after(result, entry.failures++));
  set_state(entry, State::kResting);
  enqueue_after(entry, pause_after(result, entry.failures++, kLongestRest));
}

}  // namespace muster::binder
