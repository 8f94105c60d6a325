// A seeded cluster, with waiting pods that put every filter to work.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include <absl/strings/substitute.h>

#include "test/launcher/client.h"

namespace muster::parity {

using kube::Json;

inline constexpr const char* kSchedulerName = "parity";
inline constexpr const char* kWaitingPod = "pod-";        // How the name of each one starts.
inline constexpr const char* kLowestPriority = "lowest";  // A PriorityClass that no pod of a scene has.
inline constexpr const char* kHost = "kubernetes.io/hostname";
inline constexpr const char* kZone = "topology.kubernetes.io/zone";
inline constexpr const char* kRegion = "topology.kubernetes.io/region";
inline constexpr const char* kOldZone = "failure-domain.beta.kubernetes.io/zone";

// An object with this finalizer is deleted once it is loaded, and so stays in termination.
inline constexpr const char* kTerminating = "example.com/terminating";
// Followed by a pod's name, this stands for the UID that the server gives to that pod.
inline constexpr const char* kUidOf = "uid-of-";

struct Scene {
  std::vector<Json> pods;     // Bound and waiting. No two have the same name.
  std::vector<Json> objects;  // Everything else.
};

// What all scenes share: namespaces, a RuntimeClass and a PriorityClass.
std::vector<Json> shared_objects();

Scene generate_scene(uint32_t seed, int waiting_pods);

// The rest is for the generator's own files.

// JSON text, with `$0` and so on replaced.
template <typename... Arguments>
Json json(std::string_view pattern, const Arguments&... arguments) {
  return launcher::parse_json(absl::Substitute(pattern, arguments...));
}

Json object(std::string_view api_version, std::string_view kind, std::string_view name);
// A NodeSelector that asks for one value of one label.
Json nodes_with(std::string_view key, std::string_view value);

// Uses none of the standard distributions, whose results differ between libraries.
class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}

  int between(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  bool percent(int chance) { return between(0, 99) < chance; }
  std::string one_of(std::initializer_list<const char*> words) {
    return words.begin()[engine_() % words.size()];
  }
  template <typename T>
  T among(const std::vector<T>& items) {
    return items[engine_() % items.size()];
  }
  std::string zone() { return one_of({"a", "b", "c"}); }

 private:
  std::mt19937 engine_;
};

// Each adds its kinds of object to a scene that has all its pods, and makes some of the pods use them.
void add_volumes(Scene& scene, Dice& dice, const std::vector<std::string>& nodes);
void add_devices(Scene& scene, Dice& dice, const std::vector<std::string>& nodes);

inline bool is_bound(const Json& pod) { return !pod["spec"]["nodeName"].is_null(); }
// Metadata for an object in the pod's namespace that the pod controls.
Json owned_by(const Json& pod, std::string_view name);

}  // namespace muster::parity
