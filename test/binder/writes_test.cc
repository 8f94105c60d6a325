#include "scheduler/binder/event_writer.h"
#include "test/binder/rig.h"

namespace muster::test {
namespace {

Wait no_room(const std::string& message) { return {Wait::Reason::kUnschedulable, message}; }
Wait too_few(const std::string& message) { return {Wait::Reason::kWaitingForMembers, message}; }

struct Writes : Rig {
  void report(const std::string& pod, const Wait& wait, const PodRevision& revision = {"1"}) {
    submit({.reports = {{ref(pod), revision, wait}}});
  }
  Call& patch() { return transport.open("PATCH"); }
  Json patched_condition() { return body_of(patch())["status"]["conditions"].items().at(0); }
  std::string patched_message() { return patched_condition()["message"].as_string(); }
  std::string patched_version() { return body_of(patch())["metadata"]["resourceVersion"].as_string(); }
  // Answers as the server would, with the patched pod.
  void apply(const std::string& pod, const std::string& version) {
    Call& call = transport.open("PATCH", "/" + pod + "/");
    Json body = body_of(call);
    body["metadata"] = Json::Object{{"uid", ref(pod).uid}, {"resourceVersion", version}};
    reply(call, 200, body.dump());
  }
  Call& event() { return transport.open("POST", "/events"); }
};

TEST_CASE_METHOD(Writes, "a Report becomes a fenced patch, then an Event") {
  report("p", no_room("full"));
  CHECK(patch().request.path == "/api/v1/namespaces/ml/pods/p/status");
  CHECK(patch().request.content_type == kube::kStrategicMergePatch);
  CHECK(body_of(patch()) == *Json::parse(R"({"metadata":{"resourceVersion":"1"},"status":{"conditions":[
      {"type":"PodScheduled","status":"False","reason":"Unschedulable","message":"full",
       "lastTransitionTime":"2026-01-01T00:00:00Z"}]}})"));
  CHECK(transport.count("POST") == 0);
  apply("p", "2");
  const Json body = body_of(event());
  CHECK(body["type"].as_string() == "Warning");
  CHECK(body["reason"].as_string() == "FailedScheduling");
  CHECK(body["note"].as_string() == "full");
  CHECK(body["regarding"]["uid"].as_string() == "uid-p");
  CHECK(body["reportingInstance"].as_string() == "host_1");
  CHECK(binder->stats().statuses_queued == 0);
}

TEST_CASE_METHOD(Writes, "a condition that is there is not written again, and keeps its time") {
  report("p", no_room("full"), {"1", no_room("full")});
  CHECK(transport.calls.empty());
  report("p", no_room("fuller"), {"1", no_room("full")});
  CHECK_FALSE(patched_condition().members().contains("lastTransitionTime"));
}

TEST_CASE_METHOD(Writes, "a Report that has not seen the last write is judged against it") {
  const PodRevision before{"1", no_room("old")};
  report("p", no_room("new"), before);
  SECTION("while it is in flight") {
    report("p", no_room("old"), before);
    apply("p", "2");
  }
  SECTION("after it") {
    apply("p", "2");
    report("p", no_room("new"), before);
    CHECK(transport.count("PATCH") == 1);
    report("p", no_room("old"), before);
  }
  CHECK(patched_message() == "old");
  CHECK(patched_version() == "2");
}

TEST_CASE("after a conflict, only the same pod is patched, and only if unbound") {
  const struct {
    int status;
    std::string body;
    bool patched;
  } rows[] = {
      {200, pod_body("p", "", "5"), true},
      {200, pod_body("p", "n", "5"), false},
      {200, pod_body("namesake", "", "5"), false},
      {404, kNotFound, false},
  };
  for (const auto& row : rows) {
    INFO(row.body);
    Writes rig;
    rig.report("p", no_room("full"));
    rig.reply(rig.patch(), 409);
    rig.reply(rig.transport.open("GET", "/pods/p"), row.status, row.body);
    CHECK(rig.binder->stats().statuses_queued == int{row.patched});
    if (row.patched) CHECK(rig.patched_version() == "5");
  }
}

TEST_CASE("a status is retried unless the server has rejected it") {
  for (const auto& [status, retried] :
       {std::pair{401, true}, {403, true}, {429, true}, {500, true}, {504, true}, {422, false}}) {
    INFO(status);
    Writes rig;
    rig.transport.server = [](Call& call) {
      if (call.request.method == "GET") call.reply(200, pod_body("p"));
    };
    rig.report("p", no_room("full"));
    rig.reply(rig.patch(), status, status == 403 ? kNoGrant : "");
    rig.clock.advance(absl::Seconds(1));
    CHECK(rig.transport.open_calls("PATCH").size() == size_t{retried});
  }
}

TEST_CASE_METHOD(Writes, "WaitingForMembers waits half a second for something better") {
  report("p", too_few("1 of 3"));
  clock.advance(absl::Milliseconds(400));
  report("p", too_few("2 of 3"));
  CHECK(transport.calls.empty());
  SECTION("nothing comes") {
    clock.advance(absl::Milliseconds(100));
    CHECK(patched_message() == "2 of 3");
  }
  SECTION("another reason") {
    report("p", no_room("full"));
    CHECK(patched_message() == "full");
  }
  SECTION("a placement") {
    submit({{start({"p"})}});
    clock.advance(absl::Minutes(1));
    CHECK(transport.count("PATCH") == 0);
    CHECK(binder->stats().statuses_queued == 0);
  }
}

