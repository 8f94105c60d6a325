// The writes to claims, against a model of the server that loses, delays and refuses them.
#include "scheduler/binder/claim_step.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "scheduler/binder/claim_patches.h"
#include "test/support/fake_transport.h"
#include "test/support/manual_clock.h"

namespace muster::binder {
namespace {

using kube::Json;
using Call = test::FakeTransport::Call;

void merge(Json& target, const Json& patch) {
  if (patch.members().empty()) target = patch;
  for (const auto& [key, value] : patch.members()) merge(target[key], value);
}

struct Server {
  Server() {
    transport.server = [this](Call& call) {
      if (!(call.request.method == "PATCH" && intercept && intercept(call))) answer(call);
    };
  }

  void answer(Call& call) {
    const auto [status, body] = carry_out(call.request);
    call.reply(status, body);
  }

  std::pair<int, std::string> carry_out(const kube::Request& request) {
    std::string path = request.path;
    if (path.ends_with("/status")) path.resize(path.rfind('/'));
    const auto found = objects.find(path.substr(path.rfind('/') + 1));
    if (found == objects.end()) return {404, R"({"kind":"Status","reason":"NotFound","message":"gone"})"};
    Json& object = found->second;
    if (request.method == "PATCH") {
      const Json patch = Json::parse(request.body).value();
      if (patch["metadata"]["resourceVersion"] != object["metadata"]["resourceVersion"])
        return {409, "stale"};
      merge(object, patch);
      object["metadata"]["resourceVersion"] = std::to_string(++version);
    }
    return {200, object.dump()};
  }

  // Creates the pod and the claim if they are new. Each name is also the UID.
  Placement placement(const std::string& pod, const std::string& claim, const std::string& device) {
    for (const std::string& name : {pod, claim}) {
      if (!objects.contains(name))
        objects[name]["metadata"] = Json::Object{{"uid", name}, {"resourceVersion", "0"}};
    }
    const Allocation allocation{.devices = {{Name("r"), {Name("driver"), Name("pool"), Name(device)}}}};
    return {{Name("ml"), pod, pod},
            Name("n"),
            {.devices = {
                 {{Name("ml"), Name(claim), Name(claim)}, std::make_shared<Allocation>(allocation), true}}}};
  }

  // `ok`, or the failure as `UID: MESSAGE`.
  std::string run(const std::vector<Placement>& placements) {
    std::string result = "unfinished";
    const auto step = allocate_claims(desk, placements, [&](const auto& failure) {
      result = failure ? failure->uid + ": " + failure->message : "ok";
    });
    clock.advance(absl::Minutes(1));
    return result;
  }

  // Its devices, its consumers and whether it has the finalizer.
  std::string state(const std::string& name) const {
    const Json& claim = objects.at(name);
    std::string text;
    for (const AllocatedDevice& device : claims::devices_of(claim)) text += device.id.device.str() + " ";
    for (const Json& consumer : claims::consumers(claim)) text += consumer["name"].as_string() + " ";
    return text + (claims::is_protected(claim) ? "protected" : "bare");
  }

  void release(const std::string& pod, const std::string& claim, const std::string& seen = "0") {
    releaser.release({{Name("ml"), Name(claim), Name(claim)}, seen, pod, pod});
    clock.settle();
  }

