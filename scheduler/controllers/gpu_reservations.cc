#include "scheduler/controllers/gpu_reservations.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "scheduler/controllers/reserved_gpu.h"

namespace muster {

// Passes each pod on to the devices that it concerns.
class GpuReservations::Keeper {
 public:
  Keeper(kube::Transport& transport, kube::Clock& clock, std::vector<Name> served_shards, OwnPod own,
         std::function<bool()> may_write)
      : serves_all_shards_(served_shards.empty()),
        context_{.transport = transport,
                 .clock = clock,
                 .may_write = std::move(may_write),
                 .on_idle = [this](const NodeGpu& gpu) { devices_.erase(devices_.find(gpu)); },
                 .maker = Maker(std::move(served_shards)),
                 .own = std::move(own)} {}

  void configure(const Policy& policy) {
    served_ = policy.scheduler_names;
    context_.maker.rename(served_.front());
    context_.enabled = policy.gpu_sharing.mode == GpuSharingPolicy::Mode::kReservationPods;
    if (context_.enabled) context_.policy = policy.gpu_sharing;
  }

  void set_pod(const PodInfo& pod) {
    // A tenant's edit does not move its running pod to another device, or off its own.
    const auto seen = pods_.find(pod.ref.uid);
    if (seen != pods_.end() && seen->second.admitted && pod.phase == PodInfo::Phase::kLive) {
      for (const NodeGpu& gpu : seen->second.gpus) device(gpu).see_sharer(pod);
      return;
    }
    if (pod.keeps_gpu) return set_reservation(pod);
    if (pod.shape->share.devices == 0 || pod.phase != PodInfo::Phase::kLive) return remove_pod(pod.ref.uid);
    Known& known = pods_[pod.ref.uid];
    if (pod.bound_node.empty()) {
      if (!listed_ && serves(pod)) waited_at_start_.insert(pod.ref.uid);
      return;
    }
    known.bound = true;
    known.admitted = !pod.admitted_as.empty();
    move(pod.ref.uid, known, numbered(pod.bound_node, pod.gpus));
    for (const NodeGpu& gpu : known.gpus) device(gpu).see_sharer(pod);
    stop_awaiting(pod.ref.uid);
  }

  void remove_pod(const std::string& uid) {
    if (auto known = pods_.extract(uid)) {
      move(uid, known.mapped(), {});
      stop_awaiting(uid);
    }
  }

  void replace_pods(const std::vector<PodInfo>& pods) {
    absl::flat_hash_set<std::string> gone;
    for (const auto& [uid, known] : pods_) gone.insert(uid);
    for (const PodInfo& pod : pods) {
      gone.erase(pod.ref.uid);
      set_pod(pod);
    }
    for (const std::string& uid : gone) remove_pod(uid);
    if (std::exchange(listed_, true)) return;

    context_.awaits_late_bindings = !waited_at_start_.empty();
    handover_ = context_.clock.after(kLateBindings, [this] { end_handover(); });
    // Where shards are split among processes, only a reservation pod shows whose a device is.
    if (!serves_all_shards_) return;
    for (const PodInfo& pod : pods) {
      if (!pod.has_device_reference || !serves(pod)) continue;
      for (const NodeGpu& gpu : numbered(pod.bound_node, pod.gpus)) device(gpu).replace_if_missing();
    }
  }

  void expect(const Placement& placement) {
    // The watch may be ahead of the plan, and have shown the pod bound or gone.
    const auto known = pods_.find(placement.pod.uid);
    if (known == pods_.end() || known->second.bound) return;
    move(placement.pod.uid, known->second, numbered(placement.node, placement.reservation.gpus));
    for (const NodeGpu& gpu : known->second.gpus) device(gpu).expect_sharer(placement.pod);
  }

  void give_up(const std::string& uid) {
    const auto known = pods_.find(uid);
    if (known != pods_.end() && !known->second.bound) move(uid, known->second, {});
  }

  ReservedGpu& device(const NodeGpu& gpu) { return devices_.try_emplace(gpu, context_, gpu).first->second; }

