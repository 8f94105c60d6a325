#include "test/scenario/scenario.h"

#include <algorithm>
#include <format>
#include <utility>

#include <absl/log/initialize.h>
#include <absl/strings/ascii.h>
#include <catch2/matchers/catch_matchers_string.hpp>

namespace muster::launcher {
namespace {

ControlPlane& shared_control_plane() {
  [[maybe_unused]] static const bool quiet = (absl::InitializeLog(), true);
  static ControlPlane cluster;
  return cluster;
}

void empty_out(Client& api) {
  for (const char* collection : {
           "/api/v1/namespaces/default/pods",
           "/api/v1/namespaces/default/events",
           "/api/v1/nodes",
           "/apis/node.k8s.io/v1/runtimeclasses",
           "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
           "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies",
       }) {
    api.remove_now(collection);
  }
  // The API server keeps a Lease of its own there.
  api.remove_now(
      "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases?labelSelector=!apiserver.kubernetes.io/"
      "identity");
}

// Empty if the expectation holds.
std::string fault_in(const Expectation& expected, PodStates pods) {
  std::erase_if(pods.all, [&](const PodState& pod) { return !pod.name.starts_with(expected.pods); });
  if (pods.all.empty()) return "some to exist";
  if (pods.bound() != expected.bound || pods.waiting() != expected.waiting) {
    return std::format("{} bound and {} waiting", expected.bound, expected.waiting);
  }
  if (expected.node_count && std::ssize(pods.nodes()) != *expected.node_count) {
    return std::format("them on {} nodes", *expected.node_count);
  }
  for (const PodState& pod : pods.all) {
    if (!pod.node.empty()) {
      if (!pod.node.starts_with(expected.on)) return std::format("them on {}*", expected.on);
      continue;
    }
    if (!expected.reason.empty() && pod.reason != expected.reason) return "the reason " + expected.reason;
    for (const std::string& pattern : expected.says) {
      if (!Catch::Matchers::Matches(".*" + pattern + ".*").match(pod.message))
        return "a message with " + pattern;
    }
  }
  return "";
}

}  // namespace

std::string document(std::string_view kind, std::string_view name, std::string_view spec) {
  return std::format("---\napiVersion: muster.scheduler/v1\nkind: {}\nmetadata: {{name: {}}}\nspec: {{{}}}\n",
                     kind, name, spec);
}

Scenario::Scenario() : cluster(shared_control_plane()), api(cluster.api()) { empty_out(api); }

void Scenario::configure(std::string_view yaml) { config_ = folder.write("muster.yaml", yaml); }

Scheduler& Scenario::start(SchedulerOptions options) {
  if (options.config.empty()) options.config = config_;
  return schedulers_.emplace_back(cluster, options);
}

void Scenario::kill_all() { schedulers_.clear(); }

void Scenario::expect(const std::vector<Expectation>& expectations, std::source_location caller) {
  std::string unmet;
  if (!eventually([&] { return (unmet = first_unmet(expectations)).empty(); })) fail(unmet, caller);

  // It fits nowhere, so it takes nobody's room, and muster sends statuses after binds.
  api.create(pod({.name = "sentinel", .cpu = "1M", .labels = {{"muster.scheduler/shard", sentinel_shard}}}));
  await(
      "the sentinel's status", [&] { return !find_pods(api, "sentinel").all.at(0).reason.empty(); }, caller);
  api.remove_now(pod_path("sentinel"));

  if (unmet = first_unmet(expectations); !unmet.empty()) fail(unmet + ", which held only briefly", caller);
  SUCCEED();
}

void Scenario::await(std::string_view what, const std::function<bool()>& condition,
                     std::source_location caller) {
  if (!eventually(condition)) fail(what, caller);
  SUCCEED();
}

void Scenario::set_phase(std::string_view pod_name, std::string_view phase) {
  api.patch(pod_path(pod_name) + "/status", Json::Object{{"status", Json::Object{{"phase", phase}}}});
}

void Scenario::add_priority_class(const std::string& name, int value) {
  const Json object = Json::Object{{"metadata", Json::Object{{"name", name}}}, {"value", value}};
  std::ignore = api.send(
      {.method = "POST", .path = "/apis/scheduling.k8s.io/v1/priorityclasses", .body = object.dump()});
  Json probe = pod({.name = "probe"});
  probe["spec"]["priorityClassName"] = name;
  await("the priority class to be admitted", [&] {
    const auto reply = api.send(
        {.method = "POST", .path = "/api/v1/namespaces/default/pods?dryRun=All", .body = probe.dump()});
    return reply.ok() && reply->ok();
  });
}

void Scenario::define_kind(const std::string& group, const std::string& version, const std::string& kind,
                           bool status_subresource) {
  const std::string plural = absl::AsciiStrToLower(kind) + "s";
  Json served = parse_json(R"({"served": true, "storage": true,
      "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}})");
  served["name"] = version;
  if (status_subresource) served["subresources"]["status"] = Json::Object{};
  const std::string name = std::format("{}.{}", plural, group);
  const Json definition =
      Json::Object{{"apiVersion", "apiextensions.k8s.io/v1"},
                   {"kind", "CustomResourceDefinition"},
                   {"metadata", Json::Object{{"name", name}}},
                   {"spec", Json::Object{{"group", group},
                                         {"scope", "Namespaced"},
                                         {"names", Json::Object{{"kind", kind}, {"plural", plural}}},
                                         {"versions", Json::Array{served}}}}};
  api.send_all(
      {{.method = "PATCH",
        .path = std::format(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}?fieldManager=test&force=true", name),
        .content_type = "application/apply-patch+yaml",
        .body = definition.dump()}});
  await(name + " to be served", [&] {
    const Json discovery =
        Json::parse(api.send({.path = std::format("/apis/{}/{}", group, version)}).value().body)
            .value_or(Json());
    const auto lists = [&](const std::string& resource) {
      return std::ranges::any_of(discovery["resources"].items(),
                                 [&](const Json& item) { return item["name"].as_string() == resource; });
    };
    return lists(plural) && lists(plural + "/status") == status_subresource;
  });
}

std::string Scenario::first_unmet(const std::vector<Expectation>& expectations) {
  const PodStates pods = find_pods(api);
  for (const Expectation& expected : expectations) {
    const std::string fault = fault_in(expected, pods);
    if (!fault.empty()) return std::format("of the pods {}*, {}", expected.pods, fault);
  }
  return "";
}

void Scenario::fail(std::string_view what, std::source_location caller) {
  std::string report = std::format("{}:{}: expected {}\n\n{}", caller.file_name(), caller.line(), what,
                                   find_pods(api).describe());
  for (Scheduler& scheduler : schedulers_) report += "\nmuster's log:\n" + scheduler.process().log_tail();
  FAIL(report);
  std::unreachable();
}

}  // namespace muster::launcher
