#include <thread>

#include <catch2/catch_test_macros.hpp>

#include "framework/queue.h"
#include "test/engine/builders.h"

namespace muster::testing {

TEST_CASE("quantities are exact, round up and saturate") {
  const struct {
    const char* text;
    int64_t units;
    int64_t millis;
  } rows[] = {
      {"0", 0, 0},
      {"+1", 1, 1000},
      {"5.", 5, 5000},
      {".5", 1, 500},
      {"250m", 1, 250},
      {"1n", 1, 1},
      {"1e-400", 1, 1},
      {"129e6", 129'000'000, 129'000'000'000},
      {"1E3", 1000, 1'000'000},
      {"1E", 1'000'000'000'000'000'000, kUncountable},
      {"1.1Mi", 1'153'434, 1'153'433'600},
      {"1153433600m", 1'153'434, 1'153'433'600},
      {"9007199254740993", 9'007'199'254'740'993, 9'007'199'254'740'993'000},
      {"0.000000000000000000000000000000000000000001Ei", 1, 1},
      {"100Ei", kUncountable, kUncountable},
      {"1e2000000000", kUncountable, kUncountable},
      {"0e2000000000", 0, 0},
      {"-2k", -2000, -2'000'000},
  };
  for (const auto& row : rows) {
    INFO(row.text);
    const std::optional<Quantity> quantity = Quantity::parse(row.text);
    REQUIRE(quantity);
    CHECK(quantity->units() == row.units);
    CHECK(quantity->millis() == row.millis);
  }
  for (const char* text :
       {"", ".", "Gi", "1K", "1ki", "1 ", " 1", "1e", "1e 3", "1.2.3", "--1", "1GiB", "0x10"}) {
    INFO(text);
    CHECK_FALSE(Quantity::parse(text));
  }
}

TEST_CASE("amounts are written as people write them") {
  CHECK(format_amount(kCpu, 1500) == "1500m");
  CHECK(format_amount(kCpu, 4000) == "4");
  CHECK(format_amount(kMemory, int64_t{8} << 30) == "8Gi");
  CHECK(format_amount(kGpu, 1024) == "1024");
}

TEST_CASE("a sum of huge requests does not wrap, and taking them away leaves nothing") {
  const Resources huge = resources("memory=8Ei");
  Usage usage;
  for (int i = 0; i < 3; ++i) usage.add(huge);
  CHECK((usage[kMemory] == Int128{kUncountable} * 3));
  for (int i = 0; i < 3; ++i) usage.add(huge, -1);
  CHECK(usage.empty());
}

TEST_CASE("a requirement follows Kubernetes on absent and non-numeric labels") {
  const struct {
    const char* op;
    const char* value;
    const char* labels;
    bool matches;
  } rows[] = {
      {"In", "a", "k=a", true},    {"In", "a", "", false},         {"In", "", "k=", true},
      {"NotIn", "a", "", true},    {"NotIn", "a", "k=a", false},   {"Exists", "", "k=", true},
      {"Exists", "", "", false},   {"DoesNotExist", "", "", true}, {"Gt", "9", "k=10", true},
      {"Gt", "10", "k=10", false}, {"Lt", "10", "k=9", true},      {"Lt", "10", "k=x", false},
      {"Gt", "x", "k=10", false},  {"Lt", "10", "", false},
  };
  for (const auto& row : rows) {
    INFO(row.op << " " << row.value << " on " << row.labels);
    const Selector one{{{Name("k"), *Requirement::parse_operator(row.op), {Name(row.value)}}}};
    CHECK(one.matches(labels(row.labels)) == row.matches);
  }
  CHECK(Selector{}.matches(labels("k=a")));
  CHECK_FALSE(NodeTerm{}.matches(Name("n"), labels("k=a")));
}

TEST_CASE("a gang is within quota only if it asks for something that the quota names") {
  const struct {
    const char* quota;
    const char* used;
    const char* ask;
    bool within;
  } rows[] = {
      {"gpu=4", "gpu=2", "gpu=2,cpu=64", true},
      {"gpu=4", "gpu=2", "gpu=3", false},
      {"gpu=4", "", "cpu=1", false},
      {"cpu=8", "", "cpu=1,gpu=1", false},
      {"", "", "cpu=1", false},
      {"cpu=8,gpu=1", "gpu=4", "cpu=1", true},
  };
  for (const auto& row : rows) {
    INFO(row.ask << " on " << row.used << " of " << row.quota);
    Queue team{queue("team", row.quota)};
    team.used.add(resources(row.used));
    Load ask;
    ask.add(resources(row.ask));
    CHECK(team.within_quota(ask) == row.within);
  }
}

TEST_CASE("names made and dropped on two threads stay equal to their text") {
  int mismatches[2] = {};
  auto churn = [](int& count) {
    for (int i = 0; i < 20'000; ++i) {
      const std::string text = absl::StrCat("name-", i % 3);
      const Name name(text);
      if (name.text() != text || name != Name(text)) ++count;
    }
  };
  {
    const std::jthread other(churn, std::ref(mismatches[0]));
    churn(mismatches[1]);
  }
  CHECK(mismatches[0] + mismatches[1] == 0);
}

}  // namespace muster::testing
