// The limits on what users write in their objects.

#include "plugins/cel/program.h"
#include "scheduler/admission_review.h"
#include "test/engine/world.h"
#include "test/limits/limit.h"

namespace muster::limits {
namespace {

std::string evaluate(const std::string& selector) {
  const absl::StatusOr<cel::Program> program = cel::Program::compile(selector);
  return complaint(program.ok() ? program->matches({}).status() : program.status());
}

TEST_CASE("a device selector is limited in size, depth and cost") {
  try_both_sides({
      {"size", 10'240, "longer than 10240 bytes", [](size_t n) { return evaluate(padded("true", n)); }},
      {"depth", 100, "more than 100 deep",
       [](size_t n) { return evaluate(repeated("(", n - 1) + "true" + repeated(")", n - 1)); }},
      {"patterns", 200, "more than 200 patterns",
       [](size_t n) { return evaluate(repeated("''.matches('')||", n) + "true"); }},
      {"a pattern", 2000, "the pattern",
       [](size_t n) { return evaluate("''.matches('" + std::string(n - 1, 'a') + "')"); }},
      // Each item of the outer list costs about 10,000 steps.
      {"steps", 98, "more than 1000000 steps",
       [](size_t n) {
         return evaluate("cel.bind(l, [" + repeated("0,", 100) + "], [" + repeated("0,", n) +
                         "].all(a, l.all(b, l.all(c, true))))");
       }},
  });
}

TEST_CASE("an admission review is limited in depth") {
  try_both_sides({{"depth", 200, "more than 200 deep", [](size_t n) {
                     const std::string nest = repeated("[", n - 1) + repeated("]", n - 1);
                     return complaint(
                         review_admission(R"({"request": {"uid": "u"}, "x": )" + nest + "}", {}).status());
                   }}});
}

TEST_CASE("a gang is limited in size") {
  try_both_sides(
      {{"members", 100'000, "InvalidRequest: gang g: its minimum of 100001 is past the limit of 100000",
        [](size_t n) {
          const int members = static_cast<int>(n);
          testing::World world;
          for (int i = 0; i < 1000; ++i) world.add(testing::node(absl::StrCat("n", i)));
          world.add(testing::pod("p").gang("g", members).times(members));
          return world.run().size() == n ? "" : "not bound. " + world.why("p-0");
        },
        768 * kMiB}});
}

}  // namespace
}  // namespace muster::limits
