#include <map>

#include <catch2/catch_test_macros.hpp>

#include "scheduler/binder/binder.h"
#include "test/launcher/control_plane.h"
#include "test/launcher/objects.h"

namespace muster {
namespace {

using kube::Json;
using Kind = Outcome::Kind;

launcher::ControlPlane& cluster() {
  static launcher::ControlPlane shared({.kubelets = false});
  return shared;
}

// A Binder with only kube-scheduler's permissions.
struct OnRealServer {
  struct Created {
    PodRef ref;
    PodRevision revision;
  };

  Created create(const launcher::PodSketch& sketch) {
    const Json metadata = api.create(launcher::pod(sketch))["metadata"];
    return {{Name("default"), sketch.name, metadata["uid"].as_string()},
            {metadata["resourceVersion"].as_string()}};
  }
  Placement place(const launcher::PodSketch& sketch) { return {create(sketch).ref, Name("n")}; }

  bool run_until(const std::function<bool()>& condition) {
    return launcher::eventually([&] {
      const kube::Handle stop = loop.after(absl::Milliseconds(50), [&] { loop.stop(); });
      loop.run();
      return condition();
    });
  }
  void bind(const Start& start) {
    outcomes.clear();
    binder.submit({{start}});
    REQUIRE(run_until([&] { return outcomes.size() == start.placements.size(); }));
  }
  Kind kind(const std::string& pod) const { return outcomes.at(pod).kind; }
  Json event_about(const PodRef& pod) {
    Json::Array events;
    REQUIRE(run_until([&] {
      events = api.list("/api/v1/namespaces/default/events?fieldSelector=involvedObject.uid%3D" + pod.uid);
      return !events.empty();
    }));
    return events[0];
  }

