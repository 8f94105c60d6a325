// How `--write` changes a file.

#include <cstdlib>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <unistd.h>

#include "config/text_diff.h"
#include "test/commands/shell.h"

namespace muster::launcher {
namespace {

using FileNames = std::set<std::string>;

const std::string kImportIntoConfig = "muster config import in --write config";

std::string weighted_queue(std::string_view name, int weight) {
  return absl::StrCat("apiVersion: muster.scheduler/v1\nkind: Queue\nmetadata:\n  name: ", name,
                      "\nspec:\n  weight: ", weight, "\n");
}

// Its file `in` imports as weighted_queue("a", 5).
struct EditShell : Shell {
  explicit EditShell(std::string_view config) {
    write("in",
          "{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: a}, spec: {weight: 5}}");
    write("config", config);
  }
};

TEST_CASE("import names the fields that a replaced queue loses") {
  EditShell shell(weighted_queue("a", 2) + "  namespaces: [team]\n");
  CHECK_THAT(shell.succeed(kImportIntoConfig + " --yes").errors,
             ContainsSubstring("Queue \"a\" loses spec.namespaces"));
}

TEST_CASE("import changes only its own documents, and only once") {
  const std::string old_a = weighted_queue("a", 2);
  const std::string new_a = weighted_queue("a", 5);
  const std::string other = weighted_queue("b", 2) + "  paused:   no  # Odd spacing.\n";
  const std::string flow = "{apiVersion: muster.scheduler/v1, kind: Queue, metadata: {name: a}}";
  const auto windows = [](const std::string& text) {
    return "\uFEFF" + absl::StrReplaceAll(text, {{"\n", "\r\n"}});
  };
  const struct {
    const char* name;
    std::string before;
    std::string after;
  } rows[] = {
      {"empty", "", new_a},
      {"only a comment", "# Mine.", "# Mine.\n" + new_a},
      {"added", other, other + "---\n" + new_a},
      {"after a marker", other + "---\n", other + "---\n" + new_a},
      {"between comments", "# Top.\n---\n# A.\n" + old_a + "\n# B.\n--- # Next.\n" + other,
       "# Top.\n---\n# A.\n" + new_a + "\n# B.\n--- # Next.\n" + other},
      {"on the marker's line", other + "--- " + flow, other + "---\n" + new_a},
      {"CRLF and a BOM", windows(old_a + "---\n" + other), windows(new_a + "---\n" + other)},
      {"mixed line ends", "# Top.\r\n" + old_a, "# Top.\r\n" + new_a},
  };
  for (const auto& row : rows) {
    INFO(row.name);
    EditShell shell(row.before);
    CHECK_THAT(shell.succeed(kImportIntoConfig + " --yes").out, ContainsSubstring("\n+  weight: 5\n"));
    CHECK(shell.read("config") == row.after);
    CHECK(shell.read("config.bak") == row.before);
    const std::string inode = shell.succeed("ls -i config").out;
    CHECK(shell.succeed(kImportIntoConfig + " && ls -i config").out == inode);
    CHECK(shell.files() == FileNames{"in", "config", "config.bak"});
  }
}

TEST_CASE("a file that is not written stays as it was, with no backup") {
  const std::string yes = kImportIntoConfig + " --yes";
  const std::string defaults = "muster config defaults --write config --yes";
  const struct {
    std::string config;
    std::string command;
    int exit_code;
    const char* message;
  } rows[] = {
      {weighted_queue("a", 2), kImportIntoConfig, 1, "add --yes"},
      {weighted_queue("a", 2), "echo y | " + kImportIntoConfig, 1, "add --yes"},
      {weighted_queue("a", 5) + "  # Inside.\n", yes, 0, "needs no change"},
      {weighted_queue("b", -1), yes, 1, "would not be valid: config:6: spec.weight"},
      {"a: [", yes, 1, "invalid YAML"},
      {std::string("a\0", 2), yes, 1, "UTF-8"},
      {"{kind: List, items: [{kind: Queue, metadata: {name: a}}]}", yes, 1, "inside a List"},
      {"", "muster config import in --write . --yes", 1, "not a regular file"},
      {"{apiVersion: muster.scheduler/v1, kind: SchedulerConfig, spec: {evict: none}}", defaults, 0,
       "is kept"},
      {"{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration}", defaults, 1,
       "override"},
  };
  for (const auto& row : rows) {
    INFO(row.message);
    EditShell shell(row.config);
    const Ran ran = shell.run(row.command);
    CHECK(ran.exit_code == row.exit_code);
    CHECK_THAT(ran.errors, ContainsSubstring(row.message));
    CHECK(shell.read("config") == row.config);
    CHECK(shell.files() == FileNames{"in", "config"});
  }
}

TEST_CASE("on a terminal, only a yes writes") {
  for (const auto& [typed, writes] : {std::pair<std::string_view, bool>("y\n", true),
                                      {"YES\n", true},
                                      {"n\n", false},
                                      {"\n", false},
                                      {"\4", false}}) {
    INFO(typed);
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    const absl::Cleanup closer = [terminal] { close(terminal); };
    REQUIRE(unlockpt(terminal) == 0);
    REQUIRE(write(terminal, typed.data(), typed.size()) == std::ssize(typed));
    EditShell shell(weighted_queue("a", 2));
    const Ran ran = shell.run(absl::StrCat(kImportIntoConfig, " <", ptsname(terminal)));
    CHECK_THAT(ran.errors, ContainsSubstring("Write config? [y/N]"));
    CHECK((ran.exit_code == 0) == writes);
    CHECK(shell.read("config") == weighted_queue("a", writes ? 5 : 2));
  }
}

TEST_CASE("an edit keeps symlinks, the mode and earlier backups") {
  EditShell shell(weighted_queue("a", 2));
  shell.write("config.bak", "earlier");
  const std::string edit = "muster config import in --write link --yes >/dev/null";
  shell.succeed("chmod 640 config && ln -s config link && " + edit + " && test -L link");
  CHECK(shell.read("config") == weighted_queue("a", 5));
  CHECK(shell.read("config.bak") == "earlier");
  CHECK(shell.read("config.bak.1") == weighted_queue("a", 2));
  CHECK(shell.succeed("stat -c %a config config.bak.1").out == "640\n640\n");
  shell.succeed("cp config.bak.1 config && " + edit);
  CHECK(shell.files() == FileNames{"in", "link", "config", "config.bak", "config.bak.1"});
}

TEST_CASE("the defaults are written to a new file, or after what a file has") {
  EditShell shell(weighted_queue("a", 2));
  const std::string defaults = shell.succeed("muster config defaults").out;
  shell.succeed("for f in new config new config; do muster config defaults --write $f -y || exit; done");
  CHECK(shell.read("new") == defaults);
  CHECK(shell.read("config") == weighted_queue("a", 2) + "---\n" + defaults);
  CHECK(shell.files() == FileNames{"in", "new", "config", "config.bak"});
}

TEST_CASE("a diff shows each change with three lines around it") {
  CHECK(diff_hunks("a\n", "a\n").empty());
  CHECK(diff_hunks("a\n", "a" + std::string(5001, '\n')).starts_with("@@ -1,1 +1,5001 @@\n a\n+\n"));
  CHECK(diff_hunks("", "\033\n") == "@@ -0,0 +1,1 @@\n+\\x1b\n");
  CHECK(
      diff_hunks("a\n1\n2\n3\n4\n5\n6\n7\nz", "b\n1\n2\n3\n4\n5\n6\n7\n") ==
      "@@ -1,4 +1,4 @@\n-a\n+b\n 1\n 2\n 3\n@@ -6,4 +6,3 @@\n 5\n 6\n 7\n-z\n\\ No newline at end of file\n");
}

}  // namespace
}  // namespace muster::launcher
