// `muster simulate --report`, and the figures by which configs are compared.

#include <absl/strings/str_split.h>

#include "test/simulate/command.h"

namespace muster::launcher {
namespace {

const std::string kExampleTrace = "--nodes=$examples/trace-nodes.csv --pods=$examples/trace-pods.csv ";

TEST_CASE("a report replaces an earlier one or an empty file, and nothing else") {
  const ScratchFolder folder;
  const auto report_to = [&](const std::filesystem::path& path, const std::string& flags = "") {
    return simulate(absl::StrCat(kExampleTrace, flags, " --report='", path.string(), "'"));
  };
  for (const std::filesystem::path& path : {folder.path() / "new.html", folder.write("empty.html", "")}) {
    REQUIRE(report_to(path).exit_code == 0);
    CHECK_THAT(read_file(path), ContainsSubstring("Pods waiting"));
    CHECK(report_to(path, "--fill --output=json").decisions().starts_with("asr@gpu-a"));
    CHECK_THAT(read_file(path), ContainsSubstring("Pods dropped") && !ContainsSubstring("Pods waiting"));
  }
  const struct {
    std::filesystem::path path;
    const char* error;
  } rows[] = {
      {folder.write("notes.html", "<!DOCTYPE html>mine"), "is not an earlier report"},
      {folder.path(), "is not an earlier report"},
      {folder.path() / "missing/report.html", "its folder does not exist"},
      {"-", "needs the name of a file"},
  };
  for (const auto& row : rows) {
    const Simulated result = report_to(row.path);
    CHECK(result.exit_code == 1);
    CHECK(result.out.empty());
    CHECK_THAT(result.errors, ContainsSubstring(row.error));
  }
  CHECK(read_file(folder.path() / "notes.html") == "<!DOCTYPE html>mine");
}

TEST_CASE("a report of a long trace stays small") {
  std::string pods = "name,cpu_milli,memory_mib,num_gpu,creation_time,deletion_time\n";
  for (int i = 0; i < 3000; ++i)
    absl::StrAppend(&pods, "p", i, ",1,1,", 1 + i % 4, ",", i * 997, ",", i * 997 + 600, "\n");
  const ScratchFolder folder;
  const std::string path = folder.path() / "report.html";
  const std::string flags = "--nodes=$examples/trace-nodes.csv --pods=pods --report=" + path;
  REQUIRE(simulate(flags, {{"pods", pods}}).exit_code == 0);
  CHECK(read_file(path).size() < 40'000);
}

TEST_CASE("fairness compares what each queue received with its share") {
  const struct {
    const char* name;
    const char* pods;  // Of a name, GPUs, a queue, and when it comes and goes.
    const char* flags;
    const char* index;
    const char* least;
  } rows[] = {
      {"each has its half", "a,4,a,0,100\n1,1,b,4,b,0,100", "", "1.000", "100.0%"},
      {"one wants little", "a,4,a,0,100\n1,1,b,1,b,0,100", "", "1.000", "100.0%"},
      {"one takes all before the other comes", "a,4,a,0,9\n1,1,a2,4,a,0,9\n1,1,b,4,b,0,9", "--fill", "0.500",
       "0.0% (b)"},
      {"one waits half of its time", "a,4,a,0,100\n1,1,a2,4,a,0,100\n1,1,b,4,b,50,100", "--config=config",
       "0.900", "50.0% (b)"},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    const Simulated result = simulate(
        absl::StrCat("--nodes=$examples/trace-nodes.csv --pods=pods ", row.flags),
        {{"pods", absl::StrCat("cpu_milli,memory_mib,name,num_gpu,queue,creation_time,deletion_time\n1,1,",
                               row.pods)},
         {"config",
          "apiVersion: muster.scheduler/v1\nkind: Queue\nmetadata: {name: a}\nspec: {minRuntime: 1h}\n"}});
    INFO(result.errors);
    CHECK_THAT(absl::StrJoin(absl::StrSplit(result.out, ' ', absl::SkipEmpty()), " "),
               ContainsSubstring(absl::StrCat("Fairness (Jain's index) ", row.index,
                                              "\nShare received, least ", row.least, "\n")));
  }
}

}  // namespace
}  // namespace muster::launcher
