#include <cstdlib>
#include <fstream>

#include <catch2/matchers/catch_matchers_string.hpp>

#include "config/yaml_tree.h"
#include "test/config/fixtures.h"
#include "test/paths/paths.h"

namespace muster {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;

fs::path make_folder() {
  std::string pattern = fs::temp_directory_path() / "muster-config-XXXXXX";
  REQUIRE(mkdtemp(pattern.data()) != nullptr);
  return pattern;
}

void write_queue(const fs::path& path, std::string_view name) {
  std::ofstream(path) << document("Queue", name, "");
}

struct Followed {
  ~Followed() { fs::remove_all(folder); }

  // `unchanged`, the first queue's name, or the error.
  std::string poll() {
    const std::optional<absl::StatusOr<Config>> answer = file.poll();
    if (!answer) return "unchanged";
    return answer->ok() ? (*answer)->queues.at(0).name.str() : std::string(answer->status().message());
  }

  // A change is reported by the second poll that sees it, and by no other.
  std::string change() {
    CHECK(poll() == "unchanged");
    std::string answer = poll();
    CHECK(poll() == "unchanged");
    return answer;
  }

  fs::path folder = make_folder();
  fs::path path = folder / "config.yaml";
  ConfigFile file{path, context()};
};

TEST_CASE_METHOD(Followed, "only a change of content is reported") {
  write_queue(path, "one");
  CHECK(poll() == "one");
  write_queue(path, "one");
  CHECK(change() == "unchanged");

  const fs::file_time_type written = fs::last_write_time(path);
  write_queue(path, "two");
  fs::last_write_time(path, written);
  CHECK(change() == "two");

  write_queue(folder / "new", "three");
  fs::rename(folder / "new", path);
  CHECK(change() == "three");
}

TEST_CASE_METHOD(Followed, "a ConfigMap's symlink swap is followed") {
  fs::create_symlink("..data/config.yaml", path);
  const auto publish = [&](const char* version) {
    fs::create_directory(folder / version);
    write_queue(folder / version / "config.yaml", version);
    fs::create_directory_symlink(version, folder / "..data_tmp");
    fs::rename(folder / "..data_tmp", folder / "..data");
  };
  publish("one");
  CHECK(poll() == "one");
  publish("two");
  CHECK(change() == "two");
}

TEST_CASE_METHOD(Followed, "a file caught while it is rewritten is passed over") {
  write_queue(path, "one");
  CHECK(poll() == "one");
  std::ofstream stream(path);
  CHECK(poll() == "unchanged");
  stream << document("Queue", "two", "") << std::flush;
  CHECK(poll() == "unchanged");
  stream << document("Queue", "three", "") << std::flush;
  CHECK(change() == "two");
}

TEST_CASE_METHOD(Followed, "each failure is reported once, and so is the recovery") {
  CHECK(poll() == path.string() + ": cannot read the file: No such file or directory");
  CHECK(poll() == "unchanged");
  write_queue(path, "one");
  CHECK(change() == "one");
  write_queue(path, "not valid");
  CHECK_THAT(change(), ContainsSubstring(path.string() + ":3: metadata.name: "));
  fs::resize_file(path, 100 * kMaxYamlBytes);
  CHECK_THAT(change(), ContainsSubstring("larger than the limit"));
  fs::remove(path);
  fs::create_directory(path);
  CHECK_THAT(change(), ContainsSubstring("not a regular file"));
  fs::remove(path);
  write_queue(path, "one");
  CHECK(change() == "one");
}

TEST_CASE("the example is valid") {
  const absl::StatusOr<Config> config =
      ConfigFile(in_sources("config/example.yaml"), context()).poll().value();
  REQUIRE(config.status().ToString() == "OK");
  CHECK(config->plugins.at("GpuPacking").weight == 10);
  CHECK(config->queues.at(0).limit[kGpuResources[0]] == 32);
  CHECK(config->shards.at(0).spec.nodes.matches({{"pool", "serving"}}));
}

}  // namespace
}  // namespace muster
