#include "test/launcher/prometheus.h"

#include <format>
#include <stdexcept>

#include <absl/strings/str_cat.h>

#include "test/launcher/wait.h"

namespace muster::launcher {

Prometheus::Prometheus(const std::string& scrape_configs, const std::string& rules) {
  const auto config = folder_.write(
      "prometheus.yaml",
      std::format("{{global: {{scrape_interval: 500ms, evaluation_interval: 500ms}}, rule_files: ['{}'], "
                  "scrape_configs: {}}}",
                  folder_.write("rules.yaml", rules).string(), scrape_configs));
  process_.emplace(
      Command{tool("prometheus"), "--config.file=" + config.string(), "--web.listen-address=" + address_,
              "--storage.tsdb.path=" + (folder_.path() / "data").string()},
      folder_.path() / "log");
  const auto answers = [&] { return client_.send({.path = "/-/ready"}).value_or(kube::Response{}).ok(); };
  if (!eventually([&] { return process_->exit_code() || answers(); }) || process_->exit_code())
    throw std::runtime_error("Prometheus did not start:\n" + process_->log_tail());
}

std::map<std::string, double> Prometheus::query(const std::string& expression) {
  const Json reply = get("/api/v1/query?query=" + kube::url_escape(expression));
  std::map<std::string, double> samples;
  for (const Json& sample : reply["data"]["result"].items()) {
    std::string labels;
    for (const auto& [name, value] : sample["metric"].members())
      absl::StrAppend(&labels, labels.empty() ? "" : ",", name, "=", value.as_string());
    samples[labels] = std::stod(sample["value"].items().at(1).as_string());
  }
  return samples;
}

}  // namespace muster::launcher
