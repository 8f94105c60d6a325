// The fixture of the end-to-end tests: an emptied cluster, the real muster, and what to expect of pods.
#pragma once

#include <deque>
#include <filesystem>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include <catch2/catch_test_macros.hpp>

#include "test/launcher/control_plane.h"
#include "test/launcher/objects.h"
#include "test/launcher/scheduler.h"

namespace muster::launcher {

// What must be true of the pods whose names start with `pods`. There must be at least one.
struct Expectation {
  std::string pods;
  int bound = 0;
  int waiting = 0;
  std::string on;                 // Each bound pod's node has a name that starts with this.
  std::optional<int> node_count;  // How many nodes they are on.
  std::string reason;             // Of each waiting pod.
  std::vector<std::string> says;  // Regular expressions, each found in each waiting pod's message.
};

// One YAML document of a config file. `spec` is in flow style, without its braces.
std::string document(std::string_view kind, std::string_view name, std::string_view spec);

class Scenario {
 public:
  Scenario();

  // Starting a control plane takes seconds, so all scenarios share one.
  ControlPlane& cluster;
  Client& api;
  ScratchFolder folder;
  // The shard that `expect` sends its sentinel to.
  std::string sentinel_shard = "default";

  // Writes the file that `start` passes as --config, unless it is given another.
  void configure(std::string_view yaml);

  Scheduler& start(SchedulerOptions options = {});
  void kill_all();

  // Waits until all expectations hold at once. Then checks that they still do after muster has
  // dealt with a sentinel pod, and so with every change to pods that came before.
  void expect(const std::vector<Expectation>& expectations,
              std::source_location caller = std::source_location::current());

  // Waits until `condition` holds, or fails the test.
  void await(std::string_view what, const std::function<bool()>& condition,
             std::source_location caller = std::source_location::current());

  void set_phase(std::string_view pod_name, std::string_view phase);

  // These two return once the API server honours the object, which may be left from an earlier case.
  void add_priority_class(const std::string& name, int value);
  // A namespaced custom kind that accepts any fields.
  void define_kind(const std::string& group, const std::string& version, const std::string& kind,
                   bool status_subresource);

 private:
  std::string first_unmet(const std::vector<Expectation>& expectations);
  [[noreturn]] void fail(std::string_view what, std::source_location caller);

  std::filesystem::path config_;
  std::deque<Scheduler> schedulers_;
};

}  // namespace muster::launcher
