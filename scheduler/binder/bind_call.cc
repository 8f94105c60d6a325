#include "scheduler/binder/bind_call.h"

#include <algorithm>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "scheduler/kube/json.h"

namespace muster::binder {
namespace {

using kube::Json;

// The server's deadline grows by one step with each unanswered request: short at first so that a lost
// request is soon resent, then long enough for a slow webhook.
constexpr absl::Duration kTimeoutStep = absl::Seconds(10);
constexpr absl::Duration kLongestTimeout = absl::Seconds(30);
constexpr absl::Duration kTimeoutSlack = absl::Seconds(2);

// An unanswered Binding is resent until both of these are reached.
constexpr int kUnknownAttempts = 3;
constexpr absl::Duration kUnknownPeriod = absl::Seconds(30);

bool is_word(std::string_view text, std::string_view inner_marks) {
  const auto allowed = [&](char c) { return absl::ascii_isalnum(c) || inner_marks.contains(c); };
  return !text.empty() && absl::ascii_isalnum(text.front()) && absl::ascii_isalnum(text.back()) &&
         std::ranges::all_of(text, allowed);
}

std::string binding_body(const Placement& placement) {
  Json binding = Json::Object{{"apiVersion", "v1"}, {"kind", "Binding"}};
  binding["metadata"] = Json::Object{{"name", placement.pod.name}, {"uid", placement.pod.uid}};
  for (const auto& [key, value] : placement.reservation.annotations) {
    binding["metadata"]["annotations"][key] = value;
  }
  binding["target"] = Json::Object{{"kind", "Node"}, {"name", placement.node.text()}};
  return binding.dump();
}

}  // namespace

bool is_annotation_key(std::string_view key) {
  if (const size_t slash = key.find('/'); slash != std::string_view::npos) {
    if (slash > 253) return false;
    for (std::string_view part : absl::StrSplit(key.substr(0, slash), '.')) {
      if (!is_word(part, "-")) return false;
    }
    key.remove_prefix(slash + 1);
  }
  return key.size() <= 63 && is_word(key, "-_.");
}

BindCall::BindCall(kube::Transport& transport, kube::Clock& clock, Placement placement, bool dry_run,
                   std::function<void()> on_change)
    : transport_(transport),
      clock_(clock),
      placement_(std::move(placement)),
      dry_run_(dry_run),
      on_change_(std::move(on_change)) {}

bool BindCall::may_land() const {
  return can_land_until_.has_value() || (!dry_run_ && !checking_ && state_ == State::kSending);
}

void BindCall::send() {
  state_ = State::kSending;
  if (checking_) {
    send_check();
  } else {
    send_binding();
  }
}

void BindCall::send_binding() {
  const absl::Duration timeout = std::min(kTimeoutStep * (unknown_ + 1), kLongestTimeout);
  pending_ = transport_.send(
      {.method = "POST",
       .path = absl::StrCat(pod_path(placement_.pod), "/binding?timeout=", absl::ToInt64Seconds(timeout), "s",
                            dry_run_ ? "&dryRun=All" : ""),
       .body = binding_body(placement_),
       .timeout = timeout + kTimeoutSlack},
      [this, timeout](const Result& result) {
        on_binding_reply(result, timeout);
        on_change_();
      });
}

void BindCall::on_binding_reply(const Result& result, absl::Duration server_timeout) {
  switch (classify(result)) {
    case Reply::kAccepted:
      if (!dry_run_) return finish(Outcome::Kind::kBound);
      state_ = State::kDone;
      return;
    case Reply::kAway:
      return retry(result);
    case Reply::kUnknown:
      return on_unknown(result, server_timeout);
    case Reply::kForbidden:
      return forbidden_++ < kForbiddenRetries ? retry(result) : give_up(result);
    case Reply::kStale:
    case Reply::kDenied:
      return give_up(result);
  }
}

void BindCall::on_unknown(const Result& result, absl::Duration server_timeout) {
  const absl::Duration now = clock_.elapsed();
  if (unknown_++ == 0) first_unknown_at_ = now;
  // The server's deadline runs from the request's arrival, which may have been only now.
  if (!dry_run_) can_land_until_ = now + server_timeout + kTimeoutSlack;
  if (unknown_ < kUnknownAttempts || now - first_unknown_at_ < kUnknownPeriod) return retry(result);
  give_up(result);
}

void BindCall::give_up(const Result& result) {
  refusal_ = absl::StrCat("binding to node ", placement_.node, " failed: ", kube::describe(result));
  // A refusal speaks only for its own request, and a conflict does not say who won.
  if (!can_land_until_ && classify(result) != Reply::kStale) return finish(Outcome::Kind::kRefused);
  checking_ = true;
  failures_ = 0;
  state_ = State::kReady;
}

void BindCall::send_check() {
  pending_ = transport_.send({.path = pod_path(placement_.pod), .timeout = kTimeoutStep},
                             [this, sent_at = clock_.elapsed()](const Result& result) {
                               on_check_reply(result, sent_at);
                               on_change_();
                             });
}

void BindCall::on_check_reply(const Result& result, absl::Duration sent_at) {
  const std::optional<LivePod> pod = read_pod(placement_.pod, result);
  if (!pod) {
    // If nothing of ours can have landed, the pod need not be read: the watch will show the rest.
    if (!can_land_until_ && failures_ >= kForbiddenRetries) return finish(Outcome::Kind::kRefused);
    return retry(result);
  }
  if (pod->node == placement_.node.text()) return finish(Outcome::Kind::kBound);
  if (pod->gone || pod->terminating || !pod->node.empty()) return finish(Outcome::Kind::kOvertaken);
  if (!can_land_until_ || sent_at >= *can_land_until_) return finish(Outcome::Kind::kRefused);
  failures_ = 0;
  pause(State::kResting, *can_land_until_ - clock_.elapsed());
}

void BindCall::retry(const Result& result) {
  LOG_EVERY_N_SEC(WARNING, 5) << "Retrying the binding of " << full_name(placement_.pod) << ": "
                              << kube::describe(result);
  pause(classify(result) == Reply::kAway ? State::kHolding : State::kResting,
        pause_after(result, failures_++));
}

void BindCall::pause(State state, absl::Duration duration) {
  state_ = state;
  pending_ = clock_.after(duration, [this] {
    state_ = State::kReady;
    on_change_();
  });
}

void BindCall::finish(Outcome::Kind kind) {
  state_ = State::kDone;
  outcome_ = Outcome{placement_.pod, kind, kind == Outcome::Kind::kRefused ? refusal_ : ""};
}

}  // namespace muster::binder
