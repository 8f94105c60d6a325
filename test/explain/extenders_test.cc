// What an explanation says of a pod while its extender is being asked again.

#include <catch2/catch_test_macros.hpp>

#include "scheduler/explain/explanation.h"
#include "test/engine/consulting.h"

namespace muster::testing {
namespace {

struct AskingAgain : Consulting {
  bool is_said_to_wait(const std::string& name) {
    run();
    absl::StatusOr<explain::Facts> facts = explain::gather(engine, {Name("default"), "", name}, now);
    REQUIRE(facts.ok());
    return explain::explain(*std::move(facts), {.make_profiles = [] {
             return make_profiles(with_extenders());
           }}).state == explain::Explanation::State::kWaiting;
  }
};

TEST_CASE_METHOD(AskingAgain, "a rejection stands until the extender has answered again") {
  add(node("n"), pod("p", "a.io/one=1"));
  answer({"n"});
  CHECK(is_said_to_wait("p"));
  wait(absl::Seconds(1));
  REQUIRE(questions.size() == 1);
  CHECK(is_said_to_wait("p"));
  answer();
  CHECK(bound("p") == 1);
}

TEST_CASE_METHOD(AskingAgain, "a rejection stands while the extender is busy with another pod") {
  add(node("n"), pod("p", "a.io/one=1"));
  answer({"n"});
  add(pod("other", "a.io/one=1"));
  run();
  wait(absl::Seconds(1));
  REQUIRE(questions.size() == 1);
  CHECK(is_said_to_wait("p"));
  CHECK(answer() == "other");
  CHECK(is_said_to_wait("p"));
}

TEST_CASE_METHOD(AskingAgain, "a failure stands until the extender has answered again") {
  add(node("n"), pod("p", "a.io/one=1"));
  run();
  engine.advise(ExtenderAnswer::to(std::exchange(questions, {}).at(0), {.error = "It timed out."}));
  CHECK(is_said_to_wait("p"));
  wait(absl::Seconds(1));
  REQUIRE(questions.size() == 1);
  CHECK(is_said_to_wait("p"));
}

TEST_CASE_METHOD(AskingAgain, "a refusal of victims stands until the extender has answered again") {
  add(node("n", "gpu=1"), pod("low", "gpu=1").on("n"), pod("p", "gpu=1,a.io/one=1").rank(9));
  answer({"n"});
  CHECK(is_said_to_wait("p"));
  add(node("small"));
  CHECK(is_said_to_wait("p"));
  wait(absl::Seconds(1));
  REQUIRE(questions.size() == 1);
  CHECK(is_said_to_wait("p"));
  answer();
  CHECK_FALSE(is_said_to_wait("p"));
}

}  // namespace
}  // namespace muster::testing
