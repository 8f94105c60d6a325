// Reading shares and devices from a pod's keys.

#include <absl/strings/str_cat.h>
#include <catch2/catch_test_macros.hpp>

#include "scheduler/cache/decode.h"

namespace muster {
namespace {

PodInfo decoded(kube::StringMap annotations, kube::StringMap labels = {}, const std::string& node = "",
                bool whole = false) {
  wire::Pod pod{.metadata = {.uid = "uid"}, .spec = {.node_name = node, .containers = {{}}}};
  pod.metadata.annotations = std::move(annotations);
  pod.metadata.labels = std::move(labels);
  if (whole) pod.spec.containers.front().resources.requests["nvidia.com/gpu"] = {"1"};
  return decode_pod(pod);
}

constexpr const char* kFraction = "muster.scheduler/gpu-fraction";
constexpr const char* kGpuMemory = "muster.scheduler/gpu-memory";

TEST_CASE("a share is read exactly, and never rounded down") {
  const std::vector<std::pair<kube::StringMap, GpuShare>> rows = {
      {{{kFraction, " 0.25 "}}, {250'000'000, 0, 1}},
      {{{kFraction, "0.0000000001"}}, {1, 0, 1}},
      {{{kFraction, "1"}}, {kWholeGpu, 0, 1}},
      {{{kGpuMemory, "1.5Gi"}}, {0, 3LL << 29, 1}},
      {{{"gpu-fraction", ".5"}, {"gpu-fraction-num-devices", "2"}}, {500'000'000, 0, 2}},
      {{{"gpu-memory", "2000"}}, {0, 2000LL << 20, 1}},
      {{{kFraction, "0.1"}, {"gpu-memory", "2000"}}, {100'000'000, 0, 1}}};
  for (const auto& [annotations, share] : rows) {
    const PodInfo pod = decoded(annotations);
    CHECK(pod.invalid.empty());
    CHECK(pod.shape->share == share);
  }
}

TEST_CASE("a malformed share parks its pod with the cause") {
  for (const char* text : {"NaN", "Inf", "-0.5", "0", "1.5", "half", "0,5", "50%", ""})
    CHECK(decoded({{kFraction, text}}).invalid.contains("above 0 and at most 1"));
  CHECK(decoded({{kGpuMemory, "8000"}}).invalid.contains("with its unit"));
  CHECK(decoded({{"gpu-memory", "8Gi"}}).invalid.contains("whole number"));
  CHECK(decoded({{kFraction, "0.5"}, {kGpuMemory, "8Gi"}}).invalid.contains("exclude one another"));
  CHECK(decoded({{"gpu-fraction-num-devices", "2"}}).invalid.contains("needs gpu-fraction"));
  CHECK(decoded({{kFraction, "0.5"}}, {}, "", true).invalid.contains("whole ones too"));
}

TEST_CASE("only a bound pod has devices") {
  const kube::StringMap given = {{kFraction, "0.5"}, {"muster.scheduler/gpu-devices", "3"}};
  const GpuId kais{.group = Name("g")};
  CHECK(decoded(given).gpus.empty());
  CHECK(decoded(given, {}, "n").gpus == std::vector<GpuId>{{3}});
  CHECK(decoded(
            {{kFraction, "0.5"}, {"muster.scheduler/gpu-devices", "3"}, {"muster.scheduler/gpu-groups", "g"}},
            {}, "n")
            .gpus.at(0)
            .is_same_device(kais));
  CHECK(decoded({{"gpu-fraction", "0.5"}}, {{"runai-gpu-group", "g"}}, "n").gpus == std::vector{kais});
  CHECK(decoded({{"gpu-fraction", "0.5"}, {"gpu-fraction-num-devices", "2"}},
                {{"runai-gpu-group/g", "g"}, {"runai-gpu-group/h", "h"}}, "n")
            .gpus == std::vector{kais, {.group = Name("h")}});
  CHECK(decoded({}, {{"runai-gpu-group", "g"}}, "n", true).keeps_gpu);
  // One that names no device has one to itself, unless its key is no share at all.
  CHECK(decoded({{kFraction, "0.5"}}, {}, "n").gpus.size() == 1);
  CHECK(decoded({{"gpu-memory", "plenty"}}, {}, "n").shape->share.devices == 0);
}

}  // namespace
}  // namespace muster
