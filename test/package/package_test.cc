// The tarball and the image, made from this build and run where the build and its toolchain cannot be seen.

#include <algorithm>
#include <cstdlib>
#include <format>

#include <absl/log/initialize.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <unistd.h>

#include "test/launcher/control_plane.h"
#include "test/launcher/objects.h"
#include "test/paths/paths.h"

namespace muster::launcher {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::Matches;

constexpr const char* kEnv = "/usr/bin/env";
constexpr const char* kArbitraryId = "1000650000";  // As OpenShift would choose.

std::string toolchain() { return fs::canonical(in_tools("..")); }

Command joined(Command first, const Command& rest) {
  first.append_range(rest);
  return first;
}

std::string line_of(const std::string& text) { return text.substr(0, text.find('\n')); }

// Runs a script with mounts of its own. Whatever it starts ends with it.
Command isolated(const std::string& script, const Command& arguments) {
  Command command = {kEnv, "unshare", "--mount", "--pid", "--fork", "--kill-child"};
  if (geteuid() != 0) command.emplace_back("--map-root-user");
  return joined(joined(command, {"sh", "-ec", script, "sh"}), arguments);
}

// Making each takes seconds, so all cases share them.
struct Packages {
  Packages() {
    absl::InitializeLog();
    tarball = make("package", "first");
    image = make("image", "first");
  }

  fs::path make(const std::string& what, const std::string& into) const {
    fs::create_directories(folder.path() / into);
    return line_of(folder.run({in_sources("package/make-" + what), in_build(""), folder.path() / into}));
  }

  ScratchFolder folder;
  fs::path tarball;
  fs::path image;
};

class Packaged {
 public:
  const Packages& packages = shared_packages();
  ScratchFolder folder;

  static ControlPlane& cluster() {
    static ControlPlane shared;
    return shared;
  }

  void need_namespaces() const {
    Process probe(isolated("mount -t tmpfs none \"$1\"", {folder.path()}), folder.path() / "probe.log");
    if (probe.wait() == 0) return;
    const std::string why = "This user may not make a mount namespace: " + probe.log();
    if (std::getenv("CI") != nullptr) FAIL(why);
    SKIP(why);
  }

  // Returns the one folder that the tarball holds.
  fs::path unpack_tarball() const {
    const fs::path place = folder.path() / "some where else";
    fs::create_directory(place);
    folder.run({kEnv, "tar", "-xzf", packages.tarball, "-C", place});
    return place / packages.tarball.stem().stem();
  }

  fs::path unpack_image() const {
    const fs::path root = folder.path() / "root";
    fs::create_directory(root);
    folder.run({kEnv, "sh", "-ec", R"("$1" export - - <"$2" | tar -xp -C "$3"; chmod 755 "$3")", "sh",
                tool("crane"), packages.image, root});
    return root;
  }

  // `command` may start with variables, and gets no others.
  static Command without_the_build(const Command& command) {
    const std::string script = R"(
        cd /
        mount -t proc none /proc
        for hidden in "$1" "$2" "$3"; do mount -t tmpfs none "$hidden"; done
        shift 3
        env -i "$@")";
    return isolated(script, joined({toolchain(), in_build(""), in_sources("")}, command));
  }

  // The root is read-only, and has no /proc or /dev. Only `root/scratch`, if it exists, can be written.
  static Command in_container(const fs::path& root, const Command& variables, const Command& command) {
    const std::string script = R"(
        mount --bind "$1" "$1"
        if [ -d "$1/scratch" ]; then mount --bind "$1/scratch" "$1/scratch"; fi
        mount -o remount,bind,ro "$1"
        shift
        "$@"
        exit $?)";
    static const std::string unshare = line_of(ScratchFolder().run({kEnv, "sh", "-c", "command -v unshare"}));
    const Command become = geteuid() == 0 ? Command{"--setuid", kArbitraryId, "--setgid", "0"}
                                          : Command{"--map-user", kArbitraryId, "--map-group", "0"};
    Command all = joined({root, kEnv, "-i", "PATH=/usr/local/bin:/usr/bin:/sbin"}, variables);
    all = joined(joined(joined(all, {unshare, "--root", root}), become), command);
    return isolated(script, all);
  }

  // The server goes by its name, and is trusted only through the system's roots or SSL_CERT_FILE.
  static std::string kubeconfig_without_authority() {
    return std::format(R"({{"current-context": "c",
        "contexts": [{{"name": "c", "context": {{"cluster": "c", "user": "u"}}}}],
        "clusters": [{{"name": "c", "cluster": {{"server": "https://localhost:{}"}}}}],
        "users": [{{"name": "u", "user": {{"token": "{}"}}}}]}})",
                       cluster().port(), cluster().token());
  }

  // `muster` is a whole command but for these flags.
  static void check_schedules_a_gang(const std::string& name, const Command& muster) {
    Client& api = cluster().api();
    api.create_all(nodes(2, {.name = name, .gpus = 8}));
    api.create_all(gang(2, {.name = name, .gpus = 8}));
    const std::uint16_t port = free_port();
    const auto process = cluster().spawn(
        name, joined(muster, {"--bind-address=127.0.0.1", std::format("--secure-port={}", port),
                              "--leader-elect-resource-name=" + name}));
    const bool ended = eventually([&] { return process->exit_code() || find_pods(api, name).bound() == 2; });
    INFO(process->log_tail());
    REQUIRE((ended && !process->exit_code()));
    Client probe({.server = std::format("https://127.0.0.1:{}", port), .insecure_skip_tls_verify = true});
    CHECK(probe.send({.path = "/readyz"}).value().status == 200);
  }

  std::string built_version() const { return folder.run({in_build("muster"), "version"}); }

 private:
  static const Packages& shared_packages() {
    static const Packages shared;
    return shared;
  }
};