TEST_CASE_METHOD(Writes, "writes take one connection beside binds and 16 alone, and Events go last") {
  submit({{start({"bound"})}});
  for (char pod = 'a'; pod <= 'r'; ++pod) report({pod}, no_room("first"));
  report("b", no_room("second"));
  CHECK(transport.open_calls("PATCH").size() == 1);
  apply("a", "2");
  CHECK(patched_message() == "second");
  accept({"bound"});
  CHECK(transport.open_calls("PATCH").size() == 16);
  apply("b", "2");
  CHECK(transport.count("POST", "/events") == 0);
  apply("c", "2");
  CHECK(transport.count("POST", "/events") == 1);

  submit({{start({"w"}), start({"x"}), start({"y"}), start({"z"})}});
  CHECK(in_flight().size() == 4);
}

TEST_CASE_METHOD(Writes, "Events yield to a burst of binds, but not for ever") {
  for (const char* pod : {"a", "b", "c", "d", "e", "f"}) submit({{start({pod})}});
  clock.advance(absl::Seconds(1));
  accept({"a"});
  CHECK(transport.count("POST", "/events") == 0);
  for (const char* pod : {"b", "c", "d", "e", "f"}) {
    submit({{start({std::string("after-") + pod})}});
    clock.advance(absl::Milliseconds(2100));
    accept({pod});
  }
  CHECK(in_flight().size() == 4);
  CHECK(transport.count("POST", "/events") == 1);
}

TEST_CASE_METHOD(Writes, "an Event is resent under its name") {
  submit({{start({"p"})}});
  accept({"p"});
  CHECK(transport.count("POST", "/events") == 0);
  clock.advance(absl::Milliseconds(250));
  const Json first = body_of(event());
  CHECK(first["reason"].as_string() == "Scheduled");
  event().lose_reply();
  clock.advance(absl::Seconds(1));
  CHECK(body_of(event()) == first);
  reply(event(), 409);
  CHECK(binder->stats().events_written == 1);
}

TEST_CASE_METHOD(Writes, "forbidden Events are dropped, and come back with the grant") {
  bool granted = false;
  transport.server = [&](Call& call) {
    call.reply(granted || call.request.path.contains("/binding") ? 201 : 403, kNoGrant);
  };
  submit({{start({"a"}), start({"b"})}});
  clock.advance(absl::Seconds(30));
  CHECK(binder->stats().events_dropped == 2);
  granted = true;
  submit({{start({"c"})}});
  clock.advance(absl::Seconds(1));
  CHECK(binder->stats().events_written == 1);
}

TEST_CASE("the queue of Events is bounded") {
  ManualClock clock;
  FakeTransport transport(clock);
  binder::EventWriter events(transport, clock, "muster", "host", [] {});
  for (size_t i = 0; i < binder::EventWriter::kMaxQueued + 3; ++i) events.failed_scheduling(ref("p"), "full");
  CHECK(events.dropped() == 3);
}

}  // namespace
namespace {

Plan preempting(const Names& victims) {
  Preemption preemption{.nominations = {{ref("urgent"), Name("n")}}};
  for (const std::string& victim : victims)
    preemption.evictions.push_back({.pod = ref(victim), .message = "why"});
  return {.preemptions = {preemption}};
}

}  // namespace

TEST_CASE("nobody is evicted before the nomination is written and every dry run has passed") {
  Rig rig;
  rig.submit(preempting({"a", "b"}));
  CHECK(rig.transport.open_calls("POST", "/eviction").empty());
  rig.reply(rig.transport.open("PATCH", "/urgent/status"), 200);
  rig.reply(rig.transport.open("POST", "/a/eviction?dryRun=All"), 201);
  Call& last = rig.transport.open("POST", "/b/eviction?dryRun=All");
  SECTION("all pass") {
    rig.reply(last, 201);
    CHECK(body_of(rig.transport.open("POST", "/a/eviction"))["deleteOptions"].dump() ==
          R"({"preconditions":{"uid":"uid-a"}})");
    rig.reply(rig.transport.open("POST", "/a/eviction"), 201);
    rig.reply(rig.transport.open("POST", "/b/eviction"), 404, kNotFound);
    CHECK(rig.kind("a") == Kind::kEvicted);
    CHECK(rig.kind("b") == Kind::kEvicted);
  }
  SECTION("a budget refuses one") {
    rig.reply(last, 429,
              R"({"kind":"Status","message":"no","details":{"causes":[{"reason":"DisruptionBudget"}]}})");
    CHECK(rig.kind("a") == Kind::kEvictionWithdrawn);
    CHECK(rig.kind("b") == Kind::kEvictionRefused);
  }
  SECTION("the gang finds room meanwhile") {
    rig.submit({.starts = {start({"urgent"})}});
    rig.reply(last, 201);
    CHECK(rig.kind("a") == Kind::kEvictionWithdrawn);
    CHECK(rig.kind("b") == Kind::kEvictionWithdrawn);
  }
  CHECK(rig.transport.open_calls("POST", "/eviction").empty());
}

}  // namespace muster::test
