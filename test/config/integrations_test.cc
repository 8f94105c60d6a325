// `telemetry` and `extenders`.

#include "test/config/fixtures.h"

namespace muster {
namespace {

TEST_CASE("an extender has kube-scheduler's defaults, and both documents' are called") {
  const Config config =
      parsed(scheduler("extenders: [{urlPrefix: 'http://b', preemptVerb: p, httpTimeout: 0s}]") +
             "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, extenders: "
             "[{urlPrefix: "
             "'https://a:1/x/', bindVerb: b, enableHTTPS: true, tlsConfig: {insecure: false, certData: YQ==, "
             "keyFile: /k}}]}");
  const std::vector<ExtenderConfig> all = extenders_of(config);
  REQUIRE(all.size() == 2);
  CHECK(all[0].peer ==
        PeerAddress{.url = "https://a:1/x", .insecure = true, .certificate = "a", .key_file = "/k"});
  CHECK(config.notices.at(0).contains("is not verified"));
  CHECK((all[0].spec().binds && !all[0].spec().advises && all[1].spec().advises));
  CHECK(all[1].timeout == absl::Seconds(5));
  CHECK_FALSE(parsed(scheduler("extenders: [{urlPrefix: 'https://a'}]")).extenders.at(0).peer.insecure);
}

TEST_CASE("mistakes in telemetry and extenders are refused with their field, and show no secret") {
  const std::string url = "urlPrefix: 'http://a'";
  const std::pair<std::string, const char*> rows[] = {
      {"extenders: [{}]", "spec.extenders[0].urlPrefix: "},
      {"extenders: [{urlPrefix: 'a:80'}]", "begins with http://"},
      {"extenders: [{urlPrefix: 'http://u:secret@a'}]", "no user"},
      {"extenders: [{" + url + ", filterverb: f}]", R"(did you mean "filterVerb")"},
      {"extenders: [{" + url + ", filterVerb: 'a b'}]", "the end of a URL"},
      {"extenders: [{" + url + ", prioritizeVerb: p}]", "weight: must be 1 or more"},
      {"extenders: [{" + url + ", bindVerb: b}, {" + url + ", bindVerb: b}]", "[1].bindVerb: only one"},
      {"extenders: [{" + url + ", managedResources: [{name: cpu}]}]", "an extended resource"},
      {"extenders: [{" + url + ", tlsConfig: {keyData: 'secret!'}}]", "keyData: must be base64"},
      {"extenders: [{" + url + ", tlsConfig: {certFile: c}}]", "go together"},
      {"extenders: [{" + url + ", tlsConfig: {insecure: true, caFile: c}}]", "CA unused"},
      {"telemetry: {avoid: [{metric: 'sum(a)', operator: Equals, target: 1}]}", "prometheus.queries"},
      {"telemetry: {avoid: [{metric: a, operator: greaterthan, target: 1}]}",
       R"(did you mean "GreaterThan")"},
      {"telemetry: {avoid: [{metric: a, operator: Equals}]}", "avoid[0].target: "},
      {"telemetry: {prefer: {metric: a, operator: Equals}}", "prefer.operator: "},
      {"telemetry: {label: [{metric: a, operator: Equals, target: 1, labels: {a.io/b: c}}]}", "no domain"},
      {"telemetry: {period: 1ms}", "100ms or more"},
      {"telemetry: {period: 5m}", "staleAfter: must be at least twice"},
      {"telemetry: {prometheus: {url: 'http://a', bearerTokenFile: t}}", "only to an https://"},
  };
  for (const auto& [spec, says] : rows) {
    const std::string error = error_in(scheduler(spec));
    CAPTURE(spec, error);
    CHECK((error.starts_with("f:4: ") && error.contains(says) && !error.contains("secret")));
  }
}

}  // namespace
}  // namespace muster
