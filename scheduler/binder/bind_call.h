// One pod's Binding, from the first request until it is certain what became of it.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "framework/plan.h"
#include "scheduler/binder/delegation.h"
#include "scheduler/binder/replies.h"
#include "scheduler/binder/turnstile.h"

namespace muster::binder {

// The server stores a Binding's annotations unchecked, and a bad key then blocks every update of the pod.
bool is_annotation_key(std::string_view key);

class BindCall {
 public:
  // Where the call stands with the binder's bounded slots.
  enum class State {
    kReady,    // Wants a slot, to send().
    kSending,  // Has one.
    kHolding,  // Keeps it through a pause: the server is away, so the next call would fare no better.
    kResting,  // Has given it up for a pause, so that a stuck pod holds up no other.
    kDone,
  };

  // What all calls share. It outlives them.
  struct Context {
    kube::Transport& transport;
    kube::Clock& clock;
    Delegate delegate;
    Turnstile& turnstile;
    std::function<void()> on_change;  // A call's state has changed by itself. It may not destroy the call.
  };

  BindCall(const Context& context, Placement placement, bool dry_run);
  BindCall(const BindCall&) = delete;

  void send();
  // It sends no more Bindings, and is done once it is certain that none has landed or will.
  void recall(std::string message);

  State state() const { return state_; }
  bool has_slot() const { return state_ == State::kSending || state_ == State::kHolding; }
  const Placement& placement() const { return placement_; }
  // Whether the pod may be bound by a request of this call. If not, the call can be dropped.
  bool may_land() const;
  // Whether the next send() repeats a request that failed.
  bool is_retry() const { return failures_ > 0; }
  // Once done. Null for a dry run that passed.
  const std::optional<Outcome>& outcome() const { return outcome_; }

 private:
  bool has_turn();
  void delegate();
  void send_binding();
  void on_binding_reply(const Result& result, absl::Duration server_timeout);
  void on_unknown(const Result& result, absl::Duration server_timeout);
  void give_up(const Result& result);
  void send_check();
  void on_check_reply(const Result& result, absl::Duration sent_at);
  void retry(const Result& result);
  void pause(State state, absl::Duration duration);
  void finish(Outcome::Kind kind);

  const Context& context_;
  Placement placement_;
  bool dry_run_;
  const bool uses_cards_;
  std::optional<kube::Handle> turn_;

  State state_ = State::kReady;
  bool checking_ = false;  // No more Bindings are sent: a GET of the pod decides.
  std::string refusal_;    // The message, should the pod prove unbound.
  std::optional<std::string> recalled_;
  int failures_ = 0;
  int forbidden_ = 0;
  int unknown_ = 0;
  absl::Duration first_unknown_at_;
  // Until then, a Binding that got no reply can still land. Null if there is none.
  std::optional<absl::Duration> can_land_until_;
  std::optional<Outcome> outcome_;
  kube::Handle pending_;
};

}  // namespace muster::binder
