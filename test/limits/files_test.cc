// The limits on the files that the program reads.

#include "scheduler/kube/kubeconfig.h"
#include "test/launcher/scheduler.h"
#include "test/limits/limit.h"
#include "test/paths/paths.h"

namespace muster::limits {
namespace {

const std::string kQueue = "apiVersion: muster.scheduler/v1\nkind: Queue\nmetadata: {name: q}\n";
const std::string kJsonNode = R"({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}, "x": )";
const std::string kYamlNode = "apiVersion: v1\nkind: Node\nmetadata: {name: n}\nx: ";
const launcher::Command kCheck = {"config", "check"};
const launcher::Command kSimulate = {"simulate", "-f"};

launcher::Command with_trace() {
  return {"simulate", "--nodes", in_sources("examples/trace-nodes.csv"), "--pods"};
}

// The file is lengthened to `size` with zero bytes, which take no room on the disk.
std::string run_on(launcher::Command words, const std::string& text, size_t size = 0) {
  const launcher::ScratchFolder folder;
  words.insert(words.begin(), launcher::muster_program());
  words.push_back(folder.write("file", text));
  if (size > 0) std::filesystem::resize_file(words.back(), size);
  launcher::Process muster(words, folder.path() / "log");
  return muster.wait() == 0 ? "" : "failed: " + muster.log();
}

std::string brackets(size_t depth) { return repeated("[", depth) + repeated("]", depth); }

// Each alias stands for 64 KiB.
std::string aliases(size_t count) {
  return absl::StrCat("[&a ", std::string(64 * kKiB - 1, 'a'), repeated(", *a", count), "]\n");
}

TEST_CASE("a config file is limited in size, depth and breadth") {
  try_both_sides({
      {"size", kMiB, "limit of 1 MiB", [](size_t n) { return run_on(kCheck, padded(kQueue + "#", n)); }},
      {"depth", 64, "limit of 64 levels",
       [](size_t n) { return run_on(kCheck, kQueue + "status: " + brackets(n - 1)); }},
      {"aliases", 16, "limit of 1 MiB",
       [](size_t n) { return run_on(kCheck, kQueue + "status: " + aliases(n)); }},
      {"resources", 256, "limit of 256",
       [](size_t n) {
         std::string text = kQueue + "spec:\n  limit:\n";
         for (size_t i = 0; i < n; ++i) absl::StrAppend(&text, "    a.io/r", i, ": 1\n");
         return run_on(kCheck, text);
       }},
      {"an import", 32 * kMiB, "limit of 32 MiB",
       [](size_t n) {
         return run_on(
             {"config", "import"},
             padded(
                 R"({"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "q"}})",
                 n));
       }},
      {"a kubeconfig", 8 * kMiB, "larger than 8 MiB",
       [](size_t n) {
         const launcher::ScratchFolder folder;
         return complaint(
             kube::load_connection_settings(
                 {.kubeconfig = folder.write("file", padded("#", n)), .master = "http://127.0.0.1"}, {})
                 .status());
       }},
  });
}

TEST_CASE("what is simulated is limited in depth and breadth") {
  try_both_sides({
      {"JSON", 64, "limit of 64 levels",
       [](size_t n) { return run_on(kSimulate, kJsonNode + brackets(n - 1) + "}"); }},
      {"YAML", 64, "limit of 64 levels",
       [](size_t n) { return run_on(kSimulate, kYamlNode + brackets(n - 1)); }},
      {"aliases", 4096, "limit of 256 MiB",
       [](size_t n) { return run_on(kSimulate, kYamlNode + aliases(n)); }},
      {"columns", 16'384, "limit of 16384 columns",
       [](size_t n) {
         return run_on(with_trace(), "name,cpu_milli,memory_mib,num_gpu" + repeated(",", n - 4) +
                                         "\np,1,1,1" + repeated(",", n - 4));
       }},
  });
}

// Hidden, since it needs 5 GiB. A file at the limit is read whole, and refused for what it holds.
TEST_CASE("what is simulated is limited in size", "[.large]") {
  try_both_sides({
      {"JSON", 4096 * kMiB, "limit of 4096 MiB",
       [](size_t n) { return run_on(kSimulate, kJsonNode + "?", n); }, 4608 * kMiB, "file:1:"},
      {"YAML", 2000 * kMiB, "limit of 2000 MiB",
       [](size_t n) { return run_on(kSimulate, kYamlNode + "]\n", n); }, 4608 * kMiB, "file:"},
      {"CSV", 1024 * kMiB, "limit of 1024 MiB", [](size_t n) { return run_on(with_trace(), "name\n", n); },
       1536 * kMiB, "file:"},
  });
}

}  // namespace
}  // namespace muster::limits
