// One shared device: its sharers, its reservation pod, and the one request or pause that it has under way.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "scheduler/controllers/gpu_reservations.h"

namespace muster {

class ReservedGpu {
 public:
  // What all devices share. It outlives them.
  struct Context {
    kube::Transport& transport;
    kube::Clock& clock;
    std::function<bool()> may_write;
    std::function<void(const NodeGpu&)>
        on_idle;  // Nothing is left to do or remember. It may destroy the device.
    Maker maker;
    OwnPod own;
    GpuSharingPolicy policy;  // The last that had reservation pods.
    bool enabled = false;
    bool awaits_late_bindings = false;
    std::set<std::string> logged;
  };

  ReservedGpu(Context& context, NodeGpu gpu) : context_(context), gpu_(std::move(gpu)) {}
  ReservedGpu(const ReservedGpu&) = delete;

  void expect_sharer(const PodRef& pod);
  void see_sharer(const PodInfo& pod);  // Bound.
  void remove_sharer(const std::string& uid);
  // `own` if this muster may delete it. `inherited` if it was there before this leader.
  void see_reservation(const PodInfo& pod, bool own, bool inherited);
  void remove_reservation(const std::string& uid);
  // Makes a new reservation pod, if sharers run and there is none.
  void replace_if_missing();
  kube::Handle identify(const std::string& uid, GpuReservations::OnId on_id);
  void review();

 private:
  using Result = absl::StatusOr<kube::Response>;

  struct Sharer {
    PodRef pod;
    bool bound = false;
    bool terminating = false;
    std::optional<std::string> id;  // Null until it is told one, or its annotation has been read.
  };
  struct Holder {
    PodRef pod;
    bool own = false;
    bool inherited = false;
    bool ended = false;
    bool leaving = false;
  };
  struct Question {
    std::string uid;
    GpuReservations::OnId on_id;
  };

  void advance();
  bool seeking() const;
  bool in_use() const;
  void read();
  void create();
  void judge(const kube::Response& response);
  void compare_with_fellows(const ReservationState& state);
  void answer(const absl::StatusOr<std::string>& id);
  void fail(const std::string& what, const std::string& uid = "");
  void fail_or_retry(std::string_view verb, const Result& result);
  bool delete_one();
  void send(kube::Request request, std::function<void(const Result&)> on_result);
  void pause(absl::Duration duration);
  std::string name() const;
  bool knows_image() const { return !context_.policy.image.empty() || !context_.own.image.empty(); }

  Context& context_;
  const NodeGpu gpu_;
  std::map<std::string, Sharer> sharers_;  // By UID, like the next two.
  std::map<std::string, Holder> holders_;  // More than one only if the namespace or the name has changed.
  std::set<std::string> doomed_;           // To be deleted, or a deletion may yet land.
  std::list<std::weak_ptr<Question>> questions_;
  std::string created_;    // The UID of the pod that this process made last.
  std::string relied_on_;  // The UID of the pod whose ID was last given out.
  bool lost_ = false;      // Sharers run, and their reservation pod has ended or gone.

  // The search for a pod that has reported.
  std::optional<absl::Duration> began_;
  bool stale_ = true;
  ReservationState last_seen_;

  // After a failure, questions get the same answer for a while.
  absl::Status refusal_;
  absl::Duration rests_until_ = -absl::InfiniteDuration();
  int failures_ = 0;

  bool busy_ = false;  // With `step_`.
  kube::Handle step_;
  kube::Handle wake_;
};

}  // namespace muster
