// Snapshots as `muster simulate -f` reads them. snapshot-v1.json is as released, and must never be edited.

#include "scheduler/simulate/snapshot.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "test/paths/paths.h"
#include "test/simulate/command.h"

namespace muster::launcher {
namespace {

using Replacements = std::vector<std::pair<std::string, std::string>>;

Simulated simulate_released(const Replacements& edits, const std::string& flags = "",
                            const std::string& other = "") {
  const std::string released = read_file(in_sources("test/simulate/snapshot-v1.json"));
  for (const auto& [from, to] : edits) REQUIRE(released.contains(from));
  return simulate("-o json -f in " + flags, {{"in", absl::StrReplaceAll(released, edits)}, {"other", other}});
}

TEST_CASE("a released snapshot opens, with its config unless another is given") {
  const Simulated saved = simulate_released({});
  CHECK(saved.decisions() == "urgent@box -batch ?limited");
  CHECK(saved.errors.empty());
  CHECK_THAT(saved.out, ContainsSubstring("past its limit of 1"));
  const Simulated other = simulate_released(
      {}, "--config=other", "{apiVersion: muster.scheduler/v1, kind: Queue, metadata: {name: lab}}");
  CHECK(other.decisions() == "limited@box urgent@box -batch");
}

TEST_CASE("a pod that is added to a snapshot gets its PriorityClass") {
  const std::string added =
      R"({apiVersion: v1, kind: Pod, metadata: {name: urgent}, spec: {schedulerName: muster,
      priorityClassName: high, containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1}}}]}})";
  CHECK(simulate_released({}, "-f other", added).decisions() == "urgent@box -batch ?limited");
}

TEST_CASE("a cluster's bad Queue object stops only its own pods, as it does in the daemon") {
  for (const std::string spec : {"parent: gone", "limit: {nvidia.com/gpu: '0.5'}"}) {
    const Simulated result = simulate_released(
        {}, "-f other",
        "{apiVersion: muster.scheduler/v1, kind: Queue, metadata: {name: lab, uid: u}, spec: {" + spec +
            "}}");
    CHECK(result.decisions() == "urgent@box -batch ?limited");
    CHECK_THAT(result.out, ContainsSubstring("is invalid"));
  }
}

TEST_CASE("a kind that the snapshot could not list is not taken to be empty") {
  const Simulated result =
      simulate_released({{R"(poddisruptionbudgets":"listed")", R"(poddisruptionbudgets":"forbidden")"}});
  CHECK(result.decisions() == "?limited ?urgent");
  CHECK_THAT(result.errors, ContainsSubstring("could not be listed: poddisruptionbudgets"));
}

TEST_CASE("a snapshot's time is the simulation's clock") {
  // The pod should have left at noon. A minute later, nobody counts on its room any more.
  const auto taken_at = [](const std::string& time) {
    return simulate_released(
        {{R"("name":"batch")", R"("name":"batch","deletionTimestamp":"2100-01-01T12:00:00Z")"},
         {R"("takenAt":")", R"("takenAt":")" + time + R"(","was":")"}});
  };
  CHECK(taken_at("2100-01-01T12:00:10Z").out != taken_at("2100-01-01T12:05:00Z").out);
}

TEST_CASE("a snapshot that cannot be trusted is refused") {
  const struct {
    Replacements edits;
    const char* error;
  } rows[] = {
      {{{R"(v1","kind":"Snapshot")", R"(v2","kind":"Snapshot")"}, {R"("containers")", R"("boxes")"}},
       R"(in:1: apiVersion: this muster reads snapshots of muster.scheduler/v1, not "muster.scheduler/v2")"},
      {{{"takenAt", "taken"}}, "in:1: takenAt: is required"},
      {{{"\n]}\n", "\n"}}, "invalid JSON"},
      {{{R"("pods":"110")", R"("pods":"many")"}}, "status.allocatable.pods: must be a quantity"},
  };
  for (const auto& row : rows) {
    const Simulated result = simulate_released(row.edits);
    CHECK(result.exit_code == 1);
    CHECK_THAT(result.errors, ContainsSubstring(row.error));
  }
}

