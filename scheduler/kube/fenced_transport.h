// Lets writes through only while this process leads. A Lease fences nothing itself, and a process that was
// frozen runs its old callbacks before it notices that its time is up.
#pragma once

#include <functional>
#include <utility>

#include "scheduler/kube/transport.h"

namespace muster::kube {

class FencedTransport final : public Transport {
 public:
  FencedTransport(Transport& inner, Clock& clock, std::function<bool()> leads)
      : inner_(inner), clock_(clock), leads_(std::move(leads)) {}

  Handle send(Request request, OnResponse on_response) override {
    if (request.method == "GET" || leads_()) return inner_.send(std::move(request), std::move(on_response));
    return clock_.after(absl::ZeroDuration(), [on_response = std::move(on_response)]() mutable {
      on_response(absl::UnavailableError("this process no longer holds the Lease"));
    });
  }
  Handle stream(Request request, OnData on_data, OnResponse on_end) override {
    return inner_.stream(std::move(request), std::move(on_data), std::move(on_end));
  }

 private:
  Transport& inner_;
  Clock& clock_;
  std::function<bool()> leads_;
};

}  // namespace muster::kube
