#include "scheduler/binder/gpu_step.h"

#include <algorithm>
#include <utility>
#include <vector>

#include <absl/strings/str_cat.h>

namespace muster::binder {
namespace {

class GpuStep final : public Preparation {
 public:
  GpuStep(const IdentifyGpu& identify, std::deque<Placement>& placements, OnDone on_done)
      : on_done_(std::move(on_done)) {
    for (Placement& placement : placements) {
      if (!placement.reservation.keeps_gpus) continue;
      placement.reservation.annotations.erase(std::string(kGpuIdsAnnotation));
      for (const GpuId& gpu : placement.reservation.gpus) {
        Answer& answer = answers_.emplace_back(&placement);
        answer.question = identify(placement, gpu, [this, &answer](absl::StatusOr<std::string> id) {
          answer.id = std::move(id);
          if (++answered_ == answers_.size()) finish();
        });
      }
    }
  }

 private:
  struct Answer {
    Placement* placement;
    absl::StatusOr<std::string> id = "";
    kube::Handle question;
  };

  // Even a failure waits for the other answers. The Start gives its GPUs back when it fails, and by then the
  // watch should have shown the pods that hold them.
  void finish() {
    for (const Answer& answer : answers_) {
      if (!answer.id.ok())
        return on_done_(Failure{answer.placement->pod.uid, std::string(answer.id.status().message())});
      std::string& ids = answer.placement->reservation.annotations[std::string(kGpuIdsAnnotation)];
      absl::StrAppend(&ids, ids.empty() ? "" : ",", *answer.id);
    }
    on_done_(std::nullopt);
  }

  OnDone on_done_;
  std::deque<Answer> answers_;
  size_t answered_ = 0;
};

}  // namespace

std::unique_ptr<Preparation> reserve_gpus(const IdentifyGpu& identify, std::deque<Placement>& placements,
                                          const Preparation::OnDone& on_done) {
  const auto needs_one = [](const Placement& p) {
    return p.reservation.keeps_gpus && !p.reservation.gpus.empty();
  };
  if (std::ranges::none_of(placements, needs_one)) return nullptr;
  return std::make_unique<GpuStep>(identify, placements, on_done);
}

}  // namespace muster::binder
