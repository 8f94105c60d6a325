#include "scheduler/controllers/usage_store.h"

#include <absl/strings/str_cat.h>
#include <catch2/catch_test_macros.hpp>

namespace muster {
namespace {

const absl::Time kSavedAt = absl::FromUnixMicros(1'700'000'000'123'456);

TEST_CASE("past use reads back as it was written") {
  const RecentUse use{
      .at = kSavedAt,
      .by_queue = {{Name("a \"b\""), {{kCpu, 0.1}, {kMemory, 1e15}}}, {Name("c"), {{kGpuResources[0], 8}}}}};
  CHECK(parse_usage(format_usage(use)).value() == use);
  CHECK(parse_usage(absl::StrCat("\xEF\xBB\xBF", format_usage(use), "\r\n")).value() == use);
}

TEST_CASE("past use that is too large keeps the queues that used most") {
  RecentUse use{.at = kSavedAt};
  for (int i = 1; i <= 3000; ++i)
    use.by_queue[Name(absl::StrCat(i, std::string(200, 'q')))].set(kGpuResources[0], i);
  const std::string text = format_usage(use);
  CHECK(text.size() <= kMaxUsageBytes);
  CHECK(text.contains("\"3000q"));
  CHECK_FALSE(text.contains("\"1q"));
  CHECK(parse_usage(text).value().by_queue.size() > 2000);
}

TEST_CASE("malformed past use is refused, with the field") {
  const auto with_queues = [](const char* queues) {
    return absl::StrCat(R"({"version": 1, "at": "2026-01-01T00:00:00Z", "queues": )", queues, "}");
  };
  const struct {
    std::string text;
    const char* error;
  } rows[] = {
      {"", "JSON"},
      {R"({"version": 2, "queues": 5})", "version: must be 1, not 2"},
      {R"({"version": 1})", "at: a time is required"},
      {with_queues("[]"), "queues"},
      {with_queues(R"({"a": {"cpu": "1"}})"), "cpu"},
      {with_queues(R"({"a": {"cpu": -1}})"), "queues.a.cpu: must be from 0"},
      {with_queues(R"({"a": {"cpu": 1e300}})"), "queues.a.cpu: must be from 0"},
  };
  for (const auto& row : rows) {
    const absl::Status status = parse_usage(row.text).status();
    INFO(row.text << " gave " << status);
    CHECK(status.message().contains(row.error));
  }
}

}  // namespace
}  // namespace muster
