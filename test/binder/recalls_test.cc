#include "scheduler/kube/fenced_transport.h"
#include "test/binder/rig.h"

namespace muster::test {
namespace {

Plan recall_of(const std::string& pod) { return {.recalls = {{ref(pod), "its room is gone"}}}; }

}  // namespace

TEST_CASE("a recall stops a gang whole if it has not begun, and else only that member") {
  Rig rig(1);
  rig.submit({{start({"a", "b", "c"}, /*repair=*/true), start({"x", "y"})}});
  rig.submit(recall_of("y"));
  CHECK(rig.kind("x") == Kind::kWithdrawn);
  CHECK(rig.outcomes.at("y").message == "its room is gone");

  rig.submit(recall_of("b"));
  rig.accept({"a", "c"});
  CHECK(rig.kind("b") == Kind::kWithdrawn);
  CHECK(rig.kind("c") == Kind::kBound);
  CHECK(rig.transport.count("POST", "/binding") == 2);
}

TEST_CASE("a recalled Binding that got no reply is not resent, and keeps its room while it can land") {
  Rig rig;
  rig.submit({{start({"p"})}});
  rig.binding("p").lose_reply();
  rig.submit(recall_of("p"));
  rig.transport.server = [](Call& call) { call.reply(200, pod_body("p")); };
  rig.clock.advance(absl::Seconds(10));
  CHECK(!rig.kind("p"));
  rig.clock.advance(absl::Seconds(5));
  CHECK(rig.kind("p") == Kind::kWithdrawn);
  CHECK(rig.transport.count("POST", "/binding") == 1);
}

TEST_CASE("a recall stops an eviction that was turned away, and one with no reply is known to be in doubt") {
  Rig rig;
  rig.submit({.preemptions = {{{{ref("urgent"), Name("n")}}, {{ref("victim")}}}}});
  rig.reply(rig.transport.open("PATCH"), 200);
  SECTION("turned away") {
    rig.reply(rig.transport.open("POST", "/eviction"), 429);
    rig.submit(recall_of("urgent"));
    rig.clock.advance(absl::Minutes(1));
    CHECK(rig.kind("victim") == Kind::kEvictionWithdrawn);
    CHECK(rig.transport.count("POST", "/eviction") == 1);
  }
  SECTION("no reply") {
    rig.clock.advance(absl::Minutes(10));
    CHECK(rig.kind("victim") == Kind::kEvictionRefused);
    CHECK(rig.outcomes.at("victim").may_land);
  }
}

TEST_CASE("a process that has lost its Lease can read, and cannot write") {
  ManualClock clock;
  FakeTransport inner(clock);
  kube::FencedTransport fenced(inner, clock, [] { return false; });
  bool never_sent = false;
  const kube::Handle read = fenced.send({.path = "/read"}, [](const auto&) {});
  const kube::Handle write = fenced.send({.method = "POST", .path = "/write"}, [&](const auto& result) {
    never_sent = kube::never_sent(result.status());
  });
  clock.settle();
  CHECK(inner.count("", "/read") == 1);
  CHECK(inner.count("", "/write") == 0);
  CHECK(never_sent);
}

}  // namespace muster::test
