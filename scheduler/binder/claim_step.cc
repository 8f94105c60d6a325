#include "scheduler/binder/claim_step.h"

#include <algorithm>
#include <list>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/log/log.h>
#include <absl/strings/str_cat.h>

#include "scheduler/binder/claim_edit.h"
#include "scheduler/binder/claim_patches.h"

namespace muster::binder {
namespace {

using kube::Json;

// Checks the devices' earlier claims, then writes, and after a failure undoes: each for all claims at once.
class ClaimStep final : public Preparation {
 public:
  ClaimStep(ClaimDesk& desk, std::span<const Placement> placements, OnDone on_done)
      : desk_(desk), on_done_(std::move(on_done)) {
    absl::flat_hash_map<Name, Target*> by_uid;
    for (const Placement& placement : placements) {
      for (const ClaimChoice& choice : placement.reservation.devices) {
        Target*& target = by_uid[choice.claim.uid];
        if (target == nullptr) target = &targets_.emplace_back(choice);
        target->pods.push_back(placement.pod);
      }
    }
    for (const Target& target : targets_) check_earlier_claims(target);
    if (running_ == 0) advance();
  }

 private:
  enum class Phase { kCheck, kWrite, kUndo };

  struct Target : ClaimChoice {
    std::vector<PodRef> pods;
    bool written = false;            // Whether a write was sent.
    std::vector<std::string> added;  // The pods that a write would reserve it for.

    // The devices that writing the allocation would take.
    std::vector<DeviceId> takes() const {
      std::vector<DeviceId> ids;
      for (const AllocatedDevice& device : allocation->devices) {
        if (fresh && !device.admin_access) ids.push_back(device.id);
      }
      return ids;
    }
  };

  void check_earlier_claims(const Target& target) {
    std::vector<ClaimRef> earlier;
    for (const DeviceId& device : target.takes()) {
      for (const ClaimRef& claim : desk_.ledger.enter(device, target.claim, desk_.clock.elapsed())) {
        if (!std::ranges::contains(earlier, claim)) earlier.push_back(claim);
      }
    }
    for (const ClaimRef& other : earlier) {
      edit(target, other, [this, &target, other](const Json& claim) -> ClaimEdit::Patch {
        const std::vector<AllocatedDevice> held = claims::devices_of(claim);
        for (const DeviceId& device : target.takes()) {
          const auto holds = [&](const AllocatedDevice& one) {
            return one.id == device && !one.admin_access;
          };
          if (std::ranges::any_of(held, holds)) return contested(device);
          desk_.ledger.acquit(device, other);
        }
        return Json();
      });
    }
  }

  static absl::Status contested(const DeviceId& id) {
    return absl::AbortedError(
        absl::StrCat("another claim has device ", id.driver, "/", id.pool, "/", id.device));
  }

  ClaimEdit::Patch next_write(Target& target, const Json& claim) const {
    if (failure_) return Json();
    if (claim.is_null()) return absl::AbortedError("it was deleted");
    if (!claim["metadata"]["deletionTimestamp"].is_null()) return absl::AbortedError("it is being deleted");
    if (!claims::allocated(claim)) {
      if (!target.fresh) return absl::AbortedError("it has lost its allocation");
      for (const DeviceId& device : target.takes()) {
        if (desk_.ledger.overtaken(device, target.claim)) return contested(device);
      }
      if (!claims::is_protected(claim)) return claims::set_protection(claim, true);
    } else if (claims::devices_of(claim) != target.allocation->devices) {
      return absl::AbortedError("it was allocated other devices");
    }
    std::vector<PodRef> missing = target.pods;
    std::erase_if(missing, [&](const PodRef& pod) { return claims::reserved_for(claim, pod.uid); });
    // If all is as it should be already, a release for an earlier attempt may still be on its way.
    if (missing.empty()) return target.written ? Json() : ClaimEdit::fence(claim);
    if (claims::consumers(claim).size() + missing.size() > kMaxPodsPerClaim) {
      return absl::AbortedError("it is reserved for too many pods");
    }
    for (const PodRef& pod : missing) target.added.push_back(pod.uid);
    return claims::reserve(claim, missing, *target.allocation);
  }

  void edit(const Target& target, const ClaimRef& claim, ClaimEdit::Decide decide) {
    ++running_;
    edits_.emplace_back(desk_, claim, std::move(decide), [this, &target](const absl::Status& status) {
      if (!status.ok()) fail(target, status);
      if (--running_ == 0) advance();
    });
  }

