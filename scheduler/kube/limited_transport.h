// Lets only a few requests be in flight at once, and sends the rest in order.
#pragma once

#include <list>
#include <memory>

#include "scheduler/kube/transport.h"

namespace muster::kube {

class LimitedTransport final : public Transport {
 public:
  LimitedTransport(Transport& inner, int limit) : inner_(inner), free_(limit) {}

  // A request's timeout starts when it is sent.
  Handle send(Request request, OnResponse on_response) override;
  // Not limited.
  Handle stream(Request request, OnData on_data, OnResponse on_end) override {
    return inner_.stream(std::move(request), std::move(on_data), std::move(on_end));
  }

 private:
  struct Call;

  void send_waiting();

  Transport& inner_;
  int free_;
  std::list<std::weak_ptr<Call>> waiting_;
  std::list<Handle> in_flight_;
};

}  // namespace muster::kube