 private:
  // A live sharer, waiting or not, or a reservation pod.
  struct Known {
    std::vector<NodeGpu> gpus;
    bool bound = false;
    bool admitted = false;
    bool reserves = false;
  };

  static std::vector<NodeGpu> numbered(const Name& node, const std::vector<GpuId>& ids) {
    std::vector<NodeGpu> gpus;
    for (const GpuId& id : ids) {
      if (id.group.empty()) gpus.emplace_back(node, id.number);
    }
    return gpus;
  }

  bool serves(const PodInfo& pod) const { return std::ranges::contains(served_, pod.scheduler); }

  void set_reservation(const PodInfo& pod) {
    Known& known = pods_[pod.ref.uid];
    known.reserves = true;
    move(pod.ref.uid, known, numbered(pod.bound_node, pod.gpus));
    const Name maker = context_.maker.name_on(pod);
    for (const NodeGpu& gpu : known.gpus) {
      // Labels can be put on any pod, so the name must agree.
      const bool own = !maker.empty() && pod.ref.name == reservation_name(maker, gpu);
      device(gpu).see_reservation(pod, own, !listed_);
    }
  }

  void move(const std::string& uid, Known& known, std::vector<NodeGpu> gpus) {
    for (const NodeGpu& gpu : known.gpus) {
      if (std::ranges::contains(gpus, gpu)) continue;
      known.reserves ? device(gpu).remove_reservation(uid) : device(gpu).remove_sharer(uid);
    }
    known.gpus = std::move(gpus);
  }

  void stop_awaiting(const std::string& uid) {
    if (waited_at_start_.erase(uid) > 0 && waited_at_start_.empty()) end_handover();
  }

  void end_handover() {
    waited_at_start_.clear();
    if (!std::exchange(context_.awaits_late_bindings, false)) return;
    for (auto& [gpu, reserved] : devices_) reserved.review();
  }

  const bool serves_all_shards_;
  ReservedGpu::Context context_;
  std::vector<Name> served_;
  bool listed_ = false;
  absl::flat_hash_map<std::string, Known> pods_;  // By UID.
  std::set<std::string> waited_at_start_;         // Sharers that the last leader may have been binding.
  std::map<NodeGpu, ReservedGpu> devices_;
  kube::Handle handover_;
};

GpuReservations::GpuReservations(kube::Transport& transport, kube::Clock& clock,
                                 std::vector<Name> served_shards, OwnPod own, std::function<bool()> may_write)
    : keeper_(std::make_unique<Keeper>(transport, clock, std::move(served_shards), std::move(own),
                                       std::move(may_write))) {}

GpuReservations::~GpuReservations() = default;

void GpuReservations::configure(const Policy& policy) { keeper_->configure(policy); }

void GpuReservations::hear(const Change& change) {
  if (const auto* set = std::get_if<Set<PodInfo>>(&change)) {
    keeper_->set_pod(set->info);
  } else if (const auto* remove = std::get_if<Remove<PodInfo>>(&change)) {
    keeper_->remove_pod(remove->info.ref.uid);
  } else if (const auto* replace = std::get_if<Replace<PodInfo>>(&change)) {
    keeper_->replace_pods(replace->all);
  }
}

void GpuReservations::expect(const Plan& plan) {
  for (const Start& start : plan.starts) {
    for (const Placement& placement : start.placements) {
      if (placement.reservation.keeps_gpus) keeper_->expect(placement);
    }
  }
}

void GpuReservations::settle(const Outcome& outcome) {
  using enum Outcome::Kind;
  if (outcome.kind == kOvertaken || outcome.kind == kRefused || outcome.kind == kWithdrawn)
    keeper_->give_up(outcome.pod.uid);
}

kube::Handle GpuReservations::identify(const Placement& placement, const GpuId& gpu, OnId on_id) {
  return keeper_->device({placement.node, gpu.number}).identify(placement.pod.uid, std::move(on_id));
}

}  // namespace muster
