// What a simulation starts from, whether it was read from manifests or from a trace.
#pragma once

#include <string>
#include <vector>

#include "config/documents.h"
#include "framework/change.h"

namespace muster::simulate {

// Where the virtual clock starts if the input gives no date.
inline constexpr absl::Time kEpoch = absl::FromUnixSeconds(946'684'800);

struct Input {
  enum class Mode {
    kSettle,  // All pods are there at `start`, and the clock stands still.
    kFill,    // Pods arrive one at a time, never leave, and are dropped if they do not fit.
    kReplay,  // Each pod arrives when it is created, and ends once it has run for its duration.
  };

  Mode mode = Mode::kSettle;
  absl::Time start = kEpoch;
  std::vector<Change> objects;            // All but pods.
  std::vector<PodInfo> pods;              // In order of arrival.
  std::vector<absl::Duration> durations;  // For a replay, one for each pod.
  std::vector<ConfigDocument> config_objects;
  std::vector<ConfigDocument> saved_config;  // The config file that a snapshot was taken with.
  std::vector<Name> implied_queues;          // Declared with the defaults, unless the config declares them.
  bool shares_gpus = false;                  // With no reservation pods, whatever the config says.
  std::vector<std::string> notices;
};

absl::StatusOr<std::vector<ConfigDocument>> load_config(const std::string& path);
// The config of a file's documents and the input's objects, which win over their namesakes. With no
// documents, those saved in the input stand in.
absl::StatusOr<Config> configure(const Input& input, std::vector<ConfigDocument> documents,
                                 const ConfigContext& context);

}  // namespace muster::simulate
