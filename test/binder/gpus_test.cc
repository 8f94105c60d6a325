// A Start waits for the IDs of its shared GPUs.

#include "test/binder/rig.h"

namespace muster::test {
namespace {

TEST_CASE("no member is bound until every shared GPU has an ID, and other pods do not wait") {
  Rig rig;
  std::vector<std::function<void(absl::StatusOr<std::string>)>> questions;
  const auto identify = [&](const Placement&, const GpuId&, auto on_id) {
    questions.push_back(std::move(on_id));
    return kube::Handle();
  };
  rig.binder.emplace(rig.transport, rig.clock, BinderOptions{.max_in_flight = 2, .identify_gpu = identify},
                     [&](const Outcome& outcome) { rig.outcomes.emplace(outcome.pod.name, outcome); });
  Start gang = start({"plain", "sharer"}, true);
  gang.placements.back().reservation = {.gpus = {{.number = 0}, {.number = 1}}, .keeps_gpus = true};
  rig.submit({.starts = {gang, start({"other"})}});
  REQUIRE(questions.size() == 2);
  questions[1]("GPU-second");
  rig.accept({"other"});
  CHECK(rig.in_flight().empty());

  SECTION("the IDs are in the devices' order") {
    questions[0]("GPU-first");
    rig.clock.settle();
    CHECK(body_of(rig.binding("sharer"))["metadata"]["annotations"][kGpuIdsAnnotation] ==
          "GPU-first,GPU-second");
    CHECK_FALSE(rig.binding("plain").request.body.contains("GPU-"));
  }
  SECTION("one refusal stops the gang") {
    questions[0](absl::UnavailableError("no GPU"));
    rig.clock.settle();
    CHECK(rig.in_flight().empty());
    CHECK(rig.kind("plain") == Kind::kWithdrawn);
    CHECK(rig.kind("sharer") == Kind::kRefused);
    CHECK(rig.outcomes.at("sharer").message == "no GPU");
  }
}

}  // namespace
}  // namespace muster::test
