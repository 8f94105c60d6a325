// The device reference: how it is read, saved in a snapshot, and added by admission.

#include <format>
#include <string>

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "scheduler/admission_review.h"
#include "scheduler/cache/decode.h"
#include "scheduler/kube/json.h"
#include "scheduler/simulate/snapshot.h"

namespace muster {
namespace {

using Catch::Matchers::ContainsSubstring;
using kube::Json;

const std::string kHalf = R"("muster.scheduler/gpu-fraction": "0.5")";
const std::string kReference = R"({"name": "NVIDIA_VISIBLE_DEVICES", "valueFrom": {"fieldRef":
    {"fieldPath": "metadata.annotations['muster.scheduler/gpu-ids']"}}})";
const std::string kAllDevices = R"({"name": "NVIDIA_VISIBLE_DEVICES", "value": "PLANTED"})";
const std::string kOtherField =
    R"({"name": "NVIDIA_VISIBLE_DEVICES", "valueFrom": {"fieldRef": {"fieldPath": "PLANTED"}}})";
const std::string kSecret = R"({"name": "PLANTED", "value": "PLANTED"})";

// It has the init container `setup`, and the containers `main` and `side`.
struct Sharer {
  std::string annotations = kHalf;
  std::vector<std::string> main_env;
  std::vector<std::string> side_env;
  std::vector<std::string> setup_env;
  std::string side_requests;
  std::string scheduler = "muster";

  std::string json() const {
    return std::format(
        R"({{"metadata": {{"name": "p", "annotations": {{{}}}}}, "spec": {{"schedulerName": "{}",
        "initContainers": [{{"name": "setup", "env": [{}]}}],
        "containers": [{{"name": "main", "env": [{}]}},
                       {{"name": "side", "env": [{}], "resources": {{"requests": {{{}}}}}}}]}}}})",
        annotations, scheduler, absl::StrJoin(setup_env, ","), absl::StrJoin(main_env, ","),
        absl::StrJoin(side_env, ","), side_requests);
  }
};

std::string in_container(std::string_view name) {
  return std::format(R"("gpu-fraction": "0.5", "gpu-fraction-container-name": "{}")", name);
}

PodInfo decoded(const std::string& pod) { return decode_pod(kube::decode_json<wire::Pod>(pod).value()); }

std::string review_of(const Sharer& pod, std::string_view operation = "CREATE") {
  return std::format(R"({{"request": {{"uid": "u-1", "operation": "{}", "resource": {{"resource": "pods"}},
      "object": {}}}}})",
                     operation, pod.json());
}

Json response_to(const std::string& review, bool adds_reference = true) {
  const Json answer =
      Json::parse(review_admission(review, {{"other-name", "muster"}, adds_reference}).value()).value();
  CHECK(answer["response"]["uid"].as_string() == "u-1");
  return answer["response"];
}

std::string steps_of(const Json& response) {
  std::string text;
  REQUIRE(absl::Base64Unescape(response["patch"].as_string(), &text));
  const Json patch = Json::parse(text).value_or(nullptr);
  return absl::StrJoin(patch.items(), ", ", [](std::string* out, const Json& step) {
    *out += step["op"].as_string() + " " + step["path"].as_string();
  });
}

TEST_CASE("a sharer has the device reference or not, and the same in a snapshot that keeps no value") {
  const struct {
    const char* name;
    Sharer pod;
    bool has;
  } rows[] = {
      {"no env", {}, false},
      {"among others", {.main_env = {kSecret, kReference, kSecret}}, true},
      {"in a later container", {.side_env = {kReference}}, true},
      {"in an init container", {.annotations = R"("gpu-memory": "2000")", .setup_env = {kReference}}, true},
      {"a plain value", {.main_env = {kAllDevices}}, false},
      {"another field", {.main_env = {kOtherField}}, false},
      {"overridden", {.main_env = {kReference, kAllDevices}}, false},
      {"overriding", {.main_env = {kAllDevices, kReference}}, true},
      {"a pod that shares nothing is not read", {.annotations = "", .main_env = {kReference}}, false},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    CHECK(decoded(row.pod.json()).has_device_reference == row.has);

    const auto serve = [&](const kube::Request& request) -> kube::Response {
      const std::string items = request.path.starts_with("/api/v1/pods?") ? row.pod.json() : "";
      return {.status = 200, .body = R"({"metadata": {"resourceVersion": "1"}, "items": [)" + items + "]}"};
    };
    const std::string text =
        simulate::take_snapshot(serve, {}, absl::UnixEpoch(), [](size_t) {}).value().text;
    CHECK_FALSE(text.contains("PLANTED"));
    CHECK(decoded(Json::parse(text).value()["items"].items().at(0).dump()).has_device_reference == row.has);
  }
}

