// One process's way to the model API server, and all that can go wrong on it.
#pragma once

#include <map>
#include <memory>

#include "test/faults/api_model.h"

namespace muster::faults {

// The odds of each fault while the storm lasts, in percent. Each run leaves some out, so that the rest can
// line up.
struct Weather {
  int throttled = 0;
  int failed = 0;  // A 500, before the request takes effect or after.
  int denied = 0;  // By a webhook.
  int request_lost = 0;
  int request_late = 0;  // It lands after its sender has given up.
  int reply_lost = 0;
  int slow = 0;
  int watch_lags = 0;
  int watch_breaks = 0;  // Or stalls, or expires.
  absl::Duration down_until;
};

// What has become of a Write, which its sender may never learn.
struct SentWrite : Write {
  bool under_way = true;
  bool landed = false;
  bool turned_away = false;  // And its sender was told.
};

class Network final : public kube::Transport {
 public:
  struct Hooks {
    // For each request but a GET. The pointer is null unless it is a real Write.
    std::function<void(const kube::Request&, std::shared_ptr<const SentWrite>)> on_write;
    std::function<void(const Sight&)> on_sight;
  };

  Network(Stage& stage, kube::Clock& clock, ApiModel& server, const Weather& weather, Hooks hooks)
      : stage_(stage), clock_(clock), server_(server), weather_(weather), hooks_(std::move(hooks)) {}

  kube::Handle send(kube::Request request, kube::OnResponse on_response) override;
  kube::Handle stream(kube::Request request, kube::OnData on_data, kube::OnResponse on_end) override;

  // The server has new events.
  void notify();
  void cut_watches();
  // The process has died, though its last callback still runs.
  void unplug() { unplugged_ = true; }

 private:
  struct Call;
  using Result = absl::StatusOr<kube::Response>;

  std::shared_ptr<Call> open(absl::Duration timeout, kube::OnResponse on_end);
  bool strikes(int percent, const char* fault);
  absl::Duration latency();
  void transmit(const std::shared_ptr<Call>& call, kube::Request request, std::shared_ptr<SentWrite> write);
  void end_after(Call& call, absl::Duration delay, Result result, Sight sight = nullptr);
  void finish(Call& call, Result result, const Sight& sight = nullptr);
  void pump_later(Call& call);
  void pump(Call& call);

  Stage& stage_;
  kube::Clock& clock_;
  ApiModel& server_;
  const Weather& weather_;
  Hooks hooks_;
  bool unplugged_ = false;
  uint64_t last_id_ = 0;
  std::map<uint64_t, std::shared_ptr<Call>> calls_;
};

}  // namespace muster::faults
