#include "test/faults/replica.h"

#include <absl/strings/str_join.h>

#include "plugins/registry.h"

namespace muster::faults {
namespace {

constexpr int kMostCycles = 20'000;
const Name kOwnName("muster");

std::string holds_in(const Cluster& cluster) {
  std::set<std::string> seats;
  for (const Pod* pod : cluster.nominated())
    seats.insert(absl::StrCat(" ", pod->ref.uid, pod->reserved ? "~" : "@", pod->node->name));
  return absl::StrJoin(seats, "");
}

}  // namespace

Replica::Replica(Stage& stage, ApiModel& server, const Weather& weather, Setting setting,
                 std::shared_ptr<const Config> config)
    : stage_(stage),
      server_(server),
      setting_(std::move(setting)),
      config_(std::move(config)),
      clock_(stage),
      network_(stage, clock_, server, weather,
               {std::bind_front(&Replica::note_write, this),
                [this](const Sight& sight) { post([this, sight] { sight(seen_.objects); }); }}),
      fenced_(network_, clock_, [this] { return !election_ || election_->is_leader(); }) {
  stage_.log(setting_.identity, " starts");
  if (!setting_.elects) {
    lead();
    return;
  }
  election_.emplace(
      network_, clock_, kube::ElectionSettings{.lease_name = "muster", .identity = setting_.identity},
      [this] { lead(); },
      [this] {
        stage_.count("fault: leader deposed");
        kill();
      });
}

void Replica::lead() {
  stage_.log(setting_.identity, " leads");
  seen_.config = config_;
  engine_.emplace(policy_of(*config_, {kOwnName}), make_profiles(*config_),
                  EngineOptions{.observer = &referee_, .search_ration = setting_.search_ration});
  referee_.follow(engine_->cluster());
  binder_.emplace(fenced_, clock_, BinderOptions{.max_in_flight = setting_.max_in_flight},
                  [this](Outcome outcome) {
                    stage_.log(setting_.identity, " outcome ", std::to_underlying(outcome.kind), " ",
                               outcome.pod.uid, " ", outcome.message);
                    post([this, outcome = std::move(outcome)] {
                      referee_.settled(outcome);
                      engine_->settle(outcome, clock_.now());
                    });
                  });
  informers_.emplace(
      fenced_, clock_,
      [this](Change change) {
        post([this, change = std::move(change)]() mutable { engine_->apply(std::move(change)); });
      },
      [this] { post([this] { cycling_ = true; }); });
}

void Replica::configure(std::shared_ptr<const Config> config) {
  config_ = std::move(config);
  if (!engine_) return;
  post([this, config = config_] {
    seen_.config = config;
    engine_->configure(policy_of(*config, {kOwnName}), make_profiles(*config));
  });
}

void Replica::kill() {
  if (std::exchange(dead_, true)) return;
  stage_.log(setting_.identity, " exits");
  network_.unplug();
  setting_.on_exit();
}

void Replica::terminate() {
  if (std::exchange(draining_, true)) return;
  stage_.log(setting_.identity, " drains");
  drain_limit_ = clock_.after(absl::Seconds(20), [this] { kill(); });
  auto resign = [this] { election_ ? election_->release([this] { kill(); }) : kill(); };
  binder_ ? binder_->drain(resign) : resign();
}

void Replica::note_write(const kube::Request& request, std::shared_ptr<const SentWrite> write) {
  if (!request.path.contains("/pods/")) return;
  stage_.log(setting_.identity, " sends ", request.method, " ", request.path, " ", write ? write->node : "");
  stage_.expect(!election_ || server_.lease_holder() == setting_.identity,
                "a deposed leader writes: ", request.path);
  if (write) referee_.sends(std::move(write), delivered_);
  setting_.after_write(*this);
}

void Replica::post(kube::Callback message) {
  inbox_.push_back(std::move(message));
  if (inbox_.size() > 1) return;
  const bool busy = stage_.stormy && stage_.chance(5);
  wake_engine(stage_.up_to(busy ? absl::Seconds(2) : absl::Milliseconds(5)));
}

void Replica::wake_engine(absl::Duration delay) {
  engine_step_ = clock_.after(delay, [this] { run_engine(); });
}

void Replica::run_engine() {
  for (kube::Callback& message : std::exchange(inbox_, {})) message();
  if (!cycling_) return;
  Plan plan;
  if (engine_->due() <= clock_.now()) {
    stage_.expect(++cycles_ < kMostCycles, "the engine never rests");
    plan = engine_->run(clock_.now());
    for (const Start& start : plan.starts) {
      for (const auto& [pod, node, reservation] : start.placements)
        stage_.log(setting_.identity, " places ", pod.uid, " on ", node);
    }
    for (const Preemption& preemption : plan.preemptions) {
      for (const Eviction& eviction : preemption.evictions)
        stage_.log(setting_.identity, " condemns ", eviction.pod.uid, ": ", eviction.message);
    }
    if (std::string holds = stage_.verbose() ? holds_in(engine_->cluster()) : ""; holds != holds_)
      stage_.log(setting_.identity, " holds room for", holds_ = std::move(holds));
    referee_.decided(plan, seen_);
  }
  outbox_.emplace_back(std::move(plan), seen_);
  if (outbox_.size() == 1)
    delivery_ = clock_.after(stage_.up_to(absl::Milliseconds(5)), [this] { deliver(); });
  if (engine_->due() != absl::InfiniteFuture())
    wake_engine(std::max(engine_->due() - clock_.now(), absl::Milliseconds(1)));
}

void Replica::deliver() {
  for (auto& [plan, view] : std::exchange(outbox_, {})) {
    delivered_ = std::move(view);
    if (!plan.empty()) binder_->submit(std::move(plan));
  }
}

}  // namespace muster::faults
