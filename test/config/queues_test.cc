#include <catch2/matchers/catch_matchers_string.hpp>

#include "test/config/fixtures.h"

namespace muster {
namespace {

std::string named_queue(std::string_view name, std::string_view spec) {
  return document("Queue", name, spec);
}

// Each queue is the child of the next, and the last has `top` as its parent.
std::string chain_of_queues(int length, std::string_view top) {
  std::string text;
  for (int i = 1; i <= length; ++i) {
    const std::string parent = i < length ? absl::StrCat("q", i + 1) : std::string(top);
    text += named_queue(absl::StrCat("q", i), absl::StrCat("parent: '", parent, "'"));
  }
  return text;
}

TEST_CASE("every field of a queue is read") {
  const Config config = parsed(
      queue("parent: p, priority: -3, namespaces: [a, b-1], paused: true, reclaimable: false, minRuntime: 0, "
            "defaultMaxRuntime: 1d, maxRuntimeLimit: 24h, userLabel: example.com/user, "
            "shards: {s: {quota: {cpu: 1}, weight: 0}, default: {priority: 2}}, "
            "gpuModels: {NVIDIA-L4: {limit: {pods: 0}}}") +
      named_queue("p", "") + shard(""));
  CHECK(config.queues.at(0) ==
        QueueSpec{.name = Name("q"),
                  .parent = Name("p"),
                  .priority = -3,
                  .pools = {{.pool = {Pool::Kind::kShard, Name("s")}, .quota = {{kCpu, 1000}}, .weight = 0},
                            {.pool = {Pool::Kind::kShard, kDefaultShard}, .priority = 2},
                            {.pool = {Pool::Kind::kGpuModel, Name("NVIDIA-L4")}, .limit = {{kPods, 0}}}},
                  .namespaces = std::vector{Name("a"), Name("b-1")},
                  .paused = true,
                  .max_runtime_cap = absl::Hours(24),
                  .min_runtime = absl::ZeroDuration(),
                  .default_max_runtime = absl::Hours(24),
                  .user_label = Name("example.com/user"),
                  .reclaimable = false});
  CHECK(config.notices.empty());
}

TEST_CASE("the SchedulerConfig's sharing fields reach the policy") {
  const auto sharing = [](const char* spec) { return policy_of(parsed(scheduler(spec)), {}).sharing; };
  CHECK(sharing("") == SharingPolicy{});
  CHECK(sharing("reserveAfter: never") == SharingPolicy{});
  CHECK(sharing("reserveAfter: Never") == SharingPolicy{});
  CHECK(sharing("reserveAfter: 0s, maxReservations: 64, requireDeclaredQueue: true, gpuModelLabel: a.io/b, "
                "usageHalfLife: 7d") == SharingPolicy{.require_declared_queue = true,
                                                      .gpu_model_label = Name("a.io/b"),
                                                      .usage_half_life = absl::Hours(168),
                                                      .reserve_after = absl::ZeroDuration(),
                                                      .max_reservations = 64});
}

TEST_CASE("a duration may start with days") {
  for (const char* text : {"36h", "1.5d", "1d12h", "0d35h60m"}) {
    INFO(text);
    CHECK(parsed(queue(absl::StrCat("minRuntime: ", text))).queues.at(0).min_runtime == absl::Hours(36));
  }
  for (const char* text :
       {"d", "7", "-1d", "1d-1h", "1h1d", "1d1d", "7days", "1dinf", "99999999999999999d"}) {
    INFO(text);
    CHECK(error_in(queue(absl::StrCat("minRuntime: ", text))).contains("minRuntime: must be a duration"));
  }
}

TEST_CASE("a bad tree or sharing field is refused") {
  const struct {
    std::string text;
    const char* error;
  } rows[] = {
      {named_queue("research", "") + queue("parent: reserch"),
       R"(f:9: spec.parent: the parent of "q", "reserch", is not a declared Queue; did you mean "research"?)"},
      {queue("parent: q"), R"(f:4: spec.parent: queue "q" cannot be its own parent)"},
      {chain_of_queues(4, "q2"), "f:9: spec.parent: the parents form a cycle: q2 -> q3 -> q4 -> q2"},
      {queue("shards: {h10: {}}") + document("SchedulingShard", "h100", ""),
       R"(f:4: spec.shards.h10: no SchedulingShard is named "h10"; did you mean "h100"?)"},
      {queue("shards: {default: {paused: true}}"), "f:4: spec.shards.default.paused: unknown field"},
      {queue("gpuModels: {Tesla T4: {}}"),
       R"(f:4: spec.gpuModels.Tesla T4: "Tesla T4" is not a valid label)"},
      {queue("gpuModels: {T4: {weight: -1}}"), "f:4: spec.gpuModels.T4.weight: must be 0 or more"},
      {queue("defaultMaxRuntime: 2h, maxRuntimeLimit: 1h"),
       R"(f:4: spec.defaultMaxRuntime: must not be above the maxRuntimeLimit of queue "q", which is 1h)"},
      {queue("parent: a, defaultMaxRuntime: 2d") + named_queue("a", "parent: b, maxRuntimeLimit: 7d") +
           named_queue("b", "maxRuntimeLimit: 1d"),
       R"(f:4: spec.defaultMaxRuntime: must not be above the maxRuntimeLimit of queue "b", which is 1d)"},
      {queue("maxRuntimeLimit: 0"), "f:4: spec.maxRuntimeLimit: must be more than 0"},
      {queue("namespaces: []"), "f:4: spec.namespaces: an empty list could mean anyone or nobody"},
      {queue("namespaces: a"), "f:4: spec.namespaces: must be a list"},
      {queue("namespaces: [a, 'team-*']"), R"(f:4: spec.namespaces[1]: "team-*" is not a valid namespace)"},
      {queue("priority: 2147483648"), "f:4: spec.priority: must be an integer"},
      {queue("userLabel: a b"), R"(f:4: spec.userLabel: "a b" is not a valid label key)"},
      {scheduler("reserveAfter: 5"),
       "f:4: spec.reserveAfter: must be a duration such as 15s, 1h30m or 7d, or never"},
      {scheduler("maxReservations: 0"), "f:4: spec.maxReservations: must be an integer from 1 to 64"},
      {scheduler("usageHalfLife: 0s"), "f:4: spec.usageHalfLife: must be more than 0"},
  };
  for (const auto& row : rows) {
    INFO(row.text);
    CHECK_THAT(error_in(row.text), Catch::Matchers::StartsWith(row.error));
  }
}

TEST_CASE("a tree may be thousands of queues deep, and its errors stay short") {
  CHECK(parsed(chain_of_queues(3000, "")).queues.size() == 3000);
  CHECK(error_in(chain_of_queues(100, "q1")).ends_with("q12 -> 88 more -> q1"));
  CHECK(error_in(chain_of_queues(100, "elsewhere")).ends_with("is not a declared Queue"));
}

TEST_CASE("unwise quotas load, with a notice") {
  CHECK(parsed(queue("quota: {cpu: 3, pods: 1}, limit: {cpu: 2}")).notices ==
        std::vector<std::string>{"f:4: spec.quota.cpu: the quota of 3 is above the limit of 2, which holds"});
  const std::string child = "parent: q, quota: {cpu: 2, pods: 1, memory: 1}";
  CHECK(
      parsed(queue("quota: {cpu: 3, pods: 2}") + named_queue("a", child) + named_queue("b", child)).notices ==
      std::vector<std::string>{
          "f:4: spec.quota.cpu: the quotas of this queue's children add up to 4, which is above its own 3"});
}

}  // namespace
}  // namespace muster
