#include "scheduler/controllers/metric_reader.h"

#include <cmath>

#include <absl/log/log.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "config/messages.h"
#include "scheduler/kube/json.h"
#include "scheduler/kube/wire.h"

namespace muster {
namespace {

constexpr absl::Duration kMetricTimeout = absl::Seconds(10);

struct MetricValues {
  struct Described {
    std::string name;

    void fields(auto& f) { f("name", 0, name); }
  };
  struct Item {
    Described node;
    std::optional<absl::Time> timestamp;
    kube::QuantityText value;

    void fields(auto& f) {
      f("describedObject", 0, node);
      f("timestamp", 0, timestamp);
      f("value", 0, value);
    }
  };

  std::vector<Item> items;

  void fields(auto& f) { f("items", 0, items); }
};

// Of several values for one node, such as one for each GPU, the largest counts.
void enter_value(NodeValues& values, std::string_view node, double value) {
  if (node.empty() || !std::isfinite(value)) return;
  double& kept = values.try_emplace(Name(node), value).first->second;
  kept = std::max(kept, value);
}

}  // namespace

MetricReader::MetricReader(kube::Transport& transport, kube::Clock& clock, const TelemetryConfig& config,
                           std::string metric, std::function<void()> on_end)
    : transport_(transport),
      clock_(clock),
      config_(config),
      metric_(std::move(metric)),
      on_end_(std::move(on_end)) {
  read();
}

void MetricReader::read() {
  if (reading_) return;
  std::string path = absl::StrCat("/apis/custom.metrics.k8s.io/", older_version_ ? "v1beta1" : "v1beta2",
                                  "/nodes/*/", kube::url_escape(metric_));
  if (const auto& prometheus = config_.prometheus) {
    const auto query = prometheus->queries.find(metric_);
    path = "/api/v1/query?query=" + kube::url_escape(query != prometheus->queries.end()
                                                         ? query->second
                                                         : absl::StrCat("{__name__=\"", metric_, "\"}"));
  }
  reading_ = transport_.send({.path = path, .timeout = kMetricTimeout},
                             std::bind_front(&MetricReader::on_reply, this));
}

void MetricReader::on_reply(const absl::StatusOr<kube::Response>& result) {
  reading_.reset();
  if (!config_.prometheus && result.ok() && result->status == 404) {
    older_version_ = !older_version_;
    if (older_version_) return read();
  }
  absl::StatusOr<NodeValues> values = !result.ok() || !result->ok()
                                          ? absl::UnavailableError(kube::describe(result))
                                      : config_.prometheus ? from_prometheus(*result, *config_.prometheus)
                                                           : from_metrics_api(*result);
  if (std::exchange(failing_, !values.ok()) != failing_) {
    LOG_IF(WARNING, failing_) << "Cannot read the metric " << metric_
                              << ", which keeps no pod off a node once it is stale: "
                              << values.status().message();
    LOG_IF(INFO, !failing_) << "Reading the metric " << metric_ << " again";
  }
  if (values.ok()) {
    values_ = std::make_shared<const NodeValues>(*std::move(values));
    read_at_ = clock_.elapsed();
  }
  tried_ = true;
  on_end_();
}

std::shared_ptr<const NodeValues> MetricReader::values() const {
  return values_ != nullptr && !values_->empty() && clock_.elapsed() - read_at_ < config_.stale_after
             ? values_
             : nullptr;
}

absl::StatusOr<NodeValues> MetricReader::from_prometheus(const kube::Response& response,
                                                         const PrometheusSource& source) const {
  const kube::Json reply = kube::Json::parse(response.body).value_or(nullptr);
  if (reply["data"]["resultType"].as_string() != "vector")
    return absl::DataLossError("the reply is no instant vector");
  const kube::Json::Array& series = reply["data"]["result"].items();
  NodeValues values;
  bool any_named = false;
  for (const kube::Json& one : series) {
    const std::string& node = one["metric"][source.node_label].as_string();
    const kube::Json::Array& sample = one["value"].items();
    any_named = any_named || !node.empty();
    if (double value = 0; sample.size() == 2 && absl::SimpleAtod(sample[1].as_string(), &value))
      enter_value(values, node, value);
  }
  if (!series.empty() && !any_named)
    return absl::NotFoundError(
        absl::StrCat("no series has the label ", in_quotes(source.node_label), "; set nodeLabel"));
  return values;
}

absl::StatusOr<NodeValues> MetricReader::from_metrics_api(const kube::Response& response) const {
  const absl::StatusOr<MetricValues> list = kube::decode<MetricValues>(response);
  if (!list.ok()) return list.status();
  NodeValues values;
  for (const auto& [node, timestamp, written] : list->items) {
    const std::optional<Quantity> value = Quantity::parse(written.text);
    if (value && (!timestamp || clock_.now() - *timestamp < config_.stale_after))
      enter_value(values, node.name, static_cast<double>(value->nanos()) / Quantity::kNanosPerUnit);
  }
  return values;
}

}  // namespace muster
