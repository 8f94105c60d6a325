// How the engine takes turns in asking extenders, on a virtual clock.

#include <catch2/catch_test_macros.hpp>

#include "test/engine/consulting.h"

namespace muster::testing {
namespace {

TEST_CASE_METHOD(Consulting, "each extender is asked about one gang at a time, and queues still take turns") {
  add(node("n", "gpu=4"), pod("x", "gpu=1,a.io/one=1").in("x").times(4),
      pod("y", "gpu=1,a.io/one=1").in("y").times(4), pod("apart", "a.io/two=1"), pod("plain"));
  CHECK(run() == std::vector<std::string>{"plain"});
  CHECK(questions.size() == 2);
  while (!questions.empty()) answer();
  CHECK(bound("x") == 2);
  CHECK(bound("y") == 2);
  CHECK(bound("apart") == 1);
  // With no room there is nothing to ask, and nothing to wake for.
  CHECK(why("x-3").contains("Insufficient nvidia.com/gpu"));
  CHECK(engine.due() == absl::InfiniteFuture());
}

TEST_CASE_METHOD(Consulting,
                 "a pod goes to no node that filled up, or came free, while its extender was asked") {
  add(node("a", "gpu=1"), node("b", "gpu=1"), pod("old", "gpu=1").on("b"), pod("p", "gpu=1,a.io/one=1"));
  run();
  add(pod("new", "gpu=1").on("a"));
  remove("old");
  answer();
  CHECK(bound("p") == 0);
  wait(absl::Seconds(1));
  CHECK(*questions.at(0).nodes == std::vector{Name("b")});
  answer();
  CHECK(node_of("p") == "b");
}

TEST_CASE_METHOD(Consulting, "a rejected pod is asked about less and less often, and holds up no other") {
  add(node("n"), pod("p", "a.io/one=1"));
  std::vector<int64_t> asked_at;
  const absl::Time began = now;
  while (asked_at.size() < 9) {
    asked_at.push_back(absl::ToInt64Seconds(now - began));
    answer({"n"});
    CHECK(why("p") == "Unschedulable: 0/1 nodes are available: 1 said no.");
    now = engine.due();
  }
  CHECK(asked_at == std::vector<int64_t>{0, 1, 3, 7, 15, 31, 63, 127, 191});
  now -= absl::Seconds(60);
  add(pod("q", "a.io/one=1"));
  CHECK(answer() == "q");
  CHECK(bound("q") == 1);
}

TEST_CASE_METHOD(Consulting, "a pod that goes, or a new config, leaves no question in the way") {
  add(node("n"), pod("p", "a.io/one=1").times(3));
  run();
  remove("p-0");
  run();
  CHECK(questions.size() == 2);
  configure(with_extenders());
  // Both of these are out of date.
  CHECK(answer() == "p-0");
  CHECK(answer() == "p-1");
  CHECK(bound("p") == 0);
  while (!questions.empty()) answer();
  CHECK(bound("p") == 2);
}

TEST_CASE_METHOD(Consulting, "nobody is evicted until the extender has allowed it, node by node") {
  add(node("a", "gpu=1"), node("b", "gpu=1"), pod("low-a", "gpu=1").on("a"), pod("low-b", "gpu=1").on("b"),
      pod("p", "gpu=1,a.io/one=1").rank(9));
  run();
  REQUIRE(questions.size() == 1);
  CHECK(questions[0].victims.at(0).name == "low-b");
  answer({"b"});
  CHECK(evicted.empty());
  answer();
  CHECK((evicted.size() == 1 && evicted.contains("low-a")));
  wait(absl::Seconds(20));
  CHECK((questions.empty() && evicted.size() == 1));
  finish_evictions();
  answer();
  CHECK(node_of("p") == "a");
}

TEST_CASE_METHOD(Consulting,
                 "a pod that is kept off the node that it cleared waits before it clears another") {
  add(node("a", "gpu=1"), node("b", "gpu=1"), pod("low-a", "gpu=1").on("a"), pod("low-b", "gpu=1").on("b"),
      pod("p", "gpu=1,a.io/one=1").rank(9));
  answer();
  REQUIRE(evicted.contains("low-b"));
  finish_evictions();
  for (int second = 0; second < 55; ++second) {
    while (run(), !questions.empty()) answer({"b"});
    wait(absl::Seconds(1));
  }
  CHECK_FALSE(evicted.contains("low-a"));
  for (int second = 0; second < 80; ++second) {
    while (run(), !questions.empty()) answer({"b"});
    wait(absl::Seconds(1));
  }
  CHECK(evicted.contains("low-a"));
}

TEST_CASE_METHOD(Consulting, "a refused preemptor rests, however often room changes") {
  add(node("a", "gpu=1"), pod("low", "gpu=1").on("a"), pod("p", "gpu=1,a.io/one=1").rank(9));
  answer({"a"});
  add(node("small"));
  run();
  CHECK(questions.empty());
  wait(absl::Seconds(1));
  answer();
  CHECK(evicted.contains("low"));
}

TEST_CASE_METHOD(Consulting, "a preemptor whose victims keep changing rests, and says so") {
  add(node("a", "gpu=1"), pod("low0", "gpu=1").on("a"), pod("p", "gpu=1,a.io/one=1").rank(9));
  for (int round = 0; round < 40 && (run(), !questions.empty()); ++round) {
    remove(absl::StrCat("low", round));
    add(pod(absl::StrCat("low", round + 1), "gpu=1").on("a"));
    answer();
  }
  CHECK((questions.empty() && evicted.empty()));
  CHECK(why("p").contains("victims kept changing"));
  wait(absl::Seconds(1));
  answer();
  CHECK(evicted.size() == 1);
}

TEST_CASE_METHOD(Consulting, "pods are moved for a gang once its extender has allowed it") {
  Config config = with_extenders();
  config.consolidate = true;
  configure(config);
  add(node("a", "gpu=2"), node("b", "gpu=2"), pod("left", "gpu=1").owned_by("left").on("a").pinned(),
      pod("right", "gpu=1").owned_by("right").on("b"), pod("p", "gpu=2,a.io/one=1"));
  run();
  CHECK(evicted.empty());
  answer();
  CHECK(evicted.contains("right"));
}

TEST_CASE_METHOD(Consulting, "a gang that grows while its extender is asked starts all the same") {
  add(node("n"), pod("first", "a.io/one=1").gang("g", 1));
  run();
  add(pod("second", "a.io/one=1").gang("g", 1));
  answer();
  CHECK(bound("first") == 1);
  wait(absl::Seconds(1));
  answer();
  CHECK(bound("second") == 1);
}

}  // namespace
}  // namespace muster::testing
