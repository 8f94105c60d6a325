// What a user's edits of running pods come to, on a real API server.

#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

TEST_CASE_METHOD(Scenario,
                 "a borrower that protects itself on its node is reclaimed, also by the next leader") {
  configure(document("Queue", "owner", "quota: {nvidia.com/gpu: 2}, namespaces: [default]") +
            document("Queue", "guest", "quota: {nvidia.com/gpu: 2}, namespaces: [default]"));
  api.create(node({.name = "n", .gpus = 4}));
  api.create(pod({.name = "service",
                  .gpus = 2,
                  .queue = "guest",
                  .labels = {{"muster.scheduler/preemptible", "false"}}}));
  start();
  expect({{.pods = "service", .bound = 1}});
  api.create(pod({.name = "borrower", .gpus = 2, .queue = "guest"}));
  expect({{.pods = "borrower", .bound = 1}});
  const auto terms_of = [&](const char* name) {
    return api.get(pod_path(name))["metadata"]["annotations"]["muster.scheduler/admitted-as"].as_string();
  };
  CHECK(terms_of("service") == "protected in guest");
  CHECK(terms_of("borrower") == "preemptible in guest");

  api.patch(pod_path("borrower"),
            parse_json(R"({"metadata": {"labels": {"muster.scheduler/preemptible": "false"}}})"));
  kill_all();
  start();
  api.create(pod({.name = "owner", .gpus = 2, .queue = "owner"}));
  expect({{.pods = "owner", .bound = 1}, {.pods = "service", .bound = 1}});
}

}  // namespace
}  // namespace muster::launcher
