#include "scheduler/kube/reflector.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "scheduler/kube/json.h"
#include "test/kube/fixtures.h"
#include "test/support/fake_transport.h"
#include "test/support/manual_clock.h"

namespace muster::kube {
namespace {

using Call = test::FakeTransport::Call;
using Heard = std::vector<std::string>;

struct Widget {
  ObjectMeta metadata;

  void fields(auto& f) { f("metadata", 1, metadata); }
};

// A widget whose name starts with "bad" does not decode.
Json widget(const std::string& name, const std::string& version = "1") {
  Json metadata = Json::Object{{"name", name}, {"resourceVersion", version}};
  if (name.starts_with("bad")) metadata["generation"] = "many";
  return Json::Object{{"metadata", metadata}};
}

std::string page(const std::vector<std::string>& names, const std::string& version = "10",
                 const std::string& next = "") {
  Json list = Json::Object{{"metadata", Json::Object{{"resourceVersion", version}, {"continue", next}}}};
  for (const std::string& name : names) list["items"].push_back(widget(name));
  return list.dump();
}

std::string event(const char* type, const Json& object) {
  return Json(Json::Object{{"type", type}, {"object", object}}).dump() + "\n";
}

struct Reflecting {
  void start(bool optional = false) {
    reflector.emplace(
        transport, clock, Collection{"/apis/example.com/v1/widgets", "a!=b", optional},
        TypedReflector<Widget, std::string>::Callbacks{
            .convert = [](const Widget& wire) { return wire.metadata.name; },
            .replace = [this](const Heard& names) { hear("replace " + absl::StrJoin(names, ",")); },
            .upsert = [this](const std::string& name) { hear("upsert " + name); },
            .remove = [this](const ObjectMeta& metadata) { hear("remove " + metadata.name); },
            .unavailable = [this] { hear("unavailable"); }});
  }

  void start_watching(bool optional = false) {
    start(optional);
    list().reply(200, page({"a"}));
    heard.clear();
  }

  void hear(const std::string& what) {
    heard.push_back(what);
    if (what == destroy_on) reflector.reset();
  }

  // The next request, which must be the only one and come within the longest pause.
  Call& next(std::string_view path_part) {
    for (int i = 0; i < 200 && transport.open_calls().empty(); ++i) clock.advance(absl::Milliseconds(10));
    REQUIRE(transport.open_calls().size() == 1);
    return transport.open("GET", path_part);
  }
  Call& list() { return next("/widgets?limit=500&fieldSelector=a%21%3Db"); }
  Call& check() { return next("/widgets?limit=1&"); }
  Call& watch(const std::string& version = "10") {
    return next("/widgets?watch=1&allowWatchBookmarks=true&resourceVersion=" + version + "&timeoutSeconds=");
  }

