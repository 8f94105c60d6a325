#include "plugins/cel/program.h"

#include <map>
#include <random>
#include <string>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <catch2/catch_test_macros.hpp>

#include "test/cel/selectors.h"
#include "test/launcher/control_plane.h"
#include "test/launcher/objects.h"

namespace muster::cel {
namespace {

using launcher::Json;
using launcher::parse_json;

constexpr const char* kDriver = "gpu.nvidia.com";

DeviceProperties gpu() {
  const Json json = parse_json(kGpuJson);
  DeviceProperties device{kDriver};
  for (const auto& [key, field] : json["attributes"].members()) {
    const std::map<std::string, AttributeValue> readings = {
        {"string", field["string"].as_string()},
        {"int", field["int"].as_int()},
        {"bool", field["bool"].as_bool()},
        {"version", Semver::parse(field["version"].as_string()).value_or(Semver{})}};
    const auto [domain, name] = split_qualified_name(key, kDriver);
    device.attributes.push_back({domain, name, readings.at(field.members().begin()->first)});
  }
  for (const auto& [name, field] : json["capacity"].members()) {
    device.capacities.push_back({kDriver, name, Quantity::parse(field["value"].as_string()).value()});
  }
  return device;
}

std::string expand(std::string_view selector) {
  return absl::StrReplaceAll(selector, {{"GPU", "device.attributes['gpu.nvidia.com']"},
                                        {"MEMORY", "device.capacity['gpu.nvidia.com'].memory"}});
}

std::string outcome(std::string_view selector) {
  static const DeviceProperties kGpu = gpu();
  // The text is gone before the program runs.
  const absl::StatusOr<Program> program = Program::compile(expand(selector));
  if (!program.ok()) return absl::StrCat("refused: ", program.status().message());
  const absl::StatusOr<bool> result = program->matches(kGpu);
  if (!result.ok()) return absl::StrCat("failed: ", result.status().message());
  return *result ? "true" : "false";
}

std::map<std::string, std::string> expected_outcomes() {
  std::map<std::string, std::string> outcomes;
  for (const char* selector : kTrue) outcomes[selector] = "true";
  for (const char* selector : kFalse) outcomes[selector] = "false";
  for (const auto& [selector, message] : kFailing) outcomes[selector] = absl::StrCat("failed: ", message);
  return outcomes;
}

std::string repeat(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

TEST_CASE("a selector holds, does not hold, or fails with its reason") {
  for (const auto& [selector, expected] : expected_outcomes()) {
    INFO(selector);
    CHECK(outcome(selector) == expected);
  }
}

TEST_CASE("forms whose cost the API server cannot estimate work too") {
  CHECK(outcome("['a', 'b'].join('-') == 'a-b' && ['a', 'b'].join() == 'ab'") == "true");
  CHECK(outcome("MEMORY != quantity('80G') && type(1) == int") == "true");
}

TEST_CASE("kube-scheduler gives each selector the same outcome") {
  launcher::ControlPlane cluster({.kubelets = false});
  launcher::Client& api = cluster.api();
  api.create(launcher::node({.name = "node", .extra = R"({"status": {"allocatable": {"pods": "1000"}}})"}));
  api.create(parse_json(R"({"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass",
                            "metadata": {"name": "gpu"}, "spec": {}})"));
  Json slice = parse_json(R"({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice",
      "metadata": {"name": "gpus"}, "spec": {"driver": "gpu.nvidia.com", "nodeName": "node",
      "pool": {"name": "node", "generation": 1, "resourceSliceCount": 1}}})");
  // One for each selector that holds, and one to spare for the others to look at.
  for (size_t i = 0; i <= std::size(kTrue); ++i) {
    Json device = parse_json(kGpuJson);
    device["name"] = absl::StrCat("gpu-", i);
    slice["spec"]["devices"].push_back(device);
  }
  api.create(slice);

  const std::map<std::string, std::string> expected = expected_outcomes();
  std::map<std::string, std::string> selectors;  // By pod.
  for (const auto& [selector, result] : expected) {
    const std::string name = absl::StrCat("pod-", selectors.size());
    const kube::Request create{
        .method = "POST",
        .path = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims",
        .body = absl::StrCat(R"({"metadata": {"name": ")", name, R"("}, "spec": {"devices": {"requests": [
            {"name": "gpu", "exactly": {"deviceClassName": "gpu", "selectors": [{"cel": {"expression": )",
                             Json(expand(selector)).dump(), "}}]}}]}}}")};
    const absl::StatusOr<kube::Response> response = api.send(create);
    if (!response.value().ok()) {
      // The server works out constant parts, and so finds some failures itself.
      INFO(selector << "\n" << kube::describe(response));
      CHECK(result.starts_with("failed"));
      continue;
    }
    selectors[name] = selector;
    api.create(launcher::pod({.name = name,
                              .extra = absl::StrCat(R"({"spec": {"schedulerName": "default-scheduler",
        "resourceClaims": [{"name": "gpu", "resourceClaimName": ")",
                                                    name, R"("}]}})")}));
  }

  const auto scheduler = cluster.spawn(
      "kube-scheduler", {launcher::tool("kube-scheduler"), "--kubeconfig=" + cluster.kubeconfig().string(),
                         "--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000"});
  launcher::PodStates pods;
  REQUIRE(launcher::eventually([&] {
    pods = launcher::find_pods(api);
    return std::ranges::all_of(pods.all, [](const launcher::PodState& pod) {
      return !pod.node.empty() || pod.message.contains("CEL") || pod.message.contains("cannot allocate");
    });
  }));
  REQUIRE(pods.all.size() == selectors.size());
  for (const launcher::PodState& pod : pods.all) {
    const std::string& selector = selectors.at(pod.name);
    const std::string& result = expected.at(selector);
    const std::string theirs = !pod.node.empty() ? "true" : pod.message.contains("CEL") ? "failed" : "false";
    INFO(selector << "\n" << pod.message);
    CHECK(theirs == result.substr(0, result.find(':')));
  }
}

TEST_CASE("what muster does not implement is refused, with its position") {
  const Failure rows[] = {
      {"", "the expression ends too early at line 1, column 1"},
      {"true &&\r\n  'é' = 1", "syntax error at line 2, column 7"},
      {"(true", "the expression ends too early at line 1, column 6"},
      {"true true", "syntax error at line 1, column 6"},
      {"[1 2]", "syntax error at line 1, column 4"},
      {"size([],)", "syntax error at line 1, column 9"},
      {"device.", "the expression ends too early at line 1, column 8"},
      {"'open", "syntax error at line 1, column 1"},
      {"[?optional.none()] == []", "syntax error at line 1, column 2"},
      {"'a\nb'", "a string has a line break at line 1, column 1"},
      {R"('\d')", "invalid escape sequence at line 1, column 2"},
      {R"('\ud800')", "invalid escape sequence at line 1, column 2"},
      {"'\xff'", "invalid UTF-8 at line 1, column 2"},
      {"b'a'", "bytes are not supported at line 1, column 1"},
      {"9223372036854775808", "the number '9223372036854775808' is out of range at line 1, column 1"},
      {"true || url('a')", "unsupported function 'url' at line 1, column 9"},
      {"'a'.format([])", "unsupported function 'format' at line 1, column 5"},
      {"strings.quote('a')", "unsupported function 'strings.quote' at line 1, column 9"},
      {"'a'.contains()", "wrong number of arguments for 'contains' at line 1, column 5"},
      {"device.allowMultipleAllocations", "unsupported field 'allowMultipleAllocations' at line 1, column 7"},
      {"[1].all(x, true) && x", "unknown name 'x' at line 1, column 21"},
      {"[1].all(1, true)", "a variable's name is expected at line 1, column 9"},
      {"has(device)", "'has' needs a field, as in has(a.b) at line 1, column 1"},
  };
  for (const auto& [selector, message] : rows) CHECK(outcome(selector) == absl::StrCat("refused: ", message));
}

TEST_CASE("a pattern is refused unless it surely means what it does to RE2") {
  for (const char* pattern :
       {R"(\pL)", R"((a)\1)", "(?=a)", "(?s).", "(?P<n>a)", R"(\Qa\E)", R"([\D])", "(?i)é", "a**", "a{,2}",
        "a{2,1}", "a{1001}", "(a{99}){99}", "[b-a]", "[a", "a)", "\\"}) {
    INFO(pattern);
    CHECK(outcome(absl::StrCat("''.matches(r'", pattern, "')")).starts_with("refused: the pattern"));
  }
}

TEST_CASE("size, depth and cost are bounded") {
  const std::string deep = "refused: the expression nests more than 100 deep";
  const std::string costly = "failed: the expression takes more than 1000000 steps";
  auto doubled = [](std::string_view first, std::string_view twice, std::string_view use) {
    return absl::StrCat("cel.bind(a, ", first, ", ", repeat(absl::StrCat("cel.bind(a, ", twice, ", "), 60),
                        use, repeat(")", 61));
  };
  const struct {
    const char* name;
    std::string selector;
    std::string outcome;
  } rows[] = {
      {"longest", "true" + repeat(" ", 10236), "true"},
      {"too long", "true" + repeat(" ", 10237), "refused: the expression is longer than 10240 bytes"},
      {"deepest", repeat("(", 99) + "true" + repeat(")", 99), "true"},
      {"deepest calls", repeat("dyn(", 99) + "true" + repeat(")", 99), "true"},
      {"a long chain of ||", repeat("false||", 1400) + "true", "true"},
      {"doubled negations", repeat("!", 10000) + "true", "true"},
      {"parentheses", repeat("(", 10000), deep},
      {"lists", repeat("[", 10000), deep},
      {"calls", repeat("f(", 5000), deep},
      {"conditionals", repeat("a?b:", 2500), deep},
      {"sums", repeat("1+", 5000) + "1", deep},
      {"prefixes", repeat("!-", 5000) + "a", deep},
      {"members", "a" + repeat(".b", 5000), deep},
      {"indexes", "a" + repeat("[0]", 3000), deep},
      {"groups", "''.matches('" + repeat("(", 5000) + "')", "refused: the pattern"},
      {"largest pattern", "'a'.matches('(|){600}" + repeat("a?", 99) + "')", "true"},
      {"patterns", repeat("''.matches('')||", 201) + "true", "refused: more than 200 patterns"},
      {"values", doubled("1", "[[a]]", "a == a"), "failed: a value nests more than 100 deep"},
      {"loops", repeat("[1,2,3,4].all(x,", 30) + "true" + repeat(")", 30) + " || true", costly},
      {"growing text", doubled("'a'", "a + a", "true"), costly},
      {"growing by replacement", doubled("'aa'", "a.replace('a', a)", "true"), costly},
      {"growing list", doubled("[1]", "a + a", "true"), costly},
      {"shared lists", doubled("1", "[a, a]", "a == a"), costly},
      {"growing quantity", doubled("MEMORY", "a.add(a)", "sign(a) > 0"), "failed: quantities of 2^63 - 1"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    CHECK(outcome(row.selector).substr(0, row.outcome.size()) == row.outcome);
  }
}

TEST_CASE("a mistyped selector gets an answer or a message of one short line") {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    std::string selector = kTrue[random() % std::size(kTrue)];
    const std::string other = kTrue[random() % std::size(kTrue)];
    const size_t at = random() % selector.size();
    const size_t removed = random() % 3;
    const size_t from = random() % other.size();
    selector.replace(at, removed, other, from, random() % 3);
    const std::string result = outcome(selector);
    INFO(selector << "\n" << result);
    REQUIRE((result.size() < 200 && !result.contains('\n')));
  }
}

TEST_CASE("matchAttribute compares type and text") {
  CHECK(AttributeValue(int64_t{1}) != AttributeValue(true));
  CHECK(Semver::parse("1.0.0+a") != Semver::parse("1.0.0+b"));
  CHECK(*gpu().attribute("resource.kubernetes.io", "pcieRoot") == AttributeValue("pci0000:00"));
  CHECK(gpu().attribute(kDriver, "pcieRoot") == nullptr);
}

}  // namespace
}  // namespace muster::cel
