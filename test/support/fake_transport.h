// A Transport whose replies a test writes. Each request stays open until the test or its `server`
// answers it, its caller cancels it, or its timeout passes on the clock.
//
//   transport.open("POST", "/binding").reply(201);
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/kube/clock.h"
#include "scheduler/kube/transport.h"

namespace muster::test {

class FakeTransport final : public kube::Transport {
 public:
  // One request. Answering runs the caller's callback at once, and does nothing unless it is open.
  class Call {
   public:
    kube::Request request;
    absl::Duration sent_at;  // The clock's elapsed().

    bool is_open() const { return open_; }
    // Sends part of a stream's body. reply(200) ends a stream cleanly.
    void write(std::string_view bytes);
    void reply(int status, std::string body = "");
    void finish(absl::StatusOr<kube::Response> result);
    void refuse_connection() { finish(absl::UnavailableError("connection refused")); }
    void lose_reply() { finish(absl::UnknownError("connection reset")); }

   private:
    friend FakeTransport;
    void close();

    bool open_ = true;
    kube::OnData on_data_;
    kube::OnResponse on_end_;
    kube::Handle arrival_;
    kube::Handle timeout_;
  };

  explicit FakeTransport(kube::Clock& clock) : clock_(clock) {}
  ~FakeTransport() override;

  kube::Handle send(kube::Request request, kube::OnResponse on_response) override;
  kube::Handle stream(kube::Request request, kube::OnData on_data, kube::OnResponse on_end) override;

  // The open calls, oldest first, whose path contains `path_part`. An empty `method` matches any.
  std::vector<Call*> open_calls(std::string_view method = "", std::string_view path_part = "");
  // The oldest of those. If there is none, throws an error that lists what is open.
  Call& open(std::string_view method = "", std::string_view path_part = "");
  // How many such calls were ever made.
  int count(std::string_view method = "", std::string_view path_part = "") const;

  // If set, gets each request when the clock next runs. It may answer then, later or never.
  std::function<void(Call&)> server;
  // Every call, oldest first. References to them stay valid.
  std::deque<Call> calls;

 private:
  kube::Clock& clock_;
};

}  // namespace muster::test
