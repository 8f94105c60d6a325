// Lets only a few requests be in flight at once, and sends the rest in order.
#pragma once

#include <list>
#include <memory>

#include "scheduler/kube/transport.h"

namespace muster::binder {

class LimitedTransport final : public kube::Transport {
 public:
  LimitedTransport(kube::Transport& inner, int limit) : inner_(inner), free_(limit) {}

  // A request's timeout starts when it is sent.
  kube::Handle send(kube::Request request, kube::OnResponse on_response) override;
  // Not limited.
  kube::Handle stream(kube::Request request, kube::OnData on_data, kube::OnResponse on_end) override {
    return inner_.stream(std::move(request), std::move(on_data), std::move(on_end));
  }

 private:
  struct Call;

  void send_waiting();

  kube::Transport& inner_;
  int free_;
  std::list<std::weak_ptr<Call>> waiting_;
  std::list<kube::Handle> in_flight_;
};

}  // namespace muster::binder