// Whether any file in the folder names the toolchain, or is a program with its symbols.
void check_stands_alone(const ScratchFolder& folder, const fs::path& root) {
  CHECK(folder.run({kEnv, "sh", "-c", R"(grep -rlF -- "$1" "$2"; [ $? -lt 2 ])", "sh", toolchain(), root})
            .empty());
  for (const fs::path& file : fs::recursive_directory_iterator(root)) {
    if (file.filename() != "libstdc++.so.6" && !file.string().ends_with("bin/muster")) continue;
    CHECK_FALSE(folder.run({tool("readelf"), "--sections", file}).contains(".symtab"));
  }
}

TEST_CASE_METHOD(Packaged, "the same build gives the same bytes") {
  CHECK((read_file(packages.make("package", "second")) == read_file(packages.tarball)));
  CHECK((read_file(packages.make("image", "second")) == read_file(packages.image)));
}

TEST_CASE_METHOD(Packaged, "the tarball schedules a gang with the build out of reach") {
  need_namespaces();
  const fs::path home = unpack_tarball();
  check_stands_alone(folder, home);
  for (const char* licence : {"LICENSE", "licenses/openssl.txt", "licenses/gcc.txt"})
    CHECK(fs::file_size(home / licence) > 0);

  // The same binary cannot start there until it is packaged.
  fs::copy_file(in_build("muster"), folder.path() / "bare");
  Process bare(without_the_build({folder.path() / "bare", "version"}), folder.path() / "bare.log");
  CHECK(bare.wait() != 0);
  CHECK_THAT(bare.log(), ContainsSubstring("shared libraries"));

  fs::create_symlink(home / "bin/kubectl-muster", folder.path() / "kubectl-muster");
  CHECK(folder.run(without_the_build({folder.path() / "kubectl-muster", "version"})) == built_version());
  check_schedules_a_gang(
      "tarball",
      without_the_build({"SSL_CERT_FILE=" + cluster().authority().certificate().string(),
                         "KUBECONFIG=" + folder.write("config", kubeconfig_without_authority()).string(),
                         home / "bin/muster"}));
}

TEST_CASE_METHOD(Packaged, "a registry takes the image in both of its formats, as one image") {
  CHECK(fs::file_size(packages.image) < 30'000'000);
  const std::string crane = tool("crane");
  CHECK_THAT(folder.run({crane, "validate", "--tarball", packages.image}), ContainsSubstring("PASS"));

  const std::string address = std::format("127.0.0.1:{}", free_port());
  const Process registry({crane, "registry", "serve", "--address", address}, folder.path() / "registry.log");
  REQUIRE(eventually([&] { return registry.log().contains("serving on"); }));
  const fs::path layout = folder.path() / "layout";
  fs::create_directory(layout);
  folder.run({kEnv, "tar", "-xf", packages.image, "-C", layout});
  const auto pushed_config = [&](const fs::path& source, const std::string& tag) {
    const std::string reference = std::format("{}/muster:{}", address, tag);
    // The user's own credentials stay unread.
    const Command anonymous = {kEnv, "-i", "HOME=" + folder.path().string(), crane};
    folder.run(joined(anonymous, {"push", source, reference}));
    CHECK_THAT(folder.run(joined(anonymous, {"validate", "--remote", reference})), ContainsSubstring("PASS"));
    return parse_json(folder.run(joined(anonymous, {"config", reference})));
  };
  const Json image = pushed_config(packages.image, "docker");
  CHECK(image == pushed_config(layout, "oci"));

  const Json& config = image["config"];
  CHECK(config["Entrypoint"].dump() == R"(["/usr/local/bin/muster"])");
  CHECK(config["Env"].dump() == R"(["PATH=/usr/local/bin:/usr/bin:/sbin"])");
  CHECK_THAT(config["User"].as_string(), Matches("[1-9][0-9]*:[0-9]+"));
  CHECK(built_version() == std::format("muster {}\ncommit {}\n",
                                       config["Labels"]["org.opencontainers.image.version"].as_string(),
                                       config["Labels"]["org.opencontainers.image.revision"].as_string()));
}

