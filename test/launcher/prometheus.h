// A real Prometheus on loopback.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "test/launcher/client.h"
#include "test/launcher/process.h"

namespace muster::launcher {

class Prometheus {
 public:
  // `scrape_configs` is a YAML list in flow style. Returns once queries are answered.
  explicit Prometheus(const std::string& scrape_configs, const std::string& rules = "groups: []");

  const std::string& url() const { return url_; }
  // Each sample's value, by its labels as `a=1,b=2`. Throws if the query is refused.
  std::map<std::string, double> query(const std::string& expression);
  Json get(const std::string& path) { return client_.get(path); }
  void kill() { process_.reset(); }

 private:
  ScratchFolder folder_;
  const std::string address_ = "127.0.0.1:" + std::to_string(free_port());
  const std::string url_ = "http://" + address_;
  std::optional<Process> process_;
  Client client_{{.server = url_}};
};

}  // namespace muster::launcher
