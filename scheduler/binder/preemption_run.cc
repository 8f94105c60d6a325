#include "scheduler/binder/preemption_run.h"

#include <algorithm>
#include <utility>

#include <absl/log/log.h>

#include "scheduler/kube/json.h"

namespace muster::binder {
namespace {

using kube::Json;

constexpr size_t kMaxCalls = 8;
// Some ten seconds. A decision that is older than that is better made again.
constexpr int kMaxFailures = 8;

// A request that names a UID gets one of these if the pod is gone or has a namesake.
bool is_gone(const Result& result) {
  if (!result.ok() || result->ok()) return false;
  const kube::Refusal refusal = kube::refusal(*result);
  return (result->status == 404 && refusal.reason == "NotFound") ||
         (result->status == 409 && refusal.message.contains("UID")) ||
         (result->status == 422 && refusal.message.contains("metadata.uid"));
}

kube::Request status_patch(const PodRef& pod, Json status) {
  const Json body = Json::Object{{"metadata", Json::Object{{"uid", pod.uid}}}, {"status", std::move(status)}};
  return {.method = "PATCH",
          .path = pod_path(pod) + "/status",
          .content_type = kube::kStrategicMergePatch,
          .body = body.dump()};
}

}  // namespace

PreemptionRun::PreemptionRun(kube::Transport& transport, kube::Clock& clock, Preemption preemption,
                             OnOutcome on_outcome)
    : transport_(transport),
      clock_(clock),
      preemption_(std::move(preemption)),
      on_outcome_(std::move(on_outcome)),
      settled_(preemption_.evictions.size()) {
  advance();
}

void PreemptionRun::cancel_for(const PodRef& pod) {
  unwanted_ = unwanted_ || std::ranges::contains(preemption_.nominations, pod, &Placement::pod);
}

void PreemptionRun::advance() {
  while (!done()) {
    const size_t count = phase_ == Phase::kNominate ? preemption_.nominations.size() : settled_.size();
    for (; !stopped_ && next_ < count && calls_.size() < kMaxCalls; ++next_) {
      send(calls_.insert(calls_.end(), {next_, first_step()}));
    }
    if (!calls_.empty()) return;
    next_ = 0;
    phase_ = stopped_ ? Phase::kDone : static_cast<Phase>(std::to_underlying(phase_) + 1);
    // One eviction cannot be half done.
    if (phase_ == Phase::kDryRun && settled_.size() == 1) phase_ = Phase::kEvict;
  }
  for (size_t i = 0; i < settled_.size(); ++i) {
    if (!settled_[i]) settle(i, {.kind = Outcome::Kind::kEvictionWithdrawn});
  }
}

PreemptionRun::Step PreemptionRun::first_step() const {
  if (phase_ == Phase::kNominate) return Step::kNominate;
  if (may_use_eviction_api_) return Step::kEvict;
  return phase_ == Phase::kDryRun ? Step::kDelete : Step::kMark;
}

kube::Request PreemptionRun::request_for(const Call& call) const {
  if (call.step == Step::kNominate) {
    const Placement& nomination = preemption_.nominations[call.index];
    return status_patch(nomination.pod, Json::Object{{"nominatedNodeName", nomination.node.text()}});
  }
  const auto& [pod, owner, message, moves] = preemption_.evictions[call.index];
  if (call.step == Step::kMark) {
    const Json condition = Json::Object{{"type", "DisruptionTarget"},
                                        {"status", "True"},
                                        {"reason", "PreemptionByScheduler"},
                                        {"message", message},
                                        {"lastTransitionTime", kube::format_time(clock_.now())}};
    return status_patch(pod, Json::Object{{"conditions", Json::Array{condition}}});
  }
  Json options = Json::Object{{"preconditions", Json::Object{{"uid", pod.uid}}}};
  if (phase_ == Phase::kDryRun) options["dryRun"].push_back("All");
  if (call.step == Step::kDelete) return {.method = "DELETE", .path = pod_path(pod), .body = options.dump()};
  const Json eviction = Json::Object{{"apiVersion", "policy/v1"},
                                     {"kind", "Eviction"},
                                     {"metadata", Json::Object{{"name", pod.name}}},
                                     {"deleteOptions", std::move(options)}};
  // Webhooks learn of a dry run from the query.
  const char* path = phase_ == Phase::kDryRun ? "/eviction?dryRun=All" : "/eviction";
  return {.method = "POST", .path = pod_path(pod) + path, .body = eviction.dump()};
}

void PreemptionRun::send(CallRef call) {
  // After the first eviction, stopping would leave a victim's gang in part.
  if (unwanted_ && may_have_landed_ == 0) {
    stopped_ = true;
    calls_.erase(call);
    return;
  }
  const bool evicts = phase_ == Phase::kEvict && call->step != Step::kMark;
  may_have_landed_ += evicts ? 1 : 0;
  call->pending = transport_.send(request_for(*call), [this, call, evicts](const Result& result) {
    const Reply reply = classify(result);
    if (evicts && reply == Reply::kUnknown) call->may_land = true;
    if (evicts && reply != Reply::kUnknown && reply != Reply::kAccepted && !is_gone(result))
      --may_have_landed_;
    on_reply(call, result);
    advance();
  });
}

void PreemptionRun::on_reply(CallRef call, const Result& result) {
  const Reply reply = classify(result);
  if (is_gone(result)) {
    if (call->step == Step::kNominate) {
      stopped_ = true;
    } else if (phase_ == Phase::kEvict) {
      settle(call->index, {.kind = Outcome::Kind::kEvicted});
    }
  } else if (call->step == Step::kEvict && reply == Reply::kForbidden) {
    LOG_FIRST_N(INFO, 1) << "Preempting by deletion, because muster may not create pods/eviction";
    may_use_eviction_api_ = false;
    call->step = first_step();
    return send(call);
  } else if (reply != Reply::kAccepted) {
    return on_failure(call, result);
  } else if (call->step == Step::kMark) {
    call->step = Step::kDelete;
    return send(call);
  } else if (phase_ == Phase::kEvict) {
    settle(call->index, {.kind = Outcome::Kind::kEvicted});
  }
  calls_.erase(call);
}

void PreemptionRun::on_failure(CallRef call, const Result& result) {
  // This 429 is a budget's answer, and no sign of overload.
  const bool final = classify(result) == Reply::kDenied ||
                     (result.ok() && kube::refusal(*result).has_cause("DisruptionBudget"));
  if (!final && call->failures < kMaxFailures) {
    call->pending = clock_.after(pause_after(result, call->failures++), [this, call] {
      send(call);
      advance();
    });
    return;
  }
  stopped_ = true;
  // A nomination that cannot be written counts against the victims, or the next cycle would ask again at
  // once.
  for (size_t i = 0; i < settled_.size(); ++i) {
    if (!settled_[i] && (call->step == Step::kNominate || i == call->index)) {
      settle(i, {.kind = Outcome::Kind::kEvictionRefused,
                 .message = kube::describe(result),
                 .may_land = call->may_land});
    }
  }
  calls_.erase(call);
}

void PreemptionRun::settle(size_t eviction, Outcome outcome) {
  settled_[eviction] = true;
  outcome.pod = preemption_.evictions[eviction].pod;
  on_outcome_(preemption_.evictions[eviction], std::move(outcome));
}

}  // namespace muster::binder
