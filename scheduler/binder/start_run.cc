#include "scheduler/binder/start_run.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "scheduler/binder/claim_step.h"
#include "scheduler/binder/volume_step.h"

namespace muster::binder {

StartRun::StartRun(const Context& context, Start start, bool preflight)
    : context_(context),
      repair_(start.repair),
      unsent_(std::move_iterator(start.placements.begin()), std::move_iterator(start.placements.end())) {
  refuse_malformed();
  if (!preflight) passed_ = std::exchange(unsent_, {});
  advance();
}

void StartRun::refuse_malformed() {
  for (auto placement = unsent_.begin(); placement != unsent_.end(); ++placement) {
    for (const auto& [key, value] : placement->reservation.annotations) {
      if (is_annotation_key(key)) continue;
      settle(*placement, {placement->pod, Outcome::Kind::kRefused,
                          absl::StrCat("a plugin chose the annotation key \"", absl::CEscape(key),
                                       "\", which is not valid")});
      unsent_.erase(placement);
      return;
    }
  }
}

void StartRun::advance() {
  calls_.remove_if([&](const BindCall& call) {
    if (call.state() != BindCall::State::kDone) return false;
    if (call.outcome()) {
      settle(call.placement(), *call.outcome());
    } else {
      passed_.push_back(call.placement());
    }
    return true;
  });
  if (prepared_) finish_preparation();
  // A preparation may have writes under way that need the room.
  if (!preparation_ && !recalled_.empty()) drop_recalled();
  if (failure_) withdraw_rest();
  while (phase_ != Phase::kBind && unsent_.empty() && calls_.empty() && !preparation_ && !passed_.empty()) {
    enter(static_cast<Phase>(std::to_underlying(phase_) + 1));
  }
}

void StartRun::recall(const RecallsByUid& recalls) {
  for (BindCall& call : calls_) {
    const auto found = recalls.find(call.placement().pod.uid);
    if (found != recalls.end()) call.recall(found->second);
  }
  for (const std::deque<Placement>* members : {&unsent_, &passed_}) {
    for (const Placement& member : *members) {
      if (const auto found = recalls.find(member.pod.uid); found != recalls.end()) recalled_.insert(*found);
    }
  }
  advance();
}

void StartRun::drop_recalled() {
  for (std::deque<Placement>* members : {&unsent_, &passed_}) {
    std::erase_if(*members, [&](const Placement& member) {
      const auto recall = recalled_.extract(member.pod.uid);
      if (recall) settle(member, {member.pod, Outcome::Kind::kWithdrawn, recall.mapped()});
      return !recall.empty();
    });
  }
}

void StartRun::enter(Phase phase) {
  phase_ = phase;
  if (phase == Phase::kBind) {
    unsent_ = std::exchange(passed_, {});
    return;
  }
  const Preparation::OnDone on_done = [this](std::optional<Preparation::Failure> failure) {
    prepared_.emplace(std::move(failure));
    context_.on_change();
  };
  if (phase == Phase::kGpus) {
    preparation_ = reserve_gpus(context_.identify_gpu, passed_, on_done);
    return;
  }
  const std::vector<Placement> members(passed_.begin(), passed_.end());
  preparation_ = phase == Phase::kVolumes
                     ? bind_volumes(context_.side_transport, context_.clock, members, on_done)
                     : allocate_claims(context_.claims, members, on_done);
}

void StartRun::finish_preparation() {
  preparation_.reset();
  const std::optional<Preparation::Failure> failure = *std::exchange(prepared_, std::nullopt);
  if (!failure) return;
  const auto member = std::ranges::find(passed_, failure->uid, [](const Placement& p) { return p.pod.uid; });
  settle(*member, {member->pod, Outcome::Kind::kRefused, failure->message});
  passed_.erase(member);
}

void StartRun::settle(const Placement& placement, Outcome outcome) {
  // Too late to stop whole, and nothing was refused: the rest go on, and the member is replaced or placed
  // again.
  const bool goes_on = outcome.kind == Outcome::Kind::kOvertaken
                           ? repair_ || begun()
                           : outcome.kind == Outcome::Kind::kWithdrawn && begun();
  if (outcome.kind == Outcome::Kind::kBound) {
    any_bound_ = true;
  } else if (!goes_on && !failure_) {
    failure_ = outcome.kind != Outcome::Kind::kOvertaken
                   ? absl::StrCat("member ", placement.pod.name, " cannot start: ", outcome.message)
                   : absl::StrCat("member ", placement.pod.name, " was deleted or bound elsewhere");
  }
  context_.on_outcome(placement, std::move(outcome));
}

void StartRun::withdraw_rest() {
  const auto withdraw = [&](const Placement& placement) {
    context_.on_outcome(placement, {placement.pod, Outcome::Kind::kWithdrawn, *failure_});
  };
  std::ranges::for_each(std::exchange(passed_, {}), withdraw);
  calls_.remove_if([&](const BindCall& call) {
    if (call.may_land()) return false;
    withdraw(call.placement());
    return true;
  });
  std::ranges::for_each(std::exchange(unsent_, {}), withdraw);
}

bool StartRun::wants_slot() const {
  return !unsent_.empty() || std::ranges::contains(calls_, BindCall::State::kReady, &BindCall::state);
}

bool StartRun::send_next() {
  auto call = std::ranges::find(calls_, BindCall::State::kReady, &BindCall::state);
  if (call == calls_.end()) {
    call = calls_.emplace(calls_.end(), context_, std::move(unsent_.front()), phase_ == Phase::kPreflight);
    unsent_.pop_front();
  }
  call->send();
  return call->is_retry();
}

bool StartRun::begun() const { return any_bound_ || std::ranges::any_of(calls_, &BindCall::may_land); }

int StartRun::slots() const { return static_cast<int>(std::ranges::count_if(calls_, &BindCall::has_slot)); }

}  // namespace muster::binder