  test::CapturedLog log;
  test::ManualClock clock;
  test::FakeTransport transport{clock};
  Heard heard;
  std::string destroy_on;
  std::optional<TypedReflector<Widget, std::string>> reflector;
};

TEST_CASE_METHOD(Reflecting, "a paged list arrives as one batch, and the watch goes on from its version") {
  start();
  list().reply(200, page({"a", "b"}, "10", "to/ken"));
  CHECK(heard.empty());
  next("limit=500&continue=to%2Fken&").reply(200, page({"c"}));

  const std::string events = event("ADDED", widget("d", "11")) + event("MODIFIED", widget("a", "12")) +
                             event("DELETED", widget("b", "13")) + event("BOOKMARK", widget("", "20"));
  const size_t cut = GENERATE(1, 7, 1000);
  for (size_t at = 0; at < events.size(); at += cut) watch().write(events.substr(at, cut));
  CHECK(heard == Heard{"replace a,b,c", "upsert d", "upsert a", "remove b"});

  watch().write(R"({"type": "ADDED", "obj)");
  watch().lose_reply();
  check().reply(200, page({"a"}, "25"));
  watch("20").write(event("ADDED", widget("e", "21")));
  CHECK(heard.back() == "upsert e");
}

TEST_CASE_METHOD(Reflecting, "a list whose token expires starts over, without its earlier pages") {
  start();
  list().reply(200, page({"stale"}, "10", "token"));
  next("continue=token").reply(410, page({}, "", "inconsistent"));
  list().reply(200, page({"fresh"}));
  CHECK(heard == Heard{"replace fresh"});
}

TEST_CASE_METHOD(Reflecting, "overload is waited out, and costs no new list") {
  const Response overloaded{.status = 429, .body = "Too many requests", .retry_after = absl::Seconds(8)};
  const auto refuse = [&](Call& call) {
    call.finish(overloaded);
    clock.advance(absl::Milliseconds(7990));
    CHECK(transport.open_calls().empty());
  };
  start();
  list().reply(200, page({"a"}, "10", "token"));
  refuse(next("continue=token"));
  next("continue=token").reply(200, page({"b"}));
  refuse(watch());
  check().reply(200, page({}));
  CHECK(watch().is_open());
  CHECK(heard == Heard{"replace a,b"});
}

TEST_CASE("whatever makes the watch's place doubtful leads to a fresh list") {
  const struct {
    const char* name;
    std::function<void(Reflecting&)> happen;
  } rows[] = {
      {"410 as an event",
       [](Reflecting& r) {
         r.watch().write(event("ERROR", Json::Object{{"code", 410}}) + event("ADDED", widget("x")));
       }},
      {"410 as a status", [](Reflecting& r) { r.watch().reply(410); }},
      {"not JSON", [](Reflecting& r) { r.watch().write("<html>\n"); }},
      {"not an event", [](Reflecting& r) { r.watch().write("{}\n"); }},
      {"an endless event", [](Reflecting& r) { r.watch().write(std::string(65 << 20, 'x')); }},
      {"an outage",
       [](Reflecting& r) {
         r.watch().lose_reply();
         r.check().refuse_connection();
       }},
      {"a server gone back in time",
       [](Reflecting& r) {
         r.watch().reply(200);
         r.check().reply(200, page({}, "9"));
       }},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    Reflecting r;
    r.start_watching();
    row.happen(r);
    r.list().reply(200, page({"b"}, "5"));
    CHECK(r.heard == Heard{"replace b"});
    CHECK(r.watch("5").is_open());
  }
}

TEST_CASE_METHOD(Reflecting, "a silent watch is given up shortly after the server should have ended it") {
  start_watching();
  const Call& silent = watch();
  const std::string& path = silent.request.path;
  const int seconds = std::stoi(path.substr(path.find("timeoutSeconds=") + 15));
  clock.advance(absl::Seconds(seconds + 1));
  CHECK(silent.is_open());
  clock.advance(absl::Seconds(5));
  check().reply(200, page({}));
  CHECK(watch().sent_at > silent.sent_at);
}

TEST_CASE_METHOD(Reflecting,
                 "a kind once read keeps its state through any error, and notices the end of it") {
  start_watching(/*optional=*/true);
  const int status = GENERATE(200, 401, 403, 404, 500);
  transport.server = [&](Call& call) { call.reply(status, "{}"); };
  clock.advance(absl::Minutes(10));
  CHECK(heard.empty());
  CHECK(transport.count() < 600);
  CHECK(log.lines_with("Cannot read widgets.example.com") == 1);

  transport.server = nullptr;
  list().reply(200, page({"b"}));
  CHECK(heard == Heard{"replace b"});
}

TEST_CASE_METHOD(Reflecting, "a watch that always fails or ends at once is not retried in a tight loop") {
  const int status = GENERATE(200, 403);
  transport.server = [&](Call& call) {
    call.request.path.contains("watch=1") ? call.reply(status) : call.reply(200, page({}));
  };
  start();
  clock.advance(absl::Minutes(1));
  CHECK(transport.count("GET", "watch=1") < 60);
}

TEST_CASE_METHOD(Reflecting, "an optional kind is done without, with one log line, until it appears") {
  const int status = GENERATE(403, 404);
  const int readiness = GENERATE(200, 403);
  transport.server = [&](Call& call) { call.reply(call.request.path == "/readyz" ? readiness : status); };
  start(/*optional=*/true);
  clock.advance(absl::Seconds(readiness == 200 ? 0 : 5));
  CHECK(heard == Heard{"unavailable"});
  clock.advance(absl::Minutes(10));
  CHECK(log.lines_with("widgets.example.com") == 1);
  CHECK(log.lines_with(status == 403 ? "permission to list and watch widgets.example.com" : "no such API") ==
        1);

  transport.server = nullptr;
  list().reply(200, page({"a"}));
  CHECK(heard == Heard{"unavailable", "replace a"});
}

TEST_CASE_METHOD(Reflecting, "a starting server's 403 does not switch an optional kind off") {
  start(/*optional=*/true);
  list().reply(403);
  next("/readyz").reply(500);
  list().reply(403);
  next("/readyz").reply(200);
  list().reply(200, page({"a"}));
  CHECK(heard == Heard{"replace a"});
}

TEST_CASE_METHOD(Reflecting, "a required kind is never done without") {
  transport.server = [](Call& call) { call.reply(403); };
  start();
  clock.advance(absl::Minutes(1));
  CHECK(heard.empty());
  CHECK(log.lines_with("permission to list and watch widgets.example.com") == 1);
}

TEST_CASE_METHOD(Reflecting, "an object that does not decode hurts only itself") {
  start();
  list().reply(200, page({"a", "bad1", "b"}));
  watch().write(event("MODIFIED", widget("bad2", "11")) + event("ADDED", widget("c", "12")));
  CHECK(heard == Heard{"replace a,b", "remove bad2", "upsert c"});
  CHECK(log.lines_with("bad1: .metadata.generation: expected") == 1);
}

TEST_CASE_METHOD(Reflecting, "a listener may destroy its reflector") {
  destroy_on = GENERATE("replace a", "upsert b");
  start();
  list().reply(200, page({"a"}));
  if (reflector) watch().write(event("ADDED", widget("b")) + event("ADDED", widget("c")));
  clock.advance(absl::Seconds(10));
  CHECK(heard.back() == destroy_on);
  CHECK(transport.open_calls().empty());
}

}  // namespace
}  // namespace muster::kube