// A server that has only pods, nodes and what `replies` gives, by the start of the path.
absl::StatusOr<muster::simulate::Snapshot> snapshot_of(std::multimap<std::string, kube::Response> replies) {
  const auto send = [&](const kube::Request& request) -> kube::Response {
    CHECK(request.method == "GET");
    const auto reply = std::ranges::find_if(
        replies, [&](const auto& entry) { return request.path.starts_with(entry.first); });
    if (reply != replies.end()) return replies.extract(reply).mapped();
    const bool served =
        request.path.starts_with("/api/v1/pods?") || request.path.starts_with("/api/v1/nodes?");
    return {.status = served ? 200 : 404, .body = R"({"metadata": {"resourceVersion": "1"}})"};
  };
  return muster::simulate::take_snapshot(send, {}, absl::UnixEpoch(), [](size_t) {});
}

TEST_CASE("a snapshot is taken whole, or says what is missing") {
  const kube::Response first_page{.status = 200,
                                  .body = R"({"metadata": {"resourceVersion": "1", "continue": "2"}})"};
  const struct {
    const char* name;
    std::multimap<std::string, kube::Response> replies;
    bool taken;
    const char* says;
  } rows[] = {
      {"throttled", {{"/api/v1/pods", {.status = 429, .retry_after = absl::ZeroDuration()}}}, true, ""},
      {"an optional kind fails", {{"/apis/ray.io", {.status = 500}}}, true, "cannot list rayclusters.ray.io"},
      {"a required kind fails", {{"/api/v1/pods", {.status = 500}}}, false, "cannot list pods"},
      {"a later page expires",
       {{"/apis/batch", first_page}, {"/apis/batch", {.status = 410}}},
       false,
       "cannot list jobs.batch"},
      {"a proxy answers", {{"/api/v1/nodes", {.status = 200, .body = "{}"}}}, false, "the reply is no list"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    const auto snapshot = snapshot_of(row.replies);
    REQUIRE(snapshot.ok() == row.taken);
    CHECK_THAT(row.taken ? absl::StrJoin(snapshot->notices, "") : snapshot.status().ToString(),
               ContainsSubstring(row.says));
  }
}

TEST_CASE("muster's own kinds are saved, and win over the saved config") {
  const auto snapshot = snapshot_of({{"/apis/muster.scheduler/v1/queues", {.status = 200, .body = R"({
      "apiVersion": "muster.scheduler/v1", "kind": "QueueList", "metadata": {"resourceVersion": "1"}, "items": [{
      "metadata": {"name": "lab", "uid": "u", "generation": 2, "annotations": {"note": "private"}},
      "spec": {"limit": {"cpu": 2}}}]})"}}});
  REQUIRE(snapshot.ok());
  CHECK_FALSE(snapshot->text.contains("private"));
  const std::string queue = parse_json(snapshot->text)["items"].items().at(0).dump();
  CHECK(simulate_released({{"\n]}", "," + queue + "]}"}}).decisions() == "limited@box urgent@box -batch");
}

// Decoders look annotations up in a map, where a snapshot cannot see which they want.
TEST_CASE("a snapshot keeps each annotation that a decoder names") {
  int found = 0;
  for (const auto& source : std::filesystem::directory_iterator(in_sources("scheduler/cache"))) {
    const std::string text = read_file(source.path());
    for (const char* lookup : {"annotation(\"", "either(\"", "annotations.contains(\"", "annotations, \""}) {
      const std::vector<std::string_view> parts = absl::StrSplit(text, lookup);
      for (const std::string_view part : std::span(parts).subspan(1)) {
        const std::string_view key = part.substr(0, part.find('"'));
        INFO(key);
        CHECK(muster::simulate::is_scheduling_annotation(key));
        ++found;
      }
    }
  }
  CHECK(found > 30);
  CHECK_FALSE(muster::simulate::is_scheduling_annotation("kubectl.kubernetes.io/last-applied-configuration"));
}

}  // namespace
}  // namespace muster::launcher
