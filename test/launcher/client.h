// A blocking API client for tests, on top of muster's own transport. Any thread may use it.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "scheduler/kube/event_loop.h"
#include "scheduler/kube/json.h"
#include "scheduler/kube/kubeconfig.h"
#include "scheduler/kube/transport.h"

namespace muster::launcher {

using kube::Json;

// Throws on text that is not JSON.
Json parse_json(std::string_view text);

class Client {
 public:
  explicit Client(const kube::ConnectionSettings& settings);
  ~Client();

  // Whatever the server answers, or why it did not.
  absl::StatusOr<kube::Response> send(kube::Request request);

  // Everything below throws unless the server answers with success.

  // Sends the requests a few at a time, and so in no fixed order.
  void send_all(const std::vector<kube::Request>& requests);

  Json get(const std::string& path);
  Json::Array list(const std::string& path);
  // The default namespace is "default". A pod's `status` is applied too.
  Json create(const Json& object);
  // In no fixed order.
  void create_all(const std::vector<Json>& objects);
  // A JSON merge patch.
  Json patch(const std::string& path, const Json& changes);
  // With the object's own grace period. `remove_now` waits for no kubelet.
  void remove(const std::string& path);
  void remove_now(const std::string& path);

  // Where this object lives, by its apiVersion, kind, namespace and name.
  std::string path_of(const Json& object);

 private:
  std::vector<absl::StatusOr<kube::Response>> exchange(const std::vector<kube::Request>& requests);
  Json call(const kube::Request& request);
  std::string collection_of(const Json& object);
  Json discover(const std::string& root, const std::string& kind);

  kube::EventLoop loop_;
  std::unique_ptr<kube::Transport> transport_;
  std::thread thread_;

  std::mutex resources_mutex_;
  std::map<std::pair<std::string, std::string>, Json> resources_;  // By API root and kind.
};

// Throws on settings that can never work.
std::unique_ptr<kube::Transport> connect(kube::EventLoop& loop, const kube::ConnectionSettings& settings);

}  // namespace muster::launcher
