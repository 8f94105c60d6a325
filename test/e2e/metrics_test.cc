// A real Prometheus scrapes muster, and evaluates the documented report, the alerts and the dashboard.

#include <format>

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <catch2/matchers/catch_matchers_floating_point.hpp>

#include "test/launcher/prometheus.h"
#include "test/paths/paths.h"
#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

std::string for_job_muster(const char* file) {
  return absl::StrReplaceAll(read_file(in_sources(file)), {{"MUSTER_JOB", "muster"},
                                                           {"$queue", ".*"},
                                                           {"$resource", kGpu},
                                                           {"$__rate_interval", "1m"},
                                                           {"$__range", "1h"}});
}

std::string monthly_report() {
  const std::vector<std::string> parts = absl::StrSplit(read_file(in_sources("docs/metrics.md")), "```");
  return parts.at(1).substr(std::string_view("promql\n").size());
}

TEST_CASE_METHOD(Scenario,
                 "Prometheus gives the monthly report, and finds what the alerts and the dashboard name") {
  configure(document("Queue", "vision", "quota: {nvidia.com/gpu: 2}, limit: {nvidia.com/gpu: 64}"));
  api.create(node({.name = "box", .gpus = 8, .labels = {{"nvidia.com/gpu.product", "h100"}}}));
  api.create(node({.name = "off", .gpus = 4, .extra = R"({"spec": {"unschedulable": true}})"}));
  const Scheduler& muster = start();
  Prometheus prometheus(
      std::format("[{{job_name: muster, scheme: https, honor_labels: true, bearer_token: '{}', "
                  "tls_config: {{insecure_skip_verify: true}}, static_configs: [{{targets: ['{}']}}]}}]",
                  cluster.token(), muster.url().substr(std::string_view("https://").size())),
      for_job_muster("deploy/chart/files/alerts.yaml"));
  await("a scrape", [&] { return !prometheus.query("muster_build_info{commit=~'.+'}").empty(); });
  api.create_all(gang(2, {.name = "train", .gpus = 4, .queue = "vision"}));
  expect({{.pods = "train", .bound = 2}});
  api.create(pod({.name = "next", .gpus = 4, .queue = "vision"}));

  const std::string row = "model=h100,namespace=default,queue=vision,source=";
  std::map<std::string, double> hours;
  await("a row of the report",
        [&] { return (hours = prometheus.query(monthly_report()))[row + "quota"] > 0; });
  CHECK(hours.size() == 2);
  CHECK_THAT(hours[row + "borrowed"] / hours[row + "quota"], Catch::Matchers::WithinRel(3, 0.001));

  const auto alerts = [&] { return prometheus.query("count by (alertname) (ALERTS)"); };
  const auto only = [&](const std::vector<std::string>& names) {
    const std::map<std::string, double> raised = alerts();
    return raised.size() == names.size() && std::ranges::all_of(names, [&](const std::string& name) {
             return raised.contains("alertname=" + name);
           });
  };
  await("an alert for the cordoned GPUs", [&] { return only({"MusterGpusStranded"}); });
  configure("kind: Nonsense");
  await("an alert for the config", [&] { return only({"MusterGpusStranded", "MusterConfigRefused"}); });
  CHECK(prometheus.query("sum(muster_config_errors_total)").at("") == 1);
  const Json rules = prometheus.get("/api/v1/rules");
  for (const Json& rule : rules["data"]["groups"].items().at(0)["rules"].items())
    CHECK(rule["health"].as_string() == "ok");

  const Json dashboard = parse_json(for_job_muster("deploy/chart/files/dashboard.json"));
  REQUIRE(dashboard["panels"].items().size() > 10);
  for (const Json& panel : dashboard["panels"].items()) {
    for (const Json& target : panel["targets"].items()) {
      const std::string& expression = target["expr"].as_string();
      // A series of errors begins with the first.
      await(expression,
            [&] { return !prometheus.query(expression).empty() || expression.contains("api_errors"); });
    }
  }
}

}  // namespace
}  // namespace muster::launcher
