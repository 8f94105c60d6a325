#include <random>
#include <set>

#include "test/binder/rig.h"

namespace muster::test {
namespace {

TEST_CASE_METHOD(Rig, "a Binding carries the UID, the reservation and a deadline") {
  Start lone = start({"p"});
  lone.placements[0].reservation.annotations = {{"muster.scheduler/gpu-devices", "0"}};
  submit({{lone}});
  CHECK(binding("p").request.path == "/api/v1/namespaces/ml/pods/p/binding?timeout=10s");
  CHECK(body_of(binding("p")) == *Json::parse(R"({"apiVersion":"v1","kind":"Binding",
      "metadata":{"name":"p","uid":"uid-p","annotations":{"muster.scheduler/gpu-devices":"0"}},
      "target":{"kind":"Node","name":"n"}})"));
  CHECK(binder->stats().in_flight == 1);
  CHECK(binder->stats().outstanding == 1);
  accept({"p"});
  CHECK(kind("p") == Kind::kBound);
  CHECK(binder->stats().bound == 1);
  CHECK(binder->stats().outstanding == 0);
}

TEST_CASE("a malformed annotation key stops the gang before anything is sent") {
  for (const std::string& key : Names{"", "a b", "a/b/c", "/a", "a..b/c", "a-", std::string(64, 'a')}) {
    INFO(key);
    Rig rig;
    Start gang = start({"a", "b"});
    gang.placements[1].reservation.annotations[key] = "x";
    rig.submit({{gang}});
    CHECK(rig.kind("a") == Kind::kWithdrawn);
    CHECK(rig.kind("b") == Kind::kRefused);
    CHECK(rig.transport.calls.empty());
  }
}

TEST_CASE("a definite refusal is final, and says why") {
  const struct {
    int status;
    const char* message;
  } rows[] = {
      {400, "bad request"},
      {422, "ValidatingAdmissionPolicy 'x' denied request"},
      {403, "unable to create new content in namespace ml because it is being terminated"},
      {429, "admission webhook 'x' denied the request"},
      {500, "Internal error occurred: failed calling webhook 'x'"},
  };
  for (const auto& row : rows) {
    INFO(row.message);
    Rig rig;
    rig.submit({{start({"p"})}});
    rig.reply(rig.binding("p"), row.status, status_body(row.message));
    REQUIRE(rig.kind("p") == Kind::kRefused);
    CHECK(rig.outcomes.at("p").message.contains(row.message));
    CHECK(rig.transport.calls.size() == 1);
  }
}

TEST_CASE("after a 409 or 404, the pod itself decides") {
  const struct {
    int status;
    std::string body;
    std::optional<Kind> kind;
  } rows[] = {
      {200, pod_body("p", "n"), Kind::kBound},
      {200, pod_body("p", "other"), Kind::kOvertaken},
      {200, pod_body("namesake", "n"), Kind::kOvertaken},
      {200, R"({"metadata":{"uid":"uid-p","deletionTimestamp":"2026-01-01T00:00:00Z"}})", Kind::kOvertaken},
      {404, kNotFound, Kind::kOvertaken},
      {200, pod_body("p"), Kind::kRefused},
      {404, "a proxy's page", std::nullopt},
      {200, "{}", std::nullopt},
  };
  for (const int status : {404, 409}) {
    for (const auto& row : rows) {
      INFO(status << " then " << row.body);
      Rig rig;
      rig.submit({{start({"p"})}});
      rig.reply(rig.binding("p"), status);
      rig.reply(rig.transport.open("GET", "/pods/p"), row.status, row.body);
      CHECK(rig.kind("p") == row.kind);
    }
  }
}

TEST_CASE("a failure that may pass is followed by the same Binding") {
  const absl::StatusOr<kube::Response> results[] = {absl::UnavailableError("refused"),
                                                    absl::UnknownError("reset"),
                                                    absl::DeadlineExceededError("late"),
                                                    kube::Response{.status = 401},
                                                    kube::Response{403, kube::kJson, kNoGrant},
                                                    kube::Response{.status = 429},
                                                    kube::Response{.status = 500},
                                                    kube::Response{.status = 503},
                                                    kube::Response{.status = 504}};
  for (const auto& result : results) {
    INFO(kube::describe(result));
    Rig rig;
    rig.submit({{start({"p"})}});
    rig.binding("p").finish(result);
    rig.clock.advance(absl::Seconds(1));
    CHECK(rig.outcomes.empty());
    CHECK(rig.binding("p").request.body == rig.transport.calls[0].request.body);
    rig.accept({"p"});
    CHECK(rig.kind("p") == Kind::kBound);
    CHECK(rig.binder->stats().retries == 1);
  }
}

TEST_CASE_METHOD(Rig, "Retry-After is honoured") {
  submit({{start({"p"})}});
  binding("p").finish(kube::Response{.status = 429, .retry_after = absl::Seconds(8)});
  clock.advance(absl::Milliseconds(7900));
  CHECK(in_flight().empty());
  clock.advance(absl::Milliseconds(200));
  CHECK(in_flight() == Names{"p"});
}

TEST_CASE_METHOD(Rig, "a missing grant is believed after a few seconds") {
  transport.server = [](Call& call) { call.reply(403, kNoGrant); };
  submit({{start({"p"})}});
  clock.advance(absl::Seconds(3));
  CHECK(outcomes.empty());
  clock.advance(absl::Seconds(5));
  CHECK(kind("p") == Kind::kRefused);
}

TEST_CASE_METHOD(Rig, "while the server is away, the first binds keep trying and the rest keep their turn") {
  transport.server = [](Call& call) { call.refuse_connection(); };
  submit({{start({"a"}), start({"b"}), start({"c"}), start({"d"}), start({"e"})}});
  clock.advance(absl::Minutes(10));
  CHECK(outcomes.empty());
  CHECK(transport.count("POST", "/pods/e/") == 0);
  transport.server = [](Call& call) { call.reply(201); };
  clock.advance(absl::Seconds(2));
  CHECK(binder->stats().bound == 5);
}

TEST_CASE_METHOD(Rig, "a pod is not called unbound while a lost Binding can still land") {
  std::string node;
  transport.server = [&](Call& call) {
    if (call.request.method == "GET") call.reply(200, pod_body("p", node));
  };
  submit({{start({"p"})}});
  binding("p").lose_reply();
  clock.advance(absl::Seconds(1));
  reply(binding("p"), 422);
  clock.advance(absl::Seconds(9));
  CHECK(outcomes.empty());

  SECTION("it lands") {
    node = "n";
    clock.advance(absl::Seconds(5));
    CHECK(kind("p") == Kind::kBound);
  }
  SECTION("it does not") {
    clock.advance(absl::Seconds(5));
    CHECK(kind("p") == Kind::kRefused);
  }
  SECTION("the server cannot say") {
    transport.server = [](Call& call) { call.reply(503); };
    clock.advance(absl::Minutes(10));
    CHECK(outcomes.empty());
  }
}

TEST_CASE("a bind that is never answered holds up no other, and is refused in the end") {
  Rig rig(1);
  rig.transport.server = [](Call& call) {
    if (call.request.method == "GET") call.reply(200, pod_body("stuck"));
    if (!call.request.path.contains("/stuck")) call.reply(201);
  };
  rig.submit({{start({"stuck"}), start({"a", "b"})}});
  rig.clock.advance(absl::Seconds(13));
  CHECK(rig.binder->stats().bound == 2);
  rig.clock.advance(absl::Seconds(80));
  CHECK_FALSE(rig.kind("stuck"));
  rig.clock.advance(absl::Seconds(10));
  CHECK(rig.kind("stuck") == Kind::kRefused);
  CHECK(rig.transport.count("POST", "/stuck/binding") == 3);
}

TEST_CASE("gangs go in order: repairs, then one that is half-bound, then the oldest") {
  Rig rig(2);
  rig.submit({{start({"a1", "a2"}), start({"b1", "b2", "b3"}), start({"c"})}});
  CHECK(rig.in_flight() == Names{"a1?", "a2?"});
  rig.accept({"a1", "b1", "b2", "b3"});
  CHECK(rig.in_flight() == Names{"a2?", "b1"});
  rig.accept({"a2"});
  CHECK(rig.in_flight() == Names{"b1", "b2"});
  rig.submit({{start({"r1", "r2"}, /*repair=*/true)}});
  rig.accept({"b1", "b2"});
  CHECK(rig.in_flight() == Names{"r1", "r2"});
  rig.accept({"r1", "r2"});
  CHECK(rig.in_flight() == Names{"b3", "a1"});
  rig.accept({"b3", "a1", "a2", "c"});
  CHECK(rig.binder->stats().bound == 8);
}

TEST_CASE("a failed dry run leaves the whole gang unbound") {
  Rig rig(2);
  rig.submit({{start({"passed", "bad", "asked", "unsent"})}});
  rig.accept({"passed"});
  SECTION("refused") {
    rig.reply(rig.binding("bad"), 422, status_body("policy"));
    CHECK(rig.kind("bad") == Kind::kRefused);
    CHECK(rig.outcomes.at("passed").message.contains("policy"));
  }
  SECTION("deleted") {
    rig.reply(rig.binding("bad"), 404);
    rig.reply(rig.transport.open("GET"), 404, kNotFound);
    CHECK(rig.kind("bad") == Kind::kOvertaken);
  }
  for (const char* pod : {"passed", "asked", "unsent"}) CHECK(rig.kind(pod) == Kind::kWithdrawn);
  CHECK(rig.outcomes.at("unsent").message.contains("member bad"));
  CHECK(rig.transport.count("POST") == rig.transport.count("POST", "dryRun"));
}

TEST_CASE("a refusal withdraws only the members that surely were not sent") {
  Rig rig(3);
  rig.submit({{start({"bad", "sent", "bounced", "unsent"}, /*repair=*/true)}});
  rig.binding("bounced").refuse_connection();
  rig.reply(rig.binding("bad"), 422);
  CHECK(rig.kind("bounced") == Kind::kWithdrawn);
  CHECK(rig.kind("unsent") == Kind::kWithdrawn);
  CHECK_FALSE(rig.kind("sent"));
  rig.accept({"sent"});
  CHECK(rig.kind("sent") == Kind::kBound);
}

TEST_CASE("a member that is deleted once binding has begun does not stop the rest") {
  Rig rig(1);
  rig.submit({{start({"deleted", "unsent"}, /*repair=*/true)}});
  rig.reply(rig.binding("deleted"), 404);
  rig.reply(rig.transport.open("GET"), 404, kNotFound);
  rig.accept({"unsent"});
  CHECK(rig.kind("deleted") == Kind::kOvertaken);
  CHECK(rig.kind("unsent") == Kind::kBound);
}

TEST_CASE("a long backlog skips the dry runs until something is refused") {
  Rig rig(2);
  Plan plan;
  for (int i = 0; i < 200; ++i)
    plan.starts.push_back(start({"a" + std::to_string(i), "b" + std::to_string(i)}));
  rig.submit(plan);
  CHECK(rig.in_flight() == Names{"a0", "b0"});
  rig.reply(rig.binding("a0"), 422);
  CHECK(rig.in_flight() == Names{"b0", "a1?"});
}

TEST_CASE("dry runs return only once a long backlog is gone") {
  Rig rig;
  rig.transport.server = [](Call& call) { call.reply(201); };
  Plan plan;
  for (int i = 0; i < 200; ++i)
    plan.starts.push_back(start({"a" + std::to_string(i), "b" + std::to_string(i)}));
  rig.submit(plan);
  CHECK(rig.outcomes.size() == 400);
  CHECK(rig.transport.count("POST", "dryRun") == 0);
  rig.submit({{start({"x", "y"})}});
  CHECK(rig.transport.count("POST", "dryRun") == 2);
}

TEST_CASE("draining finishes begun gangs and repairs, and drops the rest") {
  Rig rig(2);
  rig.submit({{start({"a1", "a2"}), start({"b1", "b2", "b3"}), start({"c"})}});
  rig.accept({"a1", "b1", "b2", "b3"});
  REQUIRE(rig.in_flight() == Names{"a2?", "b1"});
  rig.binder->submit({{start({"r"}, /*repair=*/true)}});
  rig.binder->drain([&] { rig.binder.reset(); });
  rig.submit({{start({"late"})}});
  rig.accept({"b1", "r", "b2"});
  CHECK(rig.binder.has_value());
  rig.accept({"b3"});
  CHECK_FALSE(rig.binder.has_value());
  CHECK(rig.outcomes.size() == 4);
  CHECK(rig.transport.open_calls().empty());
}

TEST_CASE_METHOD(Rig, "draining does not wait for a server that got nothing") {
  transport.server = [](Call& call) { call.refuse_connection(); };
  submit({{start({"p"})}});
  bool drained = false;
  binder->drain([&] { drained = true; });
  CHECK_FALSE(drained);
  clock.settle();
  CHECK(drained);
}

// Answers at random. A Binding that gets no answer may land at any time before its deadline.
struct FlakyServer {
  void operator()(Call& call) {
    const std::string& path = call.request.path;
    if (path.contains("/events")) return call.reply(201);
    std::string pod = path.substr(path.find("/pods/") + 6);
    pod = pod.substr(0, pod.find('/'));
    const auto fault = random() % 10;
    if (fault == 0) return call.refuse_connection();
    if (fault == 1) return call.reply(429);
    if (call.request.method == "GET") return call.reply(200, pod_body(pod, bound.contains(pod) ? "n" : ""));
    if (bound.contains(pod)) return call.reply(409);
    if (fault == 2) return call.reply(422);
    if (path.contains("dryRun")) return call.reply(fault == 3 ? 504 : 201);
    if (fault > 5) {
      bound.insert(pod);
      return call.reply(201);
    }
    if (random() % 2 == 0) {
      late.push_back(clock.after(absl::Seconds(random() % 10), [this, pod] { bound.insert(pod); }));
    }
    if (fault != 3) call.lose_reply();
  }

  ManualClock& clock;
  std::mt19937 random;
  std::set<std::string> bound;
  std::vector<kube::Handle> late;
};

TEST_CASE("under random faults, every placement gets one Outcome, and it is true") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    INFO("seed " << seed);
    Rig rig;
    FlakyServer server{rig.clock, std::mt19937(seed)};
    rig.transport.server = [&](Call& call) {
      REQUIRE(rig.binder->stats().in_flight <= 4);
      server(call);
    };
    size_t pods = 0;
    for (int gang = 0; gang < 20; ++gang) {
      Names members(1 + server.random() % 5);
      for (std::string& member : members) member = "p" + std::to_string(pods++);
      rig.submit({{start(members, server.random() % 4 == 0)}});
    }
    rig.clock.advance(absl::Minutes(30));
    CHECK(rig.outcomes.size() == pods);
    for (const auto& [pod, outcome] : rig.outcomes) {
      CHECK((outcome.kind == Kind::kBound) == server.bound.contains(pod));
    }
  }
}

}  // namespace
}  // namespace muster::test
