// `muster simulate --nodes --pods`: filling, replaying, and CSV as people save it.

#include <absl/strings/str_split.h>

#include "test/simulate/command.h"

namespace muster::launcher {
namespace {

Simulated trace(const std::string& pods, const std::string& flags) {
  return simulate("--nodes=nodes --pods=pods " + flags,
                  {{"nodes", "sn,cpu_milli,memory_mib,gpu,model\nn,8000,8192,2,T4\n"}, {"pods", pods}});
}

// Each row gives the name, the number of GPUs, and then `columns`.
std::string pod_rows(const std::string& columns, const std::vector<std::string>& rows) {
  return absl::StrCat("cpu_milli,memory_mib,name,num_gpu,", columns, "\n100,100,",
                      absl::StrJoin(rows, "\n100,100,"), "\n");
}

// With single spaces, so that a test does not depend on the columns' widths.
std::string squeezed(const Simulated& result) {
  return absl::StrJoin(absl::StrSplit(result.out, ' ', absl::SkipEmpty()), " ");
}

TEST_CASE("a trace is filled, replayed or placed at once") {
  const std::string times = "creation_time,scheduled_time,deletion_time";
  const struct {
    const char* name;
    const char* flags;
    std::string pods;
    const char* decisions;
  } rows[] = {
      {"what does not fit is dropped", "--fill", pod_rows("priority", {"a,1,0", "b,2,9", "c,1,0"}),
       "a@n c@n ?b"},
      {"filling ignores times", "--fill", pod_rows(times, {"a,2,5,5,6", "b,2,0,0,1"}), "a@n ?b"},
      {"a gang is dropped whole", "--fill", pod_rows("gang", {"a,1,g", "b,2,g", "c,1,h", "d,1,h"}),
       "c@n d@n ?a ?b"},
      {"an elastic gang", "--fill", pod_rows("gang,min_members", {"a,2,g,1", "b,2,g,1"}), "a@n ?b"},
      {"GPU models", "--fill", pod_rows("gpu_spec", {"a,1,V100", "b,1,V100|T4"}), "b@n ?a"},
      {"without times, priority goes first", "", pod_rows("priority", {"a,2,0", "b,2,9"}), "b@n ?a"},
      {"pods leave", "", pod_rows(times, {"b,2,5,5,6", "a,2,0,0,10", "c,3,0,0,1"}), "a@n b@n ?c"},
      {"a pod with no end stays", "", pod_rows(times, {"a,2,0,0,", "b,2,5,5,6"}), "a@n ?b"},
      {"priority preempts", "", pod_rows(times + ",priority", {"a,2,0,0,10,0", "b,2,5,5,6,9"}), "a@n b@n -a"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    CHECK(trace(row.pods, absl::StrCat(row.flags, " --output=json")).decisions() == row.decisions);
  }
}

TEST_CASE("fractions of a GPU share devices") {
  const Simulated result =
      trace(pod_rows("gpu_milli", {"a,1,460", "b,1,1000", "c,1,541", "d,1,540"}), "--fill -o json");
  CHECK(result.decisions() == "a@n b@n d@n ?c");
  CHECK_THAT(result.out, ContainsSubstring(R"({"pod": "default/d", "node": "n", "gpuDevices": [0]})") &&
                             ContainsSubstring(R"({"pod": "default/b", "node": "n"})"));
}

TEST_CASE("a replayed pod runs for its recorded time once it is placed") {
  // `a` has both GPUs for 100 s. `b` waits for 60 s, and then has one for 100 s.
  const std::string summary = squeezed(
      trace(pod_rows("creation_time,scheduled_time,deletion_time", {"a,2,0,,100", "b,1,40,900,1000"}), ""));
  for (const char* line : {"GPUs allocated, mean 75.0% (1.5 of 2)\n", "GPUs allocated, peak 100.0%",
                           "Wait, mean 30s\n", "Wait, longest 1m\n", "Time replayed 3m20s\n"}) {
    CHECK_THAT(summary, ContainsSubstring(line));
  }
}

TEST_CASE("CSV as people save it gives the clean file's result") {
  for (const char* pods : {
           "\uFEFFname,cpu_milli,memory_mib,num_gpu\r\na,1,1,2\r\n\r\n,,,\r\nb,1,1,1",
           "name;cpu_milli;memory_mib;num_gpu\na;1;1;2\nb;1;1;1\n",
           "Num GPU\tNAME\tcpuMilli\tmemory_mib\n2.0\ta\t1\t1\n1\t b \t1\t1\n",
           "Pods, last week\n\nname,cpu_milli,memory_mib,num_gpu,\na,1,1,2,\nb,1,1,1,\n",
           "\"name\",note,cpu_milli,memory_mib,num_gpu\n\"a\",\"x,\n\"\"y\"\"\",1,1,\"2\"\nb,\"\",1,1,1\n",
       }) {
    INFO(pods);
    CHECK(trace(pods, "--fill -o json").decisions() == "a@n ?b");
  }
}

TEST_CASE("a whole number may have an exponent, as R writes it") {
  const std::string pods = "name,cpu_milli,memory_mib,num_gpu\nfits,8e+03,1.0E2,0\nlarge,8.001e3,1,0\n";
  CHECK(trace(pods, "-o json").decisions() == "fits@n ?large");
}

TEST_CASE("a bad trace is refused with its line and column") {
  const struct {
    std::string pods;
    const char* error;
  } rows[] = {
      {"title\nname,cpu_milli,num_gpu\n", "pods:2: the header lacks the column(s) memory_mib"},
      {pod_rows("Name", {"a,1,b"}), "pods:1: name: the header names this column twice"},
      {pod_rows("queue", {"a,1,", "a,1,"}), "pods:3: name: duplicate \"a\", first given on line 2"},
      {pod_rows("queue", {"a,1.000,"}), "pods:2: num_gpu: must be a whole number"},
      {pod_rows("queue", {"a,1.5e0,"}), "pods:2: num_gpu: must be a whole number"},
      {pod_rows("queue", {"a,1e400,"}), "pods:2: num_gpu: must be a whole number"},
      {"```csv\n" + pod_rows("queue", {"a,1,"}) + "```\n", "pods:4: remove the Markdown fence"},
      {pod_rows("queue", {"a,1," + std::string(20'000, ',')}),
       "pods:2: the row is past the limit of 16384 columns"},
      {pod_rows(std::string(20'000, ','), {"a,1,"}), "pods:1: the row is past the limit of 16384 columns"},
      {pod_rows("queue", {"a,,"}), "pods:2: num_gpu: is empty"},
      {pod_rows("queue", {"a,1"}), "pods:2: the row has 4 field(s), and the header has 5"},
      {pod_rows("queue", {"a,1,\"q"}), "pods:2: a quote in this row is never closed"},
      {pod_rows("queue", {"a,1,", "Total,1,"}), "pods:3: name: this looks like a row of totals"},
      {pod_rows("queue", {"a,1,ml."}), "pods:2: queue: \"ml.\" is no label value"},
      {pod_rows("gang", {"a,1,g", "b,1,G"}), "pods:3: gang: \"G\" differs from \"g\" only in letter case"},
      {pod_rows("gpu_milli", {"a,1,0"}), "pods:2: gpu_milli: is 0"},
      {pod_rows("min_members", {"a,1,2"}), "pods:2: min_members: the row names no gang"},
      {pod_rows("creation_time,deletion_time", {"a,1,9,8"}),
       "pods:2: deletion_time: is before creation_time"},
      {std::string("n\0a\0", 4), "pods:1: the file is not UTF-8"},
  };
  for (const auto& row : rows) {
    const Simulated result = trace(row.pods, "");
    CHECK(result.exit_code == 1);
    CHECK_THAT(result.errors, ContainsSubstring(row.error));
  }
}

TEST_CASE("two configs are shown side by side") {
  const std::string arguments = R"(--nodes="$examples/trace-nodes.csv" --pods="$examples/trace-pods.csv" )"
                                R"(--config="$examples/quotas.yaml" --config="$examples/limits.yaml")";
  CHECK_THAT(squeezed(simulate(arguments)),
             ContainsSubstring("Evicted 1 0\n") && ContainsSubstring("Queue vision"));
  CHECK_THAT(simulate(arguments + " -o json").errors, ContainsSubstring("takes one --config"));
}

}  // namespace
}  // namespace muster::launcher