TEST_CASE_METHOD(Packaged, "the image's file system serves an arbitrary user") {
  need_namespaces();
  const fs::path root = unpack_image();
  check_stands_alone(folder, root);
  for (const char* program : {"muster", "kubectl-muster"})
    CHECK(folder.run(in_container(root, {}, {program, "version"})) == built_version());

  const auto mount = [&](const std::string& path, const std::string& text) {
    folder.write("root" + path, text);
    folder.run({kEnv, "chmod", "-R", "a+rX", root / *fs::path(path).relative_path().begin()});
  };
  const std::string authority = read_file(cluster().authority().certificate());

  mount("/var/run/secrets/kubernetes.io/serviceaccount/token", cluster().token());
  mount("/var/run/secrets/kubernetes.io/serviceaccount/ca.crt", authority);
  const Command in_a_pod = {"KUBERNETES_SERVICE_HOST=127.0.0.1",
                            std::format("KUBERNETES_SERVICE_PORT={}", cluster().port())};
  check_schedules_a_gang("image", in_container(root, in_a_pod, {"/usr/local/bin/muster"}));

  const std::string roots = read_file(root / "etc/ssl/certs/ca-certificates.crt");
  CHECK_THAT(roots, ContainsSubstring("BEGIN CERTIFICATE"));
  mount("/etc/ssl/certs/ca-certificates.crt", roots + authority);
  mount("/etc/hosts", "127.0.0.1 localhost\n");
  mount("/etc/kubeconfig", kubeconfig_without_authority());
  check_schedules_a_gang(
      "alias", in_container(root, {}, {"/usr/local/bin/kube-scheduler", "--kubeconfig=/etc/kubeconfig"}));
}

TEST_CASE_METHOD(Packaged, "a reservation pod can report its GPU from the image") {
  need_namespaces();
  const fs::path root = unpack_image();
  fs::create_directory(root / "scratch");
  fs::permissions(root / "scratch", fs::perms::all);
  folder.run(in_container(root, {"NVIDIA_VISIBLE_DEVICES=GPU-1f2e"},
                          {"muster", "report-gpu", "--to=/scratch/termination-log"}));
  CHECK(read_file(root / "scratch/termination-log") == "GPU-1f2e");

  // As NVIDIA's runtime does, once it has mounted the driver's libraries.
  fs::copy_file(root / "lib64/libdl.so.2", root / "usr/lib64/libdl.so.2");
  CHECK_THAT(
      folder.run(in_container(root, {}, {"/sbin/ldconfig", "-vX", "-C", "/scratch/cache", "/usr/lib64"})),
      ContainsSubstring("/usr/lib64:"));
}

TEST_CASE("the commit comes from git, from a git archive, or is unknown") {
  const ScratchFolder folder;
  const fs::path tree = folder.path() / "tree";
  for (const char* file : {".gitattributes", "package/commit.cmake"})
    folder.write(tree / file, read_file(in_sources(file)));
  folder.write(tree / "package/archived-commit", "$Format:%H %ct$\n");
  const auto git = [&](const Command& arguments) {
    return folder.run(joined({kEnv, "GIT_CONFIG_GLOBAL=/dev/null", "git", "-C", tree, "-c", "user.name=test",
                              "-c", "user.email=test@example.com"},
                             arguments));
  };
  const auto source_for = [&](const fs::path& sources) {
    folder.run({tool("cmake"), "-DSOURCE=" + sources.string(), "-DBUILD=" + folder.path().string(), "-P",
                sources / "package/commit.cmake"});
    return read_file(folder.path() / "commit.cc");
  };
  CHECK_THAT(source_for(tree), ContainsSubstring("\"unknown\""));

  git({"init"});
  git({"add", "."});
  git({"commit", "--message=first"});
  const std::string hash = line_of(git({"rev-parse", "HEAD"}));
  CHECK_THAT(source_for(tree), ContainsSubstring('"' + hash + '"'));
  const fs::file_time_type written = fs::last_write_time(folder.path() / "commit.cc");
  source_for(tree);
  CHECK((fs::last_write_time(folder.path() / "commit.cc") == written));

  // Unpacked inside a repository that has changed, which is not its own.
  git({"archive", "--prefix=copy/", "--output=sources.tar", "HEAD"});
  folder.run({kEnv, "tar", "-xf", tree / "sources.tar", "-C", tree});
  CHECK_THAT(source_for(tree), ContainsSubstring(hash + "-dirty"));
  CHECK_THAT(source_for(tree / "copy"), ContainsSubstring('"' + hash + '"'));
}

}  // namespace
}  // namespace muster::launcher
