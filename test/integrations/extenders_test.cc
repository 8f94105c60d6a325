// One extender, called by muster and by the real kube-scheduler.

#include <format>
#include <mutex>
#include <ranges>

#include <absl/strings/str_replace.h>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "scheduler/server/https_server.h"
#include "test/scenario/scenario.h"

namespace muster::launcher {
namespace {

// Rejects node `a`, and every node for a pod named `nowhere`. Likes `c` best, lets pods be evicted only from
// `b`, and binds. Its replies have keys in lower case, as older extenders' do.
class TestExtender {
 public:
  explicit TestExtender(ControlPlane& cluster) : cluster_(cluster) { REQUIRE(server_.start().ok()); }

  std::string entry(const std::string& more) const {
    return std::format(
        "{{urlPrefix: 'https://localhost:{}/x/', enableHTTPS: true, tlsConfig: {{caFile: '{}'}}, "
        "managedResources: [{{name: example.com/thing, ignoredByScheduler: true}}], {}}}",
        server_.port(), cluster_.authority().certificate().string(), more);
  }
  // Each as `VERB BODY`.
  std::vector<std::string> take_requests() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(requests_, {});
  }
  bool was_asked(std::string_view verb) {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(requests_,
                               [&](const std::string& request) { return request.starts_with(verb); });
  }
  // From now on it answers that verb with `body`. With `hang`, it keeps its answers until it is mended.
  void spoil(std::string verb, std::string body) {
    const std::scoped_lock lock(mutex_);
    spoilt_ = {std::move(verb), std::move(body)};
    for (const auto& answer : std::exchange(kept_, {})) answer();
  }
  void mend() { spoil("", ""); }

 private:
  void serve(const HttpsServer::Request& request, const HttpsServer::Reply& reply) {
    const std::scoped_lock lock(mutex_);
    const std::string verb = request.path.substr(std::string_view("/x/").size());
    requests_.push_back(verb + " " + request.body);
    if (verb != spoilt_.first)
      return reply(200, "application/json", answer(verb, parse_json(request.body)).dump());
    if (spoilt_.second != "hang") return reply(200, "application/json", spoilt_.second);
    kept_.emplace_back([this, verb, reply, body = request.body] {
      reply(200, "application/json", answer(verb, parse_json(body)).dump());
    });
  }

  Json answer(const std::string& verb, const Json& arguments) {
    if (verb == "bind") {
      Json binding;
      binding["metadata"] = Json::Object{{"name", arguments["PodName"]}, {"uid", arguments["PodUID"]}};
      binding["metadata"]["annotations"]["bound-by"] = "extender";
      binding["target"]["name"] = arguments["Node"];
      const auto sent = cluster_.api().send({.method = "POST",
                                             .path = pod_path(arguments["PodName"].as_string()) + "/binding",
                                             .body = binding.dump()});
      return Json::Object{{"error", sent.value().ok() ? "" : "refused"}};
    }
    Json result = Json::Object();
    if (verb == "preempt") {
      for (const Json& victim : arguments["NodeNameToVictims"]["b"]["Pods"].items())
        result["nodeNameToMetaVictims"]["b"]["pods"].push_back(
            Json::Object{{"uid", victim["metadata"]["uid"]}});
      if (const Json& victims = arguments["NodeNameToMetaVictims"]["b"]; !victims.is_null())
        result["nodeNameToMetaVictims"]["b"] = victims;
      return result;
    }
    const bool by_name = arguments["Nodes"].is_null();
    Json scores;
    for (const Json& item : (by_name ? arguments["NodeNames"] : arguments["Nodes"]["items"]).items()) {
      const std::string& name = (by_name ? item : item["metadata"]["name"]).as_string();
      scores.push_back(Json::Object{{"host", name}, {"score", name == "c" ? 10 : 1}});
      if (name == "a" || arguments["Pod"]["metadata"]["name"].as_string() == "nowhere") {
        result["failedNodes"][name] = "out of things";
      } else {
        (by_name ? result["nodenames"] : result["nodes"]["items"]).push_back(item);
      }
    }
    return verb == "filter" ? result : scores;
  }