  test::ManualClock clock;
  test::FakeTransport transport{clock};
  ClaimDesk desk{transport, clock};
  ClaimReleaser releaser{desk};
  std::map<std::string, Json> objects;
  int version = 0;
  std::function<bool(Call&)> intercept;  // Gets each PATCH, and returns whether it has dealt with it.
};

TEST_CASE_METHOD(Server, "a Start's claims are protected, allocated and reserved, a shared one once") {
  CHECK(run({placement("p1", "c1", "d1"), placement("p2", "c1", "d1"), placement("p3", "c2", "d2")}) == "ok");
  CHECK(state("c1") == "d1 p1 p2 protected");
  CHECK(state("c2") == "d2 p3 protected");
  CHECK(transport.count("PATCH") == 4);
}

TEST_CASE_METHOD(Server, "Starts that share a claim take turns") {
  std::vector<std::unique_ptr<Preparation>> steps;
  steps.reserve(20);
  int succeeded = 0;
  for (int i = 0; i < 20; ++i) {
    steps.push_back(allocate_claims(desk, std::vector{placement("p" + std::to_string(i), "c", "d")},
                                    [&](const auto& failure) { succeeded += failure ? 0 : 1; }));
  }
  clock.settle();
  CHECK(succeeded == 20);
  CHECK(transport.count("PATCH") == 21);
}

TEST_CASE_METHOD(Server, "a failure takes back the other writes, even one whose reply was lost") {
  const bool lands_at_once = GENERATE(false, true);
  std::optional<kube::Request> lost;
  intercept = [&](Call& call) {
    if (call.request.path.ends_with("c2/status")) {
      call.reply(422, "denied");
    } else if (call.request.path.ends_with("c1/status") && !lost) {
      lost = call.request;
      if (lands_at_once) carry_out(*lost);
      call.lose_reply();
    }
    return !call.is_open();
  };
  CHECK(run({placement("p1", "c1", "d1"), placement("p2", "c2", "d2")})
            .starts_with("p2: resourceclaim \"c2\""));
  CHECK(carry_out(lost.value()).first == 409);
  CHECK(state("c1") == "bare");
  CHECK(state("c2") == "bare");
}

TEST_CASE_METHOD(Server, "writes outlast outages and lost replies, but not endless errors") {
  const int errors = GENERATE(3, 1000);
  int seen = 0;
  intercept = [&](Call& call) {
    if (!call.request.path.ends_with("/status") || ++seen > errors) return false;
    seen % 2 == 0 ? call.refuse_connection() : call.reply(500, "broken");
    return true;
  };
  CHECK(run({placement("p", "c", "d")}).starts_with(errors == 3 ? "ok" : "p: "));
  CHECK(state("c") == (errors == 3 ? "d p protected" : "bare"));
}

TEST_CASE_METHOD(Server, "a claim that is not as planned is left alone") {
  REQUIRE(run({placement("p1", "c1", "d1")}) == "ok");
  CHECK(run({placement("p2", "c1", "d2")}).ends_with("it was allocated other devices"));
  CHECK(state("c1") == "d1 p1 protected");

  Placement stale = placement("p3", "c3", "d3");
  stale.reservation.devices[0].fresh = false;
  CHECK(run({stale}).ends_with("it has lost its allocation"));
  objects["c3"]["metadata"]["uid"] = "namesake";
  CHECK(run({stale}).ends_with("it was deleted"));
}

TEST_CASE_METHOD(Server, "a device is not written twice, though the cycle has not seen the first write") {
  REQUIRE(run({placement("p1", "c1", "d")}) == "ok");
  CHECK(run({placement("p2", "c2", "d")}).ends_with("another claim has device driver/pool/d"));
  CHECK(run({placement("p3", "c3", "d")}).ends_with("another claim has device driver/pool/d"));
  release("p1", "c1");
  CHECK(run({placement("p2", "c2", "d")}) == "ok");
}

TEST_CASE_METHOD(Server, "a release spares bound pods and the allocation that they use") {
  REQUIRE(run({placement("p1", "c", "d"), placement("p2", "c", "d")}) == "ok");
  objects["p2"]["spec"]["nodeName"] = "n";
  release("p1", "c");
  release("p2", "c");
  CHECK(state("c") == "d p2 protected");
  objects.erase("p2");
  release("p2", "c");
  CHECK(state("c") == "bare");
}

TEST_CASE_METHOD(Server, "an allocation reserved for nobody is cleared only as the cycle saw it") {
  REQUIRE(run({placement("p", "c", "d")}) == "ok");
  objects["c"]["status"]["reservedFor"] = nullptr;
  release("p", "c", "older");
  CHECK(state("c") == "d protected");
  release("p", "c", std::to_string(version));
  CHECK(state("c") == "bare");
}

TEST_CASE_METHOD(Server, "a release that is on its way cannot land once the pod has been placed again") {
  const Placement again = placement("p", "c", "d");
  REQUIRE(run({again}) == "ok");
  std::optional<kube::Request> delayed;
  intercept = [&](Call& call) { return !std::exchange(delayed, delayed.value_or(call.request)); };
  release("p", "c");
  releaser.cancel(again.pod);
  CHECK(run({again}) == "ok");
  CHECK(carry_out(delayed.value()).first == 409);
  CHECK(state("c") == "d p protected");
}

}  // namespace
}  // namespace muster::binder