  launcher::Client& api = cluster().api();
  kube::EventLoop loop;
  std::unique_ptr<kube::Transport> transport =
      launcher::connect(loop, cluster().settings(launcher::kKubeScheduler));
  std::map<std::string, Outcome> outcomes;
  Binder binder{
      *transport, loop, {}, [this](const Outcome& outcome) { outcomes[outcome.pod.name] = outcome; }};
};

TEST_CASE_METHOD(OnRealServer, "a real gang is bound, with its annotations and Events") {
  Start gang{.placements = {place({.name = "whole-0"}), place({.name = "whole-1"})}};
  gang.placements[0].reservation.annotations["muster.scheduler/gpu-devices"] = "3";
  bind(gang);
  CHECK(binder.stats().bound == 2);
  CHECK(launcher::find_pods(api, "whole-").bound() == 2);
  const Json pod = api.get(launcher::pod_path("whole-0"));
  CHECK(pod["metadata"]["annotations"]["muster.scheduler/gpu-devices"].as_string() == "3");
  CHECK(event_about(gang.placements[0].pod)["reason"].as_string() == "Scheduled");
}

TEST_CASE_METHOD(OnRealServer, "a member replaced by a namesake leaves a real gang unbound") {
  const Start gang{.placements = {place({.name = "torn-0"}), place({.name = "torn-1"})}};
  api.remove_now(launcher::pod_path("torn-1"));
  create({.name = "torn-1"});
  bind(gang);
  CHECK(kind("torn-0") == Kind::kWithdrawn);
  CHECK(kind("torn-1") == Kind::kOvertaken);
  CHECK(launcher::find_pods(api, "torn-").bound() == 0);
}

TEST_CASE_METHOD(OnRealServer, "the real server's conflicts are told apart") {
  const Placement deleted = place({.name = "deleted"});
  api.remove_now(launcher::pod_path("deleted"));
  const std::pair<Placement, Kind> rows[] = {
      {place({.name = "here", .node = "n"}), Kind::kBound},
      {place({.name = "elsewhere", .node = "other"}), Kind::kOvertaken},
      {deleted, Kind::kOvertaken},
      {place({.name = "gated", .extra = R"({"spec":{"schedulingGates":[{"name":"g"}]}})"}), Kind::kRefused},
  };
  for (const auto& [placement, expected] : rows) {
    INFO(placement.pod.name);
    bind({.placements = {placement}});
    CHECK(kind(placement.pod.name) == expected);
  }
}

TEST_CASE_METHOD(OnRealServer, "a real admission policy stops a gang while it is whole") {
  api.create(launcher::parse_json(R"({
      "apiVersion":"admissionregistration.k8s.io/v1","kind":"ValidatingAdmissionPolicy",
      "metadata":{"name":"veto"},
      "spec":{"matchConstraints":{"resourceRules":[
                {"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE"],"resources":["pods/binding"]}]},
              "validations":[{"expression":"object.metadata.name != 'vetoed-1'","reason":"Forbidden"}]}})"));
  api.create(launcher::parse_json(R"({
      "apiVersion":"admissionregistration.k8s.io/v1","kind":"ValidatingAdmissionPolicyBinding",
      "metadata":{"name":"veto"},"spec":{"policyName":"veto","validationActions":["Deny"]}})"));
  const Start gang{.placements = {place({.name = "vetoed-0"}), place({.name = "vetoed-1"})}};
  REQUIRE(launcher::eventually([&] {
    const auto reply = api.send({.method = "POST",
                                 .path = launcher::pod_path("vetoed-1") + "/binding?dryRun=All",
                                 .body = R"({"metadata":{"name":"vetoed-1"},"target":{"name":"n"}})"});
    return reply.ok() && reply->status == 403;
  }));
  bind(gang);
  CHECK(kind("vetoed-0") == Kind::kWithdrawn);
  CHECK(kind("vetoed-1") == Kind::kRefused);
  CHECK(outcomes.at("vetoed-1").message.contains("'veto'"));
  CHECK(binder.stats().retries == 0);
  CHECK(launcher::find_pods(api, "vetoed-").bound() == 0);
}

TEST_CASE_METHOD(OnRealServer, "a real status survives a stale version, a long name and a long message") {
  // Cut to make room for the Event's suffix, the name would end in a dash.
  const std::string name = std::string(235, 'a') + "-" + std::string(17, 'b');
  const Created pod = create({.name = name});
  api.patch(launcher::pod_path(name), launcher::parse_json(R"({"metadata":{"labels":{"a":"b"}}})"));
  std::string message;
  while (message.size() < 2000) message += "€";
  binder.submit({.reports = {{pod.ref, pod.revision, {Wait::Reason::kWaitingForQueue, message}}}});

  CHECK(event_about(pod.ref)["message"].as_string() == message.substr(0, 1023));
  const launcher::PodState state = launcher::find_pods(api, name).all.at(0);
  CHECK(state.reason == "WaitingForQueue");
  CHECK(state.message == message);
}

TEST_CASE_METHOD(OnRealServer, "a late Report does not mark a really bound pod as waiting") {
  const Created pod = create({.name = "late"});
  bind({.placements = {{pod.ref, Name("n")}}});
  binder.submit({.reports = {{pod.ref, pod.revision, {Wait::Reason::kUnschedulable, "full"}}}});
  REQUIRE(run_until([&] { return binder.stats().statuses_queued == 0; }));
  CHECK(binder.stats().statuses_written == 0);
  CHECK(launcher::find_pods(api, "late").all.at(0).reason.empty());
}

TEST_CASE("the real server's 403 for a missing grant is doubted before it is believed") {
  kube::EventLoop loop;
  const auto transport = launcher::connect(loop, cluster().settings(launcher::kNobody));
  Outcome outcome;
  Binder binder(*transport, loop, {}, [&](Outcome given) {
    outcome = std::move(given);
    loop.stop();
  });
  binder.submit({{Start{.placements = {{{Name("default"), "p", "u"}, Name("n")}}}}});
  const kube::Handle deadline = loop.after(absl::Minutes(1), [&] { loop.stop(); });
  loop.run();
  CHECK(outcome.kind == Kind::kRefused);
  CHECK(outcome.message.contains("pods/binding"));
  CHECK(binder.stats().retries > 0);
}

}  // namespace
}  // namespace muster
