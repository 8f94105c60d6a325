// What an explanation says beside its remedies, and to whom.

#include <catch2/matchers/catch_matchers_string.hpp>

#include "scheduler/server/explanation_views.h"
#include "test/explain/asking.h"

namespace muster::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using explain::Explanation;

TEST_CASE("an explanation counts the nodes by rule, and names the nearest") {
  Asking a;
  a.set(queue("vision", "gpu=16"));
  a.world.add(node("cpu"), node("free", "gpu=8"), node("part", "gpu=8"),
              node("tainted", "gpu=8").taint("dedicated=ml:NoSchedule"),
              pod("old", "gpu=2").on("part").pinned(),
              pod("job", "gpu=8").gang("train", 2).queue("vision").times(2));
  const std::string text = explanation_text(a.about("train"));
  for (const char* expected :
       {"Pod default/job-0 of gang train has waited for 1s", "Members: 0 bound, 2 waiting",
        "0 of 4 nodes can take pod job-1, with 1 other member placed:",
        "3      NodeResourcesFit  Insufficient nvidia.com/gpu", "1      TaintToleration",
        "Nearest misses:\n  tainted has the taint dedicated=ml:NoSchedule\n",
        "part has 6 nvidia.com/gpu free, and the pod needs 8", "vision", "No gang is ahead of it."}) {
    CHECK_THAT(text, ContainsSubstring(expected));
  }
}

TEST_CASE("other namespaces' gangs and budgets are counted, and named only to those who see all") {
  Asking a;
  a.world.engine.apply(
      BudgetChange(Set<BudgetInfo>{{Name("other"), Name("secret-budget"), selector("app=db")}}));
  a.world.add(node("a", "gpu=8"), pod("secret-db", "gpu=8").in("other").label("app=db").on("a"),
              pod("secret-job", "gpu=8").in("other").rank(7).gang("secret-gang", 2).times(2),
              pod("mine", "gpu=8").rank(6).gang("early", 2).times(2), pod("job", "gpu=8").rank(5));
  const Explanation limited = a.about("job");
  for (const std::string& view : {explanation_text(limited), explanation_json(limited).dump()}) {
    CHECK_THAT(view, !ContainsSubstring("secret"));
    CHECK_THAT(view, ContainsSubstring("let the disruption budget of a pod on a allow 1 eviction"));
  }
  CHECK_THAT(explanation_text(limited),
             ContainsSubstring("  1 in queue other\n  1 in queue default: early\n"));
  CHECK_THAT(explanation_text(a.about("job", true)),
             ContainsSubstring("other/secret-gang") &&
                 ContainsSubstring("other/secret-budget allows 0 evictions, and the gang needs 1."));
}

TEST_CASE("a bound pod's scores are those that chose its node") {
  Asking a;
  a.world.add(node("empty", "gpu=8"), node("used", "gpu=8"), node("small"), pod("old", "gpu=4").on("used"),
              pod("job", "gpu=2"));
  const Explanation explanation = a.about("job");
  REQUIRE(explanation.state == Explanation::State::kBound);
  REQUIRE(explanation.scores.size() == 2);
  CHECK(explanation.scores[0].node.text() == "used");
  CHECK(explanation.scores[0].total > explanation.scores[1].total);
  CHECK_THAT(explanation_text(explanation),
             ContainsSubstring("GpuPacking") && ContainsSubstring("NodeResourcesFit"));
}

TEST_CASE(
    "a gang whose victims are leaving needs no change, and one whose binding is refused gets no remedy") {
  Asking a;
  a.world.add(node("a", "gpu=8"), pod("old", "gpu=8").on("a"), pod("job", "gpu=8").rank(1), pod("denied"));
  a.world.refused.insert("denied");
  CHECK(a.about("job").state == Explanation::State::kStarting);
  const Explanation denied = a.about("denied");
  CHECK(denied.state == Explanation::State::kWaiting);
  CHECK(denied.wait.value_or(Wait()).message == "denied");
  CHECK(denied.remedies.empty());
}

TEST_CASE("a member above the minimum is explained by itself") {
  Asking a;
  a.world.add(node("a", "gpu=8"), pod("job", "gpu=8").gang("train", 1).times(3));
  CHECK(text_of(a.about("job-2").remedies.at(0)) == "2 more nodes like a");
  CHECK(a.about("train").pod.name == "job-1");
}

TEST_CASE("a search that runs out of time says so") {
  Asking a;
  a.world.add(node("a", "gpu=8"), pod("job", "gpu=9"));
  a.world.run();
  const Explanation explanation = explain::explain(
      *a.gather("pod", "job"),
      {.make_profiles = [] { return make_profiles({}); }, .out_of_time = [] { return true; }});
  CHECK_FALSE(explanation.complete);
  CHECK_THAT(explanation_text(explanation),
             ContainsSubstring("The time ran out") && ContainsSubstring("Nearest misses"));
}

TEST_CASE("a subject is a pod, a gang or an owner in the namespace") {
  Asking a;
  auto owned = [](const char* name, const char* kind, const char* owner) {
    return pod(name).with([&](PodInfo& p) { p.controller = {.kind = Name(kind), .name = Name(owner)}; });
  };
  a.world.add(owned("worker", "PyTorchJob", "llama"), owned("web-1", "ReplicaSet", "web-5d4f"),
              owned("web-2", "ReplicaSet", "web-5d4f"), owned("nightly-1", "Job", "nightly-2911"),
              pod("member").gang("train", 2), pod("hidden").in("other"));
  const std::vector<std::array<std::string, 3>> rows = {{"pytorchjob", "llama", "worker"},
                                                        {"pytorchjobs.kubeflow.org", "llama", "worker"},
                                                        {"", "llama", "worker"},
                                                        {"deployment", "web", "web-1"},
                                                        {"cronjob", "nightly", "nightly-1"},
                                                        {"gang", "train", "member"},
                                                        {"job", "llama", ""},
                                                        {"pod", "train", ""},
                                                        {"pod", "hidden", ""}};
  for (const auto& [kind, name, expected] : rows) {
    const auto facts = a.gather(kind, name);
    CHECK((facts.ok() ? facts->pod().ref.name : "") == expected);
  }
  CHECK(a.gather("deployment", "web")->other_gangs == 1);
}

TEST_CASE("a pod's text cannot steer the terminal") {
  Asking a;
  a.world.add(node("a"), pod("job").with([](PodInfo& p) { p.invalid = "\033[2Jgone"; }));
  CHECK_THAT(explanation_text(a.about("job")), !ContainsSubstring("\033") && ContainsSubstring("[2Jgone"));
}

}  // namespace
}  // namespace muster::testing
