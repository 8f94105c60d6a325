// One HTTP/1.1 connection, which carries one request at a time. It always has a read pending, so it
// notices when the peer closes it while idle.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include <absl/status/status.h>

#include "scheduler/kube/event_loop.h"
#include "scheduler/kube/route.h"
#include "scheduler/kube/tls.h"
#include "scheduler/kube/transport.h"

namespace muster::kube {

class Connection {
 public:
  using OnOpen = std::move_only_function<void(absl::Status)>;

  // Connects, tunnels through the proxy, and shakes hands if there is a `tls`. Failure is kUnavailable.
  Connection(EventLoop& loop, const Route& route, TlsContext tls, OnOpen on_open);
  Connection(const Connection&) = delete;
  // Closes it. No callback runs afterwards, and any callback may do this.
  ~Connection();

  // Writes a whole request and reads its reply, as Transport::stream does. `on_data` may be null.
  void exchange(std::string request, OnData on_data, OnResponse on_end);

  // Whether any byte has come since the last exchange began.
  bool reply_started() const;
  // Whether it is open, idle and fit for another request.
  bool reusable() const;
  const TlsContext& tls() const;

 private:
  class Socket;
  std::shared_ptr<Socket> socket_;
};

}  // namespace muster::kube