  void fail(const Target& target, const absl::Status& status) {
    LOG_IF(WARNING, phase_ == Phase::kUndo) << "Could not take back resourceclaim " << target.claim.ns << "/"
                                            << target.claim.name << ": " << status.message();
    if (failure_) return;
    failure_ = {target.pods.front().uid, absl::StrCat("resourceclaim \"", target.claim.name,
                                                      "\" could not be reserved: ", status.message())};
  }

  void advance() {
    if (phase_ == Phase::kCheck && !failure_) {
      phase_ = Phase::kWrite;
      for (Target& target : targets_) {
        edit(target, target.claim, [this, &target](const Json& claim) {
          ClaimEdit::Patch patch = next_write(target, claim);
          target.written |= patch.ok() && !patch->is_null();
          return patch;
        });
      }
    } else if (phase_ == Phase::kWrite && failure_) {
      phase_ = Phase::kUndo;
      for (const Target& target : targets_) {
        if (!target.written) continue;
        edit(target, target.claim, [&target](const Json& claim) {
          const bool own =
              !claims::allocated(claim) || claims::devices_of(claim) == target.allocation->devices;
          return claims::release(claim, target.added, target.fresh && own);
        });
      }
    }
    if (running_ == 0) on_done_(failure_);
  }

  ClaimDesk& desk_;
  OnDone on_done_;
  std::list<Target> targets_;
  std::list<ClaimEdit> edits_;
  int running_ = 0;
  Phase phase_ = Phase::kCheck;
  std::optional<Failure> failure_;
};

}  // namespace

std::unique_ptr<Preparation> allocate_claims(ClaimDesk& desk, std::span<const Placement> placements,
                                             const Preparation::OnDone& on_done) {
  if (std::ranges::all_of(placements, [](const Placement& p) { return p.reservation.devices.empty(); })) {
    return nullptr;
  }
  return std::make_unique<ClaimStep>(desk, placements, on_done);
}

// Asks the server whether the pod is still unbound, since the watch may lag, and then edits the claim.
class ClaimReleaser::Job {
 public:
  Job(ClaimReleaser& owner, ClaimRelease release) : owner_(owner), release_(std::move(release)) {
    read_pod();
  }

  void renew(const ClaimRelease& release) { release_.resource_version = release.resource_version; }

 private:
  void read_pod() {
    const PodRef pod{release_.claim.ns, release_.pod_name, release_.pod_uid};
    pending_ = owner_.desk_.transport.send({.path = pod_path(pod)}, [this, pod](const Result& result) {
      const std::optional<LivePod> live = binder::read_pod(pod, result);
      if (!live) return retry(absl::UnavailableError(kube::describe(result)));
      if (!live->node.empty()) return finish();
      edit_.emplace(
          owner_.desk_, release_.claim, [this](const Json& claim) { return next_write(claim); },
          [this](const absl::Status& status) { status.ok() ? finish() : retry(status); });
    });
  }

  Json next_write(const Json& claim) {
    // An allocation that does not name the pod is cleared only as the cycle saw it.
    const bool due = claims::reserved_for(claim, release_.pod_uid) ||
                     claim["metadata"]["resourceVersion"].as_string() == release_.resource_version;
    begun_ |= due;
    if (claims::allocated(claim) ? !due : !begun_) return {};
    return claims::release(claim, {&release_.pod_uid, 1}, true);
  }

  // Nothing else would free the devices while the pod waits, so it keeps trying, ever more slowly.
  void retry(const absl::Status& status) {
    LOG_EVERY_N_SEC(WARNING, 10) << "Could not release resourceclaim " << release_.claim.ns << "/"
                                 << release_.claim.name << ": " << status.message();
    pending_ =
        owner_.desk_.clock.after(pause_after(status, failures_++, absl::Minutes(5)), [this] { read_pod(); });
  }

  void finish() { owner_.jobs_.erase({release_.pod_uid, release_.claim.uid}); }

  ClaimReleaser& owner_;
  ClaimRelease release_;
  kube::Handle pending_;
  std::optional<ClaimEdit> edit_;
  bool begun_ = false;
  int failures_ = 0;
};

ClaimReleaser::ClaimReleaser(ClaimDesk& desk) : desk_(desk) {}

ClaimReleaser::~ClaimReleaser() = default;

void ClaimReleaser::release(const ClaimRelease& release) {
  std::unique_ptr<Job>& job = jobs_[{release.pod_uid, release.claim.uid}];
  if (job) {
    job->renew(release);
  } else {
    job = std::make_unique<Job>(*this, release);
  }
}

void ClaimReleaser::cancel(const PodRef& pod) {
  if (jobs_.empty()) return;
  auto job = jobs_.lower_bound({pod.uid, Name()});
  while (job != jobs_.end() && job->first.first == pod.uid) job = jobs_.erase(job);
}

}  // namespace muster::binder
