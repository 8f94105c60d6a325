// `muster simulate` on large input: the limits of size, and the progress line.

#include <array>
#include <csignal>
#include <cstdlib>

#include <absl/cleanup/cleanup.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <unistd.h>

#include "test/simulate/command.h"

namespace muster::launcher {
namespace {

TEST_CASE("a file past its limit of size is refused") {
  const struct {
    const char* flags;
    const char* begins;
    size_t limit_mib;
  } rows[] = {
      {"-f ", R"({"kind": )", 4096},
      {"-f ", "kind: ", 2000},
      {R"(--nodes="$examples/trace-nodes.csv" --pods=)", "name,", 1024},
      {R"(-f "$examples/cluster.yaml" --config=)", "kind: ", 1},
  };
  const ScratchFolder folder;
  for (const auto& row : rows) {
    const std::filesystem::path sparse = folder.write("large", row.begins);
    std::filesystem::resize_file(sparse, (row.limit_mib << 20) + 1);
    const Simulated result = simulate(row.flags + sparse.string());
    CHECK(result.exit_code == 1);
    CHECK_THAT(result.errors, ContainsSubstring(absl::StrCat("large:1: the file is larger than the limit of ",
                                                             row.limit_mib, " MiB")));
  }
}

TEST_CASE("aliases that stand for more than the limit are refused") {
  std::string yaml = "a0: &a0 [x, x, x, x]\n";
  for (int level = 1; level < 30; ++level)
    absl::StrAppend(&yaml, "a", level, ": &a", level, " [*a", level - 1, ", *a", level - 1, "]\n");
  const Simulated result = simulate("-f in", {{"in", yaml}});
  CHECK(result.exit_code == 1);
  CHECK_THAT(result.errors, ContainsSubstring("alias") && ContainsSubstring("256 MiB"));
}

TEST_CASE("a long run shows its progress on a terminal") {
  // No two pods are alike, so each has to look at every node.
  std::string nodes = "sn,cpu_milli,memory_mib,gpu,remark\n";
  for (int i = 0; i < 2000; ++i) absl::StrAppend(&nodes, "n", i, ",", 900'000 + i, ",900000,8,\n");
  std::string pods = "name,cpu_milli,memory_mib,num_gpu\n";
  for (int i = 0; i < 20'000; ++i) absl::StrAppend(&pods, "p", i, ",", 1 + i, ",1,0\n");

  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  const absl::Cleanup closer = [terminal] { close(terminal); };
  std::array<char, 64> device{};
  REQUIRE(unlockpt(terminal) == 0);
  REQUIRE(ptsname_r(terminal, device.data(), device.size()) == 0);
  const ScratchFolder folder;
  Process muster({muster_program(), "simulate", "--fill", "--nodes", folder.write("nodes", nodes), "--pods",
                  folder.write("pods", pods)},
                 device.data());
  std::string shown;
  const auto shows = [&](std::string_view text) {
    return eventually([&] {
      std::array<char, 4096> block{};
      if (const ssize_t size = read(terminal, block.data(), block.size()); size > 0)
        shown.append(block.data(), size);
      return shown.contains(text);
    });
  };

  // The notice about the unknown column comes as the run begins. A pause makes it long on any machine.
  REQUIRE(shows("remark"));
  absl::SleepFor(absl::Milliseconds(50));
  muster.signal(SIGSTOP);
  absl::SleepFor(absl::Seconds(1));
  muster.signal(SIGCONT);
  CHECK(shows(" of 20000 pods"));
  CHECK(shown.contains("\r\033[K"));
}

}  // namespace
}  // namespace muster::launcher
