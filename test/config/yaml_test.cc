#include <absl/strings/str_replace.h>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "config/kubernetes_fields.h"
#include "config/yaml_tree.h"
#include "test/config/fixtures.h"

namespace muster {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;

const std::string kHead = "apiVersion: muster.scheduler/v1\nkind: Queue\nmetadata:\n  name: q\n";
const std::string kClean = kHead + "spec:\n  quota:\n    cpu: 1\n  limit:\n    cpu: 1\n    pods: 2\n";

std::string utf16(std::string_view ascii) {
  std::string text = "\xFF\xFE";
  for (const char c : ascii) text += {c, '\0'};
  return text;
}

std::string nested(size_t depth, std::string_view inside = "") {
  return absl::StrCat(std::string(depth, '['), inside, std::string(depth, ']'));
}

TEST_CASE("every way to write a file gives the same config") {
  const struct {
    const char* name;
    std::string text;
  } rows[] = {
      {"CRLF", absl::StrReplaceAll(kClean, {{"\n", "\r\n"}})},
      {"BOM", "\xEF\xBB\xBF" + kClean},
      {"UTF-16", utf16(kClean)},
      {"no final newline", kClean.substr(0, kClean.size() - 1)},
      {"empty documents", "---\n---\n# nothing\n---\n" + kClean + "...\n---\nnull\n---"},
      {"nulls", kClean + "  weight:\n  parent: ~\nstatus: null\n"},
      {"JSON", R"({"apiVersion":"muster.scheduler\/v1","kind":"Queue","metadata":{"name":"q"},)"
               "\n\t"
               R"("spec":{"quota":{"cpu":"1"},"limit":{"cpu":1,"pods":2}}})"},
      {"alias", kHead + "spec: {quota: {cpu: &n 1}, limit: {cpu: *n, pods: !!int 2}}"},
      {"merge", kHead + "spec: {quota: &q {cpu: 1}, limit: {<<: *q, pods: 2}}"},
      {"own keys win",
       kHead + "spec: {quota: {cpu: 1, <<: {cpu: 9}}, limit: {<<: {cpu: 9, pods: 2}, cpu: 1}}"},
      {"earlier merges win", kHead + "spec: {quota: &q {cpu: 1}, limit: {<<: [*q, {cpu: 9, pods: 2}]}}"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    CHECK(parsed(row.text) == parsed(kClean));
  }
}

TEST_CASE("a file with no objects is the default config") {
  for (const char* text : {"", "\n", "\xEF\xBB\xBF", "# nothing", "---", "kind: List\nitems: []"}) {
    INFO(text);
    CHECK(parsed(text) == Config{});
  }
}

TEST_CASE("bad YAML is refused at its line") {
  const struct {
    std::string text;
    const char* error;
  } rows[] = {
      {kClean + "    cpu: 2\n", "f:11: spec.limit.cpu: duplicate key, first given on line 9"},
      {kClean + kClean, R"(f:11: apiVersion: duplicate key, first given on line 1; is a "---" missing)"},
      {"# one\r\n\r\nkind: Pod\r\n", "f:3: kind: "},
      {"a:\n  b: 1\n c: 2\n", "f:3: invalid YAML: "},
      {"a: [1,\n", "f:1: invalid YAML: "},
      {"a:\n\tb: 1\n", "f:2: "},
      {kHead + "  uid: \"open\nspec: {weight: 2}\n", "f:5: invalid YAML: a quote on this line"},
      {",", "f:1: invalid YAML: unexpected character"},
      {"{\"kind\": \"List\"},\n{}", "f:1: invalid YAML: "},
      {"a: *nowhere", "f:1: invalid YAML: "},
      {"a: &a [*a]", "f:1: a[0]: an alias cannot be inside"},
      {"a: {<<: 1}", "f:1: a.<<: a merge key takes a map"},
      {"a: {[b]: 1}", "f:1: a: a key must be text"},
      {"a: !include b", R"(f:1: a: the YAML tag "!include" is not supported)"},
      {kClean + std::string(100, '\0'), "f:11: "},
  };
  for (const auto& row : rows) {
    INFO(row.text);
    CHECK_THAT(error_in(row.text), StartsWith(row.error));
  }
}

TEST_CASE("a syntax error names a cause that is hard to see") {
  const struct {
    const char* from;
    const char* to;
    const char* cause;
  } rows[] = {
      {"\n", "\r", "CR alone"},
      {"  ", "\t", "a tab"},
      {"kind: ", "kind:\u00A0", "no-break space"},
      {"apiVersion", "```yaml\napiVersion", "Markdown fence"},
  };
  for (const auto& row : rows) {
    CHECK_THAT(error_in(absl::StrReplaceAll(kClean, {{row.from, row.to}})), ContainsSubstring(row.cause));
  }
}

TEST_CASE("size is limited") {
  CHECK(parsed("#" + std::string(kMaxYamlBytes - 1, 'a')) == Config{});
  CHECK(error_in(std::string(kMaxYamlBytes + 1, '#')) == "f:1: the file is larger than the limit of 1 MiB");

  std::string resources;
  for (size_t i = 0; i < kMaxListedResources; ++i) absl::StrAppend(&resources, "a.io/r", i, ": 1, ");
  CHECK(parsed(queue("limit: {" + resources + "}")).queues.at(0).limit.size() == kMaxListedResources);
  CHECK_THAT(error_in(queue("limit: {" + resources + "cpu: 1}")), ContainsSubstring("limit of 256"));
}

TEST_CASE("nesting is limited, also through aliases") {
  CHECK(parse_yaml(nested(kMaxYamlDepth), "f").ok());
  for (const std::string& text : {nested(kMaxYamlDepth + 1), nested(100'000),
                                  absl::StrCat("a: &a ", nested(40), "\nb: ", nested(40, "*a"))}) {
    CHECK_THAT(error_in(text), ContainsSubstring("nested past the limit of 64 levels"));
  }
}

TEST_CASE("alias expansion is limited") {
  std::string text = "a0: &a0 x\n";
  for (int i = 1; i < 40; ++i) absl::StrAppend(&text, "a", i, ": &a", i, " [*a", i - 1, ", *a", i - 1, "]\n");
  CHECK_THAT(error_in(text), ContainsSubstring("aliases expand past the limit of 1 MiB"));
}

}  // namespace
}  // namespace muster
