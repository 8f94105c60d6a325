#include "scheduler/kube/wire.h"

#include <catch2/catch_test_macros.hpp>

#include "scheduler/kube/json.h"

namespace muster::kube {
namespace {

struct Inner {
  std::string path;

  void fields(auto& f) { f("path", 1, path); }
};

struct Sample {
  ObjectMeta metadata;
  int32_t count = 7;
  bool flag = false;
  std::optional<Inner> selector;
  std::vector<Inner> list;
  std::map<std::string, QuantityText> requests;
  std::map<std::string, std::vector<std::string>> extra;
  Inner source;
  Json free_form;

  void fields(auto& f) {
    f("metadata", 1, metadata);
    f("count", 2, count);
    f("flag", 3, flag);
    f("selector", 4, selector);
    f("list", 5, list);
    f("requests", 6, requests);
    f("extra", 7, extra);
    f.inlined(8, source);
    f("freeForm", 9, free_form);
  }
};

TEST_CASE("every member type decodes") {
  const Sample sample = decode_json<Sample>(R"({
    "metadata": {"name": "a", "namespace": "b", "creationTimestamp": "2026-01-01T01:00:00.5+01:00",
                 "labels": {"k": "v", "empty": null}, "ownerReferences": [{"kind": "Job", "controller": true}]},
    "count": -3, "flag": true, "list": [{"path": "x"}, {}], "requests": {"cpu": 0.5, "gpu": 8, "memory": "1Gi"},
    "extra": {"k": ["1", "2"]}, "path": "inlined", "freeForm": {"a": [1]}, "undeclared": [1]})")
                            .value();
  CHECK(sample.metadata.namespace_name == "b");
  CHECK(sample.metadata.creation_timestamp == absl::FromUnixMillis(1'767'225'600'500));
  CHECK(sample.metadata.labels == StringMap{{"empty", ""}, {"k", "v"}});
  CHECK(sample.metadata.owner_references.at(0).controller);
  CHECK(sample.count == -3);
  CHECK(sample.flag);
  CHECK(sample.list.size() == 2);
  CHECK(sample.requests.at("cpu").text == "0.5");
  CHECK(sample.requests.at("gpu").text == "8");
  CHECK(sample.requests.at("memory").text == "1Gi");
  CHECK(sample.extra.at("k").at(1) == "2");
  CHECK(sample.source.path == "inlined");
  CHECK(sample.free_form.dump() == R"({"a":[1]})");
}

TEST_CASE("an empty field is present, and a null one is absent") {
  CHECK(decode_json<Sample>(R"({"selector": {}})")->selector.has_value());
  CHECK_FALSE(decode_json<Sample>(R"({"selector": null})")->selector.has_value());
  CHECK(decode_json<Sample>(R"({"count": null})")->count == 7);
}

TEST_CASE("a decoding error names the field") {
  const struct {
    std::string text;
    std::string error;
  } rows[] = {
      {R"({"list": [{}, {"path": 1}]})", ".list[1].path: expected a string, found number"},
      {R"({"requests": {"c\npu": []}})", R"(.requests[c\npu]: expected a quantity, found array)"},
      {R"({"count": 3000000000})", ".count: the number is out of range"},
      {R"({"count": 18446744073709551615})", ".count: expected a 64-bit integer, found number"},
      {R"({"metadata": {"deletionTimestamp": "soon"}})",
       ".metadata.deletionTimestamp: expected an RFC 3339 time, found string"},
      {R"({"freeForm": )" + std::string(100'000, '[') + std::string(100'000, ']') + "}",
       ".freeForm: nested more than 200 deep"},
      {"[]", "expected an object, found array"},
      {"<html>", "malformed JSON at byte 1"},
  };
  for (const auto& row : rows) CHECK(decode_json<Sample>(row.text).status().message() == row.error);
}

TEST_CASE("JSON is written compactly, whatever bytes it holds") {
  Json value = Json::Object{{"text", "a\"\n\xFF"}, {"list", Json::Array{1, true, nullptr, 0.5}}};
  value["a"]["b"].push_back(Json::Object{});
  CHECK(value.dump() == R"({"a":{"b":[{}]},"list":[1,true,null,0.5],"text":"a\"\n)"
                        "\uFFFD\"}");
  CHECK(Json::parse(value.dump())->dump() == value.dump());
  CHECK(std::as_const(value)["missing"]["deeper"].as_string().empty());
  value = value["a"];
  CHECK(value.dump() == R"({"b":[{}]})");
  CHECK(format_time(absl::FromUnixMillis(1500)) == "1970-01-01T00:00:01Z");
  CHECK(format_micro_time(absl::FromUnixSeconds(1)) == "1970-01-01T00:00:01.000000Z");
}

TEST_CASE("a refusal is read from a Status or from plain text") {
  const Refusal budget =
      refusal({.status = 429, .body = R"({"message": "no\nmore", "reason": "TooManyRequests",
      "details": {"causes": [{"reason": "DisruptionBudget"}]}})"});
  CHECK(budget.message == "no more");
  CHECK(budget.reason == "TooManyRequests");
  CHECK(budget.has_cause("DisruptionBudget"));
  CHECK(describe(Response{.status = 404, .body = "404 page not found\n"}) == "HTTP 404: 404 page not found");
  CHECK(describe(Response{.status = 502}) == "HTTP 502: the server gave no reason");
}

TEST_CASE("escaped text cannot change a URL's shape") {
  CHECK(url_escape("a-b/c?d=e&f +%\n") == "a-b%2Fc%3Fd%3De%26f%20%2B%25%0A");
}

}  // namespace
}  // namespace muster::kube
