// Answers questions about the Engine's state on a thread of its own, one at a time. The engine stops only
// to be copied, and for no more than a tenth of the time.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "config/config.h"
#include "scheduler/engine_thread.h"
#include "scheduler/explain/facts.h"
#include "scheduler/server/https_server.h"

namespace muster {

struct Question {
  enum class Kind { kExplain, kQueues, kStatus };

  Kind kind = Kind::kExplain;
  explain::Subject subject;
  bool as_json = false;
  bool sees_all = false;  // The caller may read /metrics.
  // Otherwise: the UID of a pod, which only those who may read that pod can know. For an explanation it
  // must be of the subject's namespace.
  std::string pod_uid;
};

// Must not outlive the engine's thread.
class FrontDesk {
 public:
  FrontDesk(EngineThread& engine, const Config& config);

  void configure(const Config& config);
  void ask(Question question, HttpsServer::Reply reply);

 private:
  struct Visit {
    Question question;
    HttpsServer::Reply reply;
    std::shared_ptr<const Config> config;
    absl::Time arrived;
  };

  void run(const std::stop_token& stop);
  void answer(const Visit& visit, const std::stop_token& stop);
  // Runs `copy` on the engine's thread, and waits for its result.
  auto consult(auto copy);

  EngineThread& engine_;
  std::shared_ptr<const Config> config_;
  absl::Time engine_rests_until_ = absl::InfinitePast();

  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::deque<Visit> line_;
  std::jthread thread_;  // Last, so that it stops before the rest is destroyed.
};

}  // namespace muster
