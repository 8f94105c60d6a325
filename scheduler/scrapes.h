// Renders /metrics on a thread of its own, so that no number of scrapes delays a binding or the Lease.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "scheduler/metrics.h"
#include "scheduler/server/https_server.h"

namespace muster {

class Scrapes {
 public:
  explicit Scrapes(const Metrics& metrics)
      : thread_([this, &metrics](const std::stop_token& stop) { run(metrics, stop); }) {}

  void answer(HttpsServer::Reply reply) {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::move(reply));
    arrived_.notify_one();
  }

 private:
  // Those that arrive during one rendering share the next.
  void run(const Metrics& metrics, const std::stop_token& stop) {
    for (;;) {
      std::unique_lock lock(mutex_);
      if (!arrived_.wait(lock, stop, [this] { return !waiting_.empty(); })) return;
      const std::vector<HttpsServer::Reply> replies = std::exchange(waiting_, {});
      lock.unlock();
      const std::string text = metrics.render();
      for (const HttpsServer::Reply& reply : replies)
        reply(200, "text/plain; version=0.0.4; charset=utf-8", text);
    }
  }

  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<HttpsServer::Reply> waiting_;
  std::jthread thread_;
};

}  // namespace muster
