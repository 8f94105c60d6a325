// Requests to an extender or to Prometheus. Paths follow the peer's URL.
#pragma once

#include <memory>

#include "config/peer.h"
#include "scheduler/kube/event_loop.h"
#include "scheduler/kube/transport.h"

namespace muster {

// After a request has timed out, others fail at once for as long again, so that each pod in a line does not
// wait out a peer that hangs.
class PeerTransport final : public kube::Transport {
 public:
  PeerTransport(kube::EventLoop& loop, PeerAddress address) : loop_(loop), address_(std::move(address)) {}

  kube::Handle send(kube::Request request, kube::OnResponse on_response) override {
    return stream(std::move(request), nullptr, std::move(on_response));
  }
  kube::Handle stream(kube::Request request, kube::OnData on_data, kube::OnResponse on_end) override;

 private:
  // Tried for each request until it works, since a mounted file may come late.
  absl::Status connect();

  kube::EventLoop& loop_;
  const PeerAddress address_;
  std::unique_ptr<kube::Transport> inner_;
  absl::Duration silent_until_ = -absl::InfiniteDuration();
  std::string silence_;
};

}  // namespace muster
