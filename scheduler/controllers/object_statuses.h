// Writes the statuses of muster's own objects, at a bounded rate and only where they have changed.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "scheduler/controllers/config_watch.h"

namespace muster {

struct ObjectReport {
  std::string uid;
  int64_t generation = 0;
  std::string fault;  // Empty if the object is accepted.
  kube::Json::Object figures;

  bool operator==(const ObjectReport&) const = default;
};
using ObjectReports = std::map<ConfigKey, ObjectReport>;

class ObjectStatuses {
 public:
  // `survey` must lead to one call of want().
  ObjectStatuses(kube::Transport& transport, kube::Clock& clock, const ConfigWatch& watch,
                 std::function<void()> survey, std::function<bool()> may_write);
  ObjectStatuses(const ObjectStatuses&) = delete;

  // The figures may have changed, or with `spec_changed` what is accepted.
  void touch(bool spec_changed);
  // `took` is what the survey cost the engine.
  void want(ObjectReports reports, absl::Duration took);

 private:
  void plan_survey();
  void write_next();
  void on_written(const ConfigKey& key, const ObjectReport& report,
                  const absl::StatusOr<kube::Response>& result);

  kube::Transport& transport_;
  kube::Clock& clock_;
  const ConfigWatch& watch_;
  std::function<void()> survey_;
  std::function<bool()> may_write_;

  std::optional<absl::Duration> survey_after_;  // How long after the last one the next is wanted.
  absl::Duration surveyed_at_ = -absl::InfiniteDuration();
  absl::Duration survey_took_;
  bool surveying_ = false;
  ObjectReports unwritten_;
  // Another process may write other figures. Each writes only when its own change, so they never fight.
  ObjectReports written_;
  ConfigKey last_key_{};
  bool writing_ = false;
  bool complained_ = false;
  kube::Handle next_survey_;
  kube::Handle write_step_;
};

}  // namespace muster
