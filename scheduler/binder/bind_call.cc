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

BindCall::BindCall(const Context& context, Placement placement, bool dry_run)
    : context_(context),
      placement_(std::move(placement)),
      dry_run_(dry_run),
      uses_cards_(!dry_run && !placement_.reservation.cards.empty()) {}

bool BindCall::may_land() const {
  return can_land_until_.has_value() || (!dry_run_ && !checking_ && state_ == State::kSending);
}

void BindCall::recall(std::string message) {
  if (state_ == State::kDone && outcome_) return;
  recalled_ = std::move(message);
  if (may_land()) return;
  pending_.reset();
  finish(Outcome::Kind::kRefused);
}

void BindCall::send() {
  state_ = State::kSending;
  checking_ = checking_ || recalled_.has_value();
  if (checking_) {
    send_check();
  } else if (!dry_run_ && !placement_.reservation.bound_by.empty()) {
    delegate();
  } else if (has_turn()) {
    send_binding();
  } else {
    state_ = State::kResting;
  }
}

// Intel's device plugin pairs the kubelet's calls with pods by their timestamps, so those must rise in the
// order in which a node's pods are bound.
bool BindCall::has_turn() {
  return !uses_cards_ || turn_ || context_.turnstile.enter(placement_.node, turn_.emplace(), [this] {
    state_ = State::kReady;
    context_.on_change();
  });
}

// It holds no slot meanwhile, and is never repeated. Whatever the extender says, the pod itself decides.
void BindCall::delegate() {
  state_ = State::kResting;
  can_land_until_ = absl::InfiniteDuration();
  pending_ = context_.delegate(placement_, [this](const absl::Status& status) {
    refusal_ = absl::StrCat("extender ", placement_.reservation.bound_by, " did not bind the pod to node ",
                            placement_.node, status.ok() ? "" : ": ", status.message());
    const bool over = absl::IsUnavailable(status) || absl::IsAborted(status);
    can_land_until_ = context_.clock.elapsed() + (over          ? absl::ZeroDuration()
                                                  : status.ok() ? kTimeoutSlack
                                                                : kLongestTimeout);
    checking_ = true;
    state_ = State::kReady;
    context_.on_change();
  });
}

void BindCall::send_binding() {
  if (uses_cards_)
    placement_.reservation.annotations["gas-ts"] = absl::StrCat(absl::ToUnixNanos(context_.clock.now()));
  const absl::Duration timeout = std::min(kTimeoutStep * (unknown_ + 1), kLongestTimeout);
  pending_ = context_.transport.send(
      {.method = "POST",
       .path = absl::StrCat(pod_path(placement_.pod), "/binding?timeout=", absl::ToInt64Seconds(timeout), "s",
                            dry_run_ ? "&dryRun=All" : ""),
       .body = binding_body(placement_),
       .timeout = timeout + kTimeoutSlack},
      [this, timeout](const Result& result) {
        on_binding_reply(result, timeout);
        context_.on_change();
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
  const absl::Duration now = context_.clock.elapsed();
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
  pending_ = context_.transport.send({.path = pod_path(placement_.pod), .timeout = kTimeoutStep},
                                     [this, sent_at = context_.clock.elapsed()](const Result& result) {
                                       on_check_reply(result, sent_at);
                                       context_.on_change();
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
  pause(State::kResting, *can_land_until_ - context_.clock.elapsed());
}

void BindCall::retry(const Result& result) {
  LOG_EVERY_N_SEC(WARNING, 5) << "Retrying the binding of " << full_name(placement_.pod) << ": "
                              << kube::describe(result);
  pause(classify(result) == Reply::kAway ? State::kHolding : State::kResting,
        pause_after(result, failures_++));
}

void BindCall::pause(State state, absl::Duration duration) {
  state_ = state;
  pending_ = context_.clock.after(duration, [this] {
    state_ = State::kReady;
    context_.on_change();
  });
}

void BindCall::finish(Outcome::Kind kind) {
  state_ = State::kDone;
  if (kind != Outcome::Kind::kRefused) {
    outcome_ = Outcome{placement_.pod, kind};
  } else {
    outcome_ =
        Outcome{placement_.pod, recalled_ ? Outcome::Kind::kWithdrawn : kind, recalled_.value_or(refusal_)};
  }
}

}  // namespace muster::binder
