#include "test/launcher/client.h"

#include <future>
#include <stdexcept>

#include "test/launcher/wait.h"

namespace muster::launcher {
namespace {

using Result = absl::StatusOr<kube::Response>;

void require_success(const kube::Request& request, const Result& result) {
  if (result.ok() && result->ok()) return;
  throw std::runtime_error(request.method + " " + request.path + ": " + kube::describe(result));
}

// Requests under way together. Only the loop's thread touches it until `done` is set.
struct Batch {
  kube::Transport& transport;
  const std::vector<kube::Request>& requests;
  std::promise<void> done;
  std::vector<Result> results = std::vector<Result>(requests.size());
  std::vector<kube::Handle> handles;
  std::size_t finished = 0;

  void send_next() {
    const std::size_t index = handles.size();
    if (index == requests.size()) return;
    handles.push_back(transport.send(requests[index], [this, index](Result result) {
      results[index] = std::move(result);
      ++finished == requests.size() ? finish() : send_next();
    }));
  }

  void finish() {
    std::promise<void> signal = std::move(done);
    handles.clear();
    signal.set_value();
  }
};

bool needs_status_patch(const Json& object) {
  return object["kind"].as_string() != "Node" && !object["status"].is_null();
}

}  // namespace

Json parse_json(std::string_view text) {
  absl::StatusOr<Json> json = Json::parse(text);
  if (!json.ok()) throw std::runtime_error(json.status().ToString() + " in " + std::string(text));
  return *std::move(json);
}

std::unique_ptr<kube::Transport> connect(kube::EventLoop& loop, const kube::ConnectionSettings& settings) {
  auto transport = kube::make_http_transport(loop, settings);
  if (!transport.ok()) throw std::runtime_error(transport.status().ToString());
  return *std::move(transport);
}

Client::Client(const kube::ConnectionSettings& settings)
    : transport_(connect(loop_, settings)), thread_([this] { loop_.run(); }) {}

Client::~Client() {
  loop_.stop();
  thread_.join();
}

std::vector<Result> Client::exchange(const std::vector<kube::Request>& requests) {
  if (requests.empty()) return {};
  Batch batch{.transport = *transport_, .requests = requests};
  const std::future<void> done = batch.done.get_future();
  loop_.post([&batch] {
    constexpr int kAtOnce = 8;
    for (int i = 0; i < kAtOnce; ++i) batch.send_next();
  });
  done.wait();
  return std::move(batch.results);
}

Result Client::send(kube::Request request) { return exchange({std::move(request)}).front(); }

void Client::send_all(const std::vector<kube::Request>& requests) {
  const std::vector<Result> results = exchange(requests);
  for (std::size_t i = 0; i < requests.size(); ++i) require_success(requests[i], results[i]);
}

Json Client::call(const kube::Request& request) {
  const Result result = send(request);
  require_success(request, result);
  return parse_json(result->body);
}

Json Client::get(const std::string& path) { return call({.path = path}); }

Json::Array Client::list(const std::string& path) { return get(path)["items"].items(); }

Json Client::create(const Json& object) {
  Json created = call({.method = "POST", .path = collection_of(object), .body = object.dump()});
  if (!needs_status_patch(object)) return created;
  return patch(path_of(created) + "/status", Json::Object{{"status", object["status"]}});
}

void Client::create_all(const std::vector<Json>& objects) {
  std::vector<kube::Request> requests;
  for (const Json& object : objects) {
    if (needs_status_patch(object)) {
      create(object);
    } else {
      requests.push_back({.method = "POST", .path = collection_of(object), .body = object.dump()});
    }
  }
  send_all(requests);
}

Json Client::patch(const std::string& path, const Json& changes) {
  return call({.method = "PATCH", .path = path, .content_type = kube::kMergePatch, .body = changes.dump()});
}

void Client::remove(const std::string& path) { send_all({{.method = "DELETE", .path = path}}); }

void Client::remove_now(const std::string& path) {
  send_all({{.method = "DELETE", .path = path, .body = R"({"gracePeriodSeconds": 0})"}});
}

std::string Client::path_of(const Json& object) {
  return collection_of(object) + "/" + kube::url_escape(object["metadata"]["name"].as_string());
}

std::string Client::collection_of(const Json& object) {
  const std::string& version = object["apiVersion"].as_string();
  std::string path = (version == "v1" ? "/api/" : "/apis/") + version;
  const Json resource = discover(path, object["kind"].as_string());
  if (resource["namespaced"].as_bool()) {
    const std::string& name = object["metadata"]["namespace"].as_string();
    path += "/namespaces/" + (name.empty() ? "default" : kube::url_escape(name));
  }
  return path + "/" + resource["name"].as_string();
}

Json Client::discover(const std::string& root, const std::string& kind) {
  const std::scoped_lock lock(resources_mutex_);
  // A new CustomResourceDefinition is not served at once.
  const bool served = eventually([&] {
    if (resources_.contains({root, kind})) return true;
    const Result result = send({.path = root});
    if (!result.ok() || !result->ok()) return false;
    for (const Json listing = parse_json(result->body); const Json& resource : listing["resources"].items()) {
      if (resource["name"].as_string().contains('/')) continue;  // A subresource.
      resources_[{root, resource["kind"].as_string()}] = resource;
    }
    return resources_.contains({root, kind});
  });
  if (!served) throw std::runtime_error("the API server has no " + kind + " under " + root);
  return resources_.at({root, kind});
}

}  // namespace muster::launcher
