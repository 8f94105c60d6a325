// Counts the requests to the API server as they end, and tells errors from refusals that are routine.
#pragma once

#include <memory>
#include <utility>

#include "scheduler/kube/transport.h"
#include "scheduler/label_values.h"
#include "scheduler/metrics.h"

namespace muster {

class MeteredTransport final : public kube::Transport {
 public:
  // Users choose the kinds of their workloads' owners, some of which muster reads.
  static constexpr size_t kMostResources = 100;

  MeteredTransport(std::unique_ptr<kube::Transport> inner, Metrics& metrics)
      : inner_(std::move(inner)), metrics_(metrics) {}

  kube::Handle send(kube::Request request, kube::OnResponse on_response) override;
  kube::Handle stream(kube::Request request, kube::OnData on_data, kube::OnResponse on_end) override;

 private:
  kube::OnResponse counting(const kube::Request& request, kube::OnResponse on_response);

  std::unique_ptr<kube::Transport> inner_;
  Metrics& metrics_;
  LabelValues resources_;
};

}  // namespace muster