  ControlPlane& cluster_;
  std::mutex mutex_;
  std::vector<std::string> requests_;
  std::pair<std::string, std::string> spoilt_;
  std::vector<std::function<void()>> kept_;
  const KeyPair keys_ = cluster_.authority().issue_for_server();
  HttpsServer server_{
      {.certificate_file = keys_.certificate, .key_file = keys_.key, .timeout = std::chrono::minutes(5)},
      std::bind_front(&TestExtender::serve, this)};
};

const std::string kAllVerbs =
    "filterVerb: filter, prioritizeVerb: prioritize, weight: 5, bindVerb: bind, preemptVerb: preempt";

struct ExtenderScenario : Scenario {
  ExtenderScenario() {
    add_priority_class("urgent", 100);
    for (const char* name : {"a", "b", "c"}) api.create(node({.name = name, .gpus = 2}));
    api.create(node({.name = "cordoned", .extra = R"({"spec": {"unschedulable": true}})"}));
  }

  static Json managed(const PodSketch& sketch, const std::string& priority_class = "") {
    Json object = pod(sketch);
    Json container = object["spec"]["containers"].items().at(0);
    container["resources"]["limits"]["example.com/thing"] = 1;
    object["spec"]["containers"] = Json::Array{container};
    if (!priority_class.empty()) object["spec"]["priorityClassName"] = priority_class;
    return object;
  }
  void use(const std::string& settings) {
    configure(document("SchedulerConfig", "muster", "extenders: [" + extender.entry(settings) + "]"));
  }
  void await_on(const std::string& name, const std::string& node_name) {
    await(name + " on " + node_name, [&] { return find_pods(api, name).nodes() == std::set{node_name}; });
  }

