// A World with two extenders, whose answers the test gives.
#pragma once

#include "test/engine/world.h"

namespace muster::testing {

inline Config with_extenders() {
  return {.extenders = {{.peer = {.url = "http://one"},
                         .filter_verb = "f",
                         .managed_resources = {Name("a.io/one")},
                         .ignored_resources = {Name("a.io/one")}},
                        {.peer = {.url = "http://two"},
                         .filter_verb = "f",
                         .managed_resources = {Name("a.io/two")},
                         .ignored_resources = {Name("a.io/two")}}}};
}

struct Consulting : World {
  Consulting() : World(with_extenders(), {.consults_extenders = true}) {}

  // Answers the oldest question, and returns whom it was about.
  std::string answer(const std::set<std::string>& rejected = {}) {
    run();
    const Consultation question = questions.at(0);
    questions.erase(questions.begin());
    Advice advice;
    for (const Name& name : *question.nodes) {
      if (rejected.contains(name.str())) {
        advice.rejected[name] = Name("said no");
      } else {
        advice.accepted[name] = 0;
      }
    }
    engine.advise(ExtenderAnswer::to(question, std::move(advice)));
    run();
    return question.pod.name;
  }
};

}  // namespace muster::testing