TEST_CASE("admission leaves the right container with the reference as its only such entry") {
  const struct {
    const char* name;
    Sharer pod;
    const char* steps;
  } rows[] = {
      {"no env", {}, "add /spec/containers/0/env"},
      {"other entries", {.main_env = {kSecret}}, "add /spec/containers/0/env/-"},
      {"a second time", {.main_env = {kSecret, kReference}}, ""},
      {"a plain value", {.main_env = {kSecret, kAllDevices}}, "replace /spec/containers/0/env/1"},
      {"overridden", {.main_env = {kReference, kAllDevices}}, "remove /spec/containers/0/env/1"},
      {"three entries",
       {.main_env = {kOtherField, kReference, kSecret, kAllDevices}},
       "replace /spec/containers/0/env/0, remove /spec/containers/0/env/3, remove /spec/containers/0/env/1"},
      {"a named container",
       {.annotations = in_container("side"), .main_env = {kAllDevices}},
       "add /spec/containers/1/env"},
      {"a named init container", {.annotations = in_container("setup")}, "add /spec/initContainers/0/env"},
      {"an empty name", {.annotations = in_container("")}, "add /spec/containers/0/env"},
      {"no share", {.annotations = ""}, ""},
      {"another scheduler", {.annotations = R"("gpu-fraction": "x")", .scheduler = "kai-scheduler"}, ""},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    const Json response = response_to(review_of(row.pod));
    CHECK(response["allowed"].as_bool());
    CHECK(steps_of(response) == row.steps);
    CHECK(steps_of(response_to(review_of(row.pod), /*adds_reference=*/false)).empty());
    CHECK(steps_of(response_to(review_of(row.pod, "UPDATE"))).empty());
  }
}

TEST_CASE("admission rejects a malformed share in the scheduler's words") {
  const struct {
    Sharer pod;
    const char* says;
  } rows[] = {
      {{.annotations = R"("muster.scheduler/gpu-fraction": "half")"}, "gpu-fraction is \"half\""},
      {{.annotations = R"("gpu-memory": "-1")"}, "gpu-memory is \"-1\""},
      {{.annotations = R"("gpu-fraction": "0.5", "gpu-memory": "100")"}, "exclude one another"},
      {{.annotations = R"("gpu-fraction-num-devices": "2")"}, "gpu-fraction-num-devices"},
      {{.side_requests = R"("nvidia.com/gpu": "1")"}, "whole"},
      {{.annotations = in_container("absent")}, "gpu-fraction-container-name is \"absent\""},
  };
  for (const auto& row : rows) {
    INFO(row.says);
    for (const bool adds_reference : {true, false}) {
      const Json response = response_to(review_of(row.pod), adds_reference);
      CHECK(response["allowed"] == Json(false));
      CHECK(steps_of(response).empty());
      CHECK_THAT(response["status"]["message"].as_string(), ContainsSubstring(row.says));
      CHECK(response["status"]["message"].as_string() == decoded(row.pod.json()).invalid);
    }
  }
}

TEST_CASE("a body that is no AdmissionReview is refused with the cause") {
  const struct {
    std::string body;
    const char* says;
  } rows[] = {
      {"", "malformed JSON"},
      {"{}", "no request.uid"},
      {R"({"request": []})", ".request: expected an object"},
      {std::string(1 << 20, '['), "nested more than 200 deep"},
      {R"({"a": "\")" + std::string(300, '[') + "\"}", "no request.uid"},
  };
  for (const auto& row : rows) {
    CHECK_THAT(review_admission(row.body, {}).status().ToString(), ContainsSubstring(row.says));
  }
}

}  // namespace
}  // namespace muster
