#include "scheduler/kube/limited_transport.h"

#include <utility>

namespace muster::kube {

struct LimitedTransport::Call {
  Request request;
  OnResponse on_response;
};

Handle LimitedTransport::send(Request request, OnResponse on_response) {
  auto call = std::make_shared<Call>(std::move(request), std::move(on_response));
  waiting_.push_back(call);
  send_waiting();
  // A request that has left keeps its slot until it ends, so cancelling sends nothing new.
  return Handle([call = std::move(call)]() mutable { call.reset(); });
}

void LimitedTransport::send_waiting() {
  for (; free_ > 0 && !waiting_.empty(); waiting_.pop_front()) {
    const std::shared_ptr<Call> call = waiting_.front().lock();
    if (!call) continue;
    --free_;
    const auto slot = in_flight_.emplace(in_flight_.end());
    *slot = inner_.send(std::move(call->request),
                        [this, slot, weak = waiting_.front()](absl::StatusOr<Response> result) {
                          const Handle finished = std::move(*slot);
                          in_flight_.erase(slot);
                          ++free_;
                          send_waiting();
                          if (const std::shared_ptr<Call> wanted = weak.lock())
                            std::exchange(wanted->on_response, nullptr)(std::move(result));
                        });
  }
}

}  // namespace muster::kube
