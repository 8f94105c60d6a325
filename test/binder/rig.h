// A Binder on a fake transport and a manual clock. Pod `p` has the UID `uid-p` and goes to node `n`.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>

#include "scheduler/binder/binder.h"
#include "scheduler/kube/json.h"
#include "test/support/fake_transport.h"
#include "test/support/manual_clock.h"

namespace muster::test {

using kube::Json;
using Call = FakeTransport::Call;
using Kind = Outcome::Kind;
using Names = std::vector<std::string>;

inline PodRef ref(const std::string& pod) { return {Name("ml"), pod, "uid-" + pod}; }

inline Start start(const Names& pods, bool repair = false) {
  Start result{.repair = repair};
  for (const std::string& pod : pods) result.placements.push_back({ref(pod), Name("n")});
  return result;
}

inline std::string status_body(const std::string& message, const std::string& reason = "") {
  return Json(Json::Object{{"kind", "Status"}, {"message", message}, {"reason", reason}}).dump();
}

inline std::string pod_body(const std::string& pod, const std::string& node = "",
                            const std::string& version = "1") {
  Json body;
  body["metadata"] = Json::Object{{"uid", ref(pod).uid}, {"resourceVersion", version}};
  body["spec"]["nodeName"] = node;
  return body.dump();
}

inline const std::string kNotFound = status_body("no such pod", "NotFound");
inline const std::string kNoGrant = status_body(R"(x is forbidden: User "muster" cannot create resource)");

inline Json body_of(const Call& call) { return Json::parse(call.request.body).value(); }

struct Rig {
  explicit Rig(int max_in_flight = 4) {
    binder.emplace(
        transport, clock, BinderOptions{.identity = "host_1", .max_in_flight = max_in_flight},
        [this](const Outcome& outcome) { CHECK(outcomes.emplace(outcome.pod.name, outcome).second); });
  }

  void submit(Plan plan) {
    binder->submit(std::move(plan));
    clock.settle();
  }
  void reply(Call& call, int status, std::string body = "") {
    call.reply(status, std::move(body));
    clock.settle();
  }
  Call& binding(const std::string& pod) { return transport.open("POST", "/pods/" + pod + "/binding"); }
  std::optional<Kind> kind(const std::string& pod) const {
    return outcomes.contains(pod) ? std::optional(outcomes.at(pod).kind) : std::nullopt;
  }
  // The pods whose Binding is in flight, oldest first. A dry run ends in `?`.
  Names in_flight() {
    Names pods;
    for (const Call* call : transport.open_calls("POST", "/binding")) {
      const Json body = body_of(*call);
      pods.push_back(body["metadata"]["name"].as_string() +
                     (call->request.path.contains("dryRun=All") ? "?" : ""));
    }
    return pods;
  }
  void accept(const Names& pods) {
    for (const std::string& pod : pods) reply(binding(pod), 201);
  }

  ManualClock clock;
  FakeTransport transport{clock};
  std::map<std::string, Outcome> outcomes;
  std::optional<Binder> binder;
};

}  // namespace muster::test