  TestExtender extender{cluster};
};

// Less what differs from run to run, and with nodes in order.
Json steady(const Json& value) {
  static const std::set<std::string> kVolatile = {"resourceVersion",    "creationTimestamp", "managedFields",
                                                  "conditions",         "nominatedNodeName", "startTime",
                                                  "observedGeneration", "timeAdded"};
  if (std::holds_alternative<Json::Array>(value.value())) {
    Json::Array items;
    for (const Json& item : value.items()) items.push_back(steady(item));
    std::ranges::sort(items, {}, &Json::dump);
    return items;
  }
  if (value.members().empty()) return value;
  Json::Object members;
  for (const auto& [key, member] : value.members()) {
    if (!kVolatile.contains(key)) members[key] = steady(member);
  }
  return members;
}

// The requests, with one of `preempt` for each node that was offered, and names in the place of UIDs.
std::set<std::string> requests_from(bool kube_scheduler, bool caches_nodes) {
  CAPTURE(kube_scheduler);
  ExtenderScenario test;
  Client& api = test.api;
  std::map<std::string, std::string> names;
  const auto create = [&](const Json& object) {
    const Json made = api.create(object);
    names[made["metadata"]["uid"].as_string()] = made["metadata"]["name"].as_string();
  };
  for (const Json& made : api.list("/api/v1/nodes")) names[made["metadata"]["uid"].as_string()] = "node";
  const auto config = test.folder.write(
      "both.yaml",
      std::format("---\n{{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, "
                  "clientConnection: {{kubeconfig: '{}'}}, leaderElection: {{leaderElect: false}}, "
                  "profiles: [{{schedulerName: muster}}], extenders: [{}]}}",
                  test.cluster.kubeconfig().string(),
                  test.extender.entry(std::format("{}, nodeCacheCapable: {}", kAllVerbs, caches_nodes))));
  const auto process =
      test.cluster.spawn("scheduler", {kube_scheduler ? tool("kube-scheduler") : muster_program().string(),
                                       "--config=" + config.string(), "--secure-port=0"});

  create(
      pod({.name = "unmanaged", .extra = R"({"spec": {"nodeSelector": {"kubernetes.io/hostname": "a"}}})"}));
  test.await_on("unmanaged", "a");
  create(ExtenderScenario::managed({.name = "liked"}));
  test.await_on("liked", "c");
  CHECK(api.get(pod_path("liked"))["metadata"]["annotations"]["bound-by"].as_string() == "extender");
  create(ExtenderScenario::managed({.name = "nowhere"}));
  test.await("a reason",
             [&] { return find_pods(api, "nowhere").all.at(0).message.contains("out of things"); });
  CHECK(find_pods(api, "nowhere").all.at(0).reason == "Unschedulable");
  api.remove_now(pod_path("nowhere"));

  for (const std::string name : {"b", "a", "c"})
    create(pod({.name = "low-" + name, .gpus = 2, .node = name}));
  test.await("the pods to run", [&] {
    return std::ranges::all_of(find_pods(api).all, [](const PodState& p) { return p.phase == "Running"; });
  });
  // Once this has a status, the scheduler has seen them run.
  create(pod({.name = "witness", .gpus = 9}));
  test.await("a status", [&] { return !find_pods(api, "witness").all.at(0).reason.empty(); });
  create(ExtenderScenario::managed({.name = "urgent", .gpus = 1}, "urgent"));
  test.await_on("urgent", "b");
  CHECK(find_pods(api, "low").nodes() == std::set<std::string>{"a", "c"});

  std::set<std::string> requests;
  for (const std::string& request : test.extender.take_requests()) {
    const std::string verb = request.substr(0, request.find(' '));
    Json body = steady(parse_json(absl::StrReplaceAll(request.substr(verb.size()), names)));
    if (verb != "preempt") {
      requests.insert(verb + " " + body.dump());
      continue;
    }
    Json& offers = body[caches_nodes ? "NodeNameToMetaVictims" : "NodeNameToVictims"];
    for (const Json all = offers; const auto& [name, victims] : all.members()) {
      offers = Json::Object{{name, victims}};
      requests.insert(verb + " " + body.dump());
    }
  }
  return requests;
}

TEST_CASE("an extender gets the same requests from muster as from kube-scheduler, and both obey it alike") {
  const bool caches_nodes = GENERATE(true, false);
  CAPTURE(caches_nodes);
  const std::set<std::string> theirs = requests_from(true, caches_nodes);
  const std::set<std::string> ours = requests_from(false, caches_nodes);
  std::map<std::string, int> verbs;
  for (const std::string& request : ours) {
    CAPTURE(request, theirs);
    CHECK(theirs.contains(request));
    ++verbs[request.substr(0, request.find(' '))];
  }
  CHECK(verbs.size() == 4);
  // muster stops offering nodes for preemption at the first that is allowed.
  for (const std::string& request : theirs) {
    CAPTURE(request);
    CHECK((ours.contains(request) || request.starts_with("preempt")));
  }
}

TEST_CASE_METHOD(ExtenderScenario,
                 "while an extender hangs, other pods are bound, and its answer is checked again") {
  const std::string verb = GENERATE("filter", "prioritize", "bind");
  CAPTURE(verb);
  use(kAllVerbs + ", nodeCacheCapable: true, httpTimeout: 5m");
  extender.spoil(verb, "hang");
  start();
  // More of them than the binder has slots.
  api.create_all({std::from_range, pods(40, {.name = "many"}) | std::views::transform([](const Json& made) {
                                     return managed({.name = made["metadata"]["name"].as_string()});
                                   })});
  api.create(managed({.name = "slow", .gpus = 2}));
  await("a call that hangs", [&] { return extender.was_asked(verb); });
  api.create_all(pods(50, {.name = "other"}));
  expect({{.pods = "other", .bound = 50}, {.pods = "many", .waiting = 40}, {.pods = "slow", .waiting = 1}});
  if (verb != "bind") api.create(pod({.name = "taker", .gpus = 1, .node = "c"}));
  expect({{.pods = "many", .waiting = 40}});
  extender.mend();
  expect({{.pods = "many", .bound = 40, .on = "c"},
          {.pods = "slow", .bound = 1, .on = verb == "bind" ? "c" : "b"}});
}

TEST_CASE_METHOD(ExtenderScenario,
                 "an extender that fails parks only its own pods, and none if it is ignorable") {
  const auto [verb, body, says] = GENERATE(table<std::string, std::string, std::string>(
      {{"filter", "<html>\xff", "filter failed: its reply is not JSON"},
       {"filter", R"({"NodeNames": 7})", "filter failed: its reply is not of the form"},
       {"filter", R"({"ERROR": "no\nlicence"})", "filter failed: no.nlicence"},
       {"filter", "hang", "filter failed: no reply from"},
       {"bind", R"({"Error": "busy"})", "did not bind the pod to node c: busy"},
       {"bind", "{}", "did not bind the pod to node c"}}));
  CAPTURE(verb, body);
  const std::string settings = kAllVerbs + (body == "hang" ? ", httpTimeout: 1s" : "");
  use(settings);
  extender.spoil(verb, body);
  start();
  api.create(managed({.name = "own"}));
  api.create(pod({.name = "other"}));
  expect({{.pods = "own", .waiting = 1, .reason = "InvalidRequest", .says = {says}},
          {.pods = "other", .bound = 1}});
  if (verb == "filter") {
    use("filterVerb: filter, ignorable: true, httpTimeout: 1s");
  } else {
    extender.mend();
  }
  expect({{.pods = "own", .bound = 1}});
}

TEST_CASE_METHOD(ExtenderScenario,
                 "a gang starts whole on the nodes that the extender accepts, and explain knows them") {
  use(kAllVerbs);
  const Scheduler& muster = start();
  for (int i = 0; i < 3; ++i)
    api.create(managed({.name = std::format("train-{}", i), .gpus = 2, .gang = "train", .min_members = 3}));
  expect({{.pods = "train",
           .waiting = 3,
           .says = {"2 of 3 members fit", "rejected by extender .* \\(out of things\\)"}}});
  CHECK_THAT(folder.run({muster_program(), "explain", "gang/train", "--url=" + muster.url(),
                         "--kubeconfig=" + cluster.kubeconfig().string()}),
             Catch::Matchers::ContainsSubstring("out of things") &&
                 Catch::Matchers::ContainsSubstring("1 more node"));
  api.create(node({.name = "d", .gpus = 2}));
  expect({{.pods = "train", .bound = 3, .node_count = 3}});
  CHECK_FALSE(find_pods(api, "train").nodes().contains("a"));
}

TEST_CASE_METHOD(ExtenderScenario, "a victim that the extender strikes from the list is not evicted") {
  for (const char* name : {"a", "b", "c"})
    api.create(pod({.name = std::format("low-{}", name), .gpus = 2, .node = name}));
  api.create(managed({.name = "urgent", .gpus = 1}, "urgent"));
  use(kAllVerbs);
  extender.spoil("preempt", R"({"NodeNameToMetaVictims": {"b": {"Pods": []}}})");
  start();
  await("an offer", [&] { return extender.was_asked("preempt"); });
  expect({{.pods = "urgent", .waiting = 1, .says = {"Insufficient"}}, {.pods = "low", .bound = 3}});
  extender.mend();
  expect({{.pods = "urgent", .bound = 1, .on = "b"}, {.pods = "low", .bound = 2}});
}

TEST_CASE_METHOD(
    ExtenderScenario,
    "nobody is evicted from a node that the filter rejects, or by a certificate that is not trusted") {
  api.create(pod({.name = "low-b", .gpus = 2, .node = "b"}));
  api.create(pod(
      {.name = "high-c", .gpus = 2, .node = "c", .extra = R"({"spec": {"priorityClassName": "urgent"}})"}));
  api.create(pod({.name = "low-a", .gpus = 2, .node = "a"}));
  api.create(managed({.name = "urgent", .gpus = 1}, "urgent"));
  configure(absl::StrReplaceAll(
      document("SchedulerConfig", "muster", "extenders: [" + extender.entry("filterVerb: filter") + "]"),
      {{"tlsConfig: {", "tlsConfig: {serverName: other.example.com, "}}));
  start();
  expect({{.pods = "urgent", .waiting = 1, .says = {"certificate is not trusted"}},
          {.pods = "low", .bound = 2}});
  use("filterVerb: filter");
  expect({{.pods = "urgent", .bound = 1, .on = "b"}, {.pods = "low", .bound = 1, .on = "a"}});
}

}  // namespace
}  // namespace muster::launcher
